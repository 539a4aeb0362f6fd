"""The ledger as files for other tools. Money is written exactly, so rows add up to the total without rounding."""

import csv
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from msgspec import Struct, structs

from ..batches import batched
from ..errors import CtxbillError, unknown_name
from ..filters import Filters
from ..grouping import DIMENSIONS, REQUEST_DIMENSIONS, TOKENS
from ..store import Connection, Store
from ..text import spreadsheet_cell
from .charges import charges

GRAIN = ("day", "team", "user", "project", "client", "model", "plan", "owner", "server", "component")
EXTRAS = tuple(name for name in DIMENSIONS if name not in (*GRAIN, "request"))
PARQUET_FILE = "ctxbill.parquet"
_FETCHED_ROWS = 20_000
_SLICES_AT_A_TIME = 20_000


def usd(picodollars: str) -> str:
    """An expression for the same amount in dollars, with nothing lost."""
    return f"(({picodollars})::decimal(26, 0) * 0.000000000001)::decimal(24, 12)"


_MEASURES = f"""
    sum(plain_tokens)::bigint as input_tokens,
    sum(read_tokens)::bigint as cache_read_tokens,
    sum(write_5m_tokens + write_1h_tokens)::bigint as cache_write_tokens,
    sum(write_1h_tokens)::bigint as cache_write_1h_tokens,
    sum(output_tokens)::bigint as output_tokens,
    sum(web_searches)::bigint as web_searches,
    coalesce(sum({TOKENS}) filter (list_cost is null), 0)::bigint as unpriced_tokens,
    {usd("sum(list_cost)")} as cost_usd,
    {usd("sum(if(plan = 'metered', contract_cost, list_cost))")} as net_usd,
    {usd("sum(if(plan = 'metered', contract_cost, 0))")} as billed_usd
"""


class Exported(Struct):
    rows: int = 0
    cost_usd: Decimal = Decimal(0)
    unpriced_tokens: int = 0
    removed_days: int = 0


def write_csv(store: Store, filters: Filters, file: TextIO, extras: Sequence[str] = ()) -> Exported:
    exported = Exported()
    with store.reading() as db:
        for place, _ in enumerate(_periods(store, db, filters, extras, exported)):
            result = db.execute("from exported")
            write_rows(file, [[column[0] for column in result.description]] * (place == 0))
            write_rows(file, fetched(result))
    return exported


def write_parquet(store: Store, filters: Filters, folder: Path, extras: Sequence[str] = ()) -> Exported:
    """`folder/day=2026-12-01/ctxbill.parquet`. Files of that form that this export does not write are removed."""
    from pyarrow import parquet  # the store's connections may not write files

    exported = Exported()
    if folder.exists() and not folder.is_dir():
        raise CtxbillError(f"{folder} is a file. A Parquet export needs a folder.")
    with _file_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ctxbill-", dir=folder) as drafts:
            with store.reading() as db, _file_errors(folder):
                for _ in _periods(store, db, filters, extras, exported):
                    for day in store.query("select distinct day from exported").column("day"):
                        rows = db.sql("select * exclude (day) from exported where day = ?", params=[day])
                        parquet.write_table(rows.to_arrow_table(), Path(drafts, day), compression="snappy")
            stale = set(folder.glob(f"day=????-??-??/{PARQUET_FILE}"))
            for day in sorted(os.listdir(drafts)):
                target = folder / f"day={day}" / PARQUET_FILE
                target.parent.mkdir(exist_ok=True)
                os.replace(Path(drafts, day), target)
                stale.discard(target)
        for path in stale:
            path.unlink()
            with suppress(OSError):  # it holds someone else's file
                path.parent.rmdir()
    exported.removed_days = len(stale)
    return exported


def _periods(store: Store, db: Connection, filters: Filters, extras: Sequence[str], sums: Exported) -> Iterator[None]:
    """Fill the temporary table `exported` with a few months at a time, since a company's year outgrows memory."""
    for name in extras:
        if name not in (*GRAIN, *EXTRAS):
            raise unknown_name("column", name, EXTRAS)
    by = list(dict.fromkeys((*GRAIN, *extras)))
    names = ", ".join(f'"{name}"' for name in by)
    selected, given = filters.sql()
    month = REQUEST_DIMENSIONS["month"]
    sql = f'select min("at"), max("at") + 1, count(*) from priced_slices where {selected} group by {month} order by 1'
    months = store.query(sql, given).rows or [(0, 0, 0)]  # with no rows, there are still columns
    for batch in batched(months, itemgetter(2), _SLICES_AT_A_TIME):
        condition, values = structs.replace(filters, since=batch[0][0], until=batch[-1][1]).sql()
        rows = f"select {names}, {_MEASURES} from ({charges(by, condition)}) group by all order by {names}"
        db.execute(f"create or replace temporary table exported as {rows}", values)
        totals = "select count(*), coalesce(sum(cost_usd), 0), coalesce(sum(unpriced_tokens), 0) from exported"
        [(count, cost, unpriced)] = db.execute(totals).fetchall()
        sums.rows += count
        sums.cost_usd += cost
        sums.unpriced_tokens += unpriced
        yield


def fetched(result: Connection) -> Iterator[tuple[Any, ...]]:
    while rows := result.fetchmany(_FETCHED_ROWS):
        yield from rows


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    with _file_errors(getattr(file, "name", "the output")):
        csv.writer(file, lineterminator="\n").writerows(map(_cell, row) for row in rows)


_text_cell = lru_cache(maxsize=4096)(spreadsheet_cell)  # the same names fill most rows


def _cell(value: object) -> object:
    return _text_cell(value) if type(value) is str else f"{value:f}" if type(value) is Decimal else value


@contextmanager
def replacing(path: Path, start: str, force: bool) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is whole, and unless forced, only of an earlier export."""
    with _file_errors(path):
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise CtxbillError(f"{path} is not a file. Name a file, or - for standard output.")
        if target.exists() and not force:
            with target.open(encoding="utf-8-sig", errors="replace") as old:
                if old.read(len(start)) not in ("", start):
                    raise CtxbillError(f"{path} exists and is not an earlier export. Add --force to replace it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".ctxbill-", dir=target.parent) as drafts:
            draft = Path(drafts, target.name)
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            os.replace(draft, target)


@contextmanager
def _file_errors(path: object) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CtxbillError(f"Cannot write {path}: {error.strerror or error}.") from None
