"""Who made a model, and who sends the invoice for it."""

import re

from msgspec import Struct

from ..config import Config
from ..price_list import priced_model

ANTHROPIC = "Anthropic"

# By the route that the client reported, or by the form of the model's id.
_CLOUDS = {
    r"bedrock|mantle|arn:aws|anthropic\.claude": ("Amazon Web Services", "Amazon Bedrock"),
    r"vertex|@\d{8}|@default": ("Google Cloud", "Vertex AI"),
    r"azure|foundry": ("Microsoft", "Microsoft Foundry"),
}
_DEVELOPERS = {
    r"claude": (ANTHROPIC, "Claude API"),
    r"gpt|codex|o\d": ("OpenAI", "OpenAI API"),
    r"gemini": ("Google", "Gemini API"),
}


class Seller(Struct, frozen=True):
    developer: str
    issuer: str
    service: str


def seller_of(config: Config, model_id: str, route: str) -> Seller:
    """A gateway that is no cloud is taken to pass the developer's invoice on."""
    name = priced_model(config, model_id).name
    own = next((found for sign, found in _DEVELOPERS.items() if re.match(sign, name)), ("Unknown", "Model API"))
    sold = next((found for sign, found in _CLOUDS.items() if re.search(sign, f"{route} {model_id}".lower())), own)
    return Seller(own[0], *sold)
