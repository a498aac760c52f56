"""Moving many rows between two layers, as the Confidence slider does."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from backend.geometry.types import Ints
from backend.results.blobs import add_spatial_functions
from backend.results.spatial_index import Boxes, Level, SpatialIndex
from backend.results.tables import Table

_FEWEST_ROWS = 1000
_COST_OF_A_MOVE = 50
"""Moving one row between two spatial indexes takes as long as packing this many into a new one."""
_BATCH = 2**17
_CACHE_KB = 64_000


def move_rows(
    source: Table, target: Table, where: str, values: Sequence[Any], changes: Mapping[str, Any]
) -> None:
    """As `Table.move`. If it is quicker, both spatial indexes are built anew."""
    db, ids = source.db, source.ids(where, values)
    if not len(ids):
        return
    db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")  # The rows lie all over the file.
    chosen = "rowid IN (SELECT value FROM json_each(?))", [json.dumps(ids.tolist())]
    is_few = len(ids) < _FEWEST_ROWS or len(ids) * _COST_OF_A_MOVE < source.count() + target.count()
    trees = [] if is_few else [SpatialIndex(db, name) for table in (source, target) if (name := table.index)]
    if len(trees) < 2 or not all(tree.can_pack for tree in trees):
        source.move(target, *chosen, changes)
        return
    (old_ids, old_boxes), (other_ids, other_boxes) = (tree.take_all() for tree in trees)
    db.create_function("ST_IsEmpty", 1, lambda _: True)  # The index's trigger then passes over each row.
    try:
        last_id = source.move(target, *chosen, changes)
    finally:
        add_spatial_functions(db)
    has_moved = np.isin(old_ids, ids)
    _fill(trees[0], old_ids[~has_moved], old_boxes[~has_moved])
    arrived = last_id + 1 - len(ids) + np.searchsorted(ids, old_ids[has_moved])
    _fill(trees[1], np.concatenate([other_ids, arrived]), np.vstack([other_boxes, old_boxes[has_moved]]))


def _fill(tree: SpatialIndex, ids: Ints, boxes: Boxes) -> None:
    batches = ids // _BATCH
    for batch in np.unique(batches).tolist():
        own, spaced = batches == batch, np.full((_BATCH, 2, 2), np.nan, np.float32)
        spaced[ids[own] % _BATCH] = boxes[own]
        tree.add(batch * _BATCH, Level.of(spaced))
    tree.finish()
