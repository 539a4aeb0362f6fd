"""Tables that can be sorted, downloaded, and picked from. A column's name says how its values are written."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import streamlit as st

from ctxbill_warehouse.table import Table
from ctxbill_warehouse.text import dollars

from .blocks import ASSETS, Html, card, estimate, note, percent, safe, tag
from .theme import ACCENT, colour, owner_kind, owner_name

MOST_ROWS = 150  # the download has all

Record = dict[str, Any]
Writer = Callable[[Record], str]
_MISSING = tag("span", "-", kind="faint")
_UNPRICED = ("cost_usd", "premium_usd", "net_usd")


def table_card(
    title: str,
    caption: str,
    table: Table,
    headings: Mapping[str, str],
    writers: Mapping[str, Writer] = {},
    *,
    pickable: bool = False,
    height: int = 430,
    if_empty: str = "None.",
) -> Record | None:
    """Shows the columns in `headings`, and returns the row that was just clicked."""
    key = title.lower().replace(" ", "-")
    with card(title, caption) as controls:
        if not table.rows:
            note(if_empty)
            return None
        controls.download_button(
            "CSV",
            table.csv,
            f"ctxbill-{key}.csv",
            "text/csv",
            key=f"csv-{key}",
            on_click="ignore",
            icon=":material/download:",
            size="small",
        )
        records = Table(table.columns, table.rows[:MOST_ROWS]).records()
        markup = {"html": _markup(title, records, headings, writers, pickable), "height": height}
        picked = _component()(data=markup, key=f"table-{key}", on_picked_change=lambda: None).picked
        if len(table.rows) > MOST_ROWS:
            note(f"The first {MOST_ROWS} of {len(table.rows):,} rows. The CSV has them all.")
    return records[int(picked)] if picked is not None and int(picked) < len(records) else None


def owner_cell(owner: str, with_kind: bool = True) -> Html:
    swatch = tag("i", kind="swatch" + " hatched" * (owner == "unobserved"), style=f"--colour: {colour(owner)}")
    return safe(swatch, owner_name(owner), tag("span", owner_kind(owner) * with_kind, kind="aside"))


def bar_cell(share: float | None, largest: float | None, fill: str = ACCENT) -> Html:
    width = 100 * share / largest if share and largest else 0
    bar = tag("span", tag("i", style=f"width: {width:.1f}%; background: {fill}"), kind="bar")
    return safe(bar, tag("span", percent(share), kind="share"))


def tokens_cell(record: Record) -> str:
    text = f"{record['tokens']:,}"
    return estimate(text) if record["precision"] == "estimated" else text


def written(name: str, value: Any) -> str:
    if value is None or value == []:
        return tag("span", dollars(None), kind="faint") if name in _UNPRICED else _MISSING
    if isinstance(value, str):
        return owner_cell(value) if name == "owner" else value
    if isinstance(value, list):
        return ", ".join(value)
    text = dollars(value) if name.endswith("_usd") else percent(value) if name.endswith("share") else f"{value:,}"
    text = "+" * (name.startswith("change_") and value > 0) + text
    return estimate(text) if name.startswith(("estimated_", "projected_")) else text


def _markup(
    title: str, records: list[Record], headings: Mapping[str, str], writers: Mapping[str, Writer], pickable: bool
) -> str:
    kinds = {
        name: "number"
        if name.endswith("_usd") or any(isinstance(record[name], int | float) for record in records)
        else f"text {name}"
        for name in headings
    }

    def cell(record: Record, name: str) -> Html:
        value = record[name]
        text = writers[name](record) if name in writers else written(name, value)
        number = value if isinstance(value, int | float) else 0
        return tag("td", text, kind=kinds[name], data_value=str(number) if kinds[name] == "number" else "")

    head = tag(
        "tr", *(tag("th", tag("button", text), kind=kinds[name], scope="col") for name, text in headings.items())
    )
    rows = (
        tag("tr", *(cell(record, name) for name in headings), data_row=str(place) * pickable, tabindex="0" * pickable)
        for place, record in enumerate(records)
    )
    return tag("table", tag("thead", head), tag("tbody", *rows), aria_label=title)


@cache
def _component() -> Callable[..., Any]:
    script = (ASSETS / "table.js").read_text(encoding="utf-8")
    return st.components.v2.component("table", html='<div class="table"></div>', js=script, isolate_styles=False)
