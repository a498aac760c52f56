"""Small pieces of a form, made the same way in every panel."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsMapLayerProxyModel
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsDoubleSpinBox, QgsMapLayerComboBox
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QFormLayout, QHBoxLayout, QLabel, QPushButton, QSizePolicy, QWidget

from rs_detector_plugin import options
from rs_detector_plugin.translation import tr

Filter = Qgis.LayerFilter if hasattr(Qgis, "LayerFilter") else QgsMapLayerProxyModel.Filter
_NO_FILTER = Qgis.LayerFilters() if hasattr(Qgis, "LayerFilters") else QgsMapLayerProxyModel.Filters()


def note(text: str = "") -> QLabel:
    """Wrapped plain text: a class or file name in it is never read as markup."""
    label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    policy = label.sizePolicy()
    policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)  # A long path must not widen the dock.
    label.setSizePolicy(policy)
    return label


def say(label: QLabel, *lines: str) -> None:
    """Set a note's lines. With none it takes no room."""
    label.setText("\n".join(filter(None, lines)))
    if label.parent() is not None:  # With no parent it would be a window.
        label.setVisible(any(lines))


def button(text: str, action: Callable[[], Any], icon: str = "") -> QPushButton:
    """`icon` names one of QGIS's theme."""
    widget = QPushButton(text, autoDefault=False)
    if icon:
        widget.setIcon(QgsApplication.getThemeIcon(icon))
    widget.clicked.connect(lambda: action())
    return widget


def row(*widgets: QWidget) -> QWidget:
    """Widgets side by side, with no margin."""
    holder = QWidget()
    layout = QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def form(parent: QWidget | None = None) -> QFormLayout:
    """A form whose fields take the whole width, on every platform."""
    layout = QFormLayout(parent)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    return layout


def show_row(layout: QFormLayout, field: QWidget, visible: bool) -> None:
    """Show or hide a field with its label. The form must have a parent."""
    for widget in (field, layout.labelForField(field)):
        if widget is not None:
            widget.setVisible(visible)


def narrow(combo: QComboBox) -> QComboBox:
    """Keep a long entry from widening the dock."""
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(6)
    combo.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


def choices(*entries: tuple[str, Any]) -> QComboBox:
    """A list of (text, value) entries."""
    combo = narrow(QComboBox())
    for text, value in entries:
        combo.addItem(text, value)
    return combo


def shapes(*first: tuple[str, Any]) -> QComboBox:
    """A choice of geometry, after any `first` entries."""
    return choices(*first, *((geometry.title, name) for name, geometry in options.geometries().items()))


def devices() -> QComboBox:
    """A choice of device."""
    return choices(*((title, name) for name, title in options.devices().items()))


def layers(*kinds: Any, empty: str = "") -> QgsMapLayerComboBox:
    """`empty` is the text of an entry for no layer."""
    combo = narrow(QgsMapLayerComboBox())
    combo.setFilters(functools.reduce(operator.or_, kinds, _NO_FILTER))
    if empty:
        combo.setAllowEmptyLayer(True, empty)
        combo.setCurrentIndex(0)
    return combo


def optional_number(highest: float, decimals: int, suffix: str, empty: str = "") -> QgsDoubleSpinBox:
    """Its value is 0 while it shows `empty`, which is "Automatic" by default."""
    box = QgsDoubleSpinBox()
    box.setDecimals(decimals)
    box.setRange(0, highest)
    box.setSuffix(suffix)
    box.setClearValue(0, empty or tr("Automatic"))
    return box


def folded(title: str) -> tuple[QgsCollapsibleGroupBoxBasic, QFormLayout]:
    """A group that starts collapsed, and its form."""
    group = QgsCollapsibleGroupBoxBasic(title)
    layout = form(group)
    group.setCollapsed(True)
    return group, layout


def tally(count: int, area_m2: float | None) -> str:
    """A number of objects and, for outlines, their total area."""
    if not area_m2:
        return f"{count:,}"
    area = f"{area_m2:,.{int(area_m2 < 100)}f} m²" if area_m2 < 100_000 else f"{area_m2 / 10_000:,.1f} ha"
    return f"{count:,} · {area}"


def duration(seconds: float) -> str:
    """A time in the unit that suits it."""
    if seconds < 90:
        return tr("{0:.0f} s").format(max(1, seconds))
    return (
        tr("{0:.0f} min").format(seconds / 60) if seconds < 5400 else tr("{0:.1f} h").format(seconds / 3600)
    )
