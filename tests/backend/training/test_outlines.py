"""From polygon labels to a model, and from that model to outlines in every engine."""

import numpy as np
import pytest
import shapely
import torch

from backend.geometry.kinds import OUTLINE
from backend.geometry.overlap import shape_iou
from backend.inference.detector import Detector, open_detector
from backend.inference.engines.open_vino import OpenVinoEngine
from backend.inference.engines.pytorch import load_torch_engine
from backend.modelfile.load import load_model
from backend.networks.mask_terms import MASK_STRIDE
from backend.scoring.model import score_model
from backend.training.data.samples import Sampler
from backend.training.job import train
from backend.training.losses.mask_loss import mask_loss
from backend.training.plan import make_plan
from backend.training.recipes import Augmentation, Recipe
from tests.backend.training.outline_scenes import (
    OUTLINE_MODEL,
    draw_outlines,
    scatter_outlines,
    write_outline_scene,
)
from tests.backend.training.scenes import STORED_MODEL, write_layer

GEOMETRY_ONLY = Augmentation(hue=0, saturation=0, brightness=0, mosaic=0.5)


def first_batch(files):
    plan = make_plan(files.options(), files.load())
    recipe = Recipe("test", "sgd", 0, "linear", 0, 8, GEOMETRY_ONLY)
    return Sampler(plan.sources, OUTLINE, plan.card.bands, 96, recipe, 0).batch(0)


def test_mask_samples_follow_the_pixels_through_turns_zooms_and_mosaics(tmp_path):
    batch = first_batch(write_outline_scene(tmp_path))
    weights, truth, _, cells = batch.outline_samples[..., :4].unbind(2)

    def disagreement(shift):
        brightness = batch.images.amax(1).float().roll(shift, (1, 2))
        is_bright = torch.nn.functional.avg_pool2d(brightness, MASK_STRIDE).flatten(1) > 145
        return (weights * (is_bright.gather(1, cells.long()) != truth)).sum() / weights.sum()

    assert disagreement((0, 0)) < min(0.1, *map(disagreement, [(0, 1), (0, -1), (1, 0), (-1, 0)]))


def test_a_label_that_is_only_a_box_trains_no_mask(tmp_path):
    batch = first_batch(write_outline_scene(tmp_path, boxes=24))
    assert 0.15 < batch.outline_samples[..., 0].sum() / batch.present.sum() < 0.7
    maps = torch.randn(8, 7, 48, 48)
    assert (
        mask_loss(maps, torch.zeros_like(batch.outline_samples)) == 0 < mask_loss(maps, batch.outline_samples)
    )


def test_the_card_follows_the_labels_right_angles_and_overlaps(tmp_path):
    files = write_outline_scene(tmp_path)
    card = make_plan(files.options(), files.load()).card
    assert (card.geometry, card.format_version, card.regularise, card.overlapping) == (
        "outline",
        2,
        True,
        False,
    )
    discs = shapely.buffer(shapely.points(files.objects.centres), 32)
    write_layer(files.labels, discs, ["hut"] * len(discs))
    card = make_plan(files.options(), files.load()).card
    assert (card.regularise, card.overlapping) == (False, True)


def test_every_engine_gives_the_same_outlines_with_their_holes():
    model = load_model(OUTLINE_MODEL)
    side = model.card.tile_px[0]
    labels = scatter_outlines(side, seed=5)
    tile = draw_outlines(side, labels)
    (found,) = open_detector(model, "cpu")([tile], model.card.threshold)
    pairs = OUTLINE.close_enough(OUTLINE.pairs(found, labels, 0), 0.75)
    assert len(pairs.labels) > 0.95 * max(len(labels), len(found))
    holes = [
        shapely.get_num_interior_rings(shapely.get_geometry(outlines, 0))
        for outlines in (found.outlines[pairs.detections], labels.outlines[pairs.labels])
    ]
    assert holes[1].any() and np.mean(holes[0] == holes[1]) > 0.95
    in_torch = load_torch_engine(model.path, model.card.architecture, "cpu")
    for engine in (in_torch, OpenVinoEngine(model, bfloat16=False)):
        (same,) = Detector(model.card, engine)([tile], model.card.threshold)
        assert OUTLINE.pairs(same, found, 0).closeness.round(2).tolist().count(1) == len(found) == len(same)
    assert shape_iou(found.outlines, shapely.envelope(found.outlines)).max() < 0.95


@pytest.mark.slow
def test_a_box_model_is_fine_tuned_to_outlines(tmp_path):
    files = write_outline_scene(tmp_path, boxes=8)
    model = load_model(train(files.options(start=STORED_MODEL, steps=100)).model)
    scores = score_model(open_detector(model), write_outline_scene(tmp_path / "other", seed=2).load().scenes)
    assert scores.as_json()["f1_75"] > 0.85
    assert abs(scores.as_json()["area_error"]) < 0.1
