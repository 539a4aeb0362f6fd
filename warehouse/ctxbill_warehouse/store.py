"""The DuckDB file: short-lived connections, the schema's version, and bulk loading.

DuckDB lets one process write or many read, so nobody keeps a connection for longer than one job.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import json

from .config import Config
from .errors import CtxbillError, StoreBusyError
from .table import Table

# DuckDB is imported where it is used, because worker processes load this module and never connect.
if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    Connection = DuckDBPyConnection
else:
    Connection = Any
Parameters = Sequence[object] | Mapping[str, object] | None
Columns = list[bytes | list[bytes]] | bytes  # rows on their way into a table: a JSON array a column, or CSV

SQL = Path(__file__).parent / "sql"
MIGRATIONS = sorted((SQL / "migrations").glob("*.sql"))  # append-only: a store's version is how many it has had
PATIENCE_SECONDS = 120.0

log = logging.getLogger("ctxbill")
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "memory_limit": "2GB",
    "wal_autocheckpoint": "512MB",  # each checkpoint of a growing table rewrites its last rows
    # It sums the ledger by its own key before a join, which merges nothing and makes a report six times as slow.
    "disabled_optimizers": "partial_aggregate_pushdown",
}
_CSV = r"""
    auto_detect = false, header = false, escape = '"', new_line = '\n', nullstr = 'null', allow_quoted_nulls = false,
    hive_partitioning = false, parallel = false
"""
_encode_lines = json.Encoder().encode_lines
_turn = threading.RLock()  # one process cannot mix read-only and read-write connections


def columns_of(rows: Sequence[Sequence[object]]) -> Columns:
    columns: list[tuple[Any, ...]] = list(zip(*rows, strict=True))
    return [list(column) if isinstance(column[0], bytes) else json.encode(column) for column in columns]


def csv_of(rows: Sequence[Sequence[object]]) -> bytes:
    """Three times as fast, for flat rows and a writable store. JSON with no escapes is CSV once the brackets go."""
    lines = _encode_lines(rows)
    text = lines.translate(None, b"[]")
    if b"\\" in text or len(lines) - len(text) != 2 * len(rows):
        return b"".join(b",".join(map(_csv_cell, row)) + b"\n" for row in rows)
    return text


def _csv_cell(value: object) -> bytes:
    return b'"%b"' % value.encode().replace(b'"', b'""') if isinstance(value, str) else json.encode(value)


class Store:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.path = config.home / "ctxbill.duckdb"
        self.scratch = config.home / "loading.csv"  # only the holder of the write lock uses it
        self._db: Connection | None = None
        self._types: dict[str, dict[str, str]] = {}  # of each table's columns

    def reading(self, patience: float = PATIENCE_SECONDS) -> AbstractContextManager[Connection]:
        """A connection that can touch no other file. Queries inside it share it, and see one state of the store."""
        return self._connection(True, patience)

    def writing(self, patience: float = PATIENCE_SECONDS) -> AbstractContextManager[Connection]:
        return self._connection(False, patience)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """All or nothing, even if the process is killed."""
        import duckdb

        with self.writing() as db:
            db.begin()
            try:
                yield db
            except BaseException:
                with suppress(duckdb.Error):
                    db.rollback()
                raise
            db.execute("insert or replace into state values ('revision', uuid()::varchar)")
            db.commit()

    def query(self, sql: str, parameters: Parameters = None) -> Table:
        with self.reading() as db:
            result = db.execute(sql, parameters)
            return Table([column[0] for column in result.description or ()], result.fetchall())

    def state(self, key: str) -> str:
        """`revision` changes with every write, so a cache can be keyed by it."""
        found = self.query("select value from state where key = ?", [key]).rows
        return str(found[0][0]) if found else ""

    def insert(self, table: str, columns: Columns, condition: str = "", replacing: bool = False) -> None:
        """Load rows without pyarrow or pandas, either of which takes longer to import than most imports take."""
        if not columns:
            return
        with self.reading() as db:
            if table not in self._types:
                self._types[table] = {
                    name: str(kind) for name, kind, *_ in db.execute(f"from {table} limit 0").description
                }
            types, into = self._types[table], f"insert {'or replace' * replacing} into {table} select * from"
            if isinstance(columns, bytes):
                try:
                    self.scratch.write_bytes(columns)
                    sizes = f"max_line_size = {len(columns) + 1}, buffer_size = {len(columns) + 2}"  # any row fits
                    db.execute(
                        f"{into} read_csv(?, columns = {types}, {_CSV}, {sizes}) {condition}",
                        [escape(str(self.scratch))],
                    )
                finally:
                    self.scratch.unlink(missing_ok=True)
                return
            values = ", ".join(
                f'unnest(?::blob[]) as "{name}"'
                if kind == "BLOB"
                else f"""unnest(from_json(?, '["{kind}"]')) as "{name}" """
                for name, kind in types.items()
            )
            texts = [column.decode() if isinstance(column, bytes) else column for column in columns]
            db.execute(f"{into} (select {values}) {condition}", texts)

    def replace(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        with self.writing() as db:
            db.execute(f"delete from {table}")
            self.insert(table, columns_of(rows))

    @contextmanager
    def _connection(self, read_only: bool, patience: float) -> Iterator[Connection]:
        import duckdb

        with _turn:
            if self._db is not None:
                yield self._db
                return
            try:
                self._db = self._open(read_only, patience)
                with self._db:
                    yield self._db
            except (duckdb.ProgrammingError, duckdb.DataError, BrokenPipeError):
                raise  # not the store's fault
            except (duckdb.Error, OSError) as error:
                raise CtxbillError(_trouble(self.path, error)) from error
            finally:
                self._db = None

    def _open(self, read_only: bool, patience: float) -> Connection:
        import duckdb

        if not self.path.exists():
            self._create()
        db = self._connect(read_only, patience)
        try:
            version = _version(db)
        except duckdb.CatalogException:
            db.close()
            raise CtxbillError(f"{self.path} is not a ctxbill store. Move it away.") from None
        if version != len(MIGRATIONS):
            db.close()
            if version > len(MIGRATIONS):
                raise CtxbillError(f"{self.path} was written by a newer ctxbill. Upgrade ctxbill to open it.")
            with self._connect(False, patience) as db:
                _migrate(db, _version(db))
            db = self._connect(read_only, patience)
        if zone := self.config.zone():
            db.execute("set TimeZone = ?", [str(zone)])
        if read_only:
            db.execute("set enable_external_access = false; set lock_configuration = true")
        return db

    def _create(self) -> None:
        """Under another name first, so that nobody ever opens half a store."""
        import duckdb

        self.config.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = self.path.with_name(f"new-{os.getpid()}.duckdb")
        try:
            with duckdb.connect(draft, config=_SETTINGS) as db:
                db.execute("create table state (key varchar primary key, value varchar)")
                _migrate(db, 0)
            self.path.hardlink_to(draft)  # unlike a rename, this never replaces another command's store
        except FileExistsError:
            pass
        finally:
            draft.unlink(missing_ok=True)

    def _connect(self, read_only: bool, patience: float) -> Connection:
        import duckdb

        started, announced = time.monotonic(), False
        while True:
            try:
                return duckdb.connect(self.path, read_only=read_only, config=_SETTINGS)
            except (duckdb.IOException, duckdb.ConnectionException) as error:
                if not any(sign in str(error) for sign in ("lock", "another process", "different configuration")):
                    raise
            waited = time.monotonic() - started
            if waited >= patience:
                raise StoreBusyError(f"Another program holds {self.path} open. Close it there and try again.")
            if waited > 3 and not announced:
                log.warning("Waiting for another program that holds the store.")
                announced = True
            time.sleep(0.03)


def _version(db: Connection) -> int:
    return int(db.execute("select value from state where key = 'version'").fetchall()[0][0])


def _migrate(db: Connection, version: int) -> None:
    db.begin()
    for migration in MIGRATIONS[version:]:
        db.execute(migration.read_text(encoding="utf-8"))
    create_views(db)
    db.execute("insert or replace into state values ('version', ?)", [len(MIGRATIONS)])
    db.commit()


def create_views(db: Connection) -> None:
    """Views hold no data, so they are replaced rather than migrated. A file's number places it after those it uses."""
    for view in sorted((SQL / "views").glob("*.sql")):
        db.execute(f"create or replace view {view.stem.partition('_')[2]} as {view.read_text(encoding='utf-8')}")


def _trouble(path: Path, error: Exception) -> str:
    reason = str(error).splitlines()[0]
    if any(sign in reason.lower() for sign in ("not a valid duckdb", "corrupt", "serializ", "could not read")):
        return f"{path} is damaged ({reason}). Restore it from a backup, or move it away to start again from the logs."
    return f"Cannot use the store in {path.parent}: {reason}"
