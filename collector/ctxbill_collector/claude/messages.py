"""The content of user and assistant messages, as blocks with owners."""

import re
from functools import lru_cache

from ctxbill_warehouse.models import NEW_CLAUDE
from ctxbill_warehouse.names import normalise_server
from ctxbill_warehouse.records import PROSE, SUMMARY, SYSTEM, THINKING, USER_TEXT, Block, Item

from ..content import Text, document_chars, image_chars
from ..programs import program_of
from .rows import Arguments, MediaSource, Part, Row, decode_arguments, decode_parts
from .toolbox import UNSEEN_DEFINITION_CHARS, Toolbox

CALL_MARKUP_CHARS = 120
SIGNATURE_OVERHEAD_CHARS = 300  # hidden thinking is about as long as its signature, less a fixed envelope

_RESOURCE_TOOLS = {"ReadMcpResourceTool", "ReadMcpResourceDirTool", "ListMcpResourcesTool"}
_COMMAND = re.compile(r"<command-name>/?([^<]{1,200})</command-name>")
_FROM_CLIENT = ("<system-reminder>", "<local-command-", "<task-notification>")
_NO_ARGUMENTS = Arguments()


def arguments_of(call: Part) -> Arguments:
    try:
        return decode_arguments(call.input)
    except ValueError:
        return _NO_ARGUMENTS


@lru_cache(maxsize=4096)
def _shell_item(program: str) -> Item:
    return Item("builtin:Bash", "call", program)


@lru_cache(maxsize=65536)
def result_item(call: Item) -> Item:
    return Item(call.owner, "result", call.tool)


def call_block(call: Part, toolbox: Toolbox) -> Block:
    name = call.name
    item = toolbox.item(name, "call")
    if name == "Bash":
        item = _shell_item(program_of(arguments_of(call).command or ""))
    elif name in _RESOURCE_TOOLS:
        server = normalise_server(arguments_of(call).server or "")
        item = Item(f"mcp:{server}", "call", name) if server and server in toolbox.session.servers else item
    return Block(item, len(call.input) + CALL_MARKUP_CHARS)


def reply_text(part: Part) -> Text:
    """Any part of a reply but a call."""
    kind = part.type
    if kind == "text":
        return Text(Block(PROSE, len(part.text)), part.text)
    if kind.endswith("thinking"):
        hidden = (len(part.signature) + len(part.data) - SIGNATURE_OVERHEAD_CHARS) * 3 // 4
        return Text(Block(THINKING, max(len(part.thinking), hidden)), "")
    return Text(Block(PROSE, len(part.content)), "")


def part_chars(part: Part) -> int:
    if type(part.source) is not MediaSource:
        return len(part.text)
    if part.type == "image":
        return image_chars(part.source.data, NEW_CLAUDE)
    return document_chars(part.source.data)


def listed_result(result: Part, item: Item, toolbox: Toolbox) -> tuple[Block, list[tuple[Block, str]]]:
    """A result whose content is a list, and the definitions that it loads, each with its tool's name."""
    parts = decode_parts(result.content)
    loaded = [
        (Block(toolbox.item(part.tool_name, "definition"), UNSEEN_DEFINITION_CHARS), part.tool_name)
        for part in parts
        if part.type == "tool_reference"
    ]
    return Block(item, sum(map(part_chars, parts))), loaded


def user_item(row: Row, start: str) -> Item:
    """Whose a user message is, from its row and its first characters."""
    if row.is_compact_summary:
        return SUMMARY
    return SYSTEM if row.is_meta or start.startswith(_FROM_CLIENT) else USER_TEXT


def command_owner(text: str, skills: set[str], toolbox: Toolbox) -> Item | None:
    """The skill or server whose text follows, if this message is a slash command that names one."""
    found = _COMMAND.search(text, 0, 1000)
    if not found:
        return None
    if found[1].startswith("mcp__"):
        return Item(toolbox.item(found[1].split()[0], "result").owner, "result")
    return Item(f"skill:{found[1]}", "text") if found[1] in skills else None
