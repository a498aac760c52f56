"""How the layers of counts and of changes look."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsClassificationPrettyBreaks,
    QgsExpression,
    QgsFillSymbol,
    QgsGradientColorRamp,
    QgsGraduatedSymbolRenderer,
    QgsPalLayerSettings,
    QgsRendererCategory,
    QgsSymbol,
    QgsTextBufferSettings,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor

from rs_detector_plugin.layers.vectors import file_and_layer
from rs_detector_plugin.translation import tr

_CLASSES = 5
_OPACITY = 0.65


def graduate_counts(layer: QgsVectorLayer, fields: Mapping[str, str]) -> None:
    """Shade zones by density, and label them. `fields` has the layer's name for each field of a count."""
    has_density = any(isinstance(zone[fields["per_ha_all"]], float) for zone in layer.getFeatures())
    renderer = QgsGraduatedSymbolRenderer(fields["per_ha_all" if has_density else "n_all"])
    renderer.setSourceSymbol(QgsFillSymbol.createSimple({"outline_color": "#33383f", "outline_width": "0.3"}))
    renderer.setSourceColorRamp(QgsGradientColorRamp(QColor("#ffffcc"), QColor("#225ea8")))
    method = QgsClassificationPrettyBreaks()
    method.setLabelFormat(tr("%1 to %2 per hectare") if has_density else tr("%1 to %2"))
    method.setLabelPrecision(2)
    method.setLabelTrimTrailingZeroes(True)
    renderer.setClassificationMethod(method)
    renderer.updateClasses(layer, _CLASSES)
    layer.setRenderer(renderer)
    layer.setOpacity(_OPACITY)

    count, total, low, high, basis = (
        QgsExpression.quotedColumnRef(fields[name])
        for name in ("n_all", "total_all", "low_all", "high_all", "basis")
    )
    raw, is_raw = map(QgsExpression.quotedString, ("\n" + tr("raw count"), "model's raw count"))
    labels = QgsPalLayerSettings()
    labels.isExpression = True
    labels.fieldName = (
        f"CASE WHEN {low} < {high} THEN concat({total}, '\\n(', {low}, '\N{EN DASH}', {high}, ')') "
        f"WHEN {basis} = {is_raw} THEN concat({count}, {raw}) ELSE coalesce({total}, {count}) END"
    )
    halo, text = QgsTextBufferSettings(), QgsTextFormat()
    halo.setEnabled(True)
    text.setBuffer(halo)
    labels.setFormat(text)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(labels))
    layer.setLabelsEnabled(True)


def colour_changes(layer: QgsVectorLayer) -> None:
    """Blue and red stay apart for readers who cannot tell red from green."""
    categories = []
    for word, colour, opacity, title in (
        ("new", "#00b0ff", 0.8, tr("new")),
        ("lost", "#ff2b2b", 0.8, tr("lost")),
        ("uncertain", "#ffe119", 0.6, tr("uncertain")),
        ("unchanged", "#ffffff", 0.35, tr("unchanged")),
    ):
        symbol = QgsSymbol.defaultSymbol(layer.geometryType())
        symbol.setColor(QColor(colour))
        symbol.setOpacity(opacity)
        categories.append(QgsRendererCategory(word, symbol, title))
    layer.setRenderer(QgsCategorizedSymbolRenderer("change", categories))


def keep_style(layer: QgsVectorLayer) -> None:
    """Store the style in or beside the layer's file, unless it has one already, which may be the user's."""
    source = file_and_layer(layer)
    if source is None:
        return
    if source[0].suffix.lower() != ".gpkg":
        if not Path(layer.styleURI()).exists():
            layer.saveNamedStyle(layer.styleURI())
    elif layer.listStylesInDatabase()[0] <= 0:
        save = getattr(layer, "saveStyleToDatabaseV2", layer.saveStyleToDatabase)  # New in QGIS 3.44.
        save("RS Detector", "", True, "")
        layer.reload()  # Saving changes the journal mode, and the open layer could then read no feature.
