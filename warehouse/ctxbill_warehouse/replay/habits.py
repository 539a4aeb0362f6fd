"""What the user's own history says about the things that a replay has to assume."""

from bisect import bisect_left
from collections import Counter, defaultdict
from statistics import median_low

from msgspec import Struct, field

from ..models import identify
from .outline import NO_STEP, Chain, Outline, Search, Step, Tool
from .outlining import SHORT_PAUSE_SECONDS
from .profiles import load_breaks_of, profile_of, worst_load_break

LOW, LIKELY, HIGH = CASES = range(3)
Three = tuple[float, float, float]  # a value in each case

# Where the user's history has no example. Compactions: the quartiles of 30 in public logs.
_SUMMARY_TOKENS, _RESTART_TOKENS = (3900, 6300, 7500), (12_000, 19_000, 24_000)
_SEARCH_CALL_TOKENS, _SEARCH_RESULT_TOKENS = 45, 12
_CALL_RESULT_TOKENS = (200, 1000, 5000)
_FEW = 8  # samples, below which the range covers the public figures too
_UNEXPLAINED = {"system_changed", "history_changed", "unknown"}


class Evidence(Struct):
    """Counts and samples from one client's sessions. Evidence from several workers adds up."""

    counts: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    sizes: dict[tuple[str, str, str], list[int]] = field(default_factory=lambda: defaultdict(list))
    active: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, other: "Evidence") -> None:
        self.counts.update(other.counts)
        for name, values in other.samples.items():
            self.samples[name] += values
        for tool, values in other.sizes.items():
            self.sizes[tool] += values
        for kin, runs in other.active.items():
            self.active[kin] += runs

    def tally(self, name: str, happened: bool) -> None:
        self.counts[name] += happened
        self.counts[f"{name} of"] += 1

    def observe(self, outline: Outline) -> None:
        for chain in outline.chains:
            self._chain(outline, chain)

    def _chain(self, outline: Outline, chain: Chain) -> None:
        waiting: dict[Tool, Search] = {}  # loaded and not called yet
        served: set[int] = set()
        for step in chain.steps:
            roster = outline.rosters[step.roster]
            start, end = step.usage.at, step.tail[-1].at if step.tail else step.usage.at
            for runs in (self.active[roster.kin], self.active[roster.close_kin]):
                if runs and runs[-1][0] <= start <= runs[-1][1] + SHORT_PAUSE_SECONDS:
                    runs[-1] = runs[-1][0], max(end, runs[-1][1])
                else:
                    runs.append((start, end))
            if step.parent != NO_STEP:
                self._break(outline, step)
            elif step.compaction:
                self.samples["restart"].append(step.usage.prompt - step.head)
                self.samples["summary"] += [step.summary] if step.summary else []
            if not step.notes:
                continue
            self.samples["result"] += [tokens for *_, tokens in step.notes.results]
            if firsts := [waiting.pop(tool) for tool in step.notes.calls if tool in waiting]:
                self.tally("own search", any(id(search) not in served for search in firsts))
                served.update(map(id, firsts))
            if search := step.notes.search:
                self._search(search, identify(roster.model).family)
                waiting |= {(load.server, load.tool): search for load in search.loads}

    def _search(self, search: Search, family: str) -> None:
        if loads := [load for load in search.loads if load.tool]:
            self.samples["search call"].append(search.call)
            self.samples["search result"].append(search.result)
            self.samples["spare"].append(sum(not load.used for load in loads))
            for load in loads:
                self.sizes[family, load.server, load.tool].append(load.tokens)

    def _break(self, outline: Outline, step: Step) -> None:
        if step.loaded:
            if step.cause in ("", "tool_search_load"):
                band = load_breaks_of(outline.client, outline.rosters[step.roster].version)
                self.tally(f"{'first' if step.first_load else 'later'} load {band.since}", bool(step.cause))
        elif step.asked and step.kept == 1 and (not step.cause or step.cause in _UNEXPLAINED):
            self.tally("stray", bool(step.cause))
        self.counts["stray of"] += step.asked_in_tail


class Warmth(Struct):
    """When each kind of prefix was in use, in any session."""

    starts: dict[str, list[float]]
    ends: dict[str, list[float]]

    def is_warm(self, kin: str, at: float, ttl: int) -> bool:
        place = bisect_left(self.starts.get(kin, ()), at)
        return place > 0 and at - self.ends[kin][place - 1] <= ttl


class Habits(Struct):
    """One client's assumptions, each for the cheapest, the likely and the dearest case."""

    client: str
    counts: dict[str, int]
    sizes: dict[tuple[str, str, str], int]  # of loaded definitions, by tokenizer family, server and tool
    warmth: Warmth
    search_call: int
    search_result: int
    own_search: Three  # how often a tool's first call needs a search of its own, rather than an earlier one
    spare: Three  # tools that a search loads and that are never called
    summary: Three
    restart: Three  # what follows the prefix in the first request after a compaction
    result: Three
    stray: float  # how often a message from the user meets a break that nothing in the log predicts
    compactions: int

    def load_break(self, version: str, first: bool) -> Three:
        """The chance that a load breaks the cache: from the user's history, or else from public logs."""
        band = load_breaks_of(self.client, version)
        name = f"{'first' if first else 'later'} load {band.since}"
        broke, loads = self.counts.get(name, 0), self.counts.get(f"{name} of", 0)
        if not loads:
            broke, loads = band.first if first else band.later
        worst = worst_load_break(self.client, first)
        if not loads:
            return 0.0, 0.0, worst
        return broke / (loads + 1), broke / loads, max(broke / loads, (broke + worst) / (loads + 1))


def habits_from(client: str, evidence: Evidence) -> Habits:
    counts, samples = evidence.counts, evidence.samples

    def quartiles(name: str, otherwise: Three) -> Three:
        values = sorted(samples[name])
        if not values:
            return otherwise
        low, high = values[len(values) // 4], values[len(values) * 3 // 4]
        if len(values) < _FEW:
            return min(low, otherwise[LOW]), median_low(values), max(high, otherwise[HIGH])
        return low, median_low(values), high

    spare = sum(samples["spare"]) / max(1, len(samples["spare"]))
    own_search = counts["own search"] / counts["own search of"] if counts["own search of"] else 1.0
    return Habits(
        client,
        dict(counts),
        {tool: median_low(values) for tool, values in evidence.sizes.items()},
        _warmth(evidence.active),
        search_call=median_low(samples["search call"] or [_SEARCH_CALL_TOKENS]),
        search_result=median_low(samples["search result"] or [_SEARCH_RESULT_TOKENS]),
        own_search=(own_search, own_search, 1.0),
        spare=(0.0, spare, max(spare, profile_of(client).search_hits - 1)),
        summary=quartiles("summary", _SUMMARY_TOKENS),
        restart=quartiles("restart", _RESTART_TOKENS),
        result=quartiles("result", _CALL_RESULT_TOKENS),
        stray=counts["stray"] / max(1, counts["stray of"]),
        compactions=len(samples["restart"]),
    )


def _warmth(active: dict[str, list[tuple[float, float]]]) -> Warmth:
    warmth = Warmth({}, {})
    for kin, runs in active.items():
        starts, ends = warmth.starts[kin], warmth.ends[kin] = list[float](), list[float]()
        for start, end in sorted(runs):
            if ends and start <= ends[-1] + SHORT_PAUSE_SECONDS:
                ends[-1] = max(ends[-1], end)
            else:
                starts.append(start)
                ends.append(end)
    return warmth
