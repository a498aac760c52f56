"""The models on offer: those bundled with the backend, and those trained or imported into the profile."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingFeedback

from rs_detector_plugin import settings
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.runtime import backend
from rs_detector_plugin.runtime.interpreter import backend_python
from rs_detector_plugin.translation import tr

Card = dict[str, Any]
"""A model's card as `backend.models --json` prints it, with `path` and `bundled`."""

_MAX_STEM = 60
_cards: dict[tuple[Path, str, int], Card] = {}


def folder() -> Path:
    return settings.data_folder() / "models"


def free_path(name: str) -> Path:
    """Where to keep a new model of this name. It never replaces another, nor hides a bundled one."""
    homes = (folder(), settings.shipped("backend") / "modelfile" / "bundled")
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:_MAX_STEM] or "model"
    path, number = folder() / f"{stem}.onnx", 1
    while any(file for home in homes for file in home.glob(f"{path.stem}.*")):
        number += 1
        path = folder() / f"{stem}-{number}.onnx"
    return path


def resolve(model: str) -> str:
    """The backend's argument for a file, a bundled model's name, or the name of a model in the profile."""
    if re.fullmatch(r"[\w-]+", model) and (folder() / f"{model}.onnx").is_file():
        return str(folder() / f"{model}.onnx")
    return str(Path(model).absolute()) if Path(model).is_file() else model


def argument(card: Card) -> str:
    """A bundled model goes by its name, which also means something on another machine."""
    return card["name"] if card["bundled"] else card["path"]


def card_of(model: str, feedback: QgsProcessingFeedback) -> Card:
    return _read_cards([resolve(model)], feedback)[0]


def catalogue(feedback: QgsProcessingFeedback) -> list[Card]:
    """Every model's card. A damaged file in the profile is a warning, and hides no other model."""
    cards = _ask(backend_python(feedback), [], feedback)
    paths = sorted(str(path) for path in folder().glob("*.onnx"))
    with suppress(PluginError):
        return cards + _read_cards(paths, feedback)
    for path in paths:
        try:
            cards.append(card_of(path, feedback))
        except PluginError as error:
            feedback.pushWarning(str(error))
    return cards


def import_model(source: Path, feedback: QgsProcessingFeedback) -> Path:
    """Check a model file, and copy it into the profile."""
    card_of(str(source), feedback)
    target = free_path(source.stem)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copyfile(source, target.with_suffix(".part"))).replace(target)
    except OSError as error:
        raise PluginError(tr("Cannot write {0}: {1}.").format(target, error.strerror)) from error
    return target


def _read_cards(models: Sequence[str], feedback: QgsProcessingFeedback) -> list[Card]:
    """Each file is read once, and all the new ones by one process."""
    python = backend_python(feedback)
    keys = [
        (python, model, Path(model).stat().st_mtime_ns if Path(model).is_file() else 0) for model in models
    ]
    if new := [key for key in keys if key not in _cards]:
        _cards.update(zip(new, _ask(python, [model for _, model, _ in new], feedback)))
    return [_cards[key] for key in keys]


def _ask(python: Path, models: Sequence[str], feedback: QgsProcessingFeedback) -> list[Card]:
    """With no models named, the backend lists the bundled ones."""
    return backend.run(python, "models", ["--", *models], feedback, relay=False)["result"]["models"]
