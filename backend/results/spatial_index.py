"""Filling a layer's empty R-tree with packed nodes, many times faster than SQLite inserts rows into it.

GDAL does the same, but only for the rows that it writes itself, one at a time. The three tables behind an
R-tree are part of SQLite's file format, and `SELECT rtreecheck(name)` checks them.
Where Bandit is told to pass a statement, only quoted names are written into it.
"""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from backend.geometry.types import Floats, Ints
from backend.results.tables import quote

_CAPACITY = 51
"""The cells of a node, in a file whose pages have 2 KB or more."""
_NODE = np.dtype(
    [("depth", ">u2"), ("count", ">u2"), ("cells", [("id", ">i8"), ("box", ">f4", (2, 2))], _CAPACITY)]
)
"""The tree's `depth` counts only in its root. A cell is a row or a child node."""
_ROOT = 1

Boxes = NDArray[np.float32]
"""(N, 2, 2): the least and the greatest x, and then y."""


@dataclass(frozen=True)
class Level:
    """Nodes that hold items, which are numbered from 0, and the `boxes` around those nodes."""

    nodes: bytes
    boxes: Boxes
    owners: str
    """Each item's node, or -1, as a JSON array. SQLite reads that faster than it takes parameters."""

    @classmethod
    def of_rows(cls, bounds: Floats) -> Self:
        """The leaves for rows with these (N, 4) bounds. An empty shape has NaN, and is left out."""
        spans = bounds.reshape(-1, 2, 2).transpose(0, 2, 1)
        rounded, outwards = spans.astype(np.float32), np.array([-np.inf, np.inf], np.float32)
        falls_short = (rounded - spans) * np.sign(outwards) < 0
        return cls.of(np.where(falls_short, np.nextafter(rounded, outwards), rounded))

    @classmethod
    def of(cls, boxes: Boxes) -> Self:
        """The nodes are filled evenly, since SQLite cannot delete from a tree with a nearly empty branch."""
        items = np.flatnonzero(~np.isnan(boxes[:, 0, 0]))
        if not len(items):
            return cls(b"", boxes[:0], "[]")
        nodes = np.zeros(-(-len(items) // _CAPACITY), _NODE)
        node_at = np.arange(len(items)) * len(nodes) // len(items)
        items = items[_tile_order(boxes[items, 0, 0], boxes[items, 1, 0], node_at)]
        nodes["count"] = np.bincount(node_at)
        is_used = _are_used(nodes)
        nodes["cells"]["id"][is_used], nodes["cells"]["box"][is_used] = items, boxes[items]
        starts, owners = np.flatnonzero(np.diff(node_at, prepend=-1)), np.full(len(boxes), -1)
        low, high = (
            np.minimum.reduceat(boxes[items, :, 0], starts),
            np.maximum.reduceat(boxes[items, :, 1], starts),
        )
        owners[items] = node_at
        return cls(nodes.tobytes(), np.stack([low, high], axis=2), json.dumps(owners.tolist()))

    def numbered_from(self, first: int) -> NDArray[Any]:
        """The nodes, with `first` as the number of the first item."""
        nodes = np.frombuffer(self.nodes, _NODE).copy()
        nodes["cells"]["id"] += first * _are_used(nodes)
        return nodes


def _are_used(nodes: NDArray[Any]) -> NDArray[np.bool_]:
    return np.arange(_CAPACITY) < nodes["count"][:, None]


def _tile_order(x: NDArray[Any], y: NDArray[Any], node_at: Ints) -> Ints:
    """Sort-tile-recursive order, for nodes that come out about square. `node_at` is each place's node."""
    count, width, height = int(node_at[-1]) + 1, float(np.ptp(x)), float(np.ptp(y))
    slices = round(min((count * width / height) ** 0.5, count)) if height else count
    by_x = np.argsort(x)
    return by_x[np.lexsort((y[by_x], node_at * slices // count))]


class SpatialIndex:
    """The R-tree `name`. Call `add` for each batch of rows, and then `finish`."""

    def __init__(self, db: sqlite3.Connection, name: str) -> None:
        self._db, self._tree = db, quote(name)
        self._nodes, self._rows, self._parents = (
            quote(f"{name}_{end}") for end in ("node", "rowid", "parent")
        )
        self.can_pack = _can_pack(db, self._nodes)
        self._last_node = _ROOT
        self._leaves: list[Boxes] = []

    def take_all(self) -> tuple[Ints, Boxes]:
        """Empty a tree that `can_pack`, and return the ids and the boxes of the rows that it held."""
        is_leaf = f"nodeno NOT IN (SELECT parentnode FROM {self._parents})"  # nosec B608
        leaves = self._db.execute(f"SELECT data FROM {self._nodes} WHERE {is_leaf}")  # nosec B608
        nodes = np.frombuffer(b"".join(data for (data,) in leaves), _NODE)
        cells = nodes["cells"][_are_used(nodes)]
        for table in (self._nodes, self._rows, self._parents):
            self._db.execute(f"DELETE FROM {table}")  # nosec B608
        self._db.execute(f"INSERT INTO {self._nodes} VALUES (?, ?)", [_ROOT, bytes(_NODE.itemsize)])  # nosec B608
        return cells["id"].astype(np.int64), cells["box"].astype(np.float32)

    def add(self, first_id: int, leaves: Level) -> None:
        """Index the rows from `first_id` on."""
        if self.can_pack:
            self._store(leaves, first_id, self._rows)
            self._leaves.append(leaves.boxes)
        else:
            nodes = leaves.numbered_from(first_id)
            cells = nodes["cells"][_are_used(nodes)]
            values = np.column_stack([cells["id"], cells["box"].reshape(-1, 4)]).tolist()
            self._db.executemany(f"INSERT INTO {self._tree} VALUES (?, ?, ?, ?, ?)", values)  # nosec B608

    def finish(self) -> None:
        """Build the levels above the leaves, and make their top node the root."""
        if self._last_node == _ROOT:
            return
        boxes, depth = np.concatenate(self._leaves), 0
        while len(boxes) > 1:
            level = Level.of(boxes)
            self._store(level, self._last_node + 1 - len(boxes), self._parents)
            boxes, depth = level.boxes, depth + 1
        db, top = self._db, self._last_node
        (data,) = db.execute(f"SELECT data FROM {self._nodes} WHERE nodeno = {top}").fetchone()  # nosec B608
        root = np.frombuffer(data, _NODE).copy()
        root["depth"] = depth
        db.execute(f"UPDATE {self._nodes} SET data = ? WHERE nodeno = {_ROOT}", [root.tobytes()])  # nosec B608
        db.execute(f"DELETE FROM {self._nodes} WHERE nodeno = {top}")  # nosec B608
        links, owner = (self._parents, "parentnode") if depth else (self._rows, "nodeno")
        db.execute(f"UPDATE {links} SET {owner} = {_ROOT} WHERE {owner} = {top}")  # nosec B608

    def _store(self, level: Level, first_item: int, links: str) -> None:
        """Add the nodes and, to the table `links`, the node of each item."""
        blobs = level.numbered_from(first_item).view(f"V{_NODE.itemsize}").tolist()
        first_node = self._last_node + 1
        self._db.executemany(f"INSERT INTO {self._nodes} VALUES (?, ?)", enumerate(blobs, first_node))  # nosec B608
        self._db.execute(
            f"INSERT INTO {links} SELECT key + ?, value + ? FROM json_each(?) WHERE value >= 0",  # nosec B608
            (first_item, first_node, level.owners),
        )
        self._last_node += len(blobs)


def _can_pack(db: sqlite3.Connection, nodes: str) -> bool:
    """SQLite's defensive mode, which a system's own build may turn on, closes an R-tree's tables."""
    try:
        db.execute(f"DELETE FROM {nodes} WHERE 0")  # nosec B608
    except sqlite3.OperationalError:
        return False
    return bool(db.execute(f"SELECT length(data) FROM {nodes}").fetchone() == (_NODE.itemsize,))  # nosec B608
