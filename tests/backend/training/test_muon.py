import pytest
import torch

from backend.training.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(16, 144), (160, 40), (32, 32)])
@pytest.mark.parametrize("size", [1e-8, 1, 1e6])
def test_an_update_keeps_its_directions_and_evens_out_their_strengths(shape, size):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    strengths = torch.logspace(0, -1.3, min(shape))
    result = left.T @ orthogonalise(left * strengths @ right * size) @ right.T
    torch.testing.assert_close(result, result.diag().diag(), atol=0.02, rtol=0)
    assert 0.6 < result.diag().min() <= result.diag().max() < 1.3


def test_a_step_turns_a_filter_by_its_rate_and_keeps_its_norm():
    torch.manual_seed(0)
    weight, idle = (torch.nn.Parameter(7 * torch.randn(32, 16, 3, 3)) for _ in range(2))
    before, idle_before = weight.detach().clone(), idle.detach().clone()
    weight.grad, idle.grad = torch.randn_like(weight), torch.zeros_like(idle)
    Muon([{"params": [weight, idle], "lr": 0.02}]).step()
    assert weight.norm().item() == pytest.approx(before.norm().item())
    assert ((weight - before).norm() / before.norm()).item() == pytest.approx(0.02, rel=0.3)
    assert ((weight - before) * weight.grad).sum() < 0
    torch.testing.assert_close(idle.detach(), idle_before)
