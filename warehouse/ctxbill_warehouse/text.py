"""Values as text for people. Names come from logs, so they must stay text in a terminal and in a spreadsheet."""

import re

# Control characters, and those that reorder or break a line.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, list | tuple):
        value = ", ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + plain(value)


def dollars(amount: float | str | None) -> str:
    """A text stands for an amount that is not known."""
    if amount is None or isinstance(amount, str):
        return amount or "unpriced"
    return f"{'-' * (amount < 0)}${abs(amount):,.{4 if 0 < abs(amount) < 0.1 else 2}f}"
