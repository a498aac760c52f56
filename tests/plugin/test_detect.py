"""`rsdetector:detect` on files, areas and open GeoPackages."""

import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsReferencedRectangle,
    QgsRenderContext,
    QgsVectorLayer,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor

from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.runtime.environment import child_environment
from tests.plugin.scenes import (
    CONFIDENT,
    CRS,
    SQUARES,
    add,
    box,
    feature,
    found,
    places,
    polygons,
    rows,
    run,
    saved,
    scene_pixels,
    write_scene,
)

RGB = ("red", "green", "blue")
TOP_LEFT, TOP_RIGHT, BOTTOM = box(0, 0, 100, 100), box(100, 0, 100, 100), box(0, 100, 200, 100)


@pytest.fixture
def out(tmp_path):
    return str(tmp_path / "out.gpkg")


def test_writes_a_layer_that_carries_its_style(image, model, out):
    outputs = run("detect", IMAGE=image, MODEL=model, OUTPUT=out)

    layer = QgsVectorLayer(outputs["OUTPUT"])
    assert found(layer) == places(CONFIDENT)
    assert outputs["COUNT"] == len(CONFIDENT)
    assert layer.crs().authid() == CRS
    red, blue, _ = layer.renderer().categories()
    assert (red.value(), blue.value()) == ("red", "blue")
    assert red.symbol().symbolLayer(0).strokeColor() != blue.symbol().symbolLayer(0).strokeColor()
    assert red.symbol().symbolLayer(0).properties()["style"] == "no"


def test_reruns_into_a_geopackage_that_qgis_holds_open(image, model, toys, out):
    layer = add(QgsVectorLayer(run("detect", IMAGE=image, MODEL=model, OUTPUT=out)["OUTPUT"]))
    symbol = layer.renderer().symbols(QgsRenderContext())[0].clone()
    symbol.symbolLayer(0).setStrokeColor(QColor("#123456"))
    layer.renderer().updateCategorySymbol(0, symbol)
    assert layer.startEditing()  # QGIS now has the file in write-ahead mode.
    with pytest.raises(QgsProcessingException, match="being edited"):
        run("detect", IMAGE=image, MODEL=model, OUTPUT=out, OVERWRITE=True)
    layer.rollBack()
    with pytest.raises(QgsProcessingException, match="already holds"):
        run("detect", IMAGE=image, MODEL=model, OUTPUT=out, MIN_SCORE=0.5)
    assert found(layer) == places(CONFIDENT)

    run("detect", IMAGE=image, MODEL=model, OUTPUT=out, MIN_SCORE=0.5, OVERWRITE=True)
    assert found(layer) == places(SQUARES)
    assert layer.featureCount() == len(SQUARES)
    assert len(list(layer.getFeatures(BOTTOM))) == 2
    assert layer.renderer().symbols(QgsRenderContext())[0].symbolLayer(0).strokeColor().name() == "#123456"

    run("detect", IMAGE=image, MODEL=str(toys / "points.onnx"), OUTPUT=out, OVERWRITE=True)
    for points in (layer, QgsVectorLayer(layer.source())):
        assert points.geometryType() == QgsWkbTypes.GeometryType.PointGeometry
        assert points.featureCount() == len(CONFIDENT)
        assert points.renderer().symbols(QgsRenderContext())[0].symbolLayer(0).layerType() == "SimpleMarker"


def test_processing_loads_the_detections_and_not_the_first_layer(image, model, out):
    saved(polygons([("a", BOTTOM)]), out)
    context = QgsProcessingContext()
    destination = QgsProcessingOutputLayerDefinition(out, QgsProject.instance())
    run("detect", context=context, IMAGE=image, MODEL=model, OUTPUT=destination)

    assert [found(source) for source in context.layersToLoadOnCompletion()] == [places(CONFIDENT)]
    assert len(rows(out, "out")) == 1


@pytest.mark.parametrize("state", ["file", "memory", "selected", "filtered", "unsaved"])
def test_the_area_is_what_qgis_shows(image, model, out, tmp_path, state):
    wanted, other = ("wanted", TOP_LEFT), ("other", BOTTOM)
    layer = polygons(
        {"selected": [wanted, other], "filtered": [wanted, other], "unsaved": [other]}.get(state, [wanted])
    )
    if state != "memory":
        layer = saved(layer, tmp_path / "area.shp")
    if state == "selected":
        layer.selectByExpression("class = 'wanted'")
    elif state == "filtered":
        layer.setSubsetString("class = 'wanted'")
    elif state == "unsaved":
        layer.startEditing()
        layer.deleteFeatures(layer.allFeatureIds())
        layer.addFeature(feature(layer, *wanted))
    area = QgsProcessingFeatureSourceDefinition(layer.id(), state == "selected")

    assert found(run("detect", IMAGE=image, MODEL=model, AREA=area, OUTPUT=out)["OUTPUT"]) == places(
        SQUARES[:2]
    )


def test_an_extent_in_another_crs_is_cut_with_the_polygons(image, model, out):
    degrees = QgsCoordinateReferenceSystem("EPSG:4326")
    top = QgsCoordinateTransform(image.crs(), degrees, QgsProject.instance()).transform(box(0, 0, 200, 100))
    area = polygons([("a", TOP_RIGHT), ("b", BOTTOM)])
    outputs = run(
        "detect", IMAGE=image, MODEL=model, AREA=area, EXTENT=QgsReferencedRectangle(top, degrees), OUTPUT=out
    )

    assert found(outputs["OUTPUT"]) == [(130, 40, "blue")]


def test_bad_input_is_one_plain_message(image, model, out):
    with pytest.raises(QgsProcessingException, match=r"^There is no model oaks\."):
        run("detect", IMAGE=image, MODEL="oaks", OUTPUT=out)
    with pytest.raises(QgsProcessingException, match=r"^The area lies outside scene\."):
        run("detect", IMAGE=image, MODEL=model, AREA=polygons([("far", box(900, 900))]), OUTPUT=out)
    with pytest.raises(QgsProcessingException, match=r"^\S+ has no band 9"):
        run("detect", IMAGE=image, MODEL=model, BANDS="9,2,1", OUTPUT=out)
    assert not Path(out).exists()


def show_bands(layer, red, green, blue):
    layer.renderer().setRedBand(red)
    layer.renderer().setGreenBand(green)
    layer.renderer().setBlueBand(blue)


def test_eight_untagged_bands_use_those_that_the_layer_shows(tmp_path, model, out):
    pixels = np.zeros((8, 200, 200), np.uint8)
    pixels[[4, 2, 1]] = scene_pixels()
    image = write_scene(tmp_path / "eight.tif", pixels)
    show_bands(image, 5, 3, 2)

    assert found(run("detect", IMAGE=image, MODEL=model, OUTPUT=out)["OUTPUT"]) == places(CONFIDENT)


def test_a_false_colour_view_does_not_override_colour_tags(tmp_path):
    image = write_scene(tmp_path / "naip.tif", np.zeros((4, 8, 8), np.uint8))
    show_bands(image, 4, 1, 2)
    assert Image(image).bands_for(RGB) == []
    show_bands(image, 3, 2, 1)
    assert Image(image).bands_for(RGB) == [3, 2, 1]
    assert Image(image).bands_for([*RGB, "nir"]) == []


@pytest.mark.parametrize("own_crs", [None, "EPSG:32633"])
def test_a_crs_assigned_only_in_qgis_is_used(tmp_path, model, out, own_crs):
    image = write_scene(tmp_path / "scene.tif", crs=own_crs)
    image.setCrs(QgsCoordinateReferenceSystem(CRS))
    outputs = run("detect", IMAGE=image, MODEL=model, AREA=polygons([("a", TOP_LEFT)]), OUTPUT=out)

    layer = QgsVectorLayer(outputs["OUTPUT"])
    assert layer.crs().authid() == CRS
    assert found(layer) == places(SQUARES[:2])
    assert next(layer.getFeatures())["area_m2"] == pytest.approx(25, rel=0.01)


def test_boxes_line_up_with_an_image_that_has_no_georeferencing(tmp_path, model, out):
    image = write_scene(tmp_path / "photo.tif", crs=None, pixel=None)
    layer = QgsVectorLayer(
        run("detect", IMAGE=image, MODEL=model, EXTENT="0,100,-100,0", OUTPUT=out)["OUTPUT"]
    )

    centres = [row.geometry().centroid().asPoint() for row in layer.getFeatures()]
    assert sorted(image.dataProvider().sample(centre, 1)[0] for centre in centres) == [230, 255]


def test_the_copied_command_gives_the_same_result(tmp_path, model):
    folder = tmp_path / "it's $HOME; a `folder`"
    folder.mkdir()
    image, out = write_scene(folder / "scene.tif"), folder / "out.gpkg"
    area = polygons([("a", TOP_LEFT), ("b", BOTTOM)])
    parameters = {"IMAGE": image, "MODEL": model, "AREA": area, "MIN_SCORE": 0.6}
    line = run("detect", **parameters, OUTPUT=str(out), COMMAND_FOLDER=str(folder))["COMMAND"]
    assert shlex.split(line)[:2] == ["rs-detector", "detect"]
    assert not out.exists()

    path = f"{Path(os.environ['RS_DETECTOR_PYTHON']).parent}:{os.environ['PATH']}"
    subprocess.run(["sh", "-c", line], check=True, env={**child_environment(), "PATH": path})
    from_qgis = found(run("detect", **parameters, OUTPUT=str(tmp_path / "qgis.gpkg"))["OUTPUT"])
    assert found(results.uri(out, "detections")) == from_qgis == places([*SQUARES[:2], *SQUARES[4:]])
