"""`Objects` keeps its outlines and extra columns, and each geometry answers for itself."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import shapely

from backend.geometry.kinds import BOX, GEOMETRIES
from backend.geometry.matching import Pairs, match_best
from backend.geometry.objects import Objects
from backend.geometry.types import GeometryName
from tests.backend.geometry.perfect import gathered

BOXES = Objects.from_bounds([(2, 2, 12, 8), (50, 20, 60, 40)], [0, 1], [0.9, 0.4])
RICH = replace(
    BOXES,
    outlines=shapely.polygons(BOXES.corners()[:, :3]),
    extras={"height": np.array([3.5, 7.0]), "note": np.array(["é", None], object)},
)


def test_outlines_and_extras_survive_storage_nms_moving_and_seam_merging():
    stored = Objects.from_bytes(BOX.suppress(RICH, 0.5, 0).shifted(1, 0).to_bytes())
    spans = (np.array([[0, 64.0], [48, 112]]), np.array([[0, 64.0]]))
    merged = gathered([[(0, stored), (1, stored[1:])]], spans, 16, BOX)
    assert shapely.bounds(merged.outlines).tolist() == [[3, 2, 13, 8], [51, 20, 61, 40]]
    assert {name: column.tolist() for name, column in merged.extras.items()} == {
        "height": [3.5, 7.0],
        "note": ["é", None],
    }


@pytest.mark.parametrize("name", get_args(GeometryName))
def test_each_geometry_fits_its_own_shapes_and_pairs_an_object_with_itself(name):
    kind = GEOMETRIES[name]
    objects = kind.convert(BOXES)
    again = Objects.of(kind.fit(kind.shapes(objects)))
    np.testing.assert_allclose(again.bounds(), objects.bounds(), atol=1e-9)
    pairs = kind.close_enough(kind.pairs(objects, again, 3), 0.5)
    assert sorted(zip(pairs.detections, pairs.labels, strict=True)) == [(0, 0), (1, 1)]
    assert kind.fit(np.empty(0, object)).shape == (0, 5)


def test_the_best_matching_gives_up_the_closest_pair_to_make_two():
    pairs = Pairs(np.array([5, 5, 9]), np.array([1, 2, 1]), np.array([0.9, 0.6, 0.6]))
    chosen = match_best(pairs, pairs.closeness)
    assert (chosen.detections.tolist(), chosen.labels.tolist()) == ([5, 9], [2, 1])
