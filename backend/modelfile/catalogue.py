"""The cards of the models on offer, read without loading their networks."""

from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from backend.errors import RSDetectorError
from backend.modelfile.card import CARD_KEY, Card, parse_card
from backend.modelfile.locations import BUNDLED_FOLDER, find_model, model_files
from backend.reporting import SILENT, Reporter

_METADATA_FIELD = 14
"""The number of `metadata_props` in ONNX's `ModelProto`. Each entry has its key as 1 and its value as 2."""
_MAX_SCANNED_BYTES = 2**29


def list_cards(reporter: Reporter = SILENT) -> list[dict[str, Any]]:
    """The `card_json` of every model that has a name, the bundled ones first.

    A file that cannot be read is a warning to `reporter`, and hides no other model.
    """
    cards = []
    for path in model_files():
        try:
            cards.append(card_json(path))
        except RSDetectorError as error:
            reporter.warn(str(error))
    return cards


def card_json(name_or_path: str | PathLike[str]) -> dict[str, Any]:
    """A model's card as JSON values, with its file's `path`, whether it is `bundled`, and its `accuracy`.

    `accuracy` is None, or holds the model's one figure `f1`, its matching rule (`iou` or `match_distance`,
    the other being None), and both as the sentence `text`. A file is read again only if it has changed.

    Raises:
        RSDetectorError: There is no such model, or it is damaged or of an unknown kind.
    """
    path = find_model(name_or_path).absolute()
    try:
        status = path.stat()
        card = _read_card(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise RSDetectorError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    extra = {"path": str(path), "bundled": path.parent == BUNDLED_FOLDER, "accuracy": _accuracy(card)}
    return card.model_dump(mode="json") | extra


def _accuracy(card: Card) -> dict[str, Any] | None:
    f1, iou, distance = (card.validation.get(key) for key in ("f1", "iou", "match_distance"))
    if not isinstance(f1, int | float) or not (iou or distance):
        return None
    rule = f"within {distance}" if distance else f"at IoU {iou}"
    return {
        "f1": f1,
        "iou": None if distance else iou,
        "match_distance": distance,
        "text": f"F1 {f1:.2f} {rule}, on its validation area",
    }


@cached(LRUCache(256), lock=Lock())
def _read_card(path: Path, size: int, _modified_ns: int) -> Card:
    if size <= _MAX_SCANNED_BYTES and (text := _stored_card(path)) is not None:
        return parse_card(text, str(path))
    # Someone else's model is described from a trial run, and loading says what is wrong with a damaged one.
    from backend.modelfile.load import load_model

    return load_model(path).card


def _stored_card(path: Path) -> str | None:
    """Reads the outermost message alone. Importing the onnx package would take longer than all the rest."""
    try:
        for field in UnknownFieldSet(Empty.FromString(path.read_bytes())):
            if field.field_number == _METADATA_FIELD:
                entry = {
                    part.field_number: part.data for part in UnknownFieldSet(Empty.FromString(field.data))
                }
                if entry.get(1) == CARD_KEY.encode():
                    return bytes(entry.get(2, b"")).decode()
    except (DecodeError, TypeError, UnicodeDecodeError):
        pass
    return None
