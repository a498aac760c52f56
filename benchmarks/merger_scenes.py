"""What tiles report on real scenes, as patterns that repeat over a raster of any size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
import shapely

from backend.geo.grid import TileGrid
from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.objects import Objects
from backend.geometry.tracing import trace_all
from backend.geometry.types import Bools, GeometryName
from backend.inference.detector import open_detector
from backend.inference.pipeline import FLOOR_SCORE, view_for
from backend.inference.runner import TileResult
from backend.modelfile.load import Model, load_model
from benchmarks.harness import data_folder
from benchmarks.outline_geometry import local_labels, noisy_masks

_BUILDINGS_PIXEL_M = 0.2
_FAINT_SHIFT_PX = 15


@dataclass(frozen=True)
class Pattern:
    """The objects, in `tile_px`, of the tiles of a square that repeats, by row and column."""

    model: Model
    tiles: dict[tuple[int, int], Objects]

    def run_tiles(
        self, _: object, views: Sequence[tuple[View, TileGrid]], wanted: Mapping[int, Bools], floor: float
    ) -> Iterator[TileResult]:
        """Stands in for `runner.run_tiles`."""
        side, grid = round(len(self.tiles) ** 0.5), views[0][1]
        for number in np.flatnonzero(wanted[0]).tolist():
            row, column = divmod(number, grid.shape[1])
            objects = self.tiles[row % side, column % side].shifted(*grid.origin(number))
            yield TileResult(0, number, 0, objects.to_bytes())


def stride_px(model: Model) -> int:
    return model.card.tile_px[0] - model.card.default_overlap_px


def detected(name: str, images: Path, side: int = 4) -> Pattern:
    """What a bundled model finds in the images of a folder, laid side by side."""
    model = load_model(name)
    views = [view_for(open_surface(path), model.card) for path in sorted(images.glob("*.tif"))]
    size, stride, tile = min(min(v.width, v.height) for v in views), stride_px(model), model.card.tile_px[0]
    across = -(-side * stride // size)
    plots = np.array([views[n % len(views)].read(0, 0, size, size).pixels for n in range(across**2)])
    square = np.vstack([np.hstack(row) for row in np.split(plots, across)])[: side * stride, : side * stride]
    pixels, detector = np.pad(square, ((0, tile), (0, tile), (0, 0)), "wrap"), open_detector(model, "cpu")
    tiles = {}
    for row, column in product(range(side), repeat=2):
        (found,) = detector([pixels[row * stride :, column * stride :][:tile, :tile]], FLOOR_SCORE)
        tiles[row, column] = model.card.kind.clip_to_frame(found, np.array(model.card.tile_px))
    return Pattern(model, tiles)


def buildings(geometry: GeometryName, side: int = 3) -> Pattern:
    """Banepa's buildings, traced from noisy masks. Each has a faint copy beside it, as a false candidate."""
    model, kind, rng = load_model("tree-crowns"), GEOMETRIES[geometry], np.random.default_rng(0)
    changes = {"geometry": geometry, "resolution_m": _BUILDINGS_PIXEL_M, "regularise": True}
    model = replace(model, card=model.card.model_copy(update=changes))
    stride, threshold = stride_px(model), model.card.threshold
    labels = local_labels("buildings/buildings.geojson", _BUILDINGS_PIXEL_M)
    corner = shapely.total_bounds(labels).reshape(2, 2).mean(axis=0) - side * stride / 2
    labels = shapely.transform(labels, lambda xy: xy - corner)
    labels = labels[shapely.within(labels, shapely.box(0, 0, side * stride, side * stride))]
    true = kind.from_shapes(trace_all(*noisy_masks(labels)), 0, rng.uniform(threshold, 1, len(labels)))
    faint = replace(true, scores=rng.uniform(FLOOR_SCORE, threshold, len(true)))
    square = Objects.concatenate([true, faint.shifted(_FAINT_SHIFT_PX, _FAINT_SHIFT_PX)])
    repeated = Objects.concatenate(square.shifted(*xy) for xy in product((0, side * stride), repeat=2))
    tiles = {}
    for row, column in product(range(side), repeat=2):
        seen = repeated.shifted(*rng.uniform(-0.5, 0.5, 2) - np.array([column, row]) * stride)
        tiles[row, column] = kind.clip_to_frame(seen, np.array(model.card.tile_px))
    return Pattern(model, tiles)


def pattern_of(geometry: GeometryName) -> Pattern:
    if geometry == "box":
        return detected("tree-crowns", data_folder() / "tree_crowns")
    if geometry == "point":
        return detected("urban-trees", data_folder() / "urban_trees" / "val")
    return buildings(geometry)
