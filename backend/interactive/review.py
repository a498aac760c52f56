"""The Review panel's requests. Each edit is on the disk, and in `detections`, before its reply is sent."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.georef import parse_crs
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.types import GeometryName
from backend.interactive.protocol import Bounds, Shape, Value, request
from backend.interactive.result import Image, imagery_of, summary
from backend.reporting import Reporter
from backend.results.edits import Edit, Item, Undo, items_in
from backend.results.geopackage import open_geopackage
from backend.results.layers import ResultLayers
from backend.results.map_frame import default_spacing, is_same_crs
from backend.results.record import CANDIDATE, CANDIDATES, CHECKED, DETECTED, DETECTIONS, REVIEW, Record
from backend.results.result_file import check_imagery, create_result, open_result
from backend.results.upgrade import is_result

_COVERED = 0.999
_SIZED_OBJECTS = 2000


class ItemValue(Value):
    """An object as `cell` sent it, or a suggestion with no `review_id`."""

    wkb: Shape
    name: str
    score: float | None = None
    decision: str = ""
    review_id: int | None = None


class Step(Value):
    """One call of a method of `Edit`, with the values that it takes."""

    action: Literal["accept", "reject", "add", "reshape", "check", "reopen", "restore"]
    item: ItemValue | None = None
    wkb: Shape | None = None
    name: str | None = None
    bounds: Bounds | None = None
    undo: Undo | None = None

    def arguments(self) -> list[Any]:
        item = self.item and Item(
            self.item.wkb, self.item.name, self.item.score, self.item.decision, self.item.review_id
        )
        values = (item, self.wkb, self.name, self.bounds and np.array(self.bounds), self.undo)
        return [value for value in values if value is not None]


@request
def start(
    reporter: Reporter, path: Path, images: list[Image], crs: str, extent: Bounds, geometry: GeometryName
) -> dict[str, Any]:
    """Open or make the result in which to review `images`, which cover `extent` in `crs`.

    `geometry` serves only a new file. The reply is the result's summary, with every class that occurs and
    the `object_size` of its longer objects, in map units.
    """
    imagery, image_crs = imagery_of(images, path), parse_crs(crs) if crs else None
    centre = shapely.box(*extent).centroid
    is_new = not _holds_result(path)
    if is_new:
        spacing = 0.0 if GEOMETRIES[geometry].has_size else default_spacing(image_crs, centre.y)
        create_result(path, Record(geometry=geometry, imagery=imagery, spacing=spacing), image_crs)
    with open_result(path, write=True) as file:
        remedy = "Choose the image that it was made from."
        if not is_same_crs(file.crs, image_crs, centre):
            raise RSDetectorError(f"{path.name} is in another CRS than {images[0].name}. {remedy}")
        check_imagery(path, file.record, imagery, remedy)
        if not file.record.imagery:
            file.note(imagery=imagery)
        used = file.table(REVIEW).read(["class"]).fields["class"]
        reply = summary(file)
        names = dict.fromkeys(filter(None, [*file.record.classes, *reply["counts"], *used]))
        bounds = shapely.bounds(file.read(DETECTIONS, limit=_SIZED_OBJECTS).shapes).reshape(-1, 4)
        size = float(np.percentile((bounds[:, 2:] - bounds[:, :2]).max(axis=1), 90)) if len(bounds) else 0.0
        return reply | {"classes": list(names), "object_size": size}


def _holds_result(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    with open_geopackage(path) as package:
        return is_result(package)


@request
def order(
    reporter: Reporter, path: Path, corner: tuple[float, float], size: tuple[float, float]
) -> list[list[int]]:
    """The column and row of each cell that holds unjudged objects, the least certain first.

    Cells of `size` start at the north-west `corner`. An object's doubt is 1 at the threshold, and 0 at a
    score of 0 or 1. It is squared, or the many faint candidates would outweigh the few in real doubt.
    """
    doubts: Counter[tuple[int, int]] = Counter()
    with open_result(path) as file:
        threshold = min(max(file.record.threshold, 0.01), 0.99)
        for layer in filter(file.has, (DETECTIONS, CANDIDATES)):
            centres, scores = file.table(layer).centres("score", f"status IN ('{DETECTED}', '{CANDIDATE}')")
            cells, owners = np.unique((centres - corner) * (1, -1) // size, axis=0, return_inverse=True)
            doubt = np.nan_to_num(np.minimum(scores / threshold, (1 - scores) / (1 - threshold))) ** 2
            sums = np.bincount(owners.ravel(), doubt, len(cells))
            doubts.update(dict(zip(map(tuple, cells.astype(int).tolist()), sums.tolist(), strict=True)))
    return [list(cell) for cell in sorted(doubts, key=lambda cell: (-doubts[cell], cell))]


def _cell(file: ResultLayers, bounds: Bounds) -> dict[str, Any]:
    frame, near = shapely.box(*bounds), np.array(bounds)
    items = [
        {
            "wkb": i.shape.wkb_hex,
            "name": i.name or "",
            "score": i.score,
            "decision": i.decision,
            "review_id": i.review_id,
        }
        for i in items_in(file, near)
    ]
    is_checked = file.area(CHECKED, near).intersection(frame).area >= _COVERED * frame.area
    return {"items": items, "is_checked": is_checked, **file.package.changes()}


@request
def cell(reporter: Reporter, path: Path, bounds: Bounds) -> dict[str, Any]:
    """The `items` that touch a rectangle, the least confident first, and whether it `is_checked`."""
    with open_result(path) as file:
        return _cell(file, bounds)


@request
def edit(reporter: Reporter, path: Path, steps: list[Step], bounds: Bounds) -> dict[str, Any]:
    """Make the `steps` in one transaction. The reply is that of `cell`, with an `undo` to `restore`."""
    with open_result(path, write=True) as file:
        change = Edit(file)
        for step in steps:
            getattr(change, step.action)(*step.arguments())
        return {"undo": change.finish(), **_cell(file, bounds)}
