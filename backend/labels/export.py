"""Cuts a label set into image tiles with COCO, YOLO or DOTA labels, for other tools to train on."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from backend.errors import RSDetectorError
from backend.files import scratch_folder, write_failure
from backend.geo.bands import choose_bands
from backend.geo.checks import check_scale_options, imagery_warnings
from backend.geo.grid import TileGrid
from backend.geo.view import View
from backend.geometry.types import PAD_VALUE
from backend.labels.export_folder import ExportFolder
from backend.labels.formats import coco, dota, yolo
from backend.labels.formats.tiles import Tile
from backend.labels.names import class_indexes
from backend.labels.scene import LabelSet, Scene, scaled, shape_array
from backend.labels.split import split_scenes
from backend.modelfile.card import MAX_TILE_PX, MIN_TILE_PX, RGB
from backend.reporting import SILENT, Reporter
from backend.threads import map_ahead, usable_cores

MAX_TILES = 1_000_000
WRITERS = {"coco": coco.WRITER, "yolo": yolo.WRITER, "dota": dota.WRITER}

_DIFFICULT_BELOW = 0.7
"""As in DOTA's own tiling, an object with less than this share of itself on a tile is difficult there."""
_MIN_VISIBLE_PX = 2.0
_MAX_WRITERS = 4


@dataclass(frozen=True)
class Exported:
    """What an export wrote."""

    path: Path
    tiles: int
    labels: int
    """Counted once for each tile that shows one."""


def export_tiles(
    labelset: LabelSet,
    to: str,
    out: Path,
    *,
    tile_px: int = 640,
    overlap_px: int | None = None,
    resolution_m: float | None = None,
    bands: Sequence[int] | None = None,
    overwrite: bool = False,
    inputs: Sequence[str] = (),
    reporter: Reporter = SILENT,
) -> Exported:
    """Write the folder `out`, with a training and a validation part. `to` is coco, yolo or dota.

    Whatever is not labelled, or belongs to the other part, is painted grey, since these formats cannot
    mark it. The overlap defaults to a fifth of the tile. The files in `inputs` are never replaced.
    """
    overlap_px = tile_px // 5 if overlap_px is None else overlap_px
    check_scale_options(resolution_m)
    _check(labelset, to, tile_px, overlap_px)
    if labelset.kind.has_outline and not WRITERS[to].holds_outlines:
        reporter.warn(
            f"{to.upper()} holds only four corners, so each outline is written as the smallest oriented box "
            "around it. COCO and YOLO keep outlines."
        )
        labelset = replace(labelset, geometry="oriented")
    for text in imagery_warnings([scene.surface for scene in labelset.all_scenes], bands, resolution_m):
        reporter.warn(text)
    rasters = [raster for scene in labelset.all_scenes for raster in scene.surface.rasters]
    folder = ExportFolder(out, overwrite, [*inputs, *(file for raster in rasters for file in raster.files)])
    split = split_scenes(labelset.scenes, validation=labelset.validation)
    reporter.info(split.text)
    jobs = []
    for part, scenes in (("train", split.train), ("val", split.validation)):
        for scene in scenes:
            chosen = choose_bands(scene.surface, RGB, bands)
            view = View(scene.surface, chosen, resolution_m=resolution_m)
            jobs.append((part, scene, view, _windows(scene, view, tile_px, overlap_px)))
    total = sum(len(windows) for *_, windows in jobs)

    tiles: list[Tile] = []
    stems: Counter[str] = Counter()
    try:
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(out.absolute().parent) as scratch:
            staged, writer, unseen = Path(scratch, "new"), WRITERS[to], 0

            def save(cut: tuple[Tile, Image.Image]) -> Tile:
                path = staged / writer.image_path(cut[0])
                path.parent.mkdir(parents=True, exist_ok=True)
                cut[1].save(path, compress_level=1)
                return cut[0]

            for part, scene, view, windows in jobs:
                stem = re.sub(r"[^\w-]+", "_", Path(scene.name).stem)
                stems[stem.casefold()] += 1
                cutter = _Cutter(scene, view, labelset, f"{stem}_{stems[stem.casefold()]}", part)
                # Compressing takes most of the time. Closing waits for the threads, before their folder goes.
                with closing(
                    map_ahead(save, cutter.cut(windows), min(usable_cores(), _MAX_WRITERS))
                ) as saved:
                    for tile in saved:
                        tiles.append(tile)
                        reporter.progress("Writing tiles", len(tiles), total)
                unseen += int((scene.inside() & ~cutter.written).sum())
            if not tiles:
                raise RSDetectorError("The labelled area holds no image data. Check the raster's nodata.")
            writer.write(staged, tiles, labelset.classes, labelset.kind)
            folder.publish(staged, Path(scratch, "old"))
    except OSError as error:
        raise write_failure(out, error) from error
    reporter.progress("Writing tiles", total, total)
    if unseen:
        reporter.warn(f"Left out {unseen:,} labels that lie on nodata or are under 2 px wide in the tiles.")
    return Exported(out, len(tiles), sum(len(tile.objects) for tile in tiles))


def _check(labelset: LabelSet, to: str, tile_px: int, overlap_px: int) -> None:
    if to not in WRITERS:
        raise RSDetectorError(f"Cannot export labels to {to!r}. Choose from {', '.join(WRITERS)}.")
    if not labelset.kind.has_size:
        raise RSDetectorError(
            f"These labels are points, and {to.upper()} holds boxes. Buffer the points to the objects' size "
            "first, or train on them directly."
        )
    if not MIN_TILE_PX <= tile_px <= MAX_TILE_PX or not 0 <= overlap_px <= 0.75 * tile_px:
        raise RSDetectorError(
            f"Tiles of {tile_px} px cannot overlap by {overlap_px} px. Choose a size from {MIN_TILE_PX} to "
            f"{MAX_TILE_PX}, and an overlap of at most three quarters of it."
        )


def _windows(scene: Scene, view: View, tile_px: int, overlap_px: int) -> list[tuple[int, int, int, int]]:
    """(x, y, w, h) in view pixels, over the labelled area."""
    area = scaled(shape_array([scene.labelled_area]), view.scale)[0]
    grid = TileGrid.cover((view.width, view.height), (tile_px, tile_px), overlap_px, within=area.bounds)
    if len(grid) > MAX_TILES:
        raise RSDetectorError(
            f"{scene.name} would give {len(grid):,} tiles, over the limit of {MAX_TILES:,}. Use "
            "larger tiles, a coarser --resolution or a smaller --area."
        )
    size = (min(tile_px, view.width), min(tile_px, view.height))
    return [(*origin, *size) for origin in grid.origins(grid.meeting(area, inset_px=1))]


class _Cutter:
    """Cuts one scene, and notes which of its labels reached a tile."""

    def __init__(self, scene: Scene, view: View, labelset: LabelSet, stem: str, part: str) -> None:
        self._view, self._stem, self._part, self._difficult = view, stem, part, scene.difficult
        self._geometry = labelset.kind
        self._classes = class_indexes(scene.names, labelset.classes)
        self._shapes = scaled(scene.shapes, view.scale)
        self._index = shapely.STRtree(self._shapes)
        self._area = scaled(shape_array([scene.labelled_area]), view.scale)[0]
        self.written = np.zeros(len(self._shapes), bool)

    def cut(self, windows: Sequence[tuple[int, int, int, int]]) -> Iterator[tuple[Tile, Image.Image]]:
        for x, y, width, height in windows:
            patch = self._view.read(x, y, width, height)
            shown = shapely.intersection(self._area, shapely.box(x, y, x + width, y + height))
            hidden = geometry_mask([shown], (height, width), Affine.translation(x, y), all_touched=True)
            if not (patch.valid & ~hidden).any():
                continue
            rows = np.sort(self._index.query(shown, "intersects"))
            visible = shapely.intersection(self._shapes[rows], shown)
            bounds = shapely.bounds(visible)
            keep = ((bounds[:, 2:] - bounds[:, :2]).min(axis=1) >= _MIN_VISIBLE_PX) & (
                shapely.area(visible) > 0
            )
            rows, visible = rows[keep], visible[keep]
            self.written[rows] = True
            is_cut = shapely.area(visible) < _DIFFICULT_BELOW * shapely.area(self._shapes[rows])
            objects = self._geometry.from_shapes(visible, self._classes[rows]).shifted(-x, -y)
            tile = Tile(
                f"{self._stem}_{x}_{y}", self._part, width, height, objects, self._difficult[rows], is_cut
            )
            yield tile, Image.fromarray(np.where(hidden[..., None], np.uint8(PAD_VALUE), patch.pixels))
