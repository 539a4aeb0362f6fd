"""The command line. Each command is a module in `commands/`, imported only when it is needed."""

import atexit
import gc
import logging
import pkgutil
from importlib import import_module
from typing import Any

import click

from ctxbill_warehouse.errors import CtxbillError
from ctxbill_warehouse.text import plain

from . import commands
from .options import Query, reading_options

_GC_THRESHOLD = 50_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{commands.__name__}.{cmd_name}{'_' * (cmd_name == 'import')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CtxbillError as error:
            raise click.ClickException("\n".join(map(plain, str(error).split("\n")))) from error


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(plain(record.getMessage()), err=True)


@click.group(
    "ctxbill", cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="ctxbill")
@reading_options
def cli(query: Query) -> None:
    """The itemised bill for a coding agent's context.

    With no command, shows the headline: spend by owner, idle servers, cache breaks and the top advice.
    """
    logger = logging.getLogger("ctxbill")
    logger.handlers, logger.propagate = [_Notices()], False
    context = click.get_current_context()
    if context.invoked_subcommand is None:
        from .headline import show_headline

        show_headline(query)
    elif query != Query():
        raise click.UsageError(f"Options go after the command: ctxbill {context.invoked_subcommand} [OPTIONS].")


def main() -> None:
    # Collecting garbage at the default pace, and again at exit, takes a tenth of a short command's time.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    cli(prog_name="ctxbill")
