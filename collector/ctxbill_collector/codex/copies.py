"""Telling a thread's own requests from its parent's, which a fork or a subagent replays with new times."""

import re
from collections import Counter
from collections.abc import Iterator
from math import inf
from pathlib import Path

from ..moments import seconds_in
from .files import find_thread, rows_of
from .rows import Counters, EventRow, Header, HeaderRow, Totals

REPLAY_SECONDS = 1  # a replay is written in one burst, and no model answers that fast
_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


def minted_at(identifier: str) -> float | None:
    """Thread and turn ids begin with the time at which they were made."""
    found = _UUID7.fullmatch(identifier)
    return int(found[1] + found[2], 16) / 1000 if found else None


class Replay:
    """The start of a thread that has a parent. Evidence, best first: turn ids, the parent's file, row times."""

    def __init__(self, header: Header, parent: str, written_at: str, path: Path) -> None:
        self.written_at = seconds_in(written_at)
        minted = minted_at(header.id)
        is_real = minted is not None and abs(minted - seconds_in(header.timestamp or written_at)) < 60
        self.created_at = minted if is_real else None
        self.parent, self.path = parent, path
        self.is_fork = header.forked_from_id is not None  # a subagent may also start with no history
        self.is_referenced = header.history_base is not None
        self.saw_older_turn = False
        self.parent_counters: Iterator[Counters] | None = None

    def holds(self, turn: str, counters: Counters, timestamp: str) -> bool:
        """Whether these counters are part of the replay. Ask in order, and stop at the first that is not."""
        began_at = minted_at(turn)
        is_older = began_at < self.created_at if began_at and self.created_at else None
        self.saw_older_turn = self.saw_older_turn or bool(is_older)
        in_burst = seconds_in(timestamp) < self.written_at + REPLAY_SECONDS
        if is_older is not None and (self.saw_older_turn or not (self.is_fork or in_burst)):
            return is_older
        if self.parent_counters is None and (file := find_thread(self.parent, self.path)):
            self.parent_counters = self._counters_in(file)
        if self.parent_counters is None:
            return is_older is None and in_burst
        wanted = (counters.total or Totals()).input_tokens
        reached = next((c for c in self.parent_counters if (c.total or Totals()).input_tokens >= wanted), None)
        return reached is not None and (reached.total or reached.last) == (counters.total or counters.last)

    def _counters_in(self, file: Path) -> Iterator[Counters]:
        """What the parent had counted by the time of the fork."""
        previous, forked_at = None, inf
        for row in rows_of(file, Counter()):
            if type(row) is HeaderRow and seconds_in(row.timestamp) < self.written_at:  # or else the clocks disagree
                forked_at = self.written_at + REPLAY_SECONDS
            elif type(row) is EventRow and (counters := row.payload.info):
                if seconds_in(row.timestamp) > forked_at:
                    return
                if counters.total is None or counters.total != previous:
                    yield counters
                previous = counters.total
