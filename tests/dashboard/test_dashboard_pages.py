"""Every page, in Chromium against the real server. What it shows must equal what the command line prints."""

import csv
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from driver import PAGES, Tab, serving
from playwright.sync_api import expect

from ctxbill_warehouse.text import dollars


@pytest.fixture(scope="module", params=["demo", "real_store"])
def served(request, browser):
    home = request.getfixturevalue(request.param).config.home
    with serving(home, "--no-import") as url:
        tab = Tab(browser, url)
        yield home, tab
        tab.page.close()


@pytest.fixture
def tab(served):
    return served[1]


@pytest.fixture
def cli(served, run, monkeypatch):
    monkeypatch.setenv("CTXBILL_HOME", str(served[0]))
    return lambda *arguments: run.json(*arguments, "--no-import")


def total(rows, name="cost_usd"):
    return sum(row[name] or 0 for row in rows)


def query_of(tab):
    return {name: values[0] for name, values in parse_qs(urlsplit(tab.page.url).query).items()}


def test_overview(tab, cli):
    tab.open()
    owners, breaks = cli("report", "--by", "owner"), cli("breaks")
    assert tab.figure("Spend") == dollars(total(owners))
    assert tab.figure("Cache breaks") == dollars(total(breaks, "premium_usd"))
    mcp = total(row for row in owners if row["owner"].startswith("mcp:"))
    assert tab.figure("MCP's share").startswith(f"{mcp / total(owners):.1%} to ")
    shown = [row["Cost"] for row in tab.rows("Owners")]
    assert shown == [dollars(row["cost_usd"]) for row in owners][: len(shown)]
    drawn = tab.page.locator(".js-plotly-plot").evaluate("chart => chart.data.flatMap(trace => trace.y)")
    assert sum(drawn) == pytest.approx(total(owners))
    advised = [dollars(row["saving_usd"]) for row in cli("advise")[:3]]
    assert [text.split()[-1] for text in tab.card("Top savings").locator(".amount").all_inner_texts()] == advised

    with tab.page.expect_download() as download:
        tab.card("Owners").get_by_role("button", name="CSV").click()
    saved = list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))
    assert [row["owner"] for row in saved] == [row["owner"] for row in owners]


def test_servers_and_the_way_down_to_one_result(tab, cli):
    tab.open("Servers")
    servers = cli("servers")
    expected = [(dollars(s["cost_usd"]), f"{s['calls']:,}", f"{s['errors']:,}") for s in servers]
    assert [(row["Cost"], row["Calls"], row["Errors"]) for row in tab.rows("Servers")] == expected
    assert tab.figure("Standing cost") == dollars(total(servers, "standing_usd"))
    tab.card("Servers").get_by_role("button", name="Errors").click()
    assert tab.rows("Servers")[0]["Errors"] == str(max(server["errors"] for server in servers))

    name = servers[0]["server"]
    with tab.changing():
        tab.pick("Servers", name)
    assert query_of(tab)["server"] == name
    tools = [row for row in cli("report", "--by", "server,tool") if row["server"] == name and row["calls"]]
    assert {r["Tool"]: r["Cost"] for r in tab.rows("Tools in use")} == {
        t["tool"]: dollars(t["cost_usd"]) for t in tools
    }
    dearest = tab.rows("Dearest single results")[0]
    assert dearest["Cost"].startswith("≈")
    tab.pick("Dearest single results")
    tab.drawn("Context")
    assert dearest["Tool"] in [row["Tool"] for row in tab.rows("What changed")]


def test_cache_and_the_prompt_of_a_break(tab, cli):
    tab.open("Cache")
    breaks = cli("breaks")
    assert tab.figure("Breaks") == f"{len(breaks):,}"
    assert [row["Cost"] for row in tab.rows("Causes")] == [
        dollars(row["premium_usd"]) for row in cli("breaks", "--by", "cause")
    ]
    assert tab.rows("Each break")[0]["Evidence"].startswith(breaks[0]["evidence"])
    tab.pick("Each break")
    tab.drawn("Context")
    assert query_of(tab)["request"] == breaks[0]["request"]
    expect(tab.page.get_by_text(f"{breaks[0]['lost_tokens']:,} tokens lost")).to_be_visible()
    prompt = cli("context", "--request", breaks[0]["request"])
    shown = [int(re.sub(r"\D", "", row["Tokens"])) for row in tab.rows("What the prompt held")]
    assert shown == [row["tokens"] for row in prompt][: len(shown)]
    assert f"{total(prompt, 'tokens'):,} tokens" in tab.page.locator(".section").first.inner_text()


def test_a_request_is_picked_on_the_chart_and_compared(tab, cli):
    session = next(row for row in cli("sessions") if 20 < row["requests"] < 80 and not row["subagents"])
    tab.open("Context", f"session={session['session']}")
    tab.page.locator(".st-key-chart-growth .trace.bars").first.locator(".point").nth(9).click(force=True)
    expect(tab.page.locator(".section").last).to_contain_text("From request 9 to 10")
    tab.page.get_by_role("spinbutton", name="Compare with request").fill("1")
    tab.page.keyboard.press("Enter")
    expect(tab.page.locator(".section").last).to_contain_text("From request 1 to 10")
    first = int(re.search(r"began at ([\d,]+)", tab.answer)[1].replace(",", ""))
    tenth = total(cli("context", "--request", query_of(tab)["request"]), "tokens")
    assert f"{abs(tenth - first):,} tokens" in tab.page.locator(".section").last.inner_text()


def test_simulator(tab, cli):
    tab.open("Simulator")
    assert tab.figure("Simulated") == f"≈ {tab.figure('Actual')}"
    place, server = next((n, row["server"]) for n, row in enumerate(cli("servers")) if (row["standing_usd"] or 0) > 0.5)
    with tab.changing():
        tab.card("Settings").get_by_role("radio", name="1 hour").click()
    with tab.changing():
        tab.card("loading").get_by_role("radio", name="Off").nth(place).click()
    found = cli("simulate", "--ttl", "1h", "--disable", server)
    assert tab.figure("Actual") == dollars(found["actual"]["cost_usd"])
    assert tab.figure("Simulated") == f"≈ {dollars(found['simulated']['cost_usd'])}"
    assert len(tab.rows("Calls that would be lost")) == len(found["lost_calls"])
    expect(tab.card("Config to copy")).to_contain_text("ENABLE_PROMPT_CACHING_1H")

    tab.page.reload()
    assert tab.drawn().figure("Simulated") == f"≈ {dollars(found['simulated']['cost_usd'])}"
    with tab.changing():
        tab.page.get_by_role("button", name="Load the advice").click()
    assert "With the advice" in tab.answer
    assert "less" in tab.answer
    assert query_of(tab) == {"advice": "on"}


def test_finance(tab, cli):
    lines = [row for row in cli("chargeback", "--by", "project") if row["plan"] == "metered"]
    month = max(lines, key=lambda row: row["cost_usd"] or 0)["month"]
    tab.open("Finance", f"month={month}&by=project")
    lines = [row for row in lines if row["month"] == month]
    assert tab.figure("Billed") == dollars(total(lines, "billed_usd"))
    rows = tab.rows("Metered use")
    assert [row["Project"] for row in rows] == [row["project"] for row in lines]
    cents = [int(re.sub(r"\D", "", row["List price"]) or 0) for row in rows]
    assert sum(cents) == round(total(lines) * 100)
    tab.choose("Charge back by", "Server")
    expect(tab.card("Metered use")).to_contain_text("Unobserved")
    tab.drawn()


def test_data(tab, cli):
    tab.open("Data")
    health = cli("doctor")
    assert tab.figure("Requests") == f"{health['requests']:,}"
    assert [row["Spend"] for row in tab.rows("Precision")] == [dollars(row["cost_usd"]) for row in health["precision"]]
    assert health["latest_request"] in tab.answer


def test_filters_stay_in_the_url_from_page_to_page(tab, cli):
    project = cli("report", "--by", "project")[0]["project"]
    since = cli("report", "--by", "day", "--project", project)[3]["day"]
    tab.open(query=f"since={since}")
    with tab.changing():
        tab.choose("Project", project)
    rows = cli("report", "--project", project, "--since", since)
    assert tab.figure("Spend") == dollars(total(rows))
    for title in PAGES[1:]:
        tab.go(title)
        assert query_of(tab) == {"since": since, "project": project}
    assert tab.figure("Requests") == f"{total(cli('sessions', '--project', project, '--since', since), 'requests'):,}"
    assert "No request matches" in tab.open(query="until=2020-02-01").answer
    assert "The period is empty" in tab.open(query="since=2026-02-02&until=2026-02-01").answer


def test_nothing_is_loaded_from_elsewhere_and_nothing_overflows(tab):
    tab.open()
    for title in PAGES[1:]:
        tab.go(title)
        assert tab.page.locator(".table").evaluate_all("all => all.every(t => t.scrollWidth <= t.clientWidth)"), title
    assert [url for url in tab.requested if not url.startswith((tab.url, "data:", "blob:"))] == []
