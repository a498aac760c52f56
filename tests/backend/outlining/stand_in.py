"""A stand-in for SAM that needs no download, and the scenes and layers that it is tried on."""

import numpy as np
import shapely
from rasterio.features import rasterize

from backend.geo.georef import apply_affine, parse_crs, reproject
from backend.outlining.sam import TOP_LEFT, Masks
from backend.results.geopackage import write_layer
from tests.backend.rasters import NORTH_UP, UTM, backdrop

DISC = shapely.Point(60, 60).buffer(30)
ELL = shapely.Polygon([(130, 30), (230, 30), (230, 60), (160, 60), (160, 130), (130, 130)])
RING = shapely.Point(70, 170).buffer(40) - shapely.Point(70, 170).buffer(18)
SHAPES = np.array([DISC, ELL, RING])


class BrightSam:
    """For a box it marks all that is bright, and for a click all that has the clicked colour."""

    def __init__(self):
        self.encoded = 0

    def encode(self, pixels):
        self.encoded += 1
        return pixels

    def decode(self, pixels, points_px, labels):
        inside = pixels[..., 0] > 140
        if labels[0] != TOP_LEFT:
            x, y = points_px[0].astype(int)
            inside &= (np.abs(pixels[..., 1].astype(np.int16) - pixels[y, x, 1]) < 105) & inside[y, x]
        shares = sum(inside[y::4, x::4].view(np.uint8) for y in range(4) for x in range(4))
        return Masks(np.repeat(shares[None] - np.float32(7.5), 4, axis=0), np.full(4, 0.9, np.float32))


def drawn(shapes, size=(260, 230), colour=(245, 245, 245), pixels=None):
    """Dark pixels with bright shapes."""
    pixels = backdrop(*size) if pixels is None else pixels
    pixels[rasterize(shapes, pixels.shape[:2]) > 0] = colour
    return pixels


def on_map(shapes, transform=NORTH_UP, crs=UTM, to=None):
    source, target = (text and parse_crs(text) for text in (crs, to))
    return shapely.transform(shapes, lambda xy: reproject(apply_affine(transform, xy), source, target))


def in_px(shapes, transform=NORTH_UP):
    return shapely.transform(shapes, lambda xy: apply_affine(~transform, xy))


def boxes_of(shapes):
    return shapely.envelope(shapely.buffer(shapes, 2))


def write_objects(path, shapes, crs=UTM, **fields):
    columns = {
        name: np.asanyarray(v, object if isinstance(v[0], str) else None) for name, v in fields.items()
    }
    write_layer(path, "objects", np.array(shapes, object), columns, "Unknown", crs and parse_crs(crs))
    return path
