"""Reading vector layers, and placing an area of interest on a raster."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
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

from backend.archives import check_archive, unpacked
from backend.errors import RSDetectorError
from backend.geo.georef import parse_crs, reproject
from backend.geo.surface import RASTER_SUFFIXES, Surface
from backend.geometry.types import Ints, Shapes

VECTOR_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".gdb", ".tab")
KML_FOLDER = "folder"
MAX_FEATURES = 2_000_000
MAX_ARCHIVE_BYTES = 2 * 10**9

_TEXT_SUFFIXES = (".geojson", ".geojsonl", ".geojsons", ".json", ".kml", ".gml", ".gpx", ".csv", ".dxf")
_MAX_TEXT_BYTES = 500 * 10**6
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
    dtypes: dict[str, str] | None = None
    """The stored type of each field. GDAL gives whole numbers and booleans as floats where one is NULL."""

    @cached_property
    def index(self) -> shapely.STRtree:
        """A spatial index of the shapes, built on first use."""
        return shapely.STRtree(self.shapes)


def split_spec(spec: str | PathLike[str]) -> tuple[Path, str | None]:
    """The file and the layer of `FILE` or `FILE|layername=NAME`."""
    path, _, layer = fspath(spec).partition(_LAYER_MARK)
    return Path(path), layer or None


def check_size(path: Path, max_bytes: int) -> None:
    """Raise `RSDetectorError` if a file cannot be opened, or is larger than `max_bytes`."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        raise RSDetectorError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise RSDetectorError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from None
    if size > max_bytes:
        raise RSDetectorError(
            f"{path} has {size / 1e6:,.0f} MB, over the limit of {max_bytes / 1e6:,.0f} MB for this kind of "
            "file. Check that it is the right file, or split it."
        )


def check_count(path: Path, rows: int) -> None:
    """Raise `RSDetectorError` if a file has more than `MAX_FEATURES` rows."""
    if rows > MAX_FEATURES:
        raise RSDetectorError(
            f"{path} has more than the limit of {MAX_FEATURES:,} rows. Split it, or give a part."
        )


@contextmanager
def _no_sidecar() -> Iterator[None]:
    """On closing a GeoPackage that it only read, GDAL 3.12 copies its metadata to an .aux.xml beside it."""
    before = pyogrio.get_gdal_config_option("GDAL_PAM_ENABLED")
    pyogrio.set_gdal_config_options({"GDAL_PAM_ENABLED": False})
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options({"GDAL_PAM_ENABLED": before})


@contextmanager
def reading_with_gdal(path: Path) -> Iterator[str]:
    """Check a file's size and yield its name for pyogrio, whose failures get their cause named."""
    suffix = path.suffix.lower()
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises for a name that is too long
        check_size(path, _MAX_TEXT_BYTES if suffix in _TEXT_SUFFIXES else sys.maxsize)
        if not path.stat().st_size:
            raise RSDetectorError(f"{path} is empty. Export or copy it again.")
    if suffix in (".kmz", ".xlsx", ".xlsm", ".ods"):
        check_archive(path, _MAX_TEXT_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), _no_sidecar():
            yield pyogrio_path(path)
    except UnicodeEncodeError:
        raise RSDetectorError(
            f"The name {str(path)!a} is not valid Unicode. Rename the file or its folder."
        ) from None
    except UnicodeDecodeError:
        raise RSDetectorError(
            f"{path} holds text that is not in its stated encoding. Save it as UTF-8."
        ) from None
    except MemoryError:
        raise RSDetectorError(
            f"There is not enough memory to read {path}. Split it, or give a part."
        ) from None
    except (DataSourceError, DataLayerError) as error:
        reason = str(error).split(";")[0].rstrip(".")
        raise RSDetectorError(f"Cannot read {path} ({reason}). {_remedy(path, reason)}") from error


def _remedy(path: Path, reason: str) -> str:
    suffix = path.suffix.lower()
    if suffix in RASTER_SUFFIXES:
        return "It is a raster. Give a vector layer here."
    if suffix in (".qgz", ".qgs", ".qlr", ".qml", ".lyrx", ".aprx", ".mxd"):
        return "It is a project or a style, and holds no features. Give the layer's own file."
    if suffix in (".shp", ".dbf", ".shx", ".prj", ".cpg") and not all(
        path.with_suffix(end).exists() for end in (".shp", ".shx")
    ):
        return "A shapefile is several files. Keep its .shp, .shx, .dbf and .prj together, and give the .shp."
    if "locked" in reason:
        return "Another program is writing it. Save your edits there, and try again."
    if suffix in (*VECTOR_SUFFIXES, *_TEXT_SUFFIXES, ".xlsx", ".xlsm", ".ods"):
        return "It is damaged or incomplete, or is not what its extension says. Export or copy it again."
    return "It is in no vector format that GDAL knows. Save the layer as a GeoPackage."


def read_vector(spec: str | PathLike[str], default_layer: str | None = None) -> VectorLayer:
    """Read one layer of a vector file, or of a zip archive that holds one.

    Args:
        spec: `FILE` or `FILE|layername=NAME`.
        default_layer: Read this layer if none is named and the file has it. Otherwise the file must have one
            layer, except that a GPX file gives its waypoints, and a KML file all its folders, whose names
            are then in the field `folder`.

    Raises:
        RSDetectorError: If the file cannot be read, is past a limit, or the layer is not clear.
    """
    path, wanted = split_spec(spec)
    layers = {}
    for file in _members(path):
        with reading_with_gdal(file) as name:
            for layer, geometry in pyogrio.list_layers(name):
                if geometry is not None:
                    key = layer if layer not in layers else f"{file.parent.name}/{file.name}/{layer}"
                    layers[key] = (file, layer)
    suffixes = {file.suffix.lower() for file, _ in layers.values()}
    if wanted is None and len(layers) > 1 and suffixes <= {".kml", ".kmz"}:
        return _join_folders([(layer, _read_layer(file, layer)) for file, layer in layers.values()])
    default_layer = "waypoints" if suffixes == {".gpx"} else default_layer
    wanted = wanted or (default_layer if default_layer in layers else None)
    return _read_layer(*layers[_choose_layer(path, list(layers), wanted)])


def _members(path: Path) -> list[Path]:
    """The vector files in a zip archive, at any depth; or else the file itself."""
    if path.suffix.lower() != ".zip":
        return [path]
    files = sorted(unpacked(path, MAX_ARCHIVE_BYTES).rglob("[!.]*"))
    return [file for file in files if file.suffix.lower() in VECTOR_SUFFIXES]


def _read_layer(path: Path, layer: str) -> VectorLayer:
    with reading_with_gdal(path) as name:
        if path.suffix.lower() not in _TEXT_SUFFIXES:  # To count the rows of text is to read it twice.
            check_count(path, pyogrio.read_info(name, layer=layer)["features"])
        meta, _, wkb, columns = pyogrio.raw.read(name, layer=layer, force_2d=True)
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
    check_count(path, len(shapes))
    crs = parse_crs(meta["crs"]) if meta["crs"] else None
    if crs is not None and crs.name.lower().startswith("undefined"):  # how a GeoPackage says "no CRS"
        crs = None
    fields, dtypes = (dict(zip(meta["fields"], each, strict=True)) for each in (columns, meta["dtypes"]))
    return VectorLayer(shapes, fields, crs, dtypes)


def _join_folders(folders: list[tuple[str, VectorLayer]]) -> VectorLayer:
    layers = [layer for _, layer in folders]
    fields = {
        field: np.concatenate(
            [layer.fields.get(field, np.full(len(layer.shapes), None)).astype(object) for layer in layers]
        )
        for field in dict.fromkeys(field for layer in layers for field in layer.fields)
    }
    names = np.array([name for name, _ in folders], object)
    fields[KML_FOLDER] = np.repeat(names, [len(layer.shapes) for layer in layers])
    return VectorLayer(np.concatenate([layer.shapes for layer in layers]), fields, layers[0].crs)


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


def _surroundings(surface: Surface, crs: CRS | None) -> list[shapely.Polygon]:
    """Boxes in `crs` that cover a surface and a margin. In degrees, they repeat every 360."""
    frame = shapely.box(0, 0, surface.width, surface.height)
    reach = max(surface.width, surface.height) / 50
    outline = shapely.get_coordinates(frame.buffer(reach, join_style="mitre").segmentize(reach))
    outline = reproject(surface.georef.to_map(outline), surface.georef.crs, crs)
    outline = outline[np.isfinite(outline).all(axis=1)]
    if not len(outline):
        return []
    turns = [0]
    if surface.georef.crs is not None and (crs or surface.georef.crs).is_geographic:
        outline[:, 0] = np.unwrap(outline[:, 0], period=360)
        if np.ptp(outline[:, 0]) > 300:  # the outline goes round a pole
            outline = np.vstack([outline, (outline[0, 0], np.copysign(90, outline[0, 1]))])
        turns = [-360, 0, 360]
    near = shapely.box(*outline.min(axis=0), *outline.max(axis=0))
    return [translate(near, turn) for turn in turns]


def rows_near(layer: VectorLayer, surface: Surface) -> Ints:
    """The rows, in order, that may lie on a surface. The cost does not grow with the rest of the layer."""
    return np.unique(layer.index.query(np.array(_surroundings(surface, layer.crs), object))[1])


def area_px(layer: VectorLayer, surface: Surface) -> shapely.Geometry:
    """The part of an area that lies on a surface, in `raster_px`. It may be empty."""
    # Cut to the surface's surroundings first: distant parts may have no coordinates in the surface's CRS.
    boxes = _surroundings(surface, layer.crs)
    if not boxes:
        return shapely.Polygon()
    parts = np.concatenate(
        [_polygons_in(shapely.intersection(layer.shapes[layer.index.query(box)], box)) for box in boxes]
    )
    # A straight edge in one CRS is a curve in another.
    placed = surface.georef.shapes_to_px(shapely.segmentize(parts, boxes[0].length / 1000), layer.crs)
    placed = placed[np.isfinite(shapely.bounds(placed)).all(axis=1)]
    frame = shapely.box(0, 0, surface.width, surface.height)
    return shapely.union_all(_polygons_in(shapely.intersection(_polygons_in(placed), frame)))
