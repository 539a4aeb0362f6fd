"""The warehouse functions that only the dashboard's pages call."""

import pytest

from builders import Log, tool
from ctxbill_collector.importer import import_paths
from ctxbill_warehouse import prompts
from ctxbill_warehouse.context import load_chains
from ctxbill_warehouse.filters import Filters
from ctxbill_warehouse.owners import fold_owners
from ctxbill_warehouse.policy_changes import changes_of
from ctxbill_warehouse.replay import Policy
from ctxbill_warehouse.reports import report, sessions
from ctxbill_warehouse.server_detail import dearest_results, server_details, server_totals, split_unused
from ctxbill_warehouse.server_history import server_history
from ctxbill_warehouse.servers import server_costs
from ctxbill_warehouse.table import Table
from ctxbill_warehouse.trends import hit_rate_trend, spend_trend

ALL = Filters()


@pytest.fixture
def imported(store, projects):
    def load(*logs):
        for log in logs:
            log.write(projects)
        import_paths(store, [projects])
        return store

    return load


def test_folding_keeps_the_total_and_never_hides_mcp():
    costs = {"assistant": 9, "skill:a": 4, "skill:b": 4, "user": 5, "memory": None, "mcp:x": 2, "mcp:y": 1}
    table = Table(["day", "owner", "cost"], [("d", *pair) for pair in costs.items()])
    assert fold_owners(table, "cost", 2).rows == [
        ("d", "assistant", 9),
        ("d", "skill", 8),
        ("d", "mcp", 3),
        ("d", "other", 5),
    ]
    apart = fold_owners(table, "cost", 4, apart=("mcp",))
    assert apart.column("owner") == ["assistant", "skill", "user", "mcp:x", "mcp", "other"]


@pytest.mark.parametrize(
    ("last", "unit", "periods"),
    [
        ("2026-03-06", "day", ["2026-03-04", "2026-03-06"]),
        ("2026-08-06", "week", ["2026-03-02", "2026-08-03"]),
        ("2028-08-06", "month", ["2026-03-01", "2028-08-01"]),
    ],
)
def test_a_long_history_is_drawn_in_longer_periods(imported, last, unit, periods):
    store = imported(*(Log(at=f"{day}T12:00:00Z").user().reply(growth=5000) for day in ("2026-03-04", last)))
    trend = spend_trend(store, ALL)
    assert (trend.unit, sorted(set(trend.table.column("period")))) == (unit, periods)
    assert trend.table.total("cost_usd") == pytest.approx(report(store, [], ALL).total("cost_usd"))
    assert hit_rate_trend(store, ALL).table.rows == [(period, 0) for period in periods]


def test_a_servers_parts_and_tools_add_up_to_its_row(demo):
    details = server_details(demo, ALL)
    for server in server_costs(demo, ALL).records():
        detail = details[server["server"]]
        assert sum(detail.parts.values()) == pytest.approx(server["cost_usd"])
        assert detail.tools.total("in_use_usd") == pytest.approx(server["in_use_usd"])
        assert split_unused(detail.tools)[0].total("calls") == server["calls"]


def test_with_no_break_a_results_estimate_is_what_the_ledger_charged(imported):
    log = Log().user().call("mcp__notes__read", "word " * 1800, growth=6000).reply(growth=3000)
    store = imported(log.user().reply().user().reply())
    (result,) = dearest_results(store, "notes", ALL).records()
    lines = report(store, ["server", "component"], ALL).records()
    (charged,) = (line["cost_usd"] for line in lines if (line["server"], line["component"]) == ("notes", "result"))
    assert (result["tokens"], result["carried"], result["estimated_usd"]) == (3000, 2, pytest.approx(charged))


def test_tools_that_come_change_and_go(imported):
    steady = [tool(f"mcp__notes__t{number}") for number in range(5)]
    lists = [
        [tool("mcp__notes__old"), tool("mcp__notes__read")],
        [tool("mcp__notes__new"), tool("mcp__notes__read", "Does one thing, and says much more about it.")],
    ]
    logs = [
        Log(at=f"2026-10-2{day}T12:00:00Z").record(steady + own).user().reply(growth=5000)
        for day, own in enumerate(lists)
    ]
    history = server_history(imported(*logs), "notes", ALL)
    changes = {row["tool"]: row for row in history.changes.records()}
    assert {name: row["change"] for name, row in changes.items()} == {
        "old": "no longer seen",
        "new": "first seen",
        "read": "changed",
    }
    assert history.days.column("tools") == [7, 7]
    before, after = history.days.column("tokens")
    assert after - before == history.changes.total("after_tokens") - history.changes.total("before_tokens") > 0


def test_a_log_that_names_only_called_tools_has_no_tool_list_or_standing_cost(imported):
    logs = [Log(at=f"2026-10-2{day}T12:00:00Z").user().call(f"mcp__notes__t{day}").reply() for day in range(3)]
    store = imported(*logs)
    history, detail = server_history(store, "notes", ALL), server_details(store, ALL)["notes"]
    assert history.days.rows == history.changes.rows == []
    assert list(detail.parts) == ["call", "result", "carry"]
    assert detail.tools.column("standing_usd") == [None] * 3
    assert server_totals(server_costs(store, ALL)).standing_usd == "not visible"


def test_the_chart_and_the_comparison_add_up_to_the_prompts(demo):
    longest = max(
        sessions(demo, ALL).records(), key=lambda row: row["peak_context_tokens"] * (row["client"] != "codex")
    )
    chain = load_chains(demo, longest["session"])["main"]
    sizes = dict(prompts.timeline(chain).select("number", "prompt_tokens").rows)
    drawn = dict.fromkeys(sizes, 0)
    for number, _, tokens in prompts.growth(chain).rows:
        drawn[number] += tokens
    assert drawn == sizes
    assert prompts.compare(chain, 2, len(sizes) - 1).total("change_tokens") == sizes[len(sizes)] - sizes[3]


def test_a_policy_becomes_changes_only_for_the_clients_that_had_the_server(demo):
    changes = changes_of(demo, ALL, Policy(disable=("crm", "design"), ttl="1h"))
    assert [(change.client, change.action, change.server) for change in changes] == [
        *(("claude-code", "ttl", None), ("claude-code", "disable", "crm"), ("claude-code", "disable", "design")),
        *(("codex", "ttl", None), ("codex", "disable", "design")),
    ]
