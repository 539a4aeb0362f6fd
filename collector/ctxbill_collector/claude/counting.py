"""Deciding which texts go through the tokenizer, which is too slow for all of them."""

from msgspec.structs import replace

from ctxbill_warehouse.records import Block

from ..content import Text, count_mixed_step, count_text
from .chains import Chain
from .toolbox import Toolbox


def count_step(chain: Chain, entered: list[Block], family: str, toolbox: Toolbox) -> None:
    """Count what growth alone cannot divide, before its text is dropped."""
    counter = toolbox.counter
    if chain.has_mcp:
        texts = {id(text.block): text for text in chain.texts}
        chain.mcp_texts += [text.detached() for text in chain.texts if text.block.item.server]
        for block in entered:
            definition = toolbox.latest.get(chain.unsized.pop(id(block), ""))
            if definition:
                toolbox.size_definition(block, definition, family)
                chain.mcp_texts.append(Text(block, definition.text))
        if chain.last:
            count_mixed_step(chain.last.request.reply, texts, chain.family, counter)
        count_mixed_step(entered, texts, family, counter)
    if chain.family != family:
        for text in chain.mcp_texts:
            count_text(text, family, counter)
            count_text(text, chain.family, counter)
    chain.family, chain.has_mcp = family, False


def count_kept(chain: Chain, originals: list[Block], copies: list[Block], toolbox: Toolbox) -> None:
    """After a compaction, keep the texts of only the MCP blocks that are still in the context."""
    texts = {id(text.block): text for text in (*chain.mcp_texts, *chain.texts) if text.block.item.server}
    pairs = zip(originals, copies, strict=True)
    chain.mcp_texts = [replace(texts[id(old)], block=new) for old, new in pairs if id(old) in texts]
    for text in chain.mcp_texts:
        count_text(text, chain.family, toolbox.counter)
