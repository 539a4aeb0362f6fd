"""What differs between clients, as data: see `data/clients.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path

from msgspec import Struct, convert

Tally = tuple[int, int]  # so many times, out of so many


class LoadBreaks(Struct, frozen=True):
    since: str = "0"
    first: Tally = (0, 0)  # after a conversation's first load
    later: Tally = (0, 0)


class Profile(Struct, frozen=True):
    search_tool: str = ""
    script_tool: str = ""  # a tool whose scripts can print definitions, which makes that call a search
    search_switch: bool = False  # a setting turns search on and off
    searching_models: tuple[int, int] = (0, 0)  # the first generation that can search
    always_searching_models: tuple[int, int] = (999, 0)  # from here on, search is there even if nothing is deferred
    search_hits: int = 5  # tools that a search by keyword loads
    resource_tools: tuple[str, ...] = ()  # built-in tools that come and go with the last server
    names_each_tool: bool = True  # or else a deferred server is one line
    heading_tokens: int = 0  # above each list of deferred tools
    instructions_with_tools: bool = False  # a server's instructions come only with its definitions
    keeps_first_tools: bool = False  # with search on, a server that comes or goes later leaves the prefix as it is
    keeps_removed_since: str = "999"  # from this version, a preloaded tool stays when its server withdraws it or exits
    summary_reads_cache: bool = True  # the request that writes a summary has the same prefix
    preview_chars: int = 0  # what stands in for a result over the cap; with 0 the result is cut instead
    cap_slack: float = 1.0  # a result may be this much larger than the cap
    ttl_switch: bool = False
    lowest_compaction: int = 0  # the earliest compaction point that can be configured
    unswitchable_owners: str = ".*"  # a pattern for skills and agents that no setting removes
    added_when_hidden: dict[str, int] = {}  # tokens that the client sends in place of a skill
    load_breaks: tuple[LoadBreaks, ...] = (LoadBreaks(),)


class _Data(Struct):
    windows: dict[str, int]
    clients: dict[str, Profile]


@cache
def _data() -> _Data:
    return convert(tomllib.loads((Path(__file__).parents[1] / "data/clients.toml").read_text(encoding="utf-8")), _Data)


@cache
def profile_of(client: str) -> Profile:
    return _data().clients.get(client, Profile())


@cache
def load_breaks_of(client: str, version: str) -> LoadBreaks:
    return [band for band in profile_of(client).load_breaks if has_reached(version, band.since)][-1]


@cache
def worst_load_break(client: str, first: bool) -> float:
    tallies = [band.first if first else band.later for band in profile_of(client).load_breaks]
    return max((times / among for times, among in tallies if among), default=0.0)


def has_reached(version: str, since: str) -> bool:
    """A request that names no version is taken to come from the latest."""
    own, wanted = (list(map(int, re.findall(r"\d{1,9}", text))) for text in (version, since))
    return not own or wanted <= own


def window_of(model: str, largest_prompt: int) -> int:
    """A prompt that outgrew the model's usual window shows that the user has the largest one."""
    usual = _usual_window(model)
    return usual if largest_prompt <= usual else max(largest_prompt, *_data().windows.values())


@cache
def _usual_window(model: str) -> int:
    windows = _data().windows
    return windows[max((start for start in windows if model.startswith(start)), key=len)]
