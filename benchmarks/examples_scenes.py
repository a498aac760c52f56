"""The fully labelled scenes on which learning from examples is measured."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from backend.geometry.kinds import BOX, POINT
from backend.geometry.matching import UNMATCHED, Pairs, match_most
from backend.geometry.objects import Objects
from backend.geometry.types import Shapes
from benchmarks.harness import data_folder

SCENES = ("aircraft", "city_crowns", "pools", "roofs", "street_cars", "tanks", "turbines")


class Scene:
    """A raster, and the horizontal boxes of all its objects in map coordinates."""

    def __init__(self, name: str) -> None:
        self.image = Path(name) if name.endswith(".tif") else data_folder() / "scenes" / f"{name}.tif"
        self.name = self.image.stem
        with rasterio.open(self.image) as raster:
            self.crs, self.bounds, self.pixel = raster.crs.to_string(), tuple(raster.bounds), raster.res[0]
        self.shapes = shapely.envelope(shapely.from_wkb(pyogrio.raw.read(self.image.with_suffix(".gpkg"))[2]))
        self.objects = Objects.of(BOX.fit(self.shapes))

    def draw_examples(self, draw: int, count: int) -> Shapes:
        """Random objects. A larger count starts with the same ones."""
        return self.shapes[np.random.default_rng(draw).permutation(len(self.shapes))[:count]]

    def write_examples(self, draw: int, count: int, folder: Path) -> Path:
        """Write random objects as a layer."""
        path, wkb = folder / "examples.gpkg", shapely.to_wkb(self.draw_examples(draw, count))
        pyogrio.raw.write(path, wkb, [], [], geometry_type="Polygon", crs=self.crs)
        return path

    def near_pairs(self, found: Objects) -> Pairs:
        """The pairs in which a detection's centre is within half of the object's size from the object's."""
        reach = np.sqrt(self.objects.areas) / 2
        pairs = POINT.pairs(POINT.convert(found), POINT.convert(self.objects), reach.max())
        gaps = np.hypot(*(found.centres[pairs.detections] - self.objects.centres[pairs.labels]).T)
        return pairs[gaps <= reach[pairs.labels]]

    def score(self, result: Path) -> dict[str, float]:
        """F1 of a result's detections, matched one to one."""
        found = Objects.of(BOX.fit(shapely.from_wkb(pyogrio.raw.read(result, layer="detections")[2])))
        overlapping = BOX.close_enough(BOX.pairs(found, self.objects, 0), 0.5)
        figures = {}
        for title, pairs in (("F1 by centre", self.near_pairs(found)), ("F1 at IoU 0.5", overlapping)):
            matched = match_most(pairs[np.argsort(pairs.detections)], len(found)) != UNMATCHED
            figures[title] = 2 * int(matched.sum()) / (len(found) + len(self.objects))
        return figures | {"count over truth": len(found) / len(self.objects)}
