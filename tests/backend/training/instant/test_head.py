import math

import numpy as np
import pytest

from backend.training.instant.graph import Graph
from backend.training.instant.head import NO_PEAK, add_soft_nms


def after_soft_nms(*peaks):
    """Each peak is (cx, cy, w, h, angle, class, logit). A whole overlap costs 2, and the floor is 0."""
    table, graph = np.array(peaks, np.float32).T[None], Graph()
    logits = np.where(table[:, 5:6] == np.arange(2)[:, None], table[:, 6:], NO_PEAK)
    given = {"boxes": table[:, :4], "logits": logits.astype(np.float32), "angles": table[:, 4:5]}
    graph.output("out", add_soft_nms(graph, *(graph.input(k, v.shape) for k, v in given.items()), 2.0, 0.0))
    return graph.session().run(None, given)[0][0].max(axis=0).tolist()


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((60, 60, 20, 20, 0, 0, 3), 1),
        ((100, 50, 20, 20, 0, 0, 3), 2),
        ((50, 50, 200, 200, 0, 0, 3), 1),
        ((150, 50, 100, 100, 0, 0, 3), 3),
        ((135, 50, 100, 100, 0, 0, 3), 3),
        ((60, 60, 20, 20, 0, 1, 3), 3),
    ],
    ids=["a part", "half inside", "around it", "a touching neighbour", "a shared edge", "another class"],
)
def test_a_peak_loses_by_its_overlap_with_a_better_one(other, expected):
    assert after_soft_nms(other, (50, 50, 100, 100, 0, 0, 5)) == pytest.approx([expected, 5])


def test_turned_boxes_side_by_side_do_not_overlap():
    ship, turn = (50, 50, 100, 10, math.pi / 4, 0, 5), math.pi / 4
    beside, upon = (42, 58, 100, 10, turn, 0, 3), (60, 60, 30, 10, turn, 0, 3)
    assert after_soft_nms(ship, beside, upon) == pytest.approx([5, 3, 1], abs=1e-4)


def test_a_tile_with_no_peak_stays_empty():
    assert max(after_soft_nms((5, 5, 9, 9, 0, 0, NO_PEAK), (9, 9, 9, 9, 0, 0, NO_PEAK))) <= NO_PEAK
