import click

from ..options import Query, reading_options
from ..output import emit, emit_json, heading, render


@click.command("doctor")
@reading_options
def command(query: Query) -> None:
    """Say what was found, what was skipped, and how precise the bill is."""
    from collections import Counter

    from msgspec import structs

    from ctxbill_collector.discovery import default_folders, find_groups
    from ctxbill_warehouse.doctor import check_health
    from ctxbill_warehouse.table import Table
    from ctxbill_warehouse.text import plain

    with query.reading() as (store, filters):
        health = check_health(store, filters)
    problems: Counter[str] = Counter()
    found = [(str(f), sum(len(group.files) for group in find_groups([f], problems))) for f in default_folders()]
    health.skipped.rows += [(reason, count, None) for reason, count in problems.items()]
    facts = {"store": str(store.path), "folders": Table(["folder", "files"], found), **structs.asdict(health)}
    if query.format == "json":
        emit_json({name: value.records() if isinstance(value, Table) else value for name, value in facts.items()})
        return
    if query.format == "csv":
        emit(Table(["name", "value"], [pair for pair in facts.items() if not isinstance(pair[1], Table)]), "csv")
        return

    click.echo(plain(f"Store: {store.path}"))
    click.echo(f"{health.requests:,} requests in {health.sessions:,} sessions; latest: {health.latest_request or '-'}")
    sections = {
        "Where logs are looked for": Table(["folder", "files"], found),
        "Imported": health.sources,
        "Requests by source": health.by_source,
        "Beside the client's own metrics": health.metrics,
        "Skipped": health.skipped,
        f"Unpriced models (add an alias or rates to {store.config.path})": health.unpriced,
        "Spend by precision": health.precision,
        "Beside the client's own total, which includes calls that it does not log": health.client_total,
    }
    for title, table in sections.items():
        if table.rows:
            click.echo()
            heading(title)
            click.echo(render(table, indent="  "))
    click.echo()
    if health.repaired_outputs:
        click.echo(f"Telemetry repaired {health.repaired_outputs:,} placeholder output counts.")
    for line in health.gaps() or ["Nothing is known to be missing."]:
        click.echo(line)
