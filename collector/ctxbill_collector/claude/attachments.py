"""Attachments: what the client adds to the conversation by itself, and whose it is."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, json

from ctxbill_warehouse.names import split_tool
from ctxbill_warehouse.records import SYSTEM, USER_TEXT, Block, Event, Item, bundle
from ctxbill_warehouse.tokens import TokenCounter

from ..content import Text
from .rows import NOTHING, Row
from .toolbox import Toolbox

REMINDER_CHARS = 400  # a typical reminder, for clients that do not log what they rendered
HEADING_CHARS = 300

_SKILL_ENTRY = re.compile(r"^- (\S+?)(?::\s|:?$)", re.MULTILINE)
_HOOKS_HEARD = ("SessionStart", "UserPromptSubmit")  # what other hooks print is shown only to the user
_FROM_USER = {"queued_command", "file", "directory", "selected_lines_in_ide", "pdf_reference"}
_NOT_SENT = {
    *("command_permissions", "hook_system_message", "hook_non_blocking_error", "hook_cancelled", "goal_status"),
    *("already_read_file", "session_context", "structured_output", "hook_permission_decision", "model_call"),
}
# These change the system prompt or the tool list in some versions, so they are evidence for a break.
_NOTICES = {
    "date_change": "the date changed",
    "auto_mode": "auto mode was announced",
    "auto_mode_exit": "auto mode ended",
    "plan_mode": "plan mode was announced",
    "plan_mode_exit": "plan mode ended",
    "ultra_effort_enter": "the effort changed",
}


class _Named(Struct):
    name: str = ""
    path: str = ""
    type: str = ""
    server: str | None = None
    content: Raw = NOTHING


class Attachment(Struct, gc=False, rename="camel"):
    type: str = ""
    content: Raw = NOTHING
    hook_name: str = ""
    hook_event: str = ""
    added_names: tuple[str, ...] = ()
    added_lines: tuple[str, ...] = ()
    added_blocks: tuple[str, ...] = ()
    added_types: tuple[str, ...] = ()
    removed_names: tuple[str, ...] = ()
    surfaced_names: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    files: Raw = NOTHING
    skills: Raw = NOTHING
    tools: Raw = NOTHING
    entries: Raw = NOTHING
    server: Any = None


class _Rendered(Struct):
    content: Any = ""


decode_attachment = json.Decoder(Attachment).decode
_decode_named = json.Decoder(list[_Named]).decode
_decode_one_named = json.Decoder(_Named).decode
_decode_rendered = json.Decoder(list[_Rendered] | None).decode
_decode_raws = json.Decoder(list[Raw]).decode


class Added(Struct, gc=False):
    blocks: list[Block]
    events: tuple[Event, ...] = ()
    texts: tuple[Text, ...] = ()


class Attachments:
    """Listings need the tokenizer of the request that they precede, so `read` is called when that is known."""

    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox = toolbox
        self.skills: set[str] = set()

    def read(self, row: Row, family: str) -> Added:
        attachment = decode_attachment(row.attachment)
        kind = attachment.type
        if kind in _HANDLERS:
            return _HANDLERS[kind](self, attachment, row, family)
        if kind in _NOT_SENT:
            return Added([])
        item = USER_TEXT if kind in _FROM_USER else SYSTEM
        chars = len(row.attachment)
        if kind.startswith("hook_"):
            if kind == "hook_success" and (attachment.hook_event not in _HOOKS_HEARD or len(attachment.content) < 3):
                return Added([])
            item, chars = Item(f"hook:{attachment.hook_name or attachment.hook_event}", "text"), len(attachment.content)
        elif kind == "mcp_resource" and isinstance(attachment.server, str):
            item = Item(f"mcp:{self.toolbox.note_server(attachment.server)}", "result")
        elif item is SYSTEM and kind != "output_style":
            chars += REMINDER_CHARS
        events = (Event("notice", detail=_NOTICES[kind]),) if kind in _NOTICES else ()
        if not row.rendered:
            return Added([Block(item, chars)], events)
        text = "".join(str(shown.content) for shown in _decode_rendered(row.rendered) or ())
        block = Block(item, len(text))
        return Added([block] if text else [], events, (Text(block, text),))

    def tool_names(self, attachment: Attachment, row: Row, family: str) -> Added:
        toolbox = self.toolbox
        lists = attachment.added_names, attachment.added_lines, attachment.removed_names
        listed = _tool_names(*lists, toolbox.odd_servers, family, toolbox.counter)
        for event in listed.events:
            if event.kind == "tools_listed":
                toolbox.note_tools(event.server, event.tools)
        # A tool that an always-loaded server adds later is put into the conversation whole.
        surfaced = [toolbox.loaded_definition(name, family) for name in attachment.surfaced_names]
        return Added([*listed.blocks, *surfaced], listed.events) if surfaced else listed

    def instructions(self, attachment: Attachment, row: Row, family: str) -> Added:
        blocks, events = [Block(SYSTEM, HEADING_CHARS // 2)], []
        for name, text in zip(attachment.added_names, attachment.added_blocks, strict=False):
            server = self.toolbox.note_server(name)
            counts = {family: self.toolbox.counter.count(text + "\n\n", family)}
            blocks.append(Block(Item(f"mcp:{server}", "instructions"), len(text), counts))
            events.append(Event("notice", server, detail="sent its instructions"))
        for name in attachment.removed_names:
            events.append(Event("notice", self.toolbox.note_server(name), detail="disconnected"))
        return Added(blocks, tuple(events))

    def skill_listing(self, attachment: Attachment, row: Row, family: str) -> Added:
        listing, names = _skill_listing(bytes(attachment.content), attachment.names)
        self.skills.update(names)
        return Added([listing])

    def agent_listing(self, attachment: Attachment, row: Row, family: str) -> Added:
        return Added([_agent_listing(attachment.added_types, attachment.added_lines)])

    def memory_files(self, attachment: Attachment, row: Row, family: str) -> Added:
        files = _decode_named(attachment.files) if attachment.files else [_decode_one_named(attachment.content)]
        return Added([Block(_memory_item(file, row.cwd or ""), len(file.content) + 150) for file in files])

    def invoked_skills(self, attachment: Attachment, row: Row, family: str) -> Added:
        skills = _decode_named(attachment.skills)
        return Added([Block(Item(f"skill:{skill.name}", "text"), len(skill.content)) for skill in skills])

    def snapshot(self, attachment: Attachment, row: Row, family: str) -> Added:
        for server in {tool.server for tool in _decode_named(attachment.tools or b"[]")}:
            if server:
                self.toolbox.note_server(server)
        return Added([])

    def loaded_tools(self, attachment: Attachment, row: Row, family: str) -> Added:
        for entry in _decode_raws(attachment.entries):
            self.toolbox.note_definition(entry)
        return Added([])


_HANDLERS: dict[str, Callable[[Attachments, Attachment, Row, str], Added]] = {
    "deferred_tools_delta": Attachments.tool_names,
    "deferred_tools_record": Attachments.loaded_tools,
    "mcp_instructions_delta": Attachments.instructions,
    "skill_listing": Attachments.skill_listing,
    "agent_listing_delta": Attachments.agent_listing,
    "instructions": Attachments.memory_files,
    "nested_memory": Attachments.memory_files,
    "invoked_skills": Attachments.invoked_skills,
    "prompt_snapshot": Attachments.snapshot,
}


def _memory_item(file: _Named, cwd: str) -> Item:
    """A memory file is named by its place in the project, or else by its kind, never by its whole path."""
    path, folder = file.path.replace("\\", "/"), cwd.replace("\\", "/") + "/"
    inside = path.startswith(folder) and file.type != "User" and len(folder) > 1
    name = path.removeprefix(folder) if inside else f"{path.rpartition('/')[2]} ({file.type.lower() or 'other'})"
    return Item("memory", "text", name)


# Listings recur from session to session, so each distinct one is taken apart once.


@lru_cache(maxsize=256)
def _tool_names(
    added: tuple[str, ...],
    lines: tuple[str, ...],
    removed: tuple[str, ...],
    odd_servers: frozenset[str],
    family: str,
    counter: TokenCounter,
) -> Added:
    def by_server(names: tuple[str, ...]) -> dict[str, dict[str, str]]:
        groups: dict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            server, tool = split_tool(name, odd_servers)
            groups[server][tool] = name
        return groups

    def name_block(item: Item, text: str) -> Block:
        return Block(item, len(text), {family: counter.count(text, family)})

    parts = [Block(SYSTEM, HEADING_CHARS, {family: HEADING_CHARS // 4})]
    # A tool that comes back has no line of its own, but is named in a sentence; so is one that leaves.
    for server, tools in by_server((*(lines or added), *removed)).items():
        if server:
            parts.append(name_block(Item(f"mcp:{server}", "name"), "\n".join(tools.values()) + "\n"))
        else:
            parts += [name_block(Item(f"builtin:{tool}", "name", tool), tool + "\n") for tool in tools]
    events = [Event("tools_listed", server, tuple(tools)) for server, tools in by_server(added).items()]
    events += [Event("tools_unlisted", server, tuple(tools)) for server, tools in by_server(removed).items()]
    return Added([bundle(parts)], tuple(events))


@lru_cache(maxsize=256)
def _skill_listing(content: bytes, names: tuple[str, ...]) -> tuple[Block, tuple[str, ...]]:
    text = json.decode(content or b'""', type=str)
    # A description can hold list items of its own, so go by the names where the client gives them.
    known = set(names)
    entries = [entry for entry in _SKILL_ENTRY.finditer(text) if not known or entry[1] in known]
    starts = [*(entry.start() for entry in entries), len(text)]
    parts = [Block(SYSTEM, HEADING_CHARS // 3 + starts[0])]
    for entry, end in zip(entries, starts[1:], strict=True):
        parts.append(Block(Item(f"skill:{entry[1]}", "name"), end - entry.start()))
    return bundle(parts), tuple(entry[1] for entry in entries)


@lru_cache(maxsize=256)
def _agent_listing(types: tuple[str, ...], lines: tuple[str, ...]) -> Block:
    entries = [Block(Item(f"agent:{name}", "name"), len(line)) for name, line in zip(types, lines, strict=False)]
    return bundle([Block(SYSTEM, HEADING_CHARS // 2), *entries])
