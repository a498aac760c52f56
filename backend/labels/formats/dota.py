"""DOTA text: four corners in pixels, a class and a flag for difficult objects on each line."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from backend.geometry.kinds import Geometry
from backend.labels.formats.tiles import Tile, Writer
from backend.labels.parsing import is_yes, numbers, write_lines
from backend.labels.raw import Label, polygon

HEADER = re.compile(r"(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)


def read_line(words: list[str], position: str) -> Label | None:
    """The label on a line, or None if the line is not DOTA's."""
    if len(words) < 9:
        return None
    *corners, ninth = numbers(words[:9])
    # With a number for a class, only the corners' size tells the line from YOLO's.
    if any(map(math.isnan, corners)) or not (
        math.isnan(ninth) or (len(words) == 10 and max(corners[1:]) > 2)
    ):
        return None
    name, flag = words[8:], "0"
    if len(name) > 1 and name[-1].isdigit():
        flag = name.pop()
    return Label(polygon(corners), " ".join(name), position, is_yes(flag))


def _write(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], kind: Geometry) -> None:
    names = ["-".join(name.split()) for name in classes]  # A space would start a new column.
    for tile in tiles:
        rows = zip(tile.objects.corners(), tile.objects.classes, tile.difficult | tile.is_cut, strict=True)
        write_lines(
            folder / tile.part / "labelTxt" / f"{tile.name}.txt",
            (
                " ".join([*(f"{value:.2f}" for value in corners.ravel()), names[index], str(int(difficult))])
                for corners, index, difficult in rows
            ),
        )


WRITER = Writer("{part}/images", _write, holds_outlines=False)
