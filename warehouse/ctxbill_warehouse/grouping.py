"""What the bill can be grouped by, and the SQL that sums the ledger for a report or a chargeback."""

from collections.abc import Mapping, Sequence

_LOCAL_DAY = 'to_timestamp("at")::date'
# What a whole request has in common, and what differs between the lines of one.
REQUEST_DIMENSIONS = {
    "day": f"{_LOCAL_DAY}::varchar",
    "month": f"strftime({_LOCAL_DAY}, '%Y-%m')",
    **{name: f'"{name}"' for name in ("model", "client", "project", "branch", "session", "agent", "skill")},
    **{name: f'"{name}"' for name in ("request", "user", "team", "chain", "version", "plan")},
}
LINE_DIMENSIONS = {
    **{name: f'"{name}"' for name in ("owner", "server", "tool", "component", "precision")},
    "phase": "if(carried = 0, 'first', 'carry')",
    "kind": "split_part(owner, ':', 1)",
}
DIMENSIONS = LINE_DIMENSIONS | REQUEST_DIMENSIONS

# What is counted, the rate that prices it, and the class's name for users.
CLASSES = {
    "plain_tokens": ("plain_rate", "input"),
    "read_tokens": ("read_rate", "cache_read"),
    "write_5m_tokens": ("write_5m_rate", "cache_write_5m"),
    "write_1h_tokens": ("write_1h_rate", "cache_write_1h"),
    "output_tokens": ("output_rate", "output"),
    "web_searches": ("search_rate", "web_search"),
}
TOKENS = " + ".join(name for name in CLASSES if name.endswith("_tokens"))


def cost_at(rates: str = "") -> str:
    """Picodollars. `rates` is a table's name and a dot."""
    return " + ".join(f"{name}::hugeint * {rates}{rate}" for name, (rate, _) in CLASSES.items())


def columns(names: Sequence[str], expressions: Mapping[str, str] = {}) -> str:
    """Each with a comma after it, so that there may be none."""
    return "".join(f'{expressions[name]} as "{name}", ' if expressions else f'"{name}", ' for name in names)


def sums(factor: str = "") -> str:
    return ", ".join(f"sum({name}{factor})::bigint as {name}" for name in CLASSES)


def line_sums(by: Sequence[str], slices: str, own: Mapping[str, str] = {}, entries: str = "entries") -> str:
    """CTEs that sum the entries of `slices` by group and rate. `own` holds further dimensions of a slice.

    Entries are summed by the numbers `across` and `down` rather than by name, and before they meet the hundreds of
    members of a bundle. Joining `by_line` to `across_names` and `down_names` gives the names back.
    """
    across, down = ([name for name in by if (name in LINE_DIMENSIONS) is side] for side in (False, True))
    return f"""
        picked as materialized (
            select *, dense_rank() over (order by {columns(across)} 1)::integer as across
            from (select {columns(across, {**DIMENSIONS, **own})} id, rate_id from {slices})
        ),
        lines as materialized (
            select *, dense_rank() over (order by {columns(down)} 1)::integer as down
            from (
                select {columns(down, DIMENSIONS)} account + carried as account, sum(tokens_each)::bigint as weight
                from accounts, (values (0), (1)) as phases(carried)
                group by all
            )
        ),
        by_account as (
            select across, rate_id, account, {sums()}, sum(calls) as calls, sum(errors) as errors
            from {entries} join picked on picked.id = slice_id
            group by all
        ),
        by_line as (
            select across, down, rate_id, {sums(" * weight")}, sum(calls) as calls, sum(errors) as errors
            from by_account join lines using (account)
            group by all
        ),
        across_names as (select distinct {columns(across)} across from picked),
        down_names as (select distinct {columns(down)} down from lines)
    """
