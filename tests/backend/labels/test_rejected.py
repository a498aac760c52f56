import shutil
from pathlib import Path

import numpy as np
import pytest
import shapely

from backend.labels.check import check_labels
from backend.labels.label_files import read_without_image
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import BOXES, boxes, lay_out, voc, write_image, write_layer, write_text
from tests.backend.labels.recorder import Recorder


def assert_second_is_rejected(labelset):
    (scene,) = labelset.scenes
    np.testing.assert_allclose(shapely.bounds(scene.shapes), BOXES[:1], atol=0.01)
    np.testing.assert_allclose(shapely.bounds(scene.counter_examples), BOXES[1:], atol=0.01)


@pytest.mark.parametrize("name", ["l.gpkg", "l.geojson", "l.shp"])
@pytest.mark.parametrize("field", ["decision", "DECISION", "status"])
def test_a_rejected_row_is_a_counter_example(tmp_path, name, field):
    labels = write_layer(tmp_path / name, boxes(BOXES), **{field: ["accepted", " Rejected"]})
    labelset = load_pairs([write_image(tmp_path / "a.tif")], [labels])
    assert_second_is_rejected(labelset)
    check_labels(labelset, recorder := Recorder())
    assert "1 rejected" in recorder.lines[0]
    assert len(read_without_image(str(labels)).labels.names) == 1


def test_a_rejected_row_of_a_table_is_a_counter_example(tmp_path):
    text = "xmin,ymin,xmax,ymax,Decision\n10,20,30,50,added\n100.5,40,140,60.25,REJECTED\n"
    labels = write_text(tmp_path / "l.csv", text)
    assert_second_is_rejected(load_pairs([write_image(tmp_path / "a.tif")], [labels]))


@pytest.mark.parametrize("status", ["replaced", "excluded"])
def test_a_candidate_that_the_review_put_aside_is_neither(tmp_path, status):
    labels = write_layer(tmp_path / "l.gpkg", boxes(BOXES), status=["detected", status], score=[0.5, 0.5])
    (scene,) = load_pairs([write_image(tmp_path / "a.tif")], [labels]).scenes
    assert (len(scene.shapes), len(scene.counter_examples)) == (1, 0)


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("a.xml", voc().replace("<name>oak", "<decision>rejected</decision><name>oak")),
        (
            "a.json",
            {
                "images": [{"id": 1, "file_name": "a.png"}],
                "categories": [{"id": 1, "name": "a"}],
                "annotations": [
                    {
                        "image_id": 1,
                        "category_id": 1,
                        "bbox": [a, b, c - a, d - b],
                        "attributes": {"Decision": decision},
                    }
                    for (a, b, c, d), decision in zip(BOXES, ["added", "rejected"], strict=True)
                ],
            },
        ),
    ],
)
def test_a_rejected_object_of_a_labelling_tool_is_a_counter_example(tmp_path, name, labels):
    assert_second_is_rejected(load_data(lay_out(tmp_path, {"a.png": None, name: labels})))


@pytest.mark.parametrize(
    "route", ["box.gpkg", "box.gpkg|layername=detections", "box.zip|layername=detections"]
)
def test_a_stored_results_rejected_detections_are_not_labels(tmp_path, route):
    for name in ("box.gpkg", "scene.tif"):
        shutil.copy(Path(__file__).parents[2] / "stored_results/format-1" / name, tmp_path)
    shutil.make_archive(tmp_path / "box", "zip", tmp_path, "box.gpkg")
    image = [tmp_path / "scene.tif"]
    (scene,) = load_pairs(image, [tmp_path / route]).scenes
    (review,) = load_pairs(image, [tmp_path / "box.gpkg|layername=review"]).scenes
    assert len(scene.shapes) and len(review.counter_examples)
    assert not shapely.contains(scene.shapes[:, None], shapely.centroid(review.counter_examples)).any()
