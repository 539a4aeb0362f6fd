import click

from ..options import Query, reading_options
from ..output import emit


@click.command("servers")
@reading_options
def command(query: Query) -> None:
    """List MCP servers, with what each cost by being there and by being used.

    The standing cost is definitions, names and instructions. The cost in use is calls and results, on every request
    that carried them. Where the logs hide a server's standing cost, it is "not visible": null in JSON, and not in the
    server's cost.
    """
    from ctxbill_warehouse.servers import in_words, server_costs

    with query.reading() as (store, filters):
        servers = server_costs(store, filters)
    emit(in_words(servers) if query.format == "table" else servers, query.format)
