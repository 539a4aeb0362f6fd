"""One session's tools: whose they are, and their definitions where requests were recorded."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import Raw, Struct, json

from ctxbill_warehouse.models import Model
from ctxbill_warehouse.names import confuses_split, normalise_server, origin_by_name, split_tool, tool_item
from ctxbill_warehouse.records import (
    SYSTEM,
    Block,
    Component,
    Definition,
    Item,
    Prefix,
    Server,
    Session,
    bundle,
    digest_of,
)
from ctxbill_warehouse.tokens import TokenCounter, render_definition

from .rows import Shape

UNSEEN_DEFINITION_CHARS = 1500  # only a weight, to share measured growth among definitions that were only named
_BILLING_HEADER = b'"x-anthropic-billing-header'


class _Tool(Struct):
    name: str = ""
    description: str = ""
    input_schema: Any = None
    defer_loading: bool = False


_decode_tool = json.Decoder(_Tool).decode


@lru_cache(maxsize=20_000)
def _definition(raw: bytes) -> tuple[Definition, bool]:
    """The same tools recur in every session, and decoding a schema costs more than finding it here."""
    tool = _decode_tool(raw)
    return render_definition(tool.name, tool.description, tool.input_schema), tool.defer_loading


_split = lru_cache(maxsize=20_000)(split_tool)


@lru_cache(maxsize=20_000)
def _tokens(definition: Definition, family: str, counter: TokenCounter) -> int:
    return counter.count(definition.text, family)


@lru_cache(maxsize=64)
def _tool_list(
    loaded: tuple[Definition, ...], odd_servers: frozenset[str], model: Model, counter: TokenCounter
) -> Block:
    parts = [Block(SYSTEM, 0, {model.family: model.tool_preamble})]
    for definition in loaded:
        item = tool_item(*_split(definition.name, odd_servers), "definition")
        counts = {model.family: _tokens(definition, model.family, counter)}
        parts.append(Block(item, len(definition.text), counts, digest=definition.digest))
    return bundle(parts)


class Toolbox:
    def __init__(self, session: Session, counter: TokenCounter, odd_servers: frozenset[str]) -> None:
        self.session = session
        self.counter = counter
        self.odd_servers = odd_servers
        self.definitions: dict[str, Definition] = {}  # by digest
        self.latest: dict[str, Definition] = {}  # by tool name
        self._items: dict[tuple[str, str], Item] = {}

    def item(self, name: str, component: Component) -> Item:
        if (name, component) not in self._items:
            self._items[name, component] = tool_item(*self.note_tool(name), component)
        return self._items[name, component]

    def server(self, key: str) -> Server:
        if key not in self.session.servers:
            self.session.servers[key] = Server(origin=origin_by_name(key))
        return self.session.servers[key]

    def note_tool(self, name: str) -> tuple[str, str]:
        server, tool = _split(name, self.odd_servers)
        self.server(server).tools.setdefault(tool, "")
        return server, tool

    def note_tools(self, key: str, tools: Iterable[str]) -> None:
        server = self.server(key)
        server.tools = dict.fromkeys(tools, "") | server.tools

    def note_server(self, configured_name: str) -> str:
        key = normalise_server(configured_name)
        self.server(key).name = configured_name
        return key

    def newly_odd_servers(self) -> frozenset[str]:
        """Servers whose tool names were split in the wrong place, because their own name came later."""
        return frozenset(filter(confuses_split, self.session.servers)) - self.odd_servers

    def note_definition(self, raw: Raw) -> tuple[Definition, bool]:
        definition, deferred = _definition(bytes(raw))
        if self.latest.get(definition.name) is not definition:
            self.definitions[definition.digest] = self.latest[definition.name] = definition
            server, tool = self.note_tool(definition.name)
            self.session.servers[server].tools[tool] = definition.digest
        return definition, deferred

    def size_definition(self, block: Block, definition: Definition, family: str) -> Block:
        block.chars, block.digest = len(definition.text), definition.digest
        block.counts = {**(block.counts or {}), family: _tokens(definition, family, self.counter)}
        return block

    def loaded_definition(self, name: str, family: str) -> Block:
        block = Block(self.item(name, "definition"), UNSEEN_DEFINITION_CHARS)
        return self.size_definition(block, self.latest[name], family) if name in self.latest else block

    def prefix_key(self, shape: Shape, model: Model) -> str:
        """Record a request's prefix. Deferred tools travel with the request but stay out of it."""
        loaded = [definition for definition, deferred in map(self.note_definition, shape.tools) if not deferred]
        texts = [shape.system.encode()] if isinstance(shape.system, str) else [bytes(b.text) for b in shape.system]
        system = [Block(SYSTEM, len(t), digest=digest_of(t)) for t in texts if not t.startswith(_BILLING_HEADER)]
        digests = [model.family, str(model.tool_preamble), *(d.digest for d in loaded), *(b.digest for b in system)]
        key = digest_of("".join(digests).encode())
        if key not in self.session.prefixes:
            tools = _tool_list(tuple(loaded), self.odd_servers, model, self.counter) if loaded else None
            self.session.prefixes[key] = Prefix(tools, system)
        return key
