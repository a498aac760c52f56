"""Shows the inferred ground: a picture to glance at, and a layer to correct and give back as `--area`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from PIL import Image, ImageDraw
from rasterio.features import geometry_mask
from rasterio.transform import Affine

from backend.files import replacing
from backend.geo.georef import reproject
from backend.geo.vectors import pyogrio_path
from backend.labels.pictures import LABEL_COLOUR, display_view, draw_shapes
from backend.labels.scene import LabelSet, Scene, scaled, shape_array
from backend.reporting import Reporter

_SIDE_PX = 1200
_MAX_PICTURED = 6
_CAPTION_PX = 26
_UNUSED_BRIGHTNESS = 0.4
_GROUND_COLOUR = "#42d4f4"


def show_inferred_ground(
    labelset: LabelSet, beside: Path, reporter: Reporter, bands: Sequence[int] | None = None
) -> None:
    """Write NAME.ground.png and NAME.ground.gpkg next to `beside`, if any ground was inferred."""
    scenes = [scene for scene in labelset.all_scenes if scene.area_is_inferred]
    if not scenes:
        return
    picture, layer = beside.with_suffix(".ground.png"), beside.with_suffix(".ground.gpkg")
    panels = [_panel(scene, bands) for scene in scenes[:_MAX_PICTURED]]
    sheet = Image.new("RGB", (max(p.width for p in panels), sum(p.height for p in panels)))
    for n, panel in enumerate(panels):
        sheet.paste(panel, (0, sum(above.height for above in panels[:n])))
    with replacing(picture) as staged:
        sheet.save(staged, compress_level=1)
    with replacing(layer) as staged:
        _write_layer(scenes, staged)
    reporter.info(
        f"The inferred ground is drawn in {picture}. To correct it, edit a copy of {layer} for --area."
    )
    reporter.data("ground", picture=str(picture), vector=str(layer))


def _panel(scene: Scene, bands: Sequence[int] | None) -> Image.Image:
    """The labelled ground and its surroundings, which on a large raster may be a small part of it."""
    x1, y1, x2, y2 = scene.ground.bounds
    around = shapely.box(x1, y1, x2, y2).buffer(max(x2 - x1, y2 - y1) / 2).envelope
    corners = np.reshape(shapely.intersection(around, scene.frame).bounds, (2, 2))
    view = display_view(scene.surface, min(_SIDE_PX / np.ptp(corners, axis=0).max(), 4), bands)
    origin, end = (corners * view.scale).astype(int)
    width, height = np.maximum(end - origin, 1).tolist()
    pixels = view.read(int(origin[0]), int(origin[1]), width, height).pixels

    shapes = scaled(shape_array([scene.ground, *scene.shapes]), view.scale)
    shapes = shapely.transform(shapes, lambda xy: xy - origin)
    unused = geometry_mask([shapes[0]], (height, width), Affine.identity())
    picture = Image.fromarray(
        np.where(unused[..., None], pixels * _UNUSED_BRIGHTNESS, pixels).astype(np.uint8)
    )
    draw_shapes(picture, shapes[1:], LABEL_COLOUR, 1)
    draw_shapes(picture, shapes[:1], _GROUND_COLOUR)

    panel = Image.new("RGB", (max(width, _SIDE_PX // 2), height + _CAPTION_PX))
    panel.paste(picture, (0, _CAPTION_PX))
    caption = f"{scene.name}: only the bright ground inside the blue line teaches"
    ImageDraw.Draw(panel).text((6, 4), caption, "white", font_size=15)
    return panel


def _on_map(scene: Scene, crs: pyproj.CRS | None) -> shapely.Geometry:
    georef = scene.surface.georef
    return shapely.transform(scene.ground, lambda px: reproject(georef.to_map(px), georef.crs, crs))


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
