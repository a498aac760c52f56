"""What the formats' writers are given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import Bools


@dataclass(frozen=True, eq=False)
class Tile:
    """One exported image and its labels."""

    name: str
    part: str
    """Either "train" or "val"."""
    width: int
    height: int
    objects: Objects
    """In the tile's pixels."""
    difficult: Bools
    is_cut: Bools


@dataclass(frozen=True)
class Writer:
    """Where a format keeps its images, and the function that writes its labels into a folder."""

    image_folder: str
    write: Callable[[Path, Sequence[Tile], Sequence[str], Geometry], None]
    holds_outlines: bool = True

    def image_path(self, tile: Tile) -> str:
        """The tile's image, relative to the export's folder."""
        return f"{self.image_folder.format(part=tile.part)}/{tile.name}.png"
