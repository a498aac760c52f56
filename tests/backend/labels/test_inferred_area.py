"""Inferring which area was labelled."""

import numpy as np
import pytest
import shapely
from PIL import Image

from backend.labels.inferred_area import infer_area
from backend.labels.inferred_area_files import show_inferred_area
from backend.labels.load import load_pairs
from tests.backend.labels.label_files import boxes, scatter, write_image, write_layer, write_photo, write_text
from tests.backend.labels.recorder import Recorder


@pytest.mark.parametrize("as_points", [False, True])
def test_labelled_patches_are_found_and_the_area_between_them_is_not(as_points):
    patches = [(0, 0, 300, 300), (700, 600, 1000, 900)]
    shapes = np.concatenate([scatter(120, patch, side=12, seed=n) for n, patch in enumerate(patches)])
    shapes = shapely.centroid(shapes) if as_points else shapes
    area, truth = infer_area(shapes), shapely.union_all(boxes(patches))
    assert shapely.covers(area, shapes).all()
    assert area.intersection(truth).area > 0.8 * truth.area
    assert truth.buffer(12).covers(area)


@pytest.mark.parametrize(("radius", "is_labelled"), [(80, True), (180, False)])
def test_a_clearing_among_labels_is_background_unless_it_is_most_of_the_patch(radius, is_labelled):
    points, middle = shapely.points(np.mgrid[:400:10, :400:10].reshape(2, -1).T), shapely.Point(200, 200)
    assert infer_area(points[shapely.distance(points, middle) > radius]).contains(middle) == is_labelled


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_row_of_labels_gets_a_margin(count):
    shapes = boxes([(50 * n, 0, 50 * n + 10, 10) for n in range(count)])
    area = infer_area(shapes)
    assert shapely.contains_properly(area, shapes).all()
    assert area.bounds[3] <= 30


def test_a_labelled_quarter_of_a_real_town(data_dir):
    scene = load_pairs([data_dir / "buildings/tiles"], [data_dir / "buildings/buildings.geojson"]).scenes[0]
    assert len(scene.shapes) == 1466
    quarter = shapely.box(0, 0, scene.surface.width / 2, scene.surface.height / 2)
    labelled = shapely.intersects(quarter, shapely.centroid(scene.shapes))
    area = infer_area(scene.shapes[labelled])
    assert area.intersection(quarter).area > 0.75 * quarter.area
    assert shapely.intersects(area, shapely.centroid(scene.shapes[~labelled])).sum() < 0.05 * labelled.sum()


@pytest.mark.parametrize("georeferenced", [True, False])
def test_the_inferred_area_is_drawn_and_can_be_given_back_as_the_area(tmp_path, georeferenced):
    shapes = scatter(30, (0, 0, 100, 100))
    if georeferenced:
        image = write_image(tmp_path / "a.tif", [(0, 0, 200, 100)])
        labels = write_layer(tmp_path / "a.gpkg", shapes)
    else:
        image = write_photo(tmp_path / "a.png", [(0, 0, 200, 100)])
        labels = write_text(tmp_path / "a.csv", "\n".join(["wkt", *(f'"{shape}"' for shape in shapes)]))
    labelset, recorder = load_pairs([image], [labels]), Recorder()
    show_inferred_area(labelset, tmp_path / "model.onnx", recorder)

    files = recorder.events["ground"]
    again = load_pairs([image], [labels], [files["vector"]])
    assert again.scenes[0].area.symmetric_difference(labelset.scenes[0].area).area < 1
    picture = np.asarray(Image.open(files["picture"]).convert("L"))
    assert np.median(picture[100:300, 100:300]) == 240
    assert np.median(picture[100:300, 480:580]) == 96

    show_inferred_area(again, tmp_path / "other.onnx", recorder)
    assert not list(tmp_path.glob("other*"))


@pytest.mark.parametrize("suffix", [".png", ".gpkg"])
@pytest.mark.parametrize("was_ours", [False, True])
def test_the_files_replace_only_what_we_wrote_and_nobody_edited(image, suffix, was_ours):
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), boxes([(10, 10, 30, 30)]))])
    model, recorder = image.with_name("m.onnx"), Recorder()
    if was_ours:
        show_inferred_area(labelset, model, recorder)
    theirs = write_text(image.with_name(f"m.ground{suffix}"), "the user's own")
    for _ in range(2):
        show_inferred_area(labelset, model, recorder)
        assert recorder.events["ground"]["vector"] == str(image.with_name("m.ground-2.gpkg"))
    assert theirs.read_text() == "the user's own"
