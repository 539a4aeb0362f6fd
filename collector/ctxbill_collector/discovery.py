"""Finding logs, and grouping the files that must be read together. Every command runs this, so it only lists."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from msgspec import Struct

from ctxbill_warehouse.errors import CtxbillError

# The module whose `read_session(name, files, counter)` reads each kind.
READERS = {
    "claude-code": "ctxbill_collector.claude.transcripts",
    "codex": "ctxbill_collector.codex.rollouts",
    "otlp": "ctxbill_collector.otlp.files",
    "raw-bodies": "ctxbill_collector.otlp.bodies",
}

_ROLLOUT = re.compile(r"rollout-.*?([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})?\.jsonl(?:\.zst)?")
_TRANSCRIPT = re.compile(r"(?:[0-9a-f-]{36}|agent-.*)\.jsonl|.*\.jsonl\.record")
_OTLP_KEY = re.compile(rb'"resource_?(?:logs|spans|metrics)"\s*:', re.IGNORECASE)
_OTLP_FRAME = re.compile(rb"[\x00-\x04](?!\x00{3})...(?:\n.{1,4}\n|\x28\xb5\x2f\xfd)", re.DOTALL)  # length, export
_SUBAGENTS = f"{os.sep}subagents{os.sep}"
_UNSEARCHED = {"tool-results", "node_modules", ".git"}


class Group(Struct):
    """When any of these files changes, all are read again."""

    kind: str
    name: str
    files: dict[str, tuple[int, int, int]]  # path: size, and the times of the last write and change

    @property
    def size(self) -> int:
        return sum(size for size, _, _ in self.files.values())

    @property
    def key(self) -> str:
        """The group's name in the store. A thread has the same name in every folder that holds a copy."""
        return os.fsencode(self.name if os.sep in self.name else min(self.files)).decode(errors="replace")

    @property
    def signature(self) -> str:
        return blake2b(repr(sorted(self.files.items())).encode(errors="replace"), digest_size=8).hexdigest()


def codex_folder() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()


def default_folders() -> list[Path]:
    """Where the clients keep their logs."""
    home = Path.home()
    claude = [Path(folder.strip()) for folder in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if folder.strip()]
    claude = claude or [home / ".claude", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "claude"]
    codex = codex_folder()
    folders = [*(folder / "projects" for folder in claude), codex / "sessions", codex / "archived_sessions"]
    return [folder.expanduser() for folder in folders]


def find_groups(paths: list[Path], problems: Counter[str]) -> list[Group]:
    groups: dict[tuple[str, str], Group] = {}
    for root in paths:
        for path in _files(os.path.realpath(root), problems):
            try:
                if key := _classify(path):
                    status = os.stat(path)
                    group = groups.get(key) or groups.setdefault(key, Group(*key, {}))
                    group.files[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
            except OSError as error:
                problems[f"unreadable file ({error.strerror})"] += 1
    return list(groups.values())


def require_paths(paths: list[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise CtxbillError(f"{path} does not exist.")


def _files(root: str, problems: Counter[str]) -> Iterator[str]:
    if os.path.isfile(root):
        yield root
        if root.endswith(".jsonl"):
            yield from _files(os.path.join(root.removesuffix(".jsonl"), "subagents"), problems)
        return
    folders, linked = [root] if os.path.isdir(root) else [], {root}
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_file():  # and so not a pipe, which would never end
                        yield entry.path
                    elif entry.is_dir() and entry.name not in _UNSEARCHED:
                        path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                        if not entry.is_symlink() or path not in linked:
                            folders.append(path)
                            linked.add(path)
        except OSError as error:
            problems[f"unreadable folder ({error.strerror})"] += 1


def _classify(path: str) -> tuple[str, str] | None:
    """The kind and name of the group that a file belongs to."""
    name = path.rpartition(os.sep)[2]
    if _SUBAGENTS in path and name.endswith((".jsonl", ".jsonl.record")):
        return None if name == "journal.jsonl" else ("claude-code", path.rpartition(_SUBAGENTS)[0])
    if _TRANSCRIPT.fullmatch(name):
        return "claude-code", path.removesuffix(".jsonl")
    if rollout := _ROLLOUT.fullmatch(name):
        return "codex", rollout[1] or path
    if name.endswith((".request.json", ".response.json")):
        from .otlp.body_index import group_of

        return "raw-bodies", group_of(path)
    if name.endswith((".pb", ".binpb")):
        return "otlp", path
    return None if name.endswith(".meta.json") or name == "journal.jsonl" else _by_content(path, name)


def _by_content(path: str, name: str) -> tuple[str, str] | None:
    """The Collector's file exporter writes to any name that it is given."""
    with open(path, "rb") as file:
        start = file.read(4096)
    if name.endswith((".gz", ".zst")) and not name.endswith((".tar.gz", ".tar.zst")):
        start = _unpacked_start(path)
    if _OTLP_KEY.search(start, 0, 200) or _OTLP_FRAME.match(start):
        return "otlp", path
    if not name.endswith((".jsonl", ".ndjson")) or (name == "index.jsonl" and b'"request_file"' in start):
        return None
    return ("codex", path) if b'"session_meta"' in start[:200] else ("claude-code", path.removesuffix(".jsonl"))


def _unpacked_start(path: str) -> bytes:
    from .otlp.compression import DAMAGE, unpacked

    with open(path, "rb") as file, suppress(*DAMAGE):
        return unpacked(file).read(4096)
    return b""
