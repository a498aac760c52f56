"""What tracing and regularising do to real labels: python -m benchmarks.outline_geometry

Each label becomes a mask as a network might give it, blurred and with smooth noise, in cells of 2 px. The
mask is traced and regularised, and both outlines are compared with the label. No model is involved.
"""

import time

import numpy as np
import shapely
from affine import Affine
from pyproj import CRS
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter

from backend.geo.georef import reproject
from backend.geo.vectors import read_vector
from backend.geometry.overlap import shape_iou
from backend.geometry.polygons import valid_polygons
from backend.geometry.regularise import rectilinear_share, regularise
from backend.geometry.tracing import trace_all
from backend.geometry.types import Floats, Shapes
from backend.inference.merger import WOBBLE_PX
from benchmarks.harness import data_folder, describe_machine

_SCENES = {"scenes/roofs.gpkg": 0.15, "scenes/pools.gpkg": 0.1, "buildings/buildings.geojson": 0.2}
"""The labels, and the metres in a pixel."""
_CELL_PX, _MARGIN_PX, _BLUR_PX = 2, 8, 3
_NOISE, _NOISE_BLUR_PX = 0.08, 4
_LEAST_AREA_PX = 100


def local_labels(name: str, pixel_m: float) -> Shapes:
    """A file's labels, in pixels of `pixel_m` from the first one."""
    layer = read_vector(data_folder() / name)
    ((lon, lat),) = reproject(shapely.get_coordinates(layer.shapes[0])[:1], layer.crs, CRS(4326))
    local = CRS(f"+proj=aeqd +lon_0={lon} +lat_0={lat}")
    shapes = valid_polygons(
        shapely.transform(layer.shapes, lambda xy: reproject(xy, layer.crs, local) / pixel_m)
    )
    return shapes[shapely.area(shapes) > _LEAST_AREA_PX]


def _mask(shape: shapely.Geometry, origin: Floats, rng: np.random.Generator) -> Floats:
    width, height = np.ceil((np.array(shape.bounds[2:]) + _MARGIN_PX - origin) / _CELL_PX).astype(int)
    pixels = rasterize([shape], (height * _CELL_PX, width * _CELL_PX), transform=Affine.translation(*origin))
    shares = gaussian_filter(pixels * 1.0, _BLUR_PX).reshape(height, _CELL_PX, width, _CELL_PX).mean((1, 3))
    noise = gaussian_filter(rng.normal(size=shares.shape), _NOISE_BLUR_PX / _CELL_PX)
    return shares - 0.5 + _NOISE * noise / noise.std()


def noisy_masks(labels: Shapes) -> tuple[list[Floats], Floats, int]:
    """What `trace_all` takes: a mask of each label, their origins, and the size of a cell."""
    origins, rng = np.floor(shapely.bounds(labels)[:, :2]) - _MARGIN_PX, np.random.default_rng(0)
    masks = [_mask(shape, origin, rng) for shape, origin in zip(labels, origins, strict=True)]
    return masks, origins, _CELL_PX


def _report(step: str, found: Shapes, labels: Shapes, seconds: float) -> None:
    print(
        f"  {step}: mean IoU {shape_iou(found, labels).mean():.3f}, "
        f"total area {shapely.area(found).sum() / shapely.area(labels).sum() - 1:+.1%}, "
        f"median {np.median(shapely.get_num_coordinates(found) - 1):.0f} vertices, "
        f"{rectilinear_share(found):.0%} rectilinear, {1000 * seconds / len(found):.2f} CPU ms each"
    )


def main() -> None:
    print(describe_machine())
    for name, pixel_m in _SCENES.items():
        labels = local_labels(name, pixel_m)
        masks = noisy_masks(labels)
        print(f"{name}: {len(labels):,} labels, {rectilinear_share(labels):.0%} rectilinear")
        start = time.process_time()
        traced = trace_all(*masks)
        middle = time.process_time()
        squared = regularise(traced, WOBBLE_PX)
        end = time.process_time()
        _report("traced", traced, labels, middle - start)
        _report("regularised", squared, labels, end - middle)


if __name__ == "__main__":
    main()
