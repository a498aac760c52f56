"""The cells of the anchor-free head that each object may train.

They depend on the labels alone, so they are listed on the host. The device then works on a short list of
known length, in place of a table of every object against every cell.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from backend.networks.architecture import STRIDES
from backend.training.data.padding import filled_slots, padded

LATTICE_PX = 4
"""The spacing of `Batch.labelled`. The centre of every cell, at every level, is one of its points."""
CELLS_PER_OBJECT = 10

Indexes = NDArray[np.intp]


class Candidates(NamedTuple):
    """For each image, K pairs of an object and a cell, grouped by object, and P places among those pairs."""

    objects: Tensor
    """int64 (batch, K): rows of `Batch.objects`, in rising order."""
    cells: Tensor
    """int64 (batch, K)."""
    is_pair: Tensor
    """bool (batch, K): false for padding."""
    shortlist: Tensor
    """int64 (batch, P): the first place of each object's group, then the second, up to the tenth."""
    is_listed: Tensor
    """bool (batch, P): false for padding."""


def _runs(lengths: Indexes) -> tuple[Indexes, Indexes]:
    """For runs of these lengths laid end to end: the run of each item, and its place within that run."""
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (lengths.cumsum() - lengths)[runs]


def _cells_inside(objects: NDArray[np.float32], width: int, height: int) -> tuple[Indexes, ...]:
    """Each pair of an object and a cell whose centre lies in it: the object, the cell, and that x and y."""
    strides = np.array(STRIDES)
    grids = np.array([width, height]) // strides[:, None]
    cx, cy, w, h, angle = objects[:, :5].T
    cos, sin = np.cos(angle), np.sin(angle)
    reach = np.column_stack([w * abs(cos) + h * abs(sin), w * abs(sin) + h * abs(cos)]) / 2 + 0.01
    low = np.ceil((objects[:, :2] - reach)[:, None] / strides[:, None] - 0.5).astype(int).clip(min=0)
    end = np.floor((objects[:, :2] + reach)[:, None] / strides[:, None] + 0.5).astype(int).clip(max=grids)
    # An object thinner than a cell may hold no centre, so each also has its nearest P3 cell.
    nearest = (np.ceil(objects[:, :2] / strides[0]).astype(int) - 1).clip(0, grids[0] - 1)
    low[:, 0], end[:, 0] = np.minimum(low[:, 0], nearest), np.maximum(end[:, 0], nearest + 1)

    low, sizes = low.reshape(-1, 2), (end - low).clip(min=0).reshape(-1, 2)
    windows, places = _runs(sizes.prod(1))
    owners, levels = np.divmod(windows, len(strides))
    down, right = np.divmod(places, sizes[windows, 0])
    column, row = low[windows, 0] + right, low[windows, 1] + down
    x, y = ((2 * index + 1) * strides[levels] // 2 for index in (column, row))
    dx, dy = x.astype(np.float32) - cx[owners], y.astype(np.float32) - cy[owners]
    cos, sin = cos[owners], sin[owners]
    inside = (abs(dx * cos + dy * sin) < w[owners] / 2) & (abs(dy * cos - dx * sin) < h[owners] / 2)
    inside |= (levels == 0) & (column == nearest[owners, 0]) & (row == nearest[owners, 1])
    counts = grids.prod(1)
    cells = (counts.cumsum() - counts)[levels] + row * grids[levels, 0] + column
    return owners[inside], cells[inside], x[inside], y[inside]


def list_candidates(objects: Tensor, present: Tensor, labelled: Tensor) -> Candidates:
    """List the labelled cells inside each object. The arguments are those fields of a `Batch`, on the CPU."""
    images, rows = present.numpy().nonzero()
    height, width = (LATTICE_PX * side for side in labelled.shape[1:])
    owners, cells, x, y = _cells_inside(objects.numpy()[images, rows], width, height)
    counted = labelled.numpy()[images[owners], y // LATTICE_PX, x // LATTICE_PX]
    owners, cells = owners[counted], cells[counted]

    pairs_per_image = np.bincount(images[owners], minlength=len(objects))
    _, places = _runs(pairs_per_image)
    _, ranks = _runs(np.bincount(owners))
    listed = np.flatnonzero(ranks < CELLS_PER_OBJECT)
    listed = listed[np.lexsort((ranks[listed], images[owners[listed]]))]
    is_pair = filled_slots(pairs_per_image)
    is_listed = filled_slots(np.bincount(images[owners[listed]], minlength=len(objects)))
    return Candidates(
        padded(rows[owners].astype(np.int64), is_pair, objects.shape[1] - 1),
        padded(cells.astype(np.int64), is_pair),
        torch.from_numpy(is_pair),
        padded(places[listed].astype(np.int64), is_listed),
        torch.from_numpy(is_listed),
    )
