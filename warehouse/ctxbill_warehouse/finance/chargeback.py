"""Spend by month, with the change on the month before and an estimate for the month that is running."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec import Struct, structs

from ..errors import unknown_name
from ..filters import Filters
from ..grouping import TOKENS
from ..prices import PICODOLLARS
from ..store import Store
from ..table import Table
from .charges import charges

DIMENSIONS = ("team", "user", "project", "server", "owner", "model", "client")
MEASURES = (
    *("cost_usd", "net_usd", "billed_usd", "mcp_usd", "unobserved_usd", "mcp_low_share", "mcp_high_share"),
    *("previous_usd", "change_usd", "change_share", "projected_usd", "unpriced_tokens"),
)
PACE_DAYS = 28  # whole weeks, so that weekends weigh the same on every day of the month
_DAY = 86400

Key = tuple[str | None, ...]


class _Spend(Struct):
    """Picodollars. All but `listed` are after contracts."""

    listed: int = 0
    net: int = 0
    mcp: int = 0
    unobserved: int = 0
    unpriced_tokens: int = 0
    priced: bool = False
    selected: bool = False  # the filters take in some of it
    whole: int = 0  # with the part of the month that they leave out


def chargeback(
    store: Store, by: Sequence[str], filters: Filters, now: datetime | None = None, outside_by_owner: bool = True
) -> Table:
    """One row a month, plan and group, with the columns `month`, `plan`, those of `by`, and `MEASURES`.

    `cost_usd` is at list prices, as in every report. `net_usd` is after contracts, which apply to metered use only,
    and the other figures follow it. `billed_usd` is that for metered use and 0 for a subscription. `server` comes
    with `owner`, so spend outside MCP has a row for each owner. A group that stopped spending has a row with 0.
    """
    names = _dimensions(by, outside_by_owner)
    now = now or store.config.now()
    with store.reading():
        (first_at,) = store.query('select min("at") from slices').rows[0]
        pace_from = max(now.timestamp() - PACE_DAYS * _DAY, first_at or 0) // 900 * 900
        months, pace = _gather(store, names, filters, pace_from, now)
    running, first = f"{now:%Y-%m}", f"{datetime.fromtimestamp(first_at or 0, now.tzinfo):%Y-%m}"
    days_left = (month_start(running, now, 1) - now.timestamp()) / _DAY
    pace_days = max((now.timestamp() - pace_from) / _DAY, 1)
    shown = {month for month, groups in months.items() if any(spend.selected for spend in groups.values())}
    if pace and _is_whole(running, filters, now):
        shown.add(running)
    rows = []
    for month in sorted(shown):
        before = months[f"{datetime.fromtimestamp(month_start(month, now, -1), now.tzinfo):%Y-%m}"]
        whole = _is_whole(month, filters, now)
        keys = {key for key, spend in months[month].items() if spend.selected}
        keys |= {key for key, spend in before.items() if whole and spend.whole}
        for key in sorted(keys, key=lambda key: (key[0], -months[month][key].net, [(not n, n or "") for n in key])):
            previous = before[key].whole if whole and month > first else None
            to_come = pace.get(key, 0) / pace_days * days_left if whole and month == running else None
            rows.append((month, *key, *_measures(months[month][key], key[0] == "metered", previous, to_come)))
    return Table(["month", "plan", *names, *MEASURES], rows)


def _dimensions(by: Sequence[str], outside_by_owner: bool) -> list[str]:
    names = []
    for name in (name.strip().lower() for name in by):
        if name not in (*DIMENSIONS, "month", "plan", ""):
            raise unknown_name("dimension", name, DIMENSIONS)
        names += ["server", "owner"] if name == "server" and outside_by_owner else [name] * (name in DIMENSIONS)
    return list(dict.fromkeys(names))


def month_start(month: str, now: datetime, shift: int = 0) -> float:
    """When this month, or the one before or after it, begins in the user's time zone."""
    middle = datetime(int(month[:4]), int(month[5:]), 15, tzinfo=now.tzinfo) + timedelta(days=30 * shift)
    return middle.replace(day=1).timestamp()


def _is_whole(month: str, filters: Filters, now: datetime) -> bool:
    """Whether the filters take in all of the month that has passed."""
    start, end = month_start(month, now), month_start(month, now, 1)
    return filters.covers(start) and filters.covers(max(start, min(end - 1, now.timestamp())))


def _gather(
    store: Store, names: list[str], filters: Filters, pace_from: float, now: datetime
) -> tuple[dict[str, dict[Key, _Spend]], dict[Key, int]]:
    """Spend by month, from the month before the first that is selected, and all spend since `pace_from`."""
    since = filters.since and month_start(f"{datetime.fromtimestamp(filters.since, now.tzinfo):%Y-%m}", now, -1)
    condition, values = structs.replace(filters, since=since).sql()
    flags = {
        "selected": f'"at" >= {filters.since}' if filters.since else "true",
        "recent": f'"at" between {pace_from} and {now.timestamp()}',
    }
    net = "if(plan = 'metered', contract_cost, list_cost)"
    sql = f"""
        select
            month, selected, recent, sum(list_cost), sum({net}), sum({net}) filter (kind = 'mcp'),
            sum({net}) filter (kind = 'unobserved'), sum({TOKENS}) filter (list_cost is null),
            plan, {"".join(f'"{name}", ' for name in names)}
        from ({charges(["month", "plan", "kind", *flags, *names], condition, flags)})
        group by all
    """
    months: dict[str, dict[Key, _Spend]] = defaultdict(lambda: defaultdict(_Spend))
    pace: dict[Key, int] = defaultdict(int)
    for month, selected, recent, listed, net_cost, mcp, unobserved, unpriced, *key in store.query(sql, values).rows:
        spend = months[month][tuple(key)]
        spend.whole += net_cost or 0
        if recent and net_cost:
            pace[tuple(key)] += net_cost
        if selected:
            spend.selected = True
            spend.priced |= listed is not None
            spend.listed += listed or 0
            spend.net += net_cost or 0
            spend.mcp += mcp or 0
            spend.unobserved += unobserved or 0
            spend.unpriced_tokens += unpriced or 0
    return months, pace


def _measures(spend: _Spend, metered: bool, previous: int | None, to_come: float | None) -> list[float | None]:
    def usd(*amounts: float | None) -> list[float | None]:
        return [None if amount is None else amount / PICODOLLARS for amount in amounts]

    if spend.selected and not spend.priced:
        return [*[None] * (len(MEASURES) - 1), spend.unpriced_tokens]
    net, change = spend.net, None if previous is None else spend.net - previous
    return [
        *usd(spend.listed, net, net * metered, spend.mcp, spend.unobserved),
        *((spend.mcp / net, (spend.mcp + spend.unobserved) / net) if net else (None, None)),
        *usd(previous, change),
        net / previous - 1 if previous else None,
        *usd(None if to_come is None else net + to_come),
        spend.unpriced_tokens,
    ]
