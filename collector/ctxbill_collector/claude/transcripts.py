"""Reading the files of one Claude Code session."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct, json

from ctxbill_warehouse.names import is_uuid
from ctxbill_warehouse.records import MAIN_CHAIN, Reading, Source
from ctxbill_warehouse.tokens import TokenCounter

from ..lines import BUFFER_BYTES, decode_leniently, decode_lines
from ..projects import locate
from .chains import Chain, Node
from .compaction import SideCalls, boundary
from .conversation import Conversation
from .rows import BOOKKEEPING, Count, Message, Progress, Row, decode_delegation, decode_row, decode_rows

_PLAIN_WORD = re.compile(r"[\w-]{1,40}")
_DIRECT = ("anthropic", "firstParty")
_PLANS: dict[str, Literal["metered", "subscription"]] = {"key": "metered", "subscription": "subscription"}


class _ToolSize(Struct):
    name: str
    server_name: str = ""
    tokens: Count = 0


class _ContextUsage(Struct):
    mcp_tools: list[_ToolSize] = []


def read_session(name: str, files: list[str], counter: TokenCounter) -> Reading:
    """`name` is the path of the session's main file without its suffix; that file may be missing."""
    odd_servers: frozenset[str] = frozenset()
    for _ in range(2):  # a server such as "a__b" may be named only after its tools were
        transcripts = _Transcripts(os.path.basename(name), counter, odd_servers)
        for file in sorted(files, key=lambda file: (file.endswith(".record"), file.count(os.sep), file)):
            transcripts.read_file(Path(file))
        reading = transcripts.finish()
        odd_servers = transcripts.conversation.toolbox.newly_odd_servers()
        if not odd_servers:
            break
    return reading


class _Transcripts:
    def __init__(self, stem: str, counter: TokenCounter, odd_servers: frozenset[str]) -> None:
        self.stem = stem
        self.skipped: Counter[str] = Counter()
        self.conversation = Conversation(counter, odd_servers, self.skipped)
        self.conversation.file_session = stem if is_uuid(stem) else ""
        self.nested: list[tuple[Row, str]] = []
        self.named_session: str | None = None  # by the last reply
        self.cwd = ""

    def read_file(self, path: Path) -> None:
        conversation = self.conversation
        try:
            with path.open("rb", buffering=BUFFER_BYTES) as file:
                rows = decode_lines(file, decode_rows, self.skipped)
                if path.suffix == ".record":
                    SideCalls(conversation).add_rows(rows)
                    return
                is_subagent = path.stem.startswith("agent-") and path.stem != self.stem
                chain = conversation.chain(path.stem.removeprefix("agent-") if is_subagent else MAIN_CHAIN)
                self._add_rows(rows, chain)
            if is_subagent and (meta := path.with_suffix(".meta.json")).exists():
                delegation = decode_delegation(meta.read_bytes())
                conversation.calls.delegated(delegation.tool_use_id, chain.name, delegation.agent_type)
        except OSError as error:
            self.skipped[f"unreadable file ({error.strerror})"] += 1
        except ValueError:
            self.skipped["malformed subagent description"] += 1

    def _add_rows(self, rows: Iterable[Row], chain: Chain) -> None:
        conversation, nodes = self.conversation, self.conversation.nodes
        is_main = chain is conversation.main
        for row in rows:
            kind, message = row.type, row.message
            node = nodes.get(row.parent_uuid)
            if node is None and kind in BOOKKEEPING:
                continue
            # Nearly every row follows its parent in the same chain, and a progress row always does.
            if node is None or (kind != "progress" and (node.chain is not chain or (is_main and row.is_sidechain))):
                node = conversation.place(row, chain)
            try:
                if kind == "assistant" and type(message) is Message:
                    node = node.chain.tip = conversation.assistant(row, message, node)
                    self.named_session = row.session_id
                    self.cwd = self.cwd or row.cwd or ""
                elif kind == "user" and type(message) is Message:
                    node = node.chain.tip = conversation.user(row, message, node)
                elif kind == "progress":
                    if row.data and row.data.message:
                        self._hold_nested(row, row.data)
                elif kind == "attachment":
                    row.attachment, row.rendered = row.attachment.copy(), row.rendered.copy()  # it may never be read
                    node = node.chain.tip = Node(node.chain, node.exchange, node, row)
                elif kind == "system":
                    node = node.chain.tip = self._system(row, node)
                else:
                    self._bookkeeping(row, kind)
            except (ValueError, RecursionError):
                self.skipped["malformed row"] += 1
                continue
            if row.uuid and row.uuid not in nodes:
                nodes[row.uuid] = node

    def _hold_nested(self, row: Row, progress: Progress) -> None:
        if (line := bytes(progress.message)).startswith(b"{"):
            nested = decode_leniently(decode_row, line)
            agent = progress.agent_id or row.parent_tool_use_id or "nested"
            nested.version, nested.git_branch = row.version, row.git_branch
            nested.timestamp = nested.timestamp or row.timestamp
            nested.session_id, nested.forked_from = row.session_id, row.forked_from.copy()
            self.nested.append((nested, agent))
            self.conversation.calls.delegated(row.parent_tool_use_id or "", agent)

    def _system(self, row: Row, node: Node) -> Node:
        if row.subtype == "compact_boundary":
            return boundary(self.conversation, row, node.chain)
        if row.context_usage:
            self._context_usage(row)
        return node

    def _bookkeeping(self, row: Row, kind: str) -> None:
        if kind == "api-request":
            self.conversation.log.add_request(row)
        elif kind == "api-request-shape":
            self.conversation.log.add_shape(row)
        elif kind == "api-request-blob":
            self.conversation.log.add_blob(row)
        elif kind == "api-request-route":
            session, provider = self.conversation.session, row.provider or ""
            session.route = provider if _PLAIN_WORD.fullmatch(provider) and provider not in _DIRECT else ""
            session.plan = _PLANS.get(row.credential or "", "")
        elif kind == "cost-state":
            session = self.conversation.session
            session.client_cost_usd = max(session.client_cost_usd, row.total_cost_usd or 0)
        elif kind in ("user", "assistant"):
            self.skipped["malformed row"] += 1
        elif kind not in BOOKKEEPING:
            self.skipped[f"unknown row type {kind}" if _PLAIN_WORD.fullmatch(kind) else "row without a type"] += 1

    def _context_usage(self, row: Row) -> None:
        toolbox = self.conversation.toolbox
        for size in json.decode(row.context_usage, type=_ContextUsage).mcp_tools:
            if size.server_name:
                toolbox.note_server(size.server_name)
            server, tool = toolbox.note_tool(size.name)
            toolbox.server(server).reported[tool] = size.tokens

    def _add_nested(self) -> None:
        """Subagent rows inside progress rows. They come last, so that a subagent's own file outranks them."""
        conversation = self.conversation
        conversation.source = int(Source.NESTED)
        in_own_file = set(conversation.exchanges)
        for row, agent in self.nested:
            message = row.message
            if type(message) is Message and message.id in in_own_file:
                message.content = None
            elif row.uuid in conversation.nodes:
                continue
            self._add_rows([row], conversation.chain(agent))

    def finish(self) -> Reading:
        self._add_nested()
        session = self.conversation.finish()
        self.conversation.release()
        session.id = self.conversation.file_session or self.named_session or self.stem
        session.folder, session.repository = locate(self.cwd)
        session.agents = {r.chain: session.agents.get(r.chain, "") for r in session.requests if r.chain != "main"}
        found = session.requests or any(server.reported for server in session.servers.values())
        definitions = list(self.conversation.toolbox.definitions.values())
        return Reading([session] if found else [], definitions, self.skipped)
