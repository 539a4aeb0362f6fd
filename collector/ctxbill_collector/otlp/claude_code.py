"""Claude Code's events, spans and metrics."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct, json

from ctxbill_warehouse.names import full_tool_name, normalise_server
from ctxbill_warehouse.records import MAIN_CHAIN, Note, Origin, Session, Sighting, Source, digest_of
from ctxbill_warehouse.telemetry.assembly import SEARCH_TOOL
from ctxbill_warehouse.telemetry.checks import MAX_NAME_CHARS
from ctxbill_warehouse.telemetry.tools import REDACTED_TOOL

from ..claude.toolbox import Toolbox
from ..claude.usage import is_unique, variant_of
from ..programs import program_of
from . import anthropic
from .fragments import Event, Fragments, label, made_up_id, sighted_request
from .wire import Attributes, Metric, Sender, Span, seconds_of

CLIENT = "claude-code"
PREFIX = "claude_code."

_ORIGINS: dict[str, Origin] = {
    "local": "local",
    "project": "project",
    "user": "user",
    "claudeai": "connector",
    "enterprise": "managed",
    "managed": "managed",
}
_TOKEN_CLASSES = {"input": "input", "output": "output", "cacheRead": "cache_read", "cacheCreation": "cache_write"}
_SELECTED = re.compile(r'\{"query":\s*"select:([^"]*)"')
_MCP_TOOL = re.compile(r"mcp__[\w-]{1,100}__[\w-]{1,100}")
_EVENT_RANK, _SPAN_RANK = 2, 1


def toolbox_for(fragments: Fragments, sender: Sender, attributes: Attributes) -> Toolbox:
    # The session id can be switched off. A prompt is then the longest run of requests that is known to belong together.
    session_id = attributes.name("session.id") or sender.resource.name("session.id")
    return fragments.toolbox(session_id or attributes.name("prompt.id", "request_id") or "unknown", CLIENT)


def place(seen: Sighting, query_source: str, agent_id: str = "") -> None:
    """Say which chain a request is in, as far as the client tells."""
    seen.request.chain = agent_id
    if query_source.startswith(("agent:", "agent.")):
        seen.agent = query_source.split(query_source[5], 2)[-1]
    elif query_source.startswith(("repl_main_thread", "sdk", "main")):
        seen.request.chain = agent_id or MAIN_CHAIN
    elif query_source:
        seen.agent, seen.request.side = query_source, True


def _sighting(event: Event, source: Source) -> Sighting:
    attributes, session = event.attributes, event.toolbox.session
    read, written = attributes.count("cache_read_tokens"), attributes.count("cache_creation_tokens")
    write_1h = min(written, attributes.count("cache_creation_1h_tokens"))
    assumed = "cache_creation_1h_tokens" not in attributes and attributes.text("cache_ttl") == "1h"
    write_1h = written if assumed else write_1h
    prompt = attributes.count("input_tokens") + read + written
    tokens = prompt, read, write_1h, written - write_1h, attributes.count("output_tokens")
    request_id, message_id = attributes.name("request_id"), attributes.name("gen_ai.response.id")
    message_id = message_id if is_unique(message_id) else ""
    ids = tuple(filter(None, (request_id, message_id)))
    own_id = message_id or request_id or made_up_id(session.id, event.at, tokens, attributes.count("event.sequence"))
    request = sighted_request(own_id, request_id, attributes.name("gen_ai.response.model", "model"), tokens, source)
    request.started_at = max(0, event.at - attributes.count("duration_ms") / 1000)
    request.at = min(event.at, request.started_at + attributes.count("ttft_ms", "duration_ms") / 1000)
    request.variant = variant_of(attributes.name("speed"), None, None)
    request.version = event.sender.resource.name("service.version")
    request.miss_reason = attributes.name("cache_miss_cause")
    if effort := attributes.name("effort"):
        request.settings = f"effort={effort}"
    seen = Sighting(request, "event" if source == Source.OTLP_EVENT else "span", ids, assumed_lifetime=assumed)
    place(seen, attributes.name("query_source", "query_source_safe"), attributes.name("agent_id"))
    if not session.sightings:
        label(session, event.sender.resource, attributes)
    return seen


def _api_request(event: Event) -> None:
    event.toolbox.session.sightings.append(_sighting(event, Source.OTLP_EVENT))


def _body(event: Event) -> None:
    """Only a body inside the event is read. One that names a file is not: the sender must not choose what is opened."""
    attributes, toolbox = event.attributes, event.toolbox
    text, request_id = attributes.text("body"), attributes.name("request_id")
    ids = tuple(filter(None, (request_id, attributes.name("request_body_id"))))
    if not text or not ids:
        return
    request = sighted_request("", ids[0], attributes.name("model"), (0, 0, 0, 0, 0), Source.RAW_BODY)
    request.at = request.started_at = event.at
    seen = Sighting(request, "inline response" if request_id else "inline request", ids)
    place(seen, attributes.name("query_source"), attributes.name("agent_id"))
    with suppress(ValueError):  # the client cuts a long body short
        if request_id:
            anthropic.add_response(seen, anthropic.decode_response(text), toolbox)
        else:
            anthropic.add_request(seen, anthropic.decode_request(text), text, toolbox)
        toolbox.session.sightings.append(seen)


def _tool(event: Event, rank: int = _EVENT_RANK) -> None:
    attributes = event.attributes
    name, program = attributes.name("tool_name"), ""
    parameters: Any = attributes.content("tool_parameters") if name in ("mcp_tool", "Bash") else None
    parameters = parameters if isinstance(parameters, dict) else {}
    if name == "mcp_tool":
        server, tool = parameters.get("mcp_server_name"), parameters.get("mcp_tool_name")
        name = full_tool_name(normalise_server(str(server)), str(tool)) if server and tool else REDACTED_TOOL
    elif command := parameters.get("full_command") or parameters.get("bash_command") or attributes.text("bash_argv0"):
        program = program_of(str(command))
    selected = _SELECTED.match(attributes.text("tool_input")) if name == SEARCH_TOOL else None
    note = Note(
        "tool",
        max(0, event.at - attributes.count("duration_ms") / 1000),
        name[:MAX_NAME_CHARS] or "unknown",
        attributes.count("tool_result_size_bytes"),
        attributes.name("agent_id"),
        attributes.name("request_id"),
        attributes.name("tool_use_id"),
        attributes.count("tool_input_size_bytes"),
        not attributes.flag("success", default=True),
        program,
        tuple(filter(_MCP_TOOL.fullmatch, map(str.strip, selected[1].split(",")))) if selected else (),
        rank,
    )
    event.toolbox.session.notes.append(note)


def _prompt(event: Event) -> None:
    event.toolbox.session.notes.append(Note("prompt", event.at, chars=event.attributes.count("prompt_length")))


def _reply(event: Event) -> None:
    chars, request_id = event.attributes.count("response_length"), event.attributes.name("request_id")
    event.toolbox.session.notes.append(Note("reply", event.at, chars=chars, request_id=request_id))


def _compaction(event: Event) -> None:
    attributes = event.attributes
    if attributes.flag("success", default=True):
        detail = "automatically" if attributes.text("trigger") == "auto" else "on request"
        event.toolbox.session.notes.append(
            Note("compaction", event.at, chain=attributes.name("agent_id"), detail=detail)
        )


def _connection(event: Event) -> None:
    attributes, toolbox = event.attributes, event.toolbox
    name, status = attributes.name("server_name"), attributes.text("status")
    if name and status in ("connected", "disconnected"):
        key = toolbox.note_server(name)
        server = toolbox.server(key)
        server.origin = server.origin or _ORIGINS.get(attributes.text("server_scope"), "")
        toolbox.session.notes.append(Note("connected" if status == "connected" else "disconnected", event.at, key))


EVENTS: dict[str, Callable[[Event], None]] = {
    "api_request": _api_request,
    "api_request_body": _body,
    "api_response_body": _body,
    "assistant_response": _reply,
    "compaction": _compaction,
    "mcp_server_connection": _connection,
    "tool_result": _tool,
    "user_prompt": _prompt,
}


def read_span(fragments: Fragments, sender: Sender, span: Span) -> None:
    kind = span.name.removeprefix(PREFIX)
    if kind not in ("llm_request", "tool"):
        return
    attributes = Attributes(span.attributes)
    event = Event(toolbox_for(fragments, sender, attributes), sender, attributes, seconds_of(span.end_time_unix_nano))
    if kind == "tool":
        _tool(event, _SPAN_RANK)
    elif "input_tokens" in attributes:  # a failed attempt has no usage
        event.toolbox.session.sightings.append(_sighting(event, Source.OTLP_SPAN))
        _note_tools(event.toolbox, _tool_names(attributes.text("gen_ai.tool.definitions")))


class _Listed(Struct):
    name: str = ""
    anthropic_mcp_server_name: str = ""


@lru_cache(maxsize=64)
def _tool_names(definitions: str) -> dict[str, list[str]]:
    """Each server's tools. A span lists those that the request held, by name only."""
    servers: dict[str, list[str]] = {}
    with suppress(ValueError):
        for tool in json.decode(definitions, type=list[_Listed]):
            key = normalise_server(tool.anthropic_mcp_server_name[:MAX_NAME_CHARS])
            servers.setdefault(key, []).append(tool.name[:MAX_NAME_CHARS])
    return servers


def _note_tools(toolbox: Toolbox, servers: dict[str, list[str]]) -> None:
    searches = SEARCH_TOOL in servers.get("", ())
    for key, tools in servers.items():
        toolbox.note_tools(key, tools)
        if key and not searches:
            toolbox.server(key).loading = "preloaded"


def read_metric(fragments: Fragments, sender: Sender, metric: Metric) -> None:
    """A series restarts with each delta and grows while cumulative, so its largest value is right for both."""
    if metric.name != PREFIX + "token.usage" or not metric.sum:
        return
    for point in metric.sum.data_points:
        attributes, tokens = Attributes(point.attributes), point.as_int or point.as_double
        if attributes.text("type") in _TOKEN_CLASSES and "session.id" in attributes and 0 < tokens < 2**53:
            series = [(key, attributes.text(key)) for key in sorted(attributes.values)]
            digest = digest_of(repr((series, point.start_time_unix_nano)).encode())
            _meter(toolbox_for(fragments, sender, attributes).session, attributes.text("type"), digest, int(tokens))


def _meter(session: Session, kind: str, series: str, tokens: int) -> None:
    key = f"{_TOKEN_CLASSES[kind]} {series}"
    session.metered[key] = max(tokens, session.metered.get(key, 0))
