"""Bringing the outputs of a network into one of the layouts of `layouts`.

An arrangement takes all of a network's outputs and the number of tiles in the batch, and gives one item for
each tile. The keyword arguments are bound when the model is recognised.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backend.modelfile.layouts import Output
from backend.modelfile.masks import PositionMasks, PrototypeMasks, Tiles

Outputs = Sequence[NDArray[Any]]
Arrangement = Callable[[Outputs, int], Tiles]

USUAL_CAPS = (100, 300, 1000)
"""The limits that exporters put on the objects in one image."""


def one_table(outputs: Outputs, _tiles: int, *, flip: bool = False) -> Output:
    """The first output, with its last two axes swapped if `flip`."""
    table = np.asarray(outputs[0], np.float32)
    return table.transpose(0, 2, 1) if flip else table


def position_masks(outputs: Outputs, _tiles: int) -> list[PositionMasks]:
    """Our own outline models' table and mask maps."""
    return [PositionMasks(table, maps) for table, maps in zip(*outputs, strict=True)]


def prototype_masks(
    outputs: Outputs, _tiles: int, *, by_rows: bool, flip: bool = False
) -> list[PrototypeMasks]:
    """YOLO segmentation: a table whose candidates end in their masks' weights, and the prototypes."""
    tiles = []
    for table, maps in zip(*sorted(outputs, key=np.ndim), strict=True):
        rows, weights = np.split(np.asarray(table if by_rows else table.T, np.float32), [-len(maps)], axis=1)
        tiles.append(
            PrototypeMasks(rows if by_rows != flip else rows.T, np.asarray(maps, np.float32), weights)
        )
    return tiles


def queries(outputs: Outputs, _tiles: int, *, tile_px: tuple[int, int], has_class_column: bool) -> Output:
    """RT-DETR's rows: cx, cy, w and h from 0 to 1, then a score for each class or one score and a class."""
    table = np.asarray(outputs[0], np.float32)
    centres, sizes, rest = table[..., :2] * tile_px, table[..., 2:4] * tile_px, table[..., 4:]
    if not has_class_column:
        rest = np.stack([rest.max(axis=-1), rest.argmax(axis=-1)], axis=-1)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2, rest], axis=-1, dtype=np.float32)


def numbered_rows(outputs: Outputs, tiles: int) -> Output:
    """YOLOv7's rows for a whole batch: the tile's number, x1, y1, x2, y2, class and score."""
    rows = outputs[0]
    return _padded([rows[rows[:, 0] == tile][:, [1, 2, 3, 4, 6, 5]] for tile in range(tiles)])


def separate_lists(
    outputs: Outputs, tiles: int, *, boxes: int, scores: int, classes: int, counts: int | None
) -> Output:
    """Corners, scores and classes as outputs of their own, and perhaps how many of each tile's are real."""
    parts = (outputs[boxes], outputs[scores][..., None], outputs[classes][..., None])
    table = np.concatenate(parts, axis=-1, dtype=np.float32)
    tables = list(table) if table.ndim == 3 else [table]
    if counts is not None:
        tables = [rows[: int(n)] for rows, n in zip(tables, outputs[counts].reshape(tiles), strict=True)]
    return _padded(tables)


def _padded(tables: Sequence[NDArray[Any]]) -> Output:
    """Zeros fill each table up to the next usual cap, so that only a list of that length looks full."""
    longest = max(map(len, tables))
    length = next((cap for cap in USUAL_CAPS if cap >= longest), longest + 1)
    output = np.zeros((len(tables), length, 6), np.float32)
    for target, rows in zip(output, tables, strict=True):
        target[: len(rows)] = rows
    return output
