"""The interval, over many draws from cells with known counts."""

import numpy as np
import pytest
import shapely

from backend.analysis.cells import Cells, Grid
from backend.analysis.estimator import Sample, clump_size, combine, estimate, reached
from backend.analysis.shapes import Points

CELLS, DRAWS = 2000, 1000


def intervals(true, predicted, size, is_skipped=None, area=None):
    area, random = np.ones(CELLS) if area is None else area, np.random.default_rng(1)
    drawn = np.array([random.choice(CELLS, size, replace=False) for _ in range(DRAWS)])
    checked = np.ones(drawn.shape, bool) if is_skipped is None else ~is_skipped[drawn]
    totals = (predicted.sum(), area.sum(), clump_size(predicted))
    return combine([estimate(Sample(true[drawn], predicted[drawn], area[drawn], checked, *totals))])


def held(found, true):
    return np.mean((found.low <= true.sum()) & (true.sum() <= found.high))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def true(random):
    return random.negative_binomial(2, 0.2, CELLS) * 1.0


@pytest.mark.parametrize("size", [20, 60])
@pytest.mark.parametrize("model", ["noisy", "misses stands", "rarely wrong", "false clumps", "blind"])
def test_the_interval_holds_the_truth_whatever_the_model(model, size, true, random):
    chance = random.random(CELLS)
    predicted = {
        "noisy": random.binomial(true.astype(int), 0.6) + random.poisson(1, CELLS),
        "misses stands": true * (chance > 0.15),
        "rarely wrong": true * (chance > 0.02),
        "false clumps": true + 60 * (chance < 0.02),
        "blind": 0 * true,
    }[model]
    assert held(intervals(true, predicted * 1.0, size), true) >= 0.93


def test_a_good_model_saves_three_quarters_of_the_checking(true, random):
    predicted = random.binomial(true.astype(int), 0.9) + random.poisson(0.5, CELLS) * 1.0
    good, blind = intervals(true, predicted, 60), intervals(true, 0 * true, 240)
    assert 0 < np.mean(good.high - good.low) < np.mean(blind.high - blind.low)


def test_a_sample_with_no_error_does_not_claim_certainty(true):
    found = intervals(true, true, 30)
    assert found.total == pytest.approx(true.sum())
    assert (found.low < 0.97 * true.sum()).all() and (found.high > 1.03 * true.sum()).all()


def test_skipping_the_fullest_cells_does_not_bias_the_interval(true):
    assert held(intervals(true, 0 * true, 60, true > np.quantile(true, 0.9)), true) >= 0.93


def test_small_cells_stand_for_their_area_alone(random):
    area = np.where(random.random(CELLS) < 0.5, 1, random.random(CELLS) ** 2)
    true = random.poisson(30 * area) * 1.0
    found = intervals(true, 0 * true, 40, area=area)
    assert held(found, true) >= 0.93
    assert np.mean(found.high - found.low) < 0.25 * true.sum()


def test_too_few_cells_give_no_interval(true):
    assert np.isnan(intervals(true, true, 19)[:3]).all()


@pytest.mark.parametrize(
    ("checked", "expected"), [("11011000", "11111000"), ("11100001", "11100000"), ("000", "000"), ("", "")]
)
def test_cells_after_the_last_checked_one_are_not_skipped(checked, expected):
    assert reached(np.array([c == "1" for c in checked], bool)).tolist() == [c == "1" for c in expected]


def test_cells_divide_any_area_and_each_point_lies_in_one(random):
    area = (shapely.Point(0, 0).buffer(50) - shapely.Point(9, 3).buffer(21)) | shapely.box(
        9e4, 0, 9e4 + 30, 9
    )
    cells = Cells(Grid.over(area, 7, 7), area)
    shapes = cells[np.arange(len(cells))]
    assert shapely.area(shapes).sum() == pytest.approx(area.area, rel=1e-5)
    assert shapely.union_all(shapes).symmetric_difference(area).area < 1e-5 * area.area
    assert set(shapely.get_type_id(shapes)) == {shapely.GeometryType.POLYGON}
    corners = shapely.get_coordinates(shapes[shapely.contains_properly(area.buffer(-1), shapes)])
    assert sorted(Points(corners).within(shapes)[1]) == list(range(len(corners)))

    first = cells.draw(100, shapes[:0], random)
    rest = cells.draw(10_000, first, random)
    assert len({shape.wkb for shape in [*first, *rest]}) == len(first) + len(rest) == len(cells)
