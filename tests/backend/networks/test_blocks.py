"""The published blocks, against their defining properties and independent references."""

import itertools

import pytest
import torch
from timm.models.swin_transformer import SwinTransformerBlock
from torch import nn
from torch.nn import functional

from backend.networks.architecture import SasamVariant
from backend.networks.arfca import Arfca, BranchWeights, softmax_sum
from backend.networks.dense_head import decode_shapes, enclosing_sizes, encode_shapes
from backend.networks.psa import PsaBlock
from backend.networks.sasam import C2psaSasam, Sasam
from backend.networks.swin import SwinBlock, WindowAttention
from backend.training.losses.overlaps import probabilistic_iou


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def pyramid(widths):
    return [torch.randn(2, width, side, side) for width, side in zip(widths, (8, 4, 2), strict=True)]


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_sasam_has_the_listed_parameters_with_its_biases_at_zero():
    sasam = Sasam(128, "bilinear")
    assert count(sasam) == 12_960
    assert not any(bias.any() for name, bias in sasam.mlps.named_parameters() if name.endswith("bias"))
    assert not sasam.level_bias.any()


@pytest.mark.parametrize("shared", [True, False])
def test_one_mlp_serves_three_levels_that_differ_only_by_their_bias(shared):
    sasam, x = Sasam(16, "bilinear", shared), torch.randn(2, 16, 4, 4)
    weights = [sasam.channel_weights(x, level) for level in range(3)]
    assert (torch.equal(weights[0], weights[1]) and torch.equal(weights[0], weights[2])) == shared

    sasam.level_bias.data[1] = 2.0
    assert torch.equal(sasam.channel_weights(x, 0), weights[0])
    torch.testing.assert_close(sasam.channel_weights(x, 1).logit(), weights[1].logit() + 2)


def test_each_level_keeps_its_own_batch_statistics():
    sasam = Sasam(16, "bilinear")
    levels = pyramid([16] * 3)
    sasam([levels[0], levels[1] * 100, levels[2]])
    variances = [m.running_var.mean() for m in sasam.modules() if isinstance(m, nn.BatchNorm2d)]
    assert len(variances) == 3
    assert variances[1] > 3 * max(variances[0], variances[2])


def test_pixel_shuffle_starts_without_a_checkerboard():
    up = Sasam(8, "pixel-shuffle").up4(torch.randn(1, 8, 3, 3))
    torch.testing.assert_close(up, functional.interpolate(up[..., ::2, ::2], scale_factor=2.0))


def test_the_three_ways_of_upsampling_differ_and_fuse_at_p3():
    levels, fused = pyramid([8] * 3), []
    for upsampling in ("pixel-shuffle", "bilinear", "nearest"):
        torch.manual_seed(1)
        fused.append(Sasam(8, upsampling)(levels))
        assert fused[-1].shape == levels[0].shape
    assert not any(torch.allclose(a, b, atol=1e-3) for a, b in itertools.combinations(fused, 2))


def test_every_level_of_the_stage_hears_from_every_other():
    stage = C2psaSasam(SasamVariant(widths=(8, 16, 24), shared_width=8)).eval()
    levels = [level.requires_grad_() for level in pyramid([8, 16, 24])]
    for output in stage(levels):
        assert all(grad.any() for grad in torch.autograd.grad(output.sum(), levels, retain_graph=True))


def test_stock_psa_is_scaled_dot_product_attention():
    block, x = PsaBlock(128).eval(), torch.randn(2, 128, 3, 5)
    query, key, value = block.qkv(x).view(2, 2, 128, 15).transpose(2, 3).split([32, 32, 64], 3)
    attended = functional.scaled_dot_product_attention(query, key, value).transpose(2, 3).reshape(x.shape)
    y = x + block.project(attended + block.position(value.transpose(2, 3).reshape(x.shape)))
    torch.testing.assert_close(block(x), y + block.feed_forward(y))


@pytest.mark.parametrize("branches", [2, 3, 4])
def test_arfca_weights_sum_to_one_and_vary_by_pixel(branches):
    logits, ones = BranchWeights(16, branches)(torch.randn(2, 16, 5, 7)), torch.ones(2, 16, 5, 7)
    torch.testing.assert_close(softmax_sum(logits, [ones] * branches), ones)
    first = softmax_sum(logits, [ones, *[0 * ones] * (branches - 1)])
    assert first.std(2).min() > 0
    assert first.std(3).min() > 0


@pytest.mark.parametrize(("width", "sharpness"), [(24, 1), (64, 1), (64, 3000), (256, 1), (1024, 1)])
def test_arfca_and_its_gradients_are_those_of_the_plain_formulas(width, sharpness):
    arfca, x = Arfca(width, (1, 2, 3)).double(), torch.randn(2, width, 5, 7).double()
    attention = arfca.weights
    attention.select.weight.data *= sharpness
    fields = torch.stack(
        [functional.silu(branch.norm(nn.Conv2d.forward(branch.conv, x))) for branch in arfca.branches], 1
    )
    total = fields.sum(1)
    squeezed = attention.squeeze(torch.cat([total.mean(3), total.mean(2)], 2)[..., None])
    gates = attention.rows(squeezed[:, :, :5]).sigmoid() * attention.columns(squeezed[:, :, 5:]).sigmoid().mT
    expected = x + (attention.select(gates).view(fields.shape).softmax(1) * fields).sum(1)

    found, filters = arfca(x), [arfca.branches[1].conv.weight, attention.select.weight]
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), filters) for y in (found, expected)))


@pytest.mark.filterwarnings("ignore")  # The tracer warns that sizes become constants.
@pytest.mark.parametrize("width", [32, 64])
def test_arfca_is_traced_as_the_same_function(width):
    arfca, x = Arfca(width, (1, 2, 3)).eval(), torch.randn(1, width, 5, 7)
    traced = torch.jit.trace(arfca, x, check_trace=False)
    assert "index_select" in str(traced.inlined_graph)
    torch.testing.assert_close(traced(x), arfca(x))


def test_arfca_branches_see_fields_of_3_5_7_and_9():
    for branch, field in zip(Arfca(32, (1, 2, 3, 4)).eval().branches, (3, 5, 7, 9), strict=True):
        x = torch.randn(1, 32, 11, 11, requires_grad=True)
        branch(x)[..., 5, 5].sum().backward()
        rows = x.grad.abs().sum((0, 1, 3)).nonzero()
        assert rows.max() - rows.min() + 1 == field


def test_arfca_of_equal_branches_is_that_branch():
    arfca, x = Arfca(32, (2, 2, 2)).eval(), torch.randn(1, 32, 6, 6)
    for branch in arfca.branches[1:]:
        branch.load_state_dict(arfca.branches[0].state_dict())
    torch.testing.assert_close(arfca(x), x + arfca.branches[0](x))


@pytest.mark.parametrize("shift", [0, 3])
def test_a_swin_block_equals_that_of_timm(shift):
    ours = SwinBlock(64, shift)
    nn.init.normal_(ours.attention.offset_bias)
    theirs = SwinTransformerBlock(64, (14, 21), num_heads=2, window_size=7, shift_size=shift)
    renamed = {
        "attention_norm": "norm1",
        "mlp_norm": "norm2",
        "attention.qkv": "attn.qkv",
        "attention.project": "attn.proj",
        "mlp.0": "mlp.fc1",
        "mlp.2": "mlp.fc2",
    }
    for mine, other in renamed.items():
        theirs.get_submodule(other).load_state_dict(ours.get_submodule(mine).state_dict())
    theirs.attn.relative_position_bias_table.data.copy_(ours.attention.offset_bias)
    x = torch.randn(2, 14, 21, 64)
    torch.testing.assert_close(ours(x), theirs(x), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(10, 9), (5, 16), (14, 7)])
def test_shifted_attention_sees_its_window_but_neither_the_wrap_nor_the_padding(rows, columns):
    """The reference takes each window by itself, with no rolling, padding or mask."""
    attention, x = WindowAttention(32, 3), torch.randn(1, rows, columns, 32)
    nn.init.zeros_(attention.offset_bias)

    def spans(size):
        return itertools.pairwise([0, *range(3, size, 7), size] if size > 7 else [0, size])

    expected = torch.empty_like(x)
    for (top, bottom), (left, right) in itertools.product(spans(rows), spans(columns)):
        window = x[:, top:bottom, left:right]
        attended = functional.scaled_dot_product_attention(*attention.qkv(window.flatten(1, 2)).chunk(3, 2))
        expected[:, top:bottom, left:right] = attention.project(attended).view(window.shape)
    torch.testing.assert_close(attention(x), expected, atol=1e-5, rtol=1e-5)


def test_oriented_shapes_survive_encoding_and_do_not_depend_on_how_the_box_is_written():
    boxes = torch.cat([torch.rand(300, 4) * 80 + 4, torch.rand(300, 1) * 12 - 6], 1)
    boxes[:50, 3] = boxes[:50, 2]
    decoded = decode_shapes(torch.cat([boxes[:, :2], enclosing_sizes(boxes)], 1), encode_shapes(boxes))
    assert probabilistic_iou(decoded, boxes).min() > 0.98
    torch.testing.assert_close((4 * decoded[:, 4]).sin(), (4 * boxes[:, 4]).sin(), atol=1e-3, rtol=0)

    swapped = boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, torch.pi / 2])
    torch.testing.assert_close(encode_shapes(swapped), encode_shapes(boxes), atol=1e-4, rtol=0)


def test_arfca_keeps_its_dilated_filters_out_of_bfloat16_on_a_cpu():
    arfca, types = Arfca(128, (1, 2, 3)), []
    for branch in arfca.branches:
        branch.conv.register_forward_hook(lambda _, __, output: types.append(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        arfca(torch.rand(2, 128, 8, 8).bfloat16())
    assert types == [torch.float32] * 3
