"""Files past a limit, and files that are not what they should be."""

import zipfile

import pytest

from backend.errors import RSDetectorError
from backend.geo import vectors
from backend.labels.export import export_tiles
from backend.labels.load import load_data, load_pairs
from tests.backend.labels.label_files import BOXES, boxes, write_layer, write_text


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.xml", "a.json", "a.geojson", "a.kml"])
def test_a_huge_file_is_refused_unread(image, name):
    with image.with_name(name).open("wb") as file:
        file.truncate(600 * 10**6)
    with pytest.raises(RSDetectorError, match="600 MB, over the limit"):
        load_pairs([image], [image.with_name(name)])
    image.with_name(name).unlink()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "names: " + "[" * 200 + "]" * 200),
        ("a.json", "[" * 5000 + "]" * 5000),
        ("a.xml", "<a>" * 5000 + "</a>" * 5000),
        ("a.csv", "wkt\n" + "GEOMETRYCOLLECTION(" * 5000 + "POINT(1 1)" + ")" * 5000),
    ],
    ids=["yaml", "json", "xml", "wkt"],
)
def test_deep_nesting_is_refused(tmp_path, name, text):
    with pytest.raises(RSDetectorError, match="nested more than 100 levels"):
        load_data(write_text(tmp_path / name, text))


def test_brackets_in_a_text_are_not_nesting(image):
    name = '\\"' + "[" * 200
    text = f'{{"shapes": [{{"label": "{name}", "shape_type": "point", "points": [[5, 5]]}}]}}'
    assert load_pairs([image], [write_text(image.with_name("a.json"), text)]).classes == (name[1:],)


def test_too_many_rows_are_refused(image, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_FEATURES", 1)
    table = write_text(image.with_name("a.csv"), "x,y\n1,1\n2,2\n")
    for labels in (table, write_layer(image.with_name("a.gpkg"), boxes(BOXES))):
        with pytest.raises(RSDetectorError, match="limit of 1 rows"):
            load_pairs([image], [labels])


def test_an_archive_that_unpacks_too_large_is_refused(image, monkeypatch):
    monkeypatch.setattr("backend.labels.label_files.MAX_ARCHIVE_BYTES", 10**6)
    with zipfile.ZipFile(image.with_name("a.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", bytes(3 * 10**6))
    with pytest.raises(RSDetectorError, match="unpacks to 3 MB"):
        load_pairs([image], [image.with_name("a.zip")])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.fgb", "", "is empty"),
        ("a.gpkg", "SQLite format 3\0 and no more", "not a database"),
        ("a.geojson", '{"type": "FeatureCollection", "features": [{', "damaged or incomplete"),
        ("a.qgz", "PK", "a project or a style"),
        ("a.zip", "PK", "Download or save it again"),
        ("a.xls", "x", "old format"),
        ("a.png", "x", "It is a raster"),
    ],
)
def test_a_message_gives_the_true_cause(image, name, text, cause):
    with pytest.raises(RSDetectorError, match=cause):
        load_pairs([image], [write_text(image.with_name(name), text)])


def test_a_shapefile_without_its_index_says_so(image):
    labels = write_layer(image.with_name("a.shp"), boxes(BOXES))
    labels.with_suffix(".shx").unlink()
    with pytest.raises(RSDetectorError, match="A shapefile is several files"):
        load_pairs([image], [labels])


@pytest.mark.parametrize("resolution", [-1, 0, float("nan")])
def test_an_export_refuses_a_resolution_that_is_no_size(image, resolution):
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), boxes(BOXES))])
    with pytest.raises(RSDetectorError, match="--resolution"):
        export_tiles(labelset, "yolo", image.with_name("out"), resolution_m=resolution)
