"""Change between two dates."""

import csv

import numpy as np
import pytest
import shapely

from backend.analysis.compare_job import CompareOptions, compare
from backend.errors import RSDetectorError
from tests.backend.analysis.surveys import ORIGIN, UTM, area, check, trees, write_result, write_shapes
from tests.backend.commands import events_of, run_command
from tests.backend.detections import Layer, Recorder, detect_layer
from tests.backend.rasters import backdrop, paint, write_raster

TREES = trees(300)
INNER = TREES[(np.abs(TREES - (300, 200)) < (290, 190)).all(axis=1)]


@pytest.fixture
def run(tmp_path):
    def run(before, after, reporter=None, **options):
        paths = [write_result(tmp_path / f"{n}.gpkg", **date) for n, date in enumerate((before, after))]
        return compare(CompareOptions(*paths, tmp_path / "change.gpkg", **options), reporter or Recorder())

    return run


def found(result):
    return {word: number for word, number in result.counts.items() if number}


@pytest.mark.parametrize("crs", [(UTM, UTM), ("EPSG:4326", UTM), ("EPSG:3857", "EPSG:4326")])
def test_changes_are_found_across_a_shift_larger_than_the_objects_and_across_crss(crs, run):
    result = run(
        {"xy": INNER[:-10], "crs": crs[0]}, {"xy": INNER[25:] + np.array([2.5, -1.5]), "crs": crs[1]}
    )
    assert found(result) == {"lost": 25, "new": 10, "unchanged": len(INNER) - 35}
    assert result.shift_m == pytest.approx((2.5, -1.5), abs=0.05)
    assert result.compared_ha == pytest.approx(24, rel=0.002)
    layer = Layer(result.out, "change")
    assert layer.crs == crs[1] and np.isnan(layer["score_after"][layer["change"] == "lost"]).all()


def test_rows_of_an_orchard_are_not_mistaken_for_a_shift(run):
    orchard = np.indices((20, 20)).reshape(2, -1).T * 4.0 + 50
    result = run({"xy": orchard[:-20]}, {"xy": orchard[20:]})
    assert found(result) == {"lost": 20, "new": 20, "unchanged": 360}


def test_a_score_that_crosses_the_threshold_is_no_change(run):
    before, after = [0.9, 0.45, 0.9, 0.1, 0.3, 0.9], [0.45, 0.9, 0.1, 0.9, 0.3, 0.9]
    result = run({"xy": INNER[:6], "scores": before}, {"xy": INNER[:6], "scores": after})
    assert found(result) == {"unchanged": 3, "uncertain": 2}


def test_without_candidates_a_weak_object_is_uncertain(run):
    recorder = Recorder()
    result = run({"xy": INNER[:3], "scores": [0.9, 0.55, 0.95]}, {"xy": INNER[:1], "floor": None}, recorder)
    assert found(result) == {"unchanged": 1, "uncertain": 1, "lost": 1}
    assert "--candidates" in recorder.warnings[0]


def test_a_correction_is_a_change_only_if_both_dates_were_reviewed(tmp_path):
    before, after = (write_result(tmp_path / name, INNER[:3]) for name in ("a.gpkg", "b.gpkg"))
    options = CompareOptions(before, after, tmp_path / "c.gpkg", overwrite=True)
    check(after, [area(0, 0, 600, 400)], INNER[1:4])
    assert found(compare(options)) == {"unchanged": 2, "uncertain": 2}
    check(before, [area(0, 0, 600, 400)], INNER[:3])
    assert found(compare(options)) == {"lost": 1, "unchanged": 2, "new": 1}


def test_another_class_is_uncertain_unless_the_models_just_name_theirs_differently(run):
    before = {"xy": INNER[:2], "classes": ["oak", "pine"]}
    assert found(run(before, {"xy": INNER[:2], "classes": "oak"})) == {"unchanged": 1, "uncertain": 1}
    assert found(run(before, {"xy": INNER[:2], "classes": "tree"}, overwrite=True)) == {"unchanged": 2}


def test_only_what_both_searched_is_compared_and_counted_by_zone(run, tmp_path):
    before = {
        "xy": np.array([[50, 50], [250, 50], [250, 90], [200.5, 200]]),
        "searched": area(0, 0, 400, 400),
    }
    after = {"xy": np.array([[250, 50], [350, 50], [550, 50]]), "searched": area(200, 0, 600, 400)}
    shapes = [area(0, 0, 300, 400), area(300, 0, 400, 400), area(400, 0, 600, 400)]
    zones = write_shapes(tmp_path / "zones.gpkg", shapes, name=["a", "b", "=c"])
    result = run(before, after, zones=zones, table=tmp_path / "table.csv")
    assert found(result) == {"unchanged": 1, "lost": 1, "new": 1, "uncertain": 1}
    layer = Layer(result.out, "change")
    (cut,) = shapely.get_coordinates(shapely.centroid(layer.shapes[layer["change"] == "uncertain"])) - ORIGIN
    assert cut == pytest.approx([200.5, 200])
    rows = csv.DictReader((tmp_path / "table.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [(r["name"], r["n_lost"], r["n_new"]) for r in rows] == [
        ("a", "1", "0"),
        ("b", "0", "1"),
        ("'=c", "", ""),
    ]
    assert Layer(result.out, "change_by_zone")["compared_ha"] == pytest.approx([4, 4, 0], rel=0.002)


def test_a_doubtful_object_changes_only_if_the_imagery_does(tmp_path, squares_model):
    """The later square lies too far off to be matched, but near enough to raise a doubt."""
    squares = np.array([(x, 20, x + 20, 40) for x in range(20, 300, 50)])
    moved = squares + np.outer(np.arange(6) == 0, [0, 10, 0, 10])
    rasters = [
        write_raster(tmp_path / f"{n}.tif", paint(backdrop(320, 80), b))
        for n, b in enumerate((squares, moved))
    ]
    for raster in rasters:
        detect_layer(raster, squares_model, tmp_path, out=f"{raster.stem}.gpkg", candidates=True)
    options = CompareOptions(
        tmp_path / "0.gpkg", tmp_path / "1.gpkg", tmp_path / "change.geojson", overwrite=True
    )
    assert found(compare(options)) == {"unchanged": 5, "lost": 1, "new": 1}
    rasters[0].unlink()
    assert found(compare(options)) == {"unchanged": 5, "uncertain": 2}


def test_empty_results_compare(run):
    nothing = {"xy": np.empty((0, 2))}
    assert found(run(nothing, nothing)) == {}
    assert found(run(nothing, {"xy": INNER[:4]}, overwrite=True)) == {"new": 4}


def test_bad_input_gets_a_message(run, tmp_path):
    date = {"xy": INNER[:3]}
    with pytest.raises(RSDetectorError, match="do not overlap"):
        run(date, {"xy": INNER[:3] + 600, "searched": area(600, 0, 1200, 1000)})
    far = write_shapes(tmp_path / "far.gpkg", [area(5000, 0, 6000, 100)])
    with pytest.raises(RSDetectorError, match="None of the zones"):
        run(date, date, zones=far)
    assert not (tmp_path / "change.gpkg").exists()
    run(date, date)
    with pytest.raises(RSDetectorError, match="already has the layer change"):
        run(date, date)
    process = run_command("compare", tmp_path / "0.gpkg", far, "--out", tmp_path / "other.gpkg", "--events")
    assert process.returncode == 2 and "is not a result" in events_of(process, "error")[0]["text"]
