"""Codex's MCP servers, as they apply in one folder."""

import glob
import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from ctxbill_warehouse.errors import CtxbillError
from ctxbill_warehouse.records import Origin

from ..discovery import codex_folder
from ..documents import read_document
from ..projects import locate
from .configured import CODEX, Configured, Launch, typed


class _Server(Struct):
    command: str = ""
    args: list[str] = []
    cwd: str = ""
    env: dict[str, str] = {}
    env_vars: list[Any] = []  # names to pass on from the user's environment
    url: str = ""
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    enabled: bool = True
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []


class _Project(Struct):
    trust_level: str = ""


class _Config(Struct):
    mcp_servers: dict[str, dict[str, Any]] = {}
    projects: dict[str, _Project] = {}


class CodexHome:
    def __init__(self) -> None:
        self.file = codex_folder() / "config.toml"
        self.config = typed(read_document(self.file), _Config, self.file)

    def folders(self) -> list[Path]:
        return [Path(folder) for folder in self.config.projects if os.path.isdir(folder)]

    def servers(self) -> list[Configured]:
        return [_server(name, "user", self.file, table, Path()) for name, table in self.config.mcp_servers.items()]


class CodexProject:
    """A project's own config.toml is laid over the user's key by key, if the user trusts the project."""

    def __init__(self, home: CodexHome, cwd: Path) -> None:
        self.home, self.cwd, root = home, cwd, Path(locate(str(cwd))[0] or cwd)
        self.file = root / ".codex/config.toml"
        trust = {Path(folder): project.trust_level for folder, project in home.config.projects.items()}
        self.trusted = (trust.get(cwd) or trust.get(root)) == "trusted"

    def servers(self) -> list[Configured]:
        mine = self.home.config.mcp_servers
        theirs = typed(read_document(self.file), _Config, self.file).mcp_servers
        laid_over = theirs if self.trusted else {}
        servers = [_server(n, "user", self.home.file, mine[n] | laid_over.get(n, {}), self.cwd) for n in mine]
        for name in (name for name in theirs if name not in mine):
            servers.append(_server(name, "project", self.file, laid_over.get(name, {}), self.cwd))
            if not self.trusted:
                servers[-1].skipped = "not approved: run `codex` in the project and trust it there"
        return servers


def _server(name: str, origin: Origin, file: Path, written: dict[str, Any], cwd: Path) -> Configured:
    server = Configured(client=CODEX, name=name, origin=origin, file=file, keys=("mcp_servers", name), written=written)
    try:
        _describe(server, typed(written, _Server, file), cwd)
    except CtxbillError as error:
        server.skipped = str(error)
    return server


def _describe(server: Configured, written: _Server, cwd: Path) -> None:
    def variable(name: str) -> str:
        if name not in os.environ:
            server.hint = f"${name} is not set"
        return os.environ.get(name, "")

    headers = {header: variable(name) for header, name in written.env_http_headers.items()}
    if written.bearer_token_env_var and (token := variable(written.bearer_token_env_var)):
        headers["Authorization"] = f"Bearer {token}"
    passed = {name: os.environ[name] for name in written.env_vars if isinstance(name, str) and name in os.environ}
    command = [written.command, *written.args]
    launch = Launch(
        "http" if written.url else "stdio",
        tuple(command),
        str(cwd / written.cwd),
        written.url,
        env=passed | written.env,
        headers=written.http_headers | {header: value for header, value in headers.items() if value},
    )
    server.reach_by(launch, command, written.url)
    server.denied = list(map(glob.escape, written.disabled_tools))
    server.allowed = written.enabled_tools and list(map(glob.escape, written.enabled_tools))
    if not written.enabled:
        server.skipped = "disabled"
