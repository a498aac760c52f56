"""Labels that are outlines: how they are chosen, read from each format, and exported."""

import base64
import io
import json
from itertools import groupby

import numpy as np
import pyproj
import pytest
import shapely
from faster_coco_eval.core import mask as coco_mask
from PIL import Image
from rasterio.features import geometry_mask
from rasterio.transform import Affine
from shapely import affinity

from backend.errors import RSDetectorError
from backend.labels.export import export_tiles
from backend.labels.formats import masks, rings
from backend.labels.load import load_data, load_pairs
from backend.results.edits import Edit
from backend.results.result_file import open_result
from backend.training.job import read_labels
from backend.training.options import TrainOptions, check_options
from tests.backend.detections import detect_layer
from tests.backend.labels.label_files import (
    HEIGHT,
    WIDTH,
    lay_out,
    to_map,
    write_image,
    write_layer,
    write_text,
)
from tests.backend.labels.recorder import Recorder
from tests.backend.rasters import UTM

COURTYARD = shapely.box(20, 10, 70, 60) - shapely.box(35, 25, 55, 45) - shapely.box(60, 10, 70, 20)
ANNEX = shapely.box(74, 30, 90, 60)
FARM = COURTYARD | ANNEX
ELL = shapely.box(110, 20, 150, 70) - shapely.box(125, 20, 150, 50)
SHIP = affinity.rotate(shapely.box(80, 45, 120, 55), 30)


def iou(a, b):
    return (a & b).area / (a | b).area


def pixels(shape):
    return geometry_mask([shape], (HEIGHT, WIDTH), Affine.identity(), invert=True)


def runs(values):
    return [0] * bool(values[0]) + [len(list(run)) for _, run in groupby(values)]


def flat(shape):
    return shapely.get_coordinates(shape.exterior)[:-1].ravel().tolist()


def coco(*annotations):
    return {
        "images": [{"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 1, "name": "farm"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [19, 9, 72, 52], **a} for a in annotations],
    }


def compressed(mask):
    encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def label_studio_brush(mask):
    alpha = np.repeat(mask.ravel() * 255, 4).tolist()
    bits = f"{len(alpha):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    for value, run in groupby(alpha):  # The first two bytes of a run are spelled out, and the rest repeated.
        bits += f"000001{value:08b}{value:08b}111{len(list(run)) - 3:016b}{value:08b}"
    region = {"format": "rle", "rle": np.packbits([*map(int, bits)]).tolist(), "brushlabels": ["farm"]}
    result = {"value": region, "original_width": WIDTH, "original_height": HEIGHT}
    return [{"data": {"image": "/data/a.png"}, "annotations": [{"result": [result]}]}]


def labelme_mask(mask):
    stream = io.BytesIO()
    Image.fromarray(mask[10:60, 20:90].astype(np.uint8)).save(stream, "PNG")
    shape = {"label": "farm", "shape_type": "mask", "points": [[20, 10], [89, 59]]}
    return {"shapes": [shape | {"mask": base64.b64encode(stream.getvalue()).decode()}]}


def cvat_mask(mask):
    rle = ", ".join(map(str, runs(mask[10:60, 20:90].ravel().tolist())))
    return (
        f'<annotations><image name="a.png" width="{WIDTH}" height="{HEIGHT}"><mask label="farm" rle="{rle}" '
        'left="20" top="10" width="70" height="50"/></image></annotations>'
    )


MASK = pixels(FARM)
FARM_FILES = {
    "coco-rle.json": coco(
        {"segmentation": {"size": [HEIGHT, WIDTH], "counts": runs(MASK.T.ravel().tolist())}}
    ),
    "coco-compressed.json": coco({"segmentation": compressed(MASK)}),
    "label-studio.json": label_studio_brush(MASK),
    "labelme.json": labelme_mask(MASK),
    "cvat.xml": cvat_mask(MASK),
    "wkt.csv": f'class,PolygonWKT_Pix\nfarm,"{FARM.wkt}"\n',
}


@pytest.mark.parametrize("name", FARM_FILES)
def test_a_hole_and_two_parts_are_one_outline(tmp_path, name):
    lay_out(tmp_path, {"a.png": None, name: FARM_FILES[name]})
    labelset = load_pairs([tmp_path / "a.png"], [tmp_path / name])
    (outline,) = labelset.scenes[0].objects(labelset.geometry, labelset.classes).outlines
    assert sorted(len(part.interiors) for part in outline.geoms) == [0, 1]
    assert iou(outline, FARM) > 0.98


@pytest.mark.parametrize("name", ["a.json", "b.json", "a.txt"])
def test_polygons_keep_their_concave_corners_and_their_parts(tmp_path, name):
    points = [np.reshape(flat(part), (-1, 2)).tolist() for part in (ELL, ANNEX)]
    ring = rings.to_ring(ELL | ANNEX) / (WIDTH, HEIGHT)
    files = {
        "a.json": coco({"segmentation": [flat(ELL), flat(ANNEX)]}),
        "b.json": {"shapes": [{"label": "farm", "points": own, "group_id": 4} for own in points]},
        "a.txt": " ".join(map(str, [0, *ring.ravel()])),
    }
    lay_out(tmp_path, {"a.png": None, name: files[name]})
    labelset = load_pairs([tmp_path / "a.png"], [tmp_path / name])
    (shape,) = labelset.scenes[0].shapes
    assert (labelset.geometry, labelset.notes) == ("outline", ())
    assert iou(shape, ELL | ANNEX) == pytest.approx(1)


def test_cocos_boxes_serve_where_boxes_are_wanted_or_a_mask_is_damaged(tmp_path):
    damaged = [
        {"size": [HEIGHT, WIDTH], "counts": [5, 5]},
        {"size": [HEIGHT, WIDTH], "counts": "é~"},
        {"size": [HEIGHT, WIDTH], "counts": [20_005, -5]},
        {"size": [10, 10], "counts": [0, 100]},
        {"counts": None},
        [[1, 2, "x", 4, 5, 6], flat(ELL)],
    ]
    annotations = [{"segmentation": s, "bbox": [n, 70, 9, 9]} for n, s in enumerate(damaged)]
    lay_out(tmp_path, {"a.png": None, "a.json": coco({"segmentation": [flat(ELL)]}, *annotations)})
    labelset = load_data(tmp_path, geometry="outline")
    assert labelset.scenes[0].is_plain_box().tolist() == [False] + [True] * len(damaged)
    assert "read as boxes: 6, starting with annotation 2." in labelset.notes[0]
    assert load_data(tmp_path, geometry="box").scenes[0].shapes[0].bounds == (19, 9, 91, 61)


def test_a_mask_of_a_vast_image_is_read_without_decoding_the_image():
    side = 10**6
    small = masks.from_coco([5 * side + 7, 3, side - 3, 3, (side - 6) * side - 10], side, side)
    assert small.bounds == (5, 7, 7, 10)
    assert masks.from_coco([0, side * side], side, side).area == pytest.approx(side * side)


def test_invalid_polygons_are_repaired_and_counted(tmp_path):
    bow_tie, overlapping = [10, 10, 50, 50, 50, 10, 10, 50], [flat(ELL), flat(shapely.box(140, 60, 160, 80))]
    annotations = ({"segmentation": [bow_tie]}, {"segmentation": overlapping})
    labelset = load_data(lay_out(tmp_path, {"a.png": None, "a.json": coco(*annotations)}))
    assert shapely.area(labelset.scenes[0].shapes).tolist() == [800, ELL.area + 300]
    assert labelset.notes == ("Invalid polygons repaired: 2.",)


def test_outlines_survive_another_crs_the_rasters_edge_a_split_and_a_scale(image):
    overhanging = affinity.translate(ELL, 55)
    layer = write_layer(image.with_name("a.gpkg"), [FARM, overhanging], "EPSG:4326")
    labelset = load_pairs([image], [layer], infer_area=False)
    scene = labelset.scenes[0].within(shapely.box(0, 0, 190, 40))
    outlines = scene.objects("outline", labelset.classes, (2, 0.5)).outlines
    for outline, shape in zip(outlines, [FARM, overhanging & scene.frame], strict=True):
        assert iou(outline, affinity.scale(shape, 2, 0.5, origin=(0, 0))) == pytest.approx(1, abs=1e-4)


def test_the_scattered_parts_of_a_dissolved_layer_are_separate_outlines(image):
    dissolved = shapely.union_all(shapely.buffer(shapely.points([(20, 20), (100, 50), (180, 80)]), 8))
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), [dissolved])])
    assert (labelset.geometry, len(labelset.scenes[0].shapes)) == ("outline", 3)


def copies(shape, count):
    return [affinity.translate(shape, n) for n in range(count)]


@pytest.mark.parametrize(
    ("shapes", "geometry"),
    [
        (copies(SHIP, 8) + copies(ELL, 2), "outline"),
        (copies(ANNEX, 5) + copies(ELL, 5), "outline"),
        (copies(ANNEX, 9) + copies(ELL, 1), "box"),
        (copies(SHIP, 30) + copies(ELL, 1), "oriented"),
        ([shapely.Polygon([(80, 40), (118, 58), (112, 68), (77, 48)])], "oriented"),  # Clicked, as DOTA's.
        ([affinity.rotate(ANNEX, 2).segmentize(3)], "box"),  # Reprojected.
        (
            [affinity.translate(SHIP, 0, -39) & shapely.box(0, 0, WIDTH, HEIGHT), SHIP],
            "box",
        ),  # Cut by a tile.
    ],
)
def test_only_shapes_that_are_not_rectangles_choose_outlines(image, shapes, geometry):
    assert load_pairs([image], [write_layer(image.with_name("a.gpkg"), shapes)]).geometry == geometry


def test_an_outline_that_was_drawn_in_the_review_of_boxes_keeps_its_shape(tmp_path, squares_model):
    image = write_image(tmp_path / "a.tif", [(x, 80, x + 10, 90) for x in range(10, 100, 20)])
    detect_layer(image, squares_model, tmp_path)
    with open_result(tmp_path / "out.gpkg", write=True) as file:
        Edit(file).add(to_map([FARM])[0], "square")
    mostly_boxes = load_pairs([image], [tmp_path / "out.gpkg"])
    assert mostly_boxes.geometry == "box"
    assert "since most labels are boxes: 1." in mostly_boxes.notes[-1]
    (scene,) = load_pairs([image], [tmp_path / "out.gpkg"], geometry="outline").scenes
    (drawn,) = scene.shapes[~scene.is_plain_box()]
    assert (len(scene.shapes), iou(drawn, FARM)) == (6, pytest.approx(1))


def test_a_box_among_outlines_is_marked_whichever_map_it_was_drawn_on(tmp_path):
    far_from_meridian = Affine(0.5, 0, 750_000, 0, -0.5, 5_000_000)
    image = write_image(tmp_path / "a.tif", transform=far_from_meridian)
    (on_web_map,) = shapely.envelope(to_map([ANNEX], "EPSG:3857", far_from_meridian))
    to_utm = pyproj.Transformer.from_crs("EPSG:3857", UTM, always_xy=True).transform
    leaning = shapely.transform(on_web_map, lambda x, y: ~far_from_meridian @ to_utm(x, y), interleaved=False)
    assert leaning.area < 0.95 * leaning.envelope.area
    rows = "".join(f'"{shape.wkt}"\n' for shape in (ELL, COURTYARD, SHIP, ANNEX, leaning))
    labelset = load_pairs([image], [write_text(tmp_path / "a.csv", f"PolygonWKT_Pix\n{rows}")])
    assert labelset.scenes[0].is_plain_box().tolist() == [False, False, False, True, True]
    assert labelset.notes[-1].endswith("not used for training: 2.")


def test_outlines_that_are_asked_of_boxes_alone_are_the_boxes(image):
    labelset = load_pairs([image], [write_layer(image.with_name("a.gpkg"), [ANNEX])], geometry="outline")
    assert not labelset.scenes[0].is_plain_box().any()
    assert "Every label is a box" in labelset.notes[-1]


@pytest.mark.parametrize(
    ("options", "geometry"),
    [
        ({}, "outline"),
        ({"arch": "arfca-quick"}, "outline"),
        ({"start": "tree-crowns"}, "outline"),
        ({"arch": "ma-yolov5-n"}, "box"),
        ({"recipe": "instant"}, "box"),
        ({"geometry": "oriented"}, "oriented"),
    ],
)
def test_training_chooses_outlines_where_the_learner_has_a_mask_head(image, options, geometry):
    layer = write_layer(image.with_name("a.gpkg"), [ELL, COURTYARD])
    for way in ("labels", "examples"):
        assert read_labels(TrainOptions(images=[image], **{way: [layer]}, **options)).geometry == geometry


def test_the_instant_learner_refuses_outlines(tmp_path):
    with pytest.raises(RSDetectorError, match="only a network learns outlines"):
        check_options(TrainOptions(tmp_path / "m.onnx", recipe="instant", geometry="outline"))


def test_any_shape_comes_back_from_its_single_ring():
    rng = np.random.default_rng(0)
    for share in np.linspace(0.2, 0.9, 60):
        y, x = np.nonzero(rng.random((7, 7)) < share)
        shape = shapely.union_all(shapely.box(x, y, x + 1, y + 1))
        again = shapely.make_valid(rings.from_ring(rings.to_ring(shape).ravel().tolist()), method="structure")
        assert (again ^ shape).area == pytest.approx(0, abs=1e-9)


@pytest.fixture
def farms(image):
    return load_pairs([image], [write_layer(image.with_name("a.gpkg"), [FARM])], infer_area=False)


@pytest.mark.parametrize("to", ["coco", "yolo"])
@pytest.mark.parametrize("tile_px", [200, 64])
def test_holes_and_parts_survive_an_export(farms, tmp_path, to, tile_px):
    export_tiles(farms, to, tmp_path / "out", tile_px=tile_px, overlap_px=0)
    again = load_data(tmp_path / "out")
    assert (again.geometry, again.dropped) == ("outline", ())
    assert not any("repaired" in note for note in again.notes)
    pieces = [
        affinity.translate(shape, *map(int, scene.name.removesuffix(".png").split("_")[-2:]))
        for scene in again.all_scenes
        for shape in scene.shapes
    ]
    assert iou(shapely.union_all(pieces), FARM) > 0.999
    assert tile_px < WIDTH or len(pieces) == 1


def test_cocos_own_reader_sees_the_exported_hole(farms, tmp_path):
    export_tiles(farms, "coco", tmp_path / "out", tile_px=WIDTH)
    (annotation,) = json.loads((tmp_path / "out/train.json").read_bytes())["annotations"]
    drawn = coco_mask.decode(
        coco_mask.merge(coco_mask.frPyObjects(annotation["segmentation"], HEIGHT, WIDTH))
    )
    assert (drawn != MASK).sum() < 10
    assert annotation["area"] == FARM.area


def test_dota_gets_oriented_boxes_and_says_so(image, tmp_path):
    oval = affinity.rotate(affinity.scale(shapely.Point(100, 50).buffer(1), 40, 10), 30)
    labelset = load_pairs([image], [write_layer(tmp_path / "a.gpkg", [oval])], infer_area=False)
    export_tiles(labelset, "dota", tmp_path / "out", reporter=(recorder := Recorder()))
    (box,) = load_data(tmp_path / "out").scenes[0].shapes
    assert box.area == pytest.approx(80 * 20, rel=0.01)
    assert "smallest oriented box" in recorder.warnings[0]
