"""What does each MCP server cost by being there, and by being used?"""

import streamlit as st

from ctxbill_warehouse.overview import Overview, overview
from ctxbill_warehouse.server_detail import server_totals
from ctxbill_warehouse.servers import in_words
from ctxbill_warehouse.table import Table
from ctxbill_warehouse.text import dollars

from .. import blocks, charts, theme
from ..blocks import Figure, counted, percent, strong, tag, with_code
from ..charts import Series
from ..tables import Record, owner_cell, table_card
from ..view import View
from .server import MONEY_HEADINGS, show_server

SERVERS_DRAWN = 12


def show(view: View) -> None:
    found = view.ask(overview, view.filters)
    chosen = st.query_params.get("server")
    if not found.requests:
        blocks.no_requests(view)
    elif not found.servers.rows:
        _no_servers(found)
    elif not found.mcp.total_usd and chosen is None:
        blocks.empty("No request has a price yet.", "The Data page names the models, and how to price them.")
    elif chosen in found.servers.column("server"):
        show_server(view, found.servers)
    else:
        _all_servers(found)


def _no_servers(found: Overview) -> None:
    hidden = found.mcp.at_most_usd - found.mcp.at_least_usd
    if "unobserved" not in found.owners.column("owner"):
        blocks.empty("These sessions had no MCP server.", "Once a session has one, its cost appears here.")
        return
    blocks.empty(
        "No MCP server is visible in these logs.",
        f"{dollars(hidden)} was billed for tokens that the client did not log, which may include tool definitions.",
        with_code("Newer clients log them. `ctxbill catalog scan` sizes the servers that you have configured."),
    )


def _all_servers(found: Overview) -> None:
    totals = server_totals(found.servers)
    standing = totals.standing_usd
    if isinstance(standing, str):
        split, share = [" in use. What they cost by being there is not visible."], "The logs do not list their tools"
    else:
        in_use = strong(dollars(totals.in_use_usd))
        split = [": ", strong(dollars(standing)), " by being there, and ", in_use, " in use."]
        share = f"{percent(standing, totals.cost_usd)} of MCP spend"
    blocks.answer(
        *(f"{counted(totals.servers, 'MCP server')} cost ", strong(dollars(totals.cost_usd)), *split),
        detail="The standing cost is definitions, names and instructions. "
        "The cost in use is calls and results, on every request that carried them.",
    )
    blocks.figures(
        Figure("Standing cost", dollars(standing), share),
        Figure(
            "Cost in use", dollars(totals.in_use_usd), f"{percent(totals.in_use_usd, totals.cost_usd)} of MCP spend"
        ),
        Figure("Calls", f"{totals.calls:,}", f"{totals.errors:,} failed"),
        Figure("Idle servers", f"{totals.idle:,}", f"Never called. Their cost: {dollars(totals.idle_usd)}"),
    )
    drawn = Table(found.servers.columns, found.servers.rows[:SERVERS_DRAWN])
    fills = [theme.colour(f"mcp:{name}") for name in drawn.column("server")]
    caption = f"The dearest {SERVERS_DRAWN} of {totals.servers:,}." * (totals.servers > SERVERS_DRAWN)
    with blocks.card("Standing cost against cost in use", caption):
        charts.ranked_bars(
            "servers",
            "Each server's standing cost and cost in use",
            drawn.column("server"),
            Series("Standing", drawn.column("standing_usd"), [theme.pale(fill) for fill in fills]),
            Series("In use", drawn.column("in_use_usd"), fills),
            totals=drawn.column("cost_usd"),
        )
    picked = table_card(
        "Servers",
        "Click a server for its tools, its dearest results and how its definitions changed.",
        in_words(found.servers),
        {"server": "Server", **MONEY_HEADINGS, "sessions": "Sessions", "last_used": "Last used"},
        {
            "server": _name,
            "last_used": lambda row: row["last_used"] or tag("span", "never", kind="bad"),
        },
        pickable=True,
        height=560,
    )
    if picked:
        st.query_params["server"] = picked["server"]
        st.rerun()


def _name(row: Record) -> str:
    return blocks.safe(owner_cell(f"mcp:{row['server']}", False), tag("span", row["origin"] or "", kind="aside"))
