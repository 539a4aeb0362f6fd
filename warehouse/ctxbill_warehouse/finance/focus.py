"""The bill in FOCUS, the FinOps Foundation's format: version 1.2, with the provider columns that 1.3 added."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import TextIO

from msgspec import Struct, json, structs

from ..filters import Filters
from ..grouping import CLASSES
from ..store import Store
from .charges import UTC_DAY, charges
from .export import Exported, fetched, write_rows
from .sellers import Seller, seller_of
from .settings import Finance

_BY = ("utc_day", "team", "user", "project", "client", "model", "route", "plan", "server")
_MILLION = 10**6


class _Charge(Struct):
    """A day of one class of tokens at one price. Rates are picodollars each."""

    day: date
    team: str | None
    user: str | None
    project: str
    client: str
    model: str
    route: str
    plan: str
    server: str | None
    owner: str
    token_class: str
    list_rate: int | None
    contract_rate: int | None
    quantity: int


class _Row(Struct, rename="pascal", kw_only=True):
    billing_account_id: str
    billing_account_name: str | None
    billing_currency: str = "USD"
    billing_period_start: str
    billing_period_end: str
    charge_period_start: str
    charge_period_end: str
    charge_category: str = "Usage"
    charge_class: None = None
    charge_frequency: str = "Usage-Based"
    charge_description: str
    list_cost: Decimal
    contracted_cost: Decimal
    effective_cost: Decimal
    billed_cost: Decimal
    pricing_quantity: Decimal
    pricing_unit: str
    consumed_quantity: Decimal
    consumed_unit: str
    service_category: str = "AI and Machine Learning"
    service_subcategory: str = "Generative AI"
    service_name: str
    invoice_id: None = None  # with one, FOCUS would require the rows to add up to that invoice
    invoice_issuer_name: str
    service_provider_name: str
    host_provider_name: str
    provider_name: str
    publisher_name: str
    resource_id: str
    resource_name: str
    resource_type: str
    sku_id: str
    tags: str


_OWN_COLUMNS = ("x_Team", "x_User", "x_Project", "x_Client", "x_Model", "x_Plan", "x_Server", "x_Owner", "x_TokenClass")
HEADER = (*(field.encode_name for field in structs.fields(_Row)), *_OWN_COLUMNS)


def write_focus(store: Store, filters: Filters, file: TextIO) -> Exported:
    """FOCUS has no way to say that a cost is unknown, so tokens without a price are left out, and counted."""
    finance, exported = store.config.section("finance", Finance), Exported()
    seller = cache(partial(seller_of, store.config))

    def rows(found: Iterator[_Charge]) -> Iterator[tuple[object, ...]]:
        for charge in found:
            if charge.list_rate is None:
                exported.unpriced_tokens += charge.quantity * (charge.token_class != "web_search")
                continue
            row = _row(charge, finance, seller(charge.model, charge.route))
            exported.rows += 1
            exported.cost_usd += row.list_cost
            who = charge.team, charge.user, charge.project, charge.client, charge.model, charge.plan
            yield *structs.astuple(row), *who, charge.server, charge.owner, charge.token_class

    condition, values = filters.sql()
    with store.reading() as db:
        write_rows(file, [HEADER])
        write_rows(file, rows(_Charge(*row) for row in fetched(db.execute(_query(condition), values))))
    return exported


def _query(condition: str) -> str:
    """Outside MCP a row is a kind of owner, such as `builtin` or `skill`: every tool and skill would be too many."""
    names = ", ".join(f'"{name}"' for name in _BY)
    charged = charges([*_BY, "kind"], condition, {"utc_day": UTC_DAY, "route": "route"})
    classes = ", ".join(
        f"('{token_class}', {rate}, contract_{rate}, {counted})" for counted, (rate, token_class) in CLASSES.items()
    )
    return f"""
        select {names}, coalesce('mcp:' || server, kind), charged[1], charged[2], charged[3], sum(charged[4])
        from (select *, unnest([{classes}]) as charged from ({charged}))
        where charged[4] > 0
        group by all
        order by all
    """


def _row(charge: _Charge, finance: Finance, seller: Seller) -> _Row:
    assert charge.list_rate is not None
    assert charge.contract_rate is not None
    is_metered, is_search = charge.plan == "metered", charge.token_class == "web_search"
    listed = Decimal(charge.quantity * charge.list_rate).scaleb(-12)
    agreed = Decimal(charge.quantity * charge.contract_rate).scaleb(-12) if is_metered else listed
    billed = agreed * is_metered
    month = charge.day.replace(day=1)
    labels = {"team": charge.team, "user": charge.user, "project": charge.project, "mcp_server": charge.server}
    return _Row(
        billing_account_id=str(finance.billing_account_id),
        billing_account_name=finance.billing_account_name or None,
        billing_period_start=_midnight(month),
        billing_period_end=_midnight((month + timedelta(days=31)).replace(day=1)),
        charge_period_start=_midnight(charge.day),
        charge_period_end=_midnight(charge.day + timedelta(days=1)),
        charge_description=f"Allocation estimate: {charge.model} {charge.token_class} for {charge.owner}",
        list_cost=listed,
        contracted_cost=agreed,
        effective_cost=billed,
        billed_cost=billed,
        pricing_quantity=Decimal(charge.quantity * (_MILLION if is_search else 1)).scaleb(-6),
        pricing_unit="Requests" if is_search else f"{_MILLION} Tokens",
        consumed_quantity=Decimal(charge.quantity * 10).scaleb(-1),  # FOCUS wants a decimal
        consumed_unit="Requests" if is_search else "Tokens",
        service_name=seller.service,
        invoice_issuer_name=seller.issuer,
        service_provider_name=seller.issuer,
        host_provider_name=seller.issuer,
        provider_name=seller.issuer,
        publisher_name=seller.developer,
        resource_id=charge.owner,
        resource_name=charge.server or charge.owner,
        resource_type="MCP Server" if charge.server else "Context Owner",
        sku_id=f"{charge.model}/{charge.token_class}",
        tags=json.encode({key: value for key, value in labels.items() if value}).decode(),
    )


def _midnight(day: date) -> str:
    return f"{day}T00:00:00Z"
