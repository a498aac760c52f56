"""Pictures of a scene for a person to look at."""

from collections.abc import Sequence

import shapely
from PIL import Image, ImageDraw

from backend.errors import RSDetectorError
from backend.geo.bands import choose_bands
from backend.geo.surface import Surface
from backend.geo.view import View
from backend.geometry.types import Shapes
from backend.modelfile.card import RGB

LABEL_COLOUR = "#ffe119"
_POINT_RADIUS_PX = 5


def display_view(surface: Surface, zoom: float = 1.0, bands: Sequence[int] | None = None) -> View:
    """The raster in natural colour if its tags allow, or else the first three of `bands` or of its own."""
    try:
        shown = choose_bands(surface, RGB)
    except RSDetectorError:
        shown = tuple(bands or range(1, len(surface.band_roles) + 1))
        shown = shown[:3] if len(shown) >= 3 else shown[:1] * 3
    return View(surface, shown, zoom=zoom)


def draw_shapes(picture: Image.Image, shapes: Shapes, colour: str, width: int = 2) -> None:
    """Outline polygons and ring points, given in the picture's pixels, over a dark edge."""
    draw = ImageDraw.Draw(picture)
    parts = shapely.get_parts(shapes)
    rings = [shapely.get_coordinates(ring).ravel().tolist() for ring in shapely.get_rings(parts)]
    points = shapely.get_coordinates(parts[shapely.get_dimensions(parts) == 0]).tolist()
    for ink, extra in (("black", 1), (colour, 0)):
        for ring in rings:
            draw.line(ring, ink, width + 2 * extra, joint="curve")
        radius = _POINT_RADIUS_PX + extra
        for x, y in points:
            draw.ellipse((x - radius, y - radius, x + radius, y + radius), None, ink, width + 2 * extra)
