"""A server as a client's config describes it, and where the clients keep that config."""

import os
import re
import shlex
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ctxbill_warehouse.errors import CtxbillError
from ctxbill_warehouse.names import normalise_server
from ctxbill_warehouse.records import Origin

CLAUDE, CODEX = "claude-code", "codex"

T = TypeVar("T")

_CREDENTIALS = re.compile(
    r"(?<=://)[^/@\s]+(?=@)|(?<=\?)\S+|"  # a URL's user and query
    r"(?:key|token|secret|password|authorization)'?[=: ]+(?P<value>(?:bearer )?[^\s']+)",
    re.IGNORECASE,
)


def claude_folder() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR", "").split(",")[0].strip() or "~/.claude").expanduser()


def claude_state_file() -> Path:
    return (claude_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()) / ".claude.json"


def typed(data: Any, kind: type[T], where: object) -> T:
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise CtxbillError(f"{where}: {str(error).replace('`$.', '`')}") from None


class Launch(Struct, frozen=True):
    """How to reach a server. Any of it may be secret."""

    transport: str = "stdio"  # or "http" or "sse"
    command: tuple[str, ...] = ()
    cwd: str = ""
    url: str = ""
    env: dict[str, str] = {}
    headers: dict[str, str] = {}
    inherited: dict[str, str] = {}  # the rest of the environment
    offers_roots: bool = False

    def hidden(self, text: str) -> str:
        """The text without what looks like a credential, or is a value that this server is given."""
        for value in (*self.env.values(), *(header.split(" ")[-1] for header in self.headers.values())):
            text = text.replace(value, "…") if len(value) >= 8 else text
        return _CREDENTIALS.sub(lambda found: found[0].removesuffix(found["value"] or found[0]) + "…", text)


class Configured(Struct, kw_only=True):
    client: str
    name: str
    origin: Origin
    file: Path
    keys: tuple[str, ...]  # where it stands in the file
    written: Any  # as it stands there
    launch: Launch = Launch()
    shown: str = ""  # what would be run or contacted, with variables left as they are
    skipped: str = ""  # why the client would not start it, or a scan cannot
    hint: str = ""  # what may be wrong, should it fail
    allowed: list[str] | None = None  # patterns of tool names
    denied: list[str] = []

    @property
    def key(self) -> str:
        return normalise_server(self.name)

    def withholds(self, tool: str) -> bool:
        def among(patterns: list[str]) -> bool:
            return any(fnmatchcase(name, p) for p in patterns for name in (tool, normalise_server(tool)))

        return among(self.denied) or (self.allowed is not None and not among(self.allowed))

    def reach_by(self, launch: Launch, command: list[str], url: str) -> None:
        """`command` and `url` are as they were written."""
        self.launch = launch
        self.shown = Launch().hidden(shlex.join(command) if launch.transport == "stdio" else url)
        if launch.transport not in ("stdio", "http", "sse"):
            self.skipped = f"a scan cannot use the transport '{launch.transport}'"
        elif not (launch.command[0] if launch.transport == "stdio" else launch.url):
            self.skipped = "its config has no " + ("command" if launch.transport == "stdio" else "url")
