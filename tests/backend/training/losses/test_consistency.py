"""The loss for scores that change when the image moves."""

from dataclasses import replace

import pytest
import torch

from backend.networks.architecture import STRIDES, Architecture
from backend.networks.dense_head import BINS
from backend.networks.network import Network
from backend.training.loop import Length, Loop
from backend.training.losses.consistency import consistency_loss, with_shifted_copies
from backend.training.recipes import RECIPES
from tests.backend.training.test_loop import CPU, batch, tiny, unscored

SHIFT = (17, 6)


def loss_between(first, second):
    """Each image has one peak, given as its level, its place in pixels and its score."""
    maps = [torch.full((2, 4 * BINS + 1, 192 // stride, 192 // stride), -20.0) for stride in STRIDES]
    for image, (level, x, y, score) in enumerate((first, second)):
        maps[level][image, -1, y // STRIDES[level], x // STRIDES[level]] = torch.tensor(score).logit()
    return float(consistency_loss(tiny().head, maps, 1, SHIFT))


def test_the_copies_are_the_first_half_moved_and_other_images_fill_the_gap():
    images = torch.rand(3, 2, 64, 64)
    shown = with_shifted_copies(images, SHIFT)
    assert torch.equal(shown[:3], images)
    assert torch.equal(shown[3:, :, 6:, 17:], images[:2, :, :-6, :-17])
    assert torch.equal(shown[3:, :, :6], images[1:, :, :6])


@pytest.mark.parametrize(("level", "x", "y"), [(0, 97, 86), (0, 104, 88), (1, 97, 86)])
def test_a_peak_may_move_to_the_next_cell_or_level(level, x, y):
    assert loss_between((0, 80, 80, 0.8), (level, x, y, 0.8)) == pytest.approx(0, abs=1e-5)


def test_the_loss_grows_with_the_change_in_either_direction():
    weaker, gone = (loss_between((0, 80, 80, 0.8), (0, 97, 86, score)) for score in (0.6, 1e-9))
    assert 0.1 < weaker < gone
    assert loss_between((0, 80, 80, 0.6), (0, 97, 86, 0.8)) == pytest.approx(weaker)
    assert loss_between((0, 80, 80, 0.8), (0, 80, 80, 0.8)) > gone / 2


@pytest.mark.parametrize(("arch", "geometry"), [("sasam-tiny", "oriented"), ("yolov5-n", "box")])
def test_the_steady_recipe_adds_the_loss_for_either_head(arch, geometry):
    torch.manual_seed(0)
    loop = Loop(Network(Architecture(arch, 2, geometry=geometry)), RECIPES["steady"], CPU)
    loop.run(lambda _: iter([replace(batch(size=3), shift_px=(5, 11))]), Length(1), unscored)
    assert loop.history.losses["consistency"][0] > 0
