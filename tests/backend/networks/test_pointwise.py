import copy

import torch
from torch import nn

from backend.networks.pointwise import Pointwise, use_pointwise


def test_only_plain_one_by_one_convolutions_change_and_they_compute_the_same():
    torch.manual_seed(0)
    others = [{"stride": 2}, {"groups": 2}, {"padding": 1}, {"bias": False}]
    plain = nn.Sequential(nn.Conv2d(4, 4, 1), *(nn.Conv2d(4, 4, 1, **options) for options in others))
    fast, images = copy.deepcopy(plain), torch.randn(2, 4, 9, 7)
    use_pointwise(fast)
    assert [isinstance(layer, Pointwise) for layer in fast] == [True, False, False, False, True]
    torch.testing.assert_close(fast(images), plain(images))
    torch.testing.assert_close(
        *(torch.autograd.grad(net(images).square().sum(), list(net.parameters())) for net in (fast, plain))
    )
