"""The request log of newer clients: exactly which tools, system prompt and messages each request held."""

from collections import Counter
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct, json

from ctxbill_warehouse.models import Model
from ctxbill_warehouse.records import Event, digest_of

from .rows import Message, Row, Shape
from .toolbox import Toolbox


class Params(Struct):
    thinking: Any = None
    tool_choice: Any = None
    output_config: dict[str, Any] | None = None
    betas: list[str] = []


@lru_cache(maxsize=256)
def settings_of(raw_params: bytes) -> str:
    """The parameters that the cache depends on, in a form that can be compared."""
    params = json.decode(raw_params, type=Params)
    values = {"thinking": params.thinking, "tool_choice": params.tool_choice, "betas": params.betas}
    return " ".join(f"{name}={digest_of(json.encode(value))[:6]}" for name, value in values.items())


class Sent(Struct):  # not `gc=False`: freeing a long line of those overflows the stack
    timestamp: datetime | None
    shape_hash: str
    settings: str
    base: "Sent | None"
    keep: int
    tail: tuple[str, ...]
    folds: bool  # its last message has the reminders inside the last tool result, as for models with no system turns

    def message_hashes(self) -> list[str]:
        runs, wanted = [], self.keep + len(self.tail)
        sent: Sent | None = self
        while sent and wanted:
            runs.append(sent.tail[: max(0, wanted - sent.keep)])
            wanted, sent = min(wanted, sent.keep), sent.base
        return [message for run in reversed(runs) for message in run]


def edit_between(earlier: Sent, later: Sent) -> tuple[Event, ...]:
    """An event if the later request changed a message of the earlier one, rather than adding to them."""
    if later.base is earlier and later.keep == earlier.keep + len(earlier.tail):
        return ()
    before, after = earlier.message_hashes(), later.message_hashes()
    if len(before) < earlier.keep or len(after) < later.keep:  # part of the log is missing
        return ()
    changed = next((place for place, pair in enumerate(zip(before, after, strict=False)) if len(set(pair)) > 1), None)
    if changed is None:
        return ()
    return (Event("history_edited", detail=f"message {changed + 1} of {len(before)} was rewritten"),)


class RequestLog:
    def __init__(self, toolbox: Toolbox, skipped: Counter[str]) -> None:
        self.toolbox = toolbox
        self.skipped = skipped
        self.sent: dict[str, Sent] = {}
        self._folded: set[str | None] = set()
        self._shapes: dict[str, Shape] = {}
        self._keys: dict[tuple[str, str], str] = {}

    def add_shape(self, row: Row) -> None:
        if row.shape:
            self._shapes.setdefault(row.shape_hash, row.shape)

    def add_blob(self, row: Row) -> None:
        """A message that was not sent as its rows spell it."""
        content = row.message.content if isinstance(row.message, Message) else None
        if isinstance(content, list) and content and content[-1].type == "tool_result":
            self._folded.add(row.hash)

    def add_request(self, row: Row) -> None:
        settings = settings_of(bytes(row.params or b"{}"))
        base = self.sent.get(row.base or "")
        folds = bool(row.tail) and row.tail[-1] in self._folded
        self.sent[str(row.id)] = Sent(row.timestamp, row.shape_hash, settings, base, max(0, row.keep), row.tail, folds)

    def prefix_key(self, sent: Sent, model: Model) -> str:
        key = sent.shape_hash, model.name
        if key not in self._keys and sent.shape_hash in self._shapes:
            try:
                self._keys[key] = self.toolbox.prefix_key(self._shapes[sent.shape_hash], model)
            except (ValueError, RecursionError):  # the requests still count, with their prefix unobserved
                self._keys[key] = ""
                self.skipped["malformed tool list"] += 1
        return self._keys.get(key, "")
