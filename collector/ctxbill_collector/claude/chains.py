"""The shape of a conversation while it is being read: chains of rows, with requests along them."""

from datetime import datetime

from msgspec import Struct

from ctxbill_warehouse.records import Block, Item, Request

from ..content import Text
from .attachments import Added
from .request_log import Sent
from .rows import Row, Usage


class Chain:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tip = Node(self, None, None)
        self.last: Exchange | None = None
        self.family = ""
        self.mode: str | None = None
        self.command: Item | None = None
        self.texts: list[Text] = []  # of blocks since the last request began
        self.mcp_texts: list[Text] = []  # of every MCP block in the context, in case the tokenizer changes
        self.has_mcp = False
        self.unsized: dict[int, str] = {}  # id() of a loaded definition: its tool's name


class Exchange(Struct, gc=False):
    """A request, and the results that answered its calls."""

    request: Request
    node: "Node"
    usage: Usage
    sent: Sent | None
    results: list[Block]
    answered_at: datetime | None = None
    final: bool = False


class Node(Struct):  # not `gc=False`: freeing a long line of those overflows the stack
    """A point in a chain: what came after `exchange`, linked back to it."""

    chain: Chain
    exchange: Exchange | None
    before: "Node | None"
    added: Added | Row | None = None  # an attachment stays a row until the next request's model is known
    timestamp: datetime | None = None
    inherits: bool = False
    leads_to: Exchange | None = None
