import click

from ..options import Query, reading_options
from ..output import emit, note


@click.command("sessions")
@click.option("--limit", type=click.IntRange(min=1), help="Show only this many. A table shows 30 unless told.")
@reading_options
def command(query: Query, limit: int | None) -> None:
    """List sessions, the latest first."""
    from ctxbill_warehouse.reports import sessions

    with query.reading() as (store, filters):
        table = sessions(store, filters)
    found = len(table.rows)
    if query.format == "table":
        table, limit = (
            table.select("session", "project", "ended", "requests", "peak_context_tokens", "cost_usd"),
            limit or 30,
        )
    table.rows = table.rows[:limit]
    emit(table, query.format)
    if len(table.rows) < found:
        note(f"{len(table.rows):,} of {found:,} sessions; --limit shows more.")
