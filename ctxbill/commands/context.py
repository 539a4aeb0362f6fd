from typing import TYPE_CHECKING

import click

from ..options import Query, reading_options
from ..output import bar, emit, heading, note, render

if TYPE_CHECKING:
    from ctxbill_warehouse.context import Prompt

_GROUPS = {"builtin": "built-in tools", "skill": "skills", "agent": "agents", "hook": "hooks"}
_LINES_SHOWN = 5


@click.command("context")
@click.argument("session_id", metavar="[SESSION]", required=False)
@click.option("--request", metavar="ID", help="This request, instead of the session's last.")
@click.option("--all", "in_full", is_flag=True, help="Show every tool, not only each owner's largest.")
@reading_options
def command(query: Query, session_id: str | None, request: str | None, in_full: bool) -> None:
    """Show what one prompt held, by server and tool.

    With no SESSION, the latest. `ctxbill sessions` lists sessions, and `ctxbill report --by request` their requests.
    """
    from ctxbill_warehouse.context import find_prompt

    with query._replace(session=session_id or query.session).reading() as (store, filters):
        prompt = find_prompt(store, filters, request)
    if query.format == "table":
        _draw(prompt, in_full)
    else:
        emit(prompt.table(), query.format)


def _draw(prompt: "Prompt", in_full: bool) -> None:
    from ctxbill_warehouse.table import Table
    from ctxbill_warehouse.text import plain

    request, chain = prompt.request, prompt.chain
    heading(f"{request.prompt:,} tokens, {request.read:,} of them read from the cache, to {request.model}")
    click.echo(plain(f"Request {prompt.index + 1} of {len(chain.turns)}, {request.request_id}"))
    click.echo(plain(f"Session {chain.session}" + f", subagent {chain.name}" * (chain.name != "main")) + "\n")
    groups: dict[str, list[tuple[str, int, str]]] = {}
    for owner, _, component, tool, tokens, precision in prompt.table().rows:
        kind, _, name = owner.partition(":")
        label = " ".join(dict.fromkeys(filter(None, (name if kind in _GROUPS else "", tool, component))))
        groups.setdefault(_GROUPS.get(kind, owner), []).append((label, tokens, precision))
    rows: list[tuple[object, ...]] = []
    for group, lines in sorted(groups.items(), key=lambda entry: -sum(line[1] for line in entry[1])):
        share = sum(tokens for _, tokens, _ in lines) / request.prompt
        rows.append((group, sum(tokens for _, tokens, _ in lines), f"{share:6.1%} {bar(share, 30)}"))
        shown = len(lines) if in_full or len(lines) == _LINES_SHOWN + 1 else _LINES_SHOWN
        rows += [(f"  {label}", tokens, f"       {precision}") for label, tokens, precision in lines[:shown]]
        if rest := lines[shown:]:
            rows.append((f"  {len(rest):,} more", sum(tokens for _, tokens, _ in rest), ""))
    click.echo(render(Table(["owner", "tokens", "picture"], rows), header=False))
    earlier = [found for index, found in chain.breaks.items() if index <= prompt.index]
    if earlier:
        click.echo()
        heading(f"Cache breaks so far: {len(earlier)}")
    for found in earlier[-_LINES_SHOWN:]:
        where = "this request" if found.turn.index == prompt.index else f"request {found.turn.index + 1}"
        click.echo(plain(f"  {where}: {found.lost:,} tokens lost to {found.why.cause}: {found.why.evidence}"))
    if "unobserved" in groups:
        note("`unobserved` was billed but not logged. It may include tool definitions.")
