"""How results look: outlines, so that the imagery shows through."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsCoordinateReferenceSystem,
    QgsFillSymbol,
    QgsMapLayer,
    QgsMarkerLineSymbolLayer,
    QgsMarkerSymbol,
    QgsPalLayerSettings,
    QgsProject,
    QgsProperty,
    QgsRendererCategory,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsTextBufferSettings,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW, project_layers, refresh, uri
from rs_detector_plugin.translation import tr

_STYLE_NAME = "RS Detector"
_WKT2 = QgsCoordinateReferenceSystem.WktVariant.WKT2_2019
# Far from the greens and browns of the land, and from the red of a rejected object.
_COLOURS = ("#ffe119", "#f032e6", "#42d4f4", "#ff8c1a", "#ffffff", "#7c9cff", "#fabed4", "#aaffc3", "#b56cff")
_KEPT = "\"status\" IN ('accepted', 'added')"
_WIDTH_MM, _KEPT_WIDTH_MM = 0.45, 0.9
_CLASS_LABEL = '"class" /* RS Detector */'
_SMALLEST_LABELLED_MM, _MOST_LABELS = 4, 300


def _outline(
    layer: QgsVectorLayer, colour: str, width_mm: float = _WIDTH_MM, line: str = "solid"
) -> QgsSymbol:
    pen = {"outline_color": colour, "outline_width": str(width_mm), "outline_style": line}
    if layer.geometryType() == QgsWkbTypes.GeometryType.PointGeometry:
        return QgsMarkerSymbol.createSimple({"name": "circle", "size": "3", "color": "0,0,0,0", **pen})
    return QgsFillSymbol.createSimple({"style": "no", **pen})


def _class_symbol(layer: QgsVectorLayer, colour: str) -> QgsSymbol:
    """An object that the user has accepted or added has a thicker outline."""
    symbol = _outline(layer, colour)
    if layer.fields().indexOf("status") >= 0:
        width = QgsProperty.fromExpression(f"CASE WHEN {_KEPT} THEN {_KEPT_WIDTH_MM} ELSE {_WIDTH_MM} END")
        symbol.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.PropertyStrokeWidth, width)
    return symbol


def _categories(layer: QgsVectorLayer) -> dict[str, QgsRendererCategory]:
    renderer, kind = layer.renderer(), _outline(layer, _COLOURS[0]).type()
    if not isinstance(renderer, QgsCategorizedSymbolRenderer) or renderer.classAttribute() != "class":
        return {}
    named = (c for c in renderer.categories() if isinstance(c.value(), str) and c.value())
    return {c.value(): c for c in named if c.symbol().type() == kind}


def _colour_of(category: QgsRendererCategory) -> QColor:
    stroke = category.symbol().symbolLayer(0).strokeColor()
    return stroke if stroke.isValid() and stroke.alpha() else category.symbol().color()


def outline_by_class(layer: QgsVectorLayer, classes: Sequence[str]) -> dict[str, QColor]:
    """Give a colour to these classes and to the others that the layer holds, and return the colours.

    A class that has a colour already, perhaps the user's, keeps it.
    """
    held = layer.uniqueValues(layer.fields().indexOf("class"))
    names = dict.fromkeys([*classes, *sorted(name for name in held if isinstance(name, str) and name)])
    categories = {name: category for name, category in _categories(layer).items() if name in names}
    uses = Counter(_colour_of(category).name() for category in categories.values())
    for name in names:
        if name not in categories:
            colour = min(_COLOURS, key=lambda colour: uses[colour])
            uses[colour] += 1
            categories[name] = QgsRendererCategory(name, _class_symbol(layer, colour), name)
    # With no catch-all, an object whose class the user retyped would be in the layer but not on the map.
    other = QgsRendererCategory("", _class_symbol(layer, "#bbbbbb"), tr("other"))
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", [*map(categories.get, names), other]))
    layer.triggerRepaint()
    return {name: _colour_of(categories[name]) for name in names}


def label_by_class(layer: QgsVectorLayer, is_on: bool) -> None:
    """Write each object's class beside it, where it is large enough. The user's own labels stay."""
    if layer.labelsEnabled() and layer.labeling().settings().fieldName != _CLASS_LABEL:
        return
    halo, text, settings = QgsTextBufferSettings(), QgsTextFormat(), QgsPalLayerSettings()
    halo.setEnabled(True)
    halo.setSize(0.6)
    halo.setColor(QColor("black"))
    text.setColor(QColor("white"))
    text.setSize(8)
    text.setBuffer(halo)
    settings.setFormat(text)
    settings.fieldName, settings.isExpression = _CLASS_LABEL, True
    settings.thinningSettings().setMinimumFeatureSize(_SMALLEST_LABELLED_MM)
    settings.thinningSettings().setLimitNumberLabelsEnabled(True)
    settings.thinningSettings().setMaximumNumberLabels(_MOST_LABELS)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings) if is_on else None)
    layer.setLabelsEnabled(is_on)
    layer.triggerRepaint()


def save_class_style(path: Path, classes: Sequence[str]) -> dict[str, QColor]:
    """Store the default style of `detections` in the file, to travel with it. Returns its colours."""
    layer = QgsVectorLayer(uri(path, DETECTIONS), DETECTIONS, "ogr")
    colours = outline_by_class(layer, classes)
    _save(layer, path, DETECTIONS)
    return colours


def show_vertices(layer: QgsVectorLayer) -> None:
    """Style a polygon layer for editing, with a dot on each vertex."""
    dots, symbol = QgsMarkerLineSymbolLayer.create({"placement": "vertex"}), _outline(layer, "#ffffff")
    dots.setSubSymbol(QgsMarkerSymbol.createSimple({"name": "circle", "size": "2.4", "color": "#00e5ff"}))
    symbol.appendSymbolLayer(dots)
    layer.setRenderer(QgsSingleSymbolRenderer(symbol))


def _style_review(review: QgsVectorLayer) -> None:
    """`detections` shows the accepted and added objects, each in the colour of its class."""
    rejected = _outline(review, "#ff2b2b", 0.6, "dot")
    categories = [
        QgsRendererCategory("accepted", _outline(review, "#2bff5b", 0.6), tr("accepted"), False),
        QgsRendererCategory("added", _outline(review, "#00e5ff", 0.6), tr("added"), False),
        QgsRendererCategory("rejected", rejected, tr("rejected")),
    ]
    review.setRenderer(QgsCategorizedSymbolRenderer("decision", categories))


def _save(layer: QgsVectorLayer, path: Path, table: str) -> None:
    ask("result.forget_style", path=path, layer=table, name=_STYLE_NAME)  # QGIS 3.22 would ask first.
    save = getattr(layer, "saveStyleToDatabaseV2", layer.saveStyleToDatabase)  # New in QGIS 3.44.
    save(_STYLE_NAME, "", True, "")


def drop_undefined_crs(layer: QgsMapLayer) -> None:
    """A GeoPackage names a placeholder where there is no CRS, and QGIS would try to transform from it."""
    if re.match(r'\w+\["undefined', layer.crs().toWkt(_WKT2), re.IGNORECASE):
        layer.setCrs(QgsCoordinateReferenceSystem())


def show(path: Path, table: str, name: str) -> QgsVectorLayer:
    """The project's layer for a table. A new one goes on top, but never above the file's review."""
    project = QgsProject.instance()
    for layer in project_layers(path, table):
        return layer
    layer = QgsVectorLayer(uri(path, table), name, "ogr")
    drop_undefined_crs(layer)
    project.addMapLayer(layer, False)
    project.layerTreeRoot().insertLayer(0, layer)
    raise_review(path)
    return layer


def show_file(path: Path) -> QgsVectorLayer:
    """The project's layer for the objects that a command has just written, in any of its formats."""
    if path.suffix.lower() == ".gpkg":
        return show(path, DETECTIONS, path.stem)
    project = QgsProject.instance()
    project.removeMapLayers([x.id() for x in project.mapLayers().values() if x.source() == str(path)])
    layer = QgsVectorLayer(str(path), path.stem, "ogr")
    drop_undefined_crs(layer)
    if layer.isSpatial():
        outline_by_class(layer, [])
    project.addMapLayer(layer)
    return layer


def raise_review(path: Path) -> None:
    """Move the layer `review` above `detections`, so that no detection hides a decision."""
    root = QgsProject.instance().layerTreeRoot()
    shown = {layer.id(): table for table in (REVIEW, DETECTIONS) for layer in project_layers(path, table)}
    nodes = [node for node in root.findLayers() if node.layerId() in shown]
    for node in nodes[1:] if nodes and shown[nodes[0].layerId()] == DETECTIONS else ():
        if shown[node.layerId()] == REVIEW:
            parent = nodes[0].parent()
            parent.insertChildNode(parent.children().index(nodes[0]), node.clone())
            node.parent().removeChildNode(node)


def show_review(path: Path, table: str) -> QgsVectorLayer:
    """`show`, for `review` or `checked`. The first time, this also stores the layer's style in the file."""
    name = tr("{0}: review") if table == REVIEW else tr("{0}: checked")
    is_new = not project_layers(path, table)
    layer = show(path, table, name.format(path.stem.removesuffix("_detections")))
    if is_new:
        QgsProject.instance().layerTreeRoot().findLayer(layer).setExpanded(False)
    if is_new and not layer.loadDefaultStyle()[1]:
        if table == REVIEW:
            _style_review(layer)
        else:
            layer.setRenderer(QgsSingleSymbolRenderer(_outline(layer, "#2bff5b", 0.4, "dash")))
        _save(layer, path, table)
        refresh(path)  # Saving a style can change the journal mode under QGIS's lock-free readers.
    return layer


def set_visible(layer: QgsVectorLayer, visible: bool) -> None:
    node = QgsProject.instance().layerTreeRoot().findLayer(layer)
    if node is not None:
        node.setItemVisibilityChecked(visible)
