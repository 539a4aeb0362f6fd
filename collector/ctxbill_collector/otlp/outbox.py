"""What a receiver has not yet been sent, cut into parcels."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, json, msgpack, structs

from ctxbill_warehouse.batches import batched
from ctxbill_warehouse.catalog import Entry
from ctxbill_warehouse.facts import Stored, load_sessions, sessions_in
from ctxbill_warehouse.filters import Filters
from ctxbill_warehouse.records import Definition, Session, digest_of
from ctxbill_warehouse.store import Store

from .parcels import Parcel

PARCEL_BYTES = 128 << 10  # well under what collectors and the queues behind them allow a record
_encode = json.Encoder(order="deterministic").encode


class Letter(Struct):
    """A parcel's JSON, if there is one, and the marks to remember once it and all before it have arrived."""

    body: str
    marks: list[str]


class _Labels(Struct):
    mark: str  # of the whole session, as it is now
    user: str
    team: str
    plan: Any


class Outbox:
    """A file of marks for each receiver: digests of the parcels, definitions and whole sessions that it has."""

    def __init__(self, store: Store, url: str, everything: bool) -> None:
        self.store = store
        self.path = store.config.home / "pushed" / digest_of(url.encode())
        self.sent = set(
            self.path.read_text("ascii", "replace").split() if self.path.exists() and not everything else ()
        )
        self.sessions = 0

    def remember(self, marks: list[str]) -> None:
        """A mark that is lost only has its parcel sent again."""
        self.path.parent.mkdir(exist_ok=True, mode=0o700)
        with self.path.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{mark}" for mark in marks))

    def letters(self, filters: Filters) -> Iterator[Letter]:
        for server, entries in self.store.query("select server, entries from catalog order by 1").rows:
            yield from self._if_new(Parcel(catalog={server: msgpack.decode(entries, type=dict[str, Entry])}))
        labels = self._changed_sessions(filters)
        for batch in load_sessions(self.store, list(labels))[0]:
            sessions = [_as_sent(stored, labels[stored.id]) for stored in batch]
            yield from self._definitions(sessions)
            for session in sessions:
                letters = [letter for part in _parts(session) for letter in self._if_new(Parcel([part]))]
                self.sessions += bool(letters)
                yield from letters
                yield Letter("", [labels[session.id].mark])

    def _changed_sessions(self, filters: Filters) -> dict[str, _Labels]:
        """With the labels that this machine's settings give them, which the receiver cannot know."""
        sql = """
            select session, list(md5(body) order by md5(body)), "user", team, plan
            from facts left join session_labels using (session) group by all
        """
        wanted = None if filters == Filters() else set(sessions_in(self.store, filters))
        found = {
            session: _Labels(digest_of(repr((digests, names)).encode()), *(name or "" for name in names))
            for session, digests, *names in self.store.query(sql).rows
            if wanted is None or session in wanted
        }
        return {session: labels for session, labels in found.items() if labels.mark not in self.sent}

    def _definitions(self, sessions: list[Session]) -> Iterator[Letter]:
        listed = {digest for one in sessions for server in one.servers.values() for digest in server.tools.values()}
        bundles = (prefix.tools for one in sessions for prefix in one.prefixes.values() if prefix.tools)
        digests = (listed | {part.digest for tools in bundles for part in tools.parts or ()}) - self.sent
        sql = "select digest, name, text from definitions where digest in (select unnest(?::varchar[])) order by 1"
        found = [Definition(*row) for row in self.store.query(sql, [sorted(digests)]).rows]
        self.sent.update(definition.digest for definition in found)
        for batch in batched(found, lambda definition: len(definition.text), PARCEL_BYTES):
            yield Letter(_encode(Parcel(definitions=batch)).decode(), [definition.digest for definition in batch])

    def _if_new(self, parcel: Parcel) -> Iterator[Letter]:
        body = _encode(parcel)
        if digest_of(body) not in self.sent:
            yield Letter(body.decode(), [digest_of(body)])


def _as_sent(stored: Stored, labels: _Labels) -> Session:
    session = stored.merged()
    folder = session.folder and PurePosixPath(stored.project or session.folder.replace("\\", "/")).name
    return structs.replace(session, folder=folder, user=labels.user, team=labels.team, plan=labels.plan)


def _parts(session: Session) -> Iterator[Session]:
    """Oldest first in each list, so that a session that grows changes only its last parts."""
    yield structs.replace(session, requests=[], prefixes={}, sightings=[], notes=[])
    lists: dict[str, list[Any]] = {
        "prefixes": list(session.prefixes.items()),
        "requests": sorted(session.requests, key=lambda request: (request.at, request.id)),
        "sightings": sorted(session.sightings, key=lambda seen: (seen.request.at, seen.request.id, seen.witness)),
        "notes": sorted(session.notes, key=lambda note: note.at),
    }
    empty = Session(session.id, session.client, folder=session.folder, repository=session.repository)
    empty.user, empty.team = session.user, session.team
    for name, records in lists.items():
        for part in batched(records, lambda record: len(_encode(record)), PARCEL_BYTES):
            yield structs.replace(empty, **{name: dict(part) if name == "prefixes" else part})
