"""How well SAM outlines objects from their true boxes or from points, and how soon it answers a dragged box.

python -m benchmarks.outlining boxes|points [pools banepa roofs] [--sample N] [--regularise] [--pictures]
python -m benchmarks.outlining latency
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw

from backend.geo.surface import open_surface
from backend.geo.vectors import read_vector
from backend.geo.view import View
from backend.geometry.overlap import shape_iou
from backend.geometry.polygons import clipped, valid_polygons
from backend.geometry.types import Shapes
from backend.outlining.job import OutlineOptions, outline
from backend.results.geopackage import write_layer
from benchmarks.harness import WORK, backend, data_folder, describe_machine, spread

SCENES = {
    "pools": ("scenes/pools.tif", "scenes/pools.gpkg"),
    "banepa": ("buildings/tiles", "buildings/buildings.geojson"),
    "roofs": ("scenes/roofs.tif", "scenes/roofs.gpkg"),
}
_VIEW_PX = 800
_PICTURE_PX, _PICTURES_ACROSS = 240, 6


class Scene:
    """Imagery with the true outlines, as far as they lie on it, in its pixels."""

    def __init__(self, name: str) -> None:
        self.name, self.raster = name, data_folder() / SCENES[name][0]
        self.surface, layer = open_surface(self.raster), read_vector(data_folder() / SCENES[name][1])
        self.georef = self.surface.georef
        truth = clipped(self.to_px(layer.shapes, layer.crs), np.array([0.0, 0.0, *self.georef.size]))
        self.truth = truth[shapely.area(truth) > 0]

    def to_px(self, shapes: Shapes, crs: Any) -> Shapes:
        return valid_polygons(self.georef.shapes_to_px(shapes, crs))

    def to_map(self, shapes: Any) -> Any:
        return shapely.transform(shapes, self.georef.to_map)


def accuracy(scene: Scene, from_points: bool, sample: int | None, regularise: bool, pictures: bool) -> None:
    """An object that gets no outline counts as its box, or with an IoU of 0 if it was a point."""
    truth = scene.truth[np.sort(np.random.default_rng(0).permutation(len(scene.truth))[:sample])]
    centres = shapely.centroid(truth)
    points = np.where(shapely.contains(truth, centres), centres, shapely.point_on_surface(truth))
    prompts = scene.to_map(points if from_points else shapely.envelope(truth))
    with tempfile.TemporaryDirectory() as folder:
        given, out = Path(folder, "given.gpkg"), Path(folder, "out.gpkg")
        write_layer(given, "given", prompts, {"row": np.arange(len(truth))}, "Unknown", scene.georef.crs)
        started = time.process_time()
        result = outline(OutlineOptions([scene.raster], given, out, regularise, download=True))
        seconds = time.process_time() - started
        layer = read_vector(out, "detections")
    found = np.full(len(truth), shapely.Polygon())
    found[layer.fields["row"]] = scene.to_px(layer.shapes, layer.crs)
    iou, box_iou = shape_iou(found, truth), shape_iou(shapely.envelope(truth), truth)
    error = shapely.area(found).sum() / shapely.area(truth).sum() - 1
    print(
        f"{scene.name}: {result.outlined} of {len(truth)} outlined, mean IoU {iou.mean():.4f} "
        f"(standard error {iou.std() / len(iou) ** 0.5:.3f}; the box has {box_iou.mean():.3f}), "
        f"{(iou >= 0.75).mean():.0%} at 0.75 or more, total area {error:+.1%}, {seconds:.0f} CPU seconds"
    )
    if pictures:
        path = WORK / f"outlining-{scene.name}-{'points' if from_points else 'boxes'}.png"
        _draw(scene, truth, found, path)
        print(f"  Random objects, with the truth in cyan: {path}")


def _draw(scene: Scene, truth: Shapes, found: Shapes, path: Path) -> None:
    side, view = _PICTURE_PX, View(scene.surface, (1, 2, 3))
    sheet = Image.new("RGB", (side * _PICTURES_ACROSS,) * 2)
    for n, row in enumerate(np.random.default_rng(1).permutation(len(truth))[: _PICTURES_ACROSS**2]):
        bounds = shapely.bounds(truth[row]).reshape(2, 2)
        zoomed = view.resized(min(0.7 * side / np.ptp(bounds, axis=0).max(), 8))
        corner = (bounds.mean(axis=0) * zoomed.scale - side / 2).astype(int)
        picture = Image.fromarray(zoomed.read(corner[0], corner[1], side, side).pixels)
        for shape, colour, width in ((truth[row], "cyan", 1), (found[row], "yellow", 2)):
            for ring in shapely.get_rings(shapely.get_parts(shape)):
                xy = shapely.get_coordinates(ring) * zoomed.scale - corner
                ImageDraw.Draw(picture).line(xy.ravel().tolist(), colour, width)
        sheet.paste(picture, (n % _PICTURES_ACROSS * side, n // _PICTURES_ACROSS * side))
    path.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(path)


def latency(scene: Scene) -> None:
    """Through the long-lived process's pipes, as the Review panel asks: a view, and then each box in it."""
    view = shapely.box(0, 0, _VIEW_PX, _VIEW_PX * 0.75)
    view, elsewhere = shapely.transform([view, view], lambda xy: xy + np.repeat([[1000], [2000]], 5, axis=0))
    boxes = shapely.envelope(scene.truth)
    inside = boxes[shapely.contains(view, boxes)]
    like = scene.to_map(inside[np.argsort(shapely.area(inside))[len(inside) // 2]]).wkb_hex
    images = [{"name": scene.name, "source": str(scene.raster)}]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, backend("serve"))), **pipes) as server:

        def timed(request: str, **parameters: Any) -> tuple[float, Any]:
            started = time.perf_counter()
            message = {"id": 1, "request": f"outlining.{request}", "parameters": parameters}
            print(json.dumps(message), file=server.stdin, flush=True)
            event = next(e for e in map(json.loads, server.stdout or ()) if e["event"] in ("reply", "error"))
            if event["event"] == "error":
                raise SystemExit(event["text"])
            return time.perf_counter() - started, event["value"]

        def drag(box: shapely.Geometry) -> float:
            return timed("from_boxes", images=images, boxes=[scene.to_map(box).wkb_hex])[0]

        timed("download")
        seconds, reply = timed("prepare", images=images, bounds=scene.to_map(view).bounds, like=like)
        print(f"Loading the model and encoding the view: {seconds:.1f} s for {reply['windows']} windows")
        times = np.array([drag(box) for box in inside])
        print(f"A box in that view, {len(times)} times: {spread(times.tolist(), 3)} s")
        print(f"  {(times <= 0.3).mean():.0%} took at most 0.3 s")
        print(f"A box that is not encoded: {drag(boxes[shapely.contains(elsewhere, boxes)][0]):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("boxes", "points", "latency"))
    parser.add_argument("scenes", nargs="*", default=["pools", "banepa"], help=", ".join(SCENES))
    parser.add_argument("--sample", type=int, help="This many objects, drawn at random. Default: all.")
    parser.add_argument("--regularise", action="store_true")
    parser.add_argument("--pictures", action="store_true")
    arguments = parser.parse_args()
    print(describe_machine())
    if arguments.what == "latency":
        latency(Scene("banepa"))
        return
    for name in arguments.scenes:
        accuracy(
            Scene(name),
            arguments.what == "points",
            arguments.sample,
            arguments.regularise,
            arguments.pictures,
        )


if __name__ == "__main__":
    main()
