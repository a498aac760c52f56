"""An edit matches only its surroundings again, and leaves what applying the whole review would."""

import numpy as np
import pytest
import shapely

from backend.geo.georef import parse_crs
from backend.interactive import result, review
from backend.reporting import SILENT
from backend.results.edits import Edit, items_in
from backend.results.geopackage import open_geopackage
from backend.results.record import CANDIDATES, CHECKED, DETECTIONS, REVIEW, Record
from backend.results.result_file import create_result, open_result, set_threshold
from backend.results.tables import Table


def square(x, y, side=6):
    return shapely.box(x, y, x + side, y + side)


def write_result(path, shapes, scores, geometry="box"):
    record = Record(geometry=geometry, model="m", threshold=0.5, floor=0.05, spacing=3)
    create_result(path, record, parse_crs("EPSG:32617"))
    with open_result(path, write=True) as file:
        detections, candidates = map(file.ensure_objects, (DETECTIONS, CANDIDATES))
        for shape, score in zip(shapes, scores, strict=True):
            table, status = (detections, "detected") if score >= 0.5 else (candidates, "candidate")
            table.insert(shape, {"class": "a", "score": score, "model": "m", "status": status})
    return path


@pytest.mark.parametrize("geometry", ["box", "point"])
def test_after_any_edit_of_a_crowded_result_the_whole_review_has_nothing_to_change(tmp_path, geometry):
    random, undos = np.random.default_rng(0), []
    shape_at = square if geometry == "box" else shapely.Point
    shapes = [shape_at(*xy) for xy in random.uniform(0, 25, (60, 2))]
    path = write_result(tmp_path / "r.gpkg", shapes, random.uniform(0.05, 1, 60), geometry)
    actions = ["accept", "reject", "add", "add", "reshape", "reshape", "check", "reopen", "restore", "slide"]
    for action in ["add", *random.choice(actions, 45)]:
        with open_result(path, write=True, again=True) as file:
            step, items = Edit(file), items_in(file, square(-10, -10, 60))
            item, (x, y) = items[random.integers(len(items))], random.uniform(0, 25, 2)
            if action == "slide":
                set_threshold(file, random.uniform(0.2, 0.8))
            elif action == "restore":
                step.restore(undos.pop() if undos else [])
            else:
                nudged = shapely.transform(item.shape, lambda xy: xy + random.normal(0, 1, 2))
                area = (square(x, y, 9),)
                given = {"add": (nudged, "b"), "reshape": (item, nudged), "check": area, "reopen": area}
                getattr(step, action)(*given.get(action, (item,)))
            undos.append(step.finish())
        with open_result(path) as file:
            assert not file.package.changes()["rows_changed"], action


def test_an_edit_builds_no_more_shapes_in_a_long_review_than_in_a_short_one(tmp_path, monkeypatch):
    path = write_result(tmp_path / "r.gpkg", [square(20 * n, 0) for n in range(200)], [0.9] * 200)
    built, shapes_of = [], Table.shapes_of
    monkeypatch.setattr(Table, "shapes_of", lambda *args: built.append(len(args[1])) or shapes_of(*args))

    def shapes_built(area):
        built.clear()
        with open_result(path, write=True, again=True) as file:
            step = Edit(file)
            step.check(area)
            step.finish()
        return sum(built)

    first = shapes_built(square(-1, -1, 8))
    assert shapes_built(shapely.box(99, -1, 3997, 7)) > 190
    assert shapes_built(square(39, -1, 8)) == first


def test_the_panels_see_what_another_program_does_between_two_keys(tmp_path):
    path = write_result(tmp_path / "r.gpkg", [square(10 * n, 0) for n in range(4)], [0.9] * 4)

    def counts_after(layer, change, **options):
        with open_geopackage(path, write=True) as package:
            change(package.table(layer))
        return (result.describe if options else review.state)(SILENT, path, **options)["counts"]

    assert counts_after(REVIEW, lambda table: table.insert(square(0, 50), {"class": "b"})) == {"a": 4, "b": 1}
    assert counts_after(CHECKED, lambda table: table.insert(square(-1, -1, 8), {})) == {"a": 3, "b": 1}
    assert counts_after(DETECTIONS, lambda table: table.update(2, {"status": "rejected"})) == {"a": 2, "b": 1}
    assert counts_after(REVIEW, lambda table: table.delete(1)) == {"a": 2}
    assert counts_after(DETECTIONS, lambda table: table.update(3, {}, square(0, 0)), was_edited=True) == {
        "a": 1
    }
