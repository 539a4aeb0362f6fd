"""From one session's facts to its rows in the store. It is a pure function, so sessions can go in any order."""

from collections import defaultdict
from collections.abc import Container, Iterator

from msgspec import msgpack

from .breaks import find_breaks
from .carving import preloaded_blocks
from .catalog import Catalog
from .ledger import SLICE_SECONDS, Ledger, Slice, band_of
from .merge import assemble, chains_of
from .records import MAIN_CHAIN, Session, digest_of, key_of
from .sizing import Turn, size_chain
from .store import Columns, columns_of, csv_of

LARGE_RESULT_TOKENS = 500
# What a session owns in each table, apart from `entries`, which it owns through its slices.
SESSION_TABLES = ("session_rows", "session_servers", "request_rows", "slices", "break_rows", "result_rows")


def sized_chains(session: Session, catalog: Catalog) -> Iterator[tuple[str, list[Turn]]]:
    for chain, requests in chains_of(session).items():
        yield chain, size_chain(requests, session.prefixes, preloaded_blocks(session, requests, catalog))


def chain_key(session: Session, chain: str) -> int:
    """A request's `place` is this plus its index in the chain. A slice's id is the place of its first request."""
    return key_of(f"{session.id}/{chain}")


class Deriver:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.ledger = Ledger()
        self.rows: dict[str, list[tuple[object, ...]]] = defaultdict(list)
        self.lines: dict[str, list[bytes]] = defaultdict(list)  # of the large tables, encoded at once
        self.toolsets: set[str] = set()

    def add(self, session: Session, billed_elsewhere: Container[str] = ()) -> None:
        session = assemble(session)
        ledger, chains = self.ledger, dict(sized_chains(session, self.catalog))
        for chain, turns in chains.items():
            key = chain_key(session, chain)
            ledger.add_chain(key, turns, billed_elsewhere)
            slice_ids: list[int | None] = [None] * len(turns)
            for slice_ in ledger.slices:
                for turn in slice_.turns:
                    slice_ids[turn.index] = slice_.id
            self.lines["entries"].append(csv_of(ledger.entries))
            self.lines["slices"].append(csv_of([_slice_row(session, chain, slice_) for slice_ in ledger.slices]))
            self.lines["request_rows"].append(csv_of(_request_rows(session.id, key, turns, slice_ids)))
            self._breaks(session, turns, slice_ids)
            if any(session.servers):
                self._results(session.id, turns, slice_ids)
            ledger.slices.clear()
            ledger.entries.clear()
        self._session(session, chains)

    def finish(self) -> dict[str, Columns]:
        """Each table's rows, already encoded, so that the process that loads them has little left to do."""
        self.rows["members"] = [member for members in self.ledger.members.values() for member in members]
        tables = {table: columns_of(rows) for table, rows in self.rows.items()}
        return tables | {table: b"".join(lines) for table, lines in self.lines.items()}

    def _session(self, session: Session, chains: dict[str, list[Turn]]) -> None:
        first = [turns[0].request for turns in chains.values()]
        in_repository = bool(session.repository) or any(request.branch not in ("", "HEAD") for request in first)
        missing = sum(chain not in chains for chain in session.delegations.values())
        self.rows["session_rows"].append(
            (
                *(session.id, session.client, session.folder, session.repository, in_repository, session.user),
                *(session.team, session.plan, session.route, session.client_cost_usd, len(session.delegations)),
                *(missing, bool(session.prefixes)),
            )
        )
        for name, server in session.servers.items():
            toolset = digest_of(msgpack.encode((server.tools, server.reported), order="deterministic"))
            self.rows["session_servers"].append((session.id, name, server.name, server.origin, toolset))
            if toolset not in self.toolsets:
                self.toolsets.add(toolset)
                tools = server.tools.items()
                self.rows["toolsets"] += [(toolset, tool, digest, server.reported.get(tool)) for tool, digest in tools]

    def _breaks(self, session: Session, turns: list[Turn], slice_ids: list[int | None]) -> None:
        for found in find_breaks(turns, session.prefixes):
            request, why = found.turn.request, found.why
            if slice_id := slice_ids[found.turn.index]:
                self.rows["break_rows"].append(
                    (
                        *(session.id, slice_id, request.request_id, request.at, request.version, why.cause),
                        *(why.owners, why.evidence, why.kind, found.write_1h, found.write_5m, found.plain),
                    )
                )

    def _results(self, session: str, turns: list[Turn], slice_ids: list[int | None]) -> None:
        carried = _descendants(turns)
        for turn, slice_id in zip(turns, slice_ids, strict=True):
            for piece in turn.added:
                if piece.tokens >= LARGE_RESULT_TOKENS and piece.born == turn.index and slice_id:
                    item = piece.block.item
                    if item.component == "result" and item.server:
                        where = session, slice_id, turn.request.request_id, item.owner, item.tool
                        self.rows["result_rows"].append((*where, piece.tokens, piece.precision, carried[turn.index]))


def _slice_row(session: Session, chain: str, slice_: Slice) -> tuple[object, ...]:
    read = write_1h = write_5m = prompt = output = searches = 0
    for turn in slice_.turns:
        request = turn.request
        read += request.read
        write_1h += request.write_1h
        write_5m += request.write_5m
        prompt += request.prompt
        output += request.output
        searches += request.web_searches
    first = slice_.turns[0].request
    quarter = int(first.at // SLICE_SECONDS * SLICE_SECONDS)
    agent = MAIN_CHAIN if chain == MAIN_CHAIN else session.agents.get(chain) or "subagent"
    # fmt: off
    return (
        session.id, slice_.id, chain, agent, quarter, first.model, first.variant, band_of(first.prompt), first.branch,
        first.skill, first.version, slice_.bits, read, write_1h, write_5m, prompt - read - write_1h - write_5m, output,
        searches,
    )
    # fmt: on


def _request_rows(session: str, key: int, turns: list[Turn], slice_ids: list[int | None]) -> list[tuple[object, ...]]:
    # fmt: off
    return [
        (
            session, r.id, r.request_id, key + turn.index, slice_id, r.at, r.read, r.write_1h, r.write_5m, r.plain,
            r.output, r.web_searches, r.sources, r.placeholder, r.copied, r.extra_pass,
        )
        for turn, slice_id in zip(turns, slice_ids, strict=True)
        if (r := turn.request)
    ]
    # fmt: on


def _descendants(turns: list[Turn]) -> list[int]:
    """For each turn, how many later ones continue its history."""
    counts = [0] * len(turns)
    for turn in reversed(turns):
        if turn.parent:
            counts[turn.parent.index] += counts[turn.index] + 1
    return counts
