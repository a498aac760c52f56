"""A fixed grid of nested square blocks over the Earth, and the record of which ones a model was trained on.

The grid is Mercator's, so blocks are square on the ground and do not depend on a raster's CRS. A block of
level L is 2**L units wide, and a unit is 1.2 m at the equator. An image with no georeferencing is a world of
its own, known by its name and size, whose units are pixels.
"""

import base64
import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyproj
import shapely

from backend.geometry.types import Floats
from backend.labels.scene import Scene

_EARTH = "earth"
_EQUATOR_UNITS = 2**25
_TOP_LEVEL = 16
_DIGEST_BYTES = 5
_MAX_DIGESTS = 40_000
"""Of each kind in a record, which keeps it within the card's limit."""


class Block(NamedTuple):
    """One square of the grid."""

    world: str
    level: int
    column: int
    row: int

    def lineage(self) -> list["Block"]:
        """This block, and each larger one that holds it."""
        steps = range(max(_TOP_LEVEL - self.level, 0) + 1)
        return [Block(self.world, self.level + n, self.column >> n, self.row >> n) for n in steps]


def digest(value: Block | str) -> bytes:
    """A hash that never changes between runs, machines or versions."""
    text = value if isinstance(value, str) else "/".join(map(str, value))
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=_DIGEST_BYTES).digest()


@cache
def _to_degrees(crs: pyproj.CRS) -> pyproj.Transformer | None:
    try:
        return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    except pyproj.exceptions.ProjError:  # A site's own grid is nowhere on the Earth.
        return None


class BlockGrid:
    """The blocks as one scene sees them."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        surface = scene.surface
        self._georef = surface.georef
        self._degrees = None if self._georef.crs is None else _to_degrees(self._georef.crs)
        self._centre_px = np.array([[surface.width / 2, surface.height / 2]])
        self.world = f"{scene.name} {surface.width}x{surface.height}"
        if self._degrees is not None:
            self.world = _EARTH
            self._longitude = self._degrees.transform(*self._georef.to_map(self._centre_px).T)[0][0]

    @property
    def is_on_earth(self) -> bool:
        """Whether the scene has a CRS that places it on the Earth."""
        return self._degrees is not None

    def _to_units(self, px: Floats) -> Floats:
        if self._degrees is None:
            return px
        lon, lat = self._degrees.transform(*self._georef.to_map(px).T)
        lon = (lon - self._longitude + 180) % 360 - 180 + self._longitude  # No jump at the antimeridian.
        north = np.arcsinh(np.tan(np.radians(np.clip(lat, -89.999, 89.999))))
        return np.column_stack([np.radians(lon), north]) * _EQUATOR_UNITS / math.tau

    def _to_px(self, units: Floats) -> Floats:
        if self._degrees is None:
            return units
        east, north = (units * math.tau / _EQUATOR_UNITS).T
        lon, lat = np.degrees(east), np.degrees(np.arctan(np.sinh(north)))
        return self._georef.to_px(np.column_stack(self._degrees.transform(lon, lat, direction="INVERSE")))

    @cached_property
    def area(self) -> shapely.Geometry:
        """The labelled area, in the grid's units."""
        # The hair's breadth keeps a scene out of the blocks that it only borders on.
        area = shapely.transform(shapely.buffer(self.scene.labelled_area, -0.01), self._to_units)
        shapely.prepare(area)
        return area

    @cached_property
    def units_per_px(self) -> float:
        """The side of a pixel in the grid's units."""
        frame = self.scene.frame
        return math.sqrt(shapely.transform(frame, self._to_units).area / frame.area)

    @cached_property
    def scene_key(self) -> str:
        """Equal for images centred on the same spot."""
        if not self.is_on_earth:
            return self.world
        return "/".join(map(str, self.blocks_at(self._centre_px, self.scene_level - 1)[0]))

    @property
    def scene_level(self) -> int:
        """The level at which a few blocks cover the scene."""
        side = math.sqrt(self.scene.frame.area) * self.units_per_px
        return math.floor(math.log2(side)) if self.is_on_earth else _TOP_LEVEL

    def _block(self, level: int, column: int, row: int) -> Block:
        if self.is_on_earth:
            column %= max(int(_EQUATOR_UNITS / 2.0**level), 1)
        return Block(self.world, level, column, row)

    def blocks_at(self, px: Floats, level: int) -> list[Block]:
        """The block that holds each of N points in raster pixels."""
        cells = np.floor(self._to_units(px) / 2.0**level).astype(int) if len(px) else np.empty((0, 2))
        return [self._block(level, *cell) for cell in cells.tolist()]

    def _squares(self, level: int) -> dict[Block, shapely.Polygon]:
        """Quarter the blocks that touch the labelled area down to `level`; the rest costs nothing."""
        if self.area.is_empty:
            return {}
        bounds = np.reshape(self.area.bounds, (2, 2))
        top = max(level, math.ceil(math.log2(np.ptp(bounds, axis=0).max())))
        quarters = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        cells = np.floor(bounds[0] / 2.0**top).astype(int) + quarters
        for step in range(top, level - 1, -1):
            if step < top:
                cells = (2 * cells[:, None] + quarters).reshape(-1, 2)
            squares = shapely.box(*(cells.T * 2.0**step), *((cells.T + 1) * 2.0**step))
            touches = shapely.intersects(self.area, squares)
            cells, squares = cells[touches], squares[touches]
        return {self._block(level, *cell): s for cell, s in zip(cells.tolist(), squares, strict=True)}

    def blocks(self, level: int) -> list[Block]:
        """The blocks that hold some of the labelled area."""
        return list(self._squares(level))

    def outline(self, blocks: Sequence[Block]) -> shapely.Geometry:
        """Some of one level's `blocks`, in raster pixels."""
        if not blocks:
            return shapely.MultiPolygon()
        squares = self._squares(blocks[0].level)
        return shapely.transform(shapely.union_all([squares[block] for block in blocks]), self._to_px)


@dataclass(frozen=True)
class TrainingRecord:
    """What a model and its ancestors were trained on, as hashes of blocks and scenes."""

    whole: frozenset[bytes] = frozenset()
    """Blocks that were used for training."""
    partly: frozenset[bytes] = frozenset()
    """Larger blocks that hold one of those."""
    spared: frozenset[bytes] = frozenset()
    """Scenes that were held out, although a neighbour that shares a block was used for training."""

    @classmethod
    def from_record(cls, record: Any) -> Self:
        """A model with no record, or a damaged one, is taken to have been trained elsewhere."""
        try:
            packed = [base64.b64decode(record[kind]) for kind in ("whole", "partly", "spared")]
        except (TypeError, KeyError, ValueError):
            return cls()
        size = _DIGEST_BYTES
        return cls(*(frozenset(data[n : n + size] for n in range(0, len(data), size)) for data in packed))

    def record(self) -> dict[str, Any]:
        """As JSON for a model's card."""
        return {
            kind: base64.b64encode(b"".join(sorted(digests)[:_MAX_DIGESTS])).decode()
            for kind, digests in vars(self).items()
        }

    def has_block(self, block: Block) -> bool:
        """Whether any part of a block was used for training."""
        if not self.whole:
            return False
        return digest(block) in self.partly or any(digest(b) in self.whole for b in block.lineage())

    def has_scene(self, grid: BlockGrid) -> bool:
        """Whether any part of a scene was used for training."""
        if not self.whole or digest(grid.scene_key) in self.spared:
            return False
        return any(map(self.has_block, grid.blocks(grid.scene_level)))

    def with_blocks(self, blocks: Iterable[Block]) -> "TrainingRecord":
        """The record after training on these blocks too."""
        trained = set(blocks)
        larger = {above for block in trained for above in block.lineage()[1:]}
        return TrainingRecord(self.whole.union(map(digest, trained)), self.partly.union(map(digest, larger)))

    def with_scenes(self, trained: Sequence[BlockGrid], held_out: Sequence[BlockGrid]) -> "TrainingRecord":
        """The record after training on some scenes and validating on others."""
        after = self.with_blocks(block for grid in trained for block in grid.blocks(grid.scene_level))
        spared = {grid.scene_key for grid in held_out if not self.has_scene(grid)}
        spared -= {grid.scene_key for grid in trained}
        return TrainingRecord(after.whole, after.partly, frozenset(map(digest, spared)))
