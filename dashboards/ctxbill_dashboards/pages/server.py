"""The Servers page for one server: its tools, its dearest results, and how its definitions changed."""

import streamlit as st

from ctxbill_warehouse.server_detail import dearest_results, server_details, split_unused
from ctxbill_warehouse.server_history import server_history
from ctxbill_warehouse.servers import NOT_VISIBLE, STANDING, in_words
from ctxbill_warehouse.table import Table
from ctxbill_warehouse.text import dollars

from .. import blocks, charts, links, theme
from ..blocks import Figure, counted, percent, strong
from ..charts import Series
from ..tables import table_card, tokens_cell
from ..view import View

MONEY_HEADINGS = {
    "cost_usd": "Cost",
    "standing_usd": "Standing",
    "in_use_usd": "In use",
    "calls": "Calls",
    "errors": "Errors",
    "per_call_usd": "Per call",
}
_PARTS = {
    "definition": "Definitions",
    "name": "Names",
    "instructions": "Instructions",
    "call": "Calls",
    "result": "Results",
    "carry": "Carrying calls and results",
}


def show_server(view: View, servers: Table) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("All servers", icon=":material/arrow_back:", on_click=links.clear, args=["server"])
        name = links.choose("Server", "server", servers.column("server"), label_visibility="collapsed", width=360)
    row = next(row for row in in_words(servers).records() if row["server"] == name)
    detail = view.ask(server_details, view.filters)[name]
    used, unused = split_unused(in_words(detail.tools))
    use = f" for {counted(row['calls'], 'call')}." if row["calls"] else ", and was never called."
    unknown = {None: (" has no priced spend",), NOT_VISIBLE: (" has no visible cost",)}
    cost = unknown.get(row["cost_usd"]) or (" cost ", strong(dollars(row["cost_usd"])))
    blocks.answer(strong(name), *cost, use, detail=f"It was in {counted(row['sessions'] or 0, 'session')}.")
    is_listed = row["standing_usd"] != NOT_VISIBLE
    blocks.figures(
        Figure("Standing cost", dollars(row["standing_usd"]), "Definitions, names and instructions"),
        Figure("Cost per call", dollars(row["per_call_usd"]) if row["calls"] else "-", "With the carry of its result"),
        Figure("Failed calls", percent(row["errors"], row["calls"]), f"{row['errors']:,} of {row['calls']:,}"),
        Figure(
            "Unused tools",
            f"{len(unused.rows):,} of {len(detail.tools.rows):,}" if is_listed else NOT_VISIBLE,
            f"Last call: {row['last_used'] or 'never'}",
        ),
    )
    left, right = st.columns(2)
    with (
        left,
        blocks.card("Where its money went", "Whatever enters the prompt is paid for again on each later request."),
    ):
        costs = list(detail.parts.values())
        fill = theme.colour(f"mcp:{name}")
        fills = [theme.pale(fill) if part in STANDING else fill for part in detail.parts]
        labels = [_PARTS[part] for part in detail.parts]
        charts.ranked_bars("parts", "The server's cost by part", labels, Series("", costs, fills), totals=costs)
    history = view.ask(server_history, name, view.filters)
    with right:
        _definitions(name, history.days)
    table_card("Tools in use", "", used, {"tool": "Tool", **MONEY_HEADINGS}, if_empty="No tool was called.")
    left, right = st.columns([2, 3])
    with left:
        caption = "A deferred tool costs only its name, until a search loads it."
        headings = {"tool": "Tool", "standing_usd": "Its definition cost"}
        table_card("Unused tools", caption, unused, headings, height=300, if_empty="Every known tool was called.")
    with right:
        headings = {
            "day": "Day",
            "tool": "Tool",
            "change": "Change",
            "before_tokens": "Tokens before",
            "after_tokens": "After",
        }
        caption = "Dated by the first session that showed them."
        table_card(
            "Changes to its tools", caption, history.changes, headings, height=300, if_empty="No change was seen."
        )
    _results(view, name)


def _definitions(name: str, days: Table) -> None:
    if not days.rows:
        with blocks.card("Definitions over time"):
            blocks.note("The logs do not list its tools.")
        return
    _, tools, sized, tokens = days.rows[-1]
    measure = "tokens" if sized else "tools"
    caption = f"Now {tokens:,} tokens, in {counted(sized, 'tool')}."
    caption += f" The other {tools - sized:,} were only named in the logs." * (sized < tools)
    with blocks.card("Definitions over time", caption if sized else "Its number of tools. No definition was logged."):
        line = {
            "type": "scatter",
            "mode": "lines+markers",
            "x": days.column("day"),
            "y": days.column(measure),
            "line": {"shape": "hv", "color": theme.colour(f"mcp:{name}")},
            "marker": {"size": 4},
            "fill": "tozeroy",
            "hovertemplate": f"%{{x}}: %{{y:,}} {measure}<extra></extra>",
        }
        charts.draw("definitions", f"Its {measure} by day", [line], 184, xaxis=charts.date_axis(days.column("day")))


def _results(view: View, name: str) -> None:
    picked = table_card(
        "Dearest single results",
        "Estimated as written to the cache once and read on each later request. Click one to see it in its prompt.",
        view.ask(dearest_results, name, view.filters),
        {
            "tool": "Tool",
            "time": "Around",
            "project": "Project",
            "tokens": "Tokens",
            "carried": "Later requests",
            "estimated_usd": "Cost",
        },
        {"tokens": tokens_cell},
        pickable=True,
        if_empty="It returned no large result.",
    )
    if picked:
        links.go("Context", session=picked["session"], chain=picked["chain"], request=picked["request"])
