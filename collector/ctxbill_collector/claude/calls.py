"""Tool calls and their results, which are joined by id because parallel results often lie off the parent links."""

from msgspec import Struct

from ctxbill_warehouse.records import Block, Item

from ..content import Text
from .chains import Exchange
from .messages import arguments_of, call_block, listed_result, result_item
from .rows import Part, Row, decode_delegation
from .toolbox import Toolbox

_DELEGATING_TOOLS = {"Agent", "Task"}
_LIST = ord("[")


class _Call(Struct, gc=False):
    exchange: Exchange
    block: Block
    answered: bool = False
    skill: str | None = None  # that it asked for
    agent: str | None = None  # the kind of subagent, if it is a call that starts one


class Calls:
    def __init__(self, toolbox: Toolbox) -> None:
        self.toolbox, self.session = toolbox, toolbox.session
        self.by_id: dict[str | None, _Call] = {}

    def add(self, exchange: Exchange, part: Part) -> None:
        if part.id in self.by_id and part.id and self.by_id[part.id].exchange is exchange:
            return
        name, chain, block = part.name, exchange.node.chain, call_block(part, self.toolbox)
        exchange.request.reply.append(block)
        chain.texts.append(Text(block, part.input, name))
        call = self.by_id[part.id] = _Call(exchange, block)
        if name in _DELEGATING_TOOLS:
            call.agent = arguments_of(part).subagent_type or ""
            self.session.delegations.setdefault(part.id, "")
        elif name == "Skill":
            call.skill = arguments_of(part).skill
        elif block.item.owner.startswith("mcp:"):
            chain.has_mcp = True

    def answer(self, row: Row, result: Part) -> bool:
        """Whether the result belongs to a known call."""
        call = self.by_id.get(result.tool_use_id)
        if call is None or call.answered:
            return call is not None
        exchange, content = call.exchange, result.content
        chain = exchange.node.chain
        call.answered, exchange.answered_at = True, row.timestamp
        item = result_item(call.block.item)
        if result.is_error:
            call.block.failed = True
        if content and memoryview(content)[0] == _LIST:
            block, loaded = listed_result(result, item, self.toolbox)
            for definition, name in loaded:
                exchange.results.append(definition)
                chain.unsized[id(definition)] = name
            chain.has_mcp = chain.has_mcp or bool(loaded)
        else:
            block = Block(item, len(content))
        exchange.results.append(block)
        chain.texts.append(Text(block, content))
        if call.agent is not None:
            if result.is_error:
                self.session.delegations.pop(result.tool_use_id, None)
            elif bytes(row.tool_use_result).startswith(b"{"):
                self.delegated(result.tool_use_id, decode_delegation(row.tool_use_result).agent_id)
        return True

    def delegated(self, call_id: str, chain: str, kind: str = "") -> None:
        """Note that a call started a subagent's chain."""
        if not chain:
            return
        call = self.by_id.get(call_id)
        if call and (call.agent is not None or call.skill is not None):
            self.session.delegations[call_id] = chain
            kind = kind or self.session.agents.get(chain) or call.agent or ""
        if kind:
            self.session.agents[chain] = kind

    def skill_text(self, call_id: str | None) -> Item | None:
        """Whose a message is that follows from this call, if it asked for a skill."""
        call = self.by_id.get(call_id)
        return Item(f"skill:{call.skill.lstrip('/')}", "text") if call and call.skill is not None else None
