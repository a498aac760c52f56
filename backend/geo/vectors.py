"""Reading vector layers, and placing an area of interest on a raster."""

import warnings
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyogrio.util
import shapely
from numpy.typing import NDArray
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from shapely.affinity import translate

from backend.errors import RSDetectorError
from backend.geo.georef import parse_crs, reproject
from backend.geo.surface import Surface
from backend.geometry.types import Shapes

_LAYER_MARK = "|layername="
_LOCAL_MARK = "rs-detector-file:"
_parse_uri = pyogrio.util._parse_uri


def _parse_unless_local(path: str) -> tuple[str, str, str]:
    return (path.removeprefix(_LOCAL_MARK), "", "") if path.startswith(_LOCAL_MARK) else _parse_uri(path)


# pyogrio has no way to turn its URI parsing off. Paths without our mark are parsed as before.
pyogrio.util._parse_uri = _parse_unless_local


def pyogrio_path(path: str | PathLike[str]) -> str:
    """The name under which pyogrio reads or writes exactly this local file. It suits no other library.

    pyogrio parses a plain path as a URI, and so cuts it at any "!" or ";".
    """
    return _LOCAL_MARK + str(Path(path).absolute())


@dataclass(frozen=True)
class VectorLayer:
    """`shapes` is None where a feature has no geometry, or one that cannot be read."""

    shapes: Shapes
    fields: dict[str, NDArray[Any]]
    crs: CRS | None


def split_spec(spec: str | PathLike[str]) -> tuple[Path, str | None]:
    """The file and the layer of `FILE` or `FILE|layername=NAME`."""
    path, _, layer = fspath(spec).partition(_LAYER_MARK)
    return Path(path), layer or None


def read_vector(spec: str | PathLike[str], default_layer: str | None = None) -> VectorLayer:
    """Read the named layer, else `default_layer` if the file has it, else the file's only layer."""
    path, layer = split_spec(spec)
    if not path.exists():
        raise RSDetectorError(f"The vector file {path} does not exist. Check the path.")
    try:
        with warnings.catch_warnings(action="ignore"):
            names = [
                name for name, geometry in pyogrio.list_layers(pyogrio_path(path)) if geometry is not None
            ]
            chosen = _choose_layer(path, names, layer or (default_layer if default_layer in names else None))
            meta, _, wkb, columns = pyogrio.raw.read(pyogrio_path(path), layer=chosen, force_2d=True)
            shapes = shapely.from_wkb(wkb, on_invalid="fix")
    except (DataSourceError, DataLayerError, UnicodeDecodeError) as error:
        raise RSDetectorError(
            f"{path} is not a vector file that GDAL can read ({str(error).split(';')[0].rstrip('.')}). "
            "Save it as a GeoPackage."
        ) from error
    crs = parse_crs(meta["crs"]) if meta["crs"] else None
    if crs is not None and crs.name.lower().startswith("undefined"):  # how a GeoPackage says "no CRS"
        crs = None
    return VectorLayer(shapes, dict(zip(meta["fields"], columns, strict=True)), crs)


def _choose_layer(path: Path, names: list[str], wanted: str | None) -> str:
    if wanted in names:
        return str(wanted)
    if not names:
        raise RSDetectorError(f"{path} has no layer with geometry. Give a file of polygons or points.")
    if wanted is None and len(names) == 1:
        return names[0]
    problem = f"has no layer {wanted}" if wanted else "has several layers"
    raise RSDetectorError(
        f'{path} {problem}. Choose from {", ".join(names)}, as in "{path}{_LAYER_MARK}{names[0]}".'
    )


def _polygons_in(shapes: Any) -> Shapes:
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapes, method="structure")))
    return parts[(shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)]


def read_area(spec: str | PathLike[str], default_layer: str | None = None) -> VectorLayer:
    """The polygons of a layer, repaired where they are invalid."""
    layer = read_vector(spec, default_layer)
    polygons = _polygons_in(layer.shapes)
    if not len(polygons):
        raise RSDetectorError(f"The area {fspath(spec)} holds no polygons. Draw the area as polygons.")
    return VectorLayer(polygons, {}, layer.crs)


def area_px(layer: VectorLayer, surface: Surface) -> shapely.Geometry:
    """The part of an area that lies on a surface, in `raster_px`. It may be empty."""
    frame = shapely.box(0, 0, surface.width, surface.height)
    # Cut to the surface's neighbourhood first: far ground may have no place in the surface's CRS.
    reach = max(surface.width, surface.height) / 50
    outline = shapely.get_coordinates(frame.buffer(reach, join_style="mitre").segmentize(reach))
    outline = reproject(surface.georef.to_map(outline), surface.georef.crs, layer.crs)
    outline = outline[np.isfinite(outline).all(axis=1)]
    if not len(outline):
        return shapely.Polygon()
    turns = [0]
    if layer.crs is not None and layer.crs.is_geographic and surface.georef.crs is not None:
        outline[:, 0] = np.unwrap(outline[:, 0], period=360)
        if np.ptp(outline[:, 0]) > 300:  # the outline goes round a pole
            outline = np.vstack([outline, (outline[0, 0], np.copysign(90, outline[0, 1]))])
        turns = [-360, 0, 360]
    near = shapely.box(*outline.min(axis=0), *outline.max(axis=0))
    parts = np.concatenate(
        [_polygons_in(shapely.intersection(layer.shapes, translate(near, t))) for t in turns]
    )
    # A straight edge in one CRS is a curve in another.
    placed = surface.georef.shapes_to_px(shapely.segmentize(parts, near.length / 1000), layer.crs)
    placed = placed[np.isfinite(shapely.bounds(placed)).all(axis=1)]
    return shapely.union_all(_polygons_in(shapely.intersection(_polygons_in(placed), frame)))
