from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from ..options import Query, reading_options
from ..output import emit, heading, note, render

if TYPE_CHECKING:
    from ctxbill_warehouse.table import Table

_PLANS = {"metered": "metered", "subscription": "subscription use, which is not billed by the token"}


@click.command("chargeback")
@click.option(
    "--by",
    metavar="DIM,...",
    default=["team"],
    multiple=True,
    help="Any of team (the default), user, project, server, owner, model, client.",
)
@reading_options
def command(query: Query, by: tuple[str, ...]) -> None:
    """Show each month's spend by team, user, project or server.

    Shows the list price and the price after the contracts in config.toml, MCP's share, the change on the month
    before, and an estimate for the end of the running month. Subscription use stands apart from metered use.
    """
    from ctxbill_warehouse.finance.chargeback import DIMENSIONS, PACE_DAYS, chargeback

    with query.reading() as (store, filters):
        table = chargeback(store, ",".join(by).replace(" ", ",").split(","), filters)
    if query.format != "table":
        emit(table, query.format)
    elif not table.rows:
        note("No requests. `ctxbill doctor` shows where logs are looked for.")
    else:
        names = [name for name in table.columns if name in DIMENSIONS and name != "server"]
        discounted = table.column("cost_usd") != table.column("net_usd")
        for (month, plan), rows in groupby(table.records(), lambda row: (row["month"], row["plan"])):
            heading(f"{month}, {_PLANS[plan]}")
            click.echo(render(_statement(_folded(list(rows), names), names, discounted)) + "\n")
        note("These are allocations worked out from usage, not an invoice. `ctxbill reconcile` compares the two.")
        if any(cost is not None for cost in table.column("projected_usd")):
            note(f"The month's end is an estimate: so far, plus the daily average of the last {PACE_DAYS} days.")
    if unpriced := table.total("unpriced_tokens"):
        note(f"{unpriced:,} tokens have no price and are in no cost. `ctxbill doctor` names the models.")


def _folded(rows: list[dict[str, Any]], names: list[str]) -> list[dict[str, Any]]:
    """There can be hundreds of skills, agents and hooks, so on a terminal each kind is one row."""
    folded: dict[tuple[Any, ...], dict[str, Any]] = {}
    for row in rows:
        kind = (row.get("owner") or "").partition(":")[0]
        if kind in ("skill", "agent", "hook"):
            row["owner"] = f"{kind}:*"
        first = folded.setdefault(tuple(row[name] for name in names), row)
        for name, amount in row.items():
            if first is not row and name.endswith("_usd") and amount is not None:
                first[name] = (first[name] or 0) + amount
    return sorted(folded.values(), key=lambda row: -(row["net_usd"] or 0))


def _statement(rows: list[dict[str, Any]], names: list[str], discounted: bool) -> "Table":
    """One month of one plan, with a total that the rows add up to, to the cent."""
    from ctxbill_warehouse.finance.rounding import in_cents
    from ctxbill_warehouse.table import Table

    def money(name: str, absent: str = "-", sign: str = "") -> list[str]:
        cents = in_cents([row[name] for row in rows])
        known = [amount for amount in cents if amount is not None]
        return [
            absent if amount is None else f"{'-' if amount < 0 else sign}${abs(amount) / 100:,.2f}"
            for amount in (*cents, sum(known) if known else None)
        ]

    total = {name: sum(row[name] or 0 for row in rows) for name in ("net_usd", "mcp_usd", "unobserved_usd")}
    columns = {name: [*(row[name] or "(none)" for row in rows), "Total" * (name == names[0])] for name in names}
    columns["list_usd"] = money("cost_usd", "unpriced")
    if discounted:
        columns["net_usd"] = money("net_usd", "unpriced")
    columns["mcp"] = [_mcp_share(row) for row in (*rows, total)]
    columns["change_usd"] = money("change_usd", sign="+")
    if any(row["projected_usd"] is not None for row in rows):
        columns["estimated_month_end_usd"] = money("projected_usd")
    return Table(list(columns), list(zip(*columns.values(), strict=True))[0 if names else -1 :])


def _mcp_share(row: dict[str, Any]) -> str:
    if not row["net_usd"]:
        return "-"
    low, high = (f"{(row['mcp_usd'] + hidden) / row['net_usd']:.1%}" for hidden in (0, row["unobserved_usd"]))
    return low if low == high else f"{low} to {high}"
