"""Billing the requests of one replayed conversation."""

from ..ledger import band_of
from ..models import Model
from ..prices import Rate
from ..sizing import MIN_BREAK_TOKENS
from .bill import Bill
from .outline import Step, Usage

_UNPRICED = Rate(0, 0, 0, 0, 0, 0)


class Sender:
    """Sends the requests that stand for one real step. Each reads what the one before it cached."""

    def __init__(self, bill: Bill, ttl: str) -> None:
        self.bill, self.ttl = bill, ttl
        self.unbilled = Bill()
        self.readable = 0  # tokens that the next request can read
        self.due = 0  # what it would read if nothing had broken
        self.chance = 0.0  # of a break that may or may not happen before it
        self.floor = 0  # what such a break leaves

    def begin(self, step: Step, model: Model, rates: list[Rate], window: int) -> None:
        self.step, self.model, self.rates, self.window = step, model, rates or [_UNPRICED], window
        self.payer = self.bill if step.billed else self.unbilled
        self.long_lived = self.ttl == "1h" if self.ttl else step.long_lived

    def rate(self, prompt: int) -> Rate:
        return self.rates[band_of(prompt) if len(self.rates) > 1 else 0]

    def risk(self, chance: float, floor: int) -> None:
        if chance:
            self.floor = min(floor, self.floor) if self.chance else floor
            self.chance = 1 - (1 - self.chance) * (1 - min(chance, 1))

    def send(self, prompt: int, output: int, uncached: int = 0) -> Rate:
        """`uncached` tokens at the end of the prompt are plain input, besides those that really were."""
        step, model, bill, rate = self.step, self.model, self.payer, self.rate(prompt)
        usage = step.usage
        written = usage.write_1h + usage.write_5m
        plain = usage.prompt - usage.read - written
        too_short = prompt < model.min_cacheable <= usage.prompt
        bills_writes = not too_short and (written or (usage.read and not model.caches_unasked))
        cacheable = max(0, prompt - plain - uncached) if bills_writes else prompt
        read = 0 if too_short else min(self.readable, cacheable)
        due = min(self.due, prompt)
        broke = float(due - read >= MIN_BREAK_TOKENS)
        if self.chance:
            if not broke and read - self.floor >= MIN_BREAK_TOKENS:
                broke = self.chance
            read -= round(self.chance * max(0, read - self.floor))
        write = cacheable - read if bills_writes else 0
        if self.long_lived != step.long_lived or not (usage.write_1h and usage.write_5m):
            write_cost = write * (rate.write_1h if self.long_lived else rate.write_5m)
        else:
            write_5m = min(write, usage.write_5m)
            write_cost = write_5m * rate.write_5m + (write - write_5m) * rate.write_1h
        bill.cost += read * rate.read + write_cost + (prompt - read - write) * rate.plain + output * rate.output
        bill.requests += step.counted

        lost = due - read if broke else 0
        if broke:
            bill.breaks += broke
            bill.premium += lost * ((write_cost // write if write else rate.plain) - rate.read)
        self._reprice(max(0, write - lost), rate)
        if prompt > bill.peak:
            bill.peak = prompt
        if prompt > self.window:
            bill.overflows += 1
        is_cached = model.caches_unasked or bills_writes
        self.readable = self.due = (prompt if model.caches_unasked else cacheable) if is_cached else 0
        self.chance = 0.0
        return rate

    def send_tail(self, tail: list[Usage], change: int) -> Rate:
        """Requests that only appended read all that the policy added before them. One rate must hold for all."""
        bill, last = self.payer, tail[-1]
        rate = self.rate(last.prompt + change)
        read = write = prompt = output = 0
        for usage in tail:
            prompt += usage.prompt
            read += usage.read
            write += usage.write_1h + usage.write_5m
            output += usage.output
        bill.cost += (read + change * len(tail)) * rate.read + (prompt - read - write) * rate.plain
        bill.cost += write * (rate.write_1h if self.long_lived else rate.write_5m) + output * rate.output
        bill.requests += len(tail)
        bill.peak = max(bill.peak, last.prompt + change)
        self._reprice(write, rate)
        self.readable = self.due = cached_by(last, self.model) + change
        return rate

    def _reprice(self, written: int, rate: Rate) -> None:
        if self.long_lived != self.step.long_lived:
            self.payer.lifetime += written * (rate.write_1h - rate.write_5m) * (1 if self.long_lived else -1)


def cached_by(usage: Usage, model: Model) -> int:
    return usage.prompt if model.caches_unasked else usage.read + usage.write_1h + usage.write_5m
