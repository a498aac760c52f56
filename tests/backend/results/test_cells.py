"""The cells of a review, and the confidence that the finished ones suggest."""

import numpy as np
import pytest
import shapely

from backend.geo.georef import parse_crs
from backend.results.cells import Footprint, checked_area, plan_cells
from backend.results.confidence import suggest_confidence
from backend.results.edits import Edit
from backend.results.record import CANDIDATES, CHECKED, DETECTIONS, SEARCHED, Record
from backend.results.result_file import create_result, open_result, set_threshold

IMAGE = Footprint(shapely.box(0, 0, 1000, 1000), 0.5)
CORNER = np.zeros(2)


def result(path, shapes=(), scores=(), crs="EPSG:32617", searched=None):
    """A result at a threshold of 0.5, as a run would leave it."""
    run = {"model": "m", "threshold": 0.5, "floor": 0.05} if len(shapes) else {}
    create_result(path, Record(geometry="box", **run), parse_crs(crs))
    with open_result(path, write=True) as file:
        for shape, score in zip(shapes, scores, strict=True):
            layer, status = (DETECTIONS, "detected") if score >= 0.5 else (CANDIDATES, "candidate")
            file.ensure_objects(layer).insert(
                shape, {"class": "a", "score": score, "model": "m", "status": status}
            )
        if searched is not None:
            file.ensure(SEARCHED, {})
            file.table(SEARCHED).insert(searched, {})
    return open_result(path, write=True)


def squares(size, spacing, across):
    x, y = spacing * np.mgrid[:across, :across].reshape(2, -1)
    return shapely.box(x, y, x + size, y + size)


def sides(cells):
    return cells.bounds[:, 2:] - cells.bounds[:, :2]


@pytest.mark.parametrize(("size", "spacing", "side"), [(2, 4, 16), (2, 100, 32), (50, 50, 200)])
def test_cells_fit_the_size_and_the_crowding_of_the_objects(tmp_path, size, spacing, side):
    with result(tmp_path / "r.gpkg", squares(size, spacing, 10), [0.9] * 100) as file:
        assert sides(plan_cells(file, [IMAGE], CORNER)) == pytest.approx(side, rel=0.1)


def test_the_users_objects_size_the_cells_once_there_are_a_few(tmp_path):
    with result(tmp_path / "r.gpkg", squares(2, 4, 10), [0.9] * 100) as file:
        edit = Edit(file)
        for shape in squares(50, 200, 2):
            edit.add(shape, "building")
        edit.finish()
        assert sides(plan_cells(file, [IMAGE], CORNER)) == pytest.approx(200)


def test_doubtful_cells_come_first_and_none_is_checked_or_unsearched(tmp_path):
    shapes = shapely.buffer(shapely.points([(50, 50), (150, 50), (250, 50)]), 1, cap_style="square")
    with result(tmp_path / "r.gpkg", shapes, [0.99, 0.45, 0.8], searched=shapely.box(0, 0, 500, 100)) as file:
        edit = Edit(file)
        edit.check(shapely.box(300, 0, 400, 200))
        edit.finish()
        cells = plan_cells(file, [IMAGE], CORNER, 100)
        assert cells.bounds[:, :2].tolist() == [[100, 0], [200, 0], [0, 0], [400, 0]]
        assert checked_area(file) / cells.imagery_area == pytest.approx(0.2)


def test_cells_on_a_world_map_in_degrees_are_square_and_begin_in_the_view(tmp_path):
    with result(tmp_path / "r.gpkg", crs="EPSG:4326") as file:
        cells = plan_cells(file, [Footprint(shapely.box(-180, -90, 180, 90), 1e-6)], np.array([10.0, 60.0]))
    assert shapely.box(*cells.bounds[0]).distance(shapely.Point(10, 60)) < 1e-9
    assert sides(cells)[0] == pytest.approx([512e-6, 256e-6], rel=1e-3)


@pytest.mark.parametrize(
    ("true", "shift", "expected"),
    [
        (30, 0, (0.2, 30, 30, 10)),
        (11, 0, None),  # The present threshold is as good.
        (30, 5, None),  # The model finds other things.
        (5, 0, None),  # Too few are checked.
    ],
)
def test_the_suggested_confidence_makes_the_count_right(tmp_path, true, shift, expected):
    shapes, scores = squares(2, 10, 7), [0.9] * 10 + [0.2] * 20 + [0.1] * 19
    with result(tmp_path / "r.gpkg", shapes, scores) as file:
        edit = Edit(file)
        file.table(CHECKED).insert(shapely.box(-1, -1, 100, 100), {})
        for shape in shapes[:true]:
            edit.add(shapely.transform(shape, lambda xy: xy + shift), "a")
        edit.finish()
        advice = suggest_confidence(file)
        assert (advice and (advice.threshold, advice.counted, advice.found, advice.found_now)) == expected
        if advice:
            set_threshold(file, advice.threshold)
            assert suggest_confidence(file) is None


def test_an_object_across_two_cells_of_one_edit_is_accepted_once(tmp_path):
    with result(tmp_path / "r.gpkg", [shapely.box(9, 0, 11, 2)], [0.9]) as file:
        edit = Edit(file)
        edit.check(shapely.box(0, 0, 10, 10))
        edit.check(shapely.box(10, 0, 20, 10))
        edit.finish()
        assert file.table(DETECTIONS).count() == 1
