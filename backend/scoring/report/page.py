"""One self-contained HTML page on a set of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from backend.labels.pictures import LABEL_COLOUR
from backend.scoring import summary
from backend.scoring.report import charts, error_pictures
from backend.scoring.report.html import write_page
from backend.scoring.scores import Scores
from backend.scoring.verdict import Verdict


@dataclass(frozen=True)
class TrainingCurves:
    """Named series of (x, value)."""

    losses: Mapping[str, charts.Series]
    accuracy: Mapping[str, charts.Series] = field(default_factory=dict)
    x_title: str = "Step"


def write_report(
    path: Path,
    scores: Scores,
    title: str,
    *,
    old: Scores | None = None,
    verdict: Verdict | None = None,
    curves: TrainingCurves | None = None,
    notes: Sequence[str] = (),
    bands: Sequence[int] | None = None,
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        scores: The scores to show.
        title: The page's heading.
        old: An earlier model's scores on the same area.
        verdict: How `scores` compare with `old`.
        curves: The losses and the accuracy during training.
        notes: Paragraphs of plain text.
        bands: The band numbers for the pictures of rasters that have no colour tags.
    """
    accuracy = {"Precision against recall": charts.precision_recall(scores, old)}
    accuracy["F1, precision and recall against the threshold"] = charts.by_threshold(scores)
    if len(scores.classes) > 1:
        accuracy["Precision against recall for each class"] = charts.precision_recall_by_class(scores)
    training = {}
    if curves is not None:
        for name, series in (("Loss", curves.losses), ("Accuracy on the validation area", curves.accuracy)):
            if any(series.values()):
                training[name] = charts.training_curves(name, curves.x_title, series)

    write_page(
        path,
        Path(__file__).with_name("page.html"),
        title=title,
        notes=notes,
        scores=scores,
        old=old,
        verdict=verdict,
        rule=summary.rule(scores),
        figures=summary.headline(scores),
        areas=summary.area_sentence(scores),
        old_figures=old and summary.headline(old),
        class_table=summary.class_table(scores),
        accuracy_charts=accuracy,
        training_charts=training,
        confusion=_confusion(scores),
        misses=error_pictures.worst_misses(scores, bands),
        false_alarms=error_pictures.worst_false_alarms(scores, bands),
        colours={
            "The error": error_pictures.ERROR_COLOUR,
            "Labels": LABEL_COLOUR,
            "Detections": error_pictures.DETECTION_COLOUR,
        },
    )


def _confusion(scores: Scores) -> dict[str, Any]:
    """Each cell's count and its share of its row, for the classes that occur."""
    matrix = scores.confusion()
    shown = [*np.flatnonzero((matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]), -1]
    matrix = matrix[np.ix_(shown, shown)]
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    shares[-1] = matrix[-1] / np.maximum(matrix.sum(axis=0), 1)
    rows = [list(zip(*row, strict=True)) for row in zip(matrix.tolist(), shares.tolist(), strict=True)]
    return {"classes": [scores.classes[index] for index in shown[:-1]], "rows": rows}
