"""A GeoPackage of results: `detections` holds what the map shows, and `candidates` the rest."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsMapLayer, QgsProject, QgsVectorLayer

from rs_detector_plugin.layers import geopackage
from rs_detector_plugin.layers.vectors import file_and_layer

DETECTIONS, CANDIDATES, REVIEW, CHECKED = "detections", "candidates", "review", "checked"
TABLES = (DETECTIONS, CANDIDATES, REVIEW, CHECKED)


@dataclass(frozen=True)
class Tally:
    """The state of the confidence slider. It has no `floor` where the file keeps no candidates."""

    counts: dict[str, int]
    threshold: float
    floor: float | None


def package_of(layer: QgsMapLayer | None, *names: str) -> Path | None:
    """The GeoPackage behind a layer, if the layer is one of these tables."""
    source = file_and_layer(layer) if isinstance(layer, QgsVectorLayer) else None
    return source[0] if source and source[1] in names and source[0].suffix.lower() == ".gpkg" else None


def uri(path: Path, name: str) -> str:
    return f"{path}|layername={name}"


def has_layer(path: Path, name: str) -> bool:
    with geopackage.reading(path) as package:
        return package.layer(name) is not None


def image_of(path: Path) -> QgsMapLayer | None:
    """The project's layer for the image that a file was made from."""
    with geopackage.reading(path) as package:
        return QgsProject.instance().mapLayer(package.facts().get("image", ""))


def tally(path: Path) -> Tally:
    with geopackage.reading(path) as package:
        rows = package.query(
            'SELECT "class", COUNT(*), MIN(score) FROM detections GROUP BY 1 ORDER BY 2 DESC, 1'
        )
        counts = {str(name): count for name, count, _ in rows}
        lowest = min((score for _, _, score in rows if score is not None), default=1.0)
        if package.layer(CANDIDATES) is None:
            return Tally(counts, lowest, None)
        facts = package.facts()
        [[floor, highest]] = package.query("SELECT MIN(score), MAX(score) FROM candidates")
    # A run from a terminal may have replaced the layers since the threshold was noted.
    noted = facts.get("threshold", lowest)
    threshold = noted if (highest or 0) <= noted <= lowest else lowest
    return Tally(counts, threshold, min(facts.get("floor", threshold), floor or threshold, threshold))


def set_threshold(path: Path, threshold: float) -> None:
    """Move objects between the two layers, in one transaction."""
    with geopackage.writing(path) as package:
        for source, target, test in ((CANDIDATES, DETECTIONS, ">="), (DETECTIONS, CANDIDATES, "<")):
            columns = ", ".join(_quoted(name) for name in ["geom", *_share_fields(package, source, target)])
            rows = f"FROM {source} WHERE score {test} {float(threshold)!r}"
            # The names are constants or quoted, and the one value is a number.
            package.query(f"INSERT INTO {target} ({columns}) SELECT {columns} {rows}")  # nosec B608
            package.query(f"DELETE {rows}")
        package.note(threshold=threshold)
    with geopackage.writing(path) as package:
        package.query(f"RECOMPUTE EXTENT ON {DETECTIONS}")


def _share_fields(package: geopackage.GeoPackage, source: str, target: str) -> list[str]:
    """Give `target` any field that the user has added to `source`, so that no value is lost on the way."""
    receiver = package.layer(target)
    fields = package.layer(source).schema
    for field in fields:
        if receiver.GetLayerDefn().GetFieldIndex(field.GetName()) < 0:
            package.call(receiver.CreateField, field)
    return [field.GetName() for field in fields]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
