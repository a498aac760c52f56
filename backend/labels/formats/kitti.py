"""KITTI text, as ArcGIS exports it: a class and 14 numbers a line, of which four are a box in pixels."""

import math

from backend.labels.parsing import numbers
from backend.labels.raw import Label, box


def read_line(words: list[str], position: str) -> Label | None:
    """The label on a line, or None if the line is not KITTI's. A fifteenth number is a score."""
    if not 15 <= len(words) <= 18:
        return None
    values = numbers(words)
    first = max((n for n, value in enumerate(values) if math.isnan(value)), default=0) + 1
    if len(values) - first not in (14, 15):
        return None
    truncated, occluded, _, *bounds = values[first : first + 7]
    is_named = math.isnan(values[0])
    # With a number for a class, only the box's size tells the line from a YOLO outline.
    if not is_named and not (abs(truncated) <= 1 and occluded in (-1, 0, 1, 2, 3) and max(bounds) > 2):
        return None
    name = " ".join(words[:first])
    score = values[-1] if len(values) - first == 15 else 1.0
    return Label(box(*bounds), name, position, difficult=name == "DontCare", score=score)
