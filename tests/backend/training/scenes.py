"""Generated scenes of bright shapes on a dark background, which a small network learns in seconds."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from backend.geometry.objects import Objects
from backend.labels.load import load_pairs
from backend.reporting import Reporter
from backend.training.options import TrainOptions
from tests.backend.rasters import NORTH_UP, UTM, backdrop, write_raster

STORED_MODEL = Path(__file__).parents[1] / "stored_models" / "format-1.onnx"
"""sasam-tiny, which knows the horizontal `COLOURS` at 0.5 m a pixel."""

COLOURS = {"hut": (235, 200, 60), "pool": (60, 150, 240), "tent": (240, 70, 90)}


@dataclass(frozen=True)
class Files:
    image: Path
    labels: Path
    area: Path
    objects: Objects

    def load(self, **options):
        return load_pairs([self.image], [self.labels], [self.area], "class", **options)

    def options(self, **options):
        """Fine-tunes the stored model for two steps, unless told otherwise."""
        given = {
            "images": [self.image],
            "labels": [self.labels],
            "areas": [self.area],
            "class_field": "class",
        }
        defaults = {
            "out": self.image.with_name("model.onnx"),
            "start": STORED_MODEL,
            "steps": 2,
            "device": "cpu",
        }
        return TrainOptions(**given | defaults | options)

    def arguments(self):
        return ["--image", self.image, "--labels", self.labels, "--area", self.area, "--class-field", "class"]


def scatter(side, classes=2, seed=0, turned=False, size=(18, 30), spacing=48):
    """One object in most cells of a grid, so that none touch."""
    rng = np.random.default_rng(seed)
    centres = np.mgrid[
        spacing // 2 : side - spacing // 3 : spacing, spacing // 2 : side - spacing // 3 : spacing
    ]
    centres = centres.reshape(2, -1).T
    centres = centres[rng.permutation(len(centres))[: max(len(centres) * 3 // 4, 4)]]
    count = len(centres)
    sizes = rng.integers(size[0] // 2, size[1] // 2 + 1, (count, 2)) * 2.0
    angles = rng.uniform(-np.pi / 2, np.pi / 2, count) * turned
    if turned:
        sizes *= (1.3, 0.6)
    rows = np.column_stack([centres + rng.integers(-6, 7, (count, 2)), sizes, angles])
    return Objects.of(rows, np.arange(count) % classes)


def draw(side, objects, names=tuple(COLOURS), seed=0):
    image = Image.fromarray(backdrop(side, side, seed)).resize((4 * side, 4 * side), Image.Resampling.NEAREST)
    for corners, index in zip(objects.corners() * 4 - 0.5, objects.classes, strict=True):
        ImageDraw.Draw(image).polygon(corners.ravel().tolist(), COLOURS[names[index]])
    return np.array(image.reduce(4))


def write_layer(path, shapes_px, names, transform=NORTH_UP):
    a, b, c, d, e, f = transform[:6]
    features = [
        {
            "type": "Feature",
            "properties": {"class": name},
            "geometry": shapely.affinity.affine_transform(shape, [a, b, d, e, c, f]).__geo_interface__,
        }
        for shape, name in zip(shapes_px, names, strict=True)
    ]
    crs = {"type": "name", "properties": {"name": UTM}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


def write_scene(
    folder,
    side=384,
    *,
    objects=None,
    names=("hut", "pool"),
    seed=1,
    points=False,
    area=None,
    pixels=None,
    **raster,
):
    """A raster, the labels within `area` (x1, y1, x2, y2), and that area. Each seed has its own place."""
    folder.mkdir(parents=True, exist_ok=True)
    objects = scatter(side, len(names), seed) if objects is None else objects
    transform = raster.pop("transform", NORTH_UP @ NORTH_UP.translation(10_000 * seed, 0))
    area = shapely.box(*(area or (0, 0, side, side)))
    pixels = draw(side, objects, names, seed) if pixels is None else pixels
    labelled = objects[shapely.intersects_xy(area, objects.centres)]
    shapes = shapely.points(labelled.centres) if points else shapely.polygons(labelled.corners())
    return Files(
        write_raster(folder / "scene.tif", pixels, transform=transform, **raster),
        write_layer(folder / "labels.geojson", shapes, [names[i] for i in labelled.classes], transform),
        write_layer(folder / "area.geojson", [area], ["area"], transform),
        objects,
    )


class Recorder(Reporter):
    """Keeps what a job says. With `cancel_at` it cancels at the first `step` event from that step on."""

    def __init__(self, cancel_at=None):
        self.texts, self.warnings, self.events, self.cancel_at = [], [], [], cancel_at

    def info(self, text):
        self.texts.append(text)

    def warn(self, text):
        self.warnings.append(text)

    def data(self, event, **fields):
        self.events.append({"event": event, **json.loads(json.dumps(fields, allow_nan=False))})
        if event == "step" and self.cancel_at is not None and fields["step"] >= self.cancel_at:
            raise KeyboardInterrupt

    def of(self, kind):
        return [event for event in self.events if event["event"] == kind]
