"""One set of objects from several opinions on the same area."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.kinds import OUTLINE, Geometry
from backend.geometry.matching import match_best
from backend.geometry.objects import Objects
from backend.geometry.seam_links import depth_inside
from backend.geometry.tracing import trace_all
from backend.geometry.types import Floats, Ints, Shapes

_LEAST_IOU = 0.4
_LEAST_CLOSENESS_ACROSS_CLASSES = 0.7
_CUT_WITHIN_PX = 2.0
_ABSENT = -1
_LEAST_OUTLINES = 3
_MAX_CELLS = 64
"""Along each side of the grid on which outlines are averaged. A smaller object has one cell a pixel."""


def vote(opinions: Sequence[Objects], windows: Floats, kind: Geometry, spacing_px: float) -> Objects:
    """Group the objects that are the same in different opinions, and average each group.

    A group's score is the mean over the opinions, in which one that lacks the object counts as 0.

    Args:
        opinions: The objects of each opinion, after non-maximum suppression.
        windows: (opinions, 4): the box that each opinion saw. It has no vote on what that box cuts.
        kind: The objects' geometry.
        spacing_px: Points pair up within this distance.
    """
    pool = Objects.concatenate(opinions)
    if not len(pool):
        return pool
    members = _group(pool, [len(opinion) for opinion in opinions], kind, spacing_px)
    bounds = _mean(pool, members, _scores(pool, members)).bounds()
    has_vote = np.column_stack([depth_inside(bounds, window[None]) > _CUT_WITHIN_PX for window in windows])
    weights = _scores(pool, members) * has_vote
    kept = weights.any(axis=1)
    members, weights = members[kept], weights[kept]
    found = replace(_mean(pool, members, weights), scores=weights.sum(axis=1) / has_vote[kept].sum(axis=1))
    if pool.outlines is None or not len(found):
        return found
    outlines = _majority(pool.outlines[members], weights)
    is_traced = ~shapely.is_empty(outlines)
    return OUTLINE.with_outlines(found, np.where(is_traced, outlines, OUTLINE.shapes(found)))


def _scores(pool: Objects, members: Ints) -> Floats:
    return np.where(members == _ABSENT, 0.0, pool.scores[members].clip(min=1e-9))


def _group(pool: Objects, counts: Sequence[int], kind: Geometry, spacing_px: float) -> Ints:
    """(groups, opinions): rows of `pool`. An opinion saw its objects side by side, so a group takes one."""
    members = np.empty((0, len(counts)), np.int64)
    for column, rows in enumerate(np.split(np.arange(len(pool)), np.cumsum(counts)[:-1])):
        if len(members) and len(rows):
            groups, seen = _mean(pool, members, _scores(pool, members)), pool[rows]
            pairs = kind.close_enough(kind.pairs(seen, groups, spacing_px), _LEAST_IOU)
            same_class = seen.classes[pairs.detections] == groups.classes[pairs.labels]
            gains = (pairs.closeness + same_class) * np.sqrt(
                seen.scores[pairs.detections] * groups.scores[pairs.labels]
            )
            likely = same_class | (pairs.closeness >= _LEAST_CLOSENESS_ACROSS_CLASSES)
            chosen = match_best(pairs[likely], gains[likely])
            members[chosen.labels, column] = rows[chosen.detections]
            rows = np.delete(rows, chosen.detections)
        fresh = np.full((len(rows), len(counts)), _ABSENT)
        fresh[:, column] = rows
        members = np.vstack([members, fresh])
    return members


def _mean(pool: Objects, members: Ints, weights: Floats) -> Objects:
    """Each group's weighted mean box. All else is from the best member of the class with the most weight."""
    classes = pool.classes[members]
    support = ((classes[:, :, None] == classes[:, None]) * weights[:, None]).sum(axis=2)
    best = pool[members[np.arange(len(members)), (support + weights * 1e-6).argmax(axis=1)]]
    rows = pool.xywha[members]
    # A box is the same after a quarter turn with its sides swapped, so each is written as the best one is.
    quarters = np.round((rows[..., 4] - best.xywha[:, 4:]) / (np.pi / 2))
    rows[..., 4] -= quarters * (np.pi / 2)
    rows[..., 2:4] = np.where(quarters[..., None] % 2, rows[..., 3:1:-1], rows[..., 2:4])
    return replace(best, xywha=(rows * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True))


def _majority(outlines: Shapes, weights: Floats) -> Shapes:
    """For each row, the area that over half of the weight covers. Empty where there are too few to vote."""
    fields, origins, cell_sizes = [], [], []
    for shapes, shares in zip(outlines, weights / weights.sum(axis=1, keepdims=True), strict=True):
        voters = np.flatnonzero(shares)
        low, high = shapely.total_bounds(shapes[voters]).reshape(2, 2)
        cell = np.maximum((high - low) / _MAX_CELLS, 1.0)
        origin, (columns, rows) = low - cell, np.ceil((high - low) / cell).astype(np.int64) + 2
        field = np.full((rows, columns) if len(voters) >= _LEAST_OUTLINES else (0, 0), -0.5)
        # Each outline is sampled at another place in the cells, so that their sum has smooth edges.
        steps = (np.arange(len(voters)) + 0.5) / len(voters)
        for n, dx, dy in zip(voters, steps, np.append(steps[1::2], steps[::2]), strict=True):
            xs = origin[0] + (np.arange(field.shape[1]) + dx) * cell[0]
            ys = origin[1] + (np.arange(field.shape[0]) + dy) * cell[1]
            shapely.prepare(shapes[n])
            field += shares[n] * shapely.contains_xy(shapes[n], xs, ys[:, None])
        fields.append(field)
        origins.append(origin)
        cell_sizes.append(cell)
    return trace_all(fields, origins, cell_sizes)
