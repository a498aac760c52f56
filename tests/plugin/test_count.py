"""`rsdetector:count`, `rsdetector:compare`, and "Check the count" in the Review panel."""

import shutil
from pathlib import Path

import pytest
from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsExpression,
    QgsExpressionContext,
    QgsGraduatedSymbolRenderer,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt import sip

from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.processing.count import default_outputs
from tests.plugin.reviewing import new_panel
from tests.plugin.scenes import (
    CRS,
    SQUARES,
    add,
    box,
    labels_of,
    polygons,
    review,
    rows,
    run,
    saved,
    scene_pixels,
    texts,
    write_scene,
)
from tests.plugin.waiting import wait_until

# 50 m by 100 m: half a hectare. The line between the first two cuts the square at (60, 30) near its edge.
ZONES = [("west", box(0, 0, 62, 200)), ("east", box(62, 0, 138, 200)), ("empty", box(0, 200, 100, 200))]


def count(tmp_path, **parameters):
    outputs = run(
        "count", **parameters, OUTPUT=str(tmp_path / "counts.gpkg"), POINTS=str(tmp_path / "points.gpkg")
    )
    return list(QgsVectorLayer(outputs["OUTPUT"]).getFeatures()), outputs


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:3857", "EPSG:2264"])
def test_counts_and_densities_are_the_same_in_any_crs(crs, tmp_path):
    systems = map(QgsCoordinateReferenceSystem, (CRS, crs))
    transform = QgsCoordinateTransform(*systems, QgsProject.instance())
    zones = polygons([(name, transform.transformBoundingBox(zone)) for name, zone in ZONES], crs, "name")
    rows, outputs = count(tmp_path, INPUT=labels_of(SQUARES), ZONES=zones)

    assert [(row["name"], row["n_all"], row["n_red"], row["n_blue"]) for row in rows] == [
        ("west", 2, 1, 1),
        ("east", 4, 3, 1),
        ("empty", 0, 0, 0),
    ]
    assert rows[2]["area_ha"] == pytest.approx(0.5, rel=0.07 if crs == "EPSG:2264" else 0.002)
    assert rows[1]["per_ha_red"] == pytest.approx(3 / rows[1]["area_ha"])
    assert outputs["TOTAL"] == len(SQUARES)
    points = [
        (row.geometry().asPoint(), row["class"]) for row in QgsVectorLayer(outputs["POINTS"]).getFeatures()
    ]
    assert points == [(box(column, row).center(), name) for column, row, _, name in SQUARES]


def test_awkward_class_names_and_a_selection(tmp_path):
    names = ["all", "it's", "it s", "Oak", "oak", "树", "unselected"]
    objects = polygons((name, box(10, 10)) for name in names)
    objects.selectByExpression("class != 'unselected'")
    zones = saved(polygons(ZONES[:1], field="area_ha"), tmp_path / "zones.gpkg")
    (row,), _ = count(tmp_path, INPUT=QgsProcessingFeatureSourceDefinition(objects.id(), True), ZONES=zones)

    assert [row[name] for name in row.fields().names() if name.startswith("n_")] == [6, 1, 1, 1, 1, 1, 1]
    assert row["area_ha"] == "west"


def test_a_field_of_ids_is_refused(tmp_path):
    objects = polygons((str(number), box(10, 10)) for number in range(300))
    with pytest.raises(QgsProcessingException, match="more than 200 values"):
        count(tmp_path, INPUT=objects, ZONES=polygons(ZONES))


@pytest.fixture
def result(image, model, tmp_path):
    path = tmp_path / "scene_detections.gpkg"
    run("detect", IMAGE=image, MODEL=model, OUTPUT=str(path))
    return path


def detections(path):
    return add(QgsVectorLayer(f"{path}|layername=detections", "detections"))


def labels_on(layer):
    expression, context = QgsExpression(layer.labeling().settings().fieldName), QgsExpressionContext()
    return [context.setFeature(zone) or expression.evaluate(context) for zone in layer.getFeatures()]


def test_a_result_gives_a_saved_and_styled_layer_a_table_and_a_report(result):
    zones, files = polygons(ZONES, field="name"), default_outputs(result)
    outputs = run("count", INPUT=str(result), ZONES=zones, **files)
    layer = QgsVectorLayer(outputs["OUTPUT"])
    west, _, empty = layer.getFeatures()

    assert (west["n_all"], west["searched_share"], west["basis"]) == (2, 1, "model's raw count")
    assert (empty["n_all"], empty["per_ha_all"], empty["searched_share"]) == (NULL, NULL, 0)
    assert (outputs["TOTAL"], outputs["ESTIMATE"]) == (4, None)
    assert isinstance(layer.renderer(), QgsGraduatedSymbolRenderer) and layer.renderer().ranges()
    assert layer.renderer().classAttribute() == "per_ha_all" and layer.labelsEnabled()
    assert labels_on(layer)[:2] == ["2\nraw count", "2\nraw count"]
    assert Path(outputs["TABLE"]).read_bytes().startswith(b"PK")
    assert "raw count is 4 objects" in Path(outputs["REPORT"]).read_text(encoding="utf-8")
    assert Path(default_outputs(result)["REPORT"]).name == "scene_counts_2.html"


def test_the_review_is_counted_unless_it_is_turned_off_and_a_filter_is_respected(result, image, tmp_path):
    review(
        result,
        image,
        added=[("blue", box(100, 100)), ("blue", box(100, 120))],
        rejected=[("red", box(20, 20))],
    )
    layer, zones = detections(result), polygons([("twice the image", box(0, 0, 400, 200))], field="name")
    kept = add(QgsVectorLayer(f"{result}|layername=review"))
    filtered = detections(result)
    filtered.setSubsetString("class = 'blue'")
    for number, (parameters, expected, hectares) in enumerate(
        (
            ({"INPUT": layer}, 5, 1),
            ({"INPUT": layer, "USE_REVIEW": False}, 4, 1),
            ({"INPUT": filtered}, 4, 1),
            ({"INPUT": kept}, 2, 2),
        )
    ):
        (folder := tmp_path / str(number)).mkdir()
        (zone,), outputs = count(folder, ZONES=zones, **parameters)
        assert zone["n_all"] == QgsVectorLayer(outputs["POINTS"]).featureCount() == expected
        assert zone["per_ha_all"] == pytest.approx(expected / hectares, rel=0.002)


def test_the_result_is_never_replaced_by_its_counts(result):
    with pytest.raises(QgsProcessingException, match="is an input"):
        run("count", INPUT=detections(result), OUTPUT=str(result))
    assert len(rows(result, "detections")) == 4


def test_check_the_count_steps_through_random_cells_to_an_estimate(result, image, canvas, bar, tmp_path):
    canvas.setDestinationCrs(image.crs())
    panel = new_panel(canvas, bar)
    count_box = panel.count_box

    def press(*commands):
        for command in commands:
            panel.editor.do(command) if isinstance(command, str) else command.click()
            wait_until(lambda: count_box.job is None)

    try:
        panel.review(detections(result))
        panel.start_button.click()
        wait_until(lambda: count_box.state)
        assert count_box.figure.text() == "4 objects: the model's raw count"

        press(count_box.check_button)
        skipped = panel.editor.session.reviewer.cell.boundingBox()
        assert skipped == rows(result, "sample")[0].geometry().boundingBox()
        press("skip", *["done"] * 19)
        assert (count_box.state["total"], count_box.state["to_go"], count_box.state["skipped"]) == (
            None,
            1,
            1,
        )
        press(count_box.skipped_button)
        assert panel.editor.session.reviewer.cell.boundingBox() == skipped
        press("done")
        state = count_box.state
        assert (state["checked"], state["skipped"]) == (20, 0) and state["low"] <= 4 < state["high"]
        assert count_box.figure.text() == f"{state['total']} objects ({state['low']} to {state['high']})"
        assert "more for ±20%" in count_box.advice.text()

        outputs = run("count", INPUT=str(result), OUTPUT=str(tmp_path / "counts.shp"))
        assert [outputs[name] for name in ("ESTIMATE", "LOW", "HIGH")] == [
            state[k] for k in ("total", "low", "high")
        ]
        assert labels_on(QgsVectorLayer(outputs["OUTPUT"])) == [
            f"{state['total']}\n({state['low']}\N{EN DASH}{state['high']})"
        ]

        press("undo")
        assert (count_box.state["total"], panel.editor.session.reviewer.cell.boundingBox()) == (None, skipped)
        press(count_box.check_button)
        assert not count_box.is_checking and not texts(bar)
    finally:
        panel.finish()
        sip.delete(panel)


def test_compare_dates_gives_a_styled_layer_and_counts_by_zone(result, model, tmp_path):
    pixels, later = scene_pixels(), tmp_path / "later.gpkg"
    pixels[:, 20:30, 20:30], pixels[0, 100:110, 100:110] = 40, 250
    run("detect", IMAGE=write_scene(tmp_path / "later.tif", pixels), MODEL=model, OUTPUT=str(later))
    dates = {
        "BEFORE": detections(result),
        "AFTER": detections(later),
        "OUTPUT": str(tmp_path / "change.gpkg"),
    }
    outputs = run("compare", **dates, ZONES=polygons(ZONES, field="name"))

    assert [outputs[name] for name in ("NEW", "LOST", "UNCHANGED", "UNCERTAIN")] == [1, 1, 3, 0]
    renderer = (layer := QgsVectorLayer(outputs["OUTPUT"])).renderer()
    assert layer.featureCount() == 5
    assert {category.value() for category in renderer.categories()} == {
        "new",
        "lost",
        "unchanged",
        "uncertain",
    }
    by_zone = [(zone["n_lost"], zone["n_new"]) for zone in QgsVectorLayer(outputs["BY_ZONE"]).getFeatures()]
    assert by_zone == [(1, 0), (0, 1), (NULL, NULL)]
    with pytest.raises(QgsProcessingException, match="is not a result"):
        run("compare", **{**dates, "AFTER": labels_of(SQUARES)})


@pytest.mark.parametrize("algorithm", ["count", "compare", "detect"])
def test_a_run_in_the_background_asks_qgis_to_load_its_layer(algorithm, image, model, tmp_path):
    """That is how a dialog runs it, and the algorithm then works with a context of its own."""
    found = run("detect", IMAGE=image, MODEL=model, OUTPUT=str(tmp_path / "found.gpkg"))["OUTPUT"]
    later = str(shutil.copy(tmp_path / "found.gpkg", tmp_path / "later.gpkg")) + "|layername=detections"
    inputs = {"INPUT": found, "BEFORE": found, "AFTER": later, "IMAGE": image, "MODEL": model}
    out = QgsProcessingOutputLayerDefinition(str(tmp_path / "out.gpkg"), QgsProject.instance())
    job, outputs = Job(), []
    job.succeeded.connect(outputs.append)
    job.run_algorithm(algorithm, {**inputs, "OUTPUT": out})
    wait_until(lambda: outputs or job.feedback.errors)
    assert list(job._context.layersToLoadOnCompletion()) == [outputs[0]["OUTPUT"]]
