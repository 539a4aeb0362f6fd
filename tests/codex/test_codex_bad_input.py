"""Damaged rollouts cost only the damaged rows, and no text leaves the reader."""

import copy
import json
import tracemalloc

import pytest
import zstandard
from codex_bill import COUNTER, codex_home, save, totals
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack
from rollout_builder import Rollout, message, namespace, spawned_by

from ctxbill_collector.codex.rollouts import read_session
from ctxbill_warehouse.catalog import Catalog
from ctxbill_warehouse.derive import sized_chains
from ctxbill_warehouse.pieces import tokens_in
from ctxbill_warehouse.records import Session
from ctxbill_warehouse.sizing import prompt_of

MARKER = "zanzibarquux"


def everything(records=True, word="word"):
    """A rollout with every kind of row, and `word` in every free text."""
    git = {"branch": "main", "repository_url": f"https://{word}@example.com/acme/shop.git"}
    rollout = Rollout(records=records, base_instructions={"text": word}, git=git).declare("mcp__mail__send")
    rollout.listing(f"- mcp__docs: {word}", f"- {word}")
    rollout.tell("user", f"# AGENTS.md instructions for {word}\n### Available skills\n- {word}: {word}\n")
    rollout.tell("developer", f"\n### Available skills\n- deploy: {word} (file: {word}/SKILL.md)\n")
    rollout.event("thread_settings_applied", thread_settings={"service_tier": "priority"}).user(word)
    rollout.call("exec_command", word, cmd=f"{word} {word}/SKILL.md").search(namespace("mcp__docs", "read"))
    rollout.call("read", word, "mcp__docs", "docs", path=word).call("read_mcp_resource", word, server=None)
    rollout.ask("read_mcp_resource", server=word).usage().output(word)
    source = (
        f'ALL_TOOLS; tools.{word}(); tools.mcp__{word}__x(); tools.mcp__docs__{word}(); tools.mcp__mail__send("{word}")'
    )
    rollout.script(source, [word, f"mcp__{word}__x"], [("mail", "send", word), ("docs", "read", word)])
    rollout.event("mcp_tool_call_end", call_id="x", invocation={"server": "docs", "tool": "read"}, result={"Err": word})
    rollout.item({"type": "web_search_call", "action": {"query": word}}, 8000).answer(word, reasoning=9)
    rollout.item({"type": "agent_message", "content": [{"text": word}]}).user(word).answer(word)
    rollout.event("thread_rolled_back", num_turns=1).user(word).answer(word)
    return rollout.compact(message("user", word), summary=word).answer(word)


def read(path, data):
    path.write_bytes(data)
    return read_session("thread", [str(path)], COUNTER)


def usage_of(reading):
    return [(r.id, r.prompt, r.read, r.output) for session in reading.sessions for r in session.requests]


def places(value, path=()):
    yield path
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from places(child, (*path, key))


WHOLE = {records: everything(records) for records in (True, False)}
PLAIN = st.sampled_from(
    [None, True, -1, 0, 10**9, 2**70, 1.5, "", "\ud800", "mcp__", "exec", "9999-12-31T23:59:59-23:00"]
)
JUNK = st.recursive(
    PLAIN | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text", "cmd"]), inner),
    max_leaves=3,
)


@given(data=st.data(), records=st.booleans(), is_child=st.booleans())
def test_any_value_in_any_field_gives_prompts_that_add_up(tmp_path, data, records, is_child):
    whole = WHOLE[records]
    rows = copy.deepcopy((whole.copy(source=spawned_by(whole)).user().answer() if is_child else whole).rows)
    for _ in range(12):
        row = rows[data.draw(st.integers(0, len(rows) - 1))]
        *path, key = data.draw(st.sampled_from(list(places(row))[1:]))
        for step in path:
            row = row[step]
        row[key] = data.draw(JUNK)
    reading = read(tmp_path / "rollout.jsonl", "\n".join(map(json.dumps, rows)).encode())
    for session in msgpack.decode(msgpack.encode(reading.sessions), type=list[Session]):
        for _, turns in sized_chains(session, Catalog()):
            for turn in turns:
                prompt = prompt_of(turns, turn.index)
                assert (tokens_in(prompt), tokens_in(turn.reply)) == (turn.request.prompt, turn.request.output)
                assert min(turn.request.plain, *(piece.tokens for piece in prompt)) >= 0


@given(data=st.data(), records=st.booleans())
def test_a_cut_row_is_counted_and_costs_no_other(tmp_path, data, records):
    lines = WHOLE[records].text().encode().splitlines()
    whole = usage_of(read(tmp_path / "rollout.jsonl", b"\n".join(lines)))
    victim = data.draw(st.sampled_from(lines))
    lines.insert(data.draw(st.integers(0, len(lines) - 1)), victim[: data.draw(st.integers(1, len(victim) - 1))])
    reading = read(tmp_path / "rollout.jsonl", b"\n".join(lines))
    assert (usage_of(reading), reading.skipped) == (whole, {"malformed row": 1})


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\n\n").rstrip(),
        lambda text: text.replace("word", "\\ud83d"),
        lambda text: "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in text.splitlines()),
        lambda text: text + '{"type":"novel"}\n{"type":"event_msg","payload":{"type":"novel","item":1}}\n',
    ],
    ids=["CRLF", "BOM", "blank lines", "half a character", "sorted keys", "unknown rows"],
)
def test_the_same_rollout_saved_another_way(tmp_path, change):
    text = WHOLE[True].text()
    clean, changed = (read(tmp_path / "rollout.jsonl", form.encode()) for form in (text, change(text)))
    assert (usage_of(changed), changed.skipped) == (usage_of(clean), {})


def test_compressed_files_that_are_damaged_or_in_several_frames(tmp_path):
    path, lines = tmp_path / "rollout.jsonl.zst", WHOLE[True].text().encode().splitlines(keepends=True)
    frames = b"".join(map(zstandard.compress, lines))
    assert len(usage_of(read(path, frames))) == len(usage_of(read(tmp_path / "plain.jsonl", b"".join(lines)))) == 11
    assert read(path, b"not compressed").skipped == {"damaged compressed file": 1}
    damaged_later = read(path, frames + zstandard.compress(b"\n" * 20_000) + b"not compressed")
    assert (len(usage_of(damaged_later)), damaged_later.skipped) == (11, {"damaged compressed file": 1})
    assert read(path, zstandard.compress(b"".join(lines))[:-9]).skipped == {"damaged compressed file": 1}


def test_a_config_that_cannot_be_read_is_ignored(run):
    (codex_home() / "config.toml").write_text("[mcp_servers")
    save(Rollout().user().answer())
    assert totals(run)[0] == 1


@pytest.mark.parametrize("records", [True, False])
def test_no_text_leaves_the_reader(run, home, records):
    (path,) = save(everything(records, MARKER))
    assert MARKER.encode() not in msgpack.encode(read_session("thread", [str(path)], COUNTER))
    assert totals(run)[0] == 11
    assert not any(MARKER.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_memory_does_not_grow_with_the_text():
    rollout = Rollout().user()
    for _ in range(300):
        rollout.call("read", "x" * 99_000, "mcp__docs", "docs")
    (path,) = save(rollout)
    tracemalloc.start()
    reading = read_session(rollout.id, [str(path)], COUNTER)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(usage_of(reading)) == 300
    assert peak < path.stat().st_size / 10
