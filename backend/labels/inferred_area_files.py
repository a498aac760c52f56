"""Shows the inferred area: a picture to glance at, and a layer to correct and give back as `--area`."""

import zlib
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from backend.files import replacing, write_failure
from backend.geo.georef import reproject
from backend.geo.vectors import pyogrio_path
from backend.labels.pictures import LABEL_COLOUR, display_view, draw_shapes
from backend.labels.scene import LabelSet, Scene, scaled, shape_array
from backend.reporting import Reporter

_SIDE_PX = 1200
_MAX_PICTURED = 6
_CAPTION_PX = 26
_UNUSED_BRIGHTNESS = 0.4
_AREA_COLOUR = "#42d4f4"
_PICTURE_CHECKSUM, _LAYER_CHECKSUM = "rs-detector picture", "rs-detector layer"


def show_inferred_area(
    labelset: LabelSet, beside: Path, reporter: Reporter, bands: Sequence[int] | None = None
) -> None:
    """Write NAME.ground.png and NAME.ground.gpkg next to `beside`, if any area was inferred.

    Files of those names that we did not write, or that were edited since, stay as they are. The new ones
    are then NAME.ground-2.png and so on.
    """
    scenes = [scene for scene in labelset.all_scenes if scene.area_is_inferred]
    if not scenes:
        return
    endings = chain(["ground"], (f"ground-{n}" for n in count(2)))
    pairs = ((beside.with_suffix(f".{end}.png"), beside.with_suffix(f".{end}.gpkg")) for end in endings)
    picture, layer = next(pair for pair in pairs if _may_replace(*pair))
    panels = [_panel(scene, bands) for scene in scenes[:_MAX_PICTURED]]
    sheet = Image.new("RGB", (max(p.width for p in panels), sum(p.height for p in panels)))
    for n, panel in enumerate(panels):
        sheet.paste(panel, (0, sum(above.height for above in panels[:n])))
    with replacing(picture) as staged_picture, replacing(layer) as staged_layer:
        try:
            _write_layer(scenes, staged_layer)
        except (DataSourceError, DataLayerError) as error:
            raise write_failure(layer, error) from error
        checksums = PngInfo()
        checksums.add_text(_PICTURE_CHECKSUM, _checksum(sheet.tobytes()))
        checksums.add_text(_LAYER_CHECKSUM, _checksum(staged_layer.read_bytes()))
        sheet.save(staged_picture, compress_level=1, pnginfo=checksums)
    reporter.info(
        f"The inferred area is drawn in {picture}. To correct it, edit {layer} and give it as --area."
    )
    reporter.data("ground", picture=str(picture), vector=str(layer))


def _checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def _may_replace(picture: Path, layer: Path) -> bool:
    """Whether each file is missing, or is just as we wrote it. The picture holds the checksums of both."""
    if not picture.exists():
        return not layer.exists()
    try:
        with Image.open(picture) as image:
            if _PICTURE_CHECKSUM not in image.info or image.info[_PICTURE_CHECKSUM] != _checksum(
                image.tobytes()
            ):
                return False
            # SQLite keeps the edits to an open file in a second one.
            is_open = layer.with_name(f"{layer.name}-wal").exists()
            return not layer.exists() or (
                not is_open and image.info.get(_LAYER_CHECKSUM) == _checksum(layer.read_bytes())
            )
    except (OSError, Image.DecompressionBombError):
        return False


def _panel(scene: Scene, bands: Sequence[int] | None) -> Image.Image:
    """The labelled area and its surroundings, which on a large raster may be a small part of it."""
    x1, y1, x2, y2 = scene.labelled_area.bounds
    around = shapely.box(x1, y1, x2, y2).buffer(max(x2 - x1, y2 - y1) / 2).envelope
    corners = np.reshape(shapely.intersection(around, scene.frame).bounds, (2, 2))
    view = display_view(scene.surface, min(_SIDE_PX / np.ptp(corners, axis=0).max(), 4), bands)
    origin, end = (corners * view.scale).astype(int)
    width, height = np.maximum(end - origin, 1).tolist()
    pixels = view.read(int(origin[0]), int(origin[1]), width, height).pixels

    shapes = scaled(shape_array([scene.labelled_area, *scene.shapes]), view.scale)
    shapes = shapely.transform(shapes, lambda xy: xy - origin)
    unused = geometry_mask([shapes[0]], (height, width), Affine.identity())
    picture = Image.fromarray(
        np.where(unused[..., None], pixels * _UNUSED_BRIGHTNESS, pixels).astype(np.uint8)
    )
    draw_shapes(picture, shapes[1:], LABEL_COLOUR, 1)
    draw_shapes(picture, shapes[:1], _AREA_COLOUR)

    panel = Image.new("RGB", (max(width, _SIDE_PX // 2), height + _CAPTION_PX))
    panel.paste(picture, (0, _CAPTION_PX))
    caption = f"{scene.name}: only the bright area inside the blue line is used for training"
    ImageDraw.Draw(panel).text((6, 4), caption, "white", font_size=15)
    return panel


def _on_map(scene: Scene, crs: pyproj.CRS | None) -> shapely.Geometry:
    georef = scene.surface.georef
    return shapely.transform(scene.labelled_area, lambda px: reproject(georef.to_map(px), georef.crs, crs))


def _write_layer(scenes: Sequence[Scene], path: Path) -> None:
    """In the first raster's CRS."""
    crs = scenes[0].surface.georef.crs
    areas = [_on_map(scene, crs) for scene in scenes]
    parts, owners = shapely.get_parts(areas, return_index=True)
    is_polygon = shapely.area(parts) > 0
    pyogrio.raw.write(
        pyogrio_path(path),
        shapely.to_wkb(parts[is_polygon]),
        [np.array([scenes[owner].name for owner in owners[is_polygon]], object)],
        ["image"],
        layer="ground",
        geometry_type="Polygon",
        crs='LOCAL_CS["Undefined Cartesian SRS"]' if crs is None else crs.to_wkt(),
        dataset_options={"VERSION": "1.2"},
    )
