"""How a server's tool list changed over time, as far as the logs show it."""

from collections import defaultdict
from itertools import groupby

from msgspec import Struct

from .filters import Filters
from .intake import stored_counter
from .models import identify
from .server_detail import NAMES_OF_SERVER
from .servers import STANDING
from .store import Store
from .table import Table


class History(Struct):
    """Clients spell definitions differently, so it is that of the one client which showed most of them."""

    client: str
    days: Table  # `tools` known on each day, how many of them were `sized`, and the `tokens` of those
    changes: Table  # the latest first


class _Sighting(Struct):
    day: str
    client: str
    tool: str
    digest: str  # empty if only the name was seen
    model: str


def server_history(store: Store, server: str, filters: Filters) -> History:
    condition, values = filters.sql()
    sql = f"""
        with listing as ( -- other sessions name only the tools that they called
            select session from entries join slices on id = slice_id
            where account & -2 in (select account from accounts where server = $server and component in {STANDING})
        ),
        started as (
            select session, client, to_timestamp(min("at"))::date::varchar as day, min(model) as model
            from priced_slices where {condition} and session in (from listing) group by all
        ),
        lists as (
            select day, client, toolset, max(model) as model
            from session_servers join started using (session) where server in {NAMES_OF_SERVER} group by all
        )
        select day, client, tool, digest, max(model) from lists join toolsets using (toolset) group by all order by all
    """
    with store.reading():
        seen = [_Sighting(*row) for row in store.query(sql, {**values, "server": server}).rows]
        digests = list({sighting.digest for sighting in seen})
        texts = dict(store.query("select digest, text from definitions where list_contains(?, digest)", [digests]).rows)
        counter = stored_counter(store)
    shown: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for sighting in seen:
        shown[sighting.client].add((sighting.tool, sighting.digest))
    client = max(shown, key=lambda name: len(shown[name]), default="")
    seen = [sighting for sighting in seen if sighting.client == client]
    # One tokenizer throughout, so that a change of model does not look like a change of tools.
    defined = [sighting for sighting in seen if sighting.digest in texts]
    sizes = {s.digest: counter.count(texts[s.digest], identify(defined[-1].model).family) for s in defined}
    return History(client, *_follow(seen, sizes))


def _follow(seen: list[_Sighting], sizes: dict[str, int]) -> tuple[Table, Table]:
    """A definition that search never loaded was not logged, so a tool counts at its first known size until then."""
    first_digest = {s.tool: s.digest for s in reversed(seen) if s.digest in sizes}
    last_day = {sighting.tool: sighting.day for sighting in seen}
    current: dict[str, str] = {}
    versions = set(first_digest.values())
    days: list[tuple[str, int, int, int]] = []
    changes: list[tuple[str, str, str, int | None, int | None]] = []
    for day, group in groupby(seen, lambda sighting: sighting.day):
        today = list(group)
        for sighting in today:
            tool, digest = sighting.tool, sighting.digest
            if tool not in current:
                current[tool] = first_digest.get(tool, "")
                if days:
                    changes.append((day, tool, "first seen", None, sizes.get(current[tool])))
            if digest in sizes and digest not in versions:
                changes.append((day, tool, "changed", sizes[current[tool]], sizes[digest]))
                current[tool] = digest
                versions.add(digest)
        # Some logs name only the tools that were loaded. A tool is gone only if a day's list has most of the others.
        if len({sighting.tool for sighting in today}) > max(len(current) / 2, 4):
            for tool in [tool for tool in current if last_day[tool] < day]:
                changes.append((day, tool, "no longer seen", sizes.get(current.pop(tool)), None))
        known = [sizes[digest] for digest in current.values() if digest]
        days.append((day, len(current), len(known), sum(known)))
    return (
        Table(["day", "tools", "sized", "tokens"], days),
        Table(["day", "tool", "change", "before_tokens", "after_tokens"], changes[::-1]),
    )
