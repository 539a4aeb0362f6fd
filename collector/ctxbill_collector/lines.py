"""Reading JSON Lines so that a bad row costs no other row."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, TypeVar

MAX_LINE_BYTES = 128 << 20  # four times the largest request that the APIs accept
BUFFER_BYTES = 1 << 20
CHUNK_BYTES = 1 << 17  # a `Raw` keeps its whole chunk in memory, so copy one that is kept for long

T = TypeVar("T")


def decode_lines(
    file: IO[bytes], decode: Callable[[bytes], list[T]], skipped: Counter[str], chunk_bytes: int | None = None
) -> Iterator[T]:
    """`decode` is given many lines at once, and one at a time only where that fails."""

    def rows_in(chunk: bytes) -> list[T]:
        try:
            return decode(chunk)
        except (ValueError, RecursionError):
            return _one_by_one(chunk, decode, skipped)

    return chain.from_iterable(map(rows_in, _chunks(file, chunk_bytes or CHUNK_BYTES, skipped)))


def _chunks(file: IO[bytes], size: int, skipped: Counter[str]) -> Iterator[bytes]:
    while chunk := file.read(size):
        rest = file.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            skipped[f"row over {MAX_LINE_BYTES >> 20} MiB"] += 1
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(CHUNK_BYTES)
            chunk, rest = chunk[: chunk.rfind(b"\n") + 1], b""
        yield chunk + rest


def _one_by_one(chunk: bytes, decode: Callable[[bytes], list[T]], skipped: Counter[str]) -> list[T]:
    rows = []
    for line in io.BytesIO(chunk):
        try:
            rows += decode_leniently(decode, line)
        except RecursionError:
            skipped["row nested too deeply"] += 1
        except ValueError:
            if line.strip():
                skipped["malformed row" if line.endswith(b"\n") else "cut-off row"] += 1
    return rows


def decode_leniently(decode: Callable[[bytes], T], text: bytes) -> T:
    """Clients cut text inside a character, which only the standard parser accepts. Gateways add null fields."""
    try:
        return decode(text)
    except ValueError:
        value = json.loads(bytes(text).decode("utf-8-sig", "replace"), object_hook=_without_nulls)
        return decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def _without_nulls(fields: dict[str, object]) -> dict[str, object]:
    # A null parent is no missing value: it starts a history.
    return {key: value for key, value in fields.items() if value is not None or key == "parentUuid"}
