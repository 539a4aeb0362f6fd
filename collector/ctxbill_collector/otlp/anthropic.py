"""The bodies of Anthropic's Messages API, which Claude Code can write to a folder or put into its events."""

import re
from typing import Any

from msgspec import Struct, json

from ctxbill_warehouse.models import NEW_CLAUDE, identify
from ctxbill_warehouse.records import Sighting
from ctxbill_warehouse.telemetry.checks import MAX_NAME_CHARS

from ..claude.rows import Diagnostics, Usage, decode_shape
from ..claude.toolbox import Toolbox
from ..claude.usage import is_unique, token_classes, variant_of
from ..content import document_chars, image_chars
from ..programs import program_of
from .prompts import Message, Part, describe_prompt, describe_reply

_SESSION_ID = re.compile(r'session_(?:id":\s*")?([\w-]{1,64})')


class _Source(Struct):
    data: str = ""


class _Block(Struct):
    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    tool_name: str = ""
    content: "str | list[_Block] | dict[str, Any] | None" = None
    source: _Source | str | None = None


class _Message(Struct):
    role: str = "assistant"
    content: str | list[_Block] = ""

    def neutral(self) -> Message:
        blocks = [_Block("text", self.content)] if isinstance(self.content, str) else self.content
        return Message(self.role, [_part(block) for block in blocks])


class _Metadata(Struct):
    user_id: str = ""


class RequestBody(Struct):
    model: str
    messages: list[_Message]
    metadata: _Metadata | None = None

    @property
    def session_id(self) -> str:
        found = _SESSION_ID.search(self.metadata.user_id) if self.metadata else None
        return found[1] if found else ""


class ResponseBody(_Message, kw_only=True):
    id: str
    model: str
    usage: Usage
    diagnostics: Diagnostics | None = None


decode_request = json.Decoder(RequestBody).decode
decode_response = json.Decoder(ResponseBody).decode


def _media_chars(block: _Block) -> int:
    if not isinstance(block.source, _Source):
        return 0
    return image_chars(block.source.data, NEW_CLAUDE) if block.type == "image" else document_chars(block.source.data)


def _part(block: _Block) -> Part:
    if block.type.endswith("tool_use"):
        command = block.input.get("command") if block.name == "Bash" and isinstance(block.input, dict) else None
        program = program_of(command) if isinstance(command, str) else ""
        return Part("call", json.encode(block.input).decode(), block.id, block.name, program)
    if block.type.endswith("tool_result"):
        inner = block.content if isinstance(block.content, list) else [_Block("text", str(block.content or ""))]
        loads = tuple(part.tool_name for part in inner if part.type == "tool_reference")
        text, media = "".join(part.text for part in inner), sum(map(_media_chars, inner))
        return Part("result", text, block.tool_use_id, media_chars=media, loads=loads)
    if block.type.endswith("thinking"):
        return Part("thinking", max(block.thinking, block.signature, key=len))
    return Part("text", block.text, media_chars=_media_chars(block))


def add_request(seen: Sighting, body: RequestBody, raw: bytes | str, toolbox: Toolbox) -> None:
    shape = decode_shape(raw)
    seen.request.prefix = toolbox.prefix_key(shape, identify(body.model))
    describe_prompt(seen, [message.neutral() for message in body.messages], toolbox)


def add_response(seen: Sighting, body: ResponseBody, toolbox: Toolbox) -> None:
    request, usage = seen.request, body.usage
    request.model = body.model[:MAX_NAME_CHARS]
    request.prompt, request.read, request.write_1h, request.write_5m, request.output = token_classes(usage)
    request.variant = variant_of(usage.speed, usage.inference_geo, usage.service_tier)
    request.web_searches = (usage.server_tool_use and usage.server_tool_use.web_search_requests) or 0
    if body.diagnostics and body.diagnostics.cache_miss_reason:
        request.miss_reason = body.diagnostics.cache_miss_reason.type[:40]
    if is_unique(body.id):
        request.id = body.id[:MAX_NAME_CHARS]
        seen.ids += (request.id,)
    describe_reply(seen, [body.neutral()], toolbox)
