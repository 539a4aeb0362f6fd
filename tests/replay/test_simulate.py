"""Each option of `simulate`, on histories small enough to work out by hand."""

import pytest

from builders import Log, tool
from server_configs import listed, save

READ, WRITE_5M, WRITE_1H = 0.5e-6, 6.25e-6, 10e-6  # dollars a token on the model that `Log` uses
WORDY = "Does it all, at length. " * 100
TOOLS = [tool("Read"), tool("mcp__docs__find"), tool("mcp__docs__edit", WORDY), tool("mcp__idle__all", WORDY)]


@pytest.fixture
def log():
    """Search is off, and one of two servers is called."""
    return Log(version="2.1.358").record(TOOLS).user().call("mcp__docs__find", "x" * 60_000, growth=20_000)


def change(run, *options):
    found = run.json("simulate", *options)
    assert found["simulated"]["low_usd"] <= found["simulated"]["cost_usd"] <= found["simulated"]["high_usd"]
    difference = found["simulated"]["cost_usd"] - found["actual"]["cost_usd"]
    assert sum(cause["usd"] for cause in found["causes"]) == pytest.approx(difference, abs=1e-9)
    return difference, found


def cost_of(run, by, name):
    return sum(row["cost_usd"] for row in run.json("report", "--by", by) if row[by] == name)


def test_disabling_an_idle_server_saves_what_the_ledger_charged_it(run, projects, log):
    log.reply(growth=20_000).user().reply().write(projects)
    difference, found = change(run, "--disable", "idle")
    assert difference == pytest.approx(-cost_of(run, "server", "idle"))
    assert found["lost_calls"] == []


def test_an_empty_alias_joins_no_servers(run, projects, home, log):
    log.reply(growth=20_000).write(projects)
    (home / "config.toml").write_text('[aliases.servers]\nidle = ""\ndocs = ""\n')
    assert change(run, "--disable", "idle")[1]["lost_calls"] == []


def test_denying_a_tool_saves_its_definition_and_options_combine(run, projects, log):
    log.reply(growth=20_000).write(projects)
    denied = change(run, "--deny", "mcp__docs__edit")[0]
    assert denied == pytest.approx(-cost_of(run, "tool", "edit"))
    both = change(run, "--deny", "mcp__docs__edit", "--disable", "idle")[0]
    assert both == pytest.approx(denied + change(run, "--disable", "idle")[0])


def test_disabling_a_used_server_is_no_saving(run, projects, log):
    log.reply(growth=20_000).write(projects)
    found = change(run, "--disable", "docs")[1]
    assert found["lost_calls"] == [{"server": "docs", "tool": "find", "calls": 1}]
    assert "not a saving" in run("simulate", "--disable", "docs").stderr


def test_deferring_adds_a_search_before_the_first_call(run, projects, log):
    log.call("mcp__docs__find", growth=20_000).reply().write(projects)
    found = change(run, "--tool-search", "on")[1]
    assert found["simulated"]["search_round_trips"] == 1
    assert found["simulated"]["requests"] == found["actual"]["requests"] + 1


def test_the_long_cache_costs_more_to_write_and_outlives_a_pause(run, projects):
    log = Log().user().reply(growth=10_000, output=0)
    log.wait(1200).user().reply(growth=1000, read=0).write(projects)
    difference, found = change(run, "--ttl", "1h")
    assert difference == pytest.approx(11_000 * WRITE_1H + 10_000 * READ - 21_000 * WRITE_5M)
    assert (found["actual"]["breaks"], found["simulated"]["breaks"]) == (1, 0)


def test_a_break_that_really_happened_stays(run, projects, log):
    log.reply(growth=20_000).user().reply(read=0).write(projects)
    assert change(run, "--disable", "idle")[1]["simulated"]["breaks"] == 1


def test_a_cap_leaves_a_preview_unless_the_tool_has_its_own_limit(run, projects, log):
    log.reply(growth=20_000).user().reply().write(projects)
    assert change(run, "--cap-output", "5k")[0] == pytest.approx(-19_580 * (WRITE_5M + READ), rel=0.01)
    assert change(run, "--cap-output", "5k", "--uncapped", "docs")[0] == 0


def test_compacting_earlier_lowers_the_peak_and_says_what_is_not_modelled(run, projects):
    log = Log().user()
    for _ in range(150):
        log.call("Read", growth=1200)
    log.write(projects)
    difference, found = change(run, "--compact-at", "80k")
    assert difference < 0
    assert found["simulated"]["peak_tokens"] < 85_000 < found["actual"]["peak_tokens"]
    assert found["simulated"]["requests"] > found["actual"]["requests"]
    assert any("quality" in warning for warning in found["warnings"])


def test_dropping_a_skill_saves_its_line(run, projects):
    listing = f"- pdf: {WORDY}\n- review: Reviews."
    log = Log().attach("skill_listing", content=listing, names=["pdf", "review"])
    log.user().reply(growth=9000).user().reply().write(projects)
    assert change(run, "--drop", "skill:pdf")[0] == pytest.approx(-cost_of(run, "owner", "skill:pdf"))


def test_dropping_a_skill_whose_text_moves_into_a_tool_costs_more(run, projects):
    log = Log().attach("skill_listing", content="- workflow-authoring: Writes workflows.", names=["workflow-authoring"])
    log.user().reply(growth=9000).user().reply().write(projects)
    assert change(run, "--drop", "workflow-authoring")[0] == pytest.approx(5900 * (WRITE_5M + READ), rel=0.02)


@pytest.mark.parametrize("event", [["--late", "idle@3"], ["--tools-change", "idle@3"]])
def test_a_changing_server_is_dear_only_when_preloaded(run, projects, log, event):
    log.reply(growth=20_000).user().reply().user().reply().write(projects)
    added = {row["loading"]: row["usd"] for row in change(run, *event)[1]["what_if"]}
    assert added["preloaded"] == pytest.approx(40_000 * (WRITE_5M - READ), rel=0.1)
    assert abs(added["deferred"]) < added["preloaded"] / 20


def test_a_model_switch_is_dear_either_way(run, projects, log):
    log.reply(growth=20_000).user().reply().write(projects)
    added = [row["usd"] for row in change(run, "--model-switch", "3")[1]["what_if"]]
    assert added == pytest.approx([40_000 * (WRITE_5M - READ)] * 2, rel=0.1)


def test_a_server_that_is_not_installed(run, projects, log, tmp_path):
    log.reply(growth=20_000).write(projects)
    tools = [listed(f"tool{number}", WORDY) for number in range(50)]
    run("catalog", "add", "new", save(tmp_path / "new.json", {"tools": tools}))
    assert change(run)[0] == 0
    tokens = sum(row["tokens"] for row in run.json("catalog", "show", "new"))
    found = change(run, "--add", "new@100%")[1]
    added = {(row["what"], row["loading"]): row["usd"] for row in found["what_if"]}
    assert added["new, idle", "preloaded"] == pytest.approx(tokens * (WRITE_5M + READ))
    assert 0 < added["new, idle", "deferred"] < added["new, 100 calls in 100 requests", "deferred"]
    assert any("loaded at once" in warning for warning in found["warnings"])


def test_a_prompt_that_would_not_fit_is_named(run, projects, tmp_path):
    Log(model="claude-haiku-4-5").record(TOOLS).user().reply(growth=195_000).write(projects)
    run("catalog", "add", "new", save(tmp_path / "new.json", {"tools": [listed(f"t{n}", WORDY) for n in range(20)]}))
    assert "would not fit" in run("simulate", "--add", "new").stderr


def test_a_server_that_was_never_sized_gets_no_size(run, projects):
    names = ["mcp__unseen__a", "mcp__unseen__b"]
    Log().attach("deferred_tools_delta", addedNames=names).user().reply(growth=9000).write(projects)
    difference, found = change(run, "--always-load", "unseen")
    assert difference == 0
    assert any("catalog scan" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--disable", "idel"], 1, "Nearest: idle"),
        (["--deny", "mcp__docs__fnd"], 1, "mcp__docs__find"),
        (["--disable", "idle", "--always-load", "idle"], 1, "not both"),
        (["--tool-search", "sometimes"], 2, "auto:N"),
        (["--compact-at", "soon"], 2, "200k"),
        (["--late", "idle"], 2, "github@20"),
    ],
)
def test_a_mistake_is_named(run, projects, log, options, code, cause):
    log.write(projects)
    assert cause in run("simulate", *options, code=code).stderr
