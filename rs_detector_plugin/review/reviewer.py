"""A review in progress: the cell on show, the selected object, and what can be undone.

The backend makes every edit, and decides what it means for the result.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.vectors import bounds_of, from_wkb, to_wkb
from rs_detector_plugin.review.cells import Cell, Grid

REJECTED = "rejected"


@dataclass(frozen=True)
class Item:
    """An object in the cell. A detection that nobody has judged has no `decision`."""

    geometry: QgsGeometry
    class_name: str
    score: float | None
    decision: str
    value: dict[str, Any]
    """As the backend sent it, and takes it back."""

    @classmethod
    def of(cls, value: dict[str, Any]) -> Item:
        return cls(from_wkb(value["wkb"]), value["name"], value["score"], value["decision"], value)


@dataclass(frozen=True)
class _Edit:
    cell: Cell
    selected: Item | None
    undo: Any


class Reviewer:
    """Every edit is on the disk before its method returns. Coordinates are those of the file."""

    def __init__(self, path: Path, grid: Grid, order: Iterable[Cell]) -> None:
        self.path = path
        self.cell: Cell | None = None
        """None once every cell has been shown."""
        self.items: list[Item] = []
        """The objects that touch the cell, least confident first."""
        self.current: Item | None = None
        self.given: QgsRectangle | None = None
        self._grid = grid
        self._order = iter(order)
        self._seen: set[Cell] = set()
        self._history: list[_Edit] = []
        self.next_cell()

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def rectangle(self) -> QgsRectangle | None:
        return self.given or (None if self.cell is None else self._grid.rectangle(self.cell))

    def show_given(self, box: QgsRectangle | None) -> None:
        self.given, self.cell = box, self.cell or (0, 0)
        self._take(ask("review.cell", path=self.path, bounds=bounds_of(self.rectangle())), None)

    def next_cell(self) -> None:
        """Show the next cell that is not checked yet."""
        if self.given is not None:
            return
        for cell in self._order:
            if cell not in self._seen:
                reply = ask("review.cell", path=self.path, bounds=bounds_of(self._grid.rectangle(cell)))
                if not reply["is_checked"]:
                    self.cell = cell
                    self._seen.add(cell)
                    self._take(reply, None)
                    return
        self.cell, self.items, self.current = None, [], None

    def step(self, offset: int) -> None:
        """Select the next or the previous object."""
        if self.items:
            index = next((n for n, item in enumerate(self.items) if item is self.current), -1)
            self.current = self.items[(index + offset) % len(self.items)]

    def pick(self, point: QgsPointXY, tolerance: float) -> bool:
        """Select the object at a point; of several, the one whose centre is nearest."""
        spot = QgsGeometry.fromPointXY(point)
        near = [item for item in self.items if item.geometry.distance(spot) <= tolerance]
        if near:
            self.current = min(near, key=lambda item: item.geometry.centroid().distance(spot))
        return bool(near)

    def accept(self) -> None:
        if self.current is not None:
            self._edit({"action": "accept", "item": self.current.value})

    def set_class(self, name: str) -> None:
        if self.current is not None:
            self._edit({"action": "accept", "item": self.current.value, "name": name}, self.current.geometry)

    def reject(self) -> None:
        if self.current is not None:
            self._edit({"action": "reject", "item": self.current.value})

    def add(self, geometry: QgsGeometry, class_name: str) -> None:
        self._edit({"action": "add", "wkb": to_wkb(geometry), "name": class_name}, geometry)

    def finish_cell(self) -> None:
        """Accept what is undecided, record the cell as checked, and go on."""
        box = self.rectangle()
        if box is not None:
            self._edit({"action": "check", "bounds": bounds_of(box)})
            self.next_cell()

    def undo(self) -> None:
        if not self._history:
            return
        edit = self._history[-1]
        reply = self._send({"action": "restore", "undo": edit.undo}, edit.cell)
        self._history.pop()
        if self.cell is not None and self.cell != edit.cell:
            self._seen.discard(self.cell)
            self._order = itertools.chain([self.cell], self._order)
        self.cell = edit.cell
        self._take(reply, edit.selected.geometry if edit.selected else None)

    def _edit(self, step: dict[str, Any], keep: QgsGeometry | None = None) -> None:
        if self.cell is not None:
            reply = self._send(step, self.cell)
            self._history.append(_Edit(self.cell, self.current, reply["undo"]))
            self._take(reply, keep)

    def _send(self, step: dict[str, Any], cell: Cell) -> dict[str, Any]:
        results.refuse_if_edited(self.path)
        box = self.given or self._grid.rectangle(cell)
        return ask("review.edit", path=self.path, steps=[step], bounds=bounds_of(box))

    def _take(self, reply: dict[str, Any], keep: QgsGeometry | None) -> None:
        """Show the cell as it now is, and select the object shaped as `keep`, or the first undecided one."""
        self.items = [Item.of(value) for value in reply["items"]]
        kept = (item for item in self.items if keep is not None and item.geometry.equals(keep))
        self.current = next(itertools.chain(kept, (item for item in self.items if not item.decision)), None)
        results.take_changes(self.path, reply)
