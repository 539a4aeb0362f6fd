"""A policy as the changes that would put it into effect, so that each can be given its config."""

from collections.abc import Iterator
from typing import Any

from .advice import Advice
from .advice.scope import Scope, Thresholds
from .filters import Filters
from .replay import Policy
from .replay.history import load_history
from .store import Store


def changes_of(store: Store, filters: Filters, policy: Policy) -> list[Advice]:
    """For each client in the history, and of its servers only those that it had. What-ifs change no config."""
    history, changes = load_history(store, filters), []
    for client in history.clients:
        scope = Scope(history, client, filters.project, Thresholds(), {})
        changes += [scope.advice(**setting) for setting in _settings(policy, set(scope.census.listed))]
        for action in ("disable", "always_load", "defer"):
            changes += [
                scope.advice(action, server) for server in scope.census.servers.keys() & getattr(policy, action)
            ]
    return sorted(changes, key=lambda change: (change.client, change.server or ""))


def _settings(policy: Policy, listed: set[str]) -> Iterator[dict[str, Any]]:
    values = {
        "tool_search": f"auto:{policy.auto_percent:g}" if policy.tool_search == "auto" else policy.tool_search,
        "ttl": policy.ttl,
        "compact_at": policy.compact_at,
        "cap_output": policy.cap_output,
    }
    yield from ({"action": action, "value": value} for action, value in values.items() if value)
    if dropped := tuple(owner for owner in policy.drop if owner in listed):
        yield {"action": "drop", "tools": dropped}
