"""Labels from a vector layer, and the meaning of the fields that layers and tables share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.vectors import KML_FOLDER, read_vector, split_spec
from backend.geometry.types import Bools, Shapes
from backend.labels.parsing import column_as_text, is_yes, numbers, read_json
from backend.labels.raw import SCORE_FIELDS, LabelFile, RawLabels, Reading, Space, is_rejected
from backend.results.reading import result_layer, result_record

_CLASS_FIELDS = (
    *("class", "classname", "category", "label", "categoryname", "labelname", "objectclass", "objecttype"),
    *("classid", "classvalue", "categoryid", "labelid"),
)
_CLASS_WORDS = re.compile("class|label|categ|type|kind|species|genus|taxon|name|sym|code")
_OTHER_FIELDS = re.compile(
    "decision|status|difficult|model|source|altitudemode|tessellate|extrude|visibility|.*(image|file|path).*"
)
_MAX_LIKELY_CLASSES = 50
_SHOWN_FIELDS = 5


def field_key(name: str) -> str:
    """Equal for "X (m)" and "x", and for "x_min" and "XMin"."""
    return re.sub(r"(?<=.)[(\[].*|[\W_]", "", name).casefold()


def find_field(fields: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The first of the `wanted` fields that exists, however its words are joined or capitalised."""
    fields = list(fields)
    by_key = {field_key(field): field for field in reversed(fields)}
    return next(
        (name if name in fields else by_key[field_key(name)] for name in wanted if field_key(name) in by_key),
        None,
    )


def read(spec: str, reading: Reading) -> LabelFile:
    """Read `FILE` or `FILE|layername=NAME` with GDAL. A result file gives its reviewed objects."""
    layer = read_vector(result_layer(spec), "detections" if reading.detections else None)
    _check_all_read(split_spec(spec)[0], len(layer.shapes))
    columns = {name: column_as_text(values) for name, values in layer.fields.items()}
    positions = [f"feature {n}" for n in range(1, len(layer.shapes) + 1)]
    file = from_columns(spec, layer.shapes, columns, positions, reading)
    if (record := result_record(spec)) is not None:
        file = replace(file, labels=replace(file.labels, declared=record.geometry, rows_are_objects=True))
    return replace(file, spaces=(Space.LAYER,), crs=layer.crs)


def _check_all_read(path: Path, count: int) -> None:
    """GDAL passes in silence over a GeoJSON feature whose type is missing or misspelt."""
    if path.suffix.lower() not in (".geojson", ".json") or path.read_bytes().count(b'"geometry"') <= count:
        return
    data = read_json(path)
    if isinstance(data, dict) and len(data.get("features") or ()) > count:
        raise RSDetectorError(f'Some features in {path} lack "type": "Feature". Give it to each of them.')


def from_columns(
    source: str,
    shapes: Shapes,
    columns: Mapping[str, Sequence[str]],
    positions: Sequence[str],
    reading: Reading,
) -> LabelFile:
    """Give shapes the classes, flags and scores that their fields hold.

    Raises:
        RSDetectorError: If the class field that was asked for does not exist.
    """

    def column(*names: str) -> Sequence[str]:
        return columns.get(find_field(columns, names) or "", [""] * len(shapes))

    class_field, notes = _class_field(source, columns, reading) if len(shapes) else (None, [])
    score_field = find_field(columns, SCORE_FIELDS)
    labels = RawLabels(
        source,
        shapes,
        columns[class_field] if class_field else [""] * len(shapes),
        positions,
        difficult=np.array([bool(flag) and is_yes(flag) for flag in column("difficult")], bool),
        rejected=_matching(column("decision"), is_rejected) | _matching(column("status"), is_rejected),
        # An object that a person added in review has no score, and is certain.
        scores=np.array(numbers(text or 1 for text in column(*SCORE_FIELDS)), float),
        declared="oriented" if score_field and find_field(columns, ["azimuth"]) else None,
        notes=notes,
    )
    others = {name: values for name, values in columns.items() if name not in (class_field, score_field)}
    # A result's candidates include detections that its review put aside without rejecting them.
    superseded = _matching(column("status"), lambda text: text.strip().casefold() in ("replaced", "excluded"))
    if score_field and superseded.any():
        labels = labels.drop(superseded, "replaced or excluded in review")
        others = {name: np.array(values, object)[~superseded].tolist() for name, values in others.items()}
    return LabelFile(labels, columns=others)


def _matching(texts: Sequence[str], test: Callable[[str], bool]) -> Bools:
    matches = set(filter(test, set(texts)))
    return np.array([text in matches for text in texts], bool)


def _class_field(
    source: str, columns: Mapping[str, Sequence[str]], reading: Reading
) -> tuple[str | None, list[str]]:
    """The field that holds the class, and notes on that choice."""
    usual = find_field(columns, _CLASS_FIELDS) or (
        KML_FOLDER if ".km" in source.lower() and KML_FOLDER in columns else None
    )
    # Segmentation data often carries a constant `label` of 1, which names nothing.
    if usual and field_key(usual) == "label" and set(columns[usual]) == {"1"}:
        usual = None
    if reading.class_field:
        chosen = find_field(columns, [reading.class_field])
        if reading.detections:  # --class-field is about the labels, and detections need not have that field.
            return (usual if usual and any(columns[usual]) else chosen), []
        if chosen is None:
            raise RSDetectorError(
                f"{source} has no field {reading.class_field!r}. Its fields are: "
                f"{', '.join(columns) or 'none'}. Name one of them with --class-field, or leave that out."
            )
        return chosen, []
    notes = [f"Classes come from the field {usual!r}."] if usual else []
    likely = [name for name, values in columns.items() if name != usual and _may_hold_classes(name, values)]
    by_name = [name for name in likely if _CLASS_WORDS.search(field_key(name))]
    if named := by_name or (likely if usual is None else []):
        shown = " or ".join(map(repr, named[:_SHOWN_FIELDS]))
        notes.append(f"The field {shown} may hold the classes. To use it, name it with --class-field.")
    return usual, notes


def _may_hold_classes(name: str, values: Sequence[str]) -> bool:
    is_named = bool(_CLASS_WORDS.search(field_key(name)))
    # The first rows show a field of measurements for what it is.
    is_measured = not is_named and len(set(values[:1000]) - {""}) > _MAX_LIKELY_CLASSES
    if is_measured or _OTHER_FIELDS.fullmatch(field_key(name)) or len(distinct := set(values) - {""}) < 2:
        return False
    signs = (
        is_named,
        len(distinct) <= _MAX_LIKELY_CLASSES,
        len(distinct) <= len(values) / 2,
    )
    return sum(signs) >= 2
