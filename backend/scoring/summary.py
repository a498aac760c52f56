"""The figures as a person reads them, on a terminal and in the report."""

from collections.abc import Sequence

from backend.scoring.scores import SIZES, Scores

_MAP_TITLES = {
    "map50": "mAP50",
    "map75": "mAP75",
    "map50_95": "mAP50-95",
    "map_small": "small",
    "map_medium": "medium",
    "map_large": "large",
}


def figure(value: float | None) -> str:
    """Format a share, or a dash for one that is unknown."""
    return "-" if value is None else f"{value:.3f}"


def _signed_share(value: float | None) -> str:
    return "-" if value is None else f"{value:+.1%}"


def rule(scores: Scores) -> str:
    """What counted as found."""
    return scores.kind.matching_rule(scores.iou, scores.match_distance)


def object_count(scores: Scores) -> str:
    """Say how many labels the figures rest on, as in "43 objects"."""
    return f"{scores.counts.labels:,} object{'s' * (scores.counts.labels != 1)}"


def area_sentence(scores: Scores) -> str:
    """Give the areas behind the area error, if outlines were compared."""
    if scores.areas is None:
        return ""
    detected, labelled = scores.areas.detected.sum(), scores.areas.labelled.sum()
    unit, digits = scores.areas.unit, 2 * (labelled < 100)
    return (
        f"The detections cover {detected:,.{digits}f} {unit}, and the labels {labelled:,.{digits}f} {unit}."
    )


def headline(scores: Scores) -> dict[str, str]:
    """The figures for all classes together, by title."""
    data = scores.as_json()
    figures = {
        "Precision": figure(scores.precision),
        "Recall": figure(scores.recall),
        "F1": figure(scores.f1),
        "Found": f"{scores.found:,}",
        "Missed": f"{scores.missed:,}",
        "False": f"{scores.false:,}",
        "Count error": _signed_share(scores.counts.count_error),
    }
    if scores.kind.has_outline:
        figures |= {"Area error": _signed_share(data["area_error"]), "F1 at IoU 0.75": figure(data["f1_75"])}
    if not scores.kind.has_size:
        return figures | {"mAP": figure(scores.average_precision)}
    return figures | {title: figure(data[key]) for key, title in _MAP_TITLES.items()}


def class_table(scores: Scores) -> list[list[str]]:
    """A header row, and a row for each class."""
    counts = {"labels": "Labels", "found": "Found", "missed": "Missed", "false": "False"}
    shares = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
    shares |= (
        {"map50": "AP50", "map50_95": "AP50-95"} if scores.kind.has_size else {"average_precision": "AP"}
    )
    errors = {"count_error": "Count error"} | (
        {"area_error": "Area error"} if scores.kind.has_outline else {}
    )
    return [["Class", *counts.values(), *shares.values(), *errors.values()]] + [
        [
            row["name"],
            *(f"{row[key]:,}" for key in counts),
            *(figure(row[key]) for key in shares),
            *(_signed_share(row[key]) for key in errors),
        ]
        for row in scores.per_class()
    ]


def summarise(scores: Scores) -> str:
    """Return the figures as lines for a terminal, with advice on the threshold."""
    figures = headline(scores)
    groups = [
        ["Precision", "Recall", "F1", "F1 at IoU 0.75"],
        ["Found", "Missed", "False", "Count error", "Area error"],
        ["mAP", *_MAP_TITLES.values()],
    ]
    lowest = f", with scores from {scores.threshold:.3g} up" if scores.threshold else ""
    lines = [f"{rule(scores)}{lowest}. The figures rest on {object_count(scores)}."]
    lines += [
        "  " + "   ".join(f"{t} {figures[t]}" for t in group if figures.get(t, "-") != "-")
        for group in groups
    ]
    if areas := area_sentence(scores):
        lines.append(f"  {areas}")
    if figure(scores.best_f1) != figures["F1"]:
        lines.append(f"  A threshold of {scores.best_threshold:.3f} would give F1 {scores.best_f1:.3f} here.")
    if len(scores.classes) > 1:
        lines += ["", *_aligned(class_table(scores))]
    return "\n".join(lines)


def side_by_side(old: Scores | None, new: Scores) -> str:
    """Return the main figures of a new model, and of the old one if it was scored, as a table of text."""
    columns = {
        title: {"Threshold": f"{scores.threshold:.2f}", **headline(scores)}
        for title, scores in (("Old", old), ("New", new))
        if scores is not None
    }
    rows = [[title, *(column.get(title, "-") for column in columns.values())] for title in columns["New"]]
    return "\n".join(_aligned([["", *columns], *(row for row in rows if row[0] not in SIZES)]))


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]
