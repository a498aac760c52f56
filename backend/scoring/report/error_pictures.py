"""Pictures of the worst misses and false alarms."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image, ImageDraw

from backend.geometry.matching import UNMATCHED
from backend.geometry.objects import Objects
from backend.labels.pictures import LABEL_COLOUR, display_view, draw_shapes
from backend.scoring.comparison import Comparison
from backend.scoring.scores import Scores

DETECTION_COLOUR = "#42d4f4"
ERROR_COLOUR = "#ff3b6b"
_COUNT = 12
_SIDE_PX = 224
_CONTEXT = 2.5
_MIN_WINDOW_PX = 56


@dataclass(frozen=True)
class Crop:
    """The picture of one error, with its caption."""

    jpeg: bytes
    title: str
    detail: str
    location: str


def worst_false_alarms(scores: Scores, bands: Sequence[int] | None) -> list[Crop]:
    """Picture the false detections with the highest scores."""
    ranked = [
        (-scene.detections.scores[row], n, row)
        for n, (scene, errors) in enumerate(zip(scores.comparisons, scores.errors, strict=True))
        for row in np.flatnonzero(errors.false)[:_COUNT]
    ]
    crops = []
    for score, n, row in sorted(ranked)[:_COUNT]:
        scene, label = scores.comparisons[n], scores.errors[n].mistaken_for[row]
        detail = f"score {-score:.2f}"
        if label != UNMATCHED:
            detail += f", labelled {scores.classes[scene.labels.classes[label]]}"
        crops.append(_crop(scores, scene, scene.detections[[row]], detail, bands))
    return crops


def worst_misses(scores: Scores, bands: Sequence[int] | None) -> list[Crop]:
    """Picture the labels that no detection came close to, whatever its score; the largest first."""
    ranked = []
    for n, (scene, errors) in enumerate(zip(scores.comparisons, scores.errors, strict=True)):
        pairs, nearest = scene.candidates, np.zeros(len(scene.labels))
        np.maximum.at(nearest, pairs.labels, pairs.closeness * scene.detections.scores[pairs.detections])
        rows = np.flatnonzero(errors.missed)
        keys = zip(nearest[rows].round(1), -scene.label_areas[rows], range(len(rows)), rows, strict=True)
        ranked += [(*key, n) for key in sorted(keys)[:_COUNT]]
    return [
        _crop(scores, scores.comparisons[n], scores.comparisons[n].labels[[row]], "not found", bands)
        for *_, row, n in sorted(ranked)[:_COUNT]
    ]


def _crop(
    scores: Scores, scene: Comparison, error: Objects, detail: str, bands: Sequence[int] | None
) -> Crop:
    centre = error.centres[0]
    least = _MIN_WINDOW_PX if scene.scene is not None else 1e-6
    side = max(_CONTEXT * error.xywha[0, 2:4].max(), 6 * scene.match_distance, least)
    origin, zoom = centre - side / 2, _SIDE_PX / side
    picture = _backdrop(scene, origin, side, bands)

    def draw(objects: Objects, colour: str, width: int) -> None:
        bounds = objects.bounds()
        near = objects[((bounds[:, :2] < origin + side) & (bounds[:, 2:] > origin)).all(axis=1)]
        shapes = scene.kind.shapes(near)
        draw_shapes(picture, shapely.transform(shapes, lambda xy: (xy - origin) * zoom), colour, width)

    labels, detections = (_in_column(each, centre[0], side) for each in (scene.labels, scene.detections))
    draw(labels, LABEL_COLOUR, 2)
    draw(detections[detections.scores >= scores.threshold], DETECTION_COLOUR, 2)
    draw(error, ERROR_COLOUR, 3)
    if not scene.kind.has_size:
        low, high = (_SIDE_PX / 2 + sign * scene.match_distance * zoom for sign in (-1, 1))
        ImageDraw.Draw(picture).ellipse((low, low, high, high), outline=ERROR_COLOUR)
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85, subsampling=0)
    location = ""
    if scene.scene is not None:
        location = "{} at {:.0f}, {:.0f} px".format(scene.name, *(centre / scene.scene.square_scale))
    return Crop(buffer.getvalue(), scores.classes[error.classes[0]], detail, location)


def _in_column(objects: Objects, x: float, width: float) -> Objects:
    """A quick first choice, from a whole layer, of those that may reach into a column centred on `x`."""
    middles, _, widths, heights, _ = objects.xywha.T
    return objects[np.flatnonzero(2 * np.abs(middles - x) <= width + widths + heights)]


def _backdrop(scene: Comparison, origin: np.ndarray, side: float, bands: Sequence[int] | None) -> Image.Image:
    if scene.scene is None:
        return Image.new("RGB", (_SIDE_PX, _SIDE_PX), "#30343a")
    view = display_view(scene.scene.surface, min(_SIDE_PX / side, 1), bands)
    corners = np.array([origin, origin + side]) / scene.scene.square_scale * view.scale
    start = np.floor(corners[0]).astype(int)
    patch = view.read(*start.tolist(), *(np.ceil(corners[1]).astype(int) - start).tolist())
    box = tuple((corners - start).ravel().tolist())
    return Image.fromarray(patch.pixels).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC, box)
