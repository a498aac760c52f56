"""The figures, against the COCO reference and against cases worked by hand."""

import numpy as np
import pytest
import shapely
from faster_coco_eval import COCO, COCOeval_faster
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from backend.geometry.kinds import BOX, GEOMETRIES
from backend.geometry.objects import Objects
from backend.scoring.comparison import Comparison
from backend.scoring.scores import Scores
from tests.backend.labels.label_files import make_scene, write_blank


def score(labels, detections, geometry="box", threshold=0.0, classes=("a",), difficult=False, **options):
    flags = np.full(len(labels), difficult)
    kind = GEOMETRIES[geometry]
    return Scores([Comparison("", kind, labels, flags, detections, **options)], classes, kind, threshold)


def counts(scores):
    return scores.found, scores.missed, scores.false


def points(xy, scores=1.0):
    return Objects.of(np.pad(np.reshape(xy, (-1, 2)), ((0, 0), (0, 3))), 0, scores)


def noisy_scene(rng, count):
    """Overlapping labels of all sizes, with detections that go wrong in every way."""
    sizes = np.exp(rng.uniform(2, 5.2, (count, 1))) * rng.uniform(0.7, 1.3, (count, 2))
    xywha = np.column_stack([rng.uniform(0, 900, (count, 2)), sizes, np.zeros(count)])
    labels = Objects.of(xywha, rng.integers(0, 3, count))
    copies = labels[rng.integers(0, max(count, 1), 2 * count)]
    error = rng.normal(0, 1, (len(copies), 4)) * rng.uniform(0, 0.15, (len(copies), 1))
    moved = copies.xywha + np.pad(error * np.tile(copies.xywha[:, 2:4], 2), ((0, 0), (0, 1)))
    classes = np.where(rng.random(len(copies)) < 0.1, rng.integers(0, 4, len(copies)), copies.classes)
    confidence = np.clip(1 - 3 * np.abs(error).mean(axis=1) - rng.uniform(0, 0.4, len(copies)), 0.01, 1)
    corners = rng.uniform(0, 900, (20, 2))
    false = Objects.from_bounds(np.hstack([corners, corners + 40]), rng.integers(0, 4, 20), rng.random(20))
    return (
        labels,
        rng.random(count) < 0.05,
        Objects.concatenate([Objects.of(moved, classes, confidence), false]),
    )


def coco_rows(image, objects):
    bounds = objects.bounds()
    return [
        {"image_id": image, "category_id": int(c) + 1, "bbox": [x, y, w, h], "area": w * h, "score": s}
        for (x, y, _, _), (_, _, w, h, _), c, s in zip(
            bounds.tolist(), objects.xywha.tolist(), objects.classes, objects.scores.tolist(), strict=True
        )
    ]


@pytest.mark.parametrize("seed", range(3))
def test_map_agrees_with_the_coco_reference_on_dense_scenes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    scene = make_scene(write_blank(tmp_path / "a.tif", (8, 8)), [])
    comparisons, truth, found = [], [], []
    for image, count in enumerate((600, 40, 0, 5), 1):
        labels, crowd, detections = noisy_scene(rng, count)
        comparisons.append(Comparison("", BOX, labels, crowd, detections, scene=scene))
        truth += [row | {"iscrowd": int(c)} for row, c in zip(coco_rows(image, labels), crowd, strict=True)]
        found += coco_rows(image, detections)
    reference = COCO(
        {
            "images": [{"id": n, "width": 900, "height": 900} for n in range(1, 5)],
            "categories": [{"id": n, "name": str(n)} for n in range(1, 5)],
            "annotations": [row | {"id": n} for n, row in enumerate(truth, 1)],
        }
    )
    evaluation = COCOeval_faster(reference, reference.loadRes(found), "bbox")
    evaluation.params.maxDets = [10_000]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][..., 0], 0)  # IoU, recall, class, size

    figures = Scores(comparisons, ("1", "2", "3", "4"), BOX, 0.5).as_json()
    expected = {
        "map50": precision[0, ..., 0],
        "map75": precision[5, ..., 0],
        "map50_95": precision[..., 0],
        "map_small": precision[..., 1],
        "map_medium": precision[..., 2],
        "map_large": precision[..., 3],
    }
    for name, values in expected.items():
        assert 0.1 < figures[name] < 0.9
        assert figures[name] == pytest.approx(values.mean(), abs=1e-6), name
    by_class = [row["map50_95"] for row in figures["per_class"]]
    assert by_class == pytest.approx([*(precision[:, :, n, 0].mean() for n in range(3)), None], abs=1e-6)


def test_counts_at_the_threshold_and_the_best_one():
    labels = Objects.from_bounds([(x, 0, x + 10, 10) for x in (0, 20, 40, 60)])
    bounds = [(x, 0, x + 10, 10) for x in (0, 1, 20, 40, 90, 110)]
    scores = score(labels, Objects.from_bounds(bounds, 0, [0.9, 0.8, 0.7, 0.4, 0.2, 0.1]), threshold=0.5)
    assert counts(scores) == (2, 2, 1)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx((2 / 3, 1 / 2, 4 / 7))
    assert scores.counts.count_error == -0.25
    assert (scores.best_threshold, scores.best_f1) == pytest.approx((0.3, 0.75))
    assert counts(scores.at(scores.best_threshold)) == (3, 1, 1)


def test_no_threshold_parts_equal_scores():
    labels = Objects.from_bounds([(0, 0, 10, 10)])
    scores = score(labels, Objects.from_bounds([(0, 0, 10, 10), (50, 0, 60, 10)]))
    assert scores.best_f1 == pytest.approx(2 / 3)


@pytest.mark.parametrize("geometry", ["box", "oriented", "point"])
def test_nothing_detected_or_nothing_labelled(geometry):
    one = Objects.of([5, 5, 4, 4, 0])
    missed = score(one, Objects.empty(), geometry, match_distance=2).as_json()
    assert [missed[key] for key in ("precision", "recall", "f1", "missed", "count_error")] == [0, 0, 0, 1, -1]
    assert score(Objects.empty(), one, geometry, match_distance=2).as_json()["false"] == 1


def test_oriented_boxes_are_matched_by_their_rotated_overlap():
    ship = Objects.of([50, 50, 60, 10, np.pi / 4])
    assert counts(score(ship, Objects.of([50, 50, 60, 10, -np.pi / 4]), "oriented")) == (0, 1, 1)
    assert score(ship, Objects.of([50, 50, 10, 60, -np.pi / 4]), "oriented").map50_95 == 1


def test_a_difficult_label_is_neither_asked_for_nor_held_against():
    labels = Objects.from_bounds([(0, 0, 10, 10), (20, 0, 30, 10)])
    assert counts(score(labels, labels[[0, 0]], difficult=True)) == (0, 0, 0)


@pytest.mark.parametrize("geometry", ["box", "point"])
def test_objects_on_the_areas_border_are_not_errors(geometry):
    labels = Objects.of([(49, 10, 10, 10, 0), (51, 40, 10, 10, 0), (80, 10, 10, 10, 0)])
    detections = Objects.of([(51, 10, 10, 10, 0), (49, 40, 10, 10, 0), (80, 80, 10, 10, 0), (9, 80, 9, 9, 0)])
    scores = score(labels, detections, geometry, area=shapely.box(0, 0, 50, 100), match_distance=3)
    assert counts(scores) == (1, 0, 1)


def test_the_confusion_matrix():
    labels = Objects.from_bounds([(x, 0, x + 10, 10) for x in (0, 20, 40)], [0, 0, 1])
    detections = Objects.from_bounds([(x, 0, x + 10, 10) for x in (0, 20, 90)], [0, 1, 0])
    scores = score(labels, detections, classes=("a", "b"))
    assert scores.confusion().tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_a_point_gives_way_so_that_both_are_found():
    scores = score(points([(0, 0), (5, 0)]), points([(2, 0), (-2, 0)], [0.9, 0.8]), "point", match_distance=3)
    assert counts(scores) == (2, 0, 0)
    assert "map50" not in scores.as_json()


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_points_are_matched_optimally_at_every_threshold(seed, threshold):
    rng = np.random.default_rng(seed)
    labels, detections = (
        points(rng.uniform(0, 30, (40, 2))),
        points(rng.uniform(0, 30, (60, 2)), rng.random(60)),
    )
    scores = score(labels, detections, "point", threshold, match_distance=4)
    near = cdist(labels.centres, detections.centres) <= 4
    best = maximum_bipartite_matching(csr_array(near & (detections.scores >= threshold)))
    assert scores.found == (best >= 0).sum()
    assert scores.errors[0].missed.sum() == scores.missed


@pytest.mark.parametrize("geometry", ["box", "point"])
def test_a_dense_scene_is_compared_pair_by_near_pair(geometry):
    centres = np.mgrid[:150, :150].reshape(2, -1).T * 12.0
    labels = Objects.of(np.column_stack([centres, np.full((len(centres), 3), (10, 10, 0))]))
    scores = score(labels, labels.shifted(1, 0), geometry, match_distance=4)
    assert counts(scores) == (22_500, 0, 0)
    assert len(scores.comparisons[0].candidates.labels) == 22_500
