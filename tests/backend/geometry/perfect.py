"""Scenes with known objects, and a tile detector that reports the visible part of each one exactly."""

import numpy as np
import shapely
import shapely.affinity
from scipy.optimize import linear_sum_assignment

from backend.geometry.kinds import GEOMETRIES, ORIENTED, OUTLINE
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou, polygons, shape_iou
from backend.geometry.seams import SeamMerger


def scatter(rng, size, count, sides, turned=False, apart=True, classes=2):
    """Up to `count` boxes inside `size`, with sides drawn from the range `sides`."""
    wh = np.exp(rng.uniform(*np.log(sides), (count, 2)))
    angles = rng.uniform(-np.pi / 2, np.pi / 2, count) * turned
    objects = Objects.of(
        np.column_stack([rng.uniform(0, size, (count, 2)), wh, angles]), rng.integers(classes, size=count)
    )
    bounds = objects.bounds()
    objects = objects[((bounds[:, :2] >= 0) & (bounds[:, 2:] <= size)).all(axis=1)]
    if apart and len(objects):
        objects = objects[np.argsort(-objects.areas)]
        i, j = shapely.STRtree(polygons(objects)).query(polygons(objects), "intersects")
        kept = np.ones(len(objects), bool)
        for larger, smaller in sorted(zip(i[i < j], j[i < j], strict=True)):
            kept[smaller] &= not kept[larger]
        objects = objects[kept]
    return objects


RING = shapely.Point(0, 0).buffer(0.5, 8) - shapely.Point(0.05, 0).buffer(0.35, 8)
COMB = shapely.box(-0.5, -0.5, 0.5, 0.5) - shapely.multipolygons(
    shapely.box([-0.35, -0.08, 0.2], [-0.4, -0.6, -0.4], [-0.2, 0.08, 0.35], [0.6, 0.4, 0.6])
)
COURTYARDS = shapely.box(-0.5, -0.5, 0.5, 0.5) - shapely.multipolygons(
    shapely.box([-0.4, 0.1], [-0.4, 0], [0, 0.4], [0.3, 0.2])
)
_TURN = np.linspace(2, 16, 50)
SPIRAL = shapely.linestrings(_TURN * np.cos(_TURN) / 35, _TURN * np.sin(_TURN) / 35).buffer(0.05, 2)
FORMS = (RING, COMB, COURTYARDS, SPIRAL, shapely.box(-0.5, -0.5, 0.5, 0.5))


def scatter_outlines(rng, size, count, sides, apart=True):
    """Concave shapes and shapes with holes. Small ones may lie in the holes and bays of large ones."""
    boxes, kept = scatter(rng, size, count, sides, turned=True, apart=False), []
    for x, y, w, h, angle in boxes.xywha[np.argsort(-boxes.areas)]:
        cos, sin = np.cos(angle), np.sin(angle)
        form = FORMS[rng.integers(len(FORMS))]
        shape = shapely.affinity.affine_transform(form, [w * cos, -h * sin, w * sin, h * cos, x, y])
        if shapely.box(0, 0, *size).covers(shape) and not (apart and shapely.intersects(shape, kept).any()):
            kept.append(shape)
    return OUTLINE.from_shapes(np.array(kept, object), rng.integers(2, size=len(kept)))


def packed(size, side, offset=0.0):
    """Boxes that touch on every side."""
    x, y = (
        axis.ravel()
        for axis in np.meshgrid(*(np.arange(offset, n - side[k], side[k]) for k, n in enumerate(size)))
    )
    return Objects.from_bounds(np.column_stack([x, y, x + side[0], y + side[1]]))


def visible(truth, window, geometry, keep_angle=True):
    """What a tile that sees `window` reports. A cut oriented box keeps its angle, or is fitted afresh."""
    low, high = np.array(window[:2]), np.array(window[2:])
    if geometry == "point":
        return truth[((truth.centres >= low) & (truth.centres < high)).all(axis=1)]
    if geometry == "outline":
        seen = OUTLINE.from_shapes(shapely.intersection(truth.outlines, shapely.box(*window)), truth.classes)
        return seen[OUTLINE.areas(seen) > 0]
    clipped = truth.bounds().clip(np.tile(low, 2), np.tile(high, 2))
    met = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    if geometry == "box":
        return Objects.from_bounds(clipped[met], truth.classes[met])
    parts = shapely.intersection(polygons(truth[met]), shapely.box(*window))
    seen, parts = truth[met][shapely.area(parts) > 1e-6], parts[shapely.area(parts) > 1e-6]
    if not keep_angle:
        return Objects.of(ORIENTED.fit(parts), seen.classes)
    for row, part in zip(seen.xywha, parts, strict=True):
        axes = np.array([[np.cos(row[4]), np.sin(row[4])], [-np.sin(row[4]), np.cos(row[4])]])
        along = shapely.get_coordinates(part) @ axes.T
        row[:4] = (*((along.min(axis=0) + along.max(axis=0)) / 2 @ axes), *np.ptp(along, axis=0))
    return seen


def merged(truth, grid, rng, geometry="box", jitter=0.0, spacing=0.0, keep_angle=True, in_pieces=False):
    """Detect `truth` tile by tile, with random scores and in random order, and merge."""
    columns, rows = grid.spans()

    def report(window):
        seen = visible(truth, window, geometry, keep_angle)
        if in_pieces:
            parts, owners = shapely.get_parts(seen.outlines, return_index=True)
            seen = OUTLINE.from_shapes(parts, seen.classes[owners])
        seen = seen[rng.permutation(len(seen))]
        seen.scores[:] = rng.uniform(0.05, 1, len(seen))
        if jitter and geometry == "box":
            bounds = seen.bounds() + rng.uniform(-jitter, jitter, (len(seen), 4))
            bounds = bounds.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
            return Objects.from_bounds(bounds, seen.classes, seen.scores)[
                (bounds[:, 2:] > bounds[:, :2]).all(axis=1)
            ]
        if jitter and geometry == "outline":
            moved = seen.shifted(*rng.uniform(-jitter, jitter, 2))
            return OUTLINE.clip_to_frame(moved.shifted(*-np.array(window[:2])), grid.tile_px).shifted(
                *window[:2]
            )
        seen.xywha[:, :2] += rng.uniform(-jitter, jitter, (len(seen), 2))
        return seen

    tile_rows = (
        [(n, report((left, top, right, bottom))) for n, (left, right) in enumerate(columns)]
        for top, bottom in rows
    )
    return gathered(tile_rows, (columns, rows), grid.overlap_px, GEOMETRIES[geometry], spacing)


def gathered(tile_rows, *settings):
    merger = SeamMerger(*settings)
    return Objects.concatenate(merger.add(row, tiles)[0] for row, tiles in enumerate(tile_rows))


def paired(found, truth):
    """`found` in the order of `truth`, after checking that they are one to one."""
    assert len(found) == len(truth)
    cost = np.full((len(truth), len(found)), 1e9)
    i, j = overlapping_pairs(truth, found, reach=4)
    cost[i, j] = np.abs(truth.bounds()[i] - found.bounds()[j]).sum(axis=1)
    found = found[linear_sum_assignment(cost)[1]]
    assert np.array_equal(found.classes, truth.classes)
    return found


def worst_error_px(found, truth):
    """The furthest that any corner is from its place."""
    gaps = np.linalg.norm(paired(found, truth).corners()[:, :, None] - truth.corners()[:, None], axis=-1)
    return gaps.min(axis=1).max(initial=0)


def worst_iou(found, truth):
    return paired_iou(paired(found, truth), truth).min(initial=1)


def worst_outline_iou(found, truth):
    assert shapely.is_valid(OUTLINE.shapes(found)).all()
    return shape_iou(OUTLINE.shapes(paired(found, truth)), OUTLINE.shapes(truth)).min(initial=1)
