"""A review in progress: the cell on show, the object in hand, and what can be undone."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle

from rs_detector_plugin.layers.results import CHECKED, DETECTIONS, REVIEW
from rs_detector_plugin.review import store
from rs_detector_plugin.review.cells import Cell, Grid
from rs_detector_plugin.review.settled import Settled
from rs_detector_plugin.review.store import ACCEPTED, ADDED, REJECTED, Item, Rows

_COVERED = 0.999


@dataclass(frozen=True)
class _Edit:
    cell: Cell
    in_hand: Item | None
    added: Rows
    removed: Rows


class Reviewer:
    """Every edit is on the disk before its method returns. Coordinates are those of the file."""

    def __init__(self, path: Path, grid: Grid, order: Iterable[Cell], spacing: float) -> None:
        self.path = path
        self.cell: Cell | None = None
        """None once every cell has been shown."""
        self.items: list[Item] = []
        """The objects that touch the cell, least confident first."""
        self.current: Item | None = None
        self._grid = grid
        self._order = iter(order)
        self._seen: set[Cell] = set()
        self._spacing = spacing
        self._history: list[_Edit] = []
        self.next_cell()

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def rectangle(self) -> QgsRectangle | None:
        return None if self.cell is None else self._grid.rectangle(self.cell)

    def next_cell(self) -> None:
        self.cell = next(
            (cell for cell in self._order if cell not in self._seen and self._is_open(cell)), None
        )
        if self.cell is not None:
            self._seen.add(self.cell)
        self.reload()

    def reload(self, keep: Item | None = None) -> None:
        """Read the cell again, and take in hand `keep`, or else the first undecided object."""
        box = self.rectangle()
        self.items = [] if box is None else self._read(box)
        kept = (item for item in self.items if keep and item.geometry.equals(keep.geometry))
        self.current = next(itertools.chain(kept, (item for item in self.items if not item.decision)), None)

    def step(self, offset: int) -> None:
        if self.items:
            index = next((n for n, item in enumerate(self.items) if item is self.current), -1)
            self.current = self.items[(index + offset) % len(self.items)]

    def pick(self, point: QgsPointXY, tolerance: float) -> bool:
        """Take in hand the object at a point; of several, the one whose centre is nearest."""
        spot = QgsGeometry.fromPointXY(point)
        near = [item for item in self.items if item.geometry.distance(spot) <= tolerance]
        if near:
            self.current = min(near, key=lambda item: item.geometry.centroid().distance(spot))
        return bool(near)

    def accept(self) -> None:
        if self.current is not None:
            self._decide(self.current, self.current.class_name, advance=True)

    def set_class(self, name: str) -> None:
        if self.current is not None:
            self._decide(self.current, name, advance=False)

    def reject(self) -> None:
        """An object that the user drew is simply taken away."""
        item = self.current
        if item is not None:
            rejected = (
                [] if item.decision == ADDED else [(REVIEW, replace(item, decision=REJECTED, fid=None))]
            )
            self._edit(rejected, self._stored(item))
            self.reload()

    def add(self, geometry: QgsGeometry, class_name: str) -> None:
        if self.cell is not None:
            item = Item(geometry, class_name, decision=ADDED)
            self._edit([(REVIEW, item)], [])
            self.reload(item)

    def finish_cell(self) -> None:
        """Accept what is undecided, record the ground as fully checked, and go on."""
        box = self.rectangle()
        if box is not None:
            undecided = [item for item in self._read(box) if not item.decision]
            accepted = [(REVIEW, replace(item, decision=ACCEPTED, fid=None)) for item in undecided]
            self._edit([*accepted, (CHECKED, Item(QgsGeometry.fromRect(box)))], [])
            self.next_cell()

    def undo(self) -> None:
        if not self._history:
            return
        edit = self._history[-1]
        store.change(self.path, edit.removed, edit.added)
        self._history.pop()
        if self.cell is not None and self.cell != edit.cell:
            self._seen.discard(self.cell)
            self._order = itertools.chain([self.cell], self._order)
        self.cell = edit.cell
        self.reload(edit.in_hand)

    def _decide(self, item: Item, class_name: str, advance: bool) -> None:
        decision = ADDED if item.decision == ADDED else ACCEPTED
        decided = replace(item, class_name=class_name, decision=decision, fid=None)
        self._edit([(REVIEW, decided)], self._stored(item))
        self.reload(None if advance else item)

    def _edit(self, add: Rows, remove: Rows) -> None:
        if self.cell is not None:
            self._history.append(_Edit(self.cell, self.current, store.change(self.path, add, remove), remove))

    @staticmethod
    def _stored(item: Item) -> Rows:
        return [(REVIEW, item)] if item.decision else []

    def _read(self, box: QgsRectangle) -> list[Item]:
        """All that touches the cell: an object left unlabelled in checked ground would teach "background"."""
        around = box.buffered(box.width() / 2)
        decided = store.read(self.path, REVIEW, around)
        settled = Settled(decided, store.read(self.path, CHECKED, around), self._spacing)
        fresh = [item for item in store.read(self.path, DETECTIONS, box) if not settled.covers(item.geometry)]
        items = [item for item in [*fresh, *decided] if item.geometry.intersects(box)]
        return sorted(items, key=lambda item: 2.0 if item.score is None else item.score)

    def _is_open(self, cell: Cell) -> bool:
        box = self._grid.rectangle(cell)
        checked = QgsGeometry.unaryUnion([item.geometry for item in store.read(self.path, CHECKED, box)])
        return (
            checked.isNull() or checked.intersection(QgsGeometry.fromRect(box)).area() < _COVERED * box.area()
        )
