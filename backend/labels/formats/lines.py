"""The text formats with one label a line: YOLO (boxes, oriented boxes, outlines) and DOTA."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from backend.errors import RSDetectorError
from backend.labels.raw import Label, RawLabels, box, is_yes, number, polygon, read_text

_DOTA_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
_MAX_FRACTION = 2.0
"""YOLO coordinates are fractions of the image. A box may overhang, but a value past this is in pixels."""


def read_lines(path: Path, image_size: tuple[int, int], classes: Sequence[str] = ()) -> RawLabels:
    """Read a YOLO or DOTA file. `classes` names YOLO's class numbers."""
    labels, corner_counts = [], set()
    for n, text in enumerate(read_text(path).splitlines(), 1):
        line = text.strip(" \t\x1a\N{NO-BREAK SPACE}")
        words = _words(line)
        if not words or line.startswith("#") or _DOTA_HEADER.match(line):
            continue
        try:
            if _is_dota(words):
                labels.append(_dota(words, f"line {n}"))
                corner_counts.add(4)
            else:
                labels.append(_yolo([number(word) for word in words], path, n, image_size, classes))
                corner_counts.add((len(words) - 1) // 2)
        except ValueError:
            raise RSDetectorError(
                f"{path}, line {n}, is neither YOLO (class cx cy w h, or a class and its corners) nor DOTA "
                f"(eight coordinates, class, difficult): {line[:80]!r}. Correct or remove the line."
            ) from None
    return RawLabels.of(path, labels, oriented=corner_counts == {4}, classes=classes)


def _words(line: str) -> list[str]:
    words = re.sub(r",\s|;", " ", line).split()
    return [word for word in words[0].split(",") if word] if len(words) == 1 else words


def _is_dota(words: list[str]) -> bool:
    if len(words) < 9:
        return False
    try:
        number(words[8])
    except ValueError:
        return True
    return len(words) == 10 and max(number(word) for word in words[1:8]) > _MAX_FRACTION


def _dota(words: list[str], place: str) -> Label:
    name, flag = words[8:], "0"
    if len(name) > 1 and name[-1].isdigit():
        flag = name.pop()
    return Label(polygon([number(word) for word in words[:8]]), " ".join(name), place, is_yes(flag))


def _yolo(
    values: list[float], path: Path, line: int, image_size: tuple[int, int], classes: Sequence[str]
) -> Label:
    index, *fractions = values
    if len(fractions) % 2:
        fractions.pop()  # Saved predictions end with their score.
    if len(fractions) < 4 or index < 0 or not index.is_integer():
        raise ValueError(values)
    if max(fractions) > _MAX_FRACTION:
        raise RSDetectorError(
            f"{path}, line {line}, holds {max(fractions):g}, but YOLO coordinates are fractions from 0 to 1. "
            "Divide them by the image's width and height."
        )
    if classes and index >= len(classes):
        raise RSDetectorError(
            f"{path}, line {line}, uses class {index:.0f}, but the data set names only classes 0 to "
            f"{len(classes) - 1}. Add it to the list of names, or correct the line."
        )
    pixels = (np.reshape(fractions, (-1, 2)) * image_size).ravel().tolist()
    if len(pixels) == 4:
        cx, cy, w, h = pixels
        shape = box(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2)
    else:
        shape = polygon(pixels)
    return Label(shape, classes[int(index)] if classes else f"{index:.0f}", f"line {line}")
