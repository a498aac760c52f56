import copy

import pytest
import torch
from timm.layers import LayerNorm2d
from timm.models.convnext import ConvNeXtBlock

from backend.networks.devices import autocast
from backend.training.optim.cpu_layers import use_cpu_layers


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-5), (torch.bfloat16, 0.03)])
def test_the_layers_give_the_outputs_and_the_gradients_of_timm(dtype, tolerance):
    def results(network):
        with autocast(images.device, dtype):
            maps = network(images)
        return maps, *torch.autograd.grad(maps, [images, *network.parameters()], pull)

    torch.manual_seed(0)
    others = [{"conv_mlp": False}, {"use_grn": True}, {"ls_init_value": None}]
    blocks = (ConvNeXtBlock(24, **{"conv_mlp": True} | options) for options in [{}, *others])
    plain = torch.nn.Sequential(LayerNorm2d(24), *blocks)
    torch.nn.init.normal_(plain[1].gamma)
    torch.nn.init.normal_(plain[1].mlp.fc2.bias)
    images, pull = torch.randn(2, 24, 9, 7, requires_grad=True), torch.randn(2, 24, 9, 7)
    fast = copy.deepcopy(plain)
    use_cpu_layers(fast)
    assert [type(a) is not type(b) for a, b in zip(fast, plain, strict=True)] == [True] * 2 + [False] * 3
    assert fast.state_dict().keys() == plain.state_dict().keys()
    for found, expected in zip(results(fast), results(plain), strict=True):
        assert (found - expected).norm() <= tolerance * expected.norm()
