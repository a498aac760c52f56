"""The label check: what was read, what was assumed and what was dropped, before any work is spent on it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from backend.labels.scene import Dropped, LabelSet, Scene
from backend.reporting import Reporter

_FEW_LABELS = 10
_MAX_RUNS = 20
_MAX_LINES = 200


def check_labels(labelset: LabelSet, reporter: Reporter, examples: bool = False) -> None:
    """Print the check, and send it as the event `labels`. `examples` are only some of the objects."""
    rows = _class_rows(labelset)
    inferred = [scene for scene in labelset.all_scenes if scene.area_is_inferred]
    sections = [f"{'Examples' if examples else 'Labels'}: {_heading(labelset)}", *_table(rows)]
    if not examples:
        sections += _area_lines(labelset.all_scenes, inferred)
    elif any(scene.labelled_area.area for scene in labelset.all_scenes):
        sections.append(f"Every object is given in {_cover(labelset.all_scenes)}.")
    sections += _capped(list(labelset.notes))
    rare = [row["name"] for row in rows if row["count"] < _FEW_LABELS]
    if rare and not examples:
        sections.append(
            f"Fewer than {_FEW_LABELS} labels, too few to train or score well: {', '.join(rare)}."
        )
    text = "\n".join([*sections, *dropped_lines(labelset.dropped)])
    reporter.info(text)
    reporter.data(
        "labels",
        classes=[{key: row[key] for key in ("name", "count", "median_px")} for row in rows],
        dropped=[{"reason": why, "count": len(group)} for why, group in _by_reason(labelset.dropped).items()],
        counter_examples=_counter_examples(labelset),
        inferred_area=bool(inferred),
        text=text,
    )


def _counter_examples(labelset: LabelSet) -> int:
    return sum(len(scene.counter_examples) for scene in labelset.all_scenes)


def _heading(labelset: LabelSet) -> str:
    scenes = labelset.all_scenes
    count = sum(len(scene.shapes) for scene in scenes)
    text = f"{count:,} {labelset.kind.plural} on {len(scenes):,} "
    text += "image" if len(scenes) == 1 else "images"
    if labelset.validation:
        text += f" ({len(labelset.validation):,} of them for validation)"
    if difficult := sum(int(scene.difficult.sum()) for scene in scenes):
        text += f"; {difficult:,} marked as difficult"
    if rejected := _counter_examples(labelset):
        text += f"; {rejected:,} rejected, which are counter-examples"
    return text


def _class_rows(labelset: LabelSet) -> list[dict[str, Any]]:
    sizes: dict[str, list[float]] = {name: [] for name in labelset.classes}
    for scene in labelset.all_scenes:
        for name, size in zip(scene.names, scene.sizes_px().tolist(), strict=True):
            sizes[name].append(size)
    rows = []
    for name, values in sizes.items():
        has_size = any(values) and labelset.kind.has_size
        least, median, most = (
            np.percentile(values, [0, 50, 100]).round(1).tolist() if has_size else [None] * 3
        )
        rows.append({"name": name, "count": len(values), "median_px": median, "range_px": (least, most)})
    return rows


def _table(rows: Sequence[dict[str, Any]]) -> list[str]:
    width = max(len("Class"), *(len(row["name"]) for row in rows))
    has_sizes = any(row["median_px"] for row in rows)
    lines = [f"  {'Class':<{width}}  {'Count':>7}" + "  Size in px: median (least to most)" * has_sizes]
    for row in rows:
        line = f"  {row['name']:<{width}}  {row['count']:>7,}"
        if row["median_px"]:
            line += "  {:.0f} ({:.0f} to {:.0f})".format(row["median_px"], *row["range_px"])
        lines.append(line)
    return lines


def _area_lines(scenes: Sequence[Scene], inferred: Sequence[Scene]) -> list[str]:
    lines = []
    if given := [scene for scene in scenes if scene.area is not None and not scene.area_is_inferred]:
        lines.append(f"The labelled area covers {_cover(given)}. Only that area is used.")
    if inferred:
        lines.append(
            f"No area was given, so the labelled area was inferred from where the labels are: "
            f"{_cover(inferred)}. Only that area is used. To set it yourself, and to include empty parts, "
            "give --area."
        )
    return lines


def _cover(scenes: Sequence[Scene]) -> str:
    share = sum(scene.labelled_area.area for scene in scenes) / sum(scene.frame.area for scene in scenes)
    where = scenes[0].name if len(scenes) == 1 else f"{len(scenes):,} images"
    return f"{100 * share:.{0 if share >= 0.1 else 2}f}% of {where}"


def _by_reason(dropped: Sequence[Dropped]) -> dict[str, list[Dropped]]:
    groups = defaultdict(list)
    for label in dropped:
        groups[label.reason].append(label)
    return groups


def dropped_lines(dropped: Sequence[Dropped]) -> list[str]:
    """Each reason, and under it each file with the positions in it."""
    if not dropped:
        return ["No label was dropped."]
    lines = []
    for reason, labels in _by_reason(dropped).items():
        lines.append(f"Dropped {len(labels):,}: {reason}")
        files = groupby(labels, key=lambda label: label.source)
        lines += _capped(
            [f"  {file}: {_positions([label.position for label in group])}" for file, group in files]
        )
    return lines


def _positions(positions: Sequence[str]) -> str:
    """As in "line 3, 7-9"."""
    runs: list[list[str]] = []
    for position in dict.fromkeys(positions):
        number = position.partition(" ")[2]
        if runs and number.isdecimal() and runs[-1][-1] == str(int(number) - 1):
            runs[-1].append(number)
        else:
            runs.append([number])
    text = ", ".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_MAX_RUNS])
    more = sum(map(len, runs[_MAX_RUNS:]))
    return f"{positions[0].partition(' ')[0]} {text}" + f" and {more:,} more" * bool(more)


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LINES
    return lines if more <= 0 else [*lines[:_MAX_LINES], f"  and {more:,} more lines like these"]
