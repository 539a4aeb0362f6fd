"""Claude Code's raw-body folder: each request and response in a file, and from some version on an index of pairs."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from ctxbill_warehouse.models import identify
from ctxbill_warehouse.records import Block, Reading, Sighting, Source
from ctxbill_warehouse.telemetry.checks import MAX_NAME_CHARS
from ctxbill_warehouse.tokens import CHARS_PER_TOKEN, TokenCounter

from ..claude.usage import token_classes
from ..moments import seconds_in
from . import anthropic
from .body_index import Indexed, read_index
from .claude_code import CLIENT, place
from .fragments import Fragments, sighted_request
from .prompts import digest_messages
from .wire import MAX_BODY_BYTES

_VERSION = re.compile(rb"x-anthropic-billing-header: cc_version=(\d+\.\d+\.\d+)[^\"]*")
_NEIGHBOURS = 16  # responses of the nearest sizes, on each side, that may answer a request
_LONG_REPLY_SECONDS = 300


class _Asked(Struct):
    """A request's body, measured."""

    seen: Sighting
    session: str
    last_reply: str  # the digest of the last assistant message in it
    written_at: float


class _Answer(Struct):
    request_id: str
    body: anthropic.ResponseBody
    written_at: float

    @property
    def prompt(self) -> int:
        return token_classes(self.body.usage)[0]


def read_session(name: str, files: list[str], counter: TokenCounter) -> Reading:
    fragments, index = Fragments(counter, {}), read_index(os.path.dirname(files[0]))
    asked: dict[str, _Asked] = {}
    answers: dict[str, _Answer] = {}
    for path in map(Path, files):
        try:
            with path.open("rb") as file:
                raw, written_at = file.read(MAX_BODY_BYTES), path.stat().st_mtime
            if path.name.endswith(".request.json"):
                asked[path.name] = _read_request(raw, written_at, index.get(path.name), fragments)
            else:
                request_id = path.name.removesuffix(".response.json")[:MAX_NAME_CHARS]
                answers[path.name] = _Answer(request_id, anthropic.decode_response(raw), written_at)
        except OSError as error:
            fragments.skipped[f"unreadable file ({error.strerror})"] += 1
        except (ValueError, RecursionError):
            fragments.skipped["cut-off or malformed raw body"] += 1
    pairs = [
        (asked.pop(file), answers.pop(index[file].response_file))
        for file in list(asked)
        if file in index and index[file].response_file in answers
    ]
    pairs += _paired(list(asked.values()), answers, fragments)
    for request, answer in pairs:
        _add(request, answer, fragments)
    if answers:
        fragments.skipped["raw response without its request"] += len(answers)
    return fragments.reading()


def _read_request(raw: bytes, written_at: float, entry: Indexed | None, fragments: Fragments) -> _Asked:
    body = anthropic.decode_request(raw)
    session = (entry and entry.session_id[:MAX_NAME_CHARS]) or body.session_id
    if not session:
        raise ValueError("no session is named")
    toolbox = fragments.toolbox(session, CLIENT)
    seen = Sighting(sighted_request("", "", body.model, (0, 0, 0, 0, 0), Source.RAW_BODY), "raw body")
    anthropic.add_request(seen, body, raw, toolbox)
    header = _VERSION.search(raw)
    seen.request.version = header[1].decode()[:40] if header else ""
    if entry:
        place(seen, entry.query_source[:MAX_NAME_CHARS])
        written_at = seconds_in(entry.timestamp)
    elif not toolbox.session.prefixes[seen.request.prefix].tools:
        seen.request.side = True
    elif header:
        place(seen, "agent:subagent" if b"cc_is_subagent=true" in header[0] else "main")
    replies = [message.neutral() for message in body.messages if message.role == "assistant"]
    return _Asked(seen, session, digest_messages(replies[-1:]), written_at)


def _add(asked: _Asked, answer: _Answer, fragments: Fragments) -> None:
    seen, toolbox = asked.seen, fragments.toolbox(asked.session, CLIENT)
    seen.request.id = seen.request.request_id = answer.request_id
    seen.request.at = seen.request.started_at = asked.written_at
    seen.ids = (answer.request_id,)
    anthropic.add_response(seen, answer.body, toolbox)
    toolbox.session.sightings.append(seen)


def _paired(asked: list[_Asked], answers: dict[str, _Answer], fragments: Fragments) -> list[tuple[_Asked, _Answer]]:
    """Pair bodies that no index lists, and take the answers out of `answers`.

    The next request repeats a response, which identifies it. The last of a history gets the response whose size fits.
    """
    by_messages = {(one.session, one.seen.history.digest): one for one in asked if one.seen.history}  # retries are one
    repeated = {(one.session, one.seen.history.parent_digest): one.last_reply for one in asked if one.seen.history}
    by_reply: dict[str, list[str]] = defaultdict(list)
    for file, answer in sorted(answers.items(), key=lambda pair: pair[1].prompt):
        by_reply[digest_messages([answer.body.neutral()])].append(file)
    by_size = sorted(answers, key=lambda file: answers[file].prompt)
    sizes = {file: answer.prompt for file, answer in answers.items()}
    found: dict[tuple[str, str], _Answer] = {}
    for key in by_messages:
        if len(files := by_reply.get(repeated.get(key, ""), [])) == 1 and files[0] in answers:
            found[key] = answers.pop(files[0])
    by_size = [file for file in by_size if file in answers]
    offers = []
    for key, one in by_messages.items():
        if key not in found and (history := one.seen.history):
            parent = found.get((one.session, history.parent_digest))
            files = by_reply.get(repeated.get(key, "")) or by_size
            expected = _expected_prompt(one, parent, fragments)
            middle = bisect_left(files, expected, key=sizes.__getitem__)
            near = (file for file in files[max(0, middle - _NEIGHBOURS) : middle + _NEIGHBOURS] if file in answers)
            offers += [(fit, key, file) for file in near if (fit := _fit(one, parent, answers[file], expected))]
    for _, key, file in sorted(offers):
        if key not in found and file in answers:
            found[key] = answers.pop(file)
    return [(by_messages[key], answer) for key, answer in found.items()]


def _expected_prompt(asked: _Asked, parent: _Answer | None, fragments: Fragments) -> int:
    request, history = asked.seen.request, asked.seen.history
    family = identify(request.model).family

    def tokens(blocks: list[Block]) -> int:
        return round(sum((b.counts or {}).get(family) or b.chars / CHARS_PER_TOKEN[family] for b in blocks))

    if parent:
        return parent.prompt + (parent.body.usage.output_tokens or 0) + tokens(request.entered)
    prefix = fragments.toolbox(asked.session, CLIENT).session.prefixes[request.prefix]
    earlier = history.earlier if history else []
    return tokens([*([prefix.tools] if prefix.tools else []), *prefix.system, *earlier, *request.entered])


def _fit(asked: _Asked, parent: _Answer | None, answer: _Answer, expected: int) -> tuple[float, ...]:
    """How well an answer suits a request, the lower the better. Empty if it cannot be the one."""
    same_model = identify(answer.body.model).name == identify(asked.seen.request.model).name
    if same_model and expected / 2 - 1000 <= answer.prompt <= expected * 2 + 1000:
        cached = parent.prompt - (parent.body.usage.input_tokens or 0) if parent else None
        apart = abs(answer.written_at - asked.written_at) // _LONG_REPLY_SECONDS
        return answer.body.usage.cache_read_input_tokens != cached, apart, abs(answer.prompt - expected)
    return ()
