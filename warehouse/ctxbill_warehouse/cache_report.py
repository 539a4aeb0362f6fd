"""Cache breaks, listed and grouped, and the hit rate."""

from collections.abc import Sequence

from .errors import unknown_name
from .filters import Filters
from .grouping import REQUEST_DIMENSIONS
from .reports import report
from .store import Store
from .table import Table

GROUPINGS = {
    "cause": "cause",
    "server": "server",
    **{name: REQUEST_DIMENSIONS[name] for name in ("day", "month", "session", "version", "client", "model", "project")},
}
REMEDIES = {
    "idle_expiry": "Clear or compact before a long pause, or use the one-hour cache.",
    "model_switch": "Switch models at the start of a session, or give the other model a subagent.",
    "compaction": "Expected: the shorter history usually repays it. Compact before a pause, not after one.",
    "tools_changed": "Set up servers before the session starts, or keep their tools deferred.",
    "tool_search_load": "Always load the tools that most sessions search for, or upgrade the client.",
    "system_changed": "Avoid changing modes, memory files or servers in the middle of a session.",
    "history_changed": "The client rewrote earlier messages, as on a resume or when it drops old content.",
    "settings_changed": "Choose effort, thinking and speed at the start of a session.",
    "client_upgrade": "Start a new session after an upgrade instead of resuming a long one.",
    "unknown": "Newer clients record each request, which shows what changed.",
}


def list_breaks(store: Store, filters: Filters) -> Table:
    """The dearest first."""
    condition, values = filters.sql()
    sql = f"""
        select
            request, strftime(to_timestamp(replied_at), '%Y-%m-%d %H:%M:%S') as "time", cause, servers, owners,
            evidence, evidence_kind, lost_tokens, premium / 1e12 as premium_usd, session, chain, project, client,
            version, model
        from priced_breaks where {condition}
        order by premium desc nulls last, replied_at, request
    """
    return store.query(sql, values)


def group_breaks(store: Store, by: Sequence[str], filters: Filters) -> Table:
    """By server, a break is shared equally among the owners that are to blame, so that the rows add up."""
    by = list(dict.fromkeys(name.strip().lower() for name in by if name.strip()))
    for name in by:
        if name not in GROUPINGS:
            raise unknown_name("grouping", name, GROUPINGS)
    condition, values = filters.sql()
    sql = f"""
        with shares as (
            select *, unnest(if(len(owners) = 0, [''], owners)) as owner, greatest(len(owners), 1) as sharers
            from priced_breaks where {condition}
        )
        select
            {"".join(f'{GROUPINGS[name]} as "{name}", ' for name in by)}
            count(distinct (session, replied_at, request)) as breaks,
            round(coalesce(sum(lost_tokens / sharers), 0))::bigint as lost_tokens,
            sum(premium / sharers) / 1e12 as premium_usd
        from (select *, if(starts_with(owner, 'mcp:'), owner[5:], null) as server from shares)
        group by all
        order by {'"day", ' * ("day" in by)} premium_usd desc nulls last, lost_tokens desc
    """
    table = store.query(sql, values)
    if "cause" not in by:
        return table
    return Table([*table.columns, "remedy"], [(*row, REMEDIES[row[by.index("cause")]]) for row in table.rows])


def hit_rate(store: Store, filters: Filters) -> float | None:
    """The share of all prompt tokens that was read from the cache."""
    totals = report(store, [], filters)
    prompt = sum(totals.total(name) for name in ("input_tokens", "cache_read_tokens", "cache_write_tokens"))
    return totals.total("cache_read_tokens") / prompt if prompt else None
