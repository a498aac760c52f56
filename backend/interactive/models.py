"""The models on offer."""

import shutil
from pathlib import Path
from typing import Any

from backend.files import replacing
from backend.interactive.protocol import request
from backend.modelfile.catalogue import card_json, list_cards
from backend.modelfile.locations import free_model_path
from backend.reporting import Reporter


@request
def cards(reporter: Reporter) -> list[dict[str, Any]]:
    """The card of every model that has a name."""
    return list_cards(reporter)


@request
def card(reporter: Reporter, model: str) -> dict[str, Any]:
    """The card of a model, by its name or its file."""
    return card_json(model)


@request
def free_path(reporter: Reporter, name: str) -> str:
    """Where to keep a new model of this name."""
    return str(free_model_path(name))


@request
def add(reporter: Reporter, source: Path) -> str:
    """Check a model file and copy it among the user's models. Returns the copy's path."""
    card_json(source)
    target = free_model_path(source.stem)
    with replacing(target) as staged:
        shutil.copyfile(source, staged)
    return str(target)
