"""STR, the pair of Swin blocks in MA-YOLOv5's prediction head (Fu et al. 2022; Liu et al. 2021 for Swin).

Unlike stock Swin, the padding that fills the last windows is masked, so that no real token attends to it.
"""

import torch
from torch import Tensor, nn

from backend.networks.blocks import C3, Gate

WINDOW = 7
_HEAD_WIDTH = 32
_MASKED = -100.0


class _Windows:
    """Which token of a map lies where in which window, once the map is padded and rolled by `shift`.

    One look-up then does the work of padding, rolling, cutting into windows and splitting into heads.
    """

    def __init__(self, rows: int, columns: int, shift: int, device: torch.device) -> None:
        shifts = [shift if size > WINDOW else 0 for size in (rows, columns)]
        padded = [size + -size % WINDOW for size in (rows, columns)]
        y, x = (
            (torch.arange(size, device=device) + by) % size for size, by in zip(padded, shifts, strict=True)
        )
        y, x = y.view(-1, 1, WINDOW, 1), x.view(1, -1, 1, WINDOW)
        is_padding = (y >= rows) | (x >= columns)
        self.tokens = (y * columns + x).masked_fill(is_padding, 0).view(-1, WINDOW**2)
        """(windows, WINDOW**2). Any token can stand in for the padding, which is masked."""

        # Tokens that the roll wrapped around form regions of their own, and so does the padding.
        regions = ((y < shifts[0]).float() + 2 * (x < shifts[1]).float()).masked_fill(is_padding, -1.0)
        self.mask = (regions.view(-1, WINDOW**2, 1) != regions.view(-1, 1, WINDOW**2)).float() * _MASKED
        """(windows, queries, keys): 0 where a query may see a key, else a large negative number."""

        y = (torch.arange(rows, device=device)[:, None] + (padded[0] - shifts[0])) % padded[0]
        x = (torch.arange(columns, device=device) + (padded[1] - shifts[1])) % padded[1]
        window = y // WINDOW * (padded[1] // WINDOW) + x // WINDOW
        self.places = (window * WINDOW**2 + y % WINDOW * WINDOW + x % WINDOW).flatten()
        """(rows * columns): where each token lies in the flattened `tokens`."""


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
        # Plain integers, so that a saved graph holds no arithmetic on shapes.
        batch, rows, columns, width = map(int, x.shape)
        windows, head_width = _Windows(rows, columns, self.shift, x.device), width // self.heads
        heads = torch.arange(self.heads, device=x.device)

        qkv = self.qkv(x).reshape(batch, -1, head_width)
        first = (windows.tokens * (3 * self.heads) + heads[:, None, None]).flatten()
        query, key, value = (
            qkv.index_select(1, first + part * self.heads).view(batch, -1, WINDOW**2, head_width)
            for part in range(3)
        )
        bias = self.offset_bias.index_select(0, self.offset_index).T.reshape(-1, 1, WINDOW**2, WINDOW**2)
        logits = query @ key.transpose(2, 3) * head_width**-0.5 + (bias + windows.mask).flatten(0, 1)
        attended = (logits.softmax(-1).to(value.dtype) @ value).view(batch, -1, head_width)

        back = (windows.places[:, None] + heads * int(windows.tokens.numel())).flatten()
        return self.project(attended.index_select(1, back).view(batch, rows, columns, width))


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
