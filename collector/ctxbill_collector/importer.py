"""Bringing the store up to date with logs and the spool. When nothing is new, this takes no write lock."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from ctxbill_warehouse import references, spool
from ctxbill_warehouse.errors import CtxbillError, StoreBusyError
from ctxbill_warehouse.store import Store

from .discovery import Group, default_folders, find_groups

Progress = Callable[[int, int], None]  # bytes done, bytes in all
BRIEF_WAIT_SECONDS = 1.5

log = logging.getLogger("ctxbill")


class Imported(Struct):
    found_files: int = 0
    read_files: int = 0
    new_requests: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


def import_paths(store: Store, paths: list[Path], progress: Progress | None = None) -> Imported:
    """Import what is new under these paths, waiting for the store if need be."""
    imported = Imported()
    groups = find_groups(paths, imported.skipped)
    imported.found_files = sum(len(group.files) for group in groups)
    if _has_work(store, groups):
        with store.writing():
            _work(store, groups, imported, progress)
    return imported


def catch_up(store: Store, logs: bool = True, progress: Progress | None = None) -> Imported:
    """What a reading command does first. If the store cannot be written, the command answers from what is there."""
    with caught_up(store, logs, progress) as imported:
        return imported


@contextmanager
def caught_up(store: Store, logs: bool = True, progress: Progress | None = None) -> Iterator[Imported]:
    """The same, leaving the store open for reading. Opening it takes longer than most queries."""
    imported, is_done = Imported(), False
    logs = logs and not store.config.section("made_up", bool)  # real logs stay out of the demo's store
    groups = find_groups(default_folders(), imported.skipped) if logs else []
    while True:
        with store.reading():  # this waits for another writer, which may leave nothing to do
            if is_done or not _has_work(store, groups):
                yield imported
                return
        is_done = _try_work(store, groups, imported, progress)


def _try_work(store: Store, groups: list[Group], imported: Imported, progress: Progress | None) -> bool:
    """False if another writer has the store, and is worth waiting for."""
    opened = False
    try:
        with store.writing(BRIEF_WAIT_SECONDS):
            opened = True
            _work(store, groups, imported, progress)
    except CtxbillError as error:
        if opened:
            raise
        if isinstance(error, StoreBusyError) and _is_being_written(store):
            return False
        log.warning("Showing what was imported before, without what is new. %s", error)
    return True


def _is_being_written(store: Store) -> bool:
    try:
        with store.reading(patience=0):
            return False
    except StoreBusyError:
        return True


def _changed(store: Store, groups: list[Group]) -> tuple[list[Group], dict[str, str]]:
    known = dict(store.query("select name, signature from sources").rows) if groups else {}
    read = set(known.values())  # not by name: a signature covers its paths, and `forget` removes names
    return [group for group in groups if group.signature not in read], known


def _has_work(store: Store, groups: list[Group]) -> bool:
    with store.reading():
        return bool(spool.pending(store.config.home) or _changed(store, groups)[0]) or not references.is_settled(store)


def _work(store: Store, groups: list[Group], imported: Imported, progress: Progress | None) -> None:
    from . import loading  # the readers and the ledger are needed only now

    billed = "select count(*) from request_rows where slice_id is not null and not extra_pass"
    (before,) = store.query(billed).rows[0]
    changed, known = _changed(store, groups)
    imported.read_files = sum(len(group.files) for group in changed)
    imported.skipped += loading.load(store, changed, known.keys(), progress)
    imported.new_requests = store.query(billed).rows[0][0] - before
