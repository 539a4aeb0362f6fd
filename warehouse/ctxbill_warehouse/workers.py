"""Running a pure function over many tasks, in other processes when there is enough work.

`multiprocessing` would either fork DuckDB's threads or run the caller's main script again, so workers are plain
subprocesses. Each ends when its pipe closes, and so never outlives a parent that was killed.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, TypeVar

from .errors import CtxbillError

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

MOST_WORKERS = 4  # each may hold a tokenizer, and all together must stay under 1 GB
_GC_THRESHOLD = 200_000  # sessions are many small objects with few cycles, so collecting often is wasted


def map_tasks(
    function: Callable[[Shared, Task], Result], shared: Shared, tasks: Iterable[Task], parallel: bool
) -> Iterator[Result]:
    """`function(shared, task)` for each task, in any order. Tasks are drawn only as workers need them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(cores, MOST_WORKERS)
    if not parallel or count < 2:
        yield from (function(shared, task) for task in tasks)
        return
    workers = [_Worker(pickle.dumps((function, shared))) for _ in range(count)]
    idle = deque(workers)

    def run(task: Task) -> Any:
        worker = idle.pop()
        try:
            return worker.run(task)
        finally:
            idle.append(worker)

    threads = ThreadPoolExecutor(count)
    try:
        running: set[Future[Result]] = set()
        for task in tasks:
            running.add(threads.submit(run, task))
            if len(running) > 2 * count:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        for worker in workers:
            worker.process.kill()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            with suppress(BrokenPipeError):
                worker.process.__exit__(None, None, None)


def command_calling(function: Callable[..., None], *arguments: str | bool) -> list[str]:
    """A command that runs the function in a fresh interpreter, which finds the modules that this one does."""
    call = f"from {function.__module__} import {function.__name__} as function; function(*{arguments!r})"
    return [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}; {call}"]


class _Worker:
    def __init__(self, greeting: bytes) -> None:
        self.process = subprocess.Popen(command_calling(_serve), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.greeting = greeting

    def run(self, task: object) -> Any:
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(self.greeting + pickle.dumps(task))
            self.process.stdin.flush()
            self.greeting = b""
            failed, result = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise CtxbillError("A worker process ended early, perhaps for lack of memory. Nothing was lost.") from None
        if failed:
            raise result
        return result


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    gc.set_threshold(_GC_THRESHOLD)
    tasks, results, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        function, shared = pickle.load(tasks)
        while True:
            task = pickle.load(tasks)
            try:
                outcome = False, function(shared, task)
            except Exception as error:
                outcome = True, error
            pickle.dump(outcome, results)
            results.flush()
    os._exit(0)
