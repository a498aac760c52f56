"""Waiting for QGIS's background work without stopping its event loop."""

import time

from qgis.PyQt.QtCore import QEventLoop, QTimer


def pause(milliseconds):
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def wait_until(condition, limit_s=180):
    """The limit only turns a hang into a failure; no test depends on how fast anything is."""
    deadline = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        pause(10)
    return value
