"""Small label files and scenes for tests."""

import json

import numpy as np
import pyogrio.raw
import pyproj
import shapely

from backend.geo.surface import open_surface
from backend.labels.scene import Scene, shape_array
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster

WIDTH, HEIGHT = 200, 100
BOXES = [(10, 20, 30, 50), (100.5, 40, 140, 60.25)]
NAMES = ("épicéa", "oak tree")
YOLO = "0 0.1 0.35 0.1 0.3\n1 0.60125 0.50125 0.1975 0.2025\n"


def write_image(path, boxes=(), size=(WIDTH, HEIGHT), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_raster(path, paint(backdrop(*size), boxes), **options)


def write_photo(path, boxes=(), size=(WIDTH, HEIGHT)):
    """An image with no georeferencing."""
    return write_image(path, boxes, size, crs=None, transform=None, driver="PNG")


def write_blank(path, size, **options):
    """A large raster that is quick to write and is never read."""
    return write_raster(path, np.zeros(size[::-1], np.uint8), **options)


def to_map(shapes_px, crs=UTM, transform=NORTH_UP):
    """Shapes on the grid `transform` in UTM, as coordinates in `crs`."""
    move = pyproj.Transformer.from_crs(UTM, crs, always_xy=True).transform
    return shapely.transform(
        shape_array(shapes_px), lambda x, y: move(*transform @ (x, y)), interleaved=False
    )


def write_shapes(path, shapes, crs, layer=None, **fields):
    columns = [np.array(v, object if isinstance(v[0], str) else None) for v in fields.values()]
    wkb = shapely.to_wkb(shape_array(shapes))
    pyogrio.raw.write(path, wkb, columns, list(fields), crs=crs, geometry_type="Unknown", layer=layer)
    return path


def write_layer(path, shapes_px, crs=UTM, layer=None, **fields):
    return write_shapes(path, to_map(shapes_px, crs), crs, layer, **fields)


def boxes(bounds):
    return shapely.box(*np.reshape(bounds, (-1, 4)).T)


def write_text(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def lay_out(folder, files):
    """Write text as it is, None as a photo, and anything else as JSON."""
    for name, content in files.items():
        if content is None:
            write_photo(folder / name)
        else:
            write_text(folder / name, content if isinstance(content, str) else json.dumps(content))
    return folder


def voc(bounds=BOXES, names=NAMES, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
        for (x1, y1, x2, y2), name in zip(bounds, names, strict=True)
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{stated}\n{objects}</annotation>"


def make_scene(raster, shapes, names=None, area=None):
    surface, shapes = open_surface(raster), shape_array(shapes)
    names = tuple(names or ["tree"] * len(shapes))
    return Scene(surface.name, surface, shapes, names, np.zeros(len(shapes), bool), area)


def scatter(count, extent, side=10, seed=0):
    """Square boxes at random within (x1, y1, x2, y2)."""
    corners = np.random.default_rng(seed).uniform(extent[:2], np.subtract(extent[2:], side), (count, 2))
    return boxes(np.hstack([corners, corners + side]))


def assert_labels(scene, bounds=BOXES, names=NAMES, tolerance=0.01):
    np.testing.assert_allclose(shapely.bounds(scene.shapes), bounds, atol=tolerance)
    assert scene.names == tuple(names)


def reasons(labelset):
    return {label.position: label.reason for label in labelset.dropped}
