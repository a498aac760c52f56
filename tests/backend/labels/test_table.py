"""CSV files as people save them."""

import numpy as np
import pytest
import shapely

from backend.errors import RSDetectorError
from backend.labels.load import load_pairs
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    assert_labels,
    reasons,
    to_map,
    write_image,
    write_text,
)

POINTS = [(21, 30.5), (150, 80)]
CLEAN = "x,y,class\n500010.5,6649984.75,épicéa\n500075,6649960,oak tree\n"


def load(image, text, name="a.csv", suffix="", encoding="utf-8"):
    return load_pairs([image], [f"{write_text(image.with_name(name), text, encoding)}{suffix}"])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("0.5", "\N{FULLWIDTH DIGIT ZERO}\N{FULLWIDTH FULL STOP}5"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Tree survey, north plot\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("x,y,class", "Easting (m),NORTHING (m),Class"),
        CLEAN.replace("\n5000", "\nx,y,class\n5000"),
        'class,y,x\n"épicéa","6,649,984.75","500,010.5"\n"oak tree","6,649,960","500,075"\n',
        "x;y;class\n500.010,5;6 649 984,75;épicéa\n500075;6.649.960;oak tree\n",
        "wkt;class\nPOINT Z (500010.5 6649984.75 3);épicéa\nPOINT (500075 6649960);oak tree",
        "x,y,class\n21,30.5,épicéa\n150,80,oak tree",
        "row,col,class\n30.5,21,épicéa\n80,150,oak tree",
    ],
)
def test_a_table_gives_the_same_points_however_it_was_saved(image, text):
    labelset = load(image, text, "POINTS.CSV")
    assert_labels(labelset.scenes[0], np.tile(POINTS, 2))
    assert (labelset.geometry, labelset.dropped) == ("point", ())


@pytest.mark.parametrize(
    ("header", "crs", "suffix"),
    [
        ("Longitude,Latitude", "EPSG:4326", ""),
        ("x,y", "EPSG:4326", ""),
        ("x,y", "EPSG:3857", "|crs=EPSG:3857"),
    ],
)
def test_coordinates_in_another_crs(image, header, crs, suffix):
    rows = [f"{point.x},{point.y}" for point in to_map(shapely.points(POINTS), crs)]
    scene = load(image, "\n".join([header, *rows]), suffix=suffix).scenes[0]
    assert_labels(scene, np.tile(POINTS, 2), ["object"] * 2)


def test_degrees_from_elsewhere_do_not_pass_for_pixels(image):
    with pytest.raises(RSDetectorError, match="None of the 2 labels"):
        load(image, "x,y\n85.51,27.63\n85.52,27.64\n")


def test_one_table_of_pixel_boxes_serves_the_images_that_it_names(image):
    other = write_image(image.with_name("other.tif"))
    rows = [
        f"{file},{','.join(map(str, box))},{name}"
        for file, box, name in zip(["C:\\data\\plot.tif", "other.tif"], BOXES, NAMES, strict=True)
    ]
    table = write_text(image.with_name("a.csv"), "\n".join(["image_path,xmin,ymin,xmax,ymax,label", *rows]))
    labelset = load_pairs([image, other], [table])
    for n, scene in enumerate(labelset.scenes):
        assert_labels(scene, [BOXES[n]], [NAMES[n]])
    assert labelset.dropped == ()


def test_a_row_without_numbers_is_reported_by_its_line(image):
    labelset = load(image, CLEAN + "\nn/a,,fir\n")
    assert reasons(labelset) == {"line 5": "no geometry, or coordinates that are not numbers"}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("500010,6649984\n", {}, "no header row"),
        ("x,y\n500010,5,6649984,75\n", {}, "line 2.*decimal commas"),
        ('x,y,class\n500010,6649984,"fir\n500011,6649985,oak\n', {}, "cannot be read"),
        (CLEAN, {"encoding": "cp1252"}, "not UTF-8"),
        (CLEAN, {"suffix": "|crs=UTM"}, "not a known CRS"),
        ("x,y\n", {}, "holds no labels"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(image, text, options, cause):
    with pytest.raises(RSDetectorError, match=f"a.csv.*{cause}"):
        load(image, text, **options)
