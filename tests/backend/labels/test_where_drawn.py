"""Labels land where they were drawn: on turned photos, and as turned boxes."""

import numpy as np
import pytest
import shapely
from PIL import ExifTags, Image, ImageOps
from shapely import affinity

from backend.errors import RSDetectorError
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import assert_labels, lay_out, voc, write_text

STORED_BOX = (10, 20, 30, 50)
TURNED = affinity.rotate(shapely.box(60, 45, 140, 55), 30)


def write_turned_photo(path, tag):
    """Returns the size of the photo, and the bounds of its one object, as a labelling tool shows them."""
    photo, exif = Image.new("L", (200, 100)), Image.Exif()
    photo.paste(255, STORED_BOX)
    exif[ExifTags.Base.Orientation] = tag
    photo.save(path, exif=exif, quality=95)
    with Image.open(path) as saved:
        shown = ImageOps.exif_transpose(saved)
    return shown.size, shown.point(lambda value: value > 128).getbbox()


@pytest.mark.parametrize("tag", range(1, 9))
@pytest.mark.parametrize("suffix", [".xml", ".txt"])
def test_labels_follow_exif_orientation(tmp_path, tag, suffix):
    (w, h), (a, b, c, d) = write_turned_photo(tmp_path / "a.jpg", tag)
    yolo = f"0 {(a + c) / 2 / w} {(b + d) / 2 / h} {(c - a) / w} {(d - b) / h}"
    write_text(tmp_path / f"a{suffix}", yolo if suffix == ".txt" else voc([(a, b, c, d)], ["0"], (w, h)))
    assert_labels(load_data(tmp_path).scenes[0], [STORED_BOX], ["0"])


@pytest.mark.parametrize("size", [(200, 100), (0, 0)])
def test_a_tool_that_ignored_exif_is_recognised(tmp_path, size):
    write_turned_photo(tmp_path / "a.jpg", 6)
    write_text(tmp_path / "a.xml", voc([(150, 20, 190, 50)], ["a"], size))
    assert_labels(load_data(tmp_path).scenes[0], [(150, 20, 190, 50)], ["a"])


CORNER = TURNED.exterior.coords[3]
TURNED_FILES = {
    "coco.json": {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [
            {
                "image_id": 1,
                "category_id": 1,
                "bbox": [60, 45, 80, 10],
                "segmentation": [],
                "attributes": {"rotation": 30},
            }
        ],
    },
    "voc.xml": voc([(60, 45, 140, 55)], ["a"]).replace(
        "</object>",
        "<attributes><attribute><name>rotation</name><value>30.0</value></attribute></attributes></object>",
    ),
    "cvat.xml": '<annotations><image name="a.png">'
    '<box xtl="60" ytl="45" xbr="140" ybr="55" rotation="30"/></image></annotations>',
    "studio.json": [
        {
            "image": "a.png",
            "label": [
                {
                    "x": CORNER[0] / 2,
                    "y": CORNER[1],
                    "width": 40,
                    "height": 10,
                    "rotation": 30,
                    "original_width": 200,
                    "original_height": 100,
                }
            ],
        }
    ],
    "degrees.txt": "0 0.5 0.5 0.4 0.1 30",
    "radians.txt": f"0 0.5 0.5 0.4 0.1 {np.radians(-150)}",
}


@pytest.mark.parametrize("name", TURNED_FILES)
def test_a_turned_box_is_read_as_it_was_drawn(tmp_path, name):
    lay_out(tmp_path, {"a.png": None, name: TURNED_FILES[name]})
    labelset = load_pairs([tmp_path / "a.png"], [tmp_path / name])
    assert labelset.geometry == "oriented"
    assert shapely.hausdorff_distance(labelset.scenes[0].shapes[0], TURNED) < 1e-6


def test_a_sixth_number_that_may_be_a_score_or_an_angle_is_asked_about(tmp_path):
    lay_out(tmp_path, {"a.png": None, "a.txt": f"0 0.5 0.5 0.4 0.1 {np.radians(30)}"})
    with pytest.raises(RSDetectorError, match="a score or an angle"):
        load_data(tmp_path)
    assert_labels(load_data(tmp_path, geometry="box").scenes[0], [(60, 45, 140, 55)], ["0"])
    assert_labels(load_data(tmp_path, geometry="oriented").scenes[0], [TURNED.bounds], ["0"])
    lay_out(tmp_path, {"b.png": None, "b.txt": "0 0.5 0.5 0.4 0.1 1.5"})
    assert_labels(load_data(tmp_path).scenes[0], [TURNED.bounds], ["0"])


@pytest.mark.parametrize(
    ("ending", "description"),
    [
        ("0.48 0.47 2 0.52 0.5 1 0 0 0", ""),
        ("0.48 0.47 2 0.52 0.5 2", ""),
        ("0.48 0.47 0.52 0.5", "kpt_shape: [2, 2]"),
        ("1", ""),
    ],
)
def test_keypoints_and_track_numbers_leave_the_box(tmp_path, ending, description):
    yaml = f"train: .\nnames: [a]\n{description}"
    lay_out(tmp_path, {"a.png": None, "a.txt": f"0 0.5 0.5 0.1 0.1 {ending}", "data.yaml": yaml})
    assert_labels(load_data(tmp_path).scenes[0], [(90, 45, 110, 55)], ["a"])


def test_keypoints_that_may_be_an_outline_are_asked_about(tmp_path):
    with pytest.raises(RSDetectorError, match="keypoints, or outlines"):
        load_data(lay_out(tmp_path, {"a.png": None, "a.txt": "0 0.5 0.5 0.1 0.1 0.48 0.47 0.52 0.5"}))
