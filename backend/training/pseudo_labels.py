"""Turns a few examples into labels for a network, with the help of the instant learner.

The unmarked neighbours of an example must not be learned as background. So the instant learner's confident
objects become labels, its doubtful ones are left out of the loss, and only the rest is background.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.types import Bools, Floats, Shapes
from backend.labels.scene import Scene, centres_of
from backend.training.instant.findings import Findings

_INSTANT_THRESHOLD = 0.5


def pseudo_label(
    scenes: Sequence[Scene],
    findings: Sequence[Findings],
    object_px: float,
    confident: float = 0.75,
    doubtful: float = 1.4,
) -> tuple[Scene, ...]:
    """Return scenes of examples as labelled scenes, in which the doubtful objects are marked as difficult.

    What the user has said always wins: nothing is added on an example, on a counter-example or in a
    completely labelled area. The candidates are cut by rank and not by score, because ten examples say
    little about what a score means.

    Args:
        scenes: The examples. A scene's area is the part in which every object is given.
        findings: What the instant learner found in each scene.
        object_px: The size in raster pixels that an object with no size is taken to have.
        confident: How many of a class's best candidates become labels, as a share of those that are above
            the instant learner's threshold.
        doubtful: How many are either labels or doubtful, as a share of the same number.
    """
    labelled = []
    for scene, found, ranks in zip(scenes, findings, _relative_ranks(findings), strict=True):
        marks = _with_size(np.concatenate([scene.shapes, scene.counter_examples]), object_px)
        hulls = shapely.convex_hull(marks)  # The middle of an L-shaped outline is outside it.
        is_new = (ranks < doubtful) & ~_lie_on(found.shapes, np.array([*hulls, scene.labelled_area]))
        labelled.append(
            replace(
                scene,
                shapes=np.concatenate([scene.shapes, found.shapes[is_new]]),
                names=(*scene.names, *(found.names[row] for row in np.flatnonzero(is_new))),
                difficult=np.concatenate([scene.difficult, ranks[is_new] >= confident]),
                area=shapely.union_all([found.area, scene.labelled_area, *shapely.envelope(marks)]),
            )
        )
    return tuple(labelled)


def _relative_ranks(findings: Sequence[Findings]) -> list[Floats]:
    """Each candidate's rank in its class over all scenes: 0 for the best, and 1 at the threshold."""
    scores = np.concatenate([found.scores for found in findings])
    names = np.array([name for found in findings for name in found.names])
    ranks, order = np.full(len(scores), np.inf), np.argsort(-scores, kind="stable")
    for name in np.unique(names[scores >= _INSTANT_THRESHOLD]):
        rows = order[names[order] == name]
        ranks[rows] = np.arange(len(rows)) / np.sum(scores[rows] >= _INSTANT_THRESHOLD)
    return np.split(ranks, np.cumsum([len(found.scores) for found in findings])[:-1])


def _with_size(shapes: Shapes, object_px: float) -> Shapes:
    return np.where(shapely.area(shapes) > 0, shapes, shapely.buffer(shapes, object_px / 2, quad_segs=2))


def _lie_on(shapes: Shapes, regions: Shapes) -> Bools:
    rows, _ = shapely.STRtree(regions).query(shapely.points(centres_of(shapes)), "intersects")
    return np.isin(np.arange(len(shapes)), rows)
