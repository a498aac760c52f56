"""The detections as the user has corrected them."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsFeature, QgsVectorLayer

from rs_detector_plugin.layers import geopackage
from rs_detector_plugin.layers.results import CHECKED, REVIEW
from rs_detector_plugin.review import store
from rs_detector_plugin.review.settled import Settled


def apply_review(copy: QgsVectorLayer, path: Path) -> tuple[int, int]:
    """In an in-memory copy of the detections, swap what the user has settled for what the user kept.

    Returns the numbers of objects taken out and put in.
    """
    with geopackage.reading(path) as package:
        spacing = package.facts().get("spacing", 0.0)
    decisions = store.read(path, REVIEW)
    settled = Settled(decisions, store.read(path, CHECKED), spacing)
    gone = {
        row.id(): row for row in copy.getFeatures() if row.hasGeometry() and settled.covers(row.geometry())
    }
    # An accepted detection keeps its sizes and its other fields.
    originals = {bytes(row.geometry().asWkb()): row for row in gone.values()}
    kept = []
    for item in decisions:
        if item.decision != store.REJECTED:
            row = QgsFeature(originals.get(bytes(item.geometry.asWkb()), QgsFeature(copy.fields())))
            row.setGeometry(item.geometry)
            row["class"], row["score"] = item.class_name, item.score
            kept.append(row)
    copy.dataProvider().deleteFeatures(list(gone))
    copy.dataProvider().addFeatures(kept)
    return len(gone), len(kept)
