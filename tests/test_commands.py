"""The command line and the Python API, as a new user meets them."""

import subprocess
import sys

import pytest

import ctxbill
from builders import Log, tool, usage


def projects_of(run):
    return {row["project"]: row["requests"] for row in run.json("report", "--by", "project")}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def week(projects):
    for day in range(10, 17):
        log = Log(at=f"2026-10-{day}T12:00:00Z")
        log.record([tool("Read"), tool("mcp__docs__find"), tool("mcp__idle__all", "Does it all. " * 300)])
        log.user().call("mcp__docs__find", growth=9000)
        for _ in range(100):
            log.reply().user()
        log.reply(read=0).write(projects)
    return log


def test_with_no_logs_it_says_where_it_looked(run, projects):
    said = run().stdout
    assert str(projects) in said
    assert "ctxbill demo" in said


def test_the_headline_has_spend_idle_servers_breaks_and_advice(run, projects):
    week(projects)
    said = run().stdout
    for words in ("list-price equivalent", "never called: idle", "hit rate; 7 breaks", "Disable idle"):
        assert words in said
    assert len(said.splitlines()) <= 40


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ctxbill", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " click\n" in loaded
    assert [
        name for name in ("duckdb", "msgspec", "pandas", "streamlit", "grpc", "mcp") if f" {name}\n" in loaded
    ] == []


def test_a_repository_is_one_project_across_subfolders_and_worktrees(run, projects, tmp_path):
    root = tmp_path / "shop"
    (root / "api").mkdir(parents=True)
    git(root, "init")
    git(root, "commit", "--allow-empty", "-m", "Start")
    git(root, "worktree", "add", tmp_path / "shop-fix")
    for folder in (root, root / "api", tmp_path / "shop-fix", root / ".claude/worktrees/gone", tmp_path / "other"):
        Log(cwd=str(folder)).user().reply().write(projects)
    assert projects_of(run) == {"shop": 4, "other": 1}


def test_a_servers_aliases_are_one_server(run, projects, home):
    for name in ("claude_ai_Linear", "linear"):
        Log().user().call(f"mcp__{name}__find", growth=9000).reply().write(projects)
    (home / "config.toml").write_text('[aliases.servers]\n"claude.ai Linear" = "linear"\n')
    assert [(row["server"], row["calls"]) for row in run.json("servers")] == [("linear", 2)]


def test_a_standing_cost_that_the_logs_hide_is_never_zero(run, projects):
    Log().user().call("mcp__hidden__find", growth=9000).reply().write(projects)
    Log().record([tool("mcp__shown__find")]).user().reply(growth=9000).write(projects)
    rows = {row["server"]: row for row in run.json("servers")}
    assert rows["hidden"]["standing_usd"] is None
    assert rows["hidden"]["cost_usd"] == rows["hidden"]["in_use_usd"] > 0
    assert rows["shown"]["standing_usd"] > 0
    assert [line.split()[0] for line in run("servers").stdout.splitlines() if "not visible" in line] == ["hidden"]


@pytest.mark.parametrize("typed", ["2026-10-15", "2026/10/15", "20261015", "15 Oct 2026", "October 15, 2026"])
def test_dates_as_people_type_them(run, projects, typed):
    for day in (14, 15, 16):
        Log(at=f"2026-10-{day}T12:00:00Z").user().reply(tokens=usage(day)).write(projects)
    assert [row["input_tokens"] for row in run.json("report", "--by", "day", "--since", typed)] == [15, 16]
    assert [row["input_tokens"] for row in run.json("report", "--by", "day", "--until", typed)] == [14, 15]


def test_a_date_that_could_be_two_is_refused(run):
    assert "Put the year first" in run("report", "--since", "01/02/2026", code=1).stderr


def test_python_gives_the_command_lines_answers(run, projects):
    last, bill = week(projects), ctxbill.open()
    assert bill.report("server,tool").cost_usd.tolist() == [
        row["cost_usd"] for row in run.json("report", "--by", "server,tool")
    ]
    assert bill.sessions(since="2026-10-16").session.tolist() == [last.session]
    assert bill.context().tokens.sum() == bill.timeline().prompt_tokens.iloc[-1] == last.cached
    assert len(bill.breaks()) == bill.breaks("cause").breaks.sum() == 7
    assert bill.advise().saving_usd.tolist() == [row["saving_usd"] for row in run.json("advise")]
    simulated = bill.simulate(ctxbill.Policy(disable=("idle",))).simulated
    assert simulated.cost_usd == run.json("simulate", "--disable", "idle")["simulated"]["cost_usd"]
    total = bill.sql("select sum(cost_usd) as usd from ledger").usd[0]
    assert bill.chargeback().cost_usd.sum() == pytest.approx(total)
    with pytest.raises(ctxbill.CtxbillError, match="Nearest: server"):
        bill.report("sever")
