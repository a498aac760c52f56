import json

import onnx
import pytest

from backend.errors import RSDetectorError
from backend.geo.grid import MIN_OVERLAP_PX
from backend.modelfile.card import CARD_KEY, MIN_TILE_PX, Card
from backend.modelfile.deepness import export_deepness
from backend.modelfile.load import load_model
from backend.modelfile.locations import BUNDLED_FOLDER
from tests.backend.detections import BOXES, assert_boxes, detect_layer, scene
from tests.backend.rasters import write_raster
from tests.backend.toy_models import write_model


def with_metadata(source, path, change):
    model = onnx.load(source)
    onnx.helper.set_model_props(model, change({entry.key: entry.value for entry in model.metadata_props}))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format_version": 3, "classes": None}, "newer RS Detector"),
        ({"format_version": "x"}, "damaged"),
        ({"description": "x" * 1_000_000}, "over the limit"),
        ({"tile_px": [8192, 8192]}, "tile_px.0: .*4096"),
        ({"resolution_m": -1}, "resolution_m"),
        ({"tile_px": [128, 128]}, "does not fit its network"),
        ({"classes": ["a", "b"]}, "does not fit its network"),
    ],
)
def test_a_bad_card_is_refused(tmp_path, squares_model, fields, message):
    onnx.save(onnx.shape_inference.infer_shapes(onnx.load(squares_model)), tmp_path / "m.onnx")
    path = with_metadata(
        tmp_path / "m.onnx",
        tmp_path / "m.onnx",
        lambda meta: {CARD_KEY: json.dumps(json.loads(meta[CARD_KEY]) | fields)},
    )
    with pytest.raises(RSDetectorError, match=message):
        load_model(path)


@pytest.mark.parametrize("keep", [0, 0.01, 0.5])
def test_a_cut_off_file_is_refused(tmp_path, squares_model, keep):
    whole = squares_model.read_bytes()
    (tmp_path / "m.onnx").write_bytes(whole[: int(len(whole) * keep)])
    with pytest.raises(RSDetectorError, match="damaged"):
        load_model(tmp_path / "m.onnx")


def test_a_pytorch_checkpoint_is_never_loaded(tmp_path):
    (tmp_path / "best.pt").write_bytes(b"PK\x03\x04" + bytes(100))
    with pytest.raises(RSDetectorError, match="export it to ONNX"):
        load_model(tmp_path / "best.pt")


def test_the_smallest_tile_allows_the_least_overlap():
    assert (
        Card(name="x", classes=["x"], tile_px=(MIN_TILE_PX, MIN_TILE_PX)).default_overlap_px == MIN_OVERLAP_PX
    )


def test_bundled_models_are_small_and_credited():
    bundled = {path.stem: path for path in BUNDLED_FOLDER.glob("*.onnx")}
    assert "tree-crowns" in bundled
    for name, path in bundled.items():
        card = load_model(name).card
        assert (card.name, card.specialised) == (name, True)
        assert path.stat().st_size <= 7_000_000
        assert all([card.credit, card.licence, card.known_failures, card.validation, card.resolution_m])


def test_the_deepness_copy_says_everything_without_our_card(tmp_path):
    ours = write_model(tmp_path / "m.onnx", resolution_m=0.5, classes=["car", "bus"], overlap_px=24)
    export_deepness(ours, tmp_path / "copy.onnx")
    bare = with_metadata(
        tmp_path / "copy.onnx",
        tmp_path / "bare.onnx",
        lambda meta: {k: v for k, v in meta.items() if k != CARD_KEY},
    )
    shared = {"classes", "resolution_m", "threshold", "suppression_iou", "tile_px", "overlap_px"}
    assert load_model(bare).card.model_dump(include=shared) == load_model(ours).card.model_dump(
        include=shared
    )
    assert_boxes(detect_layer(write_raster(tmp_path / "a.tif", scene()), bare, tmp_path).bounds_px(), BOXES)
    with pytest.raises(RSDetectorError, match="--overwrite"):
        export_deepness(ours, tmp_path / "copy.onnx")
    with pytest.raises(RSDetectorError, match="only horizontal boxes"):
        export_deepness(write_model(tmp_path / "p.onnx", geometry="point"), tmp_path / "points.onnx")
