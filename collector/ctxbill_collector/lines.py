"""Reading JSON Lines so that a bad row costs no other row."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, TypeVar

from msgspec.json import Decoder

MAX_LINE_BYTES = 128 << 20  # four times the largest request that the APIs accept
CHUNK_BYTES = 1 << 17  # a `Raw` keeps its whole chunk in memory, so copy one that is kept for long

T = TypeVar("T")


def decode_lines(
    file: IO[bytes], decoder: Decoder[T], skipped: Counter[str], decode_alone: Callable[[bytes], T] | None = None
) -> Iterator[T]:
    """Many rows are decoded in one call. Where that fails, each is given to `decode_alone`."""

    def rows_in(chunk: bytes) -> list[T]:
        try:
            return decoder.decode_lines(chunk)
        except (ValueError, RecursionError):
            return list(_one_by_one(chunk, decode_alone or decoder.decode, skipped))

    return chain.from_iterable(map(rows_in, _chunks(file, skipped)))


def _chunks(file: IO[bytes], skipped: Counter[str]) -> Iterator[bytes]:
    while chunk := file.read(CHUNK_BYTES):
        rest = file.readline(MAX_LINE_BYTES)
        if len(rest) == MAX_LINE_BYTES:
            skipped[f"row over {MAX_LINE_BYTES >> 20} MiB"] += 1
            while rest and not rest.endswith(b"\n"):
                rest = file.readline(CHUNK_BYTES)
            chunk, rest = chunk[: chunk.rfind(b"\n") + 1], b""
        yield chunk + rest


def _one_by_one(chunk: bytes, decode: Callable[[bytes], T], skipped: Counter[str]) -> Iterator[T]:
    for line in io.BytesIO(chunk):
        try:
            try:
                yield decode(line)
            except ValueError:
                yield decode(repaired(line))
        except RecursionError:
            skipped["row nested too deeply"] += 1
        except ValueError:
            if line.strip():
                skipped["malformed row" if line.endswith(b"\n") else "cut-off row"] += 1


def repaired(line: bytes) -> bytes:
    """Clients cut text inside a character, which only the standard parser accepts. Gateways add null fields."""
    row = json.loads(line.decode("utf-8-sig", "replace"), object_hook=_without_nulls)
    return json.dumps(row, ensure_ascii=False).encode(errors="replace")


def _without_nulls(fields: dict[str, object]) -> dict[str, object]:
    # A null parent is no missing value: it starts a history.
    return {key: value for key, value in fields.items() if value is not None or key == "parentUuid"}
