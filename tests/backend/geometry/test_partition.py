from dataclasses import replace

import numpy as np
import pytest
import shapely

from backend.geometry.kinds import OUTLINE
from backend.geometry.objects import Objects
from backend.geometry.partition import OverlapRemover, do_overlap, without_overlaps
from tests.backend.geometry.perfect import scatter_outlines


def boxes(bounds, scores=1.0, classes=0):
    return OUTLINE.convert(Objects.from_bounds(bounds, classes, scores))


def test_the_better_keeps_the_shared_area_and_what_is_mostly_covered_takes_nothing():
    bounds = [(0, 0, 20, 20), (15, 0, 35, 20), (0, 5, 20, 30), (0, 25, 20, 45), (0, 0, 20, 20)]
    found = without_overlaps(boxes(bounds, [0.9, 0.8, 0.7, 0.6, 0.5], [0, 0, 0, 0, 1]))
    assert found.scores.tolist() == [0.9, 0.8, 0.6, 0.5]
    np.testing.assert_allclose(found.bounds(), [bounds[0], (20, 0, 35, 20), *bounds[3:]], atol=0.03)


def test_cutting_leaves_no_sliver():
    found = without_overlaps(boxes([(0, 0, 40, 40), (30, 10, 80, 40.4)], [0.9, 0.8]))
    np.testing.assert_allclose(found.bounds()[1], (40, 10, 80, 40.4), atol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_equals_the_whole_and_a_higher_threshold_gives_a_subset(seed):
    rng = np.random.default_rng(seed)
    objects = scatter_outlines(rng, (200, 600), 150, (15, 90), apart=False)
    objects = replace(objects, scores=rng.integers(10, size=len(objects)) / 10)[
        np.argsort(objects.bounds()[:, 1])
    ]
    whole, row = without_overlaps(objects), objects.bounds()[:, 1] // 50
    remover = OverlapRemover()
    streamed = Objects.concatenate(remover.add(objects[row == n], 50 * n + 50) for n in range(13))
    assert sorted(shapely.to_wkb(streamed.outlines)) == sorted(shapely.to_wkb(whole.outlines))
    best = without_overlaps(objects[objects.scores >= 0.5])
    assert best.outlines.tolist() == whole.outlines[whole.scores >= 0.5].tolist()
    assert shapely.is_valid(whole.outlines).all()
    i, j = shapely.STRtree(whole.outlines).query(whole.outlines, "intersects")
    assert not ((i != j) & (whole.classes[i] == whole.classes[j])).any()


def test_an_unbroken_terrace_streams_without_being_held():
    remover = OverlapRemover()
    counts = [len(remover.add(boxes([(0, 10 * n, 20, 10 * n + 12)]), 10 * n + 10)) for n in range(30)]
    assert counts == [0] + [1] * 29
    assert len(remover.add(Objects.empty(), np.inf)) == 1


def test_labels_that_touch_or_stray_a_little_do_not_count_as_overlapping():
    def terrace(width, classes=0):
        return boxes([(20 * n, 0, 20 * n + width, 20) for n in range(10)], classes=classes)

    assert [do_overlap(terrace(width)) for width in (20, 20.5, 26)] == [False, False, True]
    assert not do_overlap(terrace(26, np.arange(10) % 2))
    assert not do_overlap(Objects.empty())
