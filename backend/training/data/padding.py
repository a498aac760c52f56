"""Rows of unequal lengths as one tensor, whose shape seldom changes from one step to the next."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SHORTEST = 16


def filled_slots(counts: NDArray[np.intp]) -> NDArray[np.bool_]:
    """bool (rows, slots): the first `counts` slots of each row.

    The number of slots is a power of two, because MPS compiles and keeps a graph for each shape that it sees.
    """
    slots = max(_SHORTEST, 1 << (int(counts.max()) - 1).bit_length())
    return np.arange(slots) < counts[:, None]


def padded(values: NDArray[np.generic], filled: NDArray[np.bool_], padding: object = 0) -> Tensor:
    """Lay `values` out in the filled slots, row by row."""
    table = np.full(filled.shape + values.shape[1:], padding, values.dtype)
    table[filled] = values
    return torch.from_numpy(table)
