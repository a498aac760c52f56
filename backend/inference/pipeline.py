"""From a view to its objects: tiles -> engine -> boxes -> seams. Detection, scoring and training share it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import shapely
import shapely.affinity
from numpy.lib.stride_tricks import sliding_window_view

from backend.errors import RSDetectorError
from backend.geo.bands import choose_bands
from backend.geo.coverage import OUTLINE_STEP_PX
from backend.geo.grid import MIN_OVERLAP_PX, TileGrid
from backend.geo.surface import Surface
from backend.geo.view import View, scale_for
from backend.geo.zones import split_into_zones
from backend.geometry.objects import Objects
from backend.geometry.types import Bools
from backend.inference.detector import Detector
from backend.inference.merger import Merger, seam_merger
from backend.inference.runner import TileResult, run_tiles
from backend.inference.selection import Selection
from backend.modelfile.card import Card

FLOOR_SCORE = 0.05
"""Tiles report down to this score, and thresholds apply after merging. So a result at a higher threshold is
exactly a subset of the result at a lower one, and a faint piece of a large object still extends it."""

TileRunner = Callable[[Mapping[int, Bools], float], Iterator[TileResult]]
"""Runs the tiles that a (rows, columns) mask marks, for each image by its index, down to a floor score."""


class TileStore(Protocol):
    """Holds the unmerged objects of finished tiles."""

    def put(self, tile: TileResult) -> None: ...

    def between(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        """The number and `TileResult.objects` of each tile in a range that found something, in order."""

    def imagery(self) -> Iterable[tuple[int, shapely.Geometry | None]]:
        """The number and `TileResult.imagery` of every finished tile."""


class MemoryStore:
    """A `TileStore` for runs that need no journal."""

    def __init__(self, tiles: Iterable[tuple[int, bytes]] = ()) -> None:
        self._tiles = dict(tiles)
        self._imagery: dict[int, shapely.Geometry | None] = {}

    def put(self, tile: TileResult) -> None:
        self._imagery[tile.number] = tile.imagery
        if tile.objects:
            self._tiles[tile.number] = tile.objects

    def between(self, start: int, stop: int) -> list[tuple[int, bytes]]:
        return [(index, self._tiles[index]) for index in range(start, stop) if index in self._tiles]

    def imagery(self) -> Iterable[tuple[int, shapely.Geometry | None]]:
        return self._imagery.items()


def view_for(
    surface: Surface, card: Card, bands: Sequence[int] | None = None, resolution_m: float | None = None
) -> View:
    """The surface as this model expects it. `bands` and `resolution_m` override the card."""
    chosen = choose_bands(surface, card.bands, bands)
    return View(surface, chosen, resolution_m or card.resolution_m, card.zoom, card.stretch_percentiles)


def grid_for(view: View, card: Card, overlap_px: int | None = None, shift_px: int = 0) -> TileGrid:
    """The model's tiles over a view. `overlap_px` overrides the card, and `shift_px` moves the seams."""
    return TileGrid.cover((view.width, view.height), card.tile_px, _overlap_for(card, overlap_px), shift_px)


def _overlap_for(card: Card, overlap_px: int | None) -> int:
    if overlap_px is None:
        overlap_px = card.default_overlap_px
    if not MIN_OVERLAP_PX <= overlap_px <= min(card.tile_px) // 2:
        raise RSDetectorError(
            f"An overlap of {overlap_px} px does not suit tiles of {min(card.tile_px)} px. "
            f"Give --overlap a value from {MIN_OVERLAP_PX} to {min(card.tile_px) // 2}."
        )
    return overlap_px


@dataclass(frozen=True)
class TiledView:
    """One pass of a model over one view. With `area_px` (in `raster_px`), objects centred in it count."""

    view: View
    grid: TileGrid
    card: Card
    area_px: shapely.Geometry | None = None
    selection: Selection = field(default_factory=Selection)

    @cached_property
    def _area(self) -> shapely.Geometry | None:
        if self.area_px is None:
            return None
        area = shapely.transform(self.area_px, lambda xy: xy * self.view.scale)
        shapely.prepare(area)
        return area

    def wanted(self) -> Bools:
        """(rows, columns): the tiles that hold imagery and meet the area."""
        wanted = self.grid.touching(self.view.surface.footprints * np.tile(self.view.scale, 2))
        return wanted if self._area is None else wanted & self.grid.meeting(self._area)

    def beyond_area(self, store: TileStore) -> Bools:
        """The tiles that objects on the area's border reach into. Those must come out whole."""
        reached = np.zeros(self.grid.shape, bool)
        if self._area is None:
            return reached
        # Only the tiles along the border and outside it are merged, since the rest are many more.
        is_outer = self.grid.meeting(_polygons(self._area).boundary) | ~self.grid.meeting(self._area)
        is_near = sliding_window_view(np.pad(is_outer, 1), (3, 3)).max(axis=(2, 3))
        seams, reach = seam_merger(self.grid, self.card), np.array([-1, -1, 1, 1]) * self.card.spacing_px
        for row, wanted in enumerate(is_near):
            objects, _ = seams.add(row, self._tiles_in(store, row, wanted))
            if len(objects):
                bounds = objects.bounds() + reach
                reached |= self.grid.touching(bounds[shapely.intersects(self._area, shapely.box(*bounds.T))])
        return reached

    @property
    def lead_rows(self) -> int:
        """After this many rows, a new merger usually holds just what one that began at the top does."""
        return 2 + self.selection.best_class

    def merger(self, min_score: float) -> Merger:
        """A new merger for this view."""
        return Merger(self.grid, self.card, min_score, self.selection.best_class)

    def objects(self, store: TileStore, min_score: float) -> Iterator[Objects]:
        """The merged objects of a finished run, in `view_px`, in batches."""
        return self.merge(store, self.merger(min_score), range(self.grid.shape[0]))

    def merge(self, store: TileStore, merger: Merger, rows: range) -> Iterator[Objects]:
        """Give a merger its next rows, and yield the wanted ones of the objects that it finishes."""
        for row in rows:
            objects = merger.add(row, self._tiles_in(store, row))
            kept = self.selection.keeps(objects, self.view, self.card)
            if self._area is not None:
                kept &= shapely.intersects_xy(self._area, objects.centres)
            if kept.any():
                yield objects[kept]

    def _tiles_in(self, store: TileStore, row: int, wanted: Bools | None = None) -> list[tuple[int, Objects]]:
        """The column and the objects of a row's tiles, or of its `wanted` ones."""
        columns = self.grid.shape[1]
        return [
            (number % columns, Objects.from_bytes(data))
            for number, data in store.between(row * columns, (row + 1) * columns)
            if wanted is None or wanted[number % columns]
        ]

    def searched(self, store: TileStore) -> shapely.Geometry:
        """The imagery that a finished run searched, as a MultiPolygon in `raster_px`. It may be empty.

        It lies inside the area, and leaves out nodata, blank tiles and the holes of a mosaic. Its edges along
        nodata are true to a few pixels of the view.
        """
        xs, ys = self.grid.cell_edges()
        whole, parts = np.zeros(self.grid.shape, bool), []
        for number, imagery in store.imagery():
            row, column = divmod(number, whole.shape[1])
            if imagery is None:
                whole[row, column] = True
            elif not imagery.is_empty:
                cell = shapely.box(xs[column], ys[row], xs[column + 1], ys[row + 1])
                parts.append(shapely.affinity.translate(imagery, *self.grid.origin(number)) & cell)
        rows, columns = np.nonzero(np.diff(whole, prepend=False, append=False))
        runs = shapely.box(xs[columns[::2]], ys[rows[::2]], xs[columns[1::2]], ys[rows[::2] + 1])
        found = _polygons(shapely.union_all([*runs, *parts])).simplify(0).simplify(OUTLINE_STEP_PX * 0.75)
        found = shapely.transform(shapely.make_valid(found), lambda xy: xy / self.view.scale)
        return _polygons(found if self.area_px is None else found & self.area_px)


def tile_surface(
    surface: Surface,
    card: Card,
    area_px: shapely.Geometry | None = None,
    bands: Sequence[int] | None = None,
    resolution_m: float | None = None,
    overlap_px: int | None = None,
) -> list[TiledView]:
    """The passes that search a surface: one or, if it is vast, one for each zone that has a scale of its own.

    A zone's view has a cropped surface, so take coordinates from `view.surface`. The last three arguments
    override the card.
    """
    resolution_m, overlap_px = resolution_m or card.resolution_m, _overlap_for(card, overlap_px)
    stride_px = np.subtract(card.tile_px, overlap_px) / scale_for(surface.georef, resolution_m, card.zoom)
    images = []
    for zone in split_into_zones(surface, area_px, stride_px, by_scale=resolution_m is not None):
        view = view_for(zone.surface, card, bands, resolution_m)
        images.append(TiledView(view, grid_for(view, card, overlap_px), card, zone.area_px))
    return images


def _polygons(shape: shapely.Geometry) -> shapely.MultiPolygon:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def local_runner(detector: Detector, images: Sequence[TiledView]) -> TileRunner:
    """Runs the tiles of these images in this process."""
    return partial(run_tiles, detector, [(image.view, image.grid) for image in images])


def run_views(
    images: Sequence[TiledView],
    runner: TileRunner,
    stores: Sequence[TileStore],
    min_score: float,
    done: Sequence[Bools] | None = None,
    on_tile: Callable[[], None] = lambda: None,
) -> None:
    """Put every tile that an image's result needs into its store, except those that are already `done`.

    Raises:
        RSDetectorError: A raster cannot be read, or has changed since it was opened.
    """
    has = list(done or (np.zeros(image.grid.shape, bool) for image in images))
    wanted = {n: image.wanted() & ~has[n] for n, image in enumerate(images)}
    while wanted:
        for tile in runner(wanted, min(min_score, FLOOR_SCORE)):
            stores[tile.image].put(tile)
            on_tile()
        for n, mask in wanted.items():
            has[n] = has[n] | mask
        wanted = {n: mask for n in wanted if (mask := images[n].beyond_area(stores[n]) & ~has[n]).any()}
    for raster in dict.fromkeys(raster for image in images for raster in image.view.surface.rasters):
        raster.check_unchanged()


def detect_views(
    images: Sequence[TiledView],
    detector: Detector,
    min_score: float,
    on_tile: Callable[[], None] = lambda: None,
) -> list[Objects]:
    """All the objects of each image at once, in `view_px`."""
    stores = [MemoryStore() for _ in images]
    run_views(images, local_runner(detector, images), stores, min_score, on_tile=on_tile)
    return [
        Objects.concatenate(image.objects(store, min_score))
        for image, store in zip(images, stores, strict=True)
    ]


def detect_view(
    view: View, detector: Detector, min_score: float, area_px: shapely.Geometry | None = None
) -> Objects:
    """The objects of one view, in `view_px`. `area_px` is in `raster_px`."""
    image = TiledView(view, grid_for(view, detector.card), detector.card, area_px)
    return detect_views([image], detector, min_score)[0]
