"""Key and mouse events, sent through the window as the window system sends them."""

from qgis.core import QgsPointXY
from qgis.PyQt.QtCore import QPoint, Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QScrollArea

from tests.plugin.waiting import wait_until

_LEFT, _PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
RIGHT = Qt.MouseButton.RightButton


def _window_of(widget):
    window = widget.window()
    if QApplication.activeWindow() is not window:
        assert QTest.qWaitForWindowExposed(window, 60_000)
        window.activateWindow()
        wait_until(lambda: QApplication.activeWindow() is window)
    return window


def click(widget, spot=None, modifier=_PLAIN, button=_LEFT):
    assert widget.isVisible() and widget.isEnabled()
    window = _window_of(widget)
    QApplication.processEvents()  # A layout may be about to move it.
    for scroll in window.findChildren(QScrollArea):
        scroll.ensureWidgetVisible(widget)  # It ignores a widget that is not inside it.
    QTest.mouseClick(
        window.windowHandle(), button, modifier, widget.mapTo(window, spot or widget.rect().center())
    )


def press(widget, key, modifier=_PLAIN):
    """The key goes to whatever has the focus in the widget's window."""
    QTest.keyClick(_window_of(widget).windowHandle(), getattr(Qt.Key, f"Key_{key}"), modifier)


def spot_of(canvas, point):
    pixel = canvas.getCoordinateTransform().transform(point)
    spot = QPoint(round(pixel.x()), round(pixel.y()))
    assert canvas.viewport().rect().contains(spot), "that place is not in view"
    return spot


def tick(check_box):
    """Only its box and its text take a click, and a layout may make it much wider."""
    click(check_box, QPoint(8, check_box.height() // 2))


def click_map(canvas, point, modifier=_PLAIN, button=_LEFT):
    click(canvas.viewport(), spot_of(canvas, point), modifier, button)


def hover(canvas, point):
    window = _window_of(canvas)
    QTest.mouseMove(window.windowHandle(), canvas.viewport().mapTo(window, spot_of(canvas, point)))


def click_polygon(canvas, corners):
    for point in corners:
        click_map(canvas, point)
    click_map(canvas, corners[-1], button=RIGHT)


def drag(canvas, start, end, modifier=_PLAIN, on_the_way=lambda: None):
    window = _window_of(canvas)
    first, last = (canvas.viewport().mapTo(window, spot_of(canvas, point)) for point in (start, end))
    QTest.mousePress(window.windowHandle(), _LEFT, modifier, first)
    QTest.mouseMove(window.windowHandle(), last)
    on_the_way()
    QTest.mouseRelease(window.windowHandle(), _LEFT, modifier, last)


def drag_box(canvas, box, *more, **options):
    drag(
        canvas,
        QgsPointXY(box.xMinimum(), box.yMaximum()),
        QgsPointXY(box.xMaximum(), box.yMinimum()),
        *more,
        **options,
    )
