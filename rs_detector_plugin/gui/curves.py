"""A small live line chart."""

from __future__ import annotations

from typing import Any

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QWidget


class Curve(QWidget):
    """Values against training steps. The title gives a score's best value, and a loss's last."""

    def __init__(self, title: str, colour: str, is_score: bool = False) -> None:
        super().__init__(minimumHeight=110)
        self.points: list[tuple[float, float]] = []
        self._title, self._colour, self._is_score = title, QColor(colour), is_score

    def add(self, step: float, value: float) -> None:
        self.points.append((step, value))
        self.update()

    def clear(self) -> None:
        self.points = []
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        values = [value for _, value in self.points]
        line = self.fontMetrics().height()
        frame = QRectF(self.rect()).adjusted(1, line + 2, -1, -1)
        painter.drawText(
            0,
            line - 3,
            f"{self._title}: {max(values) if self._is_score else values[-1]:.2f}"
            if self.points
            else self._title,
        )
        painter.fillRect(frame, self.palette().base())
        painter.setPen(self.palette().mid().color())
        painter.drawRect(frame)
        if not self.points:
            return
        last = max(self.points[-1][0], 1)
        top = 1 if self._is_score else max(values) or 1
        painter.drawText(frame.adjusted(0, 0, -3, 0), Qt.AlignmentFlag.AlignRight, f"{top:.2g}")
        plot = frame.adjusted(4, 4, -4, -4)
        spots = [
            QPointF(plot.left() + plot.width() * step / last, plot.bottom() - plot.height() * value / top)
            for step, value in self.points
        ]
        painter.setPen(QPen(self._colour, 2))
        painter.drawPolyline(QPolygonF(spots))
        painter.drawEllipse(spots[-1], 2, 2)
