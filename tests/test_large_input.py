"""Inputs at and past the limits, each in a process of its own so that its memory can be read."""

import json
import subprocess
import sys
from itertools import pairwise

import pytest

from builders import Log, tool
from server_configs import listed, save
from surroundings import THOROUGH

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's memory figures")

MEASURED = """
import resource, subprocess, sys
code = subprocess.run([sys.executable, "-m", "ctxbill", *sys.argv[1:]], timeout=300).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10, file=sys.stderr)
sys.exit(code)
"""


def capped(*arguments, code=0, most_mb=1000):
    done = subprocess.run([sys.executable, "-c", MEASURED, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert int(done.stderr.split()[-1]) < most_mb
    return done


def requests():
    return sum(row["requests"] for row in json.loads(capped("report", "--by", "client", "--format", "json").stdout))


@pytest.mark.skipif(not THOROUGH, reason="writes 2 GB")
def test_one_file_of_2_gb_takes_under_1_gb(projects):
    """With 13 kB a request, as in real logs, and with the fields that a reader keeps undecoded."""
    log, count = Log().user(), 0
    nested = {"type": "user", "message": {"content": [{"type": "text", "text": "Go on."}]}}
    path = log.write(projects)
    with path.open("a") as file:
        while file.tell() < 2 << 30:
            log.rows.clear()
            for _ in range(500):
                log.call("Read", "word " * 2400, growth=300).attach("todo_reminder", content="word " * 100)
                log.rows[-3]["message"]["usage"]["iterations"] = [{"type": "message"}]
                log.parent = log.attach("hook_success").rows[-1]["parentUuid"]  # no request follows from it
                log.row("progress", data={"agentId": "a", "message": nested})
            file.write(log.compact().text())
            count += 500
    assert requests() == count
    path.unlink()


def test_a_line_past_the_limit_is_skipped_in_bounded_memory(projects):
    path = Log().user().reply().write(projects)
    with path.open("r+b") as file:
        file.seek(1 << 30)  # a hole, which takes no room on disk
        file.write(b"\n" + Log().user().reply().text().encode())
    assert "row over 128 MiB" in capped("import").stderr
    assert requests() == 2


def test_a_session_of_20000_requests(projects):
    log = Log().record([tool("mcp__docs__find")]).user()
    for _ in range(20_000):
        log.call("mcp__docs__find", growth=10)
    log.write(projects)
    assert requests() == 20_000
    assert sum(row["tokens"] for row in json.loads(capped("context", "--format", "json").stdout)) == log.cached


def test_a_history_of_150000_steps_with_no_compaction(projects):
    """Rows, recorded requests and sized requests are each a linked list, which must be freed without recursion."""
    log = Log().record([])
    for _ in range(150_000):
        log.reply(growth=1, output=1)
    sent = [row for row in log.rows if row["type"] == "api-request"]
    for earlier, later in pairwise(sent):
        later["base"] = earlier["id"]
    log.rows += [{"type": "user", "message": {"content": "Go on."}}] * 150_000
    log.write(projects)
    assert requests() == 150_000
    assert capped("context").stdout


def test_100_servers_with_10000_tools(projects):
    tools = [tool(f"mcp__s{server}__t{number}") for server in range(100) for number in range(100)]
    Log().record(tools).user().reply(growth=900_000).write(projects)
    assert len(json.loads(capped("servers", "--format", "json").stdout)) == 100


@pytest.mark.parametrize(
    ("listing", "cause"),
    [
        (lambda: {"tools": [listed(f"t{number}") for number in range(5001)]}, "5,000"),
        (lambda: {"tools": [listed("wordy", "word " * 2_000_000)]}, "8 M"),
        (
            lambda: '{"tools": [{"name": "deep", "inputSchema": ' + '{"a":' * 100_000 + "1" + "}" * 100_001 + "]}",
            "nest",
        ),
    ],
    ids=["tools", "bytes", "nesting"],
)
def test_a_tool_list_past_a_limit_is_refused(tmp_path, listing, cause):
    assert cause in capped("catalog", "add", "big", save(tmp_path / "list.json", listing()), code=1, most_mb=300).stderr
