"""One MCP server up close: where its money went, its tools, and its dearest results."""

from collections import defaultdict

from msgspec import Struct

from .filters import Filters
from .reports import report
from .servers import COSTS, NOT_VISIBLE, STANDING, Line, costs_of, dearest_first, idle_cost, shows_standing
from .store import Store
from .table import Table

DEAREST_RESULTS = 25
PARTS = (*STANDING, "call", "result", "carry")  # "carry" is calls and results on the requests after their first
# The names under which sessions knew the server that is now called $server.
NAMES_OF_SERVER = "(select alias from server_aliases where server = $server union all select $server)"


class ServerTotals(Struct):
    servers: int
    idle: int
    cost_usd: float
    standing_usd: float | str
    in_use_usd: float
    idle_usd: float | str | None
    calls: int
    errors: int


class ServerDetail(Struct):
    parts: dict[str, float]  # dollars by each of `PARTS` that is visible
    tools: Table  # the dearest first; a tool with no calls is unused


def server_totals(servers: Table) -> ServerTotals:
    """From `servers.server_costs`."""
    idle = servers.column("calls").count(0)
    cost, standing, in_use = (servers.total(name) for name in ("cost_usd", "standing_usd", "in_use_usd"))
    standing = standing if any(servers.column("standing_visible")) else NOT_VISIBLE
    calls, errors = servers.total("calls"), servers.total("errors")
    return ServerTotals(len(servers.rows), idle, cost, standing, in_use, idle_cost(servers), calls, errors)


def server_details(store: Store, filters: Filters) -> dict[str, ServerDetail]:
    """All servers at once, since one costs as much to work out as all."""
    condition, values = filters.sql()
    listed = f"""
        select distinct coalesce(server_aliases.server, had.server), tool
        from (
            select distinct server, toolset from session_servers
            where server != '' and session in (select session from priced_slices where {condition})
        ) as had
        left join toolsets using (toolset) left join server_aliases on alias = had.server
    """
    lines: dict[str, dict[str | None, list[Line]]] = defaultdict(dict)
    with store.reading():
        for server, tool in store.query(listed, values).rows:
            lines[server][tool] = []
        for line in report(store, ["server", "tool", "component", "phase"], filters, count_requests=False).records():
            if line["server"] is not None:
                lines[line["server"]].setdefault(line["tool"], []).append(line)
    return {server: _detail(by_tool) for server, by_tool in lines.items()}


def _detail(by_tool: dict[str | None, list[Line]]) -> ServerDetail:
    lines = [line for own in by_tool.values() for line in own]
    visible = shows_standing(lines)
    parts = {part: 0.0 for part in PARTS if visible or part not in STANDING}
    for line in lines:
        carried = line["phase"] == "carry" and line["component"] not in STANDING
        part = "carry" if carried else line["component"] if line["component"] in PARTS else "result"
        parts[part] += line["cost_usd"] or 0.0
    # The lines without a tool are the server's instructions and its list of names.
    rows = [(tool, *costs_of(own, visible)) for tool, own in by_tool.items() if tool]
    return ServerDetail(parts, dearest_first(["tool", *COSTS], rows))


def split_unused(tools: Table) -> tuple[Table, Table]:
    """The tools that were called, and those that never were."""
    calls = tools.columns.index("calls")
    used, unused = ([row for row in tools.rows if bool(row[calls]) is side] for side in (True, False))
    return Table(tools.columns, used), Table(tools.columns, unused)


def dearest_results(store: Store, server: str, filters: Filters) -> Table:
    """The ledger keeps no single result's cost, so it is estimated: written once, then read on each later request."""
    condition, values = filters.sql()
    sql = f"""
        select
            tool, strftime(to_timestamp("at"), '%Y-%m-%d %H:%M') as "time", tokens, "precision", carried,
            tokens::hugeint * (first_rate + carried::hugeint * read_rate) / 1e12 as estimated_usd,
            project, session, chain, request
        from result_rows
        join (
            select id, "at", chain, project, read_rate,
                case greatest(write_1h_tokens, write_5m_tokens, plain_tokens)
                    when plain_tokens then plain_rate when write_5m_tokens then write_5m_rate else write_1h_rate
                end as first_rate
            from priced_slices where {condition}
        ) on id = slice_id
        where owner[5:] in {NAMES_OF_SERVER}
        order by estimated_usd desc nulls last, tokens desc, request
        limit {DEAREST_RESULTS}
    """
    return store.query(sql, {**values, "server": server})
