"""The keys of a review, and the commands that they give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QKeyEvent

_Key, _Modifier = Qt.Key, Qt.KeyboardModifier

KeyMap = Mapping[tuple[Any, bool], str]
"""From a key, and whether Ctrl is held, to a command."""

_UNDO_KEYS = ((_Key.Key_Z, False), (_Key.Key_Z, True))
REVIEWING: KeyMap = {
    (_Key.Key_A, False): "accept",
    (_Key.Key_A, True): "select all",
    (_Key.Key_R, False): "reject",
    (_Key.Key_Delete, False): "reject",
    (_Key.Key_C, False): "class",
    (_Key.Key_D, False): "done",
    (_Key.Key_N, False): "skip",
    (_Key.Key_O, False): "reopen",
    (_Key.Key_S, False): "question",
    (_Key.Key_P, False): "polygons",
    (_Key.Key_V, False): "vertices",
    (_Key.Key_Period, False): "next",
    (_Key.Key_Comma, False): "previous",
    **dict.fromkeys(_UNDO_KEYS, "undo"),
    **{(_Key.Key_0 + digit, False): str(digit) for digit in range(1, 10)},
}
DRAWING_A_POLYGON: KeyMap = {
    **dict.fromkeys([*_UNDO_KEYS, (_Key.Key_Backspace, False), (_Key.Key_Delete, False)], "remove corner"),
    **dict.fromkeys([(_Key.Key_Return, False), (_Key.Key_Enter, False)], "close polygon"),
}
EDITING_VERTICES: KeyMap = {**dict.fromkeys(_UNDO_KEYS, "undo"), (_Key.Key_V, False): "vertices"}
"""The others, such as Delete, are the vertex tool's."""
_NEVER_REPEATED = ("done", "reopen", "polygons", "vertices")


class Keys(QObject):
    """An event filter that takes the keys of `commands` from the map, ahead of QGIS's own shortcuts."""

    pressed = pyqtSignal(str)

    def __init__(self, parent: QObject, commands: KeyMap) -> None:
        super().__init__(parent)
        self.commands = commands

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_key = event.type() in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)
        command = self._command(event) if is_key else ""
        if not command:
            return False
        event.accept()
        is_repeat = event.isAutoRepeat() and command in _NEVER_REPEATED
        if event.type() == QEvent.Type.KeyPress and not is_repeat:
            self.pressed.emit(command)
        return True

    def _command(self, event: QKeyEvent) -> str:
        is_control = event.modifiers() == _Modifier.ControlModifier
        is_chord = event.modifiers() & (_Modifier.ControlModifier | _Modifier.AltModifier)
        return "" if is_chord and not is_control else self.commands.get((event.key(), is_control), "")
