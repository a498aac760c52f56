import math

import numpy as np
import pytest
import torch
from torchvision.ops import box_convert, complete_box_iou

from backend.networks.architecture import DOTA_ANCHORS, Architecture
from backend.networks.cells import cell_centres
from backend.networks.network import Network
from backend.training.data.batch import Batch
from backend.training.losses.anchors import fit_anchors, match_anchors
from backend.training.losses.dense_assigner import assign_cells
from backend.training.losses.dense_loss import distribution_focal_loss
from backend.training.losses.overlaps import complete_iou, probabilistic_iou
from backend.training.optim.gradients import compute_loss
from backend.training.recipes import Emphasis

HEADS = [("sasam-tiny", "box"), ("sasam-tiny", "oriented"), ("sasam-quick", "oriented"), ("yolov5-n", "box")]
CENTRES, STRIDES = cell_centres([torch.empty(1, 1, side, side) for side in (8, 4, 2)])


def loss_and_gradients(name, geometry, objects, labelled):
    """The loss on a 64 px image, and its gradient at each level's map."""
    torch.manual_seed(0)
    network = Network(Architecture(name, 2, geometry=geometry))
    images = torch.randint(255, (1, 3, 64, 64), dtype=torch.uint8)
    batch = Batch.of(images, [objects], labelled)
    maps = network(images / 255)
    loss = sum(compute_loss(network, maps, batch, Emphasis()).values())
    return loss, torch.autograd.grad(loss, maps)


def assign(objects, boxes=None):
    boxes = torch.cat([CENTRES, 3 * STRIDES, 3 * STRIDES], 1) if boxes is None else boxes
    batch = Batch.of(torch.zeros(1, 3, 64, 64), [objects], torch.ones(1, 16, 16, dtype=torch.bool))
    cells, owners, is_positive, quality, _ = assign_cells(batch, boxes[None], torch.zeros(1, len(CENTRES), 1))
    assert not quality[~is_positive].any()
    return cells[is_positive], owners[is_positive], quality[is_positive]


def test_ciou_equals_that_of_torchvision():
    a, b = torch.rand(2, 200, 4, generator=torch.Generator().manual_seed(0)) * 50 + 1
    expected = complete_box_iou(*(box_convert(boxes, "cxcywh", "xyxy") for boxes in (a, b))).diagonal()
    torch.testing.assert_close(complete_iou(a, b), expected, atol=1e-5, rtol=0)


def test_probabilistic_iou_falls_as_a_long_box_turns_and_comes_back_at_half_a_turn():
    turned = torch.tensor([[0, 0, 60, 10, angle] for angle in (0, 0.1, 0.5, math.pi / 2, math.pi)])
    same, little, more, across, reversed_ = probabilistic_iou(turned, turned[:1]).tolist()
    assert same > 0.99 > little > more > across
    assert reversed_ > 0.99


def test_the_side_loss_weighs_the_two_nearest_bins():
    bins = torch.randn(1, 4, 16, generator=torch.Generator().manual_seed(0))
    logs = bins.log_softmax(2)[0]
    expected = (
        0.75 * logs[0, 2]
        + 0.25 * logs[0, 3]
        + logs[1, 0]
        + logs[2, 7]
        + 0.01 * logs[3, 14]
        + 0.99 * logs[3, 15]
    )
    torch.testing.assert_close(
        distribution_focal_loss(bins, torch.tensor([[2.25, 0, 7, 40]]))[0], -expected / 4
    )


def test_an_object_takes_its_ten_best_cells_and_the_best_is_trained_its_own_overlap():
    true = [30, 30, 40, 40, 0, 0]
    cells, _, quality = assign([true])
    assert len(cells) == 10
    assert ((CENTRES[cells] - 30).abs() < 20).all()
    boxes = torch.cat([CENTRES, 3 * STRIDES, 3 * STRIDES], 1)
    torch.testing.assert_close(quality.max(), complete_iou(boxes[cells], torch.tensor(true).float()).max())


def test_a_box_that_holds_no_cell_centre_gets_the_nearest_finest_cell():
    cells, _, quality = assign([[17, 25, 1.5, 1.5, 0, 0]])
    assert CENTRES[cells].tolist() == [[20, 28]]
    assert quality > 0


def test_a_contested_cell_goes_to_the_box_that_it_overlaps_more():
    boxes = torch.tensor([20.0, 20, 20, 20]).expand(len(CENTRES), 4)
    _, owners, _ = assign([[20, 20, 18, 18, 0, 0], [20, 20, 20, 20, 0, 0]], boxes)
    assert owners.unique().tolist() == [1]


def test_equal_objects_do_not_share_a_cell():
    cells, owners, _ = assign([[20, 20, 20, 20, 0, 0]] * 2)
    assert len(cells) == len(cells.unique()) > 0
    assert not owners.any()


def test_every_object_has_its_best_cell_before_any_has_its_second():
    _, owners, quality = assign([[14, 14, 24, 24, 0, 0], [46, 46, 30, 30, 0, 0]])
    assert owners[:4].tolist() == [0, 1, 0, 1]
    assert quality[:2].tolist() == [quality[owners == row].max() for row in (0, 1)]


@pytest.mark.parametrize(("name", "geometry"), HEADS)
def test_padding_changes_no_loss(name, geometry):
    network = Network(Architecture(name, 2, geometry=geometry))
    images = torch.randint(255, (2, 3, 64, 64), dtype=torch.uint8)
    few, many = [[5, 6, 12, 14, 0.2, 1]], [[x, 30, 20, 40, 0, 0] for x in range(10, 50)]
    labelled, maps = torch.ones(2, 16, 16, dtype=torch.bool), network(images[:1] / 255)
    alone, padded = Batch.of(images[:1], [few], labelled[:1]), Batch.of(images, [few, many], labelled)[:1]
    assert (alone.objects.shape[1], padded.objects.shape[1]) == (16, 64)
    torch.testing.assert_close(*(compute_loss(network, maps, b, Emphasis()) for b in (alone, padded)))


def test_anchors_match_within_a_factor_of_four_in_three_cells():
    def on_level(row, level):
        anchors = torch.tensor(DOTA_ANCHORS).float().view(3, 3, 2)
        slots, is_positive = match_anchors(torch.tensor([[row]]), anchors, ((8, 8), (4, 4), (2, 2)))
        return {divmod(slot, 3) for slot in slots[0, 0, level][is_positive[0, 0, level]].tolist()}

    assert on_level([17.0, 30, 50, 20, 0, 0], 0) == {(c, s) for c in (26, 25, 34) for s in (1, 2)}
    assert {cell for cell, _ in on_level([17.0, 30, 50, 20, 0, 0], 1)} == {64 + 5, 64 + 4, 64 + 9}
    assert {cell for cell, _ in on_level([1.0, 1, 11, 11, 0, 0], 0)} == {0}


def test_fitted_anchors_lie_on_the_clusters_of_sizes():
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [size * rng.uniform(0.95, 1.05, (100, 2)) for size in ((10, 10), (20, 80), (200, 200))]
    )
    anchors = np.array(fit_anchors(sizes))
    assert (np.diff(anchors.prod(1)) >= 0).all()
    ratios = sizes[:, None] / anchors
    assert np.maximum(ratios, 1 / ratios).max(2).min(1).max() < 1.3
    assert len(fit_anchors(np.array([[30.0, 30.0]]))) == 9


@pytest.mark.parametrize(("name", "geometry"), HEADS)
def test_an_unlabelled_area_gives_no_loss(name, geometry):
    labelled = torch.zeros(1, 16, 16, dtype=torch.bool)
    labelled[:, :8, :8] = True
    objects = [[16, 16, 20, 20, 0, 0], [32, 16, 24, 24, 0, 1], [50, 50, 20, 20, 0, 1]]
    for gradient in loss_and_gradients(name, geometry, objects, labelled)[1]:
        trained, half = gradient[0].abs().sum(0) > 0, gradient.shape[2] // 2
        assert trained[:half, :half].all()
        assert trained.sum() == half**2
    assert loss_and_gradients(name, geometry, objects, labelled & False)[0] == 0


@pytest.mark.parametrize(("name", "geometry"), HEADS)
@pytest.mark.parametrize("objects", [[], [[63, 1, 90, 1, 0.7, 1]], [[32, 32, 900, 900, 0, 0]]], ids=str)
def test_empty_tiles_and_extreme_boxes_give_a_finite_loss(name, geometry, objects):
    loss, gradients = loss_and_gradients(name, geometry, objects, torch.ones(1, 16, 16, dtype=torch.bool))
    assert 0 < loss < math.inf
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_a_class_weight_scales_the_pull_of_its_own_objects():
    torch.manual_seed(0)
    network = Network(Architecture("sasam-quick", 2))
    images = torch.randint(255, (1, 3, 64, 64), dtype=torch.uint8)
    objects = [torch.tensor([[14.0, 32, 24, 24, 0, 0], [50, 32, 24, 24, 0, 1]])]
    maps = network(images / 255)

    def right_over_left(weights):
        batch = Batch.of(images, objects, torch.ones(1, 16, 16, dtype=torch.bool), weights)
        (pull,) = torch.autograd.grad(compute_loss(network, maps, batch, Emphasis())["box"], maps[0])
        return pull[..., 4:].abs().sum() / pull[..., :4].abs().sum()

    torch.testing.assert_close(right_over_left(torch.tensor([1.0, 3.0])), 3 * right_over_left(None))
