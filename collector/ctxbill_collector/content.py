"""Measuring content while its text is at hand. Only sizes leave this module."""

import base64
import io
import json
import warnings

from msgspec import Raw, Struct

from ctxbill_warehouse.records import THINKING, Block
from ctxbill_warehouse.tokens import CHARS_PER_TOKEN, TokenCounter, image_tokens

MAX_COUNTED_CHARS = 100_000  # the tokenizer is slow; anything longer is sized by growth or by length
SMALL_CHARS = 2000
_HEADER_CHARS = 8192  # an image's size stands near its start


class Text(Struct, gc=False):
    """A block with its content, until the request that it belongs to is complete."""

    block: Block
    content: Raw | str  # JSON if raw
    call: str = ""  # the tool's name, if the content is a call's arguments

    def detached(self) -> "Text":
        """The same, holding on to no chunk of the log."""
        return Text(self.block, self.content.copy(), self.call) if isinstance(self.content, Raw) else self


def text_in(value: object) -> str:
    """The text of a string or of a list of content parts."""
    if isinstance(value, list):
        return "".join(str(part.get("text", "")) for part in value if isinstance(part, dict))
    return value if isinstance(value, str) else ""


def count_text(text: Text, family: str, counter: TokenCounter) -> None:
    block, content = text.block, text.content
    if block.item == THINKING or len(content) > MAX_COUNTED_CHARS or family in (block.counts or ()):
        return  # thinking is logged as a summary, if at all
    if isinstance(content, Raw):
        value = json.loads(bytes(content).decode(errors="replace") or '""')
        content = text.call + json.dumps(value, ensure_ascii=False) if text.call else text_in(value)
        if isinstance(value, list) and any(isinstance(part, dict) and "source" in part for part in value):
            return  # it holds an image or a document
    block.counts = {**(block.counts or {}), family: counter.count(content, family)}


def count_mixed_step(blocks: list[Block], texts: dict[int, Text], family: str, counter: TokenCounter) -> None:
    """Where an MCP server shares a step with another owner, count enough of it to tell their shares apart.

    The largest block is left to take the rest of the measured growth. `texts` is keyed by the block's `id()`.
    """
    owners = {block.item.owner for block in blocks}
    if len(owners) < 2 or not any(owner.startswith("mcp:") for owner in owners):
        return
    largest = max(blocks, key=lambda block: block.chars)
    all_small = largest.chars < SMALL_CHARS
    for block in blocks:
        if id(block) in texts and (all_small or (block is not largest and (block.item.server or largest.item.server))):
            count_text(texts[id(block)], family, counter)


def document_chars(base64_data: str) -> int:
    """A rough weight: most of a PDF's bytes are not its text."""
    return len(base64_data) // 10


def image_chars(base64_data: str, family: str) -> int:
    """The length of text that would cost as much as this image."""
    from PIL import Image  # few logs hold images

    try:
        with warnings.catch_warnings(action="ignore"):
            header = io.BytesIO(base64.b64decode(base64_data[:_HEADER_CHARS]))
            width, height = Image.open(header, formats=("PNG", "JPEG", "GIF", "WEBP")).size
    except (OSError, ValueError, Image.DecompressionBombError):
        width, height = 1280, 800  # a typical screenshot
    return round(image_tokens(width, height, family) * CHARS_PER_TOKEN[family])
