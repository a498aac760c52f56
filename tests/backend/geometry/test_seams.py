import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.geo.grid import MIN_OVERLAP_PX, TileGrid
from backend.geometry.kinds import BOX, OUTLINE
from backend.geometry.nms import suppress_points
from backend.geometry.objects import Objects
from backend.geometry.seams import SeamMerger
from tests.backend.geometry.perfect import (
    gathered,
    merged,
    packed,
    scatter,
    scatter_outlines,
    worst_error_px,
    worst_iou,
    worst_outline_iou,
)


@st.composite
def grids(draw, least_overlap=MIN_OVERLAP_PX):
    tile = (draw(st.integers(96, 320)), draw(st.integers(96, 320)))
    size = (draw(st.integers(50, 1000)), draw(st.integers(50, 1000)))
    overlap = draw(st.integers(least_overlap, min(tile) // 2))
    return TileGrid.cover(size, tile, overlap, shift_px=draw(st.sampled_from([0, 0, 7, 50])))


rngs = st.integers(0, 2**32).map(np.random.default_rng)
quick = settings(max_examples=40)
GRID = TileGrid.cover((1000, 800), (256, 256), 32)


@quick
@given(grids(), rngs, st.sampled_from([(2, 12), (4, 200), (150, 900)]), st.booleans())
def test_small_mixed_and_huge_boxes_are_exact_even_where_they_overlap(grid, rng, sides, apart):
    truth = scatter(rng, grid.size, 300 if apart else 100, sides, apart=apart)
    assert worst_error_px(merged(truth, grid, rng), truth) < 1e-6


@quick
@given(grids(), rngs, st.integers(24, 130), st.integers(24, 130), st.sampled_from([0, 0.3, 5]))
def test_boxes_that_touch_are_exact(grid, rng, width, height, offset):
    truth = packed(grid.size, (width, height), offset)
    assert worst_error_px(merged(truth, grid, rng), truth) < 1e-6


@quick
@given(grids(least_overlap=32), rngs, st.sampled_from([(12, 30), (12, 400)]))
def test_jitter_changes_no_count_and_is_not_amplified(grid, rng, sides):
    truth = scatter(rng, grid.size, 300, sides)
    assert worst_error_px(merged(truth, grid, rng, jitter=1.5), truth) <= np.hypot(1.5, 1.5)


@quick
@given(grids(least_overlap=32), rngs)
def test_jitter_changes_no_count_where_boxes_overlap(grid, rng):
    truth = scatter(rng, grid.size, int(np.prod(grid.size) / 3000), (12, 60), apart=False)
    assert worst_iou(merged(truth, grid, rng, jitter=1), truth) > 0.6


@quick
@given(grids(), rngs, st.sampled_from([0, 1]))
def test_points_are_exact(grid, rng, jitter):
    points = Objects.of(np.column_stack([rng.uniform(0, grid.size, (500, 2)), np.zeros((500, 3))]))
    truth = suppress_points(points, 6) if jitter else points
    assert worst_error_px(merged(truth, grid, rng, "point", jitter, spacing=6), truth) <= jitter * 1.5


@quick
@given(grids(), rngs, st.booleans())
def test_oriented_boxes_up_to_the_overlap_are_exact(grid, rng, keep_angle):
    truth = scatter(rng, grid.size, 400, (3, grid.overlap_px), turned=True)
    truth = truth[np.ptp(truth.corners(), axis=1).max(axis=1) <= grid.overlap_px]
    assert worst_error_px(merged(truth, grid, rng, "oriented", keep_angle=keep_angle), truth) < 0.1


@quick
@given(grids(), rngs)
def test_larger_oriented_boxes_reach_iou_90(grid, rng):
    truth = scatter(rng, grid.size, 100, (8, 600), turned=True)
    assert worst_iou(merged(truth, grid, rng, "oriented"), truth) > 0.9


@quick
@given(grids(), rngs)
def test_larger_oriented_boxes_keep_their_count_where_cut_pieces_lose_the_angle(grid, rng):
    truth = scatter(rng, grid.size, 100, (8, 600), turned=True)
    assert len(merged(truth, grid, rng, "oriented", keep_angle=False)) == len(truth)


@quick
@given(grids(), rngs, st.sampled_from([(8, 60), (10, 600), (200, 800)]), st.booleans())
def test_concave_outlines_with_holes_come_out_once_across_any_number_of_seams(grid, rng, sides, in_pieces):
    truth = scatter_outlines(rng, grid.size, 60, sides)
    assert worst_outline_iou(merged(truth, grid, rng, "outline", in_pieces=in_pieces), truth) >= 0.98


@pytest.mark.parametrize("in_pieces", [False, True])
def test_outlines_that_touch_stay_apart(in_pieces):
    rng = np.random.default_rng(0)
    plots = shapely.voronoi_polygons(shapely.multipoints(rng.uniform(0, GRID.size, (60, 2))))
    truth = OUTLINE.from_shapes(shapely.intersection(shapely.get_parts(plots), shapely.box(0, 0, *GRID.size)))
    assert worst_outline_iou(merged(truth, GRID, rng, "outline", in_pieces=in_pieces), truth) >= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_outlines_that_overlap_or_jitter_keep_their_count(seed):
    rng = np.random.default_rng(seed)
    truth = scatter_outlines(rng, GRID.size, 60, (30, 300), apart=False)
    assert worst_outline_iou(merged(truth, GRID, rng, "outline"), truth) >= 0.98
    truth = scatter_outlines(rng, GRID.size, 60, (80, 400))
    assert worst_outline_iou(merged(truth, GRID, rng, "outline", jitter=0.7), truth) > 0.8


def test_an_outline_keeps_a_second_part_that_only_the_next_tile_saw():
    truth = OUTLINE.from_shapes(
        np.array([shapely.multipolygons(shapely.box([200, 270], 50, [240, 300], 90))])
    )
    assert worst_outline_iou(merged(truth, GRID, np.random.default_rng(0), "outline"), truth) >= 0.98


@pytest.mark.parametrize("seed", range(10))
def test_huge_boxes_that_fill_the_same_seam_are_told_apart(seed):
    rng = np.random.default_rng(seed)
    truth = scatter(rng, GRID.size, 60, (100, 600), apart=False, classes=1)
    assert worst_error_px(merged(truth, GRID, rng), truth) < 1e-6


@pytest.mark.parametrize("shift", [0, 1, 33, 100, 223])
def test_shifting_the_grid_keeps_edge_corner_long_and_huge_objects(shift):
    truth = Objects.from_bounds(
        [(230, 40, 250, 60), (220, 220, 260, 260), (100, 100, 420, 130), (300, 300, 990, 790), (0, 0, 9, 9)]
    )
    grid = TileGrid.cover(GRID.size, GRID.tile_px, GRID.overlap_px, shift)
    assert worst_error_px(merged(truth, grid, np.random.default_rng(shift)), truth) < 1e-6


@pytest.mark.parametrize("boat_class", [0, 1])
def test_a_boat_inside_a_harbour_survives(boat_class):
    truth = Objects.from_bounds([(100, 100, 600, 200), (210, 105, 270, 195)], [0, boat_class])
    assert worst_error_px(merged(truth, GRID, np.random.default_rng(0)), truth) < 1e-6


@pytest.mark.parametrize("keep_angle", [True, False])
def test_a_row_of_buses_at_45_degrees_survives(keep_angle):
    along = np.arange(60, 700, 10.2 / np.sqrt(2))
    truth = Objects.of([(n + 5, n, 48, 10, -np.pi / 4) for n in along])
    found = merged(truth, GRID, np.random.default_rng(0), "oriented", keep_angle=keep_angle)
    assert worst_iou(found, truth) > 0.9


def merge_two(left, right):
    grid = TileGrid.cover((448, 256), (256, 256), 64)
    return gathered([[(0, left), (1, right)]], grid.spans(), 64, BOX)


def test_tiles_that_disagree_on_the_class_count_an_object_once():
    box = (210, 50, 238, 70)
    found = merge_two(Objects.from_bounds(box, 0, 0.6), Objects.from_bounds(box, 1, 0.9))
    assert found.classes.tolist() == [1]


def test_a_second_look_does_not_raise_the_score():
    box = (210, 50, 238, 70)
    found = merge_two(Objects.from_bounds(box, 0, 0.2), Objects.from_bounds(box, 0, 0.6))
    assert found.scores == pytest.approx([0.4])


def test_a_confident_fragment_yields_to_the_whole_box():
    found = merge_two(
        Objects.from_bounds((220, 50, 254, 90), 0, 0.99), Objects.from_bounds((220, 50, 300, 90), 0, 0.6)
    )
    assert found.bounds().tolist() == [[220, 50, 300, 90]]


def test_a_fragment_that_the_neighbour_saw_as_background_is_dropped():
    assert not len(merge_two(Objects.from_bounds((240, 50, 256, 90)), Objects.empty()))


def test_a_whole_box_that_only_one_tile_found_is_kept():
    assert len(merge_two(Objects.from_bounds((230, 50, 245, 90)), Objects.empty())) == 1


def test_results_leave_before_later_rows_are_read():
    merger = SeamMerger(GRID.spans(), GRID.overlap_px, BOX)
    first, _ = merger.add(0, [(0, Objects.from_bounds((230, 100, 240, 110)))])
    assert len(first) == 1
