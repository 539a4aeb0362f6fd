"""The index of a raw-body folder. Discovery reads it too, so this imports little."""

import os
from collections import Counter
from functools import lru_cache

from msgspec import Struct, json

from ..lines import decode_lines

_PAIRS_PER_GROUP = 20
_DAY_NANOSECONDS = 86_400 * 10**9


class Indexed(Struct, gc=False):
    timestamp: str
    request_file: str
    response_file: str
    session_id: str = ""
    query_source: str = ""
    line: int = 0


def read_index(folder: str) -> dict[str, Indexed]:
    """Entries by the name of either of their files. The names are only looked up, never opened."""
    path = os.path.join(folder, "index.jsonl")
    return _entries(path, os.stat(path).st_size) if os.path.isfile(path) else {}


@lru_cache(maxsize=1)
def _entries(path: str, size: int) -> dict[str, Indexed]:
    entries = {}
    with open(path, "rb") as file:
        for line, entry in enumerate(decode_lines(file, json.Decoder(Indexed).decode_lines, Counter())):
            entry.line = line
            entries[entry.request_file] = entries[entry.response_file] = entry
    return entries


def group_of(path: str) -> str:
    """A name for the bodies that are read together: few, so that a new one does not have them all read again."""
    folder, name = os.path.split(path)
    if entry := read_index(folder).get(name):
        return os.path.join(folder, f"pairs from {entry.line - entry.line % _PAIRS_PER_GROUP}")
    return os.path.join(folder, f"day {os.stat(path).st_mtime_ns // _DAY_NANOSECONDS}")
