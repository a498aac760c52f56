"""The models on offer. The backend finds them by name, among its own and those in the profile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin.client.requests import ask

Card = dict[str, Any]
"""A model's card as `backend.models --json` prints it, with `path`, `bundled` and `accuracy`."""


def catalogue(feedback: QgsProcessingFeedback) -> list[Card]:
    """Every model's card. A damaged file is a warning, and hides no other model."""
    return ask("models.cards", feedback)


def card_of(model: str, feedback: QgsProcessingFeedback) -> Card:
    """The card of a model, by its name or its file."""
    return ask("models.card", feedback, model=str(Path(model).absolute()) if Path(model).is_file() else model)


def argument(card: Card) -> str:
    """A bundled model goes by its name, which also means something on another machine."""
    return card["name"] if card["bundled"] else card["path"]


def free_path(name: str) -> Path:
    """Where to keep a new model of this name. It never replaces another, nor hides a bundled one."""
    return Path(ask("models.free_path", name=name))


def title(card: Card) -> str:
    """A file's name tells two models apart even where their cards have one name."""
    return card["name"] if card["bundled"] else Path(card["path"]).stem


def suiting(cards: Sequence[Card], pixel_m: float | None) -> Card | None:
    """The bundled model whose resolution is nearest to a pixel size, by ratio. With no size, the finest."""
    bundled = [card for card in cards if card["bundled"] and card["resolution_m"]]
    return min(
        bundled, key=lambda card: abs(math.log(card["resolution_m"] / (pixel_m or 1e-9))), default=None
    )
