"""The zip, installed in the real QGIS desktop."""

import json
from xml.etree import ElementTree

import pytest
from osgeo import gdal
from qgis.core import QgsRectangle

from tests.plugin.desktop import play
from tests.plugin.scenes import backend_processes


def assert_on_the_trees(boxes_px, demo_plot):
    """A loose bound that any working model passes: a flipped or shifted layer matches next to nothing."""
    sides = ("xmin", "ymin", "xmax", "ymax")
    tags = ElementTree.parse(demo_plot.with_suffix(".xml")).iter("bndbox")
    crowns = [QgsRectangle(*(float(tag.findtext(side)) for side in sides)) for tag in tags]

    def matches(box, crown):
        shared = box.intersect(crown).area()
        return box.intersects(crown) and shared >= 0.4 * (box.area() + crown.area() - shared)

    hits = sum(any(matches(QgsRectangle(*box), crown) for crown in crowns) for box in boxes_px)
    assert hits >= max(15, 0.4 * len(boxes_px))


def test_two_clicks_put_boxes_on_the_trees(plugin_zip, demo_plot, tmp_path):
    result = play("first_detection", tmp_path, plugin_zip, raster=demo_plot)

    assert result["offer"] is None
    assert result["menu"][0] == "Detect objects"
    assert result["is_drawn"]
    assert_on_the_trees(result["boxes_px"], demo_plot)


@pytest.mark.slow
def test_the_real_backend_installs_into_an_empty_profile_in_chinese(plugin_zip, demo_plot, tmp_path):
    home = tmp_path / "Zoë 的 home"
    result = play(
        "first_detection", home, plugin_zip, "zh_CN", own_python=False, raster=demo_plot, action="检测目标"
    )

    assert "MB" in result["offer"]
    assert result["trial"].startswith("已就绪")
    assert_on_the_trees(result["boxes_px"], demo_plot)
    (packages,) = home.glob("profiles/default/rs_detector/backend/env/lib/*/site-packages")
    assert (packages / "onnxruntime").is_dir()
    assert not (packages / "torch").exists()


@pytest.mark.slow
def test_unloading_the_plugin_and_closing_qgis_leave_no_process(plugin_zip, model, tmp_path):
    result = play("leaving", tmp_path, plugin_zip, model=model)

    assert result == {
        "running": 1,
        "after_unloading": 0,
        "left_in_window": [],
        "has_provider": False,
        "running_again": 1,
    }
    assert not backend_processes(tmp_path)


@pytest.mark.slow
def test_the_loop_makes_a_better_model_on_real_imagery(plugin_zip, shared_data, tmp_path):
    """Banepa: imagery from HOT and OpenAerialMap, buildings from OpenStreetMap contributors."""
    raster = tmp_path / "banepa.tif"
    mosaic = gdal.BuildVRT("", sorted(map(str, (shared_data / "buildings" / "tiles").glob("*.tif"))))
    gdal.Translate(str(raster), mosaic, srcWin=[0, 3072, 3072, 1024])  # tree-crowns never learned this strip.
    labels = shared_data / "buildings" / "buildings.geojson"
    result = play(
        "loop",
        tmp_path,
        plugin_zip,
        raster=raster,
        labels=labels,
        class_name="building",
        cells=6,
        cell_m=65,
        steps=150,
    )
    print(json.dumps(result, indent=1))

    training = result["training"]
    assert training["filled"] == ["banepa: review", "class", "banepa: checked"]
    assert "building: " in training["check"]
    assert training["losses"] > 1
    assert training["new"]["found"] > training["old"]["found"]
    assert result["new"]["f1"] > max(result["old"]["f1"] + 0.1, 0.2)
    assert sum(result["count"]["zones"]) == result["count"]["centres"] > result["new"]["found"]


@pytest.mark.slow
def test_every_form_opens_unclipped_and_batch_mode_runs(plugin_zip, model, tmp_path):
    assert play("toolbox", tmp_path, plugin_zip, model=model) == {"clipped": [], "batch": [4, 3]}
