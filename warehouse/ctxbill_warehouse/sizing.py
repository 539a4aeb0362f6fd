"""Giving every block of every prompt a size, so that each prompt sums to the usage that was reported for it.

The growth from one prompt to the next, less the reply in between, is the size of what entered. Where that cannot be
trusted, blocks are estimated and the difference is settled by `_evict`, or goes to the part that nobody saw.
"""

from collections.abc import Callable
from itertools import chain
from operator import is_

from msgspec import Struct

from .models import Model, identify
from .pieces import Piece, counted, estimate, rescale, resized, share, tokens_in
from .records import INHERITED, PROSE, SYSTEM, THINKING, UNOBSERVED, Block, Prefix, Request
from .tokens import CHARS_PER_TOKEN

MIN_BREAK_TOKENS = 1000

_STOP_TOKENS = 3  # worth allowing for only where all else is recorded
_UNSEEN = Block(UNOBSERVED, 0)
_INHERITED = Block(INHERITED, 0)
_UNSEEN_REPLY = [Block(PROSE, 0)]


class Turn(Struct):  # not `gc=False`: freeing a long line of those overflows the stack
    """A request with sizes. Its prompt is the first `keep` pieces of the turn before, then `added`."""

    request: Request
    model: Model
    index: int
    parent: "Turn | None"
    keep: int
    added: list[Piece]
    head: int  # how many of the prompt's pieces are tools and system prompt
    reply: list[Piece]
    cached: int  # tokens that it left in the cache


def prompt_of(turns: list[Turn], index: int) -> list[Piece]:
    runs, wanted = [], turns[index].keep + len(turns[index].added)
    while wanted:
        turn = turns[index]
        if turn.keep < wanted:
            runs.append(turn.added[: wanted - turn.keep])
            wanted = turn.keep
        index -= 1
    return [piece for run in reversed(runs) for piece in run]


def size_chain(requests: list[Request], prefixes: dict[str, Prefix], preloaded: list[Block]) -> list[Turn]:
    """`preloaded` holds definitions known to be in the prompt where no prefix was recorded."""
    turns: list[Turn] = []
    by_id: dict[str, Turn] = {}
    last = latest_main = None
    for index, request in enumerate(requests):
        model = identify(request.model)
        parent = latest_main if request.parent is None else by_id.get(request.parent)
        added = None
        if last and parent is last and model.family == last.model.family and request.prefix == last.request.prefix:
            added = _appended(last, request, index)
            keep, head = last.keep + len(last.added), last.head
        if added is None:
            keep, added, head = _rewritten(turns, parent, request, prefixes.get(request.prefix), preloaded)
        precision = "split" if request.reply and not request.placeholder else "estimated"
        reply = share(request.output, request.reply or _UNSEEN_REPLY, model.family, index, precision)  # type: ignore[arg-type]
        cached = request.prompt if model.caches_unasked else request.read + request.write_1h + request.write_5m
        last = by_id[request.id] = Turn(request, model, index, parent, keep, added, head, reply, cached)
        turns.append(last)
        if not request.side:
            latest_main = last
    return turns


def _appended(parent: Turn, request: Request, index: int) -> list[Piece] | None:
    """What a request added to the end of its parent's prompt, or None if it seems to have changed more."""
    family, entered = parent.model.family, request.entered
    growth = request.prompt - parent.request.prompt
    if growth < 0:
        return None
    reply = [] if request.drops_reply else parent.reply
    room = growth - parent.request.output if reply else growth
    held = request.read + MIN_BREAK_TOKENS > parent.cached > 0  # the cache proves that the rest is unchanged
    if reply and parent.request.placeholder:
        new = [estimate(block, family, index) for block in entered]
        reply = [estimate(piece.block, family, piece.born) for piece in reply]
        if not held and not _is_plausible(growth, reply + new, request):
            return None
        room = growth - tokens_in(new)
        if room < tokens_in(reply) // 2:
            return rescale(reply + new, growth)
        return share(room, [piece.block for piece in reply], family, parent.index, "estimated") + new
    if not held and parent.cached and not _is_plausible(room, [estimate(b, family, index) for b in entered], request):
        return None
    if request.prefix and reply and entered and room > 0:
        reply = _without_stop(reply)
        room = growth - tokens_in(reply)
    if room > 0 or (room == 0 and not entered):
        return reply + share(room, entered or [_UNSEEN], family, index)
    if not held:
        return None
    new = [estimate(block, family, index) for block in entered]
    return _evict(reply + new, tokens_in(reply + new) - growth, range(len(reply)))


def _without_stop(reply: list[Piece]) -> list[Piece]:
    """The tokens that end a reply are billed as output and not sent again. They sit in the piece that took the rest."""
    taker = next((piece for piece in reply if not piece.block.counts), reply[-1])
    shorter = Piece(taker.block, max(0, taker.tokens - _STOP_TOKENS), taker.precision, taker.born)
    return [shorter if piece is taker else piece for piece in reply]


def _is_plausible(tokens: int, estimates: list[Piece], request: Request) -> bool:
    """Whether growth is near enough to the estimates to be these blocks' size and nothing else."""
    expected = tokens_in(estimates)
    # The size of a definition that was only named is anyone's guess.
    guessed = any(block.item.component == "definition" and not block.counts for block in request.entered)
    return tokens > 0 if guessed else expected // 2 - 200 <= tokens <= expected * 2 + MIN_BREAK_TOKENS


def _rewritten(
    turns: list[Turn], parent: Turn | None, request: Request, prefix: Prefix | None, preloaded: list[Block]
) -> tuple[int, list[Piece], int]:
    """Size a whole prompt: a first request, a branch, or one whose tools, model or history changed."""
    index, family = len(turns), identify(request.model).family
    current = prompt_of(turns, index - 1) if turns else []
    model_turn = parent or (turns[-1] if turns else None)  # after a compaction the head is still the same
    earlier = current if not model_turn or model_turn is turns[-1] else prompt_of(turns, model_turn.index)
    old_head = earlier[: model_turn.head] if model_turn else []
    history = earlier[len(old_head) :] if parent else []
    reply = [] if not parent or request.drops_reply else parent.reply
    if parent and parent.request.placeholder:
        reply = [estimate(piece.block, parent.model.family, piece.born) for piece in reply]
    retokenized = model_turn is not None and model_turn.model.family != family
    if model_turn and retokenized:
        ratio = CHARS_PER_TOKEN[model_turn.model.family] / CHARS_PER_TOKEN[family]
        old_head, history, reply = (_retokenized(run, family, ratio) for run in (old_head, history, reply))
    head = _head(prefix, preloaded, old_head, family, index)
    new = [estimate(block, family, -1 if block.kept else index) for block in request.entered]
    room = request.prompt - tokens_in(head) - tokens_in(history) - tokens_in(reply)

    if request.inherits and not parent and room > tokens_in(new):
        history, room = [Piece(_INHERITED, room - tokens_in(new), "estimated", index)], tokens_in(new)
    elif model_turn and not retokenized and new and room > 0 and _is_plausible(room, new, request):
        unsure = not parent or parent.request.placeholder or not (prefix or head == old_head)
        new = share(room, request.entered, family, index, "estimated" if unsure else "split")
        new = [Piece(p.block, p.tokens, p.precision, -1) if p.block.kept else p for p in new]
    prompt = head + history + reply + new
    spare = room - tokens_in(new)
    if retokenized:
        prompt = _fit(prompt, request.prompt, lambda piece: counted(piece.block, family) is None)
    elif spare > 0 or (not old_head and head[-1].tokens + spare >= 0):
        prompt[len(head) - 1] = resized(head[-1], head[-1].tokens + spare)
    elif spare and prefix and -spare < tokens_in([piece for piece in prompt if _is_clients(piece)]) // 2:
        prompt = _fit(prompt, request.prompt, _is_clients)  # such a client words its reminders anew on a resume
    elif spare:
        prompt = _evict(prompt, -spare, range(len(head) + len(history), len(prompt) - len(new)))

    keep = [*map(is_, prompt, current), False].index(False)
    return keep, prompt[keep:], len(head)


def _head(prefix: Prefix | None, preloaded: list[Block], old: list[Piece], family: str, index: int) -> list[Piece]:
    """Tools, then one piece for the system prompt or for all that is unobserved, which takes up any remainder."""
    if prefix is None:
        known = [estimate(Block(b.item, b.chars, b.counts, False, b.digest, b.parts), family, index) for b in preloaded]
        guessed = [Piece(piece.block, piece.tokens, "estimated", index) for piece in known]
        return old or [*guessed, Piece(_UNSEEN, 0, "estimated", index)]
    digest = "".join(block.digest for block in prefix.system)
    system = estimate(Block(SYSTEM, sum(block.chars for block in prefix.system), digest=digest), family, index)
    if old and old[-1].block.digest == digest:
        system = old[-1]
    elif old and old[-1].block.item == SYSTEM:
        change = system.tokens - estimate(old[-1].block, family, index).tokens
        system = Piece(system.block, max(0, old[-1].tokens + change), "estimated", old[-1].born)
    if prefix.tools is None:
        return [system]
    same = old and old[0].block.digest == prefix.tools.digest
    return [old[0] if same else estimate(prefix.tools, family, old[0].born if old else index), system]


def _retokenized(pieces: list[Piece], family: str, ratio: float) -> list[Piece]:
    return [
        Piece(piece.block, round(piece.tokens * ratio), "estimated", piece.born)
        if counted(piece.block, family) is None
        else estimate(piece.block, family, piece.born)
        for piece in pieces
    ]


def _is_clients(piece: Piece) -> bool:
    return piece.block.item == SYSTEM


def _fit(prompt: list[Piece], total: int, is_loose: Callable[[Piece], bool]) -> list[Piece]:
    """Reach the total by scaling only some pieces, if they are enough."""
    loose = [piece for piece in prompt if is_loose(piece)]
    room = total - tokens_in(prompt) + tokens_in(loose)
    if room < 0 or not loose:
        return rescale(prompt, total)
    scaled = iter(rescale(loose, room))
    return [next(scaled) if is_loose(piece) else piece for piece in prompt]


def _evict(pieces: list[Piece], excess: int, last_reply: range) -> list[Piece]:
    """Shrink by `excess` when no record says what left: thinking first, then the last reply, then everything."""
    pieces = list(pieces)
    thinking = (place for place in reversed(range(len(pieces))) if pieces[place].block.item == THINKING)
    for place in chain(thinking, last_reply):
        if excess <= 0:
            break
        cut = min(excess, pieces[place].tokens)
        pieces[place] = resized(pieces[place], pieces[place].tokens - cut)
        excess -= cut
    return rescale(pieces, tokens_in(pieces) - excess) if excess else pieces
