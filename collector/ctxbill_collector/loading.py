"""Reading changed logs in worker processes, and handing the results to the store."""

import os
from collections import Counter
from collections.abc import Callable, Container, Iterator
from importlib import import_module
from pathlib import Path

from msgspec import Struct, json

from ctxbill_warehouse import intake, spool
from ctxbill_warehouse.batches import batched
from ctxbill_warehouse.catalog import Catalog, explicit_catalog
from ctxbill_warehouse.config import Config
from ctxbill_warehouse.errors import CtxbillError
from ctxbill_warehouse.finance.forgotten import Rules, load_rules
from ctxbill_warehouse.merge import merge_readings
from ctxbill_warehouse.records import Reading
from ctxbill_warehouse.store import Store, columns_of
from ctxbill_warehouse.tokens import TokenCounter
from ctxbill_warehouse.workers import map_tasks

from .discovery import READERS, Group

PARALLEL_BYTES = 48 << 20  # starting workers pays off from about here
MOST_TASK_BYTES = 256 << 20
SPOOL_BYTES = 8 << 20  # loaded at a time
RECEIVED = "received"


class _Shared(Struct):
    counter: TokenCounter
    catalog: Catalog
    config: Config
    rules: Rules


class _Done(Struct):
    load: intake.Load
    size: int
    skipped: Counter[str]


def load(
    store: Store, groups: list[Group], seen_before: Container[str], progress: Callable[[int, int], None] | None
) -> Counter[str]:
    """Store the groups and the spool, and settle. Returns what was skipped."""
    skipped: Counter[str] = Counter()
    with store.writing() as db:
        catalog = explicit_catalog(db)
        if groups:
            shared = _Shared(intake.stored_counter(store), catalog, store.config, load_rules(store))
            db.execute("set threads = 1")  # the workers take every core
            try:
                intake.store_loads(store, _loads(shared, groups, seen_before, skipped, progress))
            finally:
                db.execute("reset threads")
        for paths in batched(spool.pending(store.config.home), os.path.getsize, SPOOL_BYTES):
            _load_spooled(store, paths, catalog)
        intake.settle(store)
    return skipped


def _load_spooled(store: Store, paths: list[Path], catalog: Catalog) -> None:
    """One row of `sources` counts all that was ever received, and what of it was rejected."""
    size = sum(map(os.path.getsize, paths))
    reading, packer = merge_readings(map(spool.read, paths)), intake.Packer(catalog, load_rules(store))
    packer.add(reading, complete=False)
    before = store.query("select files, bytes, skipped from sources where name = ?", [RECEIVED]).rows
    batches, earlier_size, skipped = before[0] if before else (0, 0, "{}")
    counts = json.encode(reading.skipped + Counter(json.decode(skipped))).decode()
    load = packer.finish()
    load.tables["sources"] = columns_of([(RECEIVED, RECEIVED, "", batches + len(paths), earlier_size + size, counts)])
    intake.store_loads(store, [load])
    for path in paths:
        path.unlink(missing_ok=True)


def _loads(
    shared: _Shared,
    groups: list[Group],
    seen_before: Container[str],
    skipped: Counter[str],
    progress: Callable[[int, int], None] | None,
) -> Iterator[intake.Load]:
    total, done = sum(group.size for group in groups), 0
    tasks = ([(group, group.key not in seen_before) for group in batch] for batch in _batches(groups, total))
    for result in map_tasks(_read, shared, tasks, parallel=total > PARALLEL_BYTES and len(groups) > 1):
        done += result.size
        skipped += result.skipped
        if progress:
            progress(done, total)
        yield result.load


def _batches(groups: list[Group], left: int) -> Iterator[list[Group]]:
    """Large at first, since each has a fixed cost, and small at the end, so that the workers finish together."""
    batch, size = [], 0
    for group in sorted(groups, key=lambda group: (group.size < MOST_TASK_BYTES // 4, group.name)):
        batch.append(group)
        size += group.size
        if size >= min(MOST_TASK_BYTES, max(left // 4, PARALLEL_BYTES // 3)):
            yield batch
            batch, size, left = [], 0, left - size
    if batch:
        yield batch


def _read(shared: _Shared, task: list[tuple[Group, bool]]) -> _Done:
    packer, sources = intake.Packer(shared.catalog, shared.rules), []
    skipped: Counter[str] = Counter()
    for group, is_new in task:
        reading = _read_group(group, shared)
        forgotten = packer.add(reading, complete=is_new and group.kind not in ("otlp", "raw-bodies"))
        skipped += reading.skipped
        counts = json.encode(reading.skipped).decode()
        name = group.signature if forgotten else group.key  # a path can hold the user's name
        sources.append((name, group.kind, group.signature, len(group.files), group.size, counts))
    load = packer.finish()
    load.tables |= {"sources": columns_of(sources), "token_counts": intake.new_counts(shared.counter)}
    return _Done(load, sum(group.size for group, _ in task), skipped)


def _read_group(group: Group, shared: _Shared) -> Reading:
    read_session: Callable[..., Reading] = import_module(READERS[group.kind]).read_session
    settings = [shared.config] if group.kind == "otlp" else []  # only the user can say which server a bare tool is of
    try:
        return read_session(group.name, sorted(group.files), shared.counter, *settings)
    except CtxbillError as error:
        return Reading(skipped=Counter([str(error)]))
