"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backend.scoring.curves import Curve
from backend.scoring.scores import Scores

Series = Sequence[tuple[float, float]]

MAX_CLASSES = 20
"""Charts show the commonest classes; the table shows them all."""

_MAX_POINTS = 400
_NEW, _OLD = "#0b5cad", "#8a8a8a"
# The browser draws the text, in any script, and a dollar sign in a class name is not mathematics.
STYLE: Any = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "svg.hashsalt": "report"}


def new_axes(title: str, x: str, y: str, size: tuple[float, float] = (4.8, 3.6)) -> Axes:
    """Return empty axes with a title and the names of x and y, in a figure of `size` inches."""
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    return axes


def to_svg(axes: Axes) -> bytes:
    """Return the figure that holds `axes`, as SVG."""
    buffer, figure = io.BytesIO(), cast(Figure, axes.figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def _legend(axes: Axes, names: Sequence[str], **placement: Any) -> None:
    # Given outright, since Matplotlib would hide a name that starts with an underscore.
    lines = [line for line in axes.lines if line.get_linestyle() != "None"]
    axes.legend(lines[: len(names)], [_short(name) for name in names], frameon=False, **placement)


def _short(name: str) -> str:
    return name if len(name) <= 28 else name[:27] + "\N{HORIZONTAL ELLIPSIS}"


def _plot_curve(axes: Axes, curve: Curve, threshold: float, **style: object) -> None:
    recall, precision = curve.points()
    shown = np.unique(np.linspace(0, len(recall) - 1, min(len(recall), _MAX_POINTS)).astype(int))
    (line,) = axes.plot(
        np.append(0, recall[shown])[: 2 * len(shown)], np.append(precision[:1], precision[shown])
    )
    line.set(**style)
    if (counts := curve.at(threshold)).detections:
        axes.plot(
            counts.recall, counts.precision, "o", color=line.get_color(), mec="white", ms=8, clip_on=False
        )
    axes.set(xlim=(0, 1), ylim=(0, 1.02))


def _commonest(scores: Scores) -> list[int]:
    curves = scores.class_curves
    return sorted(sorted(range(len(curves)), key=lambda index: -curves[index].labels)[:MAX_CLASSES])


@rc_context(STYLE)
def precision_recall(scores: Scores, old: Scores | None) -> bytes:
    """Draw precision against recall, with the old model's curve if there is one."""
    axes = new_axes("Precision and recall (the dot is the threshold)", "Recall", "Precision")
    _plot_curve(axes, scores.curve, scores.threshold, color=_NEW)
    if old is not None:
        _plot_curve(axes, old.curve, old.threshold, color=_OLD, linestyle="--")
        _legend(axes, ["New model", "Old model"], loc="lower left")
    return to_svg(axes)


@rc_context(STYLE)
def precision_recall_by_class(scores: Scores) -> bytes:
    """Draw precision against recall for each of the commonest classes."""
    axes = new_axes("Precision and recall by class", "Recall", "Precision", (6.4, 3.6))
    shown = [index for index in _commonest(scores) if scores.class_curves[index].labels]
    for n, index in enumerate(shown):
        _plot_curve(axes, scores.class_curves[index], scores.threshold, linestyle="-" if n < 10 else "--")
    _legend(axes, [scores.classes[index] for index in shown], loc="upper left", bbox_to_anchor=(1.02, 1))
    return to_svg(axes)


@rc_context(STYLE)
def by_threshold(scores: Scores) -> bytes:
    """Draw F1, precision and recall against the score threshold."""
    axes = new_axes("The effect of the threshold", "Score threshold", "")
    thresholds = np.linspace(0, scores.curve.scores.max(initial=0), 101)
    counts = [scores.curve.at(threshold) for threshold in thresholds]
    for name in ("f1", "precision", "recall"):
        axes.plot(thresholds, [getattr(count, name) for count in counts])
    axes.axvline(scores.threshold, color=_OLD, linestyle=":")
    axes.set(ylim=(0, 1.02), xlim=(0, max(1, thresholds[-1])))
    _legend(axes, ["F1", "Precision", "Recall", "Threshold"])
    return to_svg(axes)


@rc_context(STYLE)
def training_curves(title: str, x: str, curves: Mapping[str, Series]) -> bytes:
    """Draw named series of (x, value), where `x` names the horizontal axis."""
    axes = new_axes(title, x, "")
    for series in curves.values():
        axes.plot(*np.reshape(series, (-1, 2)).T, marker="o" if len(series) < 30 else "", markersize=3)
    axes.set_ylim(bottom=0)
    _legend(axes, list(curves))
    return to_svg(axes)
