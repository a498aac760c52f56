"""STR, the pair of Swin blocks in MA-YOLOv5's prediction head (Fu et al. 2022; Liu et al. 2021 for Swin).

Unlike stock Swin, the padding that fills the last windows is masked, so that no real token attends to it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from backend.networks.blocks import C3, Gate

WINDOW = 7
_HEAD_WIDTH = 32
_MASKED = -100.0


def _partition(x: Tensor) -> Tensor:
    """(batch, H, W, width) to (batch, windows, WINDOW**2, width)."""
    batch, rows, columns, width = x.shape
    x = x.reshape(batch, rows // WINDOW, WINDOW, columns // WINDOW, WINDOW, width)
    return x.transpose(2, 3).reshape(batch, -1, WINDOW**2, width)


def _join(windows: Tensor, rows: int, columns: int) -> Tensor:
    x = windows.reshape(len(windows), rows // WINDOW, columns // WINDOW, WINDOW, WINDOW, -1)
    return x.transpose(2, 3).reshape(len(windows), rows, columns, -1)


def _window_mask(rows: int, columns: int, shifts: tuple[int, int], device: torch.device) -> Tensor:
    """(windows, queries, keys): 0 where a query may see a key, else a large negative number."""
    y, x = (
        (torch.arange(size + -size % WINDOW, device=device) + shift) % (size + -size % WINDOW)
        for size, shift in zip((rows, columns), shifts, strict=True)
    )
    # Tokens that the roll wrapped around form regions of their own, and so does the padding.
    regions = (y < shifts[0]).float()[:, None] + 2 * (x < shifts[1]).float()
    regions = regions.masked_fill((y >= rows)[:, None] | (x >= columns), -1.0)
    regions = _partition(regions[None, :, :, None])[0]
    return (regions != regions.transpose(1, 2)).float() * _MASKED


class WindowAttention(nn.Module):
    """Self-attention inside windows. (batch, H, W, width) in and out."""

    offset_index: Tensor

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.heads = max(width // _HEAD_WIDTH, 1)
        self.shift = shift
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.offset_bias = nn.Parameter(torch.empty((2 * WINDOW - 1) ** 2, self.heads))
        nn.init.trunc_normal_(self.offset_bias, std=0.02)
        positions = torch.cartesian_prod(torch.arange(WINDOW), torch.arange(WINDOW))
        dy, dx = (positions[:, None] - positions + WINDOW - 1).unbind(2)
        self.register_buffer("offset_index", (dy * (2 * WINDOW - 1) + dx).flatten(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        _, rows, columns, _ = x.shape
        shifts = (self.shift if rows > WINDOW else 0, self.shift if columns > WINDOW else 0)
        x = functional.pad(x, (0, 0, 0, -columns % WINDOW, 0, -rows % WINDOW))
        x = x.roll((-shifts[0], -shifts[1]), (1, 2))

        # Each is (batch, windows, heads, tokens, head width).
        query, key, value = (
            self.qkv(_partition(x)).unflatten(3, (3 * self.heads, -1)).transpose(2, 3).chunk(3, 2)
        )
        bias = self.offset_bias.index_select(0, self.offset_index).T.reshape(self.heads, WINDOW**2, WINDOW**2)
        mask = _window_mask(rows, columns, shifts, x.device)
        logits = query @ key.transpose(3, 4) * query.shape[-1] ** -0.5 + bias + mask[:, None]
        attended = self.project((logits.softmax(-1).to(value.dtype) @ value).transpose(2, 3).flatten(3))

        return _join(attended, x.shape[1], x.shape[2]).roll(shifts, (1, 2))[:, :rows, :columns]


class SwinBlock(nn.Module):
    """(batch, H, W, width) in and out."""

    def __init__(self, width: int, shift: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, shift)
        self.mlp_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x))
        return x + self.mlp(self.mlp_norm(x))


class SwinPair(nn.Module):
    """Plain windows, then shifted ones. (batch, width, H, W) in and out."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.plain = SwinBlock(width, 0)
        self.shifted = SwinBlock(width, WINDOW // 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.shifted(self.plain(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


class SwinStage(nn.Module):
    """A C3 whose bottlenecks are a Swin pair, added through a gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.c3 = C3(width, width, SwinPair(width // 2))
        self.gate = Gate(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.gate(x, self.c3(x))
