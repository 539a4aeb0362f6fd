"""The bill, grouped by any dimensions."""

from collections.abc import Sequence

from .errors import unknown_name
from .filters import Filters
from .grouping import CLASSES, DIMENSIONS, LINE_DIMENSIONS, TOKENS, columns, cost_at, line_sums
from .store import Store
from .table import Table

_MEASURES = f"""
    sum(plain_tokens) as input_tokens,
    sum(read_tokens) as cache_read_tokens,
    sum(write_1h_tokens + write_5m_tokens) as cache_write_tokens,
    sum(output_tokens) as output_tokens,
    sum({cost_at()}) / 1e12 as cost_usd,
    coalesce(sum({TOKENS}) filter (read_rate is null), 0) as unpriced_tokens
"""


def report(store: Store, by: Sequence[str], filters: Filters, count_requests: bool = True) -> Table:
    """`requests` counts those that a row has any part in, so it adds up only over the dimensions of whole requests.

    Counting them is most of the work. Where a row is partly unpriced, `cost_usd` is the cost of the rest.
    """
    by = list(dict.fromkeys(name.strip().lower() for name in by if name.strip()))
    for name in by:
        if name not in DIMENSIONS:
            raise unknown_name("dimension", name, DIMENSIONS)
    condition, values = filters.sql()
    picked = f"{'priced_requests' if 'request' in by else 'priced_slices'} where {condition}"
    order = [f'"{name}"' for name in by if name in ("day", "month")] + ["cost_usd desc nulls last"]
    order += [f'"{name}" nulls last' for name in by]
    if not LINE_DIMENSIONS.keys() & by:
        sql = f"""
            select {columns(by, DIMENSIONS)} sum(bit_count(bits)) as requests, {_MEASURES}
            from {picked} group by all having count(*) > 0
        """
        return store.query(f"{sql} order by {', '.join(order)}", values)
    with store.reading():
        entries = "entries"
        if "request" in by:
            from .context import load_request_entries  # the store holds the ledger only by quarter of an hour

            entries = load_request_entries(store, filters)
        return store.query(f"{_by_lines(by, picked, entries, count_requests)} order by {', '.join(order)}", values)


def _by_lines(by: list[str], slices: str, entries: str, count_requests: bool) -> str:
    return f"""
        with {line_sums(by, slices, entries=entries)},
        money as (
            select across, down, {_MEASURES}, sum(calls) as calls, sum(errors) as errors
            from by_line left join rates on rates.id = rate_id
            group by all
            having sum({" + ".join(CLASSES)} + calls) > 0
        ),
        counts as (
            select across, down, sum(bit_count(bits)) as requests
            from (
                select across, slice_id, down, bit_or(bits) as bits
                from {entries} join picked on picked.id = slice_id
                left join lines using (account) -- "left" keeps the joins in this order, which is twice as fast
                group by all
            )
            group by all
        )
        select {columns(by)} {"requests," * count_requests} money.* exclude (across, down)
        from money {"join counts using (across, down)" * count_requests}
        join across_names using (across) join down_names using (down)
    """


def sessions(store: Store, filters: Filters) -> Table:
    """The latest first. Times are local."""
    condition, values = filters.sql()
    local = "strftime(to_timestamp({}(replied_at)), '%Y-%m-%d %H:%M')"
    sql = f"""
        select
            session, project, client, "user", {local.format("min")} as started, {local.format("max")} as ended,
            sum(bits) as requests, count(distinct chain) filter (chain != 'main') as subagents,
            max(read_tokens + write_1h_tokens + write_5m_tokens + plain_tokens) as peak_context_tokens,
            sum({cost_at()}) / 1e12 as cost_usd
        from priced_requests where {condition}
        group by session, project, client, "user"
        order by max(replied_at) desc, session
    """
    return store.query(sql, values)
