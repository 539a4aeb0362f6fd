"""Spans and events that follow the GenAI conventions, in the spellings that released instrumentations use."""

import json
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Raw, Struct

from ctxbill_warehouse.models import identify
from ctxbill_warehouse.names import normalise_server
from ctxbill_warehouse.records import SUMMARY, Block, Event, Note, Prefix, Sighting, Source, bundle
from ctxbill_warehouse.telemetry.checks import MAX_NAME_CHARS
from ctxbill_warehouse.tokens import CHARS_PER_TOKEN

from ..claude.rows import Shape
from ..claude.toolbox import Toolbox
from ..claude.usage import variant_of
from .fragments import Fragments, label, made_up_id, sighted_request
from .prompts import Message, Part, describe_prompt, describe_reply
from .wire import Attributes, Sender

CLIENT = "genai"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_MODEL = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_OPERATION = ("gen_ai.operation.name", "llm.request.type", "openinference.span.kind")
_INFERENCE = ("", "chat", "generate_content", "text_completion", "completion", "LLM")
# The API's own spans for the parts of a call repeat the tokens of their parent, and counting tokens is free.
_REPEATS = ("anthropic.model_request", "anthropic.compaction", "count_tokens")
_SERVER_SPAN = 2
_MEDIA_CHARS = 3000
# Who is believed on which server has a tool. A name of the form mcp__server__tool needs none of these.
_UNKNOWN, _SERVICE, _ADDRESS, _MAPPED, _STATED = range(5)


class Operation(Struct, gc=False):
    """A span, or an event that stands for one."""

    sender: Sender
    attributes: Attributes
    name: str
    kind: int
    trace: str
    span: str
    started_at: float


def is_relevant(attributes: Attributes) -> bool:
    return any(key in attributes for key in (*_INPUT, "gen_ai.tool.name", "mcp.method.name"))


def read_operation(fragments: Fragments, operation: Operation) -> None:
    attributes, resource = operation.attributes, operation.sender.resource
    kind = attributes.name(*_OPERATION)
    is_tool = kind == "execute_tool" or attributes.text("mcp.method.name") == "tools/call"
    # An agent's span sums the usage of the calls inside it.
    is_call = kind in _INFERENCE and attributes.name(*_MODEL) and any(key in attributes for key in _INPUT)
    if not (is_tool or is_call) or any(word in operation.name for word in _REPEATS):
        return
    named = attributes.name("gen_ai.conversation.id", "session.id") or resource.name("session.id")
    session_id = named or operation.trace or attributes.name("gen_ai.response.id")
    if not session_id:
        raise ValueError("nothing names the conversation")
    toolbox = fragments.toolbox(session_id, CLIENT)
    if is_tool:
        _tool(toolbox, operation)
    else:
        _call(toolbox, operation, fragments)
    session = toolbox.session
    label(session, resource, attributes)
    if not session.folder and not is_tool and not resource.text("service.name").startswith("unknown_service"):
        session.folder = resource.name("service.name")


def _call(toolbox: Toolbox, operation: Operation, fragments: Fragments) -> None:
    attributes, session = operation.attributes, toolbox.session
    prompt, read, written = attributes.count(*_INPUT), attributes.count(*_READ), attributes.count(*_WRITE)
    if prompt < read + written:
        prompt += read + written
        fragments.skipped["input count that left out cached tokens (they were added)"] += 1
    write_1h = min(written, attributes.count("anthropic.usage.cache_creation.ephemeral_1h_input_tokens"))
    tokens = prompt, read, write_1h, written - write_1h, attributes.count(*_OUTPUT)
    response_id = attributes.name("gen_ai.response.id")
    # Gateways and local servers reuse short ids; one without a digit is a constant.
    shared_id = response_id if len(response_id) >= 20 else f"{response_id}:{prompt}:{read}"
    ids = (shared_id,) if any(map(str.isdigit, response_id)) else ()
    own_id = shared_id if ids else made_up_id(operation.trace, operation.span, operation.started_at, tokens)
    request_id = attributes.name("anthropic.request.id") or (response_id if ids else "")
    source = Source.OTLP_EVENT if operation.name == DETAILS_EVENT else Source.OTLP_SPAN
    request = sighted_request(own_id, request_id, attributes.name(*_MODEL), tokens, source)
    request.at = request.started_at = operation.started_at
    request.variant = variant_of(None, None, attributes.name("anthropic.response.service_tier"))
    if effort := attributes.name("gen_ai.request.reasoning.level"):
        request.settings = f"effort={effort}"
    if attributes.flag("gen_ai.conversation.compacted"):
        request.events = (Event("notice", detail="the conversation has been compacted"),)
    witness = f"{operation.sender.scope} {operation.kind}"
    seen = Sighting(request, witness, ids, home=session.id, trace=operation.trace)
    with suppress(AttributeError, TypeError, ValueError):  # content in a shape of the sender's own costs no usage
        _add_content(seen, attributes, toolbox)
    session.sightings.append(seen)
    if summarised := attributes.count("anthropic.usage.compaction.input_tokens"):
        tokens = summarised, 0, 0, 0, attributes.count("anthropic.usage.compaction.output_tokens")
        extra = sighted_request(f"{own_id}#compaction", request.request_id, request.model, tokens, source)
        extra.at = extra.started_at = request.at
        extra.side, extra.extra_pass, extra.reply = True, True, [Block(SUMMARY, 0)]
        session.sightings.append(Sighting(extra, witness, (extra.id,), "compaction", None, session.id, seen.trace))


def _add_content(seen: Sighting, attributes: Attributes, toolbox: Toolbox) -> None:
    messages = [_message(message) for message in attributes.content("gen_ai.input.messages") or ()]
    system = [_part(part).text for part in attributes.content("gen_ai.system_instructions") or ()]
    while messages and messages[0].role in ("system", "developer"):
        system += [part.text for part in messages.pop(0).parts]
    loaded = {name for message in messages for part in message.parts for name in part.loads}
    tools = [tool.get("function") or tool for tool in attributes.content("gen_ai.tool.definitions") or ()]
    seen.request.prefix = _prefix_key(toolbox, tools, system, loaded, seen.request.model)
    if messages:
        describe_prompt(seen, messages, toolbox)
    if replies := attributes.content("gen_ai.output.messages"):
        describe_reply(seen, [Message("assistant", _message(reply).parts) for reply in replies], toolbox)


def _prefix_key(toolbox: Toolbox, tools: list[Any], system: list[str], loaded: set[str], model_id: str) -> str:
    """A list of names says nothing of size, so it gives no prefix."""
    named = {str(tool.get("name") or tool.get("type"))[:MAX_NAME_CHARS]: tool for tool in tools}
    for name in named:
        toolbox.note_tool(name)
    definitions = [
        {
            "name": name,
            "description": tool.get("description") or "",
            "input_schema": schema,
            "defer_loading": bool(tool.get("defer_loading")) or name in loaded,
        }
        for name, tool in named.items()
        if (schema := tool.get("parameters", tool.get("input_schema"))) is not None
    ]
    if not definitions:
        return ""
    model, prefixes = identify(model_id), toolbox.session.prefixes
    key = toolbox.prefix_key(Shape([Raw(json.dumps(tool).encode()) for tool in definitions], "".join(system)), model)
    searches = loaded or any("toolsearch" in name.lower().replace("_", "") for name in named)
    listed = prefixes[key].tools
    if not searches or not listed or any("defer_loading" in tool for tool in tools):
        return key
    # Instrumentations drop `defer_loading`, so any of these may have cost nothing. Without counts they are
    # estimates, which give way to the reported input.
    density = CHARS_PER_TOKEN[model.family]
    guesses = [
        Block(part.item, round((part.counts or {})[model.family] * density), digest=part.digest)
        for part in listed.parts or ()
    ]
    prefixes[key + "?"] = Prefix(bundle(guesses), prefixes[key].system)
    return key + "?"


def _message(message: Any) -> Message:
    parts = message.get("parts") or [{"content": message.get("content") or ""}]
    return Message(str(message.get("role")), [_part(part) for part in parts])


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _part(part: Any) -> Part:
    kind, call_id = str(part.get("type")), str(part.get("id") or "")
    if kind.endswith("tool_call"):
        return Part("call", _as_text(part.get("arguments")), call_id, str(part.get("name") or ""))
    if kind.endswith("tool_call_response"):
        response = part.get("response", part.get("result"))
        if not isinstance(response, list) or not all(isinstance(one, dict) and "type" in one for one in response):
            return Part("result", _as_text(response), call_id)
        loads = tuple(str(one.get("tool_name") or "") for one in response if one["type"] == "tool_reference")
        media = _MEDIA_CHARS * sum(one["type"] == "image" for one in response)
        text = "".join(str(one.get("text") or one.get("content") or "") for one in response)
        return Part("result", text, call_id, media_chars=media, loads=tuple(filter(None, loads)))
    if kind in ("blob", "uri", "file"):
        return Part("text", "", media_chars=_MEDIA_CHARS)
    return Part("thinking" if kind == "reasoning" else "text", _as_text(part.get("content") or ""))


def _tool(toolbox: Toolbox, operation: Operation) -> None:
    """One call can be three spans: the application's, the MCP client's and the MCP server's."""
    attributes, notes = operation.attributes, toolbox.session.notes
    name = attributes.name("gen_ai.tool.name") or operation.name.partition(" ")[2][:MAX_NAME_CHARS] or "unknown"
    is_mcp, is_server = "mcp.method.name" in attributes, operation.kind == _SERVER_SPAN
    servers = {
        _STATED: attributes.name("mcp.server.name"),
        _ADDRESS: attributes.name("server.address") if is_mcp else "",
        _SERVICE: operation.sender.resource.name("service.name") if is_mcp and is_server else "",
        _UNKNOWN: "unknown" if is_mcp else "",
    }
    for rank, server in servers.items():
        if server and not server.startswith("unknown_service"):
            notes.append(Note("served", operation.started_at, name, detail=normalise_server(server), rank=rank))
    chars, call_chars = (
        len(attributes.text(key) or _as_text(attributes.content(key) or ""))
        for key in ("gen_ai.tool.call.result", "gen_ai.tool.call.arguments")
    )
    call_id, failed = attributes.name("gen_ai.tool.call.id"), "error.type" in attributes
    rank = 0 if is_server else 1 if is_mcp else 2
    notes.append(Note("tool", operation.started_at, name, chars, "", "", call_id, call_chars, failed, rank=rank))
    toolbox.note_tool(name)


def map_servers(fragments: Fragments) -> None:
    """Give tools with bare names the servers that the user's settings name."""
    for toolbox in fragments.toolboxes.values():
        session = toolbox.session
        if session.client == CLIENT and "" in session.servers:
            at = max(
                [*(seen.request.at for seen in session.sightings), *(note.at for note in session.notes)], default=0
            )
            session.notes += [
                Note("served", at, tool, detail=normalise_server(server), rank=_MAPPED)
                for server, patterns in fragments.servers.items()
                for tool in session.servers[""].tools
                if any(fnmatchcase(tool, pattern) for pattern in patterns)
            ]
