"""How results look: outlines, so that the imagery shows through."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsMarkerSymbol,
    QgsProject,
    QgsRendererCategory,
    QgsSymbol,
    QgsVectorLayer,
    QgsWkbTypes,
)

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW, project_layers, refresh, uri
from rs_detector_plugin.translation import tr

_STYLE_NAME = "RS Detector"
# Bright, and far from the greens and browns of the ground.
_COLOURS = ("#ffe119", "#f032e6", "#42d4f4", "#ff8c1a", "#ffffff", "#7c9cff", "#fabed4", "#aaffc3", "#b56cff")


def _outline(layer: QgsVectorLayer, colour: str, width_mm: float = 0.45, line: str = "solid") -> QgsSymbol:
    pen = {"outline_color": colour, "outline_width": str(width_mm), "outline_style": line}
    if layer.geometryType() == QgsWkbTypes.GeometryType.PointGeometry:
        return QgsMarkerSymbol.createSimple({"name": "circle", "size": "3", "color": "0,0,0,0", **pen})
    return QgsFillSymbol.createSimple({"style": "no", **pen})


def outline_by_class(layer: QgsVectorLayer, classes: Sequence[str]) -> None:
    """Give each class a colour. Colours that the layer has for these classes, perhaps the user's, stay."""
    old, kind = layer.renderer(), _outline(layer, _COLOURS[0]).type()
    kept = {}
    if isinstance(old, QgsCategorizedSymbolRenderer) and old.classAttribute() == "class":
        kept = {c.value(): c for c in old.categories() if c.value() in classes and c.symbol().type() == kind}
    categories = [
        kept.get(name) or QgsRendererCategory(name, _outline(layer, _COLOURS[index % len(_COLOURS)]), name)
        for index, name in enumerate(classes)
    ]
    # With no catch-all, an object whose class the user retyped would be in the layer but not on the map.
    categories.append(QgsRendererCategory("", _outline(layer, "#bbbbbb"), tr("other")))
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))


def save_class_style(path: Path, classes: Sequence[str]) -> None:
    """Store the default style of `detections` in the file, so that it travels with it."""
    layer = QgsVectorLayer(uri(path, DETECTIONS), DETECTIONS, "ogr")
    outline_by_class(layer, classes)
    _save(layer, path, DETECTIONS)


def _style_review(review: QgsVectorLayer) -> None:
    looks = (
        ("accepted", _outline(review, "#2bff5b", 0.6), tr("accepted")),
        ("added", _outline(review, "#00e5ff", 0.6), tr("added")),
        ("rejected", _outline(review, "#ff2b2b", 0.6), tr("rejected")),
    )
    review.setRenderer(
        QgsCategorizedSymbolRenderer("decision", [QgsRendererCategory(*look) for look in looks])
    )


def _save(layer: QgsVectorLayer, path: Path, table: str) -> None:
    ask("result.forget_style", path=path, layer=table, name=_STYLE_NAME)  # QGIS 3.22 would ask first.
    save = getattr(layer, "saveStyleToDatabaseV2", layer.saveStyleToDatabase)  # New in QGIS 3.44.
    save(_STYLE_NAME, "", True, "")


def show(path: Path, table: str, name: str) -> QgsVectorLayer:
    """The project's layer for a table, which is added on top if it is not there yet."""
    project = QgsProject.instance()
    for layer in project_layers(path, table):
        return layer
    layer = project.addMapLayer(QgsVectorLayer(uri(path, table), name, "ogr"), False)
    project.layerTreeRoot().insertLayer(0, layer)
    return layer


def show_review(path: Path, table: str) -> QgsVectorLayer:
    """`show`, for `review` or `checked`. The first time, this also stores the layer's style in the file."""
    name = tr("{0}: review") if table == REVIEW else tr("{0}: checked")
    is_new = not project_layers(path, table)
    layer = show(path, table, name.format(path.stem.removesuffix("_detections")))
    if is_new and not layer.loadDefaultStyle()[1]:
        if table == REVIEW:
            _style_review(layer)
        else:
            layer.renderer().setSymbol(_outline(layer, "#2bff5b", 0.4, "dash"))
        _save(layer, path, table)
        refresh(path)  # Saving a style can change the journal mode under QGIS's lock-free readers.
    return layer


def set_visible(layer: QgsVectorLayer, visible: bool) -> None:
    node = QgsProject.instance().layerTreeRoot().findLayer(layer)
    if node is not None:
        node.setItemVisibilityChecked(visible)
