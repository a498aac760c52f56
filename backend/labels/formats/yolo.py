"""YOLO text, in fractions of the image: boxes, oriented boxes, outlines and poses; and its `data.yaml`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import yaml

from backend.errors import RSDetectorError
from backend.geometry.kinds import Geometry
from backend.geometry.objects import Objects
from backend.geometry.types import Floats
from backend.labels.formats import rings
from backend.labels.formats.tiles import Tile, Writer
from backend.labels.parsing import read_yaml, write_lines
from backend.labels.raw import Label, LabelFile, RawLabels, Reading, Space, centred_box

CLASS_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "classes.names")
_MAX_FRACTION = 2.0
"""A box may overhang its image, but a value past this is in pixels."""


def is_row(values: Sequence[float]) -> bool:
    """Whether a line's values, which are NaN for words, are a class number and at least four more numbers."""
    return len(values) >= 5 and not any(map(math.isnan, values)) and values[0] >= 0 and values[0].is_integer()


def read(path: Path, lines: dict[int, list[float]], reading: Reading) -> LabelFile:
    """Read the values of each line, given by its number. Call `settle_spare_numbers` on the result."""
    has_keypoints = reading.keypoints or _has_keypoints(path, [values[1:] for values in lines.values()])
    labels, spare, counts = [], [], set()
    for n, (index, *values) in lines.items():
        is_box = has_keypoints or len(values) <= 5
        fractions = values[: 4 if is_box else len(values) // 2 * 2]
        if max(fractions) > _MAX_FRACTION:
            raise RSDetectorError(
                f"{path}, line {n}, holds {max(fractions):g}, but YOLO coordinates are fractions from 0 to "
                "1. Divide them by the image's width and height."
            )
        if reading.classes and index >= len(reading.classes):
            raise RSDetectorError(
                f"{path}, line {n}, uses class {index:.0f}, but the data set names only classes 0 to "
                f"{len(reading.classes) - 1}. Add it to the list of names, or correct the line."
            )
        name = reading.classes[int(index)] if reading.classes else f"{index:.0f}"
        score = (
            values[-1] if not is_box and len(values) % 2 else 1.0
        )  # Saved predictions end with their score.
        labels.append(
            Label(
                centred_box(*fractions) if is_box else rings.from_ring(fractions),
                name,
                f"line {n}",
                score=score,
            )
        )
        spare.append(values[4] if len(values) == 5 else math.nan)
        counts.add(len(fractions))
    notes = ["Keypoints were left out, and their boxes are used."] * (has_keypoints and bool(lines))
    declared = "oriented" if counts == {8} else None
    rows = RawLabels.of(
        path, labels, declared=declared, rows_are_objects=True, classes=reading.classes, notes=notes
    )
    return LabelFile(rows, (Space.FRACTIONS,), spare=np.array(spare))


def _has_keypoints(path: Path, rows: list[list[float]]) -> bool:
    """A pose is a box, then each keypoint's x and y, and usually its visibility: 0, 1 or 2."""
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 6:
        return False
    table = np.array(rows)
    boxes, rest = table[:, :4], table[:, 4:]
    if rest.shape[1] % 3 == 0 and np.isin(rest[:, 2::3], (0, 1, 2)).all():
        if (
            rest.shape[1] % 2
            or (rest[:, 2::3] == 2).any()
            or _are_in(boxes, rest.reshape(len(rows), -1, 3)[..., :2])
        ):
            return True
    elif rest.shape[1] % 2 == 0 and _are_in(boxes, rest.reshape(len(rows), -1, 2)) and _has_spike(table):
        raise RSDetectorError(
            f"The rows of {path} may be boxes with keypoints, or outlines. For keypoints, add kpt_shape to "
            "the data set's data.yaml, and give that with --data."
        )
    return False


def _has_spike(table: Floats) -> bool:
    """A box's width and height, taken for an outline's second corner, lie far from its other corners."""
    xy = table.reshape(len(table), -1, 2)
    distances = np.linalg.norm(xy - xy[:, :1], axis=2) * xy.any(axis=2)
    return bool((distances[:, 1] > 3 * distances[:, 2:].max(axis=1)).all())


def _are_in(boxes: Floats, xy: Floats) -> bool:
    """Whether each row's points lie in its box. A keypoint that was not marked is at 0, 0."""
    inside = (np.abs(xy - boxes[:, None, :2]) <= 0.51 * boxes[:, None, 2:]).all(axis=2)
    return bool((inside | ~xy.any(axis=2)).all())


def settle_spare_numbers(files: Sequence[LabelFile], reading: Reading) -> list[LabelFile]:
    """Decide, from all the files of a job, whether the number after a box is a score, a track or an angle.

    Raises:
        RSDetectorError: If the numbers of labels could as well be scores as angles in radians.
    """
    having = [file for file in files if file.spare is not None and not np.isnan(file.spare).all()]
    if not having:
        return list(files)
    values = np.unique(
        np.concatenate([np.nan_to_num(file.spare) for file in having if file.spare is not None])
    )
    are_whole = bool((values == values.round()).all())
    if are_whole and values[0] in (0, 1) and values[-1] < 2 * len(values):  # CVAT numbers its tracks.
        return list(files)
    are_scores = values[0] >= 0 and values[-1] <= 1 and (reading.detections or not reading.oriented)
    if are_scores and not reading.detections and reading.oriented is None:
        raise RSDetectorError(
            f"The sixth number on the lines of {having[0].labels.source} may be a score or an angle in "
            "radians. Give --geometry box for a score, or --geometry oriented for an angle."
        )
    in_degrees = are_whole or np.abs(values).max() > math.tau + 0.01
    unit = "degrees" if in_degrees else "radians"
    note = f"The number after each YOLO box was read as a clockwise angle in {unit}."

    def settled(file: LabelFile) -> LabelFile:
        if file.spare is None:
            return file
        if are_scores:
            return replace(
                file,
                labels=replace(
                    file.labels, scores=np.where(np.isnan(file.spare), file.labels.scores, file.spare)
                ),
            )
        labels = replace(file.labels, declared="oriented", notes=(*file.labels.notes, note))
        return replace(
            file, labels=labels, degrees=np.nan_to_num(file.spare if in_degrees else np.degrees(file.spare))
        )

    return [settled(file) for file in files]


@dataclass(frozen=True)
class Description:
    """What a `data.yaml` says."""

    classes: list[str]
    has_keypoints: bool
    root: str
    parts: dict[str, list[str]]
    """The folders, lists or images under each key, such as "train"."""


def read_description(path: Path) -> Description:
    """Read a `data.yaml`. Raises `RSDetectorError` if it does not name the classes."""
    data = read_yaml(path)
    keys = (
        {str(key).strip().casefold(): value for key, value in data.items()} if isinstance(data, dict) else {}
    )
    names = keys.get("names")
    if isinstance(names, dict) and set(names) == {str(n) for n in range(len(names))}:
        names = [names[str(n)] for n in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise RSDetectorError(
            f"{path} has no usable `names`. List the classes in it, numbered from 0 with no gaps, as in "
            "`names: [car, ship]`."
        )
    parts = {
        key: [
            item.strip()
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, str) and item not in ("", "null", "~")
        ]
        for key, value in keys.items()
    }
    return Description(names, "kpt_shape" in keys, "".join(parts.get("path", [])[:1]), parts)


def _points(objects: Objects, kind: Geometry) -> Iterable[Floats]:
    """The pairs of numbers on each object's line."""
    if kind.has_outline:
        return map(rings.to_ring, kind.shapes(objects))
    return objects.corners() if kind.has_angle else objects.xywha[:, :4].reshape(-1, 2, 2)


def _write(folder: Path, tiles: Sequence[Tile], classes: Sequence[str], kind: Geometry) -> None:
    for tile in tiles:
        objects, size = tile.objects, (tile.width, tile.height)
        # YOLO trainers reject a whole image for one coordinate outside it.
        fractions = [np.clip(points / size, 0, 1) for points in _points(objects, kind)]
        write_lines(
            folder / "labels" / tile.part / f"{tile.name}.txt",
            (
                " ".join([str(index), *(f"{value:.6f}" for value in row.ravel())])
                for index, row in zip(objects.classes, fractions, strict=True)
            ),
        )
    # They also insist on a `val`, so with no validation area it names the training tiles.
    val = "val" if any(tile.part == "val" for tile in tiles) else "train"
    data = {"train": "images/train", "val": f"images/{val}", "names": dict(enumerate(classes))}
    write_lines(folder / "data.yaml", [yaml.safe_dump(data, sort_keys=False, allow_unicode=True).rstrip()])


WRITER = Writer("images/{part}", _write)
