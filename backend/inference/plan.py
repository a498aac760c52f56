"""What a detection run will do, worked out and checked before anything is written."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.checks import check_scale_options, imagery_warnings
from backend.geo.grid import check_tile_count
from backend.geo.surface import Surface, open_surfaces
from backend.geo.vectors import area_px, read_area
from backend.geometry.types import Pixels
from backend.inference.detector import Detector
from backend.inference.pipeline import FLOOR_SCORE, TiledView, grid_for, view_for
from backend.modelfile.load import Model, load_model

_JOURNAL_VERSION = 3


@dataclass(frozen=True)
class DetectOptions:
    """The options of `python -m backend.detect`, which docs/detection.md explains."""

    rasters: Sequence[str | PathLike[str]]
    model: str | PathLike[str]
    out: str | PathLike[str] | None = None
    area: str | PathLike[str] | None = None
    min_score: float | None = None
    resolution: float | None = None
    bands: Sequence[int] | None = None
    overlap: int | None = None
    crs: str | None = None
    device: str = "auto"
    preview: str | PathLike[str] | None = None
    candidates: bool = False
    resume: bool = False
    overwrite: bool = False
    checkpoint: bool = True
    scheduler: str | None = None
    pixel_size: float | None = None


@dataclass(frozen=True)
class Plan:
    """`images` holds one for each of the `surfaces` that the area touches."""

    model: Model
    surfaces: list[Surface]
    images: list[TiledView]
    tiles: int
    min_score: float
    warnings: list[str]

    @property
    def sweeps(self) -> list[TiledView]:
        return self.images

    @property
    def floor_score(self) -> float:
        return min(self.min_score, FLOOR_SCORE)

    def fingerprint(self) -> dict[str, Any]:
        """All that the journal's contents depend on, and the options that shape the result."""
        files = [Path(file) for image in self.images for r in image.view.surface.rasters for file in r.files]
        # QGIS adds statistics to .aux.xml files as it pleases; what matters in them shows in the grids.
        stats = [file.stat() for file in files if not file.name.endswith(".aux.xml")]
        grids = [
            (r.name, r.georef.size, r.georef.transform, r.nodata) for s in self.surfaces for r in s.rasters
        ]
        return {
            "RS Detector's version": _JOURNAL_VERSION,
            "the model": _digest(self.model.path.read_bytes()),
            "the area": _digest([shapely.to_wkb(image.area_px) for image in self.images]),
            "the raster": _digest([grids, [(stat.st_size, stat.st_mtime_ns) for stat in stats]]),
            "the CRS": _digest(
                [surface.georef.crs and surface.georef.crs.to_wkt() for surface in self.surfaces]
            ),
            "--bands": _digest([image.view.bands for image in self.images]),
            "--resolution": _digest([image.view.scale for image in self.images]),
            "--overlap": self.images[0].grid.overlap_px,
            "--min-score": self.min_score,
        }

    def estimate_seconds(self, detector: Detector) -> float:
        """From the time that a few of the run's own tiles take to read and to detect."""
        image = self.images[0]
        wanted = np.flatnonzero(image.wanted())

        def read(index: int) -> Pixels:
            return image.view.read(*image.grid.origin(index), *image.grid.tile_px).pixels

        detector([read(wanted[0])], self.floor_score)  # the first call pays for setting up
        sample = wanted[len(wanted) // 2 :][:2]
        start = time.perf_counter()
        for index in sample:
            detector([read(index)], self.floor_score)
        return (time.perf_counter() - start) / len(sample) * math.ceil(self.tiles / detector.lanes)


def _digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def make_plan(options: DetectOptions) -> Plan:
    if options.min_score is not None and not 0 <= options.min_score <= 1:
        raise RSDetectorError(f"--min-score {options.min_score} is out of range. Give a value from 0 to 1.")
    check_scale_options(options.resolution, options.pixel_size)
    if not options.rasters:
        raise RSDetectorError("No raster was given. Name at least one.")
    model = load_model(options.model)
    surfaces = open_surfaces(options.rasters, options.crs, options.pixel_size)
    area = None if options.area is None else read_area(options.area)
    images = []
    for surface in surfaces:
        part = None if area is None else area_px(area, surface)
        if part is None or not part.is_empty:
            view = view_for(surface, model.card, options.bands, options.resolution)
            images.append(TiledView(view, grid_for(view, model.card, options.overlap), model.card, part))
    check_tile_count(sum(len(image.grid) for image in images), "These rasters")
    counts = [int(image.wanted().sum()) for image in images]
    images, tiles = [image for image, count in zip(images, counts, strict=True) if count], sum(counts)
    if not images:
        raise RSDetectorError(
            f"The area {options.area} does not touch {surfaces[0].name}. "
            "Check that it covers the imagery and that its CRS is right."
        )
    min_score = model.card.threshold if options.min_score is None else options.min_score
    card = model.card
    warnings = imagery_warnings(
        [image.view.surface for image in images], options.bands, options.resolution, card.resolution_m
    )
    return Plan(model, surfaces, images, tiles, min_score, warnings)
