"""Following one session's rows along their parent links, and turning them into requests.

A request's prompt is found by walking back from its first row to the reply before it.
"""

from collections import Counter
from datetime import datetime

from ctxbill_warehouse.models import identify
from ctxbill_warehouse.pieces import FRAME_TOKENS
from ctxbill_warehouse.records import (
    MAIN_CHAIN,
    SYSTEM,
    THINKING,
    UNOBSERVED,
    Block,
    Event,
    Request,
    Session,
    Source,
)
from ctxbill_warehouse.tokens import CHARS_PER_TOKEN, TokenCounter

from ..content import Text
from ..moments import seconds
from .attachments import Added, Attachments
from .calls import Calls
from .chains import Chain, Exchange, Node
from .counting import count_step
from .messages import command_owner, part_chars, reply_text, user_item
from .request_log import RequestLog, edit_between
from .rows import ABSENT, Message, Row, Usage
from .toolbox import Toolbox
from .usage import is_unique, passes_of, to_keep, token_classes, variant_of

LONGEST_WAIT_SECONDS = 900  # a reply that begins later than this after its input was sent again in between
_CALLS = {"tool_use", "server_tool_use"}


class Conversation:
    def __init__(self, counter: TokenCounter, odd_servers: frozenset[str], skipped: Counter[str]) -> None:
        self.session = Session("", "claude-code")
        self.skipped = skipped
        self.toolbox = Toolbox(self.session, counter, odd_servers)
        self.attachments = Attachments(self.toolbox)
        self.log = RequestLog(self.toolbox, skipped)
        self.chains = {MAIN_CHAIN: Chain(MAIN_CHAIN)}
        self.main = self.chains[MAIN_CHAIN]
        self.nodes: dict[str | None, Node] = {}
        self.exchanges: dict[str, Exchange] = {}
        self.calls = Calls(self.toolbox)
        self.source = int(Source.LOG)
        self.file_session = ""

    def chain(self, name: str) -> Chain:
        if name not in self.chains:
            self.chains[name] = Chain(name)
        return self.chains[name]

    def place(self, row: Row, default: Chain) -> Node:
        """The node that a row follows."""
        parent = row.parent_uuid
        node = self.nodes.get(parent) if parent else None
        chain = default
        if row.is_sidechain and default is self.main:  # a subagent's rows among its parent's
            if row.agent_id:
                chain = self.chain(row.agent_id)
            else:
                chain = node.chain if node and node.chain is not default else self.chain(f"side-{row.uuid}")
        if node and node.chain is chain:
            return node
        if parent is None:
            return Node(chain, None, None)
        # Without its parent row, the best guess is that a row follows the one before.
        if parent != ABSENT and not chain.last and not chain.tip.added:
            return Node(chain, None, None, inherits=True)
        return chain.tip

    def user(self, row: Row, message: Message, node: Node) -> Node:
        chain, content = node.chain, message.content
        if isinstance(content, str):
            texts = [Text(Block(user_item(row, content), len(content)), content)]
        else:
            texts = []
            for part in content or ():
                if part.type == "tool_result":
                    if not self.calls.answer(row, part):
                        texts.append(Text(Block(UNOBSERVED, len(part.content)), ""))
                else:
                    start = bytes(memoryview(part.text)[1:24]).decode(errors="replace")
                    texts.append(Text(Block(user_item(row, start), part_chars(part)), part.text))
            if not texts:
                return node
        chain.texts += texts
        # A skill's or server's text, if a call or a slash command just asked for it.
        owner = self.calls.skill_text(row.source_tool_use_id) or (chain.command if row.is_meta else None)
        chain.command = None
        if isinstance(content, str) and content.startswith("<command-"):
            chain.command = command_owner(content, self.attachments.skills, self.toolbox)
        for text in texts:
            text.block.item = owner or text.block.item
        events: tuple[Event, ...] = ()
        if row.permission_mode and row.permission_mode != chain.mode:
            events = (Event("notice", detail="the permission mode changed"),) if chain.mode else ()
            chain.mode = row.permission_mode
        return Node(chain, node.exchange, node, Added([text.block for text in texts], events), row.timestamp)

    def assistant(self, row: Row, message: Message, node: Node) -> Node:
        usage = message.usage
        if usage is None or message.model == "<synthetic>":  # the client wrote it; nothing was billed
            return node
        key = message.id or ""
        exchange = self.exchanges.get(key)
        is_sound = exchange.request.request_id == row.request_id if exchange else row.request_id and key[:4] == "msg_"
        if not is_sound:
            key = self._doubtful_key(row, message, usage, node)
            exchange = self.exchanges.get(key)
        if exchange is None:
            exchange = self.exchanges[key] = self._begin(key, row, message, usage, node)
        elif exchange.node.chain is not node.chain:
            return self._replayed(exchange, node)
        elif row.uuid in self.nodes:
            message.content = None  # a repeated row
        request = exchange.request
        if (usage.output_tokens or 0) > request.output:
            exchange.usage = to_keep(usage)
            request.prompt, request.read, request.write_1h, request.write_5m, request.output = token_classes(usage)
        if message.stop_reason:
            exchange.final = True
        if message.diagnostics and message.diagnostics.cache_miss_reason:
            request.miss_reason = message.diagnostics.cache_miss_reason.type[:40]
        content = message.content
        if type(content) is list:
            for part in content:
                if part.type in _CALLS:
                    self.calls.add(exchange, part)
                else:
                    text = reply_text(part)
                    request.reply.append(text.block)
                    node.chain.texts.append(text)
        return exchange.node

    def _doubtful_key(self, row: Row, message: Message, usage: Usage, node: Node) -> str:
        """An id for a request whose message id is missing, or may be reused by a gateway."""
        known = self.exchanges.get(message.id or "")
        tokens = token_classes(usage)[:4]
        if known and known.node.chain is not node.chain:
            return known.request.id  # a subagent replays its parent's message under a new request id
        if known and not row.request_id and token_classes(known.usage)[:4] == tokens:
            return known.request.id
        if row.request_id:
            return f"{message.id or ''}:{row.request_id}"
        if message.id and message.id.startswith("msg_"):
            return f"{message.id}:{tokens[0]}:{tokens[1]}" if known or not is_unique(message.id) else message.id
        last = node.exchange
        if last and last.request.id.startswith(f"{message.id}:{tokens}:") and not node.added:
            return last.request.id
        return f"{message.id}:{tokens}:{row.timestamp}"

    def _replayed(self, exchange: Exchange, node: Node) -> Node:
        """Another chain's message: context for this one, and billed in the main chain."""
        if node.chain is self.main:
            exchange.request.chain = MAIN_CHAIN
        return Node(node.chain, None, None, inherits=True)

    def _begin(self, key: str, row: Row, message: Message, usage: Usage, node: Node) -> Exchange:
        chain, parent = node.chain, node.exchange
        model_id = message.model or "unknown"
        model = identify(model_id)
        at = seconds(row.timestamp)
        sent = self.log.sent.get(row.request_ref) if row.request_ref else None
        prefix = self.log.prefix_key(sent, model) if sent else ""
        entered = parent.results[:] if parent else []
        events: tuple[Event, ...] = ()
        asked_at, inherits = (parent.answered_at if parent else None), node.inherits
        if node.before:
            inherits, events, asked_at = self.gather(node, entered, model.family, asked_at)
        if sent:
            asked_at = sent.timestamp
            if sent.folds and parent and parent.results:
                for block in entered:
                    block.item = parent.results[-1].item if block.item == SYSTEM else block.item
            if parent and parent.sent:
                events += edit_between(parent.sent, sent)
        started_at = seconds(asked_at) if asked_at else at
        if not 0 <= at - started_at <= LONGEST_WAIT_SECONDS:
            started_at = at
        if chain.has_mcp or chain.family != model.family:
            count_step(chain, entered, model.family, self.toolbox)
        chain.texts = []
        prompt, read, write_1h, write_5m, output = token_classes(usage)
        request = Request(
            key,
            row.request_id or key,
            chain.name,
            parent.request.id if parent else "",
            at,
            started_at,
            model_id,
            variant_of(usage.speed, usage.inference_geo, usage.service_tier),
            prompt,
            read,
            write_1h,
            write_5m,
            output,
            entered,
            [],
            self.source,
            str(row.version or ""),
            row.git_branch or "",
            f"effort={row.effort}" if row.effort else "",
            False,
            prefix,
            row.attribution_skill or "",
            events,
        )
        if sent:
            request.settings = f"{request.settings} {sent.settings}".strip()
        if inherits:
            request.inherits = True
        if row.forked_from or (row.request_session_id or row.session_id or self.file_session) != self.file_session:
            request.copied = bool(self.file_session)
        if row.attribution_mcp_server:
            self.toolbox.note_server(row.attribution_mcp_server)
        if row.attribution_agent and chain is not self.main:
            self.session.agents.setdefault(chain.name, row.attribution_agent)
        exchange = chain.last = node.leads_to = Exchange(request, Node(chain, None, None), to_keep(usage), sent, [])
        exchange.node.exchange = exchange
        return exchange

    def gather(
        self, node: Node, entered: list[Block], family: str, asked_at: datetime | None
    ) -> tuple[bool, tuple[Event, ...], datetime | None]:
        """Add the blocks between the last reply and `node`. Returns (inherits, events, time of the last input)."""
        path = []
        while node.before:
            path.append(node)
            node = node.before
        events: list[Event] = []
        listings: list[Block] = []
        for step in reversed(path):
            if isinstance(step.added, Row):
                try:
                    step.added = self.attachments.read(step.added, family)
                    step.chain.texts += step.added.texts
                except ValueError:
                    self.skipped["malformed attachment"] += 1
                    step.added = None
            if step.added:
                for block in step.added.blocks:
                    (listings if block.parts else entered).append(block)
                events += step.added.events
                step.added = Added(step.added.blocks, step.added.events) if step.added.texts else step.added
            if step.timestamp and (not asked_at or seconds(step.timestamp) > seconds(asked_at)):
                asked_at = step.timestamp
        entered[:0] = listings  # reminders stand before the prompt that they came with
        return node.inherits, tuple(events), asked_at

    def finish(self) -> Session:
        for chain in self.chains.values():
            if chain.has_mcp:
                count_step(chain, [], chain.family, self.toolbox)
        requests = self.session.requests
        for exchange in self.exchanges.values():
            request, usage = exchange.request, exchange.usage
            if not exchange.final:
                expected = (
                    sum([block.chars for block in request.reply]) / CHARS_PER_TOKEN[identify(request.model).family]
                )
                request.placeholder = request.output < max(expected * 0.6, FRAME_TOKENS)
            if usage.server_tool_use:
                request.web_searches = usage.server_tool_use.web_search_requests or 0
            if usage.output_tokens_details and usage.output_tokens_details.thinking_tokens:
                _size_thinking(request, usage.output_tokens_details.thinking_tokens)
            if usage.iterations:
                try:
                    requests += passes_of(request, usage)
                except ValueError:
                    self.skipped["malformed usage iteration"] += 1
            requests.append(request)
        return self.session

    def release(self) -> None:
        """Break the cycles, which the garbage collector does not see in these structs."""
        for exchange in self.exchanges.values():
            exchange.node.exchange = exchange.node.leads_to = None
        for node in self.nodes.values():
            node.leads_to = node.before = None
        for chain in self.chains.values():
            vars(chain).clear()


def _size_thinking(request: Request, tokens: int) -> None:
    """Newer APIs say how much of the output was thinking."""
    block = Block(THINKING, sum(b.chars for b in request.reply if b.item == THINKING))
    block.counts = {identify(request.model).family: tokens}
    request.reply = [block, *(other for other in request.reply if other.item != THINKING)]
