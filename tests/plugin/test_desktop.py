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
    assert result["menu"][:2] == ["Find by example", "Detect objects"]
    assert result["is_drawn"]
    assert_on_the_trees(result["boxes_px"], demo_plot)


def test_qgiss_vertex_tool_corrects_a_drawn_outline_with_no_model(plugin_zip, tmp_path):
    result = play("vertex_tool", tmp_path, plugin_zip)

    assert result["areas"] == pytest.approx([1600, 1200, 1500, 1200, 1500], rel=0.03)
    assert result["layers_left"] == result["layers_reopened"] == result["warnings"] == []
    assert not result["shows_old_side"]
    assert result["active"] == "scene"
    assert result["is_in_layer_menu"]


@pytest.mark.slow
def test_from_a_dragged_box_to_a_corrected_outline(plugin_zip, shared_data, tmp_path, monkeypatch):
    """With the real download. Banepa: imagery from HOT and OpenAerialMap, outlines from OpenStreetMap."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "no models"))
    result = play("outlining", tmp_path, plugin_zip, buildings=shared_data / "buildings", count=3)

    assert "156 MB" in result["offer"]
    assert result["outline_iou"] > max(result["box_iou"] + 0.1, 0.75)
    assert result["accepted_is_outline"]
    assert result["part_was_removed"] and result["part_was_added"] and result["vertex_has_moved"]
    assert result["reopened"] == result["corrected"]
    assert result["layer"] == {"names": ["0", "1", "2"], "is_styled": True, "is_drawn": True}
    assert result["layer_iou"] > 0.75
    assert not result["warnings"]


@pytest.mark.slow
def test_from_an_empty_profile_to_a_layer_of_a_new_class(plugin_zip, demo_plot, shared_data, tmp_path):
    """In Chinese, with the real installation. The imagery is NAIP's, labelled by Luke Borkowski."""
    home, scene = tmp_path / "Zoë 的 home", shared_data / "scenes" / "turbines"
    turbines = {"raster": scene.with_suffix(".tif"), "labels": scene.with_suffix(".gpkg")}
    result = play("first_day", home, plugin_zip, "zh_CN", own_python=False, plot=demo_plot, **turbines)
    search, detection = result["search"], result["detection"]

    assert "MB" in search["offer"]
    assert detection["trial"].startswith("已就绪")
    assert search["first_suggestions"] > 0
    assert search["classes"] == ["turbine"]
    assert search["f1"] > 0.7
    assert search["statuses"]["detected"] > 50
    assert search["decisions_after"] == search["decisions_before"]
    assert search["is_drawn"] and not search["warnings"]
    assert (home / "profiles/default/rs_detector/models/turbine.onnx").is_file()
    assert_on_the_trees(detection["boxes_px"], demo_plot)
    assert result["photo"] == {"widths": [60], "warnings": []}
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
    count = result["count"]
    assert sum(count["zones"]) == count["centres"] > result["new"]["found"]
    assert count["interval"] == sorted(count["interval"])
    assert count["interval"][1] == pytest.approx(count["truth"], rel=0.3)
    assert count["is_labelled"] and count["has_table"] and count["report_says"]


@pytest.mark.slow
def test_every_form_opens_unclipped_and_batch_mode_runs(plugin_zip, model, tmp_path):
    assert play("toolbox", tmp_path, plugin_zip, model=model) == {"clipped": [], "batch": [4, 3]}
