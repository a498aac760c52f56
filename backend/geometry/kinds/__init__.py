"""One class for each geometry. Other code asks the class, and does not compare names."""

from backend.geometry.kinds.base import Geometry
from backend.geometry.kinds.box import Box
from backend.geometry.kinds.oriented import OrientedBox
from backend.geometry.kinds.outline import Outline
from backend.geometry.kinds.point import Point
from backend.geometry.types import GeometryName

__all__ = ["BOX", "GEOMETRIES", "ORIENTED", "OUTLINE", "POINT", "Geometry"]

BOX, ORIENTED, POINT, OUTLINE = Box(), OrientedBox(), Point(), Outline()
GEOMETRIES: dict[GeometryName, Geometry] = {kind.name: kind for kind in (BOX, ORIENTED, POINT, OUTLINE)}
