"""Replaying one session under a policy.

Each real request is kept, with the policy's changes to its prompt. Searches, compactions and imagined calls are put
before it, a search that is no longer needed is left out, and the cache model says what each of them reads.
"""

from ..ledger import band_of
from ..prices import Rate
from .bill import Bill
from .cache import Entry
from .habits import LIKELY
from .layout import Planner
from .outline import NO_STEP, Chain, Outline, Step, Tool
from .policy import AS_IT_WAS, NewServer, Policy
from .profiles import profile_of
from .reading import Reader, chance_of
from .searching import Toolbelt
from .sending import Sender, cached_by
from .traces import Reads, Run, Trace, Tracer

SUMMARY_REQUEST_TOKENS = 1700  # the client's instructions for writing a summary
WORTH_RESTARTING = 1.25  # a prompt is not compacted unless it is this much larger than what would replace it
CALL_TOKENS = 60  # an imagined tool call
NOTICE_TOKENS = 90  # the message that a server's tools have changed
_ALL_THERE: frozenset[str] = frozenset()


def replay(outline: Outline, policy: Policy, planner: Planner, case: int = LIKELY, reads: Reads = "as seen") -> Bill:
    """`policy` is flat: see `Policy.for_session`. The outline must have been calibrated."""
    gone = {*policy.drop, *[f"mcp:{server}" for server in policy.disable]}
    habits, profile = planner.habits[outline.client], profile_of(outline.client)
    run = Run(outline, policy, planner, case, reads, habits, profile, gone, Bill(outline.fees))
    for chain in outline.chains:
        _Replay(run, chain).play()
    return run.bill


def calibrate(outline: Outline, planner: Planner) -> Bill:
    """Note what the cache model expects of each request as it really was, and return the bill of that history."""
    return replay(outline, AS_IT_WAS, planner, reads="learn")


class _Replay:
    def __init__(self, run: Run, chain: Chain) -> None:
        self.run, self.chain, self.policy = run, chain, run.policy
        self.sender = Sender(run.bill, run.policy.ttl if run.profile.ttl_switch else "")
        self.tracer, self.reader = Tracer(run, chain), Reader(run, chain, self.sender)
        self.belt = Toolbelt(run.habits, run.profile, run.case)
        self.events = run.policy.invalidations if chain.is_main else ()
        self.credits = {new: run.outline.seed % 1000 / 1000 for new in run.policy.add if new.calls_per_100}
        self.rereads: list[int] = []
        self.number = self.epoch = 0
        self.restarted = False  # the policy has started the history again since it last really started
        self.latest: Trace | None = None  # of the last request that was not a side call

    def play(self) -> None:
        traces: list[Trace] = []
        for step in self.chain.steps:
            parent = traces[step.parent] if step.parent != NO_STEP else None
            trace = self._step(step, parent, traces[step.anchor].entry if step.anchor != NO_STEP else None)
            traces.append(self._tail(step, trace) if step.tail else trace)

    def _tail(self, step: Step, trace: Trace) -> Trace:
        tail, sender, entry = step.tail, self.sender, trace.entry
        change, last = trace.prefix + trace.listings + trace.history, tail[-1]
        first_prompt, last_prompt = step.usage.prompt + change, last.prompt + change
        if (
            self.events
            or self.credits
            or last_prompt > min(sender.window, self.policy.compact_at or sender.window)
            or first_prompt < sender.model.min_cacheable
            or (len(sender.rates) > 1 and band_of(first_prompt) != band_of(last_prompt))
        ):
            for single in step.unrolled():
                trace = self._step(single, trace, trace.entry)
            return trace
        self._carry(trace, sender.send_tail(tail, change), len(tail))
        self.number += len(tail)
        entry.number, entry.clock, entry.size = self.number, last.clock, sender.readable
        trace.due, trace.size = sender.due, last_prompt + last.output
        return trace

    def _step(self, step: Step, parent: Trace | None, anchor: Entry | None) -> Trace:
        self.number += 1
        # After an earlier compaction, a real automatic one would not have been needed.
        spared = self.latest if step.compaction == "automatic" and self.restarted else None
        if spared and step.side:
            return spared
        usage, sender, parent = step.usage, self.sender, spared or parent
        trace = self._trace(step, parent)
        if spared:
            trace.history = spared.size - usage.prompt - trace.prefix - trace.listings
        before = parent or (self.latest if step.compaction else None)
        sender.due = before.due if before else 0
        self.reader.look_up(step, parent, anchor, trace)
        if self.events and parent:
            self._invalidate(trace)

        search = step.notes.search if step.notes else None
        unbrought = dropped = 0
        if search:
            trace.searched, unbrought, trace.loads = self.belt.rework(search, trace.stage.layout)
            dropped = 0 if trace.searched else search.call
        if self.number == 1 and self.chain.is_main:
            sender.payer.starts += 1
            sender.payer.start_tokens += trace.prompt(step)
        if search and search.alone and not trace.searched:  # the next request takes its place, and thinks as much
            sender.payer.cost += (usage.output - dropped) * sender.rate(usage.prompt).output
        else:
            if not step.side:
                self._prepare(step, parent, trace)
            self._send(step, trace, usage.output - dropped, search.call if search and search.alone else None)

        entry = trace.entry
        entry.epoch, entry.size, trace.due = self.epoch, sender.readable, sender.due
        entry.shift = entry.size - cached_by(usage, sender.model) - trace.prefix
        trace.history -= unbrought
        trace.size = trace.prompt(step) + usage.output
        self.reader.cache.store(entry)
        if not step.side:
            self.latest = trace
        return trace

    def _trace(self, step: Step, parent: Trace | None) -> Trace:
        sender, absent = self.sender, _ALL_THERE
        if self.events:
            absent = frozenset(e.server for e in self.events if e.kind == "late" and self.number < e.at)
        stage = self.tracer.stage(step.roster, absent)
        sender.begin(step, stage.model, self.run.outline.tariffs[step.tariff], stage.window)
        ttl = stage.model.long_ttl if sender.long_lived else stage.model.ttl
        entry = Entry(stage.layout.key, self.epoch, self.number, step.usage.clock, ttl, 0, 0)
        if parent:
            trace = self.tracer.follow(step, stage, entry, parent)
        else:
            trace = self.tracer.start(step, stage, entry)
            if not step.side:
                self.restarted = False
                self.belt.forget(really=True)
        if step.notes and step.notes.texts and self.run.gone:
            self.tracer.drop_listings(step.notes, trace)
        if step.notes and self.policy.cap_output:
            self.rereads += self.tracer.cap_results(step.notes, trace)
        return trace

    def _invalidate(self, trace: Trace) -> None:
        layout = trace.stage.layout
        for event in self.events:
            chance, plan = chance_of(event, self.number), layout.plans.get(event.server)
            if event.kind == "model_switch" or (plan and plan.key and not self.tracer.keeps_prefix(layout)):
                self.sender.risk(chance, 0)
            elif plan:
                trace.listings += round(chance * NOTICE_TOKENS)

    def _prepare(self, step: Step, parent: Trace | None, trace: Trace) -> None:
        """Send the requests that the policy puts before a real one."""
        if parent and (self.policy.compact_at or self.policy.clear_after):
            self._restart(step, parent, trace)
        while self.rereads:
            self._call(step, trace, self.rereads.pop())
        for new in self.credits:
            self.credits[new] += new.calls_per_100 / 100
            while self.credits[new] >= 1:
                self.credits[new] -= 1
                self._call_new(step, trace, new)
        if step.notes and step.notes.calls and (missing := self.belt.missing(step.notes.calls, trace.stage.layout)):
            self._search(step, trace, missing, bool(parent and parent.searched and parent.entry.epoch == self.epoch))

    def _restart(self, step: Step, parent: Trace, trace: Trace) -> None:
        """Compact a prompt that has grown too large, or clear it after a long pause."""
        run, sender, prompt = self.run, self.sender, trace.prompt(step)
        pause = step.usage.clock - parent.entry.clock
        clears = 0 < self.policy.clear_after < pause and self.chain.is_main and step.asked
        if not (clears or 0 < self.policy.compact_at < prompt):
            return
        restart = round(run.habits.restart[run.case])
        if prompt < (step.head + trace.prefix + trace.listings + restart) * WORTH_RESTARTING:
            return
        if clears:
            sender.due = 0
        else:
            summary = round(run.habits.summary[run.case])
            sender.readable *= run.profile.summary_reads_cache
            rate = sender.send(prompt + SUMMARY_REQUEST_TOKENS, summary, SUMMARY_REQUEST_TOKENS)
            sender.payer.other_requests += rate.cost(prompt, 0, 0, SUMMARY_REQUEST_TOKENS, summary)
        sender.readable = min(sender.readable, self.reader.shared)
        sender.payer.compactions += 1
        run.bill.doubts += 1
        trace.history = step.head + restart - step.usage.prompt
        self.epoch, self.restarted = self.epoch + 1, True
        self.belt.forget(really=False)

    def _search(self, step: Step, trace: Trace, tools: list[Tool], joins: bool) -> None:
        """`joins`: the request before was a search, which could have loaded these too."""
        habits, is_own = self.run.habits, not joins and self.belt.needs_own_search()
        self.run.bill.doubts += 1
        if is_own:
            self._send(step, trace, habits.search_call, habits.search_call)
            trace.history += habits.search_call + habits.search_result
        if is_own or not self.reader.has_loaded:
            self.reader.risk_load(step)
        trace.history += self.belt.load(tools, trace.stage.layout, with_spares=is_own)

    def _call_new(self, step: Step, trace: Trace, new: NewServer) -> None:
        plan = trace.stage.layout.plans.get(new.name)
        if plan is None or not plan.is_new:
            return
        typical = [(new.name, plan.stock.typical)]
        if missing := self.belt.missing(typical, trace.stage.layout):
            self._search(step, trace, missing, joins=False)
        self.run.bill.doubts += 1
        self._call(step, trace, new.result_tokens or round(self.run.habits.result[self.run.case]))

    def _call(self, step: Step, trace: Trace, result_tokens: int) -> None:
        prompt = trace.prompt(step)
        rate = self.sender.send(prompt, CALL_TOKENS)
        self.sender.payer.other_requests += rate.cost(prompt, 0, 0, 0, CALL_TOKENS)
        trace.history += CALL_TOKENS + result_tokens

    def _send(self, step: Step, trace: Trace, output: int, search_call: int | None) -> None:
        """Send the prompt as it now stands, and note which part of its cost is the policy's doing."""
        sender, prompt = self.sender, trace.prompt(step)
        is_first, is_cold = not sender.due, not sender.readable
        rate, bill = sender.send(prompt, output), sender.payer
        if is_first:
            surcharge = (rate.write_1h if sender.long_lived else rate.write_5m) - rate.read
            bill.definitions += trace.prefix * surcharge * is_cold
            bill.listings += trace.listings * surcharge
        if search_call is None:
            self._carry(trace, rate, 1)
        else:
            bill.searches += 1
            bill.search_cost += rate.cost(prompt, 0, 0, 0, search_call)

    def _carry(self, trace: Trace, rate: Rate, requests: int) -> None:
        if trace.prefix:
            self.sender.payer.definitions += trace.prefix * rate.read * requests
        if trace.listings:
            self.sender.payer.listings += trace.listings * rate.read * requests
