"""The imagery behind the report's map, and pictures of checked cells."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from backend.analysis.imagery import Imagery
from backend.analysis.inventory import read_dismissed
from backend.analysis.shapes import aspect
from backend.analysis.subject import Subject
from backend.geometry.types import Floats, Shapes
from backend.labels.pictures import draw_shapes
from backend.results.record import ACCEPTED, ADDED, DETECTED, DETECTIONS, REJECTED
from backend.results.result_file import open_result

COLOURS = {DETECTED: "#ffe119", ACCEPTED: "#2bff5b", ADDED: "#00e5ff", REJECTED: "#ff2b2b"}
_PICTURES = 8
_SIDE_PX = 400


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    caption: str


def sample_pictures(subject: Subject, imagery: Imagery) -> list[Picture]:
    """The first checked cells, as they were drawn. Where there are none, places around random objects."""
    rounds = subject.evidence.rounds if subject.evidence else []
    cells = np.array([cell for each in rounds for cell in each.cells[each.checked]][:_PICTURES], object)
    if len(cells):
        counts = subject.objects.tally(cells)[:, 0]
        captions = [f"Cell {n}: {count:.0f} counted" for n, count in enumerate(counts, 1)]
        windows = [
            imagery.square(cell.envelope.centroid.coords[0], _side(cell, subject) * 1.2) for cell in cells
        ]
        return _pictures(subject.path, imagery, windows, captions, cells)
    spots = shapely.points(np.random.default_rng(0).permutation(subject.objects.xy)[:_PICTURES])
    if not len(spots) or subject.record is None:
        return []
    with open_result(subject.path) as file:
        shapes = file.read(DETECTIONS, near=shapely.bounds(spots)).shapes[:100]
    side = max([8 * _side(shape, subject) for shape in shapes] + [20 * subject.record.spacing])
    windows = [
        imagery.square(spot.coords[0], min(side, _side(subject.extent, subject)) or side) for spot in spots
    ]
    return _pictures(subject.path, imagery, windows, [""] * len(spots), cells) if side else []


def _side(shape: shapely.Geometry, subject: Subject) -> float:
    west, south, east, north = shape.bounds
    return max((east - west) * aspect(subject.crs, south), north - south)


def _pictures(
    path: Path, imagery: Imagery, windows: list[Floats], captions: list[str], cells: Shapes
) -> list[Picture]:
    with open_result(path) as file:
        near = np.array(windows)
        kept = file.read(DETECTIONS, ["status"], near=near)
        dropped = read_dismissed(file, near)
    groups = {status: kept.shapes[kept.fields["status"] == status] for status in COLOURS}
    groups[REJECTED] = dropped.shapes
    pictures = []
    for n, (bounds, caption) in enumerate(zip(windows, captions, strict=True)):
        picture, frame = imagery.draw(bounds, (_SIDE_PX, _SIDE_PX)), shapely.box(*bounds)
        outlined = [
            (cells[n : n + 1], "white"),
            *((groups[status], COLOURS[status]) for status in reversed(COLOURS)),
        ]
        for shapes, colour in outlined:
            draw_shapes(picture, _in_picture(shapes[shapely.intersects(frame, shapes)], bounds), colour)
        data = io.BytesIO()
        picture.save(data, "JPEG", quality=85, subsampling=0)
        pictures.append(Picture(data.getvalue(), caption))
    return pictures


def _in_picture(shapes: Shapes, bounds: Floats) -> Shapes:
    west, south, east, north = bounds
    return shapely.transform(
        shapes, lambda xy: (xy - (west, north)) / (east - west, south - north) * _SIDE_PX
    )
