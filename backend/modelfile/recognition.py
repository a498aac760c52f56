"""Telling how someone else's network lays out its output, from its metadata and a trial run.

Every reading that the shapes allow is listed, and those that the values contradict are struck out. The caller
runs the model only if exactly one is left.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from backend.geometry.types import Bools
from backend.modelfile import arrangements
from backend.modelfile.arrangements import Arrangement, Outputs
from backend.modelfile.layouts import Layout, Output
from backend.modelfile.masks import Tiles, table_of

_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ULTRALYTICS_CAP = 300
_ENOUGH_BOXES = 32
"""Fewer boxes than this say nothing about how a network's boxes are spread."""
_CONFIDENT = 0.25
_LEAST_ANGLE = 0.05
"""Over a nearly empty image, the median of a class's scores is under this, and that of angles is over it."""


@dataclass(frozen=True)
class Hints:
    """What a model's metadata says. None means that it is silent."""

    tile_px: tuple[int, int]
    class_count: int | None = None
    oriented: bool | None = None
    end_to_end: bool = False
    transformer: bool = False
    objectness: bool | None = None


@dataclass(frozen=True)
class Reading:
    """One way to read a network's outputs. `class_count` is None where the shape does not give it."""

    title: str
    layout: Layout
    arrange: Arrangement
    class_count: int | None = None
    has_masks: bool = False


def possible_readings(outputs: Outputs, names: Sequence[str], tiles: int, hints: Hints) -> list[Reading]:
    """The readings that fit a trial run of `tiles` tiles, whose `outputs` have these `names`."""
    if not all(isinstance(o, np.ndarray) and o.dtype.kind in "biuf" for o in outputs):
        return []
    by_shape = [*_lists(outputs, names, tiles), *_tables(outputs, tiles, hints)]
    readings = [
        reading
        for reading in by_shape
        if hints.oriented in (None, reading.layout.is_oriented)
        and not (reading.has_masks and reading.layout.is_oriented)
        and _fits_values(reading.layout, table_of(reading.arrange(outputs, tiles)[0]), hints)
    ]
    if hints.end_to_end:
        return [reading for reading in readings if reading.layout.has_class_column] or readings
    if hints.objectness is not None:
        return [r for r in readings if (r.layout is Layout.OBJECTNESS) == hints.objectness] or readings
    return readings


def _lists(outputs: Outputs, names: Sequence[str], tiles: int) -> Iterator[Reading]:
    """Networks whose outputs grow with the number of objects."""
    first = outputs[0]
    if (
        len(outputs) == 1
        and first.ndim == 2
        and first.shape[1] == 7
        and np.isin(first[:, 0], range(tiles)).all()
    ):
        yield Reading("YOLOv7 end to end", Layout.END_TO_END, arrangements.numbered_rows)
    counts = next(
        (n for n, name in enumerate(names) if "num" in name.lower() and outputs[n].size == tiles), None
    )
    for boxes, corners in enumerate(outputs):
        if corners.shape[-1:] != (4,) or corners.shape[:-2] not in ((tiles,), () if tiles == 1 else None):
            continue
        columns = [n for n, other in enumerate(outputs) if other.shape == corners.shape[:-1] and n != counts]
        if len(columns) != 2 or corners.ndim < 2:
            continue
        for scores, classes in (columns, columns[::-1]):
            is_misnamed = (
                re.search("label|class", names[scores], re.I) and "score" not in names[scores].lower()
            )
            if outputs[scores].dtype.kind == "f" and not is_misnamed:
                arrange = partial(
                    arrangements.separate_lists, boxes=boxes, scores=scores, classes=classes, counts=counts
                )
                yield Reading(f"boxes with their scores in {names[scores]}", Layout.LISTED, arrange)


def _tables(outputs: Outputs, tiles: int, hints: Hints) -> Iterator[Reading]:
    """Networks that give one table for each tile, and for segmentation the prototypes of its masks."""
    has_masks = sorted(output.ndim for output in outputs) == [3, 4] and all(o.size for o in outputs)
    index = int(has_masks and outputs[0].ndim == 4)
    table, masks = outputs[index], outputs[1 - index].shape[1] if has_masks else 0
    if table.ndim != 3 or len(table) != tiles:
        return
    for by_rows in (False, True):
        take: Callable[..., Tiles] = (
            partial(arrangements.prototype_masks, by_rows=by_rows) if has_masks else arrangements.one_table
        )
        if table.shape[2 if by_rows else 1] - masks < 5:
            continue
        rows = table_of(take(outputs, tiles, flip=not by_rows)[0])
        for layout, class_count in _dense_layouts(rows, by_rows, hints):
            title = f"{layout.value} with {class_count} {'class' if class_count == 1 else 'classes'}"
            flip = by_rows != (layout is Layout.OBJECTNESS)
            yield Reading(title, layout, partial(take, flip=flip), class_count, has_masks)
        if by_rows:
            for layout in _final_layouts(rows, hints):
                yield Reading(layout.value, layout, take, has_masks=has_masks)
            if not has_masks:
                yield from _transformer(rows, hints)


def _dense_layouts(rows: Output, by_rows: bool, hints: Hints) -> Iterator[tuple[Layout, int]]:
    """Those with a candidate for each cell of the feature maps, and a score for each class."""
    anchors = _anchors_per_cell(len(rows), hints.tile_px)
    width, named = rows.shape[1], hints.class_count
    if len(rows) == _ULTRALYTICS_CAP and not anchors and by_rows:
        return
    has_angles = hints.oriented
    if has_angles is None and width > 5:
        last, before = np.median(np.abs(rows[:, -1])), np.median(rows[:, 4:-1], axis=0).max()
        # Where the class scores are high too, as in an untrained network, the values cannot tell.
        has_angles = bool(last > _LEAST_ANGLE) if before <= _LEAST_ANGLE else None
        has_angles = True if rows[:, -1].min() < -1e-4 or 1.001 < rows[:, -1].max() < 7 else has_angles
    is_yolo_v6 = by_rows and bool((rows[:, 4] == 1).all())
    if named is None:
        raw = anchors == 1 and not is_yolo_v6 and (by_rows or has_angles is not True)
        oriented = anchors == 1 and has_angles is not False and (not by_rows or bool(hints.oriented))
        objectness = anchors == 3 or (anchors == 1 and by_rows)
    else:
        raw = not by_rows or anchors == 1
        oriented = (not by_rows and anchors != 3 and has_angles is not False) or bool(
            hints.oriented and anchors
        )
        objectness = by_rows or anchors == 3
    for layout, allowed, class_count in (
        (Layout.RAW, raw, width - 4),
        (Layout.ORIENTED_RAW, oriented, width - 5),
        (Layout.OBJECTNESS, objectness, width - 5),
    ):
        if allowed and class_count > 0 and named in (None, class_count):
            yield layout, class_count


def _final_layouts(rows: Output, hints: Hints) -> Iterator[Layout]:
    """Those with one score and a class in each row."""
    width = rows.shape[1]
    if hints.end_to_end or not _anchors_per_cell(len(rows), hints.tile_px):
        if width in (6, 7):
            yield Layout.END_TO_END if width == 6 else Layout.ORIENTED_END_TO_END
    elif width == 6 and rows[:, 4].any():
        yield Layout.LISTED


def _transformer(rows: Output, hints: Hints) -> Iterator[Reading]:
    boxes, width = rows[:, :4], rows.shape[1]
    if _anchors_per_cell(len(rows), hints.tile_px) or not len(rows) or boxes.min() < 0 or boxes.max() > 1:
        return
    if not hints.transformer and not (hints.class_count and _inverted(boxes).any()):
        return  # The boxes could be corners.
    arrange = partial(arrangements.queries, tile_px=hints.tile_px)
    reading = Reading("RT-DETR", Layout.END_TO_END, partial(arrange, has_class_column=True))
    if width == 6 and _is_whole(rows[:, 5]):
        yield reading
    elif hints.class_count in (None, width - 4):
        yield replace(reading, arrange=partial(arrange, has_class_column=False), class_count=width - 4)


def _anchors_per_cell(count: int, tile_px: tuple[int, int]) -> int:
    """1 or 3 if a usual feature pyramid with that many anchors makes `count` candidates, and otherwise 0."""
    cells = {
        sum(math.ceil(tile_px[0] / stride) * math.ceil(tile_px[1] / stride) for stride in strides)
        for strides in _STRIDE_SETS
    }
    return next((anchors for anchors in (1, 3) if count / anchors in cells), 0)


def _is_whole(values: Output) -> bool:
    return bool((values == values.round()).all())


def _inverted(corners: Output) -> Bools:
    return (corners[:, 2] < corners[:, 0]) | (corners[:, 3] < corners[:, 1])


def _fits_values(layout: Layout, output: Output, hints: Hints) -> bool:
    rows = layout.rows(output)
    if not len(rows) or not np.isfinite(rows).all():
        return not len(rows) and layout.has_class_column
    scores, used = layout.score_columns(rows), rows[rows[:, 2:4].any(axis=1)]
    are_logits = scores.min() < -1e-4 or scores.max() > 1 + 1e-4
    if are_logits or 0 < rows[:, :4].max() <= 2:
        return False
    if layout.has_class_column:
        live = rows[rows[:, 4] > 0]
        are_centres = layout.has_corners and not hints.end_to_end and 4 * _inverted(live).sum() > len(live)
        is_named = (live[:, 5] >= 0) & (live[:, 5] < (hints.class_count or np.inf))
        return _is_whole(rows[:, 5]) and bool(is_named.all()) and not are_centres
    if layout is Layout.OBJECTNESS and not rows[:, 5:].any() and (rows[:, 4].any() or not rows.any()):
        return False  # These are class numbers, all of them 0.
    return len(used) < _ENOUGH_BOXES or _are_centres_and_sizes(used)


def _are_centres_and_sizes(boxes: Output) -> bool:
    """Not offsets within a cell, which stay near 0, nor corners, whose right side follows their left."""
    if np.median(np.abs(boxes[:, :2]).max(axis=1)) < 4:
        return False
    return bool(_inverted(boxes).mean() > 0.05 or np.std(boxes[:, 2] - boxes[:, 0]) >= np.std(boxes[:, 2]))


def contradiction(output: Output, layout: Layout) -> str | None:
    """How one tile's output shows that `layout` is the wrong reading, if it does.

    A network that lists only confident objects may list none in the trial, so its real tiles are checked too.
    """
    if not layout.has_class_column or not len(rows := output[output[:, 4] >= _CONFIDENT]):
        return None
    if rows[:, 4].max() > 1 + 1e-4 or not _is_whole(rows[:, 5]):
        return "its scores or class numbers are in other columns"
    if np.abs(rows[:, :4]).max() < 1:
        return "its boxes are not in pixels"
    if layout.has_corners and 2 * _inverted(rows).sum() > len(rows):
        return "its boxes are not pairs of corners"
    return None
