"""Labels as a reader finds them, before any is checked."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geometry.types import Bools, Shapes
from backend.labels.scene import shape_array

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")


class Label(NamedTuple):
    shape: shapely.Geometry | None
    name: str
    place: str
    difficult: bool = False
    rejected: bool = False


@dataclass(frozen=True, eq=False)
class RawLabels:
    """One file's labels for one raster, in raster pixels. A shape may be None, and a name blank."""

    source: str
    shapes: Shapes
    names: Sequence[str]
    places: Sequence[str]
    difficult: Bools
    rejected: Bools
    """Rows that a person rejected. They are counter-examples, never objects."""
    oriented: bool = False
    """The format itself says that these are oriented boxes."""
    classes: Sequence[str] = ()
    """The classes in the order that the data declares, if it does."""
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        source: Path | str,
        labels: Sequence[Label],
        oriented: bool = False,
        classes: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> Self:
        return cls(
            str(source),
            shape_array(label.shape for label in labels),
            [label.name for label in labels],
            [label.place for label in labels],
            np.array([label.difficult for label in labels], bool),
            np.array([label.rejected for label in labels], bool),
            oriented,
            classes,
            notes,
        )


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RSDetectorError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RSDetectorError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None


def thousands_mark(texts: Iterable[str]) -> str:
    """The mark that some of these numbers show to group thousands, as "1.234,5" does; or ""."""
    for text in texts:
        marks = re.findall("[.,]", text)
        if len(marks) > 1 and _GROUPED.fullmatch(text):
            return marks[0]
    return ""


def number(text: str, thousands: str = "") -> float:
    """A finite number with a decimal point or a decimal comma. Raises ValueError for anything else."""
    digits = (
        "".join(unicodedata.normalize("NFKC", text).split()).replace("\N{MINUS SIGN}", "-").replace("'", "")
    )
    if thousands and _GROUPED.fullmatch(digits):
        digits = digits.replace(thousands, "")
    value = float(digits.replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def is_yes(text: str) -> bool:
    """Whether a flag such as `difficult` is set."""
    return text.strip().casefold() not in ("", "0", "0.0", "false", "no", "none", "nan")


def polygon(corners: Sequence[float]) -> shapely.Polygon | None:
    """From x1, y1, x2, y2 and so on; None unless all are finite."""
    xy = np.array(corners, float).reshape(-1, 2)
    return shapely.Polygon(xy) if np.isfinite(xy).all() else None


def box(x1: float, y1: float, x2: float, y2: float) -> shapely.Polygon | None:
    return polygon([x1, y1, x2, y1, x2, y2, x1, y2])


def size_notes(source: Path, stated: tuple[float, float], actual: tuple[int, int]) -> list[str]:
    """A warning if a label file states another image size than the image has."""
    if not all(stated) or stated == actual:
        return []
    return [
        f"{source} was made for an image of {stated[0]:g} x {stated[1]:g} px, but the image has "
        f"{actual[0]} x {actual[1]}. If it was resized or turned after labelling, the labels do not fit it."
    ]
