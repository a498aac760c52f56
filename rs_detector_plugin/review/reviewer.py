"""A review in progress: the cell on show, the selected objects, and what can be undone.

The backend makes every edit, and decides what it means for the result.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qgis.core import QgsGeometry, QgsPointXY, QgsRectangle

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.results import REVIEW
from rs_detector_plugin.layers.vectors import from_wkb, to_wkb

REJECTED = "rejected"
Step = dict[str, Any]
_FULL_SHARE = 0.9999


@dataclass(frozen=True)
class Item:
    """An object. A detection or a suggestion that nobody has judged has no `decision`."""

    geometry: QgsGeometry = field(compare=False)
    class_name: str = field(compare=False)
    score: float | None = field(compare=False)
    decision: str = field(compare=False)
    value: dict[str, Any]
    """As the backend sent it, and takes it back."""

    @classmethod
    def of(cls, value: dict[str, Any]) -> Item:
        return cls(from_wkb(value["wkb"]), value["name"], value["score"], value.get("decision", ""), value)

    @property
    def is_kept(self) -> bool:
        """Whether the user has accepted or added it."""
        return self.decision not in ("", REJECTED)

    @property
    def is_outline(self) -> bool:
        """Whether it has a shape of its own, and is not just a box around its object."""
        fills_its_box = self.geometry.area() > _FULL_SHARE * self.geometry.boundingBox().area()
        return bool(self.value.get("is_outline")) and not fills_its_box


@dataclass(frozen=True, eq=False)
class _Edit:
    cell: QgsGeometry | None
    selection: list[Item]
    undo: list[dict[str, Any]]

    def review_ids(self) -> set[int]:
        return {row["id"] for row in self.undo if row["layer"] == REVIEW}


def _swapped(items: list[Item], old: Item, new: list[Item]) -> list[Item]:
    return [each for item in items for each in (new if item == old else [item])]


def _spots(items: Iterable[Item]) -> QgsGeometry:
    return QgsGeometry.collectGeometry([item.geometry.pointOnSurface() for item in items])


def is_same_cell(one: QgsGeometry | None, other: QgsGeometry) -> bool:
    """QGIS 4.2 deprecates `QgsGeometry.equals`, and QGIS 3 lacks its successor."""
    return one is not None and to_wkb(one) == to_wkb(other)


class Reviewer:
    """Every edit is on the disk before its method returns. Coordinates are those of the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.cell: QgsGeometry | None = None
        self.is_cell_given = False
        """Whether a caller, and not the queue, chooses the cells."""
        self.suggestions: list[Item] = []
        """Objects that a learner proposes. The file does not hold them."""
        self.selection: list[Item] = []
        self.state: dict[str, Any] = {}
        """The last reply of the request `review.state`."""
        self.edits = 0
        """Counts the changes to the file, undoing included."""
        self.on_boxes_kept: Callable[[list[Item]], None] | None = None
        """Is called with the boxes that an edit has added or accepted."""
        self._stored: list[Item] = []
        self._queue: deque[QgsGeometry] = deque()
        self._seen: set[str] = set()
        self._history: list[_Edit] = []
        self.reload()

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    @property
    def items(self) -> list[Item]:
        """The objects that touch the cell, least confident first, and then the suggestions that do."""
        return [*self._stored, *self._suggested(self.cell)] if self.cell else []

    def _suggested(self, area: QgsGeometry) -> list[Item]:
        box = area.boundingBox()
        near = (item for item in self.suggestions if item.geometry.boundingBoxIntersects(box))
        return [item for item in near if area.intersects(item.geometry)]

    def _touching(self, area: QgsGeometry) -> list[Item]:
        return [*map(Item.of, ask("review.pick", path=self.path, area=to_wkb(area))), *self._suggested(area)]

    def reload(self) -> None:
        """Read the cell again, and select its first undecided object."""
        self._take(ask("review.state", path=self.path, cell=to_wkb(self.cell) if self.cell else None))

    def show_cell(self, cell: QgsGeometry | None) -> None:
        """Show this cell, or none."""
        self.cell = cell
        self.reload()

    def queue_cells(self, bounds: Iterable[Sequence[float]]) -> None:
        """Replace the cells that are to come."""
        self._queue = deque(QgsGeometry.fromRect(QgsRectangle(*box)) for box in bounds)

    def next_cell(self, is_wanted: Callable[[QgsGeometry], bool] = bool) -> None:
        """Show the next wanted cell that is neither checked nor skipped, or none if the queue has run out."""
        if self.cell is not None:
            self._seen.add(to_wkb(self.cell))
        while self._queue:
            cell = self._queue.popleft()
            if to_wkb(cell) not in self._seen and is_wanted(cell):
                self.show_cell(cell)
                if not self.state["is_checked"]:
                    return
        self.show_cell(None)

    def _go_back_to(self, cell: QgsGeometry | None) -> None:
        if self.cell is not None and not self.is_cell_given and not is_same_cell(cell, self.cell):
            self._queue.appendleft(self.cell)
        self.cell = cell

    def step(self, offset: int) -> None:
        """Select the next or the previous object of the cell or, with no cell, suggestion."""
        items = self.items if self.cell else self.suggestions
        if items:
            index = next((n for n, item in enumerate(items) if item in self.selection), -1)
            self.selection = [items[(index + offset) % len(items)]]

    def pick(self, point: QgsPointXY, reach: float, toggle: bool = False) -> bool:
        """Select the object at a point; of several, the one whose centre is nearest. Returns if there is one.

        With `toggle`, the object joins or leaves the selection.
        """
        spot = QgsGeometry.fromPointXY(point)
        area = spot.buffer(reach, 4)
        near = [*self._touching(area), *(item for item in self.selection if area.intersects(item.geometry))]
        # A box that was drawn again lies on the one that it replaces.
        near.sort(
            key=lambda item: (item.geometry.centroid().distance(spot) // reach, item.decision == REJECTED)
        )
        kept = [item for item in self.selection if item not in near[:1]] if toggle else []
        self.selection = kept if toggle and len(kept) < len(self.selection) else kept + near[:1]
        return bool(near)

    def select(self, items: Iterable[Item]) -> None:
        """Select just these objects."""
        self.selection = list({item.value["wkb"]: item for item in items}.values())

    def select_in(self, area: QgsGeometry) -> None:
        """Add the objects that touch an area to the selection. Rejected ones are left out."""
        self.select([*self.selection, *(item for item in self._touching(area) if item.decision != REJECTED)])

    def select_undecided(self, view: QgsGeometry) -> None:
        """Select the undecided objects of the cell or, with no cell, of the view."""
        self.select(item for item in self._touching(self.cell or view) if not item.decision)

    def accept(self) -> None:
        """Keep the selected objects."""
        spots = _spots(self.selection)
        if self._edit([{"action": "accept", "item": item.value} for item in self.selection]):
            self._report_boxes(spots)

    def set_class(self, name: str) -> None:
        """Keep the selected objects under this class. They stay selected."""
        steps = [{"action": "accept", "item": item.value, "name": name} for item in self.selection]
        spots = _spots(self.selection)
        if self._edit(steps):
            self.selection = self._just_kept(spots)
            self._report_boxes(spots)

    def reject(self) -> None:
        """Reject the selected objects. One that the user drew is taken away."""
        self._edit([{"action": "reject", "item": item.value} for item in self.selection])

    def add(self, geometry: QgsGeometry, class_name: str, is_outline: bool = False) -> None:
        """Add an object, and select it. An outline that the user has drawn is never taken for a box."""
        self._edit([{"action": "add", "wkb": to_wkb(geometry), "name": class_name}])
        self.selection = self._just_kept(geometry.convexHull())
        if not is_outline:
            self._report_boxes(geometry)
        self.suggestions = [
            item for item in self.suggestions if not geometry.contains(item.geometry.centroid())
        ]

    def reshape(self, geometry: QgsGeometry) -> None:
        """Give the one selected object another shape."""
        self._edit([{"action": "reshape", "item": self.selection[0].value, "wkb": to_wkb(geometry)}])
        self.selection = self._just_kept(geometry.convexHull())

    def holds(self, item: Item) -> bool:
        """Whether an object is still as it was."""
        return item in self.selection or item in self._touching(_spots([item]))

    def neighbours(self, item: Item) -> list[Item]:
        """The user's other outlines of an object's class that touch its box."""
        near = self._touching(QgsGeometry.fromRect(item.geometry.boundingBox()))
        return [
            i for i in near if i != item and i.is_kept and i.is_outline and i.class_name == item.class_name
        ]

    def outline(self, item: Item, geometry: QgsGeometry, completes_edit: bool) -> list[Item]:
        """Give an object the outline that was worked out in the background, and return it as it now is.

        The selection stays. With `completes_edit`, one Undo takes back this and the edit that kept the box.
        """
        selection, edits = self.selection, self._history[::-1]
        self._edit([{"action": "reshape", "item": item.value, "wkb": to_wkb(geometry)}])
        outlined = self._just_kept(geometry.convexHull())
        earlier = next((edit for edit in edits if item.value.get("review_id") in edit.review_ids()), None)
        if completes_edit and earlier is not None:
            earlier.undo.extend(self._history.pop().undo)
            for edit in edits[: edits.index(earlier)]:
                edit.selection[:] = _swapped(edit.selection, item, outlined)
        self.selection = _swapped(selection, item, outlined)
        return outlined

    def rename(self, old: str, name: str) -> None:
        """Rename a class in all of the user's decisions."""
        self._edit([{"action": "rename", "old": old, "name": name}])
        self.suggestions = []

    def finish_cell(self) -> None:
        """Accept what is undecided, and record the cell as checked."""
        if self.cell is not None and not self.state["is_checked"]:
            steps = [{"action": "accept", "item": item.value} for item in self._suggested(self.cell)]
            self._edit([*steps, {"action": "check", "wkb": to_wkb(self.cell)}])
            self._report_boxes(self.cell)

    def reopen(self, near: QgsPointXY | None) -> None:
        """Go back to the finished cell at a point, or else to the last one, and mark it as not checked."""
        wkb = ask("review.finished_cell", path=self.path, near=near and to_wkb(QgsGeometry.fromPointXY(near)))
        if wkb is not None:
            self._edit([{"action": "reopen", "wkb": wkb}])
            self._go_back_to(from_wkb(wkb))
            self.reload()

    def undo(self) -> None:
        """Take back the last edit, and return to its cell and its selection."""
        if self._history:
            edit = self._history[-1]
            self._send([{"action": "restore", "undo": edit.undo}])
            self._history.pop()
            if self.cell is not None or edit.cell is not None:
                self._go_back_to(edit.cell or self.cell)
                self.reload()
            self.selection = edit.selection

    def _edit(self, steps: list[Step]) -> bool:
        """Then select the cell's first undecided object. Returns whether there were any steps."""
        if steps:
            before = list(self.selection)
            self._history.append(_Edit(self.cell, before, self._send(steps)["undo"]))
        return bool(steps)

    def _just_kept(self, area: QgsGeometry) -> list[Item]:
        """What the last edit has added or accepted in an area. The backend may have repaired its shape."""
        ids = self._history[-1].review_ids()
        return [item for item in self._touching(area) if item.is_kept and item.value["review_id"] in ids]

    def _report_boxes(self, area: QgsGeometry) -> None:
        if self.on_boxes_kept is not None:
            self.on_boxes_kept([item for item in self._just_kept(area) if not item.is_outline])

    def _send(self, steps: list[Step]) -> dict[str, Any]:
        results.refuse_if_edited(self.path)
        reply = ask("review.edit", path=self.path, steps=steps, cell=to_wkb(self.cell) if self.cell else None)
        self.edits += 1
        judged = {step["item"]["wkb"] for step in steps if "item" in step}
        self.suggestions = [item for item in self.suggestions if item.value["wkb"] not in judged]
        self._take(reply)
        return reply

    def _take(self, reply: dict[str, Any]) -> None:
        self.state, self._stored = reply, [Item.of(value) for value in reply["items"]]
        self.selection = [item for item in self.items if not item.decision][:1]
        results.take_changes(self.path, reply)

    def view_of(self, shape: QgsGeometry) -> QgsRectangle:
        """The cell with all that touches it, and room for objects on its edge that are not marked yet."""
        view, cell = shape.boundingBox(), shape.boundingBox()
        for item in self.items:
            view.combineExtentWith(item.geometry.boundingBox())
        share = min(max(self.state["object_size"] / cell.height(), 0.1), 0.5)
        cell.scale(1 + 2 * share)
        view.scale(1.05)
        view.combineExtentWith(cell)
        return view
