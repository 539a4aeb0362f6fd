"""Clients' times, as seconds since 1970. One that names no zone is in UTC."""

from datetime import UTC, datetime


def seconds(moment: datetime | None) -> float:
    if moment is None:
        raise ValueError("no timestamp")
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def seconds_in(text: str) -> float:
    return seconds(datetime.fromisoformat(text))
