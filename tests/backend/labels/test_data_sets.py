"""VOC, YOLO, DOTA and COCO data sets."""

import json
import shutil

import numpy as np
import pytest

from backend.errors import RSDetectorError
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    YOLO,
    assert_labels,
    boxes,
    reasons,
    voc,
    write_image,
    write_layer,
    write_photo,
    write_text,
)

DOTA = (
    "imagesource:GoogleEarth\ngsd:null\n"
    "10 20 30 20 30 50 10 50 épicéa 0\n100.5 40 140 40 140 60.25 100.5 60.25 oak tree 1\n"
)
SAVED_AS = {
    "clean": lambda text: text,
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "decimal commas": lambda text: text.replace(".", ","),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    ("file", "text", "geometry"),
    [
        ("set/images/A.XML", voc(), "box"),
        ("set/labels/a.TXT", YOLO, "box"),
        ("set/labelTxt/a.txt", DOTA, "oriented"),
    ],
    ids=["voc", "yolo", "dota"],
)
def test_a_folder_gives_the_same_labels_however_they_were_saved(tmp_path, file, text, geometry, saved_as):
    write_photo(tmp_path / "set/images/a.PNG")
    write_text(tmp_path / "set/images/._a.PNG", "a resource fork")
    write_text(tmp_path / "set/classes.txt", SAVED_AS[saved_as]("\n".join(NAMES)))
    write_text(tmp_path / file, SAVED_AS[saved_as](text))
    labelset = load_data(tmp_path / "set")
    assert_labels(labelset.scenes[0])
    assert (labelset.geometry, labelset.dropped, labelset.notes) == (geometry, (), ())
    assert labelset.scenes[0].difficult.tolist() == [False, geometry == "oriented"]
    assert labelset.scenes[0].area is None


@pytest.mark.parametrize("separator", ["\t", ",", ", ", ";"])
def test_yolo_with_another_separator(image, separator):
    labels = write_text(image.with_suffix(".txt"), YOLO.replace(" ", separator))
    assert_labels(load_pairs([image], [labels]).scenes[0], names=["0", "1"])


def test_oriented_yolo_and_voc_agree(image):
    yolo = write_text(image.with_suffix(".txt"), "0 0.25 0.3 0.35 0.5 0.3 0.6 0.2 0.4")
    sides = f"<cx>55</cx><cy>45</cy><w>{800**0.5}</w><h>{200**0.5}</h><angle>{np.pi / 4}</angle>"
    xml = f"<annotation><object><name>0</name><robndbox>{sides}</robndbox></object></annotation>"
    for labels in (yolo, write_text(image.with_suffix(".xml"), xml)):
        labelset = load_pairs([image], [labels])
        rows = labelset.scenes[0].objects(labelset.geometry, labelset.classes).xywha
        np.testing.assert_allclose(rows, [[55, 45, 800**0.5, 200**0.5, np.pi / 4]], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("plot.txt", "0 20 35 20 30", "line 1, holds 35, but YOLO coordinates are fractions"),
        ("plot.txt", "\n0 0.5 0.5", "line 2, is neither YOLO"),
        ("plot.txt", "2 0.5 0.5 0.1 0.1", "uses class 2"),
        ("plot.xml", voc()[:-20], "not readable XML"),
        ("plot.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>', "not readable XML"),
        ("plot.xml", "<annotations/>", "not Pascal VOC"),
    ],
)
def test_a_broken_label_file_is_refused_with_the_cause(image, name, text, cause):
    write_text(image.with_name("classes.txt"), "a\nb\n")
    write_text(image.with_name(name), text)
    with pytest.raises(RSDetectorError, match=f"{name}.*{cause}"):
        load_data(image.parent)


def test_a_folder_says_what_it_assumed(image):
    write_text(image.with_suffix(".xml"), voc())
    write_image(image.with_name("resized.tif"))
    write_text(image.with_name("resized.xml"), voc(size=(400, 200)))
    write_image(image.with_name("bare.tif"))
    write_text(image.with_name("renamed.xml"), voc())
    write_image(image.with_name("missed.tif"))
    write_text(image.with_name("missed.xml"), voc([(500, 500, 510, 510)], ["fir"]))
    labelset = load_data(image.parent)
    assert [(scene.name, len(scene.shapes)) for scene in labelset.scenes] == [
        ("bare.tif", 0),
        ("plot.tif", 2),
    ]
    notes = "\n".join(labelset.notes)
    for words in ("count as background: 1", "(renamed.xml)", "400 x 200 px", "missed.tif is left out"):
        assert words in notes


def test_an_area_file_beside_an_image_limits_it(image):
    write_layer(image.with_suffix(".geojson"), boxes(BOXES))
    write_layer(image.with_suffix(".area.gpkg"), boxes([(0, 0, 50, 100)]))
    labelset = load_data(image.parent)
    assert labelset.scenes[0].area.area == pytest.approx(5000)
    assert reasons(labelset) == {"feature 2": "outside the labelled area"}


@pytest.mark.parametrize(
    "description",
    [
        "train: train/images\nval: valid/images\nnames: [no, oak]",
        "train: ../train/images\nval: ../valid/images\nnames:\n  1: oak\n  0: no\n",
        "\ufeffpath: /elsewhere/set\r\ntrain: [train\\images]\r\nval: val.txt\r\ntest:\r\nnames: [no, oak]",
    ],
)
def test_a_yaml_names_the_classes_and_the_validation_images(tmp_path, description):
    for part in ("train", "valid"):
        write_photo(tmp_path / f"set/{part}/images/{part}.png")
        write_text(tmp_path / f"set/{part}/labels/{part}.txt", YOLO)
    write_text(tmp_path / "set/val.txt", "./valid/images/valid.png\n\n")
    write_text(tmp_path / "set/data.yaml", description)
    labelset = load_data(tmp_path / "set/data.yaml")
    assert [scene.name for scene in labelset.scenes] == ["train.png"]
    assert [scene.name for scene in labelset.scenes_to_score] == ["valid.png"]
    assert_labels(labelset.validation[0], names=["no", "oak"])


def test_training_images_are_not_a_validation_set(tmp_path):
    write_photo(tmp_path / "images/a.png")
    write_text(tmp_path / "labels/a.txt", YOLO)
    labelset = load_data(write_text(tmp_path / "data.yaml", "train: images\nval: images\nnames: [a, b]"))
    assert (len(labelset.scenes), labelset.validation) == (1, ())


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("train: nowhere\nnames: [a]", "nowhere, which does not exist"),
        ("train: .\nnames: {0: a, 2: b}", "no usable `names`"),
        ("train: [", "not valid YAML"),
    ],
)
def test_a_broken_yaml_is_refused(tmp_path, description, cause):
    with pytest.raises(RSDetectorError, match=cause):
        load_data(write_text(tmp_path / "data.yaml", description))


def coco():
    return {
        "images": [{"id": 7, "file_name": "old\\place\\a.png"}, {"id": 8, "file_name": "b.png"}],
        "categories": [{"id": 9, "name": NAMES[0]}, {"id": 0, "name": "unused"}, {"id": 2, "name": NAMES[1]}],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 9, "segmentation": [[10, 20, 30, 20, 30, 50]]},
            {"id": 2, "image_id": "7", "category_id": 2, "bbox": [100.5, 40, 39.5, 20.25], "iscrowd": 1},
            {"id": 3, "image_id": 99, "category_id": 2, "bbox": [1, 1, 5, 5]},
            {"id": 4, "image_id": 7, "category_id": 99, "bbox": [1, 1, 5, 5]},
            {"id": 5, "image_id": 7, "category_id": 2, "bbox": [1, None, 5, 5]},
        ],
    }


def test_coco(tmp_path):
    for name in ("a.png", "B.PNG"):
        write_photo(tmp_path / "val2017" / name)
    path = write_text(tmp_path / "annotations/instances_val2017.json", json.dumps(coco()), "utf-8-sig")
    labelset = load_data(path)
    assert_labels(labelset.scenes[0])
    assert labelset.classes == NAMES
    assert labelset.scenes[0].difficult.tolist() == [False, True]
    assert len(labelset.scenes[1].shapes) == 0
    assert reasons(labelset) == {
        "annotation 3": "its image is not listed",
        "annotation 4": "its category is not listed",
        "annotation 5": "no geometry, or coordinates that are not numbers",
    }
    shutil.rmtree(tmp_path / "val2017")
    with pytest.raises(RSDetectorError, match=r"lists the image .*a\.png"):
        load_data(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"images": [], "annotations": []}', "'categories' is missing"),
        ("[]", "COCO"),
    ],
)
def test_other_json_is_refused(tmp_path, text, cause):
    with pytest.raises(RSDetectorError, match=cause):
        load_data(write_text(tmp_path / "a.json", text))


def test_a_folder_with_a_coco_file_in_each_part(tmp_path):
    for part in ("train", "valid"):
        write_text(tmp_path / part / "_annotations.coco.json", json.dumps(coco()))
        for name in ("a.png", "b.png"):
            write_photo(tmp_path / part / name)
    labelset = load_data(tmp_path)
    assert "valid" in labelset.validation[0].surface.sources[0]
    assert_labels(labelset.validation[0])


def test_a_rasters_metadata_is_not_taken_for_its_labels(image):
    write_text(image.with_suffix(".xml"), "<metadata/>")
    write_layer(image.with_suffix(".gpkg"), boxes(BOXES), label=NAMES)
    assert_labels(load_data(image.parent).scenes[0])


def test_a_folder_with_nothing_to_learn_is_refused(image):
    with pytest.raises(RSDetectorError, match="holds no labels"):
        load_data(image.parent)
    image.unlink()
    with pytest.raises(RSDetectorError, match="holds no images"):
        load_data(image.parent)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "geometry", "classes", "train", "val", "dropped"),
    [
        ("tree_crowns", "box", 1, 1067, 0, 0),
        ("urban_trees", "point", 1, 19_809 - 18, 2070, 18),
        ("nwpu", "box", 10, 2790, 557, 0),
        ("ships", "oriented", 1, 1022, 370, 0),
        ("dota_sample", "oriented", 2, 64, 0, 0),
    ],
)
def test_real_data_sets_load_as_they_are(data_dir, folder, geometry, classes, train, val, dropped):
    labelset = load_data(data_dir / folder)
    counts = [sum(len(scene.shapes) for scene in part) for part in (labelset.scenes, labelset.validation)]
    assert (labelset.geometry, len(labelset.classes)) == (geometry, classes)
    assert (*counts, len(labelset.dropped)) == (train, val, dropped)


def test_a_path_through_a_parent_folder_reads_the_same_and_leaves_no_file_over(tmp_path):
    write_image(tmp_path / "set" / "a.tif")
    write_text(tmp_path / "set" / "a.txt", YOLO)
    (tmp_path / "work").mkdir()
    plain, roundabout = load_data(tmp_path / "set"), load_data(tmp_path / "work" / ".." / "set")
    assert len(roundabout.scenes[0].shapes) == 2
    assert roundabout.notes == plain.notes
