"""The bill at list and at contract prices, grouped by anything. Money is exact: whole picodollars."""

from collections.abc import Mapping, Sequence

from ..grouping import CLASSES, LINE_DIMENSIONS, REQUEST_DIMENSIONS, columns, cost_at, line_sums, sums

UTC_DAY = """(date '1970-01-01' + ("at" // 86400)::integer)"""


def charges(by: Sequence[str], condition: str, own: Mapping[str, str] = {}) -> str:
    """A query with a row for each group and price: the columns `by`, the `CLASSES`, and each class's `*_rate` and
    `contract_*_rate`, `list_cost` and `contract_cost`, which are all null where there is no price.

    `own` holds further dimensions, as expressions on `priced_slices` and the session's `route`.
    """
    slices = f"priced_slices join (select session, route from session_rows) using (session) where {condition}"
    if LINE_DIMENSIONS.keys() & by:
        summed = f"""
            with {line_sums(by, slices, own)}
            select {columns(by)} rate_id, {", ".join(CLASSES)}
            from by_line join across_names using (across) join down_names using (down)
        """
    else:
        named = f"select {columns(by, {**REQUEST_DIMENSIONS, **own})} rate_id, {', '.join(CLASSES)} from {slices}"
        summed = f"select {columns(by)} rate_id, {sums()} from ({named}) group by all"
    return f"""
        select
            summed.* exclude (rate_id),
            {", ".join(f"rates.{rate}, contract_rates.{rate} as contract_{rate}" for rate, _ in CLASSES.values())},
            {cost_at("rates.")} as list_cost,
            {cost_at("contract_rates.")} as contract_cost
        from ({summed}) as summed
        left join rates on rates.id = rate_id
        left join contract_rates on contract_rates.id = rate_id
        where {" + ".join(CLASSES)} > 0
    """
