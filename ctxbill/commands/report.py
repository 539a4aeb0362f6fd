import click

from ..options import Query, reading_options
from ..output import emit, note

_SHOWN = ("requests", "input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "cost_usd")


@click.command("report")
@click.option(
    "--by",
    metavar="DIM,...",
    default=["owner"],
    multiple=True,
    help="Any of owner (the default), server, tool, component, phase, precision, kind, day, month, model, client, "
    "project, branch, session, chain, agent, skill, request, version, plan, user, team.",
)
@reading_options
def command(query: Query, by: tuple[str, ...]) -> None:
    """Show the bill, grouped by any dimensions.

    Costs are list-price equivalents in US dollars. Tokens and costs always add up to the total. A request counts in
    every row that it has a part in.
    """
    from ctxbill_warehouse.grouping import DIMENSIONS
    from ctxbill_warehouse.reports import report
    from ctxbill_warehouse.text import dollars

    with query.reading() as (store, filters):
        table = report(store, ",".join(by).replace(" ", ",").split(","), filters)
    if query.format != "table":
        emit(table, query.format)
    elif table.rows:
        emit(table.select(*(name for name in table.columns if name in DIMENSIONS), *_SHOWN), query.format)
        if (total := table.cost("cost_usd")) is not None:
            click.echo(f"\nTotal: {dollars(total)}, list-price equivalent")
    else:
        note("No requests. `ctxbill doctor` shows where logs are looked for.")
    if unpriced := table.total("unpriced_tokens"):
        note(f"{unpriced:,} tokens have no price and are in no cost. `ctxbill doctor` names the models.")
