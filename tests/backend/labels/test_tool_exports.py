"""Folders as labelling tools export them. Each holds the same two boxes, on the first image listed."""

import json
import shutil

import numpy as np
import pytest
import shapely

from backend.errors import RSDetectorError
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    YOLO,
    assert_labels,
    boxes,
    lay_out,
    voc,
    write_image,
    write_layer,
)

ROWS = list(zip(BOXES, NAMES, strict=True))
CLASSES = "\n".join(NAMES)
YAML_NAMES = f"names: [{', '.join(NAMES)}]\n"
DOTA = "".join(f"{a} {b} {c} {b} {c} {d} {a} {d} {name} 0\n" for (a, b, c, d), name in ROWS)
KITTI = "".join(f"{n} 0.00 0 0 {a} {b} {c} {d} 0 0 0 0 0 0 0\n" for n, (a, b, c, d) in enumerate(BOXES, 1))
ARCGIS = {"Classes": [{"Value": n, "Name": name} for n, name in enumerate(NAMES, 1)]}


def coco(*images):
    return {
        "images": [
            {"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(images)
        ],
        "categories": [{"id": n, "name": name} for n, name in enumerate(NAMES)],
        "annotations": [
            {"image_id": image, "category_id": n, "bbox": [a, b, c - a, d - b]}
            for image in range(len(images))
            for n, (a, b, c, d) in enumerate(BOXES)
        ],
    }


def cvat(subset="default"):
    shapes = "".join(
        f'<box label="{name}" xtl="{a}" ytl="{b}" xbr="{c}" ybr="{d}"/>' for (a, b, c, d), name in ROWS
    )
    image = f'<image name="a.png" subset="{subset}" width="200" height="100">{shapes}</image>'
    return f"<annotations>{image}</annotations>"


def table(header, row):
    return "\n".join([*filter(None, [header]), *(row.format(*bounds, name=name) for bounds, name in ROWS)])


def regions():
    return [
        {"x": a / 2, "y": b, "width": (c - a) / 2, "height": d - b, "rectanglelabels": [name]}
        for (a, b, c, d), name in ROWS
    ]


LABELME = {
    "imagePath": "..\\old\\a.png",
    "shapes": [{"label": name, "shape_type": "rectangle", "points": [b[2:], b[:2]]} for b, name in ROWS],
}
CREATEML = [
    {
        "image": "a.png",
        "annotations": [
            {
                "label": name,
                "coordinates": {"x": (a + c) / 2, "y": (b + d) / 2, "width": c - a, "height": d - b},
            }
            for (a, b, c, d), name in ROWS
        ],
    }
]
UPLOAD = "/data/upload/3/0c5e91af-a.png"
LABEL_STUDIO = [
    {"data": {"image": UPLOAD}, "annotations": [{"result": [{"value": region} for region in regions()]}]},
    {"data": {"image": "/data/upload/3/unfinished.png"}, "annotations": [{"was_cancelled": True}]},
]
SPACENET = table(
    "ImageId,BuildingId,PolygonWKT_Pix,class",
    'AOI_2_Vegas_img7,1,"POLYGON (({0} {1} 0,{2} {1} 0,{2} {3} 0,{0} {1} 0))",{name}',
)

EXPORTS = {
    "CVAT COCO": {"images/default/a.png": None, "annotations/instances_default.json": coco("a.png")},
    "CVAT XML": {"images/default/a.png": None, "annotations.xml": cvat()},
    "CVAT Darknet": {
        "obj_train_data/a.png": None,
        "obj_train_data/a.txt": YOLO,
        "obj.names": CLASSES,
        "train.txt": "data/obj_train_data/a.png",
    },
    "CVAT Ultralytics": {
        "images/Train/a.png": None,
        "labels/Train/a.txt": YOLO,
        "Train.txt": "data/images/Train/a.png",
        "data.yaml": YAML_NAMES + "path: .\nTrain: Train.txt",
    },
    "VOC with masks": {
        "JPEGImages/a.png": None,
        "Annotations/a.xml": voc(),
        "ImageSets/Main/default.txt": "a",
        **dict.fromkeys(["SegmentationClass/a.png", "drawn/a.png", "drawn/b.png", "masks/7.png"]),
    },
    "a mask beside its image": {"a.tif": None, "a.png": None, "a_mask.png": None, "a.xml": voc()},
    "COCO": {
        "val2017/a.png": None,
        "annotations/instances_val2017.json": coco("a.png"),
        "annotations/instances_train2017.json": coco("not downloaded.png"),
        "annotations/person_keypoints_val2017.json": coco("a.png"),
    },
    "Label Studio COCO": {"images/0c5e91af-a.png": None, "result.json": coco("../../media" + UPLOAD)},
    "Label Studio YOLO": {
        "images/a.png": None,
        "labels/0c5e91af-a.txt": YOLO,
        "classes.txt": CLASSES,
        "notes.json": {"categories": []},
    },
    "Label Studio JSON": {"photos/a.png": None, "project-3.json": LABEL_STUDIO},
    "Label Studio JSON-MIN": {"a.png": None, "min.json": [{"image": UPLOAD, "label": regions()}]},
    "Roboflow Darknet": {"train/a.png": None, "train/a.txt": YOLO, "train/_darknet.labels": CLASSES},
    "Roboflow TensorFlow": {
        "train/a.png": None,
        "README.roboflow.txt": "An export",
        "train/_annotations.csv": table(
            "filename,width,height,class,xmin,ymin,xmax,ymax", "a.png,200,100,{name},{},{},{},{}"
        ),
    },
    "Roboflow RetinaNet": {
        "train/a.png": None,
        "train/_annotations.csv": table("", "a.png,{},{},{},{},{name}"),
    },
    "moved YOLO": {
        "set/train/images/a.png": None,
        "set/train/labels/a.txt": YOLO,
        "set/trees.yaml": YAML_NAMES + "train: C:\\Users\\me\\set-2\\train\\images",
    },
    "LabelMe": {"a.png": None, "a.json": LABELME},
    "CreateML": {"a.png": None, "a.json": {"camera": "metadata"}, "_annotations.createml.json": CREATEML},
    "DeepForest": {
        "a.png": None,
        "b.png": None,
        "trees.csv": table("image_path,xmin,ymin,xmax,ymax,label", "/home/me/a.png,{},{},{},{},{name}"),
    },
    "ArcGIS KITTI": {
        "images/a.png": None,
        "labels/a.txt": KITTI,
        "esri_model_definition.emd": ARCGIS,
        "map.txt": "images\\a.png",
    },
    "KITTI": {
        "training/image_2/a.png": None,
        "training/calib/a.txt": "P0: 1 0 0",
        "training/label_2/a.txt": "".join(
            f"{name} 0.00 0 -1.5 {a} {b} {c} {d} 1 1 1 1 1 1 0\n" for (a, b, c, d), name in ROWS
        ),
    },
    "DOTA": {
        "train/images/part1/a.png": None,
        "train/labelTxt-v1.0/labelTxt/a.txt": DOTA.splitlines()[0],
        "train/labelTxt-v1.5/DOTA-v1.5_train/a.txt": DOTA,
        "train/labelTxt-v1.5/DOTA-v1.5_train_hbb/a.txt": "",
    },
    "SpaceNet": {
        "RGB-PanSharpen/RGB-PanSharpen_AOI_2_Vegas_img7.png": None,
        "MUL/MUL_AOI_2_Vegas_img7.png": None,
        "summaryData/solutions.csv": SPACENET,
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_loads_as_it_was_downloaded(tmp_path, tool):
    labelset = load_data(lay_out(tmp_path, EXPORTS[tool]))
    (scene,) = labelset.all_scenes
    assert_labels(scene)
    assert labelset.dropped == ()
    assert scene.surface.sources == (str(tmp_path / next(iter(EXPORTS[tool]))),)


@pytest.mark.parametrize("labels", [coco("x/a.png"), cvat(), LABELME, CREATEML, LABEL_STUDIO])
def test_a_tools_file_can_be_paired_with_its_image(tmp_path, labels):
    name = "l.xml" if isinstance(labels, str) else "l.json"
    lay_out(tmp_path, {"a.png": None, "b.png": None, "old/a.png": None, name: labels})
    assert_labels(load_pairs([tmp_path / "a.png"], [tmp_path / name]).scenes[0])
    with pytest.raises(RSDetectorError, match=r"a\.png.*b\.png"):
        load_pairs([tmp_path / "b.png"], [tmp_path / name])


def test_a_zipped_export_loads(tmp_path):
    lay_out(tmp_path / "job", EXPORTS["CVAT Ultralytics"])
    assert_labels(load_data(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "job")).scenes[0])


def test_spacenets_geojson_finds_its_colour_image(tmp_path):
    for product in ("PAN", "PS-RGB"):
        write_image(tmp_path / product / f"SN2_AOI_3_Paris_{product}_img10.tif")
    (tmp_path / "geojson_buildings").mkdir()
    write_layer(
        tmp_path / "geojson_buildings/SN2_AOI_3_Paris_geojson_buildings_img10.geojson",
        boxes(BOXES),
        label=NAMES,
    )
    (scene,) = load_data(tmp_path).scenes
    assert "PS-RGB" in scene.name
    assert_labels(scene)


@pytest.mark.parametrize(
    "labels",
    [
        {f"annotations/instances_{part}.json": coco("a.png") for part in ("Train", "Validation", "Test")},
        {
            "annotations.xml": cvat("Train").replace(
                "</annotations>", cvat("Validation").removeprefix("<annotations>")
            )
        },
        {f"labels/{part}/a.xml": voc() for part in ("Train", "Validation")},
    ],
)
def test_images_of_one_name_stay_in_their_parts(tmp_path, labels):
    images = dict.fromkeys(f"images/{part}/a.png" for part in ("Train", "Validation", "Test"))
    labelset = load_data(lay_out(tmp_path, images | labels))
    (train,), (validation,) = labelset.scenes, labelset.validation
    assert "Train" in train.surface.sources[0] and "Validation" in validation.surface.sources[0]
    assert_labels(validation)


def test_a_folder_of_empty_images_is_still_background(tmp_path):
    files = {"images/a.png": None, "labels/a.xml": voc(), "negatives/b.png": None, "predictions/c.txt": YOLO}
    labelset = load_data(lay_out(tmp_path, files | {"images/c.png": None}))
    assert [len(scene.shapes) for scene in labelset.scenes] == [2, 0, 0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"x/a.png": None, "y/a.png": None, "l.json": coco("a.png")}, r"may be .*x.a\.png or .*y.a\.png"),
        ({"a.png": None, "l.json": coco("2020/a.png", "2022/a.png")}, "names both 2020/a.png and 2022/a.png"),
        ({"a.png": None, "v1.json": coco("a.png"), "v2.json": coco("a.png")}, r"Both .*v1.* and .*v2"),
        ({"i/a.png": None, "x/a.xml": voc(), "y/a.xml": voc()}, "may be the labels of"),
        ({"a.png": None, "train.json": coco("a.png"), "val.json": "{"}, "val.json is not valid JSON"),
        ({"a.png": None, "a.xml": voc(size=(400, 200))}, "400 x 200 px, but a.png has 200 x 100"),
        (
            {"images/a.png": None, "data.yaml": YAML_NAMES + "train: images\nval: /x/val/images"},
            "does not exist",
        ),
    ],
)
def test_an_unclear_folder_is_refused_with_the_cause(tmp_path, files, cause):
    with pytest.raises(RSDetectorError, match=cause):
        load_data(lay_out(tmp_path, files))


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (["a.png", "b.png"], ["b.txt", "a.txt"], r"b\.txt belongs to .*b\.png"),
        (["a.png", "b.png"], ["a.txt"], "cannot serve 2 images"),
        (["a.png"], ["large.xml"], "made for an image of 400 x 200 px"),
    ],
)
def test_another_pictures_labels_are_refused(tmp_path, images, labels, cause):
    lay_out(
        tmp_path,
        {"a.png": None, "b.png": None, "a.txt": YOLO, "b.txt": YOLO, "large.xml": voc(size=(400, 200))},
    )
    with pytest.raises(RSDetectorError, match=cause):
        load_pairs([tmp_path / name for name in images], [tmp_path / name for name in labels])


def test_a_folder_of_label_files_serves_the_images_of_their_names(tmp_path):
    lay_out(tmp_path, {"a.png": None, "b.png": None, "out/b.txt": YOLO, "out/classes.txt": CLASSES})
    first, second = load_pairs(
        [tmp_path / "a.png", tmp_path / "b.png"], [tmp_path / "out"], infer_area=False
    ).scenes
    assert len(first.shapes) == 0
    assert_labels(second)


def test_labelmes_shapes(tmp_path):
    shapes = [
        {"label": "a", "shape_type": "circle", "points": [[50, 50], [56, 58]]},
        {"label": "a", "points": [[100, 10], [110, 10], [110, 20]], "group_id": 1},
        {"label": "a", "points": [[120, 10], [130, 10], [130, 30]], "group_id": 1},
        {"label": "a", "shape_type": "rectangle", "points": [[1, 1], [9, 9]], "flags": {"rejected": True}},
    ]
    (scene,) = load_data(lay_out(tmp_path, {"a.png": None, "a.json": json.dumps({"shapes": shapes})})).scenes
    np.testing.assert_allclose(shapely.bounds(scene.shapes), [(40, 40, 60, 60), (100, 10, 130, 30)])
    assert len(scene.counter_examples) == 1
