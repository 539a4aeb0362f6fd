"""The settings that make each client send its telemetry to a receiver, with as little content as will do."""

from pathlib import Path

from ..catalogs.configured import claude_folder
from ..discovery import codex_folder
from ..documents import read_document, value_at
from ..edits import Change
from .addresses import LOGS_PATH

_SIGNAL_SETTINGS = [
    f"OTEL_EXPORTER_OTLP_{signal}_{setting}"
    for signal in ("LOGS", "TRACES", "METRICS")
    for setting in ("ENDPOINT", "PROTOCOL", "HEADERS")
]


def claude_code(url: str, token: str, details: bool, raw_bodies: Path | None) -> list[Change]:
    """Events redact the names of MCP tools unless they also carry arguments. Spans name them and carry none."""
    file = claude_folder() / "settings.json"
    values = {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
        "OTEL_LOGS_EXPORTER": "otlp",
        "OTEL_METRICS_EXPORTER": "otlp",
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_LOG_TOOL_DETAILS": "1" if details else "",
        "OTEL_LOG_RAW_API_BODIES": f"file:{raw_bodies}" if raw_bodies else "",
    }
    changes = [Change(file, ("env", name), value) for name, value in values.items() if value]
    # What was set for another receiver would outrank these, or hand its key to this one.
    present = value_at(read_document(file), ("env",))
    stale = [name for name in _SIGNAL_SETTINGS if isinstance(present, dict) and name in present]
    changes += [Change(file, ("env", name), None, secret=True) for name in stale]
    headers = ("env", "OTEL_EXPORTER_OTLP_HEADERS")
    if token:
        changes.append(Change(file, headers, f"Authorization=Bearer {token}", secret=True))
    elif isinstance(present, dict) and headers[1] in present and present.get("OTEL_EXPORTER_OTLP_ENDPOINT") != url:
        changes.append(Change(file, headers, None, secret=True))
    return changes


def codex(url: str, token: str) -> list[Change]:
    """Its events always hold tool arguments; output and prompts can be left out. Its spans add nothing."""
    file = codex_folder() / "config.toml"
    headers = {"headers": {"Authorization": f"Bearer {token}"}} if token else {}
    exporter = {"otlp-http": {"endpoint": url + LOGS_PATH, "protocol": "binary", **headers}}
    had_key = "headers" in str(value_at(read_document(file), ("otel", "exporter")))
    return [
        Change(file, ("otel", "exporter"), exporter, secret=bool(token) or had_key),
        Change(file, ("otel", "log_user_prompt"), False),
        Change(file, ("otel", "tool_result", "max_bytes"), 0),
    ]


def installed_clients() -> list[str]:
    return [name for name, folder in (("claude-code", claude_folder()), ("codex", codex_folder())) if folder.is_dir()]
