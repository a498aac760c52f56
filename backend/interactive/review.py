"""The Review panel's requests. Each edit is on the disk, and in `detections`, before its reply is sent."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.georef import parse_crs
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.polygons import are_rectangles
from backend.geometry.types import GeometryName
from backend.interactive.protocol import Bounds, Shape, Value, request
from backend.interactive.result import Image, imagery_of, summary
from backend.reporting import Reporter
from backend.results.cells import Footprint, are_checked, checked_area, object_size, plan_cells
from backend.results.confidence import suggest_confidence
from backend.results.edits import Edit, Item, Undo, items_in
from backend.results.geopackage import open_geopackage
from backend.results.layers import ResultLayers
from backend.results.map_frame import default_spacing, is_same_crs
from backend.results.record import CHECKED, DETECTIONS, REVIEW, Record
from backend.results.result_file import check_imagery, counts, create_result, open_result, total_areas
from backend.results.upgrade import is_result

_MOST_PICKED = 5000


class ItemValue(Value):
    """An object as `cell` sent it, or a suggestion with no `review_id`."""

    wkb: Shape
    name: str
    score: float | None = None
    decision: str = ""
    review_id: int | None = None
    is_outline: bool = False


class Step(Value):
    """One call of a method of `Edit`, with the values that it takes."""

    action: Literal["accept", "reject", "add", "reshape", "rename", "check", "reopen", "restore"]
    item: ItemValue | None = None
    wkb: Shape | None = None
    old: str | None = None
    name: str | None = None
    bounds: Bounds | None = None
    undo: Undo | None = None

    def arguments(self) -> list[Any]:
        item = self.item and Item(
            self.item.wkb, self.item.name, self.item.score, self.item.decision, self.item.review_id
        )
        values = (item, self.wkb, self.old, self.name, self.bounds and np.array(self.bounds), self.undo)
        return [value for value in values if value is not None]


class FootprintValue(Value):
    """An image's outline and the height of its pixels."""

    wkb: Shape
    pixel: float


@request
def start(
    reporter: Reporter, path: Path, images: list[Image], crs: str, extent: Bounds, geometry: GeometryName
) -> dict[str, Any]:
    """Open or make the result in which to review `images`, the first of which covers `extent` in `crs`.

    `geometry` serves only a new file. The reply is the result's summary, with its `crs` and every class that
    occurs.
    """
    imagery, image_crs = imagery_of(images, path), parse_crs(crs) if crs else None
    centre = shapely.box(*extent).centroid
    if not _holds_result(path):
        spacing = 0.0 if GEOMETRIES[geometry].has_size else default_spacing(image_crs, centre.y)
        create_result(path, Record(geometry=geometry, imagery=imagery, spacing=spacing), image_crs)
    with open_result(path, write=True) as file:
        remedy = "Choose the image that it was made from."
        is_single = len(imagery) == 1 and len(file.record.imagery) < 2
        if is_single and not is_same_crs(file.crs, image_crs, centre):
            raise RSDetectorError(f"{path.name} is in another CRS than {images[0].name}. {remedy}")
        check_imagery(path, file.record, imagery, remedy)
        if not file.record.imagery:
            file.note(imagery=imagery)
        used = file.table(REVIEW).read(["class"]).fields["class"]
        reply = summary(file)
        return reply | {
            "classes": list(dict.fromkeys(filter(None, [*file.record.classes, *used, *reply["counts"]]))),
            "crs": file.crs.to_wkt() if file.crs else "",
        }


def _holds_result(path: Path) -> bool:
    if not path.exists() or not path.stat().st_size:
        return False
    with open_geopackage(path) as package:
        return is_result(package)


@request
def cells(
    reporter: Reporter,
    path: Path,
    footprints: list[FootprintValue],
    near: tuple[float, float],
    side: float = 0,
) -> dict[str, Any]:
    """The `bounds` of the cells to check, in order. See `plan_cells`."""
    with open_result(path, again=True) as file:
        plan = plan_cells(file, [Footprint(f.wkb, f.pixel) for f in footprints], np.array(near), side)
        return {
            "bounds": plan.bounds.tolist(),
            "imagery_area": plan.imagery_area,
            "object_size": object_size(file),
        }


def _items(file: ResultLayers, area: shapely.Geometry) -> list[dict[str, Any]]:
    items = items_in(file, area)
    is_box = are_rectangles(np.array([item.shape for item in items], object)) & (not file.kind.has_outline)
    return [
        {
            "wkb": i.shape.wkb_hex,
            "name": i.name or "",
            "score": i.score,
            "decision": i.decision,
            "review_id": i.review_id,
            "is_outline": file.kind.has_size and not box,
        }
        for i, box in zip(items, is_box.tolist(), strict=True)
    ]


def _state(file: ResultLayers, cell: shapely.Geometry | None) -> dict[str, Any]:
    return {
        "items": [] if cell is None else _items(file, cell),
        "is_checked": cell is not None and bool(are_checked(file, [cell])[0]),
        "counts": counts(file),
        "areas": total_areas(file),
        "decisions": file.table(REVIEW).count(),
        "finished_cells": file.table(CHECKED).count(),
        "object_size": object_size(file),
        **file.package.changes(),
    }


@request
def state(reporter: Reporter, path: Path, cell: Shape | None = None) -> dict[str, Any]:
    """The counts, the `items` that touch a `cell`, and whether that cell `is_checked`."""
    with open_result(path, again=True) as file:
        return _state(file, cell)


@request
def progress(reporter: Reporter, path: Path) -> dict[str, Any]:
    """The `checked_area`, and any `confidence` that it suggests. This reads the whole review."""
    with open_result(path, again=True) as file:
        confidence = suggest_confidence(file)
        return {"checked_area": checked_area(file), "confidence": confidence and asdict(confidence)}


@request
def pick(reporter: Reporter, path: Path, area: Shape) -> list[dict[str, Any]]:
    """The objects that touch an area, the least confident first."""
    with open_result(path, again=True) as file:
        near = shapely.bounds(shapely.get_parts(area))
        if len(file.read(DETECTIONS, near=near, limit=_MOST_PICKED + 1)) > _MOST_PICKED:
            raise RSDetectorError(
                f"A selection holds at most {_MOST_PICKED:,} objects. Zoom in, and select fewer."
            )
        return _items(file, area)


@request
def marked(reporter: Reporter, path: Path) -> dict[str, Any]:
    """The `bounds` of each decision and checked area, whose pixels a learner needs, and the `object_size`."""
    with open_result(path, again=True) as file:
        shapes = np.concatenate([file.read(layer).shapes for layer in (REVIEW, CHECKED)])
        return {"bounds": shapely.bounds(shapes).tolist(), "object_size": object_size(file)}


@request
def finished_cell(reporter: Reporter, path: Path, near: Shape | None = None) -> str | None:
    """The polygon of `checked` that holds a point, or else the last one, or None if there is none."""
    with open_result(path, again=True) as file:
        shapes = file.read(CHECKED).shapes
    holding = shapes[shapely.intersects(shapes, near)]
    return next((shape.wkb_hex for shape in [*holding[::-1], *shapes[::-1]]), None)


@request
def edit(
    reporter: Reporter, path: Path, steps: list[Step], bounds: Bounds | None = None, cell: Shape | None = None
) -> dict[str, Any]:
    """Make the `steps` in one transaction. The reply is that of `state`, with an `undo` to `restore`.

    A rectangular cell may be given by its `bounds`.
    """
    with open_result(path, write=True, again=True) as file:
        change = Edit(file)
        for step in steps:
            getattr(change, step.action)(*step.arguments())
        return {"undo": change.finish(), **_state(file, shapely.box(*bounds) if bounds else cell)}
