"""Scoring by polygon IoU, and the error in total area."""

import base64
import io
import re

import numpy as np
import onnx
import pytest
import shapely
from faster_coco_eval import COCO, COCOeval_faster
from faster_coco_eval.core import mask as coco_mask
from onnx import helper, numpy_helper
from PIL import Image
from rasterio.features import geometry_mask
from rasterio.transform import Affine
from shapely import affinity

from backend.geometry.kinds import OUTLINE
from backend.inference.detector import open_detector
from backend.labels.scene import shape_array
from backend.modelfile.load import load_model
from backend.scoring.comparison import Comparison
from backend.scoring.job import EvaluateOptions, evaluate
from backend.scoring.model import score_model
from backend.scoring.scores import Scores
from tests.backend.labels.label_files import make_scene, write_blank, write_image, write_layer
from tests.backend.labels.recorder import Recorder
from tests.backend.toy_models import write_model

SIDE = 400
RING = shapely.box(10, 10, 50, 50) - shapely.box(15, 15, 45, 45)
ELL = shapely.box(110, 20, 150, 60) - shapely.box(120, 20, 150, 50)
DISC = shapely.Point(80, 70).buffer(10)


def blocky(rng, x, y, size):
    """A few rectangles on whole pixels, less one. A mask and a polygon of it have the very same area."""
    corners = rng.integers(0, size // 2, (4, 2)) + np.array([x, y])
    *parts, hole = shapely.box(*corners.T, *(corners + rng.integers(size // 4, size // 2 + 1, (4, 2))).T)
    return shapely.union_all(parts) - shapely.buffer(hole, -(size // 12), join_style="mitre")


def coco_rows(objects):
    rows = []
    for outline, index, score in zip(objects.outlines, objects.classes, objects.scores, strict=True):
        mask = geometry_mask([outline], (SIDE, SIDE), Affine.identity(), invert=True)
        rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        row = {"image_id": 1, "category_id": int(index) + 1, "area": int(mask.sum()), "score": score}
        rows.append(row | {"segmentation": {"size": rle["size"], "counts": rle["counts"].decode()}})
    return rows


def test_map_agrees_with_the_coco_reference_for_masks(tmp_path):
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(3, 5.4, 70)).astype(int)
    shapes = [blocky(rng, *rng.integers(10, SIDE - 10 - size, 2), size) for size in sizes]
    labels, crowd = OUTLINE.from_shapes(shape_array(shapes), rng.integers(0, 2, 70)), rng.random(70) < 0.1
    rows = rng.integers(0, 70, 140)
    moved = [
        affinity.translate(shapes[n], *rng.normal(0, sizes[n] / 60, 2).round().clip(-9, 9)) for n in rows
    ]
    classes = np.where(rng.random(140) < 0.1, 1 - labels.classes[rows], labels.classes[rows])
    detections = OUTLINE.from_shapes(shape_array(moved), classes, rng.random(140))

    truth = zip(range(1, 71), coco_rows(labels), crowd.tolist(), strict=True)
    reference = COCO(
        {
            "images": [{"id": 1, "width": SIDE, "height": SIDE}],
            "categories": [{"id": n, "name": str(n)} for n in (1, 2)],
            "annotations": [row | {"id": n, "iscrowd": int(flag)} for n, row, flag in truth],
        }
    )
    evaluation = COCOeval_faster(reference, reference.loadRes(coco_rows(detections)), "segm")
    evaluation.params.maxDets = [10_000]
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][..., 0], 0)  # IoU, recall, class, size

    scene = make_scene(write_blank(tmp_path / "a.tif", (8, 8)), [])
    comparison = Comparison("", OUTLINE, labels, crowd, detections, scene=scene)
    figures = Scores([comparison], ("1", "2"), OUTLINE, 0.5).as_json()
    expected = {
        "map50": precision[0, ..., 0],
        "map75": precision[5, ..., 0],
        "map50_95": precision[..., 0],
        "map_small": precision[..., 1],
        "map_medium": precision[..., 2],
        "map_large": precision[..., 3],
    }
    for name, values in expected.items():
        assert 0.1 < figures[name] < 0.9, name
        assert figures[name] == pytest.approx(values.mean(), abs=1e-6), name


def scored(tmp_path, found, labelled, with_image=True, reporter=None, fields=None, **options):
    names = ["ring", "ell", "disc"]
    labels = write_layer(tmp_path / "labels.gpkg", labelled, label=names[: len(labelled)])
    layer = write_layer(
        tmp_path / "found.gpkg", found, "EPSG:4326", label=names[: len(found)], **fields or {}
    )
    images = [str(write_image(tmp_path / "a.tif"))] * with_image
    options = EvaluateOptions(detections=str(layer), labels=[str(labels)], images=images, **options)
    return evaluate(options, reporter or Recorder())


@pytest.mark.parametrize("with_image", [True, False])
def test_a_layer_of_outlines_is_scored_by_shape_and_by_area(tmp_path, with_image):
    found, recorder = [RING.envelope, affinity.translate(ELL, 2, 2), DISC], Recorder()
    fields = {"score": [0.9, 0.8, 0.1]}
    figures = scored(
        tmp_path, found, [RING, ELL, DISC], with_image, recorder, fields, min_score=0.5
    ).as_json()
    assert (figures["geometry"], figures["found"], figures["false"]) == ("outline", 1, 1)
    assert (figures["f1_50"], figures["f1_75"]) == (0.4, 0)
    labelled = RING.area + ELL.area + DISC.area
    assert (figures["labelled_area"], figures["area_unit"]) == (pytest.approx(labelled / 4, rel=0.002), "m2")
    assert figures["area_error"] == pytest.approx((1600 + ELL.area) / labelled - 1, abs=1e-4)
    by_class = {row["name"]: row["area_error"] for row in figures["per_class"]}
    assert by_class == pytest.approx({"ring": 1600 / 700 - 1, "ell": 0, "disc": -1}, abs=1e-4)
    assert "Area error +34.2%" in recorder.lines[-1]
    assert "+128.6%" in recorder.lines[-1]


def test_an_outline_that_overhangs_the_image_is_cut_as_its_label_is(tmp_path):
    overhanging = affinity.translate(ELL, 55)
    figures = scored(tmp_path, [overhanging], [overhanging], iou=0.99).as_json()
    assert (figures["f1"], figures["area_error"]) == pytest.approx((1, 0), abs=1e-4)


OVAL = affinity.rotate(affinity.scale(DISC, 3, 0.6), 40)


@pytest.mark.parametrize(
    ("found", "labelled", "requested", "geometry", "f1"),
    [
        (RING, RING.envelope, None, "box", 1),
        (RING.envelope, RING, None, "box", 1),
        (OVAL, OVAL.oriented_envelope, None, "oriented", 1),
        (RING, RING.centroid, None, "point", 1),
        (RING.envelope, RING, "outline", "outline", 0),
    ],
)
def test_outlines_and_boxes_are_compared_as_boxes(tmp_path, found, labelled, requested, geometry, f1):
    scores = scored(tmp_path, [found], [labelled], geometry=requested, iou=0.9)
    assert (scores.geometry, scores.f1) == (geometry, f1)
    assert ("area_error" in scores.as_json()) == (geometry == "outline")


def test_a_box_model_is_scored_against_outlines_by_their_boxes_unless_asked(tmp_path):
    image = write_image(tmp_path / "a.tif", [RING.bounds])
    options = {"images": [str(image)], "labels": [str(write_layer(tmp_path / "a.gpkg", [RING]))]}
    model = str(write_model(tmp_path / "m.onnx"))
    assert evaluate(EvaluateOptions(model, **options)).f1 == 1
    by_outline = evaluate(EvaluateOptions(model, geometry="outline", **options)).as_json()
    assert (by_outline["f1"], by_outline["area_error"]) == (0, pytest.approx(1600 / 700 - 1))


def write_ellipse_model(path, **card):
    """A model that outlines the ellipse within each bright rectangle."""
    model = onnx.load(write_model(path, geometry="outline", **card))
    maps = np.float32([0, 0, -6, -6, 0, 6])[None, :, None, None] * np.ones((32, 32), np.float32)
    model.graph.node.append(helper.make_node("Constant", [], ["maps"], value=numpy_helper.from_array(maps)))
    model.graph.output.append(helper.make_tensor_value_info("maps", onnx.TensorProto.FLOAT, maps.shape))
    onnx.save(model, path)
    return str(path)


@pytest.mark.parametrize(("label", "geometry"), [(DISC, "outline"), (DISC.envelope, "box")])
def test_an_outline_model_is_compared_as_the_labels_were_drawn(tmp_path, label, geometry):
    image, labels = write_image(tmp_path / "a.tif", [DISC.bounds]), write_layer(tmp_path / "a.gpkg", [label])
    model = write_ellipse_model(tmp_path / "m.onnx", resolution_m=0.4, overlap_px=44)
    scores = evaluate(EvaluateOptions(model, images=[str(image)], labels=[str(labels)], iou=0.88))
    assert (scores.geometry, scores.f1) == (geometry, 1)
    assert score_model(open_detector(load_model(model)), [make_scene(image, [label])]).geometry == geometry


def test_the_report_gives_the_area_error_and_draws_the_hole_of_a_missed_outline(tmp_path):
    scored(tmp_path, [DISC], [RING], report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<th>Area error</th>" in page
    assert "the labels 175 m²" in page
    miss = re.search(r'not found" src="data:image/jpeg;base64,([^"]+)', page)[1]
    red, green, _ = np.asarray(Image.open(io.BytesIO(base64.b64decode(miss))), int)[112].T
    assert np.diff(red - green > 100).sum() == 8  # The middle row crosses four lines.
