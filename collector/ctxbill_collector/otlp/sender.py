"""Sending parcels as OTLP log records, through the OpenTelemetry SDK."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource

from ctxbill_warehouse.batches import batched
from ctxbill_warehouse.errors import CtxbillError

from .addresses import LOGS_PATH
from .outbox import Letter, Outbox
from .parcels import EVENT

RESOURCE = {"service.name": "ctxbill"}
ATTRIBUTES = {"event.name": EVENT}
BATCH_BYTES = 2 << 20  # a collector may forward it by gRPC, whose default limit is twice this
_TIMEOUT_SECONDS = 20
_CONNECT_SECONDS = 5
_ADVICE = {401: " Set its token in CTXBILL_TOKEN.", 403: " Check the token.", 404: " Is that its OTLP/HTTP address?"}


def push(outbox: Outbox, letters: Iterator[Letter], url: str, headers: dict[str, str], ca: Path | None) -> int:
    """Returns how many records were sent. What a failure leaves unsent is sent by the next push."""
    with _own_settings(), _Connection(ca) as connection:
        exporter = OTLPLogExporter(
            url + LOGS_PATH,
            headers=headers,
            timeout=_TIMEOUT_SECONDS,
            compression=Compression.Gzip,
            session=connection,
        )
        collected = InMemoryLogRecordExporter()
        provider = LoggerProvider(Resource(RESOURCE), shutdown_on_exit=False)
        provider.add_log_record_processor(SimpleLogRecordProcessor(collected))
        logger, sent = provider.get_logger("ctxbill"), 0
        for batch in batched(letters, lambda letter: len(letter.body), BATCH_BYTES):
            for letter in batch:
                if letter.body:
                    logger.emit(body=letter.body, attributes=ATTRIBUTES, event_name=EVENT)
            if records := collected.get_finished_logs():
                connection.trouble = "nothing was sent."
                exporter.export(records)
                if connection.trouble:
                    raise CtxbillError(f"{url}: {connection.trouble}\nNothing is lost: the next push sends the rest.")
                collected.clear()
            sent += len(records)
            outbox.remember([mark for letter in batch for mark in letter.marks])
        return sent


def as_text(letter: Letter) -> str:
    """All that a record holds, but for the time at which it is sent."""
    return json.dumps({"resource": RESOURCE, "attributes": ATTRIBUTES, "body": json.loads(letter.body)})


@contextmanager
def _own_settings() -> Iterator[None]:
    """The environment's OTEL_ settings are for another receiver: they could hand it that one's key, or cut records."""
    others = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OTEL_")}
    logging.getLogger("opentelemetry").addHandler(logging.NullHandler())  # failures are reported once, by `push`
    try:
        yield
    finally:
        os.environ.update(others)


class _Connection(requests.Session):
    """Notes what really happened. The SDK takes a redirect, a sign-in page or a partial success for success."""

    def __init__(self, ca: Path | None) -> None:
        super().__init__()
        self.trouble = ""
        self.trust = {"verify": str(ca)} if ca else {}  # given with each request, or REQUESTS_CA_BUNDLE would win

    def send(self, request: Any, **options: Any) -> requests.Response:
        options |= {"allow_redirects": False, "timeout": (_CONNECT_SECONDS, _TIMEOUT_SECONDS), **self.trust}
        try:
            response = super().send(request, **options)
        except requests.RequestException as error:
            untrusted = isinstance(error, requests.exceptions.SSLError)
            self.trouble = "TLS failed. For a private authority, pass --ca-cert." if untrusted else "cannot connect."
            raise ConnectionAbortedError from error  # of a kind that the SDK does not wait on and try again
        self.trouble = _trouble_in(response)
        return response


def _trouble_in(response: requests.Response) -> str:
    if not 200 <= response.status_code < 300:
        return f"it answered {response.status_code} {response.reason}.{_ADVICE.get(response.status_code, '')}"
    if "text/html" in response.headers.get("content-type", ""):
        return "it answered with a web page, not as an OTLP receiver does."
    with suppress(DecodeError):
        if rejected := ExportLogsServiceResponse.FromString(response.content).partial_success.rejected_log_records:
            return f"it rejected {rejected} records. Is its ctxbill older than this one?"
    return ""
