"""How each replayed prompt differs from the real one: in its prefix, its listings and the rest of its history."""

from typing import Literal

from msgspec import Struct

from ..models import Model, identify
from ..tokens import CHARS_PER_TOKEN
from .bill import Bill
from .cache import Entry
from .habits import HIGH, LIKELY, Habits
from .layout import Layout, Planner
from .outline import Chain, Notes, Outline, Step
from .policy import Policy
from .profiles import Profile, window_of

# "as seen": real reads stand wherever the cache model has no reason to differ. "learn": the same, and note what the
# model expects of each real request. "blind": the model alone, which is how its accuracy is measured.
Reads = Literal["as seen", "learn", "blind"]


class Run(Struct):
    """One replay of one session."""

    outline: Outline
    policy: Policy
    planner: Planner
    case: int
    reads: Reads
    habits: Habits
    profile: Profile
    gone: set[str]  # the owners that the policy removes
    bill: Bill


class Stage(Struct):
    """What holds for all requests with one roster."""

    layout: Layout
    model: Model
    window: int
    recorded: bool


class Trace(Struct, gc=False):
    """One replayed request. The three changes are tokens, and are negative where the policy takes some away."""

    entry: Entry
    stage: Stage
    prefix: int = 0
    listings: int = 0
    history: int = 0
    due: int = 0  # what the next request reads unless something breaks
    size: int = 0  # of the whole prompt and its reply
    searched: bool = False  # it made a search, which more tools could join
    loads: bool = False  # and the search found something

    def prompt(self, step: Step) -> int:
        return max(0, step.usage.prompt + self.prefix + self.listings + self.history)


class Tracer:
    """Follows one chain."""

    def __init__(self, run: Run, chain: Chain) -> None:
        self.run, self.peak = run, chain.peak
        self.stages: dict[tuple[int, frozenset[str]], Stage] = {}
        self.held: dict[str, int] = {}  # for each server, the most tokens that the policy has put into the prompt

    def stage(self, place: int, absent: frozenset[str]) -> Stage:
        if (place, absent) not in self.stages:
            run, roster = self.run, self.run.outline.rosters[place]
            layout = run.planner.layout(run.outline, roster, run.policy, self.peak, absent)
            window = window_of(roster.model, self.peak)
            self.stages[place, absent] = Stage(layout, identify(roster.model), window, roster.recorded)
            run.bill.doubts += layout.doubt > 0
            run.bill.hidden += layout.search and not layout.really_search and not roster.recorded
            run.bill.most_tools = max(run.bill.most_tools, layout.server_tools)
            if layout.unknown:
                run.bill.unknown.update(layout.unknown)
        return self.stages[place, absent]

    def start(self, step: Step, stage: Stage, entry: Entry) -> Trace:
        layout = stage.layout
        self.held = {server: plan.prefix for server, plan in layout.plans.items()}
        listings = self._relisting(None, layout)
        if self.run.policy.add and not self.run.profile.instructions_with_tools:
            listings += sum(plan.stock.instructions for plan in layout.plans.values() if plan.is_new)
        return Trace(entry, stage, self._prefix(step, layout), listings)

    def follow(self, step: Step, stage: Stage, entry: Entry, parent: Trace) -> Trace:
        """Carry the parent's changes over, and add those that come from a change of tools."""
        history = parent.history if step.kept == 1 else round(parent.history * step.kept)
        trace = Trace(entry, stage, parent.prefix, parent.listings, history)
        entry.key = parent.entry.key
        if stage is parent.stage:
            return trace
        old, new = parent.stage.layout, stage.layout
        trace.listings += self._relisting(old, new)
        if new.key == old.key:
            trace.prefix = max(-step.head, trace.prefix + new.prefix - old.prefix)
        elif old.search and (new.base_key, new.real_key) == (old.base_key, old.real_key) and self.keeps_prefix(new):
            for server, plan in new.plans.items():  # definitions that arrive late are appended, and none leave
                trace.history += max(0, plan.prefix - self.held.get(server, 0))
                self.held[server] = max(plan.prefix, self.held.get(server, 0))
        else:
            entry.key, trace.prefix = new.key, self._prefix(step, new)
        return trace

    def keeps_prefix(self, layout: Layout) -> bool:
        """Whether a preloaded server can change without a break. Older versions and resumed sessions do break."""
        keeps = self.run.profile.keeps_first_tools and layout.search
        self.run.bill.doubts += keeps
        return keeps and self.run.case != HIGH

    def drop_listings(self, notes: Notes, trace: Trace) -> None:
        added = self.run.profile.added_when_hidden
        trace.listings += sum(
            [added.get(owner, 0) - notes.texts[owner] for owner in self.run.gone & notes.texts.keys()]
        )

    def cap_results(self, notes: Notes, trace: Trace) -> list[int]:
        """Returns the sizes of what is read again."""
        run, rereads = self.run, []
        limit = round(run.policy.cap_output * run.profile.cap_slack)
        for server, tool, tokens in notes.results:
            if tokens > limit and not run.planner.is_uncapped(run.policy, trace.stage.layout, server, tool):
                preview = round(run.profile.preview_chars / CHARS_PER_TOKEN[trace.stage.model.family])
                trace.history -= tokens - min(tokens, preview or limit)
                run.bill.doubts += 1
                if run.case == HIGH:  # the model goes back for as much as it may have at once
                    rereads.append(limit)
        return rereads

    def _prefix(self, step: Step, layout: Layout) -> int:
        return max(-step.head, round(layout.prefix + layout.doubt * (self.run.case - LIKELY)))

    def _relisting(self, old: Layout | None, new: Layout) -> int:
        """The tokens that the policy adds to a list of deferred tools, or to the notice of a change in it."""
        before, tokens, real_tokens = old.plans if old else {}, 0, 0
        for server in before.keys() | new.plans.keys():
            was, now = before.get(server), new.plans.get(server)
            if was is not now:
                tokens += abs((now.names if now else 0) - (was.names if was else 0))
                real_tokens += abs((now.real_names if now else 0) - (was.real_names if was else 0))
        return tokens - real_tokens + self.run.profile.heading_tokens * (bool(tokens) - bool(real_tokens))
