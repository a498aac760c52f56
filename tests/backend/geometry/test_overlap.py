import numpy as np
import pytest
import shapely

from backend.geometry.framed import Framed
from backend.geometry.kinds import ORIENTED
from backend.geometry.nms import suppress_boxes, suppress_points, vote_on_boxes
from backend.geometry.objects import Objects
from backend.geometry.overlap import paired_iou, polygons
from tests.backend.geometry.perfect import packed, scatter, scatter_outlines


def random_boxes(seed, count, turned):
    rng = np.random.default_rng(seed)
    boxes = scatter(rng, (300, 300), count, (10, 120), turned, apart=False)
    return Objects.of(boxes.xywha, boxes.classes, rng.random(len(boxes)))


def reference_iou(a, b):
    return shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))


@pytest.mark.parametrize("turned", [False, True])
def test_iou_agrees_with_shapely(turned):
    boxes = random_boxes(0, 4000, turned)
    a, b = boxes[:1000], boxes[1000:2000]
    expected = reference_iou(polygons(a), polygons(b))
    assert (expected > 0).sum() > 50
    np.testing.assert_allclose(paired_iou(a, b), expected, atol=1e-9)
    np.testing.assert_allclose(paired_iou(a, a), 1)


def test_a_positive_angle_turns_clockwise_on_screen():
    corners = Objects.of([0, 0, 10, 0, np.pi / 6]).corners()[0]
    np.testing.assert_allclose(corners[1], (5 * np.cos(np.pi / 6), 2.5))


def test_fitting_a_rectangle_gives_it_back_with_the_long_side_first():
    boxes = random_boxes(1, 200, turned=True)
    fitted = Objects.of(ORIENTED.fit(polygons(boxes)))
    np.testing.assert_allclose(paired_iou(fitted, boxes), 1)
    assert (fitted.xywha[:, 2] >= fitted.xywha[:, 3]).all()
    assert (np.abs(fitted.xywha[:, 4]) <= np.pi / 2).all()


@pytest.mark.parametrize("turned", [False, True])
def test_suppression_equals_the_plain_greedy_rule(turned):
    boxes = random_boxes(2, 1200, turned)
    shapes, kept = polygons(boxes), []
    for n in np.argsort(-boxes.scores):
        rivals = [k for k in kept if boxes.classes[k] == boxes.classes[n] and shapes[k].intersects(shapes[n])]
        if not (reference_iou(shapes[rivals], shapes[n]) > 0.3).any():
            kept.append(n)
    assert len(kept) < len(boxes)
    np.testing.assert_array_equal(suppress_boxes(boxes, 0.3).xywha, boxes.xywha[kept])


def test_suppression_has_no_cap():
    boxes = packed((600, 600), (4, 4))
    assert len(suppress_boxes(Objects.concatenate([boxes, boxes]), 0.5)) == len(boxes) > 20_000


def test_a_box_is_averaged_with_its_near_twins_of_its_own_class_alone():
    lefts, classes, scores = [0, 2, 8, 1, 100], [0, 0, 0, 1, 0], [0.8, 0.4, 0.7, 0.9, 0.1]
    boxes = Objects.from_bounds([(x, 0, x + 20, 20) for x in lefts], classes, scores)
    kept = suppress_boxes(boxes, 0.35)
    voted = vote_on_boxes(kept, boxes, 0.35)
    np.testing.assert_allclose(voted.bounds(), [(x, 0, x + 20, 20) for x in (1, 2 * 0.16 / 0.8, 100)])
    assert (voted.scores.tolist(), voted.classes.tolist()) == ([0.9, 0.8, 0.1], [1, 0, 0])
    assert not len(vote_on_boxes(Objects.empty(), Objects.empty(), 0.5))


def test_points_are_suppressed_by_distance_within_a_class():
    points = Objects.of([(x, 0, 0, 0, 0) for x in (0, 3, 6, 1)], [0, 0, 0, 1], [0.9, 0.8, 0.7, 0.6])
    assert suppress_points(points, 4).centres[:, 0].tolist() == [0, 6, 1]


def test_the_area_within_a_frame_is_that_of_an_overlay_and_no_split_is_missed():
    rng = np.random.default_rng(0)
    shapes = scatter_outlines(rng, (200, 200), 400, (30, 120), apart=False).outlines
    frames = np.sort(rng.uniform(0, 200, (len(shapes), 2, 2)), axis=1).reshape(-1, 4)
    frames[::3, 1], frames[::4, 2] = -np.inf, np.inf
    found = Framed.of(shapes, frames)
    parts = shapely.intersection(shapes, shapely.box(*frames.clip(-9, 999).T))
    np.testing.assert_allclose(found.areas, shapely.area(parts), atol=1e-6)
    is_split = shapely.get_num_geometries(parts) > 1
    assert is_split.sum() > 10
    assert found.may_have_parts[is_split].all()
