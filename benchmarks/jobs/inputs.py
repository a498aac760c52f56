"""The inputs of the cases. All are cut from, or repeat, the labelled scene `city_crowns`."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from PIL import Image

from backend.geo.georef import parse_crs, reproject
from backend.geo.raster import open_raster
from backend.geometry.types import Floats, Pixels
from backend.results.geopackage import write_layer
from backend.results.imagery import describe_imagery
from backend.results.record import CANDIDATE, CANDIDATES, DETECTED, DETECTIONS, SEARCHED, Record
from backend.results.runs import Run, finish_new
from benchmarks.examples_scenes import Scene
from benchmarks.harness import WORK

INPUTS = WORK / "job_inputs"
PHOTOS, SHEETS = INPUTS / "photos", INPUTS / "sheets"
PHOTO_COUNT, PHOTO_PX = 3000, (200, 150)
_SCENE_PX, _PIXEL_M, _CRS = 4096, 0.1, parse_crs("EPSG:32631")
_WEST, _NORTH = 500_000, 4_000_000
_THRESHOLD, _FLOOR = 0.3, 0.05


class Site:
    """A raster with its labels, and two simulated results on it. All sites share their north-west corner."""

    def __init__(self, raster: str, width: int, height: int, zone_count: int) -> None:
        self.raster, self.width, self.height, self.zone_count = INPUTS / raster, width, height, zone_count
        self.labels, self.examples, self.zones, self.before, self.after = (
            INPUTS / f"{self.raster.stem}_{part}.gpkg"
            for part in ("labels", "examples", "zones", "before", "after")
        )
        self.frame = shapely.box(_WEST, _NORTH - height * _PIXEL_M, _WEST + width * _PIXEL_M, _NORTH)


PLOT = Site("plot.tif", 1024, 1024, 4)
TOWN = Site("town.tif", 8192, 8192, 20)
"""A cloud-optimised GeoTIFF (COG) of four copies of the scene. `SHEETS` holds the same as JPEG files."""
REGION = Site("region.vrt", 17 * 8192, 16 * 8192, 1000)
"""Copies of `TOWN`, with a million objects."""


def build_inputs() -> None:
    """Build all of them, unless that has been done."""
    done = INPUTS / "complete"
    if done.exists():
        return
    for folder in (PHOTOS, SHEETS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    scene = Scene("city_crowns")
    with rasterio.open(scene.image) as dataset:
        pixels = dataset.read((1, 2, 3))
    _write_raster(PLOT.raster, pixels[:, : PLOT.height, : PLOT.width], "GTiff", compress="deflate")
    _write_raster(TOWN.raster, np.tile(pixels, (2, 2)), "COG", compress="jpeg", quality=85)
    for x, y in _corners_px(TOWN, _SCENE_PX):
        _write_raster(SHEETS / f"{x}_{y}.jpg", pixels, "JPEG", x, y, quality=85)
    _write_region()
    _write_photos(pixels)
    for site in (PLOT, TOWN, REGION):
        _write_layers(site, shapely.bounds(scene.shapes))
    done.touch()


def _corners_px(site: Site, step: int) -> list[tuple[int, int]]:
    return [(x, y) for y in range(0, site.height, step) for x in range(0, site.width, step)]


def _write_raster(path: Path, pixels: Pixels, driver: str, x: int = 0, y: int = 0, **options: Any) -> None:
    grid = rasterio.Affine(_PIXEL_M, 0, _WEST + x * _PIXEL_M, 0, -_PIXEL_M, _NORTH - y * _PIXEL_M)
    with rasterio.open(path, "w", driver, *pixels.shape[::-1], _CRS, grid, "uint8", **options) as dataset:
        dataset.write(pixels)


def _write_region() -> None:
    size = f'xSize="{TOWN.width}" ySize="{TOWN.height}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><ColorInterp>{colour}</ColorInterp>'
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{TOWN.raster.name}</SourceFilename>'
            f'<SourceBand>{band}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{x}" yOff="{y}" {size}/></SimpleSource>\n'
            for x, y in _corners_px(REGION, TOWN.width)
        )
        + "</VRTRasterBand>"
        for band, colour in enumerate(("Red", "Green", "Blue"), 1)
    )
    REGION.raster.write_text(
        f'<VRTDataset rasterXSize="{REGION.width}" rasterYSize="{REGION.height}"><SRS>{_CRS}</SRS>'
        f"<GeoTransform>{_WEST},{_PIXEL_M},0,{_NORTH},0,{-_PIXEL_M}</GeoTransform>{bands}"
        "<OverviewList>2 4 8 16</OverviewList></VRTDataset>"
    )


def _write_photos(pixels: Pixels) -> None:
    scene, (width, height) = Image.fromarray(pixels.transpose(1, 2, 0)), PHOTO_PX
    corners = np.random.default_rng(0).integers(0, _SCENE_PX - width, (PHOTO_COUNT, 2))
    for n, (x, y) in enumerate(corners.tolist()):
        scene.crop((x, y, x + width, y + height)).save(PHOTOS / f"{n:04}.jpg", quality=85)


def _write_layers(site: Site, scene_boxes: Floats) -> None:
    for path in INPUTS.glob(f"{site.raster.stem}_*.gpkg"):
        path.unlink()
    random = np.random.default_rng(0)
    shifts = np.tile(np.multiply(_corners_px(site, _SCENE_PX), (_PIXEL_M, -_PIXEL_M)), 2)
    boxes = (scene_boxes + shifts[:, None]).reshape(-1, 4)
    boxes = boxes[shapely.intersects_xy(site.frame, *(boxes[:, :2] + boxes[:, 2:]).T / 2)]
    for path, chosen in ((site.labels, boxes), (site.examples, random.choice(boxes, 10, replace=False))):
        names = {"class": np.full(len(chosen), "tree", object)}
        write_layer(path, "trees", shapely.box(*chosen.T), names, "Polygon", _CRS)
    _write_result(site, site.before, boxes, random)
    _write_result(site, site.after, np.add(boxes, (0.3, 0.2) * 2), random)

    seeds = shapely.multipoints(random.choice(boxes[:, :2], site.zone_count, replace=False))
    zones = shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=site.frame))
    zones, degrees = shapely.segmentize(shapely.intersection(zones, site.frame), 10), parse_crs("EPSG:4326")
    zones = shapely.transform(zones, lambda xy: reproject(xy, _CRS, degrees))
    names = {"name": np.array([f"Ward {n}" for n in range(len(zones))], object)}
    write_layer(site.zones, "zones", zones, names, "Polygon", degrees)


def _write_result(site: Site, path: Path, labels: Floats, random: np.random.Generator) -> None:
    """A model that misses one object in a thousand, and has a faint false one beside every tenth."""
    found = labels[random.random(len(labels)) > 0.001]
    for layer, status, boxes, (low, high) in (
        (DETECTIONS, DETECTED, found + random.normal(0, 0.15, found.shape), (_THRESHOLD, 1)),
        (CANDIDATES, CANDIDATE, np.add(labels[::10], (4, -4) * 2), (_FLOOR, _THRESHOLD)),
    ):
        sides = np.abs(boxes[:, 2:] - boxes[:, :2])
        fields = {
            "class": np.full(len(boxes), "tree", object),
            "score": random.uniform(low, high, len(boxes)),
            "model": np.full(len(boxes), "tree-crowns", object),
            "length_m": sides.max(axis=1),
            "width_m": sides.min(axis=1),
            "status": np.full(len(boxes), status, object),
        }
        write_layer(path, layer, shapely.box(*boxes.T), fields, "Polygon", _CRS)
    write_layer(path, SEARCHED, np.array([site.frame]), {}, "Polygon", _CRS)
    record = Record(
        geometry="box",
        classes=("tree",),
        imagery=describe_imagery([open_raster(str(site.raster))], path),
        model="tree-crowns",
        threshold=_THRESHOLD,
        floor=_FLOOR,
    )
    finish_new(path, path, Run(record, _CRS, (DETECTIONS, CANDIDATES, SEARCHED)))
