"""One client's history, as the evidence for advice."""

import re
from collections import defaultdict

from msgspec import Struct

from ..names import origin_by_name
from ..records import UNNAMED
from ..replay.census import Census, Presence, ServerUse
from ..replay.history import History
from ..replay.profiles import profile_of
from ..replay.stock import spelled
from .verdict import Action, Advice

STALE_DAYS = 30  # a server that no project has had for this long is taken to be gone
MANY_SESSIONS = 4  # times `min_sessions`: so many are enough even in one day


class Thresholds(Struct, forbid_unknown_fields=True):
    """The `[advice]` section of config.toml: how much history a verdict needs."""

    min_sessions: int = 5
    min_days: int = 3
    min_requests: int = 30

    def are_met_by(self, seen: Presence) -> bool:
        spread = len(seen.days) >= self.min_days or seen.sessions >= MANY_SESSIONS * self.min_sessions
        return spread and seen.sessions >= self.min_sessions and seen.requests >= self.min_requests

    def __str__(self) -> str:
        return f"{self.min_sessions} sessions on {self.min_days} days, and {self.min_requests} requests"


class Scope:
    """`project` is set if the history holds only that one, so that no advice reaches any other."""

    def __init__(
        self, history: History, client: str, project: str | None, thresholds: Thresholds, aliases: dict[str, str]
    ) -> None:
        self.history, self.client, self.project, self.thresholds = history, client, project, thresholds
        self.profile, self.census = profile_of(client), history.census(client)
        self.projects = {place[1]: census for place, census in history.censuses.items() if place[0] == client}
        groups = defaultdict(list)
        for server in self.census.servers:
            groups[spelled(aliases.get(server, server))].append(server)
        self.other_names = {server: group for group in groups.values() for server in group}

    def advice(self, action: Action, server: str | None = None, project: str | None = None, **more: object) -> Advice:
        project = project or self.project
        if server:
            entry = self.history.catalog.entry(self.client, server)
            more["configured_name"] = entry.name if entry else ""
            more["origin"] = (entry and entry.origin) or origin_by_name(server)
        folder = _folder(self.projects[project]) if project else ""
        return Advice(client=self.client, action=action, server=server, project=project, folder=folder, **more)  # type: ignore[arg-type]

    def current_servers(self) -> list[str]:
        return sorted({server for project in self.projects for server in self.current_in(project)})

    def current_in(self, project: str) -> list[str]:
        census = self.projects[project]
        since = max(census.seen.days, default=0) - STALE_DAYS
        servers = census.servers.items()
        return [name for name, use in servers if name not in ("", UNNAMED) and max(use.days, default=0) >= since]

    def use(self, server: str, census: Census | None = None) -> ServerUse:
        return (census or self.census).servers[server]

    def is_idle(self, server: str, census: Census | None = None) -> bool:
        """Under all of its names. Calls whose server the client did not name might be anyone's."""
        servers = (census or self.census).servers
        return not any(servers[name].sessions_used for name in (*self.other_names[server], UNNAMED) if name in servers)

    def used_in(self, server: str) -> tuple[str, ...]:
        censuses = [census for census in self.projects.values() if server in census.servers]
        return tuple(sorted({_folder(census) for census in censuses if not self.is_idle(server, census)}))

    def unused_tools(self, server: str) -> tuple[str, ...]:
        entry = self.history.catalog.entry(self.client, server)
        uses = [self.use(name) for name in self.other_names[server]]
        called = {spelled(tool) for use in uses for tool in use.calls}
        tools = {spelled(tool): tool for tool in (*(entry.tools if entry else ()), *self.use(server).tools)}
        return tuple(sorted(tool for plain, tool in tools.items() if tool and plain not in called))

    def unused_owners(self) -> tuple[str, ...]:
        """Skills and agents that were listed often enough, never used, and can be switched off."""
        used = self.census.used | {f"skill:{owner.rpartition(':')[2]}" for owner in self.census.used}
        return tuple(
            owner
            for owner, sessions in sorted(self.census.listed.items())
            if sessions >= self.thresholds.min_sessions
            and owner not in used
            and owner not in self.profile.added_when_hidden
            and not (owner.startswith("agent:") and "agent:" in used)
            and not re.fullmatch(self.profile.unswitchable_owners, owner)
        )


def _folder(census: Census) -> str:
    return min(census.folders, key=lambda folder: (not folder, -census.folders[folder], folder))
