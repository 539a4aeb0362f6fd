"""The rows of a rollout, with only the fields that are used. Text that is only measured stays raw."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, ValidationError, field, json

from ctxbill_warehouse.records import MAX_TOKENS

NOTHING = Raw()
Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]


class Usage(Struct, gc=False):
    input_tokens: Tokens = 0  # includes both cache fields
    cached_input_tokens: Tokens | None = 0
    cache_write_input_tokens: Tokens | None = 0
    output_tokens: Tokens = 0  # includes reasoning
    reasoning_output_tokens: Tokens | None = 0


class Totals(Struct, gc=False):
    """A thread's running `Usage`, which has no upper limit."""

    input_tokens: int = 0
    cached_input_tokens: int | None = 0
    cache_write_input_tokens: int | None = 0
    output_tokens: int = 0
    reasoning_output_tokens: int | None = 0


class Counters(Struct, gc=False):
    total: Totals | None = field(default=None, name="total_token_usage")
    last: Usage | None = field(default=None, name="last_token_usage")


class RateLimits(Struct, gc=False):
    primary: Raw = NOTHING
    plan_type: str | None = None


class Activity(Struct, gc=False):
    """Something that the client did, as opposed to what the model saw of it."""

    type: str = ""
    id: str | None = None
    server: str | None = None
    tool: str | None = None
    status: Any = None
    result: Raw = NOTHING
    command: list[str] | str | None = None
    aggregated_output: Raw = NOTHING
    agent_thread_id: str | None = None
    kind: Any = None


class Settings(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None


class Happening(Struct, gc=False):
    type: str = ""
    info: Counters | None = None
    rate_limits: RateLimits | None = None
    turn_id: str | None = None
    call_id: str | None = None
    item: Activity | None = None
    invocation: Activity | None = None
    result: Raw = NOTHING
    thread_settings: Settings | None = None
    new_thread_id: str | None = None
    num_turns: int = 0


class Labels(Struct, gc=False):
    content_item_kinds: list[str] | None = None


class Entry(Struct, gc=False):
    """One item of the history that the model sees."""

    type: str = ""
    name: str | None = None
    arguments: str | dict[str, Any] | None = None
    call_id: str | None = None
    output: Raw = NOTHING
    role: str = ""
    content: Raw = NOTHING
    namespace: str | None = None
    input: Raw = NOTHING
    action: Raw = NOTHING
    tools: Raw = NOTHING
    encrypted_content: Raw = NOTHING
    labels: Raw = field(default=NOTHING, name="internal_chat_message_metadata_passthrough")


class Part(Struct, gc=False):
    text: str = ""
    image_url: str | None = None
    encrypted_content: str = ""


class Spawn(Struct):
    parent_thread_id: str | None = None
    depth: int | None = None
    agent_role: str | None = None


class Subagent(Struct):
    thread_spawn: Spawn | None = None
    other: str | None = None


class Launcher(Struct):
    subagent: Subagent | str | None = None


class Git(Struct):
    branch: str | None = None
    repository_url: str | None = None


class Instructions(Struct):
    text: Raw = NOTHING


class HistoryBase(Struct):
    thread_id: str
    end_ordinal_exclusive: int


class Header(Struct):
    id: str = ""
    session_id: str | None = None  # the root thread
    timestamp: str | None = None
    cwd: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    source: Launcher | str | None = None
    git: Git | None = None
    base_instructions: Instructions | str | None = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    history_base: HistoryBase | None = None

    @property
    def subagent(self) -> Subagent | str | None:
        return self.source.subagent if isinstance(self.source, Launcher) else None

    @property
    def spawn(self) -> Spawn:
        return (self.subagent.thread_spawn if isinstance(self.subagent, Subagent) else None) or Spawn()

    @property
    def spawned_by(self) -> str | None:
        return self.parent_thread_id or self.spawn.parent_thread_id or (self.subagent and self.forked_from_id) or None

    @property
    def role(self) -> str:
        kind = self.subagent.other if isinstance(self.subagent, Subagent) else self.subagent
        return self.spawn.agent_role or kind or "default"


class TurnContext(Struct, gc=False):
    turn_id: str | None = None
    model: str | None = None
    effort: str | None = None


class Record(Struct, gc=False):
    usage: Usage
    response_id: str | None = None
    thread_id: str | None = None
    turn_id: str | None = None
    model: str | None = None


class Compaction(Struct):
    message: str | None = None
    replacement_history: list[Raw] | None = None
    compaction_response_id: str | None = None


class Row(Struct, tag_field="type", kw_only=True, gc=False):
    timestamp: str = ""
    ordinal: int | None = None


class HeaderRow(Row, tag="session_meta"):
    payload: Header


class TurnRow(Row, tag="turn_context"):
    payload: TurnContext


class EntryRow(Row, tag="response_item"):
    payload: Entry


class EventRow(Row, tag="event_msg"):
    payload: Happening


class RecordRow(Row, tag="token_usage_record"):
    payload: Record


class CompactionRow(Row, tag="compacted"):
    payload: Compaction


class OtherRow(Row, tag="world_state"):
    """Also stands for every row of a kind that is not used."""


class _Kind(Struct):
    type: str
    payload: Raw = NOTHING


AnyRow = HeaderRow | TurnRow | EntryRow | EventRow | RecordRow | CompactionRow | OtherRow

_USED_ROWS = {"session_meta", "turn_context", "response_item", "token_usage_record", "compacted"}
_USED_EVENTS = {"token_count", "mcp_tool_call_end", "thread_settings_applied", "thread_rolled_back"}
_decode_rows: Callable[[bytes], list[AnyRow]] = json.Decoder(AnyRow).decode_lines
_decode_kind = json.Decoder(_Kind).decode
decode_entry = json.Decoder(Entry).decode
decode_parts = json.Decoder(list[Part] | str | None).decode
decode_labels = json.Decoder(Labels | None).decode


def decode_rows(lines: bytes) -> list[AnyRow]:
    """A row that stands alone may have any shape, if it is of a kind that is not used."""
    try:
        return _decode_rows(lines)
    except ValidationError:
        kind = _decode_kind(lines)
        if kind.type in _USED_ROWS or (kind.type == "event_msg" and _decode_kind(kind.payload).type in _USED_EVENTS):
            raise
        return [OtherRow()]
