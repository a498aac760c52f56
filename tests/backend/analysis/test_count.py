"""Counting a result file, as users and other programs treat it."""

import base64
import csv
import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image

from backend.analysis.compare_job import CompareOptions, compare
from backend.analysis.count_job import CountOptions
from backend.analysis.count_job import count as run_count
from backend.errors import RSDetectorError
from backend.results.edits import Edit
from backend.results.result_file import open_result, set_threshold
from tests.backend.analysis.surveys import (
    FIELD,
    UTM,
    area,
    boxes,
    cells_of,
    check,
    in_crs,
    trees,
    write_result,
    write_shapes,
)
from tests.backend.commands import events_of, run_command
from tests.backend.detections import Layer, Recorder, detect_layer, snapshot
from tests.backend.rasters import backdrop, paint, write_raster
from tests.backend.toy_models import write_model

TRUTH = trees()
SCORES = np.random.default_rng(1).uniform(0.1, 1, len(TRUTH))
RAW = int((SCORES >= 0.5).sum())
WEST, EAST = area(0, 0, 300, 400), area(300, 0, 600, 400)
FORMAT_1 = Path(__file__).parents[2] / "stored_results" / "format-1"


def count(path=None, reporter=None, **options):
    return run_count(CountOptions(path, **options), reporter or Recorder())


def holds(found, truth):
    return found.low <= truth <= found.high and found.low < found.high


def interval(found):
    return found.total, found.low, found.high


@pytest.fixture
def result(tmp_path):
    """The model misses nearly half the trees."""
    return write_result(tmp_path / "trees.gpkg", TRUTH, SCORES)


@pytest.fixture(scope="module")
def checked_once(tmp_path_factory):
    path = write_result(tmp_path_factory.mktemp("checked") / "trees.gpkg", TRUTH, SCORES)
    count(path, sample=50, seed=0)
    check(path, cells_of(path), TRUTH)
    return path, count(path)


@pytest.fixture
def checked(checked_once, tmp_path):
    return Path(shutil.copy(checked_once[0], tmp_path))


@pytest.fixture
def first(checked_once):
    return checked_once[1]


def test_the_command_draws_cells_and_then_estimates_from_another_programs_rows(result, tmp_path):
    (raw,) = events_of(run_command("count", result, "--sample", 40, "--seed", 3, "--events"), "result")
    assert [raw[key] for key in ("objects", "total", "low", "high")] == [RAW, None, None, None]
    assert raw["basis"] == "model's raw count"
    cells = cells_of(result)
    assert len(cells) == 40 and shapely.covers(FIELD, cells).all()

    check(result, cells[:19], TRUTH)
    assert count(result).total is None
    check(result, cells[19:], TRUTH)
    process = run_command("count", result, "--json", tmp_path / "count.json")
    figures = json.loads((tmp_path / "count.json").read_text())
    assert (
        figures["objects"]
        == len(Layer(result, "detections"))
        < figures["low"]
        <= len(TRUTH)
        <= figures["high"]
    )
    assert figures["high"] - figures["low"] < 0.3 * len(TRUTH)
    assert figures["classes"]["tree"]["total"] == figures["total"]
    assert f"{figures['low']:,} to {figures['high']:,}" in process.stdout


def test_a_seed_repeats_the_draw_and_no_cell_comes_twice(result, tmp_path):
    twin = shutil.copy(result, tmp_path / "twin.gpkg")
    for path in (result, twin, result):
        count(path, sample=30, seed=7)
    assert cells_of(result)[:30].tolist() == cells_of(twin).tolist()
    assert 0 < count(result, sample=5000).added_cells < 5000
    assert shapely.area(cells_of(result)).sum() == pytest.approx(FIELD.area)
    check(result, cells_of(result), TRUTH)
    found = count(result, sample=1)
    assert (found.basis, found.added_cells, *interval(found)) == ("fully checked", 0, *[len(TRUTH)] * 3)


def test_the_slider_and_a_model_that_has_memorised_the_sample_change_nothing(checked, first):
    assert holds(first, len(TRUTH))
    with open_result(checked, write=True) as file:
        set_threshold(file, 0.9)
    assert interval(count(checked)) == interval(first)
    is_sampled = shapely.intersects(shapely.union_all(cells_of(checked)), boxes(TRUTH))
    write_result(checked, TRUTH[is_sampled], model="overfitted")
    assert interval(count(checked)) == interval(first)


def test_a_better_model_narrows_the_interval_from_the_next_cells_on(tmp_path):
    result = write_result(tmp_path / "trees.gpkg", TRUTH[:30])
    count(result, sample=20, seed=0)
    check(result, cells_of(result), TRUTH)
    first, twin = count(result), Path(shutil.copy(result, tmp_path / "twin.gpkg"))
    write_result(result, TRUTH, model="perfect")
    for path in (result, twin):
        count(path, sample=50, seed=1)
        check(path, cells_of(path)[20:], TRUTH)
    better, same = count(result), count(twin)
    assert holds(better, len(TRUTH)) and better.sample.checked == 70
    assert better.high - better.low < same.high - same.low < first.high - first.low


def test_areas_that_the_user_chose_are_exact_but_no_sample(result, tmp_path):
    zones = write_shapes(tmp_path / "zones.gpkg", [WEST, EAST])
    check(result, [WEST], TRUTH)
    found, west = count(result, zones=zones), int((TRUTH[:, 0] < 300).sum())
    assert (found.total, found.zones[1].total, found.zones[1].basis) == (None, None, "model's raw count")
    assert (found.zones[0].basis, *interval(found.zones[0])) == ("fully checked", west, west, west)
    assert (found.checked_share, found.zones[0].checked_share) == (0.5, 1)

    count(result, sample=25, seed=0)
    assert shapely.covers(EAST, cells_of(result)).all()
    check(result, cells_of(result), TRUTH)
    found = count(result, zones=zones)
    assert holds(found, len(TRUTH)) and found.total == west + found.zones[1].total


def test_a_later_review_of_chosen_areas_is_not_taken_for_skipping(result):
    count(result, sample=100, seed=0)
    cells = cells_of(result)
    check(result, cells[:30], TRUTH)
    before = count(result)
    check(result, cells[-1:], TRUTH)
    assert (interval(count(result)), count(result).sample.skipped) == (interval(before), 0)


def test_finding_more_than_the_sample_suggested_is_no_claim_to_certainty(checked, first):
    rest = area(0, 0, 500, 400) - shapely.union_all(cells_of(checked))
    check(checked, shapely.get_parts(rest), trees(4000, 5))
    found = count(checked)
    assert found.basis == "estimate" and first.high < found.low < found.high - 10


def test_skipped_cells_widen_the_interval_until_they_are_checked(result, first):
    count(result, sample=50, seed=0)
    cells, recorder = cells_of(result), Recorder()
    fullest = np.argsort([shapely.intersects(cell, boxes(TRUTH)).sum() for cell in cells[:45]])[-5:]
    check(result, np.delete(cells, fullest), TRUTH)
    found = count(result, recorder)
    assert holds(found, len(TRUTH)) and found.high - found.low > first.high - first.low
    assert "5 skipped cells" in recorder.warnings[0]
    check(result, cells[fullest], TRUTH)
    assert interval(count(result)) == interval(first)


def test_a_rerun_on_a_smaller_area_keeps_the_sample_and_a_larger_needs_a_new_one(checked, first, tmp_path):
    inside = TRUTH[:, 0] < 450
    write_result(checked, TRUTH[inside], SCORES[inside], searched=area(0, 0, 450, 400))
    assert holds(count(checked), inside.sum())

    more, recorder = np.vstack([TRUTH, TRUTH + np.array([600, 0])]), Recorder()
    write_result(checked, more, np.tile(SCORES, 2), searched=area(0, 0, 1200, 400))
    found = count(checked, recorder, zones=write_shapes(tmp_path / "zones.gpkg", [FIELD]))
    assert found.total is None and "needs a new sample" in recorder.warnings[0]
    assert interval(found.zones[0]) == interval(first)
    count(checked, sample=30, seed=0)
    check(checked, cells_of(checked)[50:], more)
    assert holds(count(checked), len(more))


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_each_class_and_zone_has_its_own_interval_even_a_class_that_the_model_lacks(crs, tmp_path):
    classes = np.where(np.arange(len(TRUTH)) % 3, "oak", "pine").astype(object)
    result = write_result(tmp_path / "trees.gpkg", TRUTH[classes == "oak"], classes="oak", crs=crs)
    count(result, sample=60, seed=0)
    check(result, cells_of(result), TRUTH, classes, crs)
    shapes = in_crs(np.array([WEST, area(500, 0, 600, 100)]), "EPSG:32632")
    found = count(result, zones=write_shapes(tmp_path / "zones.gpkg", shapes, "EPSG:32632"))
    west, corner = found.zones
    for name in ("oak", "pine"):
        assert holds(found.classes[name], (classes == name).sum())
        assert holds(west.classes[name], ((classes == name) & (TRUTH[:, 0] < 300)).sum())
    assert found.searched_ha == pytest.approx(24, rel=0.002)
    assert corner.total is None and corner.objects > 0 and corner.cells < 20


def test_densities_are_per_searched_hectare_and_null_where_nothing_was_searched(result, tmp_path):
    shapes = [area(300, -4000, 1000, 400), area(-500, 0, 0, 400), area(9e3, 0, 9.1e3, 100)]
    zones = write_shapes(tmp_path / "zones.gpkg", shapes, name=["partly", "beside", "far"], N_ALL=[7, 8, 9])
    recorder = Recorder()
    found = count(result, recorder, zones=zones, out=zones)
    east = int(((TRUTH[:, 0] > 300) & (SCORES >= 0.5)).sum())
    assert [zone.basis for zone in found.zones] == ["model's raw count", "not searched", "not searched"]
    assert "2 of the 3 zones" in recorder.warnings[0]
    layer, nan = Layer(zones, "counts"), np.nan
    for name, values in {
        "N_ALL": [7, 8, 9],
        "n_all_2": [east, nan, nan],
        "per_ha_tree": [east / 12, nan, nan],
        "area_ha": [308, 20, 1],
        "searched_share": [12 / 308, 0, 0],
        "checked_share": [0, nan, nan],
        "total_all": [nan] * 3,
    }.items():
        assert layer[name] == pytest.approx(values, rel=0.002, nan_ok=True), name
    assert len(Layer(zones, "zones")) == 3


def test_a_centre_on_the_line_between_zones_counts_once(tmp_path):
    result = write_result(tmp_path / "trees.gpkg", np.array([[300, 10], [300, 50], [10, 10]]))
    found = count(result, zones=write_shapes(tmp_path / "zones.gpkg", [WEST, EAST]))
    assert sum(zone.objects for zone in found.zones) == 3


def test_users_text_stays_text_in_every_output(tmp_path):
    texts = ["=1+1", "<script>alert(1)</script>", "007", "https://example.org", "{=A1}", "树"]
    result = write_result(tmp_path / "trees.gpkg", TRUTH[:6], classes=texts)
    shapes = [area(100 * n, 0, 100 * n + 100, 400) for n in range(6)]
    zones = write_shapes(tmp_path / "zones.geojson", shapes, name=texts, fid=list("aabbcc"), geom=texts)
    outs = [tmp_path / f"counts.{suffix}" for suffix in ("csv", "xlsx", "gpkg", "fgb")]
    count(result, zones=zones, out=outs, report=tmp_path / "report.html")

    rows = list(csv.DictReader(outs[0].read_text(encoding="utf-8-sig").splitlines()))
    assert [row["name"] for row in rows] == ["'=1+1", texts[1], "'007", *texts[3:]]
    assert (rows[0]["total_all"], rows[0]["basis"]) == ("", "model's raw count")
    with zipfile.ZipFile(outs[1]) as book:
        sheet, strings = (
            book.read(f"xl/{name}.xml").decode() for name in ("worksheets/sheet1", "sharedStrings")
        )
    assert "<f" not in sheet and "hyperlink" not in sheet
    assert all(f"<t>{text}</t>" in strings for text in ("=1+1", "007", "{=A1}", "树"))
    assert Layer(outs[2], "counts")["name"].tolist() == texts and sorted(Layer(outs[3])["name"]) == sorted(
        texts
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "raw count is 6 objects" in page


def test_the_report_shows_the_imagery_and_loads_nothing(tmp_path, squares_model):
    squares = [(x, y, x + 8, y + 8) for x in range(10, 300, 30) for y in range(10, 200, 30)]
    raster = write_raster(tmp_path / "ortho.tif", paint(backdrop(320, 220), np.array(squares)))
    detect_layer(raster, squares_model, tmp_path)
    result, report, recorder = tmp_path / "out.gpkg", tmp_path / "report.html", Recorder()
    count(result, sample=20, seed=0)
    found = Layer(result, "detections")
    write_shapes(result, found.shapes, found.crs, "review", True, decision=["accepted"] * len(found))
    write_shapes(result, cells_of(result), found.crs, "checked", True)
    total = count(result, report=report)

    page = report.read_text(encoding="utf-8")
    assert all(text in page for text in ("ortho.tif", squares_model.stem, f"{total.low} to {total.high}"))
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    pictures = [
        Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall('jpeg;base64,([^"]*)', page)
    ]
    assert len(pictures) == 9 and np.median(pictures[1]) < 150 and "image/svg+xml" in page

    write_raster(raster, backdrop(320, 220, 5))
    count(result, recorder, report=report, overwrite=True)
    assert "no pictures" in recorder.warnings[0] and "Sample pictures" not in report.read_text(
        encoding="utf-8"
    )


def test_any_layer_a_part_of_a_result_and_the_models_own_objects_can_be_counted(checked, tmp_path):
    zones = write_shapes(tmp_path / "zones.gpkg", [area(-300, 0, 300, 400)])
    shapes = in_crs(boxes([[10, 10], [20, 20], [400, 20]]), "EPSG:4326")
    layer = write_shapes(tmp_path / "mine.geojson", shapes, "EPSG:4326", kind=[1, 2, 2])
    (alone,) = count(objects=layer, zones=zones, class_field="kind").zones
    assert (alone.objects, alone.classes["2"].objects, alone.basis) == (2, 1, "features of the layer")
    assert (alone.per_ha, alone.searched_share) == (pytest.approx(2 / 24, rel=0.002), None)
    (part,) = count(checked, objects=layer, zones=zones).zones
    assert (part.per_ha, part.total, part.classes) == (pytest.approx(2 / 12, rel=0.002), None, {})
    raw = count(checked, review=False)
    assert (raw.objects, raw.total, raw.basis) == (RAW, None, "model's raw count")


def test_a_result_of_format_1_is_counted_but_cannot_be_sampled(tmp_path):
    path = Path(shutil.copy(sorted(FORMAT_1.glob("*.gpkg"))[0], tmp_path))
    found = count(path, report=tmp_path / "report.html", out=tmp_path / "counts.gpkg")
    assert found.objects == len(Layer(path, "detections")) > 0 and found.searched_ha is None
    with pytest.raises(RSDetectorError, match="Detect again"):
        count(path, sample=5)


def test_a_result_with_no_objects_is_sampled_all_the_same(tmp_path):
    result = write_result(tmp_path / "trees.gpkg", np.empty((0, 2)))
    assert count(result, sample=40, seed=0, report=tmp_path / "report.html").objects == 0
    check(result, cells_of(result), TRUTH)
    assert holds(count(result), len(TRUTH))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"result": "zones.gpkg"}, "is not a result"),
        ({"result": "notes.csv"}, "cannot be read as a GeoPackage"),
        ({"result": "missing.gpkg"}, "does not exist"),
        ({"result": None}, "Nothing was given"),
        ({"zones": "far.geojson", "sample": 5}, "None of the zones overlaps"),
        ({"zones": "points.gpkg"}, "hold no polygons"),
        ({"out": "notes.csv", "sample": 5}, "already exists"),
        ({"out": "counts.doc"}, "Use .gpkg"),
        ({"zones": "far.geojson", "out": "far.geojson", "overwrite": True}, "is an input"),
        ({"json": "trees.gpkg", "overwrite": True}, "--json cannot write"),
        ({"sample": 0}, "out of range"),
        ({"seed": 1}, "needs --sample"),
        ({"class_field": "species"}, "no field species"),
        ({"class_field": "score"}, "more than 200 values"),
    ],
)
def test_bad_input_gets_a_message_and_changes_nothing(options, message, checked, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shapes("zones.gpkg", [WEST])
    write_shapes("far.geojson", [shapely.box(-170, -5, -160, 5), shapely.box(100, 0, 110, 5)], "EPSG:4326")
    write_shapes("points.gpkg", [WEST.centroid])
    Path("notes.csv").write_text("mine," * 100)
    before = snapshot(tmp_path)
    with pytest.raises(RSDetectorError, match=message):
        run_count(CountOptions(**{"result": checked, **options}))
    assert snapshot(tmp_path) == before


def test_a_layer_named_sample_of_the_users_own_is_left_alone(result):
    write_shapes(result, [WEST], layer="sample")
    with pytest.raises(RSDetectorError, match="of its own"):
        count(result, sample=5)
    assert pyogrio.read_info(result, layer="sample")["features"] == 1


@pytest.mark.parametrize(
    ("geometry", "georeferencing"),
    [
        ("point", {}),
        ("box", {"crs": None, "transform": None}),
        ("oriented", {"crs": "EPSG:4326", "transform": Affine(5e-6, 0, 179.9995, 0, -5e-6, -17)}),
    ],
)
def test_every_geometry_is_sampled_and_compared_with_no_crs_or_on_the_antimeridian(
    geometry, georeferencing, tmp_path
):
    squares = np.array([(x, y, x + 8, y + 8) for x in range(10, 200, 30) for y in range(10, 150, 30)])
    raster = write_raster(tmp_path / "ortho.tif", paint(backdrop(220, 160), squares), **georeferencing)
    found = detect_layer(raster, write_model(tmp_path / "toy.onnx", geometry=geometry), tmp_path)
    result = tmp_path / "out.gpkg"
    count(result, sample=25, seed=0)
    with open_result(result, write=True) as file:
        edit = Edit(file)
        edit.check(file.area("sample"))
        edit.finish()
    result.chmod(0o444)
    total = count(result, zones=f"{result}|layername=searched", report=tmp_path / "report.html")
    assert holds(total, len(squares)) and total.objects == total.zones[0].objects == len(found) == len(
        squares
    )
    assert total.zones[0].searched_share == 1
    assert total.searched_ha == (pytest.approx(0.95, abs=0.1) if found.crs else None)
    assert compare(CompareOptions(result, result, tmp_path / "change.gpkg")).counts["unchanged"] == len(
        squares
    )
