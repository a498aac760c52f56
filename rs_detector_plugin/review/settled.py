"""Which detections the user has already settled, even if they come from a later run."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsGeometry, QgsSpatialIndex

from rs_detector_plugin.review.store import Item


class Settled:
    """On checked ground only the user's objects count. Elsewhere a decision stands for what it matches."""

    def __init__(self, decisions: Sequence[Item], checked: Sequence[Item], spacing: float) -> None:
        self._decisions, self._checked, self._spacing = decisions, checked, spacing
        self._decision_index, self._checked_index = _index(decisions), _index(checked)

    def covers(self, detection: QgsGeometry) -> bool:
        around = detection.boundingBox().buffered(self._spacing)
        centre = detection.centroid()
        cells = (self._checked[number] for number in self._checked_index.intersects(around))
        near = (self._decisions[number] for number in self._decision_index.intersects(around))
        return any(cell.geometry.intersects(centre) for cell in cells) or any(
            item.is_same_object(detection, self._spacing) for item in near
        )


def _index(items: Sequence[Item]) -> QgsSpatialIndex:
    index = QgsSpatialIndex()
    for number, item in enumerate(items):
        index.addFeature(number, item.geometry.boundingBox())
    return index
