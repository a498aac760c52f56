"""Reviewing, counting and comparing outlines, also among boxes. The edits go through the panel's requests."""

import json

import numpy as np
import pyogrio
import pytest
import shapely
from shapely.affinity import translate

from backend.analysis.compare_job import CompareOptions, compare
from backend.analysis.count_job import CountOptions, count
from backend.errors import RSDetectorError
from backend.interactive import result, review
from backend.reporting import SILENT
from backend.results.result_file import open_result
from tests.backend.detections import Layer, Recorder, detect_layer, write_vector
from tests.backend.outline_scenes import SHAPES, in_order_of, on_map, outline_scene, write_outline_model
from tests.backend.rasters import UTM

TRUE = COURTYARD, WING, SLANTED, PAIR = on_map(SHAPES)
EVERYWHERE = on_map(shapely.box(0, 0, 170, 150))


@pytest.fixture(scope="module")
def outline_model(tmp_path_factory):
    return write_outline_model(tmp_path_factory.mktemp("model") / "outlines.onnx")


@pytest.fixture
def run(tmp_path):
    raster = outline_scene(tmp_path / "a.tif")

    def run(model, reporter=None):
        detect_layer(raster, model, tmp_path, reporter, candidates=True)
        return tmp_path / "out.gpkg"

    return run


def item_at(path, shape):
    items = review.pick(SILENT, path, shape.representative_point())
    assert len(items) == 1
    return items[0]


def edit(path, action, **values):
    values = {name: getattr(value, "wkb_hex", value) for name, value in values.items()}
    step = review.Step.model_validate(json.loads(json.dumps({"action": action, **values})))
    return review.edit(SILENT, path, [step], cell=EVERYWHERE)


def is_same(one, other):
    return shapely.symmetric_difference(one, other).area < 1e-9


def assert_stored(path, shape, status):
    """The shape stands once in `review` and in `detections`, where it has its true area."""
    assert sum(is_same(shape, stored) for stored in Layer(path, "review").shapes) == 1
    layer = Layer(path)
    (row,) = np.flatnonzero([is_same(shape, stored) for stored in layer.shapes])
    assert (layer["status"][row], layer["area_m2"][row]) == (status, pytest.approx(shape.area, 1e-3))


@pytest.mark.parametrize("shape", [COURTYARD, SLANTED, PAIR], ids=["hole", "slanted", "two parts"])
def test_a_box_becomes_its_outline_and_undo_brings_it_back(run, squares_model, shape):
    path = run(squares_model)
    box = item_at(path, shape)
    reply = edit(path, "reshape", item=box, wkb=shape)
    assert (reply["counts"], reply["decisions"], reply["areas"]) == ({"square": 4}, 1, {})
    is_outline = shape is not SLANTED  # A rectangle at any angle keeps the handles of a box.
    assert (box["is_outline"], item_at(path, shape)["is_outline"]) == (False, is_outline)
    assert_stored(path, shape, "accepted")
    assert result.describe(SILENT, path)["outlined"] == is_outline
    edit(path, "restore", undo=reply["undo"])
    assert item_at(path, shape) == box


@pytest.mark.slow
def test_a_review_holds_through_reruns_with_boxes_and_with_outlines(run, squares_model, outline_model):
    path, recorder = run(squares_model), Recorder()
    edit(path, "reshape", item=item_at(path, PAIR), wkb=PAIR)
    edit(path, "reject", item=item_at(path, SLANTED))
    edit(path, "accept", item=item_at(path, WING))
    for model in (outline_model, squares_model):
        assert len(Layer(run(model, recorder))) == 3
        assert_stored(path, PAIR, "accepted")
        assert_stored(path, WING.envelope, "accepted")
    assert sum("are rectangles" in warning for warning in recorder.warnings) == 1


def test_outlines_are_added_moved_and_repaired(run, outline_model):
    path = run(outline_model)
    before, well = result.describe(SILENT, path)["areas"]["square"], COURTYARD.centroid.buffer(2)
    reply = edit(path, "add", wkb=well, name="square")
    assert reply["areas"]["square"] == pytest.approx(before + well.area, 1e-4)
    assert_stored(path, well, "added")
    moved = translate(WING, 1, 0)
    edit(path, "reshape", item=item_at(path, WING), wkb=moved)
    assert_stored(path, moved, "accepted")

    bow_tie = on_map(shapely.Polygon([(70, 60), (100, 80), (100, 60), (70, 80)]))
    assert edit(path, "add", wkb=bow_tie, name="square")["counts"] == {"square": 6}
    assert_stored(path, shapely.make_valid(bow_tie), "added")
    with pytest.raises(RSDetectorError, match="has no area"):
        edit(path, "add", wkb=on_map(shapely.Polygon([(1, 1), (2, 2), (3, 3)])), name="square")
    for name in ("detections", "review"):
        assert set(shapely.get_type_id(Layer(path, name).shapes)) == {shapely.GeometryType.MULTIPOLYGON}


@pytest.mark.slow
def test_a_review_of_outlines_stays_one_when_a_model_of_boxes_runs(run, squares_model, outline_model):
    path = run(outline_model)
    edit(path, "accept", item=item_at(path, SLANTED))
    summary = result.describe(SILENT, run(squares_model))
    assert (summary["geometry"], summary["model_geometry"], summary["counts"]) == (
        "outline",
        "box",
        {"square": 4},
    )


def test_vertices_that_another_program_moves_give_a_new_area(run, outline_model):
    path = run(outline_model)
    edit(path, "accept", item=item_at(path, WING))
    with open_result(path, write=True) as file:
        (row,) = file.read("detections", where="status = 'accepted'").ids
        file.table("detections").update(row, {}, WING.convex_hull)
    result.describe(SILENT, path)
    assert_stored(path, WING.convex_hull, "accepted")


@pytest.mark.slow
def test_a_damaged_record_is_made_again_as_one_of_outlines(run, outline_model):
    path = run(outline_model)
    with open_result(path, write=True) as file:
        file.package.set_metadata("RS_DETECTOR", "{")
    assert result.describe(SILENT, path)["geometry"] == "outline"


@pytest.mark.slow
def test_a_count_gives_the_area_by_zone_for_outlines_and_not_for_boxes(
    run, tmp_path, outline_model, squares_model
):
    zones = write_vector(tmp_path / "z.gpkg", on_map(shapely.box([0, 66, 900], 0, [66, 170, 999], 150)), UTM)
    path, table, page = run(outline_model), tmp_path / "table.gpkg", tmp_path / "count.html"
    found, layer = count(CountOptions(path, zones, table, report=page)), Layer(path)
    areas = layer["area_m2"][in_order_of(TRUE, layer.shapes)]
    assert found.cover_m2 == found.classes["square"].cover_m2 == pytest.approx(areas.sum(), 1e-5)
    np.testing.assert_allclose(
        Layer(table, "counts")["m2_square"], [areas[::2].sum(), areas[1::2].sum(), np.nan], 1e-5
    )
    assert f"cover {found.cover_m2:,.1f} square metres" in page.read_text(encoding="utf-8")
    drawn = write_vector(tmp_path / "drawn.gpkg", TRUE[:2], UTM)
    assert count(CountOptions(objects=drawn)).cover_m2 == pytest.approx(COURTYARD.area + WING.area, 1e-3)
    assert count(CountOptions(run(squares_model))).cover_m2 is None


@pytest.mark.slow
def test_changes_keep_their_outlines_and_areas(run, tmp_path, outline_model):
    later = outline_scene(tmp_path / "later.tif", SHAPES[:3])
    detect_layer(later, outline_model, tmp_path, out="later.gpkg", candidates=True)
    out = compare(CompareOptions(run(outline_model), tmp_path / "later.gpkg", tmp_path / "change.gpkg")).out
    layer = Layer(out, "change")
    rows = in_order_of(TRUE, layer.shapes)
    assert layer["change"][rows].tolist() == ["unchanged"] * 3 + ["lost"]
    assert pyogrio.read_info(out, "change")["geometry_type"] == "MultiPolygon"
    np.testing.assert_allclose(layer["area_before_m2"], shapely.area(layer.shapes), 1e-3)
    assert np.isnan(layer["area_after_m2"][rows]).tolist() == [False] * 3 + [True]
