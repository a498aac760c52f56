import pytest
import torch

from backend.training.optim.muon import Muon, orthogonalise
from tests.backend.fake_gpu import aten, fake_gpu


@pytest.mark.parametrize("shape", [(16, 144), (160, 40), (32, 32)])
@pytest.mark.parametrize("size", [1e-8, 1, 1e6])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 0.02), (True, 0.06)])
def test_an_update_keeps_its_directions_and_evens_out_their_strengths(shape, size, bfloat16, tolerance):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    strengths = torch.logspace(0, -1.3, min(shape))
    matrices = torch.stack([left * strengths @ right * size, torch.randn(shape)])
    result = left.T @ orthogonalise([matrices], [torch.ones(2)], bfloat16)[0][0].float() @ right.T
    torch.testing.assert_close(result, result.diag().diag(), atol=tolerance, rtol=0)
    assert 0.6 < result.diag().min() <= result.diag().max() < 1.3


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_gradient_of_low_rank_gives_a_bounded_update(bfloat16):
    torch.manual_seed(0)
    (update,) = orthogonalise([torch.randn(1, 64, 2) @ torch.randn(1, 2, 200)], [torch.ones(1)], bfloat16)
    assert 0.6 < torch.linalg.svdvals(update.float()).max() < 1.3


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_step_turns_a_filter_by_its_rate_and_keeps_its_norm(layout):
    torch.manual_seed(0)
    weight, idle = (
        torch.nn.Parameter(7 * torch.randn(32, 16, 3, 3).to(memory_format=layout)) for _ in range(2)
    )
    before, idle_before = weight.detach().clone(), idle.detach().clone()
    weight.grad, idle.grad = torch.randn_like(weight), torch.zeros_like(idle)
    Muon([{"params": [weight, idle], "lr": 0.02}]).step()
    assert weight.norm().item() == pytest.approx(before.norm().item())
    assert ((weight - before).norm() / before.norm()).item() == pytest.approx(0.02, rel=0.3)
    assert torch.cosine_similarity((before - weight).flatten(), weight.grad.flatten(), 0) > 0.9
    torch.testing.assert_close(idle.detach(), idle_before)


def test_the_padding_that_a_gpu_uses_changes_no_update():
    torch.manual_seed(0)
    stacks = [torch.randn(shape) for shape in ((2, 16, 144), (1, 160, 40), (3, 32, 32), (1, 300, 280))]
    gains = [torch.rand(len(stack)) for stack in stacks]
    with fake_gpu("mps") as gpu:
        padded = orthogonalise(*([tensor.to(gpu.device) for tensor in each] for each in (stacks, gains)))
        assert aten.constant_pad_nd.default in gpu.operations
    torch.testing.assert_close(padded, orthogonalise(stacks, gains), atol=1e-4, rtol=0)
