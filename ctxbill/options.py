"""The options that all reading commands share, and opening the store for them."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from .output import note

if TYPE_CHECKING:  # `--help` loads every command, so none of them imports the warehouse at the top
    from ctxbill_collector.importer import Imported, Progress
    from ctxbill_warehouse.filters import Filters
    from ctxbill_warehouse.store import Store

format_option = click.option(
    "--format", type=click.Choice(["table", "json", "csv"], case_sensitive=False), default="table", help="How to print."
)
_OPTIONS = (
    click.option("--since", metavar="DATE", help="From this day or time: 2026-12-01, 2026-12, today, 7d, 12h."),
    click.option("--until", metavar="DATE", help="Up to and including this day."),
    click.option("--project", metavar="NAME", help="Only this project."),
    click.option("--session", metavar="ID", help="Only this session; the start of its id will do."),
    click.option("--client", metavar="NAME", help="Only this client, such as claude-code or codex."),
    click.option("--user", metavar="NAME", help="Only this user."),
    click.option("--team", metavar="NAME", help="Only this team."),
    format_option,
    click.option("--no-import", is_flag=True, help="Do not look for new logs first."),
)


class Query(NamedTuple):
    """The shared options, as typed."""

    since: str | None = None
    until: str | None = None
    project: str | None = None
    session: str | None = None
    client: str | None = None
    user: str | None = None
    team: str | None = None
    format: str = "table"
    no_import: bool = False

    @contextmanager
    def reading(self) -> "Iterator[tuple[Store, Filters]]":
        """Import what is new, and resolve the filters. The store stays open, so print only afterwards."""
        from ctxbill_collector.importer import caught_up
        from ctxbill_warehouse.filters import make_filters

        store, typed = open_store(), self._asdict()
        del typed["format"], typed["no_import"]
        if store.config.section("made_up", bool):
            note("This is the demo's made-up data.")
        with ExitStack() as stack:
            with progress_bar() as progress:
                imported = stack.enter_context(caught_up(store, not self.no_import, progress))
            report_skipped(imported)
            yield store, make_filters(store, **typed)

    def open(self) -> "tuple[Store, Filters]":
        """The same for a command that writes, or works for long: it holds no connection."""
        with self.reading() as opened:
            return opened


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared options, and passes them to the command as `query`."""

    @wraps(command)
    def with_query(**given: Any) -> None:
        command(query=Query(*(given.pop(name) for name in Query._fields)), **given)

    decorated: Callable[..., None] = with_query
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def open_store() -> "Store":
    from ctxbill_warehouse.config import load_config
    from ctxbill_warehouse.store import Store

    return Store(load_config())


@contextmanager
def progress_bar() -> "Iterator[Progress]":
    """It appears on a terminal only, and only once there is more than one step."""
    with ExitStack() as stack:
        bars: list[Any] = []

        def advance(done: int, total: int) -> None:
            if not bars and done < total and sys.stderr.isatty():
                bars.append(stack.enter_context(click.progressbar(length=total, label="Importing", file=sys.stderr)))
            for bar in bars:
                bar.update(done - bar.pos)

        yield advance


def report_skipped(imported: "Imported") -> None:
    if imported.skipped:
        reasons = [f"{reason} ({count:,})" for reason, count in imported.skipped.most_common(4)]
        note(f"Skipped: {'; '.join(reasons)}. `ctxbill doctor` has the details.")
