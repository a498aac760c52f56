"""The algorithm Outline these objects."""

import pytest
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)

from rs_detector_plugin import settings
from tests.plugin.scenes import CONFIDENT, PIXEL, box, polygons, rows, run
from tests.plugin.servers import serving
from tests.plugin.test_providers import CENTRES, tile, xyz


@pytest.fixture(autouse=True)
def no_earlier_download(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


@pytest.fixture
def boxes():
    """Two pixels too large on each side."""
    return polygons([(name, box(x - 2, y - 2, 14, 14)) for x, y, _, name in CONFIDENT], field="kind")


def test_without_the_model_it_names_its_controls_and_downloads_nothing(image, boxes, tmp_path):
    given = {"IMAGE": image, "OBJECTS": boxes, "OUTPUT": str(tmp_path / "out.gpkg")}
    with pytest.raises(QgsProcessingException, match=r'Allow that with "Download".* as "Model folder"'):
        run("outline", **given)
    settings.SAM_FOLDER.set(str(tmp_path / "sam"))
    line = run("outline", **given, REGULARISE=True, COMMAND_FOLDER=str(tmp_path))["COMMAND"]
    assert f"--regularise --model-folder {tmp_path / 'sam'}" in line
    assert not settings.models_folder().exists()


@pytest.mark.slow
def test_selected_boxes_become_a_styled_layer_of_outlines_after_the_download(image, boxes, tmp_path):
    boxes.selectByExpression("kind = 'red'")
    out, context = tmp_path / "out.gpkg", QgsProcessingContext()
    outputs = run(
        "outline",
        context=context,
        IMAGE=image,
        OBJECTS=QgsProcessingFeatureSourceDefinition(boxes.id(), True),
        CLASS_FIELD="kind",
        DOWNLOAD=True,
        OUTPUT=QgsProcessingOutputLayerDefinition(str(out), QgsProject.instance()),
    )
    found = rows(out, "detections")
    assert [(row["class"], row["kind"]) for row in found] == [("red", "red")] * 2
    assert [row["area_m2"] for row in found] == pytest.approx([(10 * PIXEL) ** 2] * 2, rel=0.2)
    assert outputs["OUTLINED"] == 2
    assert outputs["AREA_M2"] == pytest.approx(sum(row["area_m2"] for row in found))
    assert list(context.layersToLoadOnCompletion()) == [outputs["OUTPUT"]]
    assert QgsVectorLayer(outputs["OUTPUT"]).renderer().type() == "categorizedSymbol"
    assert list(settings.models_folder().rglob("model.safetensors"))


@pytest.mark.slow
def test_a_web_layer_is_copied_around_the_objects(tmp_path):
    named = [(name, QgsRectangle(x - 11, y - 11, x + 11, y + 11)) for x, y, name in CENTRES]
    with serving(tile) as url:
        given = {"IMAGE": xyz(url), "OBJECTS": polygons(named, "EPSG:3857"), "DOWNLOAD": True}
        run("outline", **given, OUTPUT=str(tmp_path / "out.gpkg"))
    found = rows(tmp_path / "out.gpkg", "detections")
    assert [row["area_m2"] for row in found] == pytest.approx([64] * len(CENTRES), rel=0.15)
