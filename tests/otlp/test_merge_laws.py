"""Merging is a union, and assembling depends only on what was merged."""

import csv
from functools import reduce

from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from ctxbill_warehouse.catalog import Catalog
from ctxbill_warehouse.derive import Deriver
from ctxbill_warehouse.merge import assemble, merge_sessions
from ctxbill_warehouse.records import Block, History, Item, Note, Prefix, Request, Server, Session, Sighting, bundle
from ctxbill_warehouse.telemetry.checks import check_session


def one_of(*choices):
    return st.sampled_from(choices)


ids, small = one_of("a", "b", "c", "d"), one_of(0, 1, 40, 3000)
items = st.builds(Item, one_of("mcp:x", "builtin:t", "user"), one_of("call", "result", "definition"), one_of("", "t"))
plain_blocks = st.builds(Block, items, small, one_of(None, {"claude-3": 7}, {"claude-3": 0}))
bundles = st.lists(plain_blocks, min_size=1, max_size=2).map(bundle)
blocks = st.lists(plain_blocks | bundles, max_size=2)


@st.composite
def requests(draw, sources, chains):
    plain, read, write_1h, write_5m, output, at = (draw(small) for _ in range(6))
    return Request(
        *(draw(ids), draw(ids), draw(chains), draw(one_of(None, "", "a", "b")), at, draw(small)),
        *(draw(one_of("claude-opus-4-6", "claude-opus-5", "gpt-5.5")), draw(one_of("", "fast"))),
        *(plain + read + write_1h + write_5m, read, write_1h, write_5m, output, draw(blocks), draw(blocks)),
        sources=draw(sources),
        prefix=draw(one_of("", "p")),
        **{flag: draw(st.booleans()) for flag in ("placeholder", "side", "inherits", "drops_reply", "extra_pass")},
    )


sightings = st.builds(
    Sighting,
    requests(one_of(1, 2, 16), one_of("", "main", "sub")),
    one_of("event", "span"),
    st.lists(ids, max_size=2).map(tuple),
    one_of("", "compact", "Explore"),
    st.none() | st.builds(History, ids, small, ids, small, blocks),
    one_of("", "s", "other"),
)
notes = st.builds(
    Note,
    one_of("tool", "prompt", "reply", "compaction", "connected", "served"),
    small,
    one_of("t", "ToolSearch", "mcp__x__t", "mcp__unnamed__unnamed"),
    small,
    one_of("", "sub"),
    one_of("", "a"),
    one_of("", "call"),
    detail=one_of("", "x"),
    rank=one_of(0, 1),
    scripted=st.booleans(),
)
sessions = st.builds(
    Session,
    st.just("s"),
    one_of("", "claude-code"),
    st.lists(requests(one_of(4, 8), one_of("main", "sub")), max_size=3, unique_by=lambda request: request.id),
    st.dictionaries(st.just("p"), st.builds(Prefix, st.none() | bundles, st.just([]))),
    st.dictionaries(one_of("", "x"), st.builds(Server, ids, tools=st.dictionaries(one_of("t", "u"), ids))),
    folder=one_of("", "app", "/work/app"),
    user=one_of("", "ann", "f" * 64),
    sightings=st.lists(sightings, max_size=4),
    notes=st.lists(notes, max_size=4),
    metered=st.dictionaries(ids, small),
)


def merged(*parts):
    session = merge_sessions([*parts, Session("s", "")])
    return structs.replace(
        session, sightings=sorted(session.sightings, key=repr), notes=sorted(session.notes, key=repr)
    )


@given(sessions, sessions, sessions)
def test_order_grouping_and_repeats_change_nothing(a, b, c):
    whole = merged(a, b, c)
    assert merged(merged(c, a), b) == merged(a, merged(b, c)) == whole
    assert merged(whole, b, whole) == whole


@given(st.lists(sessions, min_size=2, max_size=3))
def test_assembling_ignores_the_order_of_arrival_and_leaves_the_facts_alone(parts):
    forwards, backwards = (reduce(lambda a, b: merge_sessions([a, b]), order) for order in (parts, parts[::-1]))
    before = repr(forwards)
    assert assemble(forwards).requests == assemble(backwards).requests
    assert repr(forwards) == before


@given(st.lists(sessions, min_size=2, max_size=3))
def test_whatever_passes_the_checks_can_be_billed(parts):
    session = merge_sessions(parts)
    check_session(session)
    deriver = Deriver(Catalog())
    deriver.add(session)
    billed = list(csv.reader(deriver.finish().get("request_rows", b"").decode().splitlines()))
    assert len({row[1] for row in billed}) == len(billed) >= len(session.requests)
