"""Dividing a thread's history into requests: what entered the prompt before each, and what it replied."""

from msgspec import Raw
from msgspec.structs import replace

from ctxbill_warehouse.models import OTHER, identify
from ctxbill_warehouse.records import (
    MAIN_CHAIN,
    SUMMARY,
    THINKING,
    USER_TEXT,
    Block,
    Event,
    Prefix,
    Request,
    Session,
    Source,
    digest_of,
)
from ctxbill_warehouse.tokens import TokenCounter

from ..content import MAX_COUNTED_CHARS, Text, count_mixed_step
from ..moments import seconds_in
from .rows import Usage

LONGEST_WAIT_SECONDS = 3600  # a reply later than this was asked for again, unrecorded
MAX_HELD_TEXTS = 500
_LOG = int(Source.LOG)


class Steps:
    """Usage is written after a reply and, in some versions, after that reply's results too."""

    def __init__(self, session: Session, counter: TokenCounter) -> None:
        self.session, self.counter = session, counter
        self.chain, self.model, self.family = MAIN_CHAIN, "unknown", OTHER
        self.variant = self.settings = self.version = self.branch = self.prefix = ""
        self.tools: Block | None = None
        self.instructions: Block | None = None
        self.parent = ""
        self.inherits = False
        self.entered: list[Block] = []  # sent with the request that is being answered
        self.reply: list[Block] = []
        self.waiting: list[Block] = []  # for the next request
        self.events: tuple[Event, ...] = ()
        self.asked_at = self.sent_at = self.replied_at = ""
        self.interrupted = False  # a message came while the reply had no usage yet
        self.unbilled: tuple[int, int, str, str] | None = None  # such a reply: its place in `entered`, and its times
        self.texts: dict[int, Text] = {}
        self.carried = self.carried_tokens = 0  # how much of `entered` another thread first paid for
        self.carried_thinking: list[Block] = []
        self.turns: list[tuple[str, list[Block], int, list[Block], int]] = []  # where each user message came

    def use_model(self, model: str | None) -> None:
        if model and model != self.model:
            self.model, self.family = model, identify(model).family

    def hold(self, block: Block, content: Raw | str) -> None:
        """Keep a text until its step is complete, in case it must be counted."""
        if len(self.texts) < MAX_HELD_TEXTS and len(content) <= MAX_COUNTED_CHARS:
            self.texts[id(block)] = Text(block, content)

    def replied(self, block: Block, timestamp: str) -> None:
        if self.interrupted or not self.reply:
            self._send(timestamp)
        self.reply.append(block)

    def _send(self, timestamp: str) -> None:
        if self.reply:
            self.unbilled = len(self.entered), len(self.reply), self.sent_at, self.replied_at
            self.entered += self.reply
            self.reply = []
        self.entered += self.waiting
        self.waiting = []
        self.sent_at, self.replied_at, self.interrupted = self.asked_at, timestamp, False

    def told(self, blocks: list[Block], timestamp: str) -> None:
        """A message to the model."""
        if any(block.item is USER_TEXT for block in blocks):
            self.turns.append((self.parent, self.entered, len(self.entered), self.waiting, len(self.waiting)))
        self.waiting += blocks
        self.asked_at, self.interrupted = timestamp, bool(self.reply)

    def roll_back(self, turns: int) -> None:
        if turns > 0 and self.turns:
            self.parent, entered, sent, waiting, unsent = self.turns[max(0, len(self.turns) - turns)]
            del self.turns[-turns:]
            self._restart(entered[:sent] + waiting[:unsent], Event("history_edited", detail="turns were rolled back"))

    def compact(self) -> None:
        self.parent, self.inherits, self.turns = "", False, []
        self._restart([], Event("compaction"))

    def _restart(self, waiting: list[Block], event: Event) -> None:
        self.entered, self.reply, self.waiting, self.unbilled, self.carried = [], [], waiting, None, 0
        self.events += (event,)

    def summarised(self, request: Request) -> None:
        """Mark the request that wrote a compaction's summary."""
        request.side = True
        request.events += (Event("compaction", detail="by this call"),)
        request.reply = [block for block in request.reply if block.item == THINKING] + [Block(SUMMARY, 0)]

    def carry(self, usage: Usage) -> None:
        """End a request that another thread paid for. Here it is only history."""
        if not self.reply:
            self._send("")
        shrank = usage.input_tokens < self.carried_tokens
        for block in self.carried_thinking if shrank else ():  # some models drop it at the user's next message
            block.counts, block.chars = None, 0
        self.carried_thinking = [] if shrank else self.carried_thinking
        self.carried_thinking += self._add_thinking(usage)
        self.entered += self.reply
        self.reply, self.unbilled, self.texts = [], None, {}
        self.carried, self.carried_tokens = len(self.entered), usage.input_tokens + usage.output_tokens
        self.events = tuple(dict.fromkeys(event for event in self.events if event.server))

    def bill_interrupted(self, key: str, usage: Usage) -> None:
        """Bill the earlier reply whose own usage was never written."""
        if self.unbilled:
            start, length, sent_at, replied_at = self.unbilled
            blocks, later = self.entered, (self.reply, self.sent_at, self.replied_at, self.events)
            self.entered, self.reply, self.events = blocks[:start], blocks[start : start + length], ()
            self.sent_at, self.replied_at = sent_at, replied_at
            self.bill(key, usage, replied_at)
            self.entered, (self.reply, self.sent_at, self.replied_at, self.events) = blocks[start + length :], later

    def bill(self, key: str, usage: Usage, timestamp: str) -> Request:
        if not self.reply:
            self._send(timestamp)
        try:
            at = seconds_in(self.replied_at)
            started_at = seconds_in(self.sent_at)
        except ValueError:
            at = started_at = seconds_in(timestamp)
        if not 0 <= at - started_at <= LONGEST_WAIT_SECONDS:
            started_at = at
        if self.texts:
            self._count()
        if usage.reasoning_output_tokens:
            self._add_thinking(usage)
        if not self.parent:
            self._begin_history()
        prompt = usage.input_tokens
        read = min(usage.cached_input_tokens or 0, prompt)
        written = min(usage.cache_write_input_tokens, prompt - read) if usage.cache_write_input_tokens else 0
        request = Request(
            key,
            key,
            self.chain,
            self.parent,
            at,
            started_at,
            self.model,
            self.variant,
            prompt,
            read,
            0,
            written,
            usage.output_tokens,
            self.entered,
            self.reply,
            _LOG,
            self.version,
            self.branch,
            self.settings,
            False,
            self.prefix,
            "",
            self.events,
        )
        if self.inherits:
            request.inherits, self.inherits = True, False
        self.session.requests.append(request)
        self.parent, self.entered, self.reply, self.events, self.unbilled = key, [], [], (), None
        self.asked_at = timestamp
        return request

    def _add_thinking(self, usage: Usage) -> list[Block]:
        tokens = usage.reasoning_output_tokens
        self.reply[:0] = thinking = [Block(THINKING, tokens * 4, {self.family: tokens})] if tokens else []
        return thinking

    def _count(self) -> None:
        texts = self.texts
        count_mixed_step(self.entered, texts, self.family, self.counter)
        count_mixed_step(self.reply, texts, self.family, self.counter)
        self.texts = {id(block): texts[id(block)] for block in self.waiting if id(block) in texts}

    def _begin_history(self) -> None:
        """Only code mode records its tools. Elsewhere they are the unobserved part in front of the instructions."""
        is_old = bool(self.carried or self.session.requests)
        carried = [replace(block, kept=True) for block in self.entered[: self.carried] if block.chars]
        self.entered, self.carried = carried + self.entered[self.carried :], 0
        system = [self.instructions] if self.instructions else []
        if self.tools:
            self.prefix = digest_of(f"{self.tools.digest}{system}".encode())
            self.session.prefixes[self.prefix] = Prefix(self.tools, system)
        elif system:
            self.entered = [replace(system[0], kept=is_old), *self.entered]
