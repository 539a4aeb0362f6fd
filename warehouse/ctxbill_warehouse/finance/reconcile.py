"""A provider's report beside the warehouse, by UTC day, model and token class."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache, partial

from msgspec import Struct

from ..errors import CtxbillError
from ..filters import Filters
from ..grouping import CLASSES
from ..price_list import priced_model
from ..store import Store
from ..table import Table
from .charges import charges
from .invoice import OTHER, SEARCH, Figures, Line, Page, joined
from .sellers import ANTHROPIC, seller_of

COLUMNS = [
    *("day", "model", "token_class", "report_tokens", "warehouse_tokens", "report_usd", "warehouse_usd"),
    *("report_list_usd", "warehouse_list_usd", "coverage"),
]
Key = tuple[str, str | None, str | None]  # day, model and token class
Span = tuple[datetime, datetime]


class Reconciliation(Struct):
    """The totals are in `measure`: list prices where the report has them, else its amounts, else tokens."""

    measure: str  # list_usd, usd or tokens
    report: float
    warehouse: float
    covered: float  # row by row the lesser of the two, so that a surplus on one day hides no gap on another
    coverage: float | None
    discount_share: float | None  # what the report shows to have been taken off the list price
    warnings: list[str]
    rows: Table


class _Used(Struct):
    at: datetime
    model: str
    token_class: str
    figures: Figures


def reconcile(store: Store, pages: list[Page], filters: Filters) -> Reconciliation:
    """Only the time that the report spans is compared, and only use that Anthropic itself would report."""
    reported: dict[Key, Figures] = defaultdict(Figures)
    own: dict[Key, Figures] = defaultdict(Figures)
    model_name = cache(lambda model: _model_name(store, model))
    left_out: dict[str, Decimal] = defaultdict(Decimal)
    unpriced: set[str] = set()
    for measure in ("tokens", "usd"):
        if lines := {line: figures for line, figures in joined(pages, measure).items() if _is_in(line, filters)}:
            having = [p for p in pages if not p.lines or any(getattr(f, measure) is not None for f in p.lines.values())]
            key_of = _grouping(list(lines))
            for line, figures in lines.items():
                reported[key_of(line.start, line.model and model_name(line.model), line.token_class)].add(
                    _only(figures, measure)
                )
            left_out.clear()
            for used in _usage(store, filters, having, left_out):
                if used.figures.usd is None and measure == "usd":
                    unpriced.add(used.model)
                own[key_of(used.at, model_name(used.model), used.token_class)].add(_only(used.figures, measure))
    if not reported:
        raise CtxbillError("The report shows no usage" + " in this period" * bool(filters.since or filters.until) + ".")
    warnings = [*_doubts(pages)]
    warnings += [f"Left out of the warehouse's side: ${usd:,.2f} of {why}." for why, usd in sorted(left_out.items())]
    warnings += [f"{model} has no price, so the warehouse shows no cost for it." for model in sorted(unpriced)]
    return _compared(reported, own, warnings)


def _is_in(line: Line, filters: Filters) -> bool:
    return filters.covers(line.start.timestamp())


def _only(figures: Figures, measure: str) -> Figures:
    return Figures(figures.tokens) if measure == "tokens" else Figures(None, figures.usd, figures.list_usd)


def _model_name(store: Store, model: str) -> str:
    """The Console's cost download says "Claude Sonnet 3.5" for claude-3-5-sonnet-20241022."""
    name = priced_model(store.config, "-".join(model.split())).name
    return re.sub(r"^claude-([a-z]+)-(3(?:-\d)?)$", r"claude-\2-\1", name)


def _grouping(lines: list[Line]) -> Callable[[datetime, str | None, str | None], Key]:
    """Both sides are summed as coarsely as the report is."""
    of_tokens = [line for line in lines if line.token_class not in (SEARCH, OTHER)]
    if len({(line.model is None) for line in of_tokens if line.token_class}) > 1:
        raise CtxbillError("Some pages are grouped by model and some are not. Reconcile one report at a time.")
    by_model = any(line.model for line in of_tokens)
    classes = {line.token_class for line in lines}
    weeks = sorted({(line.start, line.end) for line in lines if line.end - line.start > timedelta(days=1)})

    def key_of(at: datetime, model: str | None, token_class: str | None) -> Key:
        if token_class in (SEARCH, OTHER) and (token_class in classes or None not in classes or len(classes) > 1):
            model = None
        elif not classes - {None, SEARCH, OTHER}:
            token_class = None
        elif token_class and token_class.startswith("cache_write") and "cache_write" in classes:
            token_class = "cache_write"
        start = (_span_of(at, weeks) or (at,))[0]
        return f"{start.astimezone(UTC):%Y-%m-%d}", model if by_model else None, token_class

    return key_of


def _span_of(at: datetime, spans: list[Span]) -> Span | None:
    place = bisect_right(spans, at, key=lambda span: span[0]) - 1
    return spans[place] if place >= 0 and at < spans[place][1] else None


def _extents(pages: list[Page]) -> list[Span]:
    """Each page from its first moment to its last, since a day with no usage may have no line."""
    merged: list[Span] = []
    for start, end in sorted((min(p.spans)[0], max(end for _, end in p.spans)) for p in pages if p.spans):
        start -= timedelta(seconds=start.timestamp() % 900)  # the store keeps quarters of an hour
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged


def _usage(store: Store, filters: Filters, pages: list[Page], left_out: dict[str, Decimal]) -> Iterator[_Used]:
    extents = _extents(pages)
    condition, values = filters.sql()
    condition += f' and "at" between {extents[0][0].timestamp()} and {extents[-1][1].timestamp()}'
    sql = charges(["at", "model", "route", "plan"], condition, {"at": '"at"', "route": "route"})
    seller = cache(partial(seller_of, store.config))
    with_subscriptions = any(page.covers_subscriptions for page in pages)
    for row in store.query(sql, values).records():
        at, issuer = datetime.fromtimestamp(row["at"], UTC), seller(row["model"], row["route"]).issuer
        if not _span_of(at, extents):
            continue
        if issuer != ANTHROPIC or (row["plan"] != "metered" and not with_subscriptions):
            why = "subscription use" if issuer == ANTHROPIC else "use that Anthropic does not bill"
            left_out[why] += Decimal(row["list_cost"] or 0).scaleb(-12)
            continue
        for counted, (rate, token_class) in CLASSES.items():
            if count := row[counted]:
                rates = row[f"contract_{rate}"], row[rate]
                usd, list_usd = (None if each is None else Decimal(count * each).scaleb(-12) for each in rates)
                yield _Used(at, row["model"], token_class, Figures(count, usd, list_usd))


def _doubts(pages: list[Page]) -> Iterator[str]:
    if {page.has_more for page in pages} - {None} == {True}:
        yield "The report says that it has more pages. Save them too, and give all the files."
    last = max(end for page in pages for _, end in page.spans)
    refreshed = min((page.refreshed_at for page in pages if page.refreshed_at), default=last)
    if refreshed < last:
        yield f"The report is complete only up to {refreshed.astimezone(UTC):%Y-%m-%d %H:%M} UTC."


def _compared(reported: dict[Key, Figures], own: dict[Key, Figures], warnings: list[str]) -> Reconciliation:
    has = {name for name in Figures.__struct_fields__ if any(getattr(f, name) is not None for f in reported.values())}
    measure = next(name for name in ("list_usd", "usd", "tokens") if name in has)
    rows, totals = [], [Decimal(0)] * 3
    for key in sorted(reported.keys() | own.keys(), key=lambda key: [name or "" for name in key]):
        theirs, ours = reported[key], own[key]
        if theirs.list_usd is None:
            theirs.list_usd = theirs.usd
        pairs = {name: [getattr(side, name) or 0 for side in (theirs, ours)] for name in Figures.__struct_fields__}
        if not any(any(pairs[name]) for name in has):
            continue
        report, warehouse = pairs[measure]
        if measure != "tokens" or key[2] != SEARCH:
            totals = [a + b for a, b in zip(totals, (report, warehouse, min(report, warehouse)), strict=True)]
        figures = [
            None if name not in has else amount if name == "tokens" else float(amount)
            for name, amounts in pairs.items()
            for amount in amounts
        ]
        rows.append((*key, *figures, float(warehouse / report) if report else None))
    paid, listed = (sum(getattr(figures, name) or 0 for figures in reported.values()) for name in ("usd", "list_usd"))
    number = int if measure == "tokens" else float
    return Reconciliation(
        measure,
        report=number(totals[0]),
        warehouse=number(totals[1]),
        covered=number(totals[2]),
        coverage=float(totals[2] / totals[0]) if totals[0] else None,
        discount_share=float(1 - paid / listed) if "list_usd" in has and listed else None,
        warnings=warnings,
        rows=Table(COLUMNS, rows),
    )
