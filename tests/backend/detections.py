"""Running detection in this process, and reading what it wrote."""

import numpy as np
import pyogrio
import shapely

from backend.geo.georef import apply_affine
from backend.inference.job import DetectOptions, detect
from backend.reporting import Reporter
from tests.backend.rasters import NORTH_UP, backdrop, paint

SIZE = (300, 200)
# Inland, on a seam, on a corner of four tiles, larger than a tile, and on the image's own corner.
BOXES = np.array(
    [(6, 6, 16, 18), (40, 20, 70, 34), (44, 44, 68, 68), (90, 20, 250, 130), (280, 180, 300, 200)]
)


def scene():
    return paint(backdrop(*SIZE), BOXES)


class Recorder(Reporter):
    def __init__(self):
        self.log = []

    def warn(self, text):
        self.log.append(("warning", text))

    def progress(self, stage, done, total):
        self.log.append((stage, done))

    @property
    def warnings(self):
        return [text for kind, text in self.log if kind == "warning"]


class Layer:
    def __init__(self, path, layer=None):
        layer = layer or ("detections" if str(path).endswith(".gpkg") else None)
        encoding = "utf-8" if str(path).endswith(".csv") else None  # Windows would assume its code page.
        meta, _, wkb, columns = pyogrio.raw.read(path, layer=layer, encoding=encoding)
        self.crs = meta["crs"]
        self.shapes = shapely.from_wkb(wkb) if wkb is not None else np.empty(0, object)
        self.fields = dict(zip(meta["fields"], columns, strict=True))

    def __len__(self):
        return len(self.shapes)

    def __getitem__(self, name):
        return self.fields[name]

    def bounds_px(self, transform=NORTH_UP):
        return shapely.bounds(shapely.transform(self.shapes, lambda xy: apply_affine(~transform, xy)))


def detect_layer(rasters, model, folder, reporter=None, out="out.gpkg", **options):
    rasters = rasters if isinstance(rasters, list) else [rasters]
    options = DetectOptions(rasters, model, folder / out, **{"overwrite": True, **options})
    result = detect(options, reporter or Reporter())
    return Layer(result.out)


def assert_boxes(found, expected, tolerance=0.1):
    """The same rows, in any order."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert len(found) == len(expected)
    if len(expected):
        gaps = np.abs(found[:, None] - expected[None]).max(axis=-1)
        assert gaps.min(axis=0).max() <= tolerance, f"{found} is not {expected}"


def write_vector(path, shapes, crs, layer=None, **options):
    kind = shapes[0].geom_type
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), [], [], crs=crs, geometry_type=kind, layer=layer, **options
    )
    return path


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
