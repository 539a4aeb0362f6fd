import click

from ..options import Query, reading_options
from ..output import emit, heading, note, render


@click.command("breaks")
@click.option(
    "--by", metavar="DIM,...", help="Group by cause, server, day, month, session, version, client, model or project."
)
@click.option("--limit", type=click.IntRange(min=1), help="List only this many. A table shows 20 unless told.")
@reading_options
def command(query: Query, by: str | None, limit: int | None) -> None:
    """Show cache breaks: their cause, their price and the servers to blame.

    The premium is what the lost tokens cost above the cached rate. It is part of the bill, not an addition to it.
    """
    from ctxbill_warehouse.cache_report import group_breaks, list_breaks
    from ctxbill_warehouse.text import dollars

    with query.reading() as (store, filters):
        table = group_breaks(store, by.split(","), filters) if by else list_breaks(store, filters)
        causes = group_breaks(store, ["cause"], filters) if query.format == "table" and not by else None
    found = len(table.rows)
    if causes is None:
        table.rows = table.rows[:limit]
        emit(table, query.format)
        return
    if not found:
        click.echo("No cache breaks.")
        return
    premium = table.cost("premium_usd")
    heading(f"{found:,} cache breaks" + f" cost {dollars(premium)} above the cached rate" * (premium is not None))
    click.echo(render(causes) + "\n")
    table.rows = table.rows[: limit or 20]
    emit(table.select("time", "request", "cause", "premium_usd", "evidence"), "table")
    if len(table.rows) < found:
        note(f"The dearest {len(table.rows):,} of {found:,}; --limit shows more.")
