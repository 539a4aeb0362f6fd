"""Opening rollouts, and finding the files that one refers to."""

import io
import os
import tomllib
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from ..lines import BUFFER_BYTES, decode_lines
from .rows import AnyRow, Header, HeaderRow, decode_rows

_FOLDERS = ("sessions", "archived_sessions")


def rows_of(path: Path, skipped: Counter[str]) -> Iterator[AnyRow]:
    try:
        with path.open("rb", buffering=BUFFER_BYTES) as file:
            if path.suffix == ".zst":
                yield from _compressed_rows(file, skipped)
            else:
                yield from decode_lines(file, decode_rows, skipped)
    except OSError as error:
        skipped[f"unreadable file ({error.strerror})"] += 1


def _compressed_rows(file: BinaryIO, skipped: Counter[str]) -> Iterator[AnyRow]:
    import zstandard  # compression is off by default

    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    lines = io.BufferedReader(stream)
    try:
        yield from decode_lines(lines, decode_rows, skipped, chunk_bytes=1)  # a read that meets damage loses its chunk
        is_damaged = not stream.tell()  # one that is cut off any later ends in a cut-off row
    except zstandard.ZstdError:
        is_damaged = True
    if is_damaged:
        skipped["damaged compressed file"] += 1


def header_of(path: Path) -> Header | None:
    first = next(rows_of(path, Counter()), None)
    return first.payload if isinstance(first, HeaderRow) else None


def _home_of(rollout: Path) -> Path | None:
    return next((folder.parent for folder in rollout.parents[:4] if folder.name in _FOLDERS), None)


def find_thread(thread: str, near: Path) -> Path | None:
    """Another thread's rollout, in the same folder or else anywhere in the same Codex home."""
    endings, home = (f"-{thread}.jsonl", f"-{thread}.jsonl.zst"), _home_of(near)
    walks = [os.walk(home / name) for name in _FOLDERS] if home else []
    for walk in (filter(None, [next(os.walk(near.parent), None)]), *walks):
        for folder, _, names in walk:
            if found := [name for name in names if name.endswith(endings)]:
                return Path(folder, min(found))  # the plain file is the newer one
    return None


def configured_servers(near: Path) -> tuple[str, ...]:
    """The servers' real names. A rollout spells them out only when a server is called."""
    home = _home_of(near)
    try:
        return _servers_in(home / "config.toml", (home / "config.toml").stat().st_mtime_ns) if home else ()
    except (OSError, ValueError, RecursionError):
        return ()


@lru_cache(maxsize=8)
def _servers_in(config: Path, modified: int) -> tuple[str, ...]:
    servers = tomllib.loads(config.read_text(encoding="utf-8-sig")).get("mcp_servers")
    return tuple(servers) if isinstance(servers, dict) else ()
