"""Layers from a GPS, from Google Earth and in archives, and the choice of the class field."""

import shutil

import numpy as np
import pytest
import shapely

from backend.errors import RSDetectorError
from backend.labels.load import load_pairs
from tests.backend.labels.label_files import (
    BOXES,
    NAMES,
    assert_labels,
    boxes,
    to_map,
    write_layer,
    write_text,
)

POINTS = [(21, 30), (150, 80)]
DEGREES = shapely.get_coordinates(to_map(shapely.points(POINTS), "EPSG:4326"))


def test_gpx_gives_its_waypoints(image):
    points = "".join(f'<wpt lat="{y}" lon="{x}"/>' for x, y in DEGREES)
    labels = write_text(image.with_name("a.gpx"), f'<?xml version="1.0"?><gpx version="1.1">{points}</gpx>')
    assert_labels(load_pairs([image], [labels]).scenes[0], np.tile(POINTS, 2), ["object"] * 2)


def test_kml_folders_are_classes(image):
    folders = "".join(
        ""
        f"<Folder><name>{name}</name><Placemark><Point><coordinates>{x},{y},0</coordinates></Point></Placemark></Folder>"
        for name, (x, y) in zip(NAMES, DEGREES, strict=True)
    )
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    assert_labels(
        load_pairs([image], [write_text(image.with_name("a.kml"), text)]).scenes[0], np.tile(POINTS, 2)
    )


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg", "a.csv"])
def test_a_zipped_folder_gives_the_labels_in_it(image, name):
    folder = write_text(image.with_name("survey") / "README.txt", "Trees of the north plot").parent
    if name == "a.csv":
        rows = [f"{','.join(map(str, bounds))},{label}" for bounds, label in zip(BOXES, NAMES, strict=True)]
        write_text(folder / name, "\n".join(["xmin,ymin,xmax,ymax,label", *rows]))
    else:
        write_layer(folder / name, boxes(BOXES), label=NAMES)
    archive = shutil.make_archive(folder, "zip", folder.parent, folder.name)
    assert_labels(load_pairs([image], [archive]).scenes[0])


@pytest.mark.parametrize("field", ["class_id", "Object Type", "ClassValue"])
def test_a_field_that_says_it_is_the_class_is_used(image, field):
    labels = write_layer(image.with_name("a.gpkg"), boxes(BOXES), **{field: NAMES})
    assert_labels(load_pairs([image], [labels]).scenes[0])


@pytest.mark.parametrize("field", ["species", "Baumart"])
def test_a_likely_class_field_is_named(image, field):
    shapes = [shapely.box(x, 0, x + 5, 5) for x in range(0, 60, 10)]
    labels = write_layer(image.with_name("a.gpkg"), shapes, tag=range(6), **{field: NAMES * 3})
    labelset = load_pairs([image], [labels])
    assert labelset.classes == ("object",)
    assert labelset.notes == (
        f"The field {field!r} may hold the classes. To use it, name it with --class-field.",
    )


def test_a_likely_class_field_is_named_beside_the_one_that_is_used(image):
    labels = write_layer(
        image.with_name("a.gpkg"), boxes(BOXES), scientificName=NAMES, **{"class": ["a", "b"]}
    )
    assert "'scientificName' may hold the classes" in load_pairs([image], [labels]).notes[1]


def test_a_feature_that_gdal_would_skip_is_not_lost_in_silence(image):
    labels = write_layer(image.with_name("a.geojson"), boxes(BOXES))
    write_text(labels, labels.read_text().replace('"Feature"', '"feature"', 1))
    with pytest.raises(RSDetectorError, match='lack "type": "Feature"'):
        load_pairs([image], [labels])
