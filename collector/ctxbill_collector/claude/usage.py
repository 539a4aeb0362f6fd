"""Anthropic's usage object, as token classes and price modifiers."""

from functools import lru_cache

from msgspec import structs

from ctxbill_warehouse.records import PROSE, SUMMARY, Block, Request

from .rows import Usage, decode_usage


def is_unique(message_id: str) -> bool:
    """Whether the API made this id. A gateway may give every reply the same short one."""
    return message_id.startswith("msg_") and len(message_id) >= 20


def token_classes(usage: Usage) -> tuple[int, int, int, int, int]:
    """(prompt, read, one-hour write, five-minute write, output). The total write outranks its split."""
    read, written, split = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens, usage.cache_creation
    write_1h = (split.ephemeral_1h_input_tokens or 0) if split else 0
    if written is None:
        written = write_1h + ((split.ephemeral_5m_input_tokens or 0) if split else 0)
    if write_1h > written:
        write_1h = written
    return (usage.input_tokens or 0) + read + written, read, write_1h, written - write_1h, usage.output_tokens or 0


def to_keep(usage: Usage) -> Usage:
    """Without `iterations` that only repeat it, and holding on to no chunk of the log."""
    if passes := usage.iterations:
        is_plain = len(passes) == 1 and b'"message"' in bytes(passes[0])
        usage.iterations = None if is_plain else [raw.copy() for raw in passes]
    return usage


@lru_cache(maxsize=256)
def variant_of(speed: str | None, geography: str | None, tier: str | None) -> str:
    modifiers = {"batch": tier == "batch", "committed": tier == "priority", "fast": speed == "fast"}
    return ",".join(name for name, applies in {**modifiers, "us": geography == "us"}.items() if applies)


def passes_of(request: Request, usage: Usage) -> list[Request]:
    """Take apart a call in which the server did several things, leaving its last pass in `request`.

    Advisor and compaction tokens stand outside the top-level counts. The other passes are summed in them, and
    the size of the context is that of the last.
    """
    iterations = [decode_usage(raw) for raw in usage.iterations or ()]
    passes = [token_classes(iteration) for iteration in iterations if iteration.type == "message"]
    more = []
    whole = request.prompt, request.read, request.write_1h, request.write_5m, request.output
    if len(passes) > 1 and tuple(map(sum, zip(*passes, strict=True))) == whole:
        for number, tokens in enumerate(passes[:-1]):
            earlier = structs.replace(request, id=f"{request.id}#{number}", reply=[], extra_pass=True, web_searches=0)
            more.append(_with_tokens(earlier, tokens))
            request.parent, request.entered, request.events = earlier.id, [], ()
        _with_tokens(request, passes[-1])
    for number, iteration in enumerate(iterations):
        if iteration.type in ("advisor_message", "compaction"):
            is_advisor = iteration.type == "advisor_message"
            aside = structs.replace(request, parent="", entered=[], events=(), prefix="", side=True, web_searches=0)
            aside.id, aside.chain = f"{request.id}#{iteration.type}{number}", f"{request.chain}/{iteration.type}"
            aside.reply, aside.extra_pass = [Block(PROSE if is_advisor else SUMMARY, 0)], not is_advisor
            if is_advisor:
                aside.model = iteration.model or request.model
                aside.variant = variant_of(iteration.speed, usage.inference_geo, usage.service_tier)
            more.append(_with_tokens(aside, token_classes(iteration)))
    return more


def _with_tokens(request: Request, tokens: tuple[int, int, int, int, int]) -> Request:
    request.prompt, request.read, request.write_1h, request.write_5m, request.output = tokens
    return request
