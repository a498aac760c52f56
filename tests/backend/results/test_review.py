"""One corrected layer and one count, whatever is done to a result file and by whichever program."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine

from backend.errors import RSDetectorError
from backend.results.edits import Edit, items_in
from backend.results.reading import result_layer
from backend.results.result_file import counts, open_result, set_threshold
from tests.backend.detections import Layer, Recorder, detect_layer, snapshot, write_vector
from tests.backend.rasters import NORTH_UP, UTM, backdrop, paint, write_raster
from tests.backend.toy_models import write_model

STORED = Path(__file__).parents[2] / "stored_results" / "format-1"
SURE = [(10, 10, 20, 20), (40, 10, 50, 20), (70, 10, 80, 20), (110, 110, 120, 120)]
FAINT = (10, 60, 20, 70)
EVERYWHERE = np.array([-1e9, -1e9, 1e9, 1e9])


def on_map(x1, y1, x2, y2, transform=NORTH_UP):
    return shapely.box(*(transform @ (x1, y2)), *(transform @ (x2, y1)))


def orchard(path, shift=0, seed=0, **options):
    path.parent.mkdir(exist_ok=True)
    pixels = paint(backdrop(160, 160, seed), np.add(SURE, shift))
    return write_raster(path, paint(pixels, np.add(FAINT, shift), (170, 170, 170)), **options)


@pytest.fixture
def run(tmp_path, squares_model):
    raster = orchard(tmp_path / "2020" / "ortho.tif")

    def run(raster=raster, model=squares_model, **options):
        return detect_layer(raster, model, tmp_path, **{"min_score": 0.8, "candidates": True, **options})

    return run


@pytest.fixture
def out(run, tmp_path):
    run()
    return tmp_path / "out.gpkg"


def edit(path, action, *arguments, at=None):
    """Make one edit, on the object at a box of pixels if one is given."""
    with open_result(path, write=True) as file:
        step = Edit(file)
        chosen = items_in(file, np.array(on_map(*at).bounds))[:1] if at else []
        getattr(step, action)(*chosen, *arguments)
        return json.loads(json.dumps(step.finish()))


def shown(path, field="status"):
    """What another program sees: each object's left edge in pixels, and a field."""
    layer = Layer(path, "detections")
    return sorted(zip(layer.bounds_px()[:, 0].round().astype(int).tolist(), layer[field], strict=True))


def slide(path, threshold):
    with open_result(path, write=True) as file:
        set_threshold(file, threshold)


def append(path, layer, shapes, crs=UTM, **fields):
    columns = [np.array(values, object) for values in fields.values()]
    options = {"layer": layer, "append": True, "geometry_type": shapes[0].geom_type, "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb(shapes), columns, list(fields), **options)


def sql(path, statement):
    """As QGIS would run it, with the functions that the index's triggers need."""
    with open_result(path, write=True) as file:
        file.package.db.executescript(f"{statement}; BEGIN")


def test_the_layer_holds_the_review_after_each_edit_slider_move_and_rerun(out, run):
    edit(out, "reject", at=SURE[0])
    edit(out, "accept", at=SURE[1])
    edit(out, "add", on_map(130, 60, 140, 80), "square")
    expected = [(40, "accepted"), (70, "detected"), (110, "detected"), (130, "added")]
    assert shown(out) == expected
    assert dict(shown(out, "length_m"))[130] == pytest.approx(10, rel=1e-3)
    assert pyogrio.read_info(out, layer="detections")["features"] == 4

    slide(out, 0.99)
    assert shown(out) == [(40, "accepted"), (130, "added")]
    slide(out, 0.1)
    assert shown(out) == [(10, "detected"), *expected]
    assert len(run()) == 4
    assert shown(out) == expected
    assert pyogrio.list_layers(out)[0, 0] == "detections"
    assert len(pyogrio.raw.read(out, layer="detections", bbox=on_map(125, 55, 145, 85).bounds)[2]) == 1


def test_every_edit_can_be_undone_and_the_models_rows_come_back_whole(out):
    def state():
        return [sorted(Layer(out, name).shapes, key=str) for name in ("detections", "candidates", "review")]

    before, scores = state(), shown(out, "score")
    undos = [
        edit(out, "accept", "oak", at=SURE[0]),
        edit(out, "reshape", on_map(41, 10, 51, 21), at=SURE[1]),
        edit(out, "reshape", on_map(90, 10, 100, 20), at=SURE[2]),
        edit(out, "check", np.array(on_map(0, 0, 160, 100).bounds)),
        edit(out, "reject", at=(90, 10, 100, 20)),
    ]
    slide(out, 0.1)
    assert shown(out, "class") == [(10, "oak"), (41, "square"), (110, "square")]
    undos.append(edit(out, "reopen", np.array(on_map(0, 50, 50, 100).bounds)))
    assert shown(out)[:2] == [(10, "accepted"), (10, "detected")]
    slide(out, 0.8)
    for undo in reversed(undos):
        edit(out, "restore", undo)
    assert (state(), shown(out, "score"), len(Layer(out, "checked"))) == (before, scores, 0)


@pytest.mark.parametrize(
    ("crs", "transform"), [(UTM, NORTH_UP), ("EPSG:4326", Affine(9e-6, 0, 15, 0, -4.5e-6, 60))]
)
def test_adding_a_tree_never_removes_its_neighbour(run, tmp_path, crs, transform):
    """Points 4 m apart, where the model keeps its own 6 m apart."""
    model, out = (
        write_model(tmp_path / "p.onnx", geometry="point", point_spacing_px=12),
        tmp_path / "out.gpkg",
    )
    raster = orchard(tmp_path / "a.tif", crs=crs, transform=transform)
    run(raster, model)
    edit(out, "add", shapely.Point(transform @ (15, 23)), "square")
    append(
        out,
        "review",
        [shapely.Point(transform @ (53, 15))],
        crs,
        **{"class": ["square"], "decision": ["added"]},
    )
    assert len(Layer(result_layer(str(out)).partition("|")[0], "detections")) == 6
    assert len(run(raster, model)) == 6


def test_after_a_rerun_decisions_match_detections_one_to_one(out, run, tmp_path):
    edit(out, "add", on_map(11, 61, 21, 71), "square")  # The model has this one under the threshold.
    edit(out, "reject", at=SURE[0])
    edit(out, "accept", at=SURE[1])
    turned = write_model(tmp_path / "other.onnx", geometry="oriented", angle=0.2)
    run(model=turned, min_score=0.5)
    assert [status for _, status in shown(out)] == ["added", "accepted", "detected", "detected"]
    assert sorted(Layer(out, "candidates")["status"]) == ["rejected", "replaced", "replaced"]


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_edits_and_slider_moves_leaves_what_a_fresh_run_gives(out, run, seed):
    rng, threshold = np.random.default_rng(seed), 0.8
    for _ in range(15):
        x, y = rng.integers(0, 140, 2)
        action = rng.choice(["accept", "reject", "add", "check", "reopen", "reshape", "slide"])
        with open_result(out, write=True) as file:
            step, items = Edit(file), items_in(file, EVERYWHERE)
            item, cell = items[rng.integers(len(items))], np.array(on_map(x, y, x + 40, y + 40).bounds)
            if action == "slide":
                set_threshold(file, threshold := rng.choice([0.3, 0.8, 0.99]).item())
            else:
                place = on_map(x, y, x + 9, y + 9)
                arguments = {
                    "add": (place, "a"),
                    "reshape": (item, place),
                    "check": (cell,),
                    "reopen": (cell,),
                }
                getattr(step, action)(*arguments.get(action, (item,)))
            step.finish()
    before = shown(out)
    run(min_score=threshold)
    assert shown(out) == before


def test_a_loosely_drawn_object_is_not_counted_twice_when_the_model_finds_it_too(out, run):
    edit(out, "add", on_map(6, 57, 23, 74), "square")  # IoU 0.35 with the model's box under the threshold
    edit(out, "add", on_map(106, 107, 123, 124), "square")  # the same, with a box that is on the map
    assert len(run(min_score=0.5)) == len(SURE) + 2


def test_a_rerun_with_no_candidates_keeps_the_rejected_objects_for_undo(out, run):
    undo = edit(out, "reject", at=SURE[0])
    assert len(run(candidates=False)) == 3
    edit(out, "restore", undo)
    assert len(shown(out)) == 4


def test_rows_that_another_program_appends_are_applied_by_the_next_command(out):
    decisions = {"class": ["square", "boat"], "decision": ["Rejected", None]}
    append(out, "review", [on_map(*SURE[3]), on_map(90, 40, 99, 49)], **decisions)
    append(out, "checked", [on_map(0, 0, 60, 30)])
    assert result_layer(str(out)) == f"{out}|layername=detections"
    assert shown(out, "class") == [(70, "square"), (90, "boat")]
    before = out.read_bytes()
    result_layer(str(out))
    assert out.read_bytes() == before

    append(out, "review", [on_map(1, 1, 5, 5)], **{"class": ["a"], "decision": ["maybe"]})
    with pytest.raises(RSDetectorError, match=r"Feature 3 .* accepted, rejected, added"):
        result_layer(str(out))


def test_edits_made_in_the_layer_itself_become_decisions(out, run):
    edit(out, "accept", at=SURE[0])
    edit(out, "accept", at=SURE[1])
    sql(
        out,
        "UPDATE detections SET class = 'oak' WHERE review_id = 1; DELETE FROM detections WHERE review_id = 2",
    )
    append(out, "detections", [on_map(130, 60, 140, 70)], **{"class": ["elm"]})
    sql(out, "UPDATE detections SET status = 'Rejected' WHERE ST_MinX(geom) = 500035")
    run()
    assert shown(out, "class") == [(10, "oak"), (110, "square"), (130, "elm")]


def test_the_users_own_fields_keep_their_values(out, run, tmp_path):
    field = '"my ""note"""'
    sql(out, f"ALTER TABLE detections ADD {field} TEXT; UPDATE detections SET {field} = 'n' || fid")
    before = shown(out, 'my "note"')
    undo = edit(out, "accept", "oak", at=SURE[0])
    assert shown(out, 'my "note"') == before
    edit(out, "restore", undo)
    edit(out, "accept", "oak", at=SURE[1])
    slide(out, 0.99)
    run()
    assert shown(out, 'my "note"') == before

    area, recorder = write_vector(tmp_path / "area.gpkg", [on_map(0, 0, 160, 100)], UTM), Recorder()
    run(area=area, reporter=recorder)
    assert shown(out, 'my "note"') == before[:3]
    assert recorder.warnings[-1].startswith("1 earlier objects with values in your own fields")


def test_a_review_stays_with_its_imagery(out, run, tmp_path):
    edit(out, "reject", at=SURE[0])
    later = orchard(tmp_path / "2022" / "ortho.tif", seed=1)
    before = snapshot(tmp_path)
    with pytest.raises(
        RSDetectorError, match=r"made on .*2020.ortho.tif, and .*2022.ortho.tif is other imagery"
    ):
        run(later)
    with pytest.raises(RSDetectorError, match="review of boxes, and this model finds points"):
        run(model=write_model(tmp_path.parent / "p.onnx", geometry="point"))
    assert snapshot(tmp_path) == before

    assert len(run(shutil.copy(tmp_path / "2020" / "ortho.tif", tmp_path / "renamed.tif"))) == 3


def test_the_models_layers_belong_to_one_run_and_the_record_says_which(out, run, tmp_path):
    area = write_vector(tmp_path / "area.gpkg", [on_map(0, 0, 160, 100)], UTM)
    run(model=write_model(tmp_path / "p.onnx", geometry="point"), candidates=False, area=area, overlap=20)
    layers = dict(pyogrio.list_layers(out).tolist())
    assert layers == {"detections": "Point", "searched": "Polygon", "review": "Point", "checked": "Polygon"}
    assert shapely.union_all(Layer(out, "searched").shapes).area == pytest.approx(160 * 100 / 4)
    record = json.loads(pyogrio.read_info(out, layer="detections")["dataset_metadata"]["RS_DETECTOR"])
    assert (record["format"], record["geometry"], record["model"], record["spacing"]) == (
        2,
        "point",
        "p",
        1.5,
    )
    assert (record["options"]["overlap"], record["imagery"][0]["relative"]) == (20, "2020/ortho.tif")


def test_a_newer_format_and_another_programs_file_are_refused(out, tmp_path):
    sql(out, """UPDATE gpkg_metadata SET metadata = replace(metadata, '"format": 2', '"format": 3')""")
    other = write_vector(tmp_path / "other.gpkg", [on_map(*FAINT)], UTM, "detections")
    for path, message in ((out, "from a newer RS Detector"), (other, "not a result")):
        with pytest.raises(RSDetectorError, match=message), open_result(path):
            pass
    assert result_layer(str(other)) == str(other)


@pytest.mark.parametrize("geometry", ["box", "oriented", "point"])
def test_a_review_of_format_1_opens_whole(geometry, tmp_path):
    path = Path(shutil.copy(STORED / f"{geometry}.gpkg", tmp_path))
    before = {name: Layer(path, name) for name in ("review", "checked")}
    with open_result(path) as file:
        assert counts(file) == {"blue": 4, "red": 1}
        assert (file.record.geometry, file.record.threshold, file.record.floor) == (geometry, 0.75, 0.05)
        assert len(items_in(file, EVERYWHERE)) == 6
    layer = Layer(path, "detections")
    assert sorted(layer["status"]) == ["accepted", "accepted", "added", "added", "detected"]
    assert sorted(filter(None, layer["remark"])) == ["note 0.76", "note 0.90", "note 0.96"]
    for name, old in before.items():
        new = Layer(path, name)
        assert new.shapes.tolist() == old.shapes.tolist()
        np.testing.assert_equal({field: new[field] for field in old.fields}, old.fields)
    slide(path, 0.05)
    assert len(Layer(path, "detections")) == 6  # One of the two candidates lies in the checked cell.
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT count(*) FROM layer_styles").fetchone() == (3,)


def test_a_terminals_result_of_format_1_says_what_it_holds(tmp_path):
    with open_result(shutil.copy(STORED / "terminal.gpkg", tmp_path)) as file:
        assert (file.record.geometry, counts(file)) == ("oriented", {"blue": 2, "red": 2})
        set_threshold(file, 0.7)
        assert sum(counts(file).values()) == 5


def test_the_released_review_has_117_objects_even_where_it_cannot_be_written(data_dir, tmp_path):
    path = Path(shutil.copy(data_dir.parent / "released" / "reviewed.gpkg", tmp_path))
    path.chmod(0o444)
    before = path.read_bytes()
    assert len(Layer(result_layer(str(path)).partition("|")[0], "detections")) == 117
    assert path.read_bytes() == before
