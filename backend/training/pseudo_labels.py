"""Turns a few examples into labels for a network, with the help of the instant learner.

The unmarked neighbours of an example must not be learned as background. So the instant learner's confident
objects become labels, its doubtful ones are left out of the loss, and only the rest is background.
"""

from dataclasses import replace

import numpy as np
import shapely

from backend.geometry.types import Bools, Shapes
from backend.labels.scene import Scene, centres_of
from backend.training.instant.findings import Findings

CONFIDENT = 0.5
DOUBTFUL = 0.1


def with_pseudo_labels(scene: Scene, findings: Findings, object_px: float) -> Scene:
    """Return a scene of examples as a labelled scene. Doubtful objects are marked as difficult.

    What the user has said always wins: nothing is added on an example, on a counter-example or in the
    completely labelled area.

    Args:
        scene: The examples. Its area is the part in which every object is given.
        findings: What the instant learner found in the scene.
        object_px: The size in raster pixels that an object with no size is taken to have.
    """
    marks = _with_size(np.concatenate([scene.shapes, scene.counter_examples]), object_px)
    is_known = _lie_on(findings.shapes, np.append(marks, scene.labelled_area))
    is_new = ~is_known & (findings.scores >= DOUBTFUL)
    return replace(
        scene,
        shapes=np.concatenate([scene.shapes, findings.shapes[is_new]]),
        names=(*scene.names, *(findings.names[row] for row in np.flatnonzero(is_new))),
        difficult=np.concatenate([scene.difficult, findings.scores[is_new] < CONFIDENT]),
        area=shapely.union_all([findings.area, scene.labelled_area, *shapely.envelope(marks)]),
    )


def _with_size(shapes: Shapes, object_px: float) -> Shapes:
    return np.where(shapely.area(shapes) > 0, shapes, shapely.buffer(shapes, object_px / 2, quad_segs=2))


def _lie_on(shapes: Shapes, regions: Shapes) -> Bools:
    rows, _ = shapely.STRtree(regions).query(shapely.points(centres_of(shapes)), "intersects")
    return np.isin(np.arange(len(shapes)), rows)
