import numpy as np
import pytest

from backend.training.instant.backbone import BUNDLED_BACKBONE
from backend.training.instant.features import (
    DESCRIPTOR_SIZE,
    add_map_inputs,
    add_projection,
    describe,
    extract,
    feed,
)
from backend.training.instant.graph import Graph

PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def test_projecting_the_maps_equals_projecting_the_descriptors():
    (maps,), weights, graph = (
        extract(PIXELS),
        np.random.default_rng(1).normal(size=(DESCRIPTOR_SIZE, 2)),
        Graph(),
    )
    graph.output("out", add_projection(graph, add_map_inputs(graph, 1)[0], weights))
    (dense,) = graph.session().run(None, feed([maps]))
    np.testing.assert_allclose(dense.reshape(2, -1).T, describe(maps, np.arange(96)) @ weights, atol=1e-2)


def test_one_band_is_read_as_grey():
    for one, three in zip(extract(PIXELS[..., :1])[0], extract(PIXELS[..., [0, 0, 0]])[0], strict=True):
        np.testing.assert_allclose(one, three, atol=0.05)


@pytest.mark.slow
def test_the_graph_computes_what_timm_does():
    import timm
    import torch
    from safetensors.torch import load_file

    network = timm.create_model("convnext_atto.d2_in1k", features_only=True, out_indices=(1, 2)).eval()
    for stage, blocks in ((network.stages_0, 1), (network.stages_1, 2), (network.stages_2, 4)):
        stage.blocks = stage.blocks[:blocks]
    network.load_state_dict(load_file(BUNDLED_BACKBONE))
    images = (PIXELS / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    expected = network(torch.tensor(images.transpose(2, 0, 1)[None]).float())
    for ours, theirs in zip(extract(PIXELS)[0][1:], expected, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=0.02, rtol=2e-3)
