"""The report of a model that was fitted to examples, where there are no labels to score it on."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import shapely
from PIL import Image

from backend.geometry.types import Shapes
from backend.labels.pictures import LABEL_COLOUR, display_view, draw_shapes
from backend.labels.scene import LabelSet, Scene, centres_of
from backend.modelfile.card import Card
from backend.scoring.report.html import write_page
from backend.training.instant.findings import Findings

_COUNT = 12
_SIDE_PX = 160
_MIN_WINDOW_PX = 56


class _Candidate(NamedTuple):
    score: float
    name: str
    scene: Scene
    shape: Shapes


def write_examples_report(
    path: Path,
    card: Card,
    labelset: LabelSet,
    findings: Sequence[Findings],
    notes: Sequence[str],
    bands: Sequence[int] | None,
) -> None:
    """Write a page with the counts, and with pictures of the best objects and of those near the threshold."""
    candidates = [
        _Candidate(score, name, scene, found.shapes[row : row + 1])
        for scene, found in zip(labelset.scenes, findings, strict=True)
        for row, (score, name) in enumerate(zip(found.scores.tolist(), found.names, strict=True))
    ]
    candidates.sort(key=lambda one: -one.score)
    kept = [one for one in candidates if one.score >= card.threshold]
    galleries = {
        "Found with the highest confidence": kept[:_COUNT],
        "Just above the threshold": kept[_COUNT:][-_COUNT:],
        "Just below the threshold": candidates[len(kept) :][:_COUNT],
    }
    write_page(
        path,
        Path(__file__).with_name("report.html"),
        title=card.name,
        notes=notes,
        searched=sum(found.area.area for found in findings) / sum(s.frame.area for s in labelset.scenes),
        rows=[
            (name, sum(s.names.count(name) for s in labelset.scenes), sum(one.name == name for one in kept))
            for name in card.classes
        ],
        galleries={
            heading: [(_picture(one, bands), one.name, one.score) for one in some]
            for heading, some in galleries.items()
            if some
        },
    )


def _picture(candidate: _Candidate, bands: Sequence[int] | None) -> bytes:
    x1, y1, x2, y2 = shapely.total_bounds(candidate.shape)
    zoom = _SIDE_PX / max(2.5 * (x2 - x1), 2.5 * (y2 - y1), _MIN_WINDOW_PX)
    view = display_view(candidate.scene.surface, zoom, bands)
    x, y = (centres_of(candidate.shape)[0] * view.scale - _SIDE_PX / 2).astype(int).tolist()
    picture = Image.fromarray(view.read(x, y, _SIDE_PX, _SIDE_PX).pixels)
    draw_shapes(
        picture, shapely.transform(candidate.shape, lambda xy: xy * view.scale - (x, y)), LABEL_COLOUR
    )
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
