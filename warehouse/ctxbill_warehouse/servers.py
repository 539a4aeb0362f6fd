"""What each MCP server cost by being there, and by being used."""

from typing import Any

from msgspec import Struct

from .filters import Filters
from .reports import report
from .store import Store
from .table import Table

STANDING = ("definition", "name", "instructions")
COSTS = ("cost_usd", "standing_usd", "in_use_usd", "per_call_usd", "calls", "errors", "standing_visible")
NOT_VISIBLE = "not visible"

Line = dict[str, Any]


class McpShare(Struct):
    """`at_most_usd` adds all that is unobserved, since it may hide definitions."""

    total_usd: float
    at_least_usd: float
    at_most_usd: float


def server_costs(store: Store, filters: Filters) -> Table:
    """One row a server that a selected session had, the dearest first. A server with no calls was idle."""
    condition, values = filters.sql()
    sql = f"""
        with picked as (from priced_slices where {condition}),
        had as (
            select coalesce(server_aliases.server, session_servers.server) as server,
                count(distinct session) as sessions, nullif(max(origin), '') as origin
            from session_servers left join server_aliases on alias = session_servers.server
            where session_servers.server != '' and session in (select session from picked)
            group by all
        ),
        used as (
            select server, to_timestamp(max("at"))::date::varchar as last_used
            from entries join picked on picked.id = slice_id join accounts using (account)
            where calls > 0 and server is not null
            group by all
        )
        select server, sessions, origin, last_used from had full join used using (server)
    """
    with store.reading():
        known = {server: rest for server, *rest in store.query(sql, values).rows}
        lines = report(store, ["server", "component"], filters, count_requests=False).records()
    by_server: dict[str, list[Line]] = {server: [] for server in known}
    for line in lines:
        if line["server"] is not None:
            by_server.setdefault(line["server"], []).append(line)
    rows = [
        (server, *costs_of(own, shows_standing(own)), *known.get(server, [None] * 3))
        for server, own in by_server.items()
    ]
    return dearest_first(["server", *COSTS, "sessions", "origin", "last_used"], rows)


def shows_standing(lines: list[Line]) -> bool:
    """Every server costs something by being there, so if no line says so, the logs hide it."""
    return any(line["component"] in STANDING for line in lines)


def costs_of(lines: list[Line], standing_visible: bool) -> tuple[Any, ...]:
    """The `COSTS` of a server or tool, from its lines of a report by component. What is not known is None."""
    standing = sum(line["cost_usd"] or 0.0 for line in lines if line["component"] in STANDING)
    in_use = sum(line["cost_usd"] or 0.0 for line in lines if line["component"] not in STANDING)
    calls, errors = (sum(line[name] for line in lines) for name in ("calls", "errors"))
    if lines and all(line["cost_usd"] is None for line in lines):
        return None, None, None, None, calls, errors, standing_visible
    cost = standing + in_use if lines or standing_visible else None
    per_call = in_use / calls if calls else None
    return cost, standing if standing_visible else None, in_use, per_call, calls, errors, standing_visible


def dearest_first(columns: list[str], rows: list[tuple[Any, ...]]) -> Table:
    return Table(columns, sorted(rows, key=lambda row: (-(row[1] or 0), row[0])))


def in_words(costs: Table) -> Table:
    """For people: a cost that the logs hide says so, and is not taken for an unpriced one."""
    records = costs.records()
    for record in records:
        if not record.pop("standing_visible"):
            record["standing_usd"] = NOT_VISIBLE
            if record["cost_usd"] is None and record["in_use_usd"] is not None:
                record["cost_usd"] = NOT_VISIBLE
    return Table([name for name in costs.columns if name != "standing_visible"], [(*r.values(),) for r in records])


def idle_cost(servers: Table) -> float | str | None:
    """Of the servers that were never called, in words if none of it is visible."""
    costs = [row["cost_usd"] for row in in_words(servers).records() if not row["calls"]]
    known = [cost for cost in costs if isinstance(cost, float)]
    return sum(known) if known or not costs else costs[0]


def mcp_share(by_owner: Table) -> McpShare:
    """From a report by `owner` or `kind`, and by anything else."""
    name = "kind" if "kind" in by_owner.columns else "owner"
    costs = [(owner.partition(":")[0], cost or 0.0) for owner, cost in by_owner.select(name, "cost_usd").rows]
    seen, hidden = (sum(cost for kind, cost in costs if kind == wanted) for wanted in ("mcp", "unobserved"))
    return McpShare(sum(cost for _, cost in costs), seen, seen + hidden)
