"""What every architecture must do: go forward and backward, learn, and be saved as the same detector."""

import itertools

import numpy as np
import onnx
import pytest
import torch

from backend.errors import RSDetectorError
from backend.inference.detector import Detector, open_detector
from backend.inference.engines.open_vino import OpenVinoEngine
from backend.inference.engines.pytorch import TorchEngine, load_torch_engine
from backend.modelfile.card import CARD_KEY, Card
from backend.modelfile.load import load_model
from backend.modelfile.weights import load_network, read_weights, trace_graph, write_model
from backend.networks.architecture import VARIANTS, Architecture, YoloVariant
from backend.networks.network import Network
from backend.scoring.model import score_model
from backend.training.data.batch import LATTICE_PX, Batch
from backend.training.loop import Length, Loop
from backend.training.losses.anchors import fit_anchors
from backend.training.optim.gradients import compute_loss
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import FINE_TUNE, Emphasis
from tests.backend.training.scenes import draw, scatter, write_scene

SIDE = 96
MOBILENET = "mobilenetv4_conv_small.e2400_r224_in1k"
QUICK = ("sasam", "ma-yolov5-n")
CASES = [
    *(pytest.param(name, None, "box", marks=[] if name in QUICK else pytest.mark.slow) for name in VARIANTS),
    pytest.param("sasam-quick", "convnext_atto", "oriented"),
    pytest.param("arfca-quick", "convnext_atto", "oriented", marks=pytest.mark.slow),
    pytest.param("sasam-quick", "resnet18", "box", marks=pytest.mark.slow),
    pytest.param("sasam-lite", MOBILENET, "box", marks=pytest.mark.slow),
    pytest.param("sasam-tiny", None, "oriented"),
    pytest.param("sasam-tiny", None, "point"),
    pytest.param("sasam", MOBILENET, "oriented", marks=pytest.mark.slow),
    pytest.param("ma-yolov5-n", "resnet18.a1_in1k", "box", marks=pytest.mark.slow),
]


def card_of(architecture, tile=(SIDE, SIDE)):
    return Card(
        name="test",
        architecture=architecture.to_json(),
        classes=("hut", "pool"),
        geometry=architecture.geometry,
        tile_px=tile,
        point_spacing_px=12 if architecture.geometry == "point" else None,
    )


def save(network, path, tile=(SIDE, SIDE), half=False):
    card = card_of(network.architecture, tile)
    write_model(path, trace_graph(network, tile), network.weights(), {CARD_KEY: card.model_dump_json()}, half)
    return load_model(path)


def calm(network, image):
    """A deep, untrained network multiplies rounding errors by thousands, unless its norms damp a little."""
    turns = torch.cat([image.rot90(quarters, (2, 3)) for quarters in range(4)])
    torch.optim.swa_utils.update_bn([torch.cat([turns, turns.flip(3)]) / 255], network)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_var *= 1.25


@pytest.mark.parametrize(("name", "backbone", "geometry"), CASES)
def test_contract(tmp_path, name, backbone, geometry):
    objects = scatter(SIDE, turned=geometry == "oriented", seed=3)
    pixels, variant = draw(SIDE, objects), VARIANTS[name]
    rows = np.column_stack([objects.xywha, objects.classes])
    if geometry == "point":
        rows[:, 2:4] = 24
    batch = Batch.of(
        torch.tensor(pixels).permute(2, 0, 1)[None],
        [rows],
        torch.ones(1, SIDE // LATTICE_PX, SIDE // LATTICE_PX, dtype=torch.bool),
    )
    is_yolo = isinstance(variant, YoloVariant)
    anchors = fit_anchors(objects.xywha[:, 2:4]) if is_yolo else None
    torch.manual_seed(0)
    network = Network(Architecture(name, 2, geometry=geometry, backbone=backbone, anchors=anchors))

    sum(compute_loss(network, network(batch.images / 255), batch, Emphasis()).values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    assert all(
        p.grad.any() for key, p in network.named_parameters() if key.endswith((".gamma", "qkv.weight"))
    )
    network.zero_grad()

    overfits = not is_yolo or variant.width < 0.5
    loop = Loop(network, FINE_TUNE, ProcessGroup(torch.device("cpu")))
    loop.run(
        lambda step: itertools.repeat(batch),
        Length((100 if is_yolo else 50) if overfits else 2),
        lambda *_: 0.0,
    )
    network.load_state_dict(loop.best_weights(), strict=False)
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.num_batches_tracked = torch.tensor(0)  # The loop has dropped it.
    # Batch norm stores the unbiased variance, which for one image's nine P5 cells is not the one it used.
    if overfits:
        torch.optim.swa_utils.update_bn([batch.images.repeat(16, 1, 1, 1) / 255], network)
    else:
        calm(network, batch.images)

    model = save(network, tmp_path / "model.onnx")
    stored = load_network(model.path, Architecture.from_json(model.card.architecture, "test")).weights()
    assert all(torch.equal(tensor, stored[key]) for key, tensor in network.weights().items())
    in_torch, on_cpu = Detector(model.card, TorchEngine(network, "cpu")), open_detector(model)
    if not overfits:
        expected, mirrored = in_torch.engine(np.stack([pixels, pixels[:, ::-1]]))
        np.testing.assert_allclose(on_cpu.engine(pixels[None])[0], expected, atol=0.005)
        assert np.abs(mirrored - expected).max() > 0.1
        return

    (ours,), (theirs,) = in_torch([pixels], 0.05), on_cpu([pixels], 0.05)
    np.testing.assert_allclose(theirs.xywha, ours.xywha, atol=0.02)
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-3)
    np.testing.assert_array_equal(theirs.classes, ours.classes)
    in_openvino = Detector(model.card, OpenVinoEngine(model, bfloat16=False))
    np.testing.assert_allclose(in_openvino([pixels], 0.05)[0].xywha, ours.xywha, atol=0.02)
    scene = write_scene(tmp_path, SIDE, objects=objects, pixels=pixels, points=geometry == "point")
    assert score_model(on_cpu, scene.load(geometry=geometry).scenes).average_precision > 0.9


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        # The SASAM family's 16 fixed bin weights are not parameters here.
        ("sasam-host", 2_693_312),
        ("sasam-baseline", 3_124_096),
        ("sasam-bypass", 3_384_928),
        ("sasam", 3_278_496),
        ("sasam-bilinear", 3_147_424),
        ("sasam-independent", 3_295_200),
        ("yolov5-l", 46_219_069),
        ("yolov5-l-arfca", 47_766_077),
        ("yolov5-l-swin", 57_270_837),
        ("ma-yolov5-l", 58_817_845),
    ],
)
def test_parameters_agree_with_the_layer_tables(name, parameters):
    with torch.device("meta"):
        assert sum(p.numel() for p in Network(Architecture(name, 16)).parameters()) == parameters


@pytest.mark.slow
def test_shifted_windows_and_their_padding_survive_saving(tmp_path):
    torch.manual_seed(0)
    network, tile = Network(Architecture("ma-yolov5-n", 2)), (288, 160)
    pixels = np.random.default_rng(0).integers(0, 255, (1, 160, 288, 3), dtype=np.uint8)
    # Fresh batch statistics would shrink the signal to nothing.
    torch.optim.swa_utils.update_bn([torch.tensor(pixels).permute(0, 3, 1, 2) / 255], network)
    engine = open_detector(save(network, tmp_path / "model.onnx", tile)).engine
    np.testing.assert_allclose(engine(pixels), TorchEngine(network, "cpu")(pixels), atol=0.05, rtol=1e-3)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    torch.manual_seed(0)
    network = Network(Architecture("sasam-tiny", 2))
    network.get_buffer("backbone.stem.0.norm.running_var").fill_(1e6)
    return network, save(network, tmp_path_factory.mktemp("tiny") / "half.onnx", half=True)


def test_half_storage_rounds_only_the_matrices(tiny):
    network, model = tiny
    stored = read_weights(model.path)
    assert stored.keys() == network.weights().keys()
    for name, tensor in network.weights().items():
        assert torch.equal(stored[name], tensor.half().float() if tensor.ndim > 1 else tensor)


def test_the_file_is_plain_onnx_with_no_trace_of_this_machine(tiny):
    graph = onnx.load(tiny[1].path)
    onnx.checker.check_model(graph, full_check=True)
    assert graph.ir_version <= 9
    assert [(entry.domain, entry.version <= 18) for entry in graph.opset_import] == [("", True)]
    assert not any(text in tiny[1].path.read_bytes() for text in (b"site-packages", b"network.py"))


def test_the_torch_engine_loads_a_file_and_agrees_with_the_cpu_engine(tiny):
    model, tiles = tiny[1], np.random.default_rng(0).integers(0, 255, (3, SIDE, SIDE, 3), dtype=np.uint8)
    output = load_torch_engine(model.path, model.card.architecture, "cpu")(tiles)
    np.testing.assert_allclose(output[2:], open_detector(model).engine(tiles[2:]), atol=0.01)


def test_the_torch_engine_leaves_out_only_what_is_under_the_floor():
    network = Network(Architecture("sasam-quick", 2))
    tiles = np.random.default_rng(0).integers(0, 255, (3, SIDE, SIDE, 3), dtype=np.uint8)
    torch.optim.swa_utils.update_bn([torch.tensor(tiles).permute(0, 3, 1, 2) / 255], network)
    engine = TorchEngine(network, "cpu")
    whole = engine(tiles)
    floor = float(np.quantile(whole[:, 4:].max(1), 0.8))
    kept = engine(tiles, floor)
    assert 0 < kept.shape[2] < whole.shape[2] / 2
    for some, every in zip(kept, whole, strict=True):
        np.testing.assert_array_equal(some[:, some[4:].max(0) >= floor], every[:, every[4:].max(0) >= floor])
    assert engine(tiles, 1.0).shape == (3, 6, 0)


def test_a_file_whose_weights_were_renamed_is_refused(tiny, tmp_path):
    graph = onnx.load(tiny[1].path)
    graph.graph.initializer[0].name = "folded"
    onnx.save(graph, tmp_path / "optimised.onnx")
    with pytest.raises(RSDetectorError, match="optimiser"):
        load_network(tmp_path / "optimised.onnx", tiny[0].architecture)


@pytest.mark.parametrize("backbone", ["hf-hub:someone/something", "local-dir:models", "no_such_network"])
def test_a_card_cannot_make_loading_fetch_anything(backbone):
    with pytest.raises(RSDetectorError, match="timm has no backbone"):
        Network(Architecture("sasam", 1, backbone=backbone))
