"""Loading the spool and the local logs while the receiver runs.

It is a process of its own, so that neither a long import nor a locked store delays an acknowledgement.
"""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxbill_warehouse import spool
from ctxbill_warehouse.config import load_config
from ctxbill_warehouse.errors import CtxbillError
from ctxbill_warehouse.workers import command_calling

PAUSE_SECONDS = 0.7  # between loads, which is when other commands get the store
LOG_SECONDS = 2.0  # between looks at the log folders
_RESTART_SECONDS = 5


@contextmanager
def following(home: Path, logs: bool) -> Iterator[None]:
    command = command_calling(follow, str(home), logs)
    lifeline, held = os.pipe()  # it closes however this process ends, and the follower ends with it
    stopping = threading.Event()

    def keep_running() -> None:
        while subprocess.call(command, stdin=lifeline) and not stopping.wait(_RESTART_SECONDS):
            logging.getLogger("ctxbill").warning("The loader stopped and is being started again. Nothing was lost.")

    supervisor = threading.Thread(target=keep_running, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        os.close(held)
        supervisor.join()
        os.close(lifeline)


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)  # a transaction that this cuts short is simply done again


def follow(folder: str, logs: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    home, logs_due, last_error = Path(folder), 0.0, ""
    spool.remove_drafts(home)
    while True:
        started, looks = time.monotonic(), logs and time.monotonic() >= logs_due
        try:
            if looks or spool.pending(home):
                _load(home, looks)
                last_error = ""
        except CtxbillError as error:
            if str(error) != last_error:
                print(f"Not loading for now: {error}", file=sys.stderr)
            last_error = str(error)
        if looks:  # a large folder is listed less often
            logs_due = time.monotonic() + min(30.0, max(LOG_SECONDS, 5 * (time.monotonic() - started)))
        time.sleep(PAUSE_SECONDS)


def _load(home: Path, logs: bool) -> None:
    from ctxbill_warehouse.store import Store  # the receiver's own process never loads DuckDB

    from ..discovery import default_folders
    from ..importer import import_paths
    from .settings import settings_of

    config = load_config(home)  # afresh, as every other command sees it
    raw_bodies = settings_of(config).raw_bodies
    folders = default_folders() + ([home / Path(raw_bodies).expanduser()] if raw_bodies else [])
    import_paths(Store(config), folders if logs else [])
