"""What a detection run will do, worked out and checked before anything is written."""

import hashlib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.geo.checks import check_scale_options, imagery_warnings
from backend.geo.datasets import is_remote
from backend.geo.georef import parse_crs, reproject
from backend.geo.grid import check_tile_count
from backend.geo.mosaic import Overlapping
from backend.geo.surface import Surface, open_surfaces
from backend.geo.vectors import area_px, read_area
from backend.geo.warp import OUTLINE
from backend.geometry.types import Pixels
from backend.inference.detector import Detector, open_detector
from backend.inference.journal import UNKNOWN
from backend.inference.pipeline import FLOOR_SCORE, TiledView, grid_for, tile_surface
from backend.inference.selection import Selection
from backend.inference.thorough import PASSES, ThoroughDetector
from backend.modelfile.load import Model, load_model
from backend.modelfile.resizing import fitted_to_images

_JOURNAL_VERSION = 4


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
    overlapping: Overlapping = "auto"
    out_crs: str | None = None
    classes: Sequence[str] | None = None
    min_size: float | None = None
    max_size: float | None = None
    best_class: bool = False
    keep_review: bool = False
    thorough: bool = False


@dataclass(frozen=True)
class Plan:
    """`images` search the parts of the `surfaces` that the area touches. `crs` is that of the output.

    `model` is the one in `model_file` or, for many small images, a copy of it that takes smaller tiles.
    """

    model: Model
    model_file: Path
    surfaces: list[Surface]
    images: list[TiledView]
    tiles: int
    min_score: float
    warnings: list[str]
    crs: CRS | None
    thorough: bool = False

    @property
    def floor_score(self) -> float:
        return min(self.min_score, FLOOR_SCORE)

    def open_detector(self, device: str) -> Detector:
        """Start the detector for this run, in this process."""
        if self.thorough:
            return ThoroughDetector(open_detector(self.model, device, self.tiles * len(PASSES)))
        return open_detector(self.model, device, self.tiles)

    def fingerprint(self) -> dict[str, Any]:
        """All that the journal's contents depend on, and the options that shape the result."""
        rasters = dict.fromkeys(raster for image in self.images for raster in image.view.surface.rasters)
        stamps = [stamp for r in rasters for file, stamp in r.stamps.items() if not is_remote(file)]
        served = [stamp for r in rasters for file, stamp in r.stamps.items() if is_remote(file)]
        grids = [
            (r.name, r.georef.size, r.georef.transform, r.nodata) for s in self.surfaces for r in s.rasters
        ]
        return {
            "RS Detector's version": _JOURNAL_VERSION,
            "the model": _digest(self.model_file.read_bytes()),
            "the area": _digest([shapely.to_wkb(image.area_px) for image in self.images]),
            "the raster": _digest([grids, stamps]),
            "the raster on the server": (_digest(served) if all(served) else UNKNOWN) if served else None,
            "the CRS": _digest(
                [surface.georef.crs and surface.georef.crs.to_wkt() for surface in self.surfaces]
            ),
            "--bands": _digest([image.view.bands for image in self.images]),
            "--resolution": _digest([image.view.scale for image in self.images]),
            "--device": self.model.card.tile_px if self.model.path != self.model_file else None,
            "--overlap": self.images[0].grid.overlap_px,
            "--min-score": self.min_score,
            "--thorough": self.thorough or None,
        }

    def estimate_seconds(self, detector: Detector) -> float:
        """From the time that a few of the run's own tiles take to read and to detect."""
        image = self.images[0]
        wanted = np.flatnonzero(image.wanted())

        def read(index: int) -> Pixels:
            return image.view.read(*image.grid.origin(index), *image.grid.tile_px).pixels

        detector([read(wanted[0])], self.floor_score)  # the first call includes setting up
        sample = wanted[len(wanted) // 2 :][:2]
        start = time.perf_counter()
        for index in sample:
            detector([read(index)], self.floor_score)
        return (time.perf_counter() - start) / len(sample) * math.ceil(self.tiles / detector.lanes)


def _digest(value: object) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def make_plan(options: DetectOptions) -> Plan:
    """Open the model and the rasters, and check them and the options against one another.

    Raises:
        RSDetectorError: The run cannot be done as asked.
    """
    if options.min_score is not None and not 0 <= options.min_score <= 1:
        raise RSDetectorError(f"--min-score {options.min_score} is out of range. Give a value from 0 to 1.")
    check_scale_options(options.resolution, options.pixel_size)
    if not options.rasters:
        raise RSDetectorError("No raster was given. Name at least one.")
    model = load_model(options.model)
    card, warnings = model.card, list[str]()
    selection = Selection.of(card, options.classes, options.min_size, options.max_size, options.best_class)
    surfaces = open_surfaces(
        options.rasters, options.crs, options.pixel_size, options.overlapping, warnings.append
    )
    _check_metres(surfaces, options, selection)
    area = None if options.area is None else read_area(options.area)
    images, tiles = [], 0
    for surface in surfaces:
        part = None if area is None else area_px(area, surface)
        if part is not None and part.is_empty:
            continue
        for image in tile_surface(surface, card, part, options.bands, options.resolution, options.overlap):
            if count := int(image.wanted().sum()):
                images.append(replace(image, selection=selection))
                tiles += count
                check_tile_count(tiles, "These rasters")
    if not images:
        raise RSDetectorError(
            f"The area {options.area} does not touch {surfaces[0].name}. "
            "Check that it covers the imagery and that its CRS is right."
        )
    searched = [image.view.surface for image in images]
    warnings += imagery_warnings(searched, options.bands, options.resolution, card.resolution_m)
    min_score = card.threshold if options.min_score is None else options.min_score
    crs = _output_crs(surfaces, searched, options)
    sizes = [image.grid.size for image in images]
    # The shifts of --thorough need the padding.
    fitted = model if options.thorough else fitted_to_images(model, sizes, options.device)
    if fitted is not model:
        images = [replace(each, card=fitted.card, grid=grid_for(each.view, fitted.card)) for each in images]
    return Plan(fitted, model.path, surfaces, images, tiles, min_score, warnings, crs, options.thorough)


def _check_metres(surfaces: list[Surface], options: DetectOptions, selection: Selection) -> None:
    loose = [surface for surface in surfaces if surface.georef.crs is None]
    if loose and len(loose) < len(surfaces):
        raise RSDetectorError(
            f"{loose[0].name} has no CRS and other rasters have one, so their objects cannot share a layer. "
            "Detect it in a run of its own."
        )
    if options.pixel_size and not loose:
        raise RSDetectorError(
            f"{surfaces[0].name} has a CRS, so its pixel size is known. Leave out --pixel-size, or give "
            "--resolution to change the scale at which the model sees it."
        )
    if loose and selection.limits_size and not options.pixel_size:
        raise RSDetectorError(
            f"{loose[0].name} has no CRS, so sizes in metres are unknown. Give --pixel-size, or leave out "
            "--min-size and --max-size."
        )
    if loose and options.out_crs:
        raise RSDetectorError(
            f"{loose[0].name} has no CRS to convert from. Give --crs, or leave out --out-crs."
        )


def _output_crs(surfaces: list[Surface], searched: list[Surface], options: DetectOptions) -> CRS | None:
    """The first raster's, unless another is asked for. It must be able to hold every site."""
    crs = parse_crs(options.out_crs) if options.out_crs else surfaces[0].georef.crs
    for surface in searched:
        georef = surface.georef
        if crs is None or georef.crs is crs or georef.crs == crs:
            continue
        outline_px = OUTLINE * georef.size
        there = reproject(georef.to_map(outline_px), georef.crs, crs)
        # Far from its centre, a projection gives infinite or wrong coordinates, which do not lead back.
        if not (np.abs(georef.to_px(reproject(there, crs, georef.crs)) - outline_px) < 0.1).all():
            if PurePath(options.out or "").suffix.lower() in (".geojson", ".json"):
                return parse_crs("EPSG:4326")
            raise RSDetectorError(
                f"{surface.name} is too far from the area of {crs.name} to have true coordinates in it. Give "
                "--out-crs EPSG:4326 to write longitude and latitude, or give each site a run of its own."
            )
    return crs
