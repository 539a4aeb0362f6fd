"""The ledger: every block is charged on every request that carries it, at the rate that its position paid.

The API bills a prompt's first tokens as cache reads, the next as one-hour writes, then five-minute writes, and the
rest as plain input. Walking every block on every request would be quadratic, so each account keeps a running sum of
what it holds in the prompt. All of that is charged at one bulk class, normally the read, and only the blocks that
are new or lie outside that class are visited.

Requests are summed in slices: runs of one chain that share a quarter of an hour and a price.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Container
from functools import lru_cache

from msgspec import Struct

from .models import TIER_THRESHOLDS
from .pieces import PRECISIONS, Piece, Precision, unbundle
from .records import Block, Item, key_of
from .sizing import Turn

SLICE_SECONDS = 900  # every time zone's midnight falls on a quarter of an hour
SLICE_REQUESTS = 62  # an entry marks its requests in the bits of one integer

# An entry is a list of integers, for speed. The token classes stand in the order in which a prompt is billed.
READ, WRITE_1H, WRITE_5M, PLAIN, OUTPUT, CALLS, ERRORS, SEARCHES, REQUEST_BITS, ACCOUNT, SLICE = range(11)
Entry = list[int]
_WEB_SEARCH = Piece(Block(Item("builtin:WebSearch", "call", "WebSearch"), 0), 0, "measured", 0)


# Account, owner, component, tool, precision, and the tokens that one unit of the account's entries stands for. A
# bundle has many members, and its entries count how often the whole was charged.
Member = tuple[int, str, str, str, Precision, int]


class Slice(Struct, gc=False):
    id: int
    turns: list[Turn]
    bits: int = 0


class _Account:
    __slots__ = ("carry", "first", "held", "unit")

    def __init__(self, key: int, unit: int = 1) -> None:
        self.first = [0, 0, 0, 0, 0, 0, 0, 0, 0, key, 0]
        self.carry = [0, 0, 0, 0, 0, 0, 0, 0, 0, key + 1, 0]
        self.unit = unit
        self.held = 0


def band_of(prompt_tokens: int) -> int:
    return bisect_left(TIER_THRESHOLDS, prompt_tokens)


@lru_cache(maxsize=65536)
def _sole_member(item: Item, precision: Precision) -> tuple[int, list[Member]]:
    key = key_of(f"{item!r}{precision}") & -2
    return key, [(key, item.owner, item.component, item.tool, precision, 1)]


class Ledger:
    """The entries of any number of chains."""

    def __init__(self, slice_requests: int = SLICE_REQUESTS) -> None:
        self.slices: list[Slice] = []
        self.entries: list[Entry] = []
        self.members: dict[int, list[Member]] = {}
        self.slice_requests = slice_requests

    def add_chain(self, chain_key: int, turns: list[Turn], billed_elsewhere: Container[str]) -> None:
        book = _Book(self)
        terms = None
        for turn in turns:
            request = turn.request
            if request.id in billed_elsewhere:
                book.carry_over(turn)
                continue
            band = band_of(request.prompt)
            now = request.at // SLICE_SECONDS, band, request.model, request.variant, request.branch, request.skill
            if now != terms or book.count == self.slice_requests:
                book.close()
                terms = now
                self.slices.append(current := Slice(chain_key + turn.index, []))
            current.turns.append(turn)
            book.charge(turn)
        book.close()


class _Book:
    """One chain's accounts, for the slice that is open."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.accounts: dict[Precision, dict[object, _Account]] = {precision: {} for precision in PRECISIONS}
        self.prompt: list[Piece] = []
        self.holders: list[_Account] = []  # the account of each piece of the prompt
        self.size = 0
        self.bulk = READ
        self.count = 0  # requests so far in the slice
        self.family = ""

    def account(self, piece: Piece) -> _Account:
        block, accounts, members = piece.block, self.accounts[piece.precision], self.ledger.members
        if not block.parts:
            if block.item not in accounts:
                key, members[key] = _sole_member(block.item, piece.precision)
                accounts[block.item] = _Account(key)
            return accounts[block.item]
        bundle = block.digest, piece.tokens, self.family
        if bundle not in accounts:
            key = key_of(f"{bundle}{piece.precision}") & -2
            if key not in members:
                members[key] = [
                    (key, item.owner, item.component, item.tool, part.precision, part.tokens)
                    for part in unbundle(piece, self.family)
                    if part.tokens and (item := part.block.item)
                ]
            accounts[bundle] = _Account(key, max(piece.tokens, 1))
        return accounts[bundle]

    def charge(self, turn: Turn) -> None:
        request, index = turn.request, turn.index
        if turn.keep < len(self.prompt):
            self._drop_from(turn.keep)
        self.family = turn.model.family
        read = request.read
        ends = (read, read + request.write_1h, read + request.write_1h + request.write_5m, request.prompt)
        position = self.size
        bulk = bisect_left(ends, position // 2) if position else self.bulk
        if bulk != self.bulk:
            self._change_bulk(bulk)
        bit = 1 << self.count
        if position > ends[bulk] or (bulk and ends[bulk - 1]):
            self._correct(ends, bit)

        self.count = count = self.count + 1
        accounts, holders, kind = self.accounts, self.holders, bisect_right(ends, position)
        for piece in turn.added:
            account = accounts[piece.precision].get(piece.block.item) or self.account(piece)
            holders.append(account)
            tokens = piece.tokens
            if not tokens:
                continue
            carry = account.carry
            entry = account.first if piece.born == index else carry
            position += tokens
            if position <= ends[kind]:
                entry[kind] += tokens
                entry[REQUEST_BITS] |= bit
            else:
                self._charge_across(piece, position - tokens, ends, entry, bit)
                kind = bisect_left(ends, position)
            # `close` charges what is held for the whole slice, so take off the requests that did not carry it.
            carry[bulk] -= tokens * count
            if not account.held:
                carry[REQUEST_BITS] |= -1 << count
            account.held += tokens
        self.prompt += turn.added
        self.size = position

        for piece in turn.reply:
            block = piece.block
            entry = (accounts[piece.precision].get(block.item) or self.account(piece)).first
            entry[OUTPUT] += piece.tokens
            entry[REQUEST_BITS] |= bit
            if block.item.component == "call":
                entry[CALLS] += 1
                if block.failed:
                    entry[ERRORS] += 1
        if request.web_searches:
            entry = self.account(_WEB_SEARCH).first
            entry[SEARCHES] += request.web_searches
            entry[REQUEST_BITS] |= bit

    def carry_over(self, turn: Turn) -> None:
        """Take in a request that another session pays for: it is only context here."""
        self._drop_from(turn.keep)
        self.family = turn.model.family
        for piece in turn.added:
            account = self.account(piece)
            self.holders.append(account)
            self.size += piece.tokens
            account.held += piece.tokens
            account.carry[self.bulk] -= piece.tokens * self.count
            if account.held:
                account.carry[REQUEST_BITS] |= -1 << self.count
        self.prompt += turn.added

    def close(self) -> None:
        """Write the entries of the ledger's last slice."""
        if not self.count:
            return
        entries, closed, bulk, count = self.ledger.entries, self.ledger.slices[-1], self.bulk, self.count
        all_bits = (1 << count) - 1
        bits = all_bits - sum([1 << place for place, turn in enumerate(closed.turns) if turn.request.extra_pass])
        closed.bits, slice_id = bits, closed.id
        for accounts in self.accounts.values():
            for account in accounts.values():
                first, carry, held = account.first, account.carry, account.held
                if first[REQUEST_BITS]:
                    account.first = [0, 0, 0, 0, 0, 0, 0, 0, 0, first[ACCOUNT], 0]
                    first[REQUEST_BITS] &= bits
                    first[SLICE] = slice_id
                    entries.append(first if account.unit == 1 else _in_units(first, account.unit))
                if carried := carry[REQUEST_BITS]:
                    account.carry = [0, 0, 0, 0, 0, 0, 0, 0, -1 if held else 0, carry[ACCOUNT], 0]
                    if carried & all_bits:
                        carry[bulk] += held * count
                        carry[REQUEST_BITS] = carried & bits
                        carry[SLICE] = slice_id
                        entries.append(carry if account.unit == 1 else _in_units(carry, account.unit))
        self.count = 0

    def _drop_from(self, keep: int) -> None:
        for piece, account in zip(self.prompt[keep:], self.holders[keep:], strict=True):
            self.size -= piece.tokens
            account.held -= piece.tokens
            account.carry[self.bulk] += piece.tokens * self.count
            if not account.held:
                account.carry[REQUEST_BITS] &= (1 << self.count) - 1
        del self.prompt[keep:], self.holders[keep:]

    def _change_bulk(self, bulk: int) -> None:
        if self.count:
            for accounts in self.accounts.values():
                for account in accounts.values():
                    account.carry[self.bulk] += account.held * self.count
                    account.carry[bulk] -= account.held * self.count
        self.bulk = bulk

    def _correct(self, ends: tuple[int, ...], bit: int) -> None:
        """Charge the held pieces that lie outside the bulk class at their own rates, from both ends inwards."""
        prompt, holders, bulk = self.prompt, self.holders, self.bulk
        back, position = len(prompt), self.size
        while position > ends[bulk]:
            back -= 1
            piece, carry = prompt[back], holders[back].carry
            position -= piece.tokens
            carry[bulk] -= piece.tokens
            self._charge_across(piece, position, ends, carry, bit)
        front = position = 0
        while bulk and position < ends[bulk - 1] and front < back:
            piece, carry = prompt[front], holders[front].carry
            carry[bulk] -= piece.tokens
            self._charge_across(piece, position, ends, carry, bit)
            position += piece.tokens
            front += 1

    def _charge_across(self, piece: Piece, start: int, ends: tuple[int, ...], entry: Entry, bit: int) -> None:
        """Charge a piece that may span several classes."""
        end = start + piece.tokens
        if start == end:
            return
        kind = bisect_right(ends, start)
        if piece.block.parts and end > ends[kind]:
            for part in unbundle(piece, self.family):
                account = self.account(part)
                self._charge_across(part, start, ends, account.carry if entry[ACCOUNT] & 1 else account.first, bit)
                start += part.tokens
            return
        entry[REQUEST_BITS] |= bit
        while end > ends[kind]:
            entry[kind] += ends[kind] - start
            start = ends[kind]
            kind = bisect_right(ends, start)
        entry[kind] += end - start


def _in_units(entry: Entry, unit: int) -> Entry:
    entry[:OUTPUT] = [tokens // unit for tokens in entry[:OUTPUT]]
    return entry
