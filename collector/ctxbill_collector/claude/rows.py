"""The rows of a transcript. Content is `Raw` where it is only measured; fields that are not named are skipped."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct, field
from msgspec.json import Decoder

from ctxbill_warehouse.records import MAX_TOKENS

Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
NOTHING = Raw()
ABSENT = "absent"  # no `parentUuid` at all, as against a null one, which starts a history


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: Count | None = 0
    ephemeral_5m_input_tokens: Count | None = 0


class ServerToolUse(Struct, gc=False):
    web_search_requests: Count | None = 0


class OutputDetails(Struct, gc=False):
    thinking_tokens: Count | None = 0


class Usage(Struct, gc=False):
    input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = 0
    cache_creation: CacheCreation | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerToolUse | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: list[Raw] | None = None
    type: str | None = None  # these two only on an iteration
    model: str | None = None


class MediaSource(Struct, gc=False):
    data: str = ""


class Part(Struct, gc=False):
    """A content block of a message, or of a tool result."""

    type: str = ""
    text: Raw = NOTHING
    thinking: Raw = NOTHING
    signature: Raw = NOTHING
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    content: Raw = NOTHING
    is_error: bool | None = False
    tool_name: str = ""
    source: MediaSource | str | None = None
    data: Raw = NOTHING


class MissReason(Struct, gc=False):
    type: str = ""


class Diagnostics(Struct, gc=False):
    cache_miss_reason: MissReason | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Part] | None = None
    usage: Usage | None = None
    stop_reason: str | None = None
    diagnostics: Diagnostics | None = None


class SystemBlock(Struct, gc=False):
    text: Raw = NOTHING


class Shape(Struct, gc=False):
    """The tools and system prompt of a request."""

    tools: list[Raw] = []
    system: list[SystemBlock] | str = []


class Progress(Struct, gc=False, rename="camel"):
    message: Raw = NOTHING  # a subagent's row, or a text
    agent_id: str | None = None


class Row(Struct, gc=False, rename="camel"):
    """The common fields stand in the order in which they are logged, which decodes fastest."""

    parent_uuid: str | None = ABSENT
    is_sidechain: bool | None = False
    message: Message | str | None = None
    request_id: str | None = None
    type: str = ""
    data: Progress | None = None
    parent_tool_use_id: str | None = field(default=None, name="parentToolUseID")
    uuid: str | None = None
    timestamp: datetime | None = None
    tool_use_result: Raw = NOTHING
    cwd: str | None = None
    session_id: str | None = None
    version: str | int | None = None
    git_branch: str | None = None
    attachment: Raw = NOTHING
    agent_id: str | None = None
    is_meta: bool | None = False
    is_compact_summary: bool | None = False
    source_tool_use_id: str | None = field(default=None, name="sourceToolUseID")
    permission_mode: str | None = None
    effort: str | int | None = None
    attribution_skill: str | None = None
    attribution_agent: str | None = None
    attribution_mcp_server: str | None = None
    forked_from: Raw = NOTHING
    request_session_id: str | None = None
    request_ref: str | None = None
    rendered: Raw = NOTHING
    subtype: str | None = None
    compact_metadata: Raw = NOTHING
    context_usage: Raw = NOTHING
    total_cost_usd: Annotated[float, Meta(le=1e9)] | None = field(default=None, name="totalCostUSD")
    # The request log.
    id: str | int | None = None
    shape_hash: str = ""
    shape: Shape | None = None
    params: Raw = NOTHING
    base: str | None = None
    keep: int = 0
    tail: tuple[str, ...] = ()
    hash: str | None = None
    provider: str | None = None
    credential: str | None = None


class Arguments(Struct, gc=False):
    """The few arguments that name something: a program, a skill, a kind of subagent or a server."""

    command: str | None = None
    skill: str | None = None
    subagent_type: str | None = None
    server: str | None = None


class Delegation(Struct, gc=False, rename="camel"):
    """A subagent's `.meta.json`, or the result of the call that started it."""

    agent_id: str = ""
    agent_type: str = ""
    tool_use_id: str = ""


decode_rows = Decoder(Row).decode_lines
decode_row = Decoder(Row).decode
decode_parts = Decoder(list[Part]).decode
decode_shape = Decoder(Shape).decode
decode_usage = Decoder(Usage).decode
decode_arguments = Decoder(Arguments).decode
decode_delegation = Decoder(Delegation).decode

# Rows that hold nothing that was sent or billed.
BOOKKEEPING = frozenset(
    {
        *("agent-color", "agent-name", "agent-setting", "ai-title"),
        *("atis-latch", "attribution-snapshot", "bridge-session", "call-started", "custom-title"),
        *("file-history-snapshot", "frame-link", "last-prompt", "mode", "permission-mode", "pr-link"),
        *("queue-operation", "summary", "tag", "tools-used", "worktree-state"),
    }
)
