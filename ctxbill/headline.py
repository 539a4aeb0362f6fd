"""What `ctxbill` prints by itself: the whole bill on one screen."""

from collections import defaultdict

import click
from msgspec import structs

from ctxbill_collector.discovery import default_folders
from ctxbill_warehouse.advice import Advice, advise, saved_advice
from ctxbill_warehouse.advice.verdict import WORTHWHILE_USD
from ctxbill_warehouse.filters import Filters
from ctxbill_warehouse.overview import Overview, overview
from ctxbill_warehouse.servers import idle_cost
from ctxbill_warehouse.table import Table
from ctxbill_warehouse.text import dollars, plain

from .options import Query
from .output import bar, emit, emit_json, heading, note, render

OWNERS_SHOWN, SERVERS_SHOWN, NAMES_SHOWN = 9, 5, 3
QUICK_REQUESTS = 30_000  # replaying more than this would hold up the headline, so it is left to `advise`
_TOGETHER = {"skill": "skills", "agent": "agents", "hook": "hooks", "mcp": "MCP servers"}


def show_headline(query: Query) -> None:
    with query.reading() as (store, filters):
        found = overview(store, filters)
        advice = saved_advice(store, filters) if query.format == "table" else None
    if query.format == "json":
        fields = structs.asdict(found)
        emit_json({name: value.records() if isinstance(value, Table) else value for name, value in fields.items()})
    elif query.format == "csv":
        emit(found.owners, "csv")
    elif not found.requests:
        _nothing(filters)
    else:
        _owners(found)
        _servers(found)
        _cache(found)
        _advice(advise(store, filters) if advice is None and found.requests <= QUICK_REQUESTS else advice)
        if found.unpriced_tokens:
            note(
                f"{found.unpriced_tokens:,} tokens have no price and are in no cost. `ctxbill doctor` names the models."
            )
        note("More: ctxbill report --by server,tool | context | breaks | advise | dashboard")


def _nothing(filters: Filters) -> None:
    if filters != Filters():
        click.echo("No request matches these filters.")
        return
    click.echo("Found no logs of Claude Code or Codex. Looked in:")
    for folder in default_folders():
        click.echo(plain(f"  {folder}"))
    click.echo("\nIf they are elsewhere, run `ctxbill import PATH`, or set CLAUDE_CONFIG_DIR or CODEX_HOME.")
    click.echo("To see ctxbill on made-up data, run `ctxbill demo`.")


def _owners(found: Overview) -> None:
    total = found.mcp.total_usd
    priced = found.owners.cost("cost_usd") is not None
    heading(f"{dollars(total)} list-price equivalent" if priced else "No request has a price")
    click.echo(f"{found.requests:,} requests in {found.sessions:,} sessions, {found.first_day} to {found.last_day}\n")
    if not total:
        return
    costs: dict[str, float] = defaultdict(float)
    for owner, cost in found.owners.select("owner", "cost_usd").rows:
        costs[_TOGETHER.get(owner.partition(":")[0], owner)] += cost or 0
    by_cost = sorted(costs.items(), key=lambda pair: -pair[1])
    ranked = [pair for place, pair in enumerate(by_cost) if place < OWNERS_SHOWN or pair[0] == "MCP servers"]
    if rest := len(costs) - len(ranked):
        ranked.append((f"{rest} more", total - sum(cost for _, cost in ranked)))
    rows = [(owner, cost, cost / total, bar(cost / ranked[0][1])) for owner, cost in ranked]
    click.echo(render(Table(["owner", "cost_usd", "share", "bar"], rows), header=False, indent="  ") + "\n")


def _servers(found: Overview) -> None:
    mcp, servers = found.mcp, found.servers.records()
    hidden = mcp.at_most_usd > mcp.at_least_usd + mcp.total_usd / 1000
    if not servers:
        heading("MCP servers: not visible in these logs" if hidden else "MCP servers: none")
    elif mcp.total_usd:
        least, most = mcp.at_least_usd / mcp.total_usd, mcp.at_most_usd / mcp.total_usd
        heading(f"MCP servers: at least {least:.1%}, at most {most:.1%}" if hidden else f"MCP servers: {least:.1%}")
    used = [server for server in servers if server["calls"]]
    rows = [(s["server"], s["cost_usd"], f"{s['calls']:,} calls") for s in used[:SERVERS_SHOWN]]
    if rest := used[SERVERS_SHOWN:]:
        rows.append((f"{len(rest)} more", sum(s["cost_usd"] or 0 for s in rest), ""))
    if idle := [server for server in servers if not server["calls"]]:
        names = ", ".join(s["server"] for s in idle[:NAMES_SHOWN]) + ", ..." * (len(idle) > NAMES_SHOWN)
        rows.append((f"{len(idle)} idle", idle_cost(found.servers), f"never called: {names}"))
    if rows:
        click.echo(render(Table(["server", "cost_usd", "use"], rows), header=False, indent="  "))
    click.echo()


def _cache(found: Overview) -> None:
    breaks = found.breaks
    count, premium = breaks.total("breaks"), breaks.total("premium_usd")
    cost = f"{count:,} breaks cost {dollars(premium)} of the bill" if premium else f"{count or 'no'} breaks"
    heading(f"Cache: {found.hit_rate or 0:.1%} hit rate; {cost}")
    if premium:
        causes = breaks.select("cause", "premium_usd").rows[:NAMES_SHOWN]
        click.echo("  " + ", ".join(f"{cause} {dollars(cost)}" for cause, cost in causes))
    click.echo()


def _advice(advice: list[Advice] | None) -> None:
    if advice is None:
        heading("Savings: `ctxbill advise` finds them by replaying this history")
    elif best := [one for one in advice if one.saving_usd >= WORTHWHILE_USD][:NAMES_SHOWN]:
        heading("Top savings a month, estimated by replaying this history")
        rows = [(one.title, one.saving_usd, one.client) for one in best]
        click.echo(render(Table(["advice", "saving_usd", "client"], rows), header=False, indent="  "))
    elif all(one.action == "no_verdict" for one in advice):
        heading("Savings: too little history to advise on")
    else:
        heading("Savings: no change would have saved $1 a month")
    click.echo()
