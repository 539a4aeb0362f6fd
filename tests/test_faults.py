"""Bad input and a hostile machine. docs/limits.md lists these."""

import json
import os
import signal
import subprocess
import sys
import time

import duckdb
import pytest

from builders import Log, tool, usage
from ctxbill_collector import importer, lines
from ctxbill_warehouse import store as store_module

CTXBILL = [sys.executable, "-m", "ctxbill"]
MARKER = "xylophonist"


def busy_log(steps=12):
    log = Log().record([tool("mcp__db__rows"), tool("Bash")]).user()
    for step in range(steps):
        log.call("mcp__db__rows", "row " * step * 30, growth=4000, is_error=step % 3 == 0).wait(step * 40)
    return log.compact().reply(growth=3000)


def requests(run):
    return sum(row["requests"] for row in run.json("report", "--by", "client"))


def skipped(run):
    return {row["reason"]: row["count"] for row in run.json("doctor")["skipped"]}


def in_private_mounts(script):
    """Run a shell script that may mount things, where nothing else sees them."""
    if sys.platform != "linux" or subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    script = f"ctxbill() {{ '{sys.executable}' -m ctxbill \"$@\"; }}; {script}"
    return subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize("chunk_bytes", [1, 700, lines.CHUNK_BYTES])
def test_bad_rows_are_counted_and_cost_no_other_row(run, projects, monkeypatch, chunk_bytes):
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)
    path = Log().user().reply().user().reply().write(projects)
    good = path.read_bytes().splitlines(keepends=True)
    negative = Log().reply(tokens=usage(-5)).text().encode()
    undated = Log().reply(timestamp="soon").text().encode()
    bad = [b"not json\n", b"[1]\n", b"\xff\xfe\n", negative, undated, b'{"type":"novel"}\n', b"\n"]
    path.write_bytes(b"".join([*good[:2], *bad, *good[2:], b'{"type":"assis']))
    assert requests(run) == 2
    assert skipped(run) == {"malformed row": 5, "unknown row type novel": 1, "cut-off row": 1}


def test_a_row_that_is_cut_where_a_value_should_begin_does_not_swallow_the_next(run, projects):
    path = Log().user().reply().write(projects)
    path.write_text('{"type":"user","toolUseResult":\n' + path.read_text())
    assert (requests(run), skipped(run)) == (1, {"malformed row": 1})


@pytest.mark.parametrize(
    "branch", ["null", 'a"b', "a\\", "a,b\r\n", "[x]", "a\0b", "é\u2028", "long" * 5_000_000], ids=len
)
def test_a_name_is_stored_as_it_is(run, projects, branch):
    Log(gitBranch=branch).user().reply().write(projects)
    assert [row["branch"] for row in run.json("report", "--by", "branch")] == [branch]


def test_null_fields_cost_no_request(run, projects):
    Log().user().reply([{"type": "text", "text": "Done.", "id": None, "name": None}]).write(projects)
    assert (requests(run), skipped(run)) == (1, {})


def test_a_row_past_the_size_limit_is_refused(run, projects, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 1 << 20)
    Log().user().reply().user("long " * 1_000_000).reply().write(projects)
    assert requests(run) == 2
    assert skipped(run) == {"row over 1 MiB": 1}


def test_a_row_past_the_nesting_limit_is_refused(run, projects):
    path = Log().user().reply().write(projects)
    path.write_text('{"type":"user","toolUseResult":' + "[" * 200_000 + "]" * 200_000 + "}\n" + path.read_text())
    assert requests(run) == 1
    assert skipped(run) == {"row nested too deeply": 1}


def test_an_unreadable_file_costs_no_other_file(run, projects):
    Log().user().reply().write(projects)
    unreadable = Log().write(projects)
    unreadable.unlink()
    unreadable.symlink_to("/proc/self/mem")  # even root cannot read its start
    if not unreadable.exists():
        pytest.skip("needs /proc")
    assert requests(run) == 1
    assert list(skipped(run)) == ["unreadable file (Input/output error)"]


def test_a_file_imported_while_it_grows_ends_as_if_read_whole(run, projects, home):
    def everything():
        return run.json("report", "--by", "request,owner,component,phase"), run.json("breaks"), run.json("servers")

    path = busy_log().write(projects)
    whole, expected = path.read_bytes(), everything()
    (home / "ctxbill.duckdb").unlink()
    for end in [*range(1000, len(whole), 2300), len(whole)]:
        path.write_bytes(whole[:end])
        run("import")
    assert everything() == expected
    assert skipped(run) == {}


def test_a_truncated_or_replaced_file_loses_nothing(run, projects):
    log = Log().user().reply().user().reply()
    path = log.write(projects)
    assert requests(run) == 2
    path.write_text("")
    assert requests(run) == 2
    Log(log.session).user().reply().write(projects)
    assert requests(run) == 3


def test_windows_paths_line_ends_and_byte_order_mark(run, projects):
    path = Log(cwd="C:\\Users\\dev\\shop\\.claude\\worktrees\\fix").user().reply().write(projects)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert [(row["project"], row["requests"]) for row in run.json("report", "--by", "project")] == [("shop", 1)]
    assert skipped(run) == {}


def test_a_clock_that_jumps_changes_no_owner(run, projects):
    def bill(jump):
        log = Log().user().call("mcp__db__rows", growth=9000).wait(jump).reply(growth=700).wait(-jump).user().reply()
        log.write(projects)
        return run.json("report", "--by", "owner,component", "--session", log.session)

    assert bill(-86400) == bill(0) == bill(86400)


@pytest.mark.parametrize("command", [[], ["report"], ["servers"], ["context"], ["breaks"], ["sessions"], ["doctor"]])
@pytest.mark.parametrize("format", ["table", "json", "csv"])
def test_terminal_escapes_in_names_stay_text(projects, command, format, run):
    name = "\x1b]0;owned\x07\x9b31m"
    log = Log(cwd=f"/work/{name}", model=name).user().call(f"mcp__{name}__t", growth=9000).wait(9000)
    log.reply(read=0).write(projects)
    assert not {"\x1b", "\x07", "\x9b"} & set(run(*command, "--format", format).output)


def test_formulas_in_names_stay_text_in_csv(run, projects):
    Log(gitBranch="=cmd()").user().reply().write(projects)
    assert run("report", "--by", "branch", "--format", "csv").stdout.splitlines()[1].startswith("'=cmd(),")


def test_no_conversation_text_is_stored(run, projects, home):
    log = Log().attach("hook_additional_context", hookName="Start", content=[MARKER]).user(f"{MARKER} please")
    log.call("Bash", MARKER, input={"command": f"{MARKER} --now"}).call("mcp__db__rows", MARKER, input={MARKER: MARKER})
    log.call("Skill", MARKER, input={"skill": "pdf", "args": MARKER}).call("Agent", input={"prompt": MARKER})
    log.user(f"<command-name>/{MARKER}</command-name>").user(MARKER, isMeta=True).reply(MARKER).write(projects)
    assert requests(run) == 5
    assert all(MARKER.encode() not in path.read_bytes() for path in home.rglob("*") if path.is_file())
    from ctxbill.options import open_store
    from ctxbill_warehouse.facts import load_session

    assert MARKER not in repr(load_session(open_store(), log.session).unpack())  # the file holds it compressed


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_import_is_completed_by_the_next(run, projects, home, stop):
    for _ in range(40):
        log = busy_log(40)
        log.write(projects)
        log.write(projects, f"{Log().session}.jsonl")
    for delay in (0, 0.3, 0.6, 1.0):
        with subprocess.Popen([*CTXBILL, "import"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            while process.poll() is None and not (home / "ctxbill.duckdb").exists():
                time.sleep(0.01)
            time.sleep(delay + 0.5 * (stop == signal.SIGINT))
            process.send_signal(stop)
            assert b"duckdb" not in process.stderr.read().lower() or stop == signal.SIGINT
    assert requests(run) == 40 * 41
    totals = "select (select sum(output_tokens) from ledger), (select sum(output_tokens) from requests)"
    assert list(run.json("sql", totals)[0].values()) == [40 * 41 * 20] * 2


def test_commands_at_once_all_succeed(projects):
    for _ in range(10):
        busy_log().write(projects)
    command = [*CTXBILL, "report", "--by", "client", "--format", "json"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert [json.loads(process.communicate()[0])[0]["requests"] for process in processes] == [130] * 3


def test_a_notebook_that_holds_the_store_only_delays_loading(run, projects, home, monkeypatch):
    monkeypatch.setattr(importer, "BRIEF_WAIT_SECONDS", 0.1)
    Log().user().reply().write(projects)
    assert requests(run) == 1
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1], read_only=True); print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", hold, home / "ctxbill.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as notebook:
        notebook.stdout.readline()
        Log().user().reply().write(projects)
        assert "without what is new" in run("report").stderr
        assert requests(run) == 1
    assert requests(run) == 2


@pytest.mark.parametrize(
    "damage", [lambda b: b"junk" * 9000, lambda b: b[:20_000], lambda b: b[:13_000] + bytes(len(b))]
)
def test_a_damaged_store_is_named_and_left_alone(run, projects, home, damage):
    busy_log().write(projects)
    run("import")
    path = home / "ctxbill.duckdb"
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert "is damaged" in run("report", code=1).stderr
    assert path.read_bytes() == damaged


def test_an_older_store_is_migrated_whole(run, projects, tmp_path, monkeypatch):
    log = busy_log().write(projects)
    before = run.json("report")
    log.unlink()
    (tmp_path / "next.sql").write_text("create table later as select count(*) as sessions from facts;")
    monkeypatch.setattr(store_module, "MIGRATIONS", [*store_module.MIGRATIONS, tmp_path / "next.sql"])
    assert run.json("report") == before
    assert run.json("sql", "from later") == [{"sessions": 1}]


def test_a_store_from_a_newer_version_is_refused(run, home):
    run("import")
    with duckdb.connect(home / "ctxbill.duckdb") as db:
        db.execute("update state set value = '999' where key = 'version'")
    assert "newer ctxbill" in run("report", code=1).stderr


def test_a_read_only_folder_still_answers(run, projects, home):
    Log().user().reply().write(projects)
    run("import")
    Log().user().reply().write(projects)
    done = in_private_mounts(f"mount --bind -o ro '{home}' '{home}' && ctxbill report --by client --format json")
    assert json.loads(done.stdout)[0]["requests"] == 1
    assert "without what is new" in done.stderr


@pytest.mark.parametrize("kilobytes", [8, 900])
def test_a_full_disk_is_named_and_loses_nothing(projects, home, kilobytes):
    for _ in range(30):
        busy_log(30).write(projects)
    done = in_private_mounts(
        f"mount -t tmpfs -o size={kilobytes}k none '{home}'; ctxbill import >&2; mount -o remount,size=99m '{home}';"
        "ctxbill report --by client --format json"
    )
    assert "No space left" in done.stderr
    assert "Traceback" not in done.stderr
    assert json.loads(done.stdout)[0]["requests"] == 30 * 31


def test_sql_can_neither_write_nor_reach_files(run, tmp_path):
    for statement in (
        "delete from facts",
        f"copy (select 1) to '{tmp_path}/out.csv'",
        f"from read_text('{__file__}')",
        "install httpfs",
        "set enable_external_access = true",
        "selec 1",
    ):
        assert "Error" in run("sql", statement, code=1).stderr
    assert os.listdir(tmp_path) == []
