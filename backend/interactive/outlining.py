"""The requests that turn a dragged box or a click into an outline. They read and write no result file.

`crs` is that of every coordinate, in and out; without it, that is the first image's. `folder` holds the
user's own copy of the model. Only `download` uses the network.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from backend.geo.georef import parse_crs
from backend.geometry.polygons import valid_polygons
from backend.heap import release_freed_memory, use_one_heap
from backend.interactive.outlining_session import Session
from backend.interactive.protocol import Bounds, Shape, request
from backend.interactive.result import Image
from backend.labels.scene import shape_array
from backend.outlining import refining, weights
from backend.outlining.encoding import Windows
from backend.outlining.outliner import Task, assign, outline_task
from backend.outlining.windows import Needs, windows_over
from backend.reporting import Reporter

Bands = tuple[int, ...] | None
_MOST_PREPARED = 12
_OBJECTS_ACROSS = 12
"""With no example, this many objects side by side are taken to fill a view."""

_session = Session()
use_one_heap()


def _crs(text: str | None, sources: Sequence[Windows]) -> CRS | None:
    return parse_crs(text) if text else sources[0].picture.surface.georef.crs


@request
def status(reporter: Reporter, folder: Path | None = None) -> dict[str, Any]:
    """Whether the model is `ready`, and what a user should know before agreeing to download it."""
    file = weights.find(folder)
    return {
        "ready": file is not None,
        "name": weights.TITLE,
        "megabytes": weights.MEGABYTES,
        "host": weights.HOST,
        "url": weights.URL,
        "licence": weights.LICENCE,
        "folder": str((file or weights.own_file()).parent),
    }


@request
def download(reporter: Reporter, folder: Path | None = None) -> dict[str, Any]:
    """Fetch the model unless it is there, and return its `status`. Ask the user first."""
    if weights.find(folder) is None:
        weights.download(reporter)
    return status(reporter, folder)


@request
def prepare(
    reporter: Reporter,
    images: list[Image],
    bounds: Bounds,
    like: Shape | None = None,
    crs: str | None = None,
    bands: Bands = None,
    folder: Path | None = None,
) -> dict[str, Any]:
    """Encode a view, middle first, for objects of the size of `like`. Other requests go first."""
    with _session.turn(is_urgent=False):
        reporter.progress("Preparing to outline", 0, 1)  # A request may be cancelled while it waits.
        sources = _session.open(images, bands, folder)
    wanted = []
    for source in sources:
        picture, shapes = source.picture, shape_array([shapely.box(*bounds), like])
        view, example = shapely.envelope(picture.to_px(shapes, _crs(crs, sources)))
        if view is not None and (shown := view.intersection(picture.frame)).area:
            if example is None or not example.area:
                example = shapely.box(0, 0, *[view.area**0.5 / _OBJECTS_ACROSS] * 2)
            needs = Needs(shapely.bounds([example]), picture.size)
            wanted += [(source, window) for window in windows_over(shapely.bounds(shown), needs)]
    count = min(len(wanted), _MOST_PREPARED)
    for done, (source, window) in enumerate(wanted[:count]):
        with _session.turn(is_urgent=False):
            reporter.progress("Preparing to outline", done, count)
            if not _session.is_open(sources):
                return {"windows": done, "is_partial": True}
            if (encoded := source.get(window)).has_imagery:
                encoded.encode()
    return {"windows": count, "is_partial": count < len(wanted)}


@request
def from_boxes(
    reporter: Reporter,
    images: list[Image],
    boxes: list[Shape],
    avoid: Sequence[Shape] = (),
    regularise: bool = False,
    crs: str | None = None,
    bands: Bands = None,
    folder: Path | None = None,
) -> list[str | None]:
    """For each box or point, its outline as WKB, clear of the others and of `avoid`, or else None."""
    done = 0

    def advance(objects: int) -> None:
        nonlocal done
        done += objects
        reporter.progress("Outlining", done, len(boxes))

    with _session.turn():
        advance(0)
        sources = _session.open(images, bands, folder)
        classes = np.zeros(len(boxes), np.int64)
        task = Task(shape_array(boxes), classes, _crs(crs, sources), regularise, avoid=shape_array(avoid))
        shown = assign(task, [source.picture for source in sources])
        outlines = outline_task(task, sources, shown, advance).found.outlines
    return [None if outline.is_empty else outline.wkb_hex for outline in outlines]


@request
def refine(
    reporter: Reporter,
    images: list[Image],
    outline: Shape,
    point: tuple[float, float],
    include: bool,
    crs: str | None = None,
    bands: Bands = None,
    folder: Path | None = None,
) -> str | None:
    """An outline as WKB, with the part at `point` added or taken away. None if there is no such part."""
    with _session.turn():
        reporter.progress("Outlining", 0, 1)
        sources = _session.open(images, bands, folder)
        own_crs = _crs(crs, sources)
        for source in sources:
            placed = source.picture.to_px(shape_array([outline, shapely.Point(point)]), own_crs)
            (shape,), click = valid_polygons(placed[:1]), placed[1]
            if (
                click is not None
                and shape.area
                and (refined := refining.refine(source, shape, click, include))
            ):
                return str(source.picture.to_map(shape_array([refined]), own_crs)[0].wkb_hex)
    return None


@request
def close(reporter: Reporter) -> None:
    """Free the model and the encoded windows, and release the rasters."""
    with _session.turn():
        _session.close()
        release_freed_memory()
