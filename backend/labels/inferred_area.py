"""Infers which area was labelled from where the labels are.

People label a patch and leave the rest. The patch is taken to be the area between labels that are
neighbours, with a margin; everything else may hold unlabelled objects, and must not be used for training.
"""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.types import Floats, Shapes
from backend.labels.scene import Scene, centres_of

_LONE_POINT_PX = 32.0
_MAX_POINT_SIZE_PX = 128.0
_MAX_REACH_SIZES = 12.0
_MIN_REACH_SIZES = 4.0
_MAX_MARGIN_SIZES = 2.0
_MAX_CLEARING_SHARE = 0.25


def neighbour_distances(centres: Floats) -> Floats:
    """The distance from each point to its nearest; none for fewer than two."""
    from scipy.spatial import KDTree  # Labels that come with their area should not wait for SciPy to load.

    return (
        KDTree(centres, balanced_tree=False).query(centres, k=2)[0][:, 1] if len(centres) > 1 else np.empty(0)
    )


def object_size_px(shapes: Shapes) -> float:
    """A typical object's length. Points have none, so the distance to the next one stands in."""
    bounds = shapely.bounds(shapes).reshape(-1, 4)
    lengths = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    if lengths.any():
        return float(np.median(lengths[lengths > 0]))
    distances = neighbour_distances(bounds[:, :2])
    return float(np.clip(np.median(distances), 2, _MAX_POINT_SIZE_PX)) if len(distances) else _LONE_POINT_PX


def infer_area(shapes: Shapes) -> shapely.Geometry:
    """The area that `shapes` show to be labelled, in their own coordinates."""
    if not len(shapes):
        return shapely.MultiPolygon()
    centres, size = centres_of(shapes), object_size_px(shapes)
    between = _area_between(centres, size)
    shapely.prepare(between)
    boxes = shapely.envelope(shapes)
    rim = boxes[~shapely.contains_properly(between, boxes)]

    # Where labels stand well apart so do objects, and the area around each can be trusted further.
    gaps = neighbour_distances(centres) - size
    margin = np.clip(np.median(gaps) / 2 if len(gaps) else 0, size / 4, _MAX_MARGIN_SIZES * size)
    if not shapely.area(shapes).any():
        margin = size / 2
    grown = shapely.buffer([between, *rim], margin, cap_style="square", join_style="mitre", mitre_limit=1.5)
    return shapely.union_all(
        [_without_clearings(patch) for patch in shapely.get_parts(shapely.union_all(grown))]
    )


def _without_clearings(patch: shapely.Polygon) -> shapely.Polygon:
    """A gap with labels all round it was seen and found empty, unless it is large for the patch."""
    largest = _MAX_CLEARING_SHARE * patch.area
    return shapely.Polygon(patch.exterior, [r for r in patch.interiors if shapely.Polygon(r).area > largest])


def _area_between(centres: Floats, size: float) -> shapely.Geometry:
    """The triangles between neighbouring labels, without those that span an unusually long gap."""
    from scipy.spatial import Delaunay, QhullError

    try:
        corners = centres[Delaunay(centres).simplices]
    except QhullError:  # Fewer than three labels, or all in a row.
        return shapely.MultiPolygon()
    sides = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)
    reach = np.clip(3 * np.median(sides), _MIN_REACH_SIZES * size, _MAX_REACH_SIZES * size)
    triangles = shapely.polygons(corners[sides.max(axis=1) <= reach])
    return shapely.coverage_union_all(triangles) if len(triangles) else shapely.MultiPolygon()


def with_inferred_area(scene: Scene) -> Scene:
    """The scene, with the area that its labels cover."""
    area = shapely.intersection(infer_area(scene.shapes), scene.frame)
    return replace(scene, area=area, area_is_inferred=True)
