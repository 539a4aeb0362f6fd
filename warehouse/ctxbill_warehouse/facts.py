"""Sessions as they are stored, and reading them back."""

from collections.abc import Iterator

import zstandard
from msgspec import Struct, msgpack

from .batches import batched
from .filters import Filters
from .merge import assemble, merge_sessions
from .records import Session
from .store import Store

PARALLEL_BYTES = 1 << 20  # of compressed facts: a few tenths of a second of work
_LEAST_BATCH_BYTES, _MOST_BATCH_BYTES = 1 << 18, 1 << 20
_FETCH_BYTES = 64 << 20

_decode = msgpack.Decoder(Session).decode


def pack(session: Session) -> bytes:
    return zstandard.compress(msgpack.encode(session), 1)


class Stored(Struct):
    """One session's facts, still packed, so that they are cheap to hand to another process."""

    id: str
    bodies: list[bytes]
    billed_elsewhere: frozenset[str] = frozenset()  # ids of requests that are copies, which another session pays for
    project: str = ""

    def merged(self) -> Session:
        """The form to store or send."""
        return merge_sessions([_decode(zstandard.decompress(body)) for body in self.bodies])

    def unpack(self) -> Session:
        """The form to work with."""
        return assemble(self.merged())


def sessions_in(store: Store, filters: Filters) -> list[str]:
    """Sessions that pay for a request that the filters select."""
    condition, values = filters.sql()
    sql = f"select distinct session from priced_slices where {condition} order by 1"
    return store.query(sql, values).column("session")


def load_sessions(store: Store, session_ids: list[str]) -> tuple[Iterator[list[Stored]], bool]:
    """Batches for `workers.map_tasks`, and whether there is enough work for other processes to be worth starting."""
    sql = "select session, sum(octet_length(body)) from facts where session in (select unnest(?)) group by 1 order by 1"
    sizes = store.query(sql, [session_ids]).rows if session_ids else []
    return _batches(store, dict(sizes)), sum(size for _, size in sizes) > PARALLEL_BYTES


def load_session(store: Store, session_id: str) -> Stored:
    return _fetch(store, [session_id])[0]


def _batches(store: Store, sizes: dict[str, int]) -> Iterator[list[Stored]]:
    """Each batch has a fixed cost, but there must be enough for the workers to finish together."""
    enough = min(max(sum(sizes.values()) // 24, _LEAST_BATCH_BYTES), _MOST_BATCH_BYTES)
    for session_ids in batched(sizes, sizes.__getitem__, _FETCH_BYTES):
        yield from batched(_fetch(store, session_ids), lambda stored: sizes[stored.id], enough)


def _fetch(store: Store, session_ids: list[str]) -> list[Stored]:
    sql = """
        with wanted as (select unnest(?) as session),
        bodies as (select session, list(body) as bodies from facts semi join wanted using (session) group by 1),
        copies as (select session, list(id) as ids from request_rows where slice_id is null group by 1)
        select session, bodies, ids, project
        from bodies left join copies using (session) left join session_labels using (session)
        order by session
    """
    rows = store.query(sql, [session_ids]).rows
    return [Stored(session, bodies, frozenset(ids or ()), project or "") for session, bodies, ids, project in rows]
