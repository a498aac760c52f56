import pytest
import torch

from backend.networks.architecture import Architecture
from backend.networks.network import Network
from backend.training.transfer import transfer_weights

RGB = ("red", "green", "blue")


def pair(old, new, classes):
    torch.manual_seed(0)
    source, target = Network(old), Network(new)
    # With fresh batch statistics the output hardly depends on the input.
    torch.optim.swa_utils.update_bn([torch.rand(16, len(old.bands), 64, 64)], source)
    return source, target, transfer_weights(source, target, classes)


@torch.no_grad()
def output(network, images):
    return network.head.decode(network.eval()(images))


def assert_same(a, b):
    torch.testing.assert_close(a, b, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("name", ["sasam-tiny", "sasam-quick", "yolov5-n"])
def test_kept_classes_score_as_before_in_their_new_places(name):
    source, target, share = pair(Architecture(name, 2), Architecture(name, 3), {0: 1, 2: 0})
    images = torch.rand(1, 3, 64, 64)
    old, new = output(source, images), output(target, images)
    assert share == 1
    assert_same(new[:, :4], old[:, :4])
    torch.testing.assert_close(new[:, [4, 6]], old[:, [5, 4]], atol=0, rtol=1e-3)


@pytest.mark.parametrize(
    ("bands", "old_input", "new_input"),
    [
        (("red", "green", "blue", "nir"), [0, 1, 2], [0, 1, 2, 3]),
        (("blue", "green", "red"), [0, 1, 2], [2, 1, 0]),
        (("nir", "red", "green"), [0, 1, 3], [3, 0, 1]),
        (("grey",), [1, 1, 1], [1]),
    ],
)
def test_other_bands_start_from_the_same_function(bands, old_input, new_input):
    source, target, _ = pair(Architecture("sasam-tiny", 1), Architecture("sasam-tiny", 1, bands), {0: 0})
    images = torch.rand(1, 4, 64, 64)
    assert_same(output(target, images[:, new_input]), output(source, images[:, old_input]))


def test_a_change_of_geometry_keeps_the_centres_and_the_scores():
    source, target, share = pair(
        Architecture("sasam-tiny", 1), Architecture("sasam-tiny", 1, RGB, "oriented"), {0: 0}
    )
    images = torch.rand(1, 3, 64, 64)
    assert 0.7 < share < 1
    assert_same(output(target, images)[:, [0, 1, 4]], output(source, images)[:, [0, 1, 4]])


@pytest.mark.parametrize(
    ("plain", "full"),
    [
        ("sasam-lite-host", "sasam-lite"),
        ("sasam-quick-host", "arfca-quick-swin"),
        ("yolov5-n", "ma-yolov5-n"),
    ],
)
def test_attention_added_to_a_trained_network_changes_nothing_at_first(plain, full):
    source, target, _ = pair(Architecture(plain, 2), Architecture(full, 2), {0: 0, 1: 1})
    images = torch.rand(1, 3, 64, 64)
    assert_same(output(target, images), output(source, images))
