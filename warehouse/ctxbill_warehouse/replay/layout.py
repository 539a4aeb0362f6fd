"""How a policy would have sent the tools that a request had: in the prefix, by name, or not at all."""

from msgspec import Struct, convert, field, structs

from ..catalog import Catalog
from ..models import identify
from ..names import confuses_split, full_tool_name, split_tool
from .habits import Habits
from .outline import Offer, Outline, Roster
from .policy import AS_IT_WAS, Policy
from .profiles import profile_of, window_of
from .stock import GUESSED, Stock, Stockroom, name_chars, spelled


class Plan(Struct):
    """One offer under a policy."""

    stock: Stock
    prefix: int = 0  # tokens that it adds to the prefix, or with a minus takes away
    doubt: float = 0  # tokens by which that may be off
    names: int = 0  # tokens in the deferred list
    real_names: int = 0
    loaded: set[str] = field(default_factory=set)
    deferred: set[str] = field(default_factory=set)
    moved: set[str] = field(default_factory=set)  # tools that are not sent as they really were
    deferrable: int = 0  # tokens of the deferred definitions
    key: int = 0  # the same if the definitions in the prefix are
    real_key: int = 0
    is_new: bool = False  # the session did not have this server
    unknown: bool = False  # the change rests on definitions that were never seen


class Layout(Struct):
    """A roster under a policy."""

    plans: dict[str, Plan]
    search: bool
    really_search: bool
    prefix: int
    doubt: float
    key: int
    real_key: int
    base_key: int  # the same without the servers
    kin: str
    server_tools: int  # how many are in the prefix
    unknown: list[str]  # servers whose definitions it needs and nobody has seen


class Planner:
    """Keeps its plans, since most sessions have the same servers."""

    def __init__(self, catalog: Catalog, habits: dict[str, Habits]) -> None:
        self.catalog, self.habits = catalog, habits
        self.stockroom = Stockroom(catalog, habits)
        self._odd_servers = [name for entries in catalog.servers.values() for name in entries if confuses_split(name)]
        self._offers: dict[Offer, Offer] = {}
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._rules: dict[Policy, dict[str, Policy]] = {}

    def adopt(self, outline: Outline) -> None:
        """Make equal offers one object, so that finding a plan does not compare them tool by tool."""
        outline.offers = [self._offers.setdefault(offer, offer) for offer in outline.offers]

    def layout(self, outline: Outline, roster: Roster, policy: Policy, peak: int, absent: frozenset[str]) -> Layout:
        offers = [outline.offers[place] for place in roster.offers]
        if policy.add:
            had = {spelled(offer.server) for offer in offers}
            offers += [Offer(new.name) for new in policy.add if spelled(new.name) not in had]
        mode = policy.tool_search
        if profile_of(outline.client).search_tool in policy.deny:
            mode = "off"
        search = roster.search if not mode else mode != "off"
        plans = self._plan_all(outline.client, offers, roster, policy, search, bool(mode), absent)
        if mode == "auto":
            deferrable = sum(plan.deferrable for plan in plans.values())
            if deferrable < window_of(roster.model, peak) * policy.auto_percent / 100:
                search, named = False, plans
                plans = self._plan_all(outline.client, offers, roster, policy, False, True, absent)
                plans = {server: _still_named(plan, named[server]) for server, plan in plans.items()}
        server_tools = sum([len(plan.loaded) for server, plan in plans.items() if server])
        base_key = hash((roster.model, roster.system or roster.version, plans[""].key if "" in plans else 0))
        return Layout(
            plans,
            search,
            roster.search,
            sum([plan.prefix for plan in plans.values()]),
            sum([plan.doubt for plan in plans.values()]),
            hash((base_key, *[plan.key for plan in plans.values() if plan.key])),
            hash(tuple([plan.real_key for plan in plans.values() if plan.real_key])),
            base_key,
            roster.close_kin if server_tools else roster.kin,
            server_tools,
            [server for server, plan in plans.items() if plan.unknown],
        )

    def _plan_all(
        self,
        client: str,
        offers: list[Offer],
        roster: Roster,
        policy: Policy,
        search: bool,
        chosen: bool,
        absent: frozenset[str],
    ) -> dict[str, Plan]:
        family, rules, plans = identify(roster.model).family, self._by_server(policy), {}
        own = {offer.server: rules.get(spelled(offer.server), AS_IT_WAS) for offer in offers}
        serverless = len(offers) > 1 and all(rule.disable for server, rule in own.items() if server)
        for offer in offers:
            rule = own[offer.server]
            if offer.server in absent:
                rule = Policy(disable=(offer.server,))
            elif serverless and not offer.server:
                rule = rule.plus(Policy(deny=profile_of(client).resource_tools))
            key = client, offer, family, roster.version, roster.search, search, chosen, rule
            if not (plan := self._plans.get(key)):
                stock = self.stockroom.stock(client, offer, family, roster.version)
                plan = self._plans[key] = self._plan(client, offer, stock, roster, rule, search, chosen)
            plans[offer.server] = plan
        return plans

    def _by_server(self, policy: Policy) -> dict[str, Policy]:
        """What the policy says of each server, with tools by their bare names and the whole server as ""."""
        if policy not in self._rules:
            rules: dict[str, dict[str, list[str]]] = {}
            for option in ("always_load", "defer", "disable", "deny"):
                for name in getattr(policy, option):
                    server, tool = self.split(name, is_tool=option == "deny")
                    rules.setdefault(spelled(server), {}).setdefault(option, []).append(spelled(tool))
            self._rules[policy] = {server: convert(rule, Policy) for server, rule in rules.items()}
        return self._rules[policy]

    def is_uncapped(self, policy: Policy, layout: Layout, server: str, tool: str) -> bool:
        size = layout.plans[server].stock.tools.get(tool) if server in layout.plans else None
        return bool(size and size.own_limit) or not {server, full_tool_name(server, tool)}.isdisjoint(policy.uncapped)

    def split(self, name: str, is_tool: bool) -> tuple[str, str]:
        if not name.startswith("mcp__"):
            return ("", name) if is_tool else (name, "")
        return split_tool(name, self._odd_servers)

    def _plan(
        self, client: str, offer: Offer, stock: Stock, roster: Roster, rule: Policy, search: bool, chosen: bool
    ) -> Plan:
        profile, plan, server = profile_of(client), Plan(stock), offer.server
        always, defer, deny = set(rule.always_load), set(rule.defer), set(rule.deny)
        plan.is_new = is_new = not (offer.loaded or offer.named or offer.rest)
        unseen = stock.unsized == len(stock.tools)
        if unseen and search and server and (always or defer):  # with no size to add, the rest would look like a saving
            always, defer, plan.unknown = set(), set(), True
        named, really_named, really_loaded = [], [], False
        for name, size in stock.tools.items():
            plain = spelled(name)
            is_search_tool = not server and name == profile.search_tool
            was_loaded = size.was_loaded and not (is_search_tool and offer.rest and not roster.search)
            if rule.disable or plain in deny:
                pass
            elif is_search_tool:
                if search if search != roster.search else was_loaded:
                    plan.loaded.add(name)
            elif search == roster.search and not (always or defer or is_new):
                (plan.loaded if was_loaded else plan.deferred).add(name)
            elif not search or "" in always or plain in always:
                plan.loaded.add(name)
            elif "" in defer or plain in defer:
                plan.deferred.add(name)
            else:
                stays = size.pinned if is_new or not roster.search else was_loaded
                (plan.loaded if stays else plan.deferred).add(name)
            if (name in plan.loaded, name in plan.deferred) != (was_loaded, size.was_named and not was_loaded):
                plan.moved.add(name)
            if change := (name in plan.loaded) - was_loaded:
                plan.prefix += change * size.preloaded
                plan.doubt += size.doubt * size.preloaded
                plan.unknown = plan.unknown or (size.doubt == GUESSED and bool(server))
            if name in plan.deferred:
                plan.deferrable += size.deferred
            # `auto` may have listed a tool that it also preloaded, which stays so unless the mode is chosen anew.
            if name in plan.deferred or (size.was_named and was_loaded and name in plan.loaded and not chosen):
                named.append(name)
            if size.was_named:
                really_named.append(name)
            really_loaded = really_loaded or was_loaded

        if stock.tools:
            is_loaded, is_named, was_named = bool(plan.loaded), bool(named), bool(really_named)
        else:  # all that is known is that the server was there
            really_loaded, was_named = offer.rest == "loaded", offer.rest == "deferred"
            is_named = not rule.disable and search and (was_named or not roster.search) and bool(server)
            is_loaded = not rule.disable and not is_named
        if server and is_loaded != really_loaded:
            plan.unknown = plan.unknown or unseen or not stock.whole
            if profile.instructions_with_tools or offer.instructions:
                gone = not is_loaded and (rule.disable or profile.instructions_with_tools)
                plan.prefix += stock.instructions if is_loaded else -stock.instructions if gone else 0
        if profile.names_each_tool:
            whole = name_chars(server, stock.tools) or 1
            real_chars, chars = name_chars(server, really_named), name_chars(server, named)
            density = offer.name_tokens / real_chars if offer.name_tokens and real_chars else stock.name_tokens / whole
            plan.names, plan.real_names = round(chars * density), round(real_chars * density)
        else:
            plan.names, plan.real_names = stock.name_tokens * is_named, stock.name_tokens * was_named
        if is_loaded:
            plan.key = hash(
                (server, *[(name, size.preloaded) for name, size in stock.tools.items() if name in plan.loaded])
            )
        if really_loaded:
            plan.real_key = hash((server, offer.loaded))
        return plan


def _still_named(preloaded: Plan, deferred: Plan) -> Plan:
    """Below its threshold, `auto` sends every definition and the list of names as well."""
    return structs.replace(preloaded, names=deferred.names)
