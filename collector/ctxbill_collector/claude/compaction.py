"""Compaction: the call that writes the summary, and the history that starts again after it."""

from collections.abc import Iterable

from msgspec import Struct, field, json, structs

from ctxbill_warehouse.models import identify
from ctxbill_warehouse.records import PROSE, SUMMARY, SYSTEM, Block, Event, Request, Source

from ..moments import seconds
from .attachments import Added
from .chains import Chain, Node
from .conversation import Conversation
from .counting import count_kept
from .rows import Message, Row, Usage
from .usage import token_classes, variant_of


class _Preserved(Struct):
    uuids: list[str] = []


class _Metadata(Struct, rename="camel"):
    trigger: str = ""
    preserved_messages: _Preserved | None = None


class _Run(Struct, rename="camel"):
    last: str = ""
    agent_id: str = ""


class _History(Struct):
    runs: list[_Run] = []


class _Sent(Struct):
    model: str = "unknown"
    history: _History | None = field(default=None, name="from")


class _Came(Struct, rename="camel"):
    request_id: str = ""
    usage: Usage | None = None


class _ModelCall(Struct):
    type: str = ""
    source: str = ""
    sent: _Sent | None = None
    came: _Came | None = None


def boundary(conversation: Conversation, row: Row, chain: Chain) -> Node:
    """A new history, which holds the messages that the client kept beside the summary."""
    metadata = json.decode(row.compact_metadata or b"{}", type=_Metadata)
    uuids = metadata.preserved_messages.uuids if metadata.preserved_messages else []
    nodes = {id(node): node for uuid in uuids if (node := conversation.nodes.get(uuid))}
    originals: list[Block] = []
    for node in nodes.values():
        if node.exchange and node is node.exchange.node:
            originals += [*node.exchange.request.reply, *node.exchange.results]
        elif isinstance(node.added, Added):
            originals += node.added.blocks
    unsent = {id(block) for block in chain.last.results} if chain.last else set()
    kept = [structs.replace(block, kept=id(block) not in unsent) for block in originals]
    count_kept(chain, originals, kept, conversation.toolbox)
    trigger = "automatically" if metadata.trigger == "auto" else "on request"
    return Node(chain, None, Node(chain, None, None), Added(kept, (Event("compaction", detail=trigger),)))


class SideCalls:
    """`calls.jsonl.record`, the only place where the summary call's usage is written."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.open: dict[str | None, tuple[Row, _Sent, list[Block]]] = {}  # by the uuid of the call's latest row

    def add_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            try:
                self._add(row)
            except ValueError:
                self.conversation.skipped["malformed row"] += 1

    def _add(self, row: Row) -> None:
        pending = self.open.pop(row.parent_uuid, None)
        call = json.decode(row.attachment or b"{}", type=_ModelCall)
        if call.sent:
            pending = row, call.sent, []
        if pending is None:
            return
        if call.came and call.came.usage and call.came.request_id:
            self.conversation.session.requests.append(self._request(*pending, row, call.source, call.came))
            return
        if row.type == "user" and isinstance(row.message, Message) and isinstance(row.message.content, str):
            pending[2].append(Block(SYSTEM, len(row.message.content)))
        self.open[row.uuid] = pending

    def _request(self, first: Row, sent: _Sent, asked: list[Block], last: Row, source: str, came: _Came) -> Request:
        conversation, usage = self.conversation, came.usage or Usage()
        runs = [run for run in (sent.history.runs if sent.history else ()) if run.last in conversation.nodes]
        node = conversation.nodes[runs[-1].last] if runs else None
        compacts = source == "compact"
        request = Request(
            came.request_id,
            came.request_id,
            node.chain.name if node else "model-calls",
            "",
            seconds(last.timestamp),
            seconds(first.timestamp),
            sent.model,
            variant_of(usage.speed, usage.inference_geo, usage.service_tier),
            *token_classes(usage),
            [structs.replace(block, item=SUMMARY) for block in asked] if compacts else asked,
            [Block(SUMMARY if compacts else PROSE, 0)],
            int(Source.LOG),
            str(last.version or ""),
            last.git_branch or "",
            side=True,
        )
        parent = node and (node.leads_to or node.exchange)
        if node and parent:
            request.parent, request.settings = parent.request.id, parent.request.settings
            request.drops_reply = parent is node.leads_to
            if identify(parent.request.model).family == identify(sent.model).family:
                request.prefix = parent.request.prefix
            if not request.read:  # its tools are not recorded; if they had changed, the next request shows how
                later = (e.request for e in conversation.exchanges.values() if e.node.chain is node.chain)
                after = next((other for other in later if other.at > request.at), None)
                request.prefix = after.prefix if after and after.model == request.model else request.prefix
            if not request.drops_reply:
                unsent = parent.results[:]
                conversation.gather(node, unsent, identify(sent.model).family, None)
                request.entered[:0] = unsent
        return request
