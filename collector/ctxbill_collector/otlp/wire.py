"""OTLP's two encodings, behind one shape.

The JSON structs use the protobuf field names, so one reader walks both. Protobuf's own JSON parser is many times
slower, and reads OTLP's hexadecimal ids as base64.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

import msgspec
from google.protobuf.message import DecodeError
from msgspec import Raw, Struct
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from ctxbill_warehouse.records import MAX_TOKENS
from ctxbill_warehouse.telemetry.checks import LATEST_SECONDS, MAX_NAME_CHARS

from ..lines import decode_leniently
from ..moments import seconds_in

Signal = Literal["logs", "traces", "metrics"]
SIGNALS: tuple[Signal, ...] = ("logs", "traces", "metrics")
MAX_BODY_BYTES = 64 << 20  # before and after decompression, as the specification recommends


class UndecodableError(Exception):
    """The body is not OTLP."""


class _Json(Struct, rename="camel", gc=False):
    pass


class _Array(_Json):
    values: "Sequence[Value]" = ()


class _Pairs(_Json):
    values: "Sequence[Pair]" = ()


class Value(_Json):
    string_value: str = ""
    int_value: int = 0
    double_value: float = 0
    bool_value: bool = False
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None


class Pair(_Json):
    key: str = ""
    value: Value | None = None


class Log(_Json):
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    event_name: str = ""
    body: Value | None = None
    attributes: Sequence[Pair] = ()
    trace_id: str = ""
    span_id: str = ""


class Span(_Json):
    name: str = ""
    kind: int = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: Sequence[Pair] = ()
    dropped_attributes_count: int = 0
    trace_id: str = ""
    span_id: str = ""


class _Point(_Json):
    attributes: Sequence[Pair] = ()
    start_time_unix_nano: int = 0
    as_int: int = 0
    as_double: float = 0


class _Sum(_Json):
    data_points: Sequence[_Point] = ()


class Metric(_Json):
    name: str = ""
    sum: _Sum | None = None


class _Described(_Json):
    name: str = ""
    attributes: Sequence[Pair] = ()


class _Scope(_Json):
    """Records stay raw until their turn, so that a bad one costs no other."""

    scope: _Described | None = None
    log_records: Sequence[Raw] = ()
    spans: Sequence[Raw] = ()
    metrics: Sequence[Raw] = ()


class _Resource(_Json):
    resource: _Described | None = None
    scope_logs: Sequence[_Scope] = ()
    scope_spans: Sequence[_Scope] = ()
    scope_metrics: Sequence[_Scope] = ()


class _Export(_Json):
    resource_logs: Sequence[_Resource] = ()
    resource_spans: Sequence[_Resource] = ()
    resource_metrics: Sequence[_Resource] = ()


class _Layout(Struct):
    message: Any  # the same on the wire as the signal's export request, and importable without gRPC
    resources: str
    scopes: str
    records: str
    decode: Callable[[Raw | bytes], Any]


def _decoder(kind: type) -> Callable[[Raw | bytes], Any]:
    return msgspec.json.Decoder(kind, strict=False).decode  # 64-bit integers come as strings or as numbers


_LAYOUTS = {
    "logs": _Layout(LogsData, "resource_logs", "scope_logs", "log_records", _decoder(Log)),
    "traces": _Layout(TracesData, "resource_spans", "scope_spans", "spans", _decoder(Span)),
    "metrics": _Layout(MetricsData, "resource_metrics", "scope_metrics", "metrics", _decoder(Metric)),
}
_decode_export = _decoder(_Export)
_EMPTY = Value()


class Attributes:
    """Values by key, converted only when asked for. Senders mix types: a count may be a string."""

    __slots__ = ("values",)

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.values = {pair.key: pair.value for pair in pairs}

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def text(self, key: str) -> str:
        return (self.values.get(key) or _EMPTY).string_value

    def name(self, *keys: str) -> str:
        """The first of these that is set, short enough to store."""
        for key in keys:
            if (value := self.values.get(key)) and (name := value.string_value or str(value.int_value or "")):
                return name[:MAX_NAME_CHARS]
        return ""

    def count(self, *keys: str) -> int:
        for key in keys:
            if value := self.values.get(key):
                number = value.int_value or float(value.string_value or value.double_value)
                if not 0 <= number <= MAX_TOKENS:
                    raise ValueError("a count is out of range")
                return int(number)
        return 0

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.values.get(key)
        return value.bool_value or value.string_value.lower() == "true" if value else default

    def content(self, key: str) -> Any:
        """Structured content, which may come as a JSON string. None if it is absent or was cut short."""
        value = self.values.get(key) or _EMPTY
        try:
            return json.loads(value.string_value) if value.string_value else plain(value)
        except (ValueError, RecursionError):
            return None


def plain(value: Value | None) -> Any:
    if value and value.kvlist_value and value.kvlist_value.values:
        return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
    if value and value.array_value and value.array_value.values:
        return [plain(member) for member in value.array_value.values]
    return value and (value.string_value or value.int_value or value.double_value or value.bool_value or None)


def hex_id(identifier: str | bytes) -> str:
    return (identifier.hex() if isinstance(identifier, bytes) else identifier.lower())[:32]


def seconds_of(nanoseconds: int) -> float:
    if not 0 < nanoseconds < LATEST_SECONDS * 10**9:
        raise ValueError("the time is missing or out of range")
    return nanoseconds / 1e9


def time_of(log: Log, attributes: Attributes) -> float:
    """When an event happened. Codex leaves the record's own time at zero."""
    if stated := attributes.text("event.timestamp"):
        return seconds_of(round(seconds_in(stated) * 1e6) * 1000)
    return seconds_of(log.time_unix_nano or log.observed_time_unix_nano)


class Sender(Struct):
    resource: Attributes
    scope: str


def decode_export(body: bytes, signal: Signal, is_json: bool) -> Any:
    """A JSON export holds whichever signals it names."""
    try:
        if is_json:
            return decode_leniently(_decode_export, body) if body else _Export()
        return _LAYOUTS[signal].message.FromString(body)
    except (DecodeError, ValueError, RecursionError):
        raise UndecodableError(f"The body is not an OTLP {'JSON' if is_json else 'protobuf'} export.") from None


def scopes_of(export: Any, signal: Signal) -> Iterator[tuple[Sender, Sequence[Any], Callable[[Raw], Any] | None]]:
    """Each sender's records, and the function that decodes one if they are still raw."""
    layout = _LAYOUTS[signal]
    decode = partial(decode_leniently, layout.decode) if isinstance(export, _Export) else None
    for resource in getattr(export, layout.resources):
        attributes = Attributes(resource.resource.attributes if resource.resource else ())
        for scope in getattr(resource, layout.scopes):
            sender = Sender(attributes, scope.scope.name[:MAX_NAME_CHARS] if scope.scope else "")
            yield sender, getattr(scope, layout.records), decode
