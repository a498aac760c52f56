"""CSV files as people save them."""

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

from backend.errors import RSDetectorError
from backend.geo.georef import parse_crs
from backend.geo.surface import open_surface
from backend.labels.label_files import read_detections, read_without_image
from backend.labels.load import load_pairs
from backend.results.spreadsheet import write_csv
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    assert_labels,
    boxes,
    reasons,
    to_map,
    write_image,
    write_layer,
    write_photo,
    write_text,
)
from tests.backend.rasters import NORTH_UP, UTM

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
        CLEAN.replace("oak tree", "oak\N{NO-BREAK SPACE}tree\0"),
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
        ("decimalLongitude,decimalLatitude", "EPSG:4326", ""),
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
        ('x,y\n"1,250",30\n150,80\n', {}, "1,250 may mark decimals or thousands"),
        (CLEAN, {"suffix": "|crs=UTM"}, "not a known CRS"),
        ("x;y\n1.250;30\n150;80\n", {}, "1.250 may mark decimals or thousands"),
        ("x,y\n", {}, "holds no labels"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(image, text, options, cause):
    with pytest.raises(RSDetectorError, match=f"a.csv.*{cause}"):
        load(image, text, **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.txt", "\t")])
def test_excels_encodings(image, encoding, name, delimiter):
    labelset = load(image, CLEAN.replace(",", delimiter), name, encoding=encoding)
    assert_labels(labelset.scenes[0], np.tile(POINTS, 2))


def write_sheet(path, sheet, rows):
    columns = [np.array(column, object) for column in zip(*rows[1:], strict=True)]
    pyogrio.raw.write(path, None, columns, rows[0], layer=sheet, append=path.exists())
    return path


def test_a_workbook_gives_the_sheet_with_coordinates(image):
    rows = [line.split(",") for line in CLEAN.splitlines()]
    book = write_sheet(image.with_name("a.xlsx"), "notes", [["Survey"], ["2024"]])
    write_sheet(book, "trees", rows)
    assert_labels(load_pairs([image], [book]).scenes[0], np.tile(POINTS, 2))
    write_sheet(book, "shrubs", [["North plot", "b", "c"], *rows[:2]])
    with pytest.raises(RSDetectorError, match=r"several sheets\. Choose from trees, shrubs"):
        load_pairs([image], [book])
    assert load_pairs([image], [f"{book}|layername=shrubs"]).classes == NAMES[:1]


def test_a_long_outline_is_one_cell(image):
    (outline,) = to_map([shapely.Point(50, 50).buffer(9, quad_segs=1200)])
    assert_labels(load(image, f'wkt\n"{outline.wkt}"').scenes[0], [(41, 41, 59, 59)], ["object"])


@pytest.mark.parametrize(
    "text",
    [
        "x,y,width,height\n10,20,20,30",
        "bbox_x,bbox_y,bbox_width,bbox_height\n10,20,20,30",
        "x_center,y_center,w,h\n20,35,20,30",
        "x_center,y_center,w,h\n0.1,0.35,0.1,0.3",
        "cx,cy,width,height\n500010,6649982.5,10,15",
        "x1,y1,x2,y2\n10,20,30,50",
        "x1,y1,x2,y2,x3,y3,x4,y4\n10,20,30,20,30,50,10,50",
    ],
)
def test_the_ways_to_give_a_box(image, text):
    assert_labels(load(image, text).scenes[0], BOXES[:1], ["object"])


def test_beside_map_coordinates_a_height_is_the_objects(image):
    assert_labels(load(image, "x,y,width,height\n500075,6649960,6,21").scenes[0], [(150, 80) * 2], ["object"])


def test_boxes_that_fit_only_about_their_centres_are_asked_about(image):
    with pytest.raises(RSDetectorError, match="top left corner or its centre"):
        load(image, "x,y,width,height\n190,50,20,30\n20,35,20,30")


def test_coordinates_that_fit_in_two_ways_are_asked_about(tmp_path):
    image = write_image(tmp_path / "site.tif", transform=Affine(1, 0, 0, 0, -1, 100))
    with pytest.raises(RSDetectorError, match="both as the raster's map coordinates and as pixels"):
        load(image, "x,y\n21,30\n150,80")
    for reading, y in (("map", 70), ("pixels", 30)):
        assert load(image, "x,y\n21,30\n150,80", suffix=f"|crs={reading}").scenes[0].shapes[0].y == y


def test_degrees_are_not_a_photos_pixels(tmp_path):
    with pytest.raises(RSDetectorError, match="has no georeferencing"):
        load(write_photo(tmp_path / "a.png"), "lon,lat\n10.5,45.2")


@pytest.mark.parametrize("heading", ["image_id", "Bild", ""])
@pytest.mark.parametrize("ending", [".tif", ""])
@pytest.mark.parametrize("xy", ["21,30\n{},150,80", "500010.5,6649985\n{},500075,6649960"])
def test_a_row_lands_only_on_the_image_that_it_names(image, heading, ending, xy):
    other = write_image(image.with_name("other.tif"))
    table = write_text(
        image.with_name("a.csv"), f"{heading},x,y\nplot{ending}," + xy.format(f"other{ending}")
    )
    scenes = load_pairs([image, other], [table]).scenes
    assert [[point.x for point in scene.shapes] for scene in scenes] == [[21], [150]]
    alone = load_pairs([other], [table])
    assert [point.x for point in alone.scenes[0].shapes] == [150]
    assert reasons(alone) == {"line 2": "it names none of the images that were given"}


def test_pixels_of_other_images_are_refused(image):
    write_image(image.with_name("north.tif"))
    for heading, name in (("Bild", "lost.jpg"), ("site", "north"), ("image_id", "7")):
        with pytest.raises(RSDetectorError, match=f"labels of {name}, and none for plot.tif"):
            load(image, f"{heading},x,y\n{name},21,30\n{name},150,80")


def test_folders_tell_images_of_one_name_apart(tmp_path):
    images = [write_photo(tmp_path / year / "a.png") for year in ("2020", "2022")]
    table = write_text(tmp_path / "l.csv", "file,x,y\nD:\\old\\2022\\a.png,150,80\n2020/a.png,21,30")
    for given in (images, images[:1], images[1:]):
        found = [point.x for scene in load_pairs(given, [table]).scenes for point in scene.shapes]
        assert found == [(21, 150)[images.index(image)] for image in given]


def test_a_tiles_pixels_land_on_that_tile_of_a_mosaic(tmp_path):
    for n in range(2):
        write_image(tmp_path / "tiles" / f"t{n}.tif", transform=NORTH_UP @ Affine.translation(200 * n, 0))
    table = write_text(tmp_path / "l.csv", "image,x,y\nt0.tif,21,30\nt1.tif,150,80")
    assert [point.x for point in load_pairs([tmp_path / "tiles"], [table]).scenes[0].shapes] == [21, 350]


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3006"])
def test_our_own_csv_reads_back_on_a_raster_in_any_crs(image, crs):
    names = ["=oak", "007"]
    layer = write_layer(
        image.with_name("a.gpkg"), boxes(BOXES), crs, "found", score=[0.25, 0.5], **{"class": names}
    )
    write_csv(layer, "found", table := image.with_name("a.csv"), parse_crs(crs))
    assert_labels(load_pairs([image], [table]).scenes[0], names=names)
    (found,) = read_detections(str(table), [open_surface(image)])
    assert found.scores.tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "image_path,xmin,ymin,xmax,ymax,score\nplot.tif,10,20,30,50,0.7\nother.tif,1,1,9,9,0.5"),
        ("a.txt", "0 0.1 0.35 0.1 0.3 0.7"),
    ],
)
def test_detections_are_read_as_labels_are(image, name, text):
    spec = str(write_text(image.with_name(name), text))
    (found,) = read_detections(spec, [open_surface(image)])
    np.testing.assert_allclose(shapely.bounds(found.shapes), BOXES[:1])
    assert found.scores.tolist() == [0.7]
    with pytest.raises(RSDetectorError, match="Add --image"):
        read_without_image(spec, detections=True)


def test_a_word_that_is_an_images_name_by_chance_withholds_no_row(image):
    text = "x,y,site\n500010.5,6649985,plot\n500075,6649960,roadside"
    assert len(load(image, text).scenes[0].shapes) == 2


def test_numbers_that_may_name_images_are_asked_about(tmp_path):
    first, _ = (write_photo(tmp_path / f"{n}.png") for n in (1, 2))
    with pytest.raises(RSDetectorError, match="'plot' are also names of images"):
        load(first, "plot,x,y\n1,21,30\n2,150,80\n2,10,10")
