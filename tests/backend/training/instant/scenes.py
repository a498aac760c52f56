"""Small scenes with known objects, and files of examples for them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from backend.geo.surface import open_surface
from backend.geometry.objects import Objects
from backend.inference.detector import open_detector
from backend.inference.pipeline import detect_view, view_for
from backend.modelfile.load import load_model
from backend.training.options import TrainOptions
from tests.backend.rasters import NORTH_UP, write_raster
from tests.backend.training.scenes import draw, scatter, write_layer

SIDE = 384


@dataclass(frozen=True)
class Scene:
    image: Path
    objects: Objects
    names: tuple

    @classmethod
    def make(cls, folder, names=("hut",), seed=0, objects=None, pixels=lambda drawn: drawn, **raster):
        objects = scatter(SIDE, len(names), seed, size=(22, 36), spacing=64) if objects is None else objects
        drawn = pixels(draw(SIDE, objects, names, seed))
        return cls(write_raster(folder / f"scene{seed}.tif", drawn, **raster), objects, names)

    def shapes(self, rows):
        return shapely.polygons(self.objects[list(rows)].corners())

    def on_map(self, shapes):
        return shapely.transform(shapes, lambda xy: np.column_stack(NORTH_UP @ tuple(xy.T)))

    def examples(self, rows, rejected=(), shapes=None):
        """A layer of some of the objects, or of other `shapes` with their classes."""
        rows = [*rows, *rejected]
        names = [self.names[index] for index in self.objects.classes[rows]]
        path = write_layer(
            self.image.with_suffix(".geojson"), self.shapes(rows) if shapes is None else shapes, names
        )
        layer = json.loads(path.read_text())
        for row, feature in zip(rows, layer["features"], strict=True):
            feature["properties"]["decision"] = "rejected" if row in rejected else "added"
        path.write_text(json.dumps(layer))
        return path

    def options(self, examples, **options):
        given = {"out": self.image.with_name("model.onnx"), "images": [self.image], "examples": [examples]}
        return TrainOptions(**given | {"recipe": "instant"} | options)

    def detect(self, model):
        """The model's objects at its own threshold, in raster pixels."""
        detector = open_detector(load_model(model), "cpu")
        view = view_for(open_surface(self.image), detector.card)
        found = detect_view(view, detector, detector.card.threshold)
        return Objects.of(found.xywha / [*view.scale, *view.scale, 1], found.classes, found.scores)

    def rows_at(self, found):
        """The object at each detection's centre, or -1."""
        gaps = np.linalg.norm(found.centres[:, None] - self.objects.centres, axis=2)
        return np.where(gaps.min(axis=1) < 10, gaps.argmin(axis=1), -1)

    def f1(self, found, wanted=None):
        wanted = set(range(len(self.objects)) if wanted is None else wanted)
        return 2 * len(set(self.rows_at(found).tolist()) & wanted) / (len(found) + len(wanted))
