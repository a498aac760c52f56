"""Processing's own dialog for one of our algorithms.

Up to QGIS 4.0 it is a window. From 4.2 it is a widget inside a window or a dock, which `show` and `close` do
not reach.
"""

from __future__ import annotations

from typing import Any

from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QDialogButtonBox


def open_dialog(name: str, parameters: dict[str, Any]) -> Any:
    """Show the dialog of the algorithm `name`, with those of the `parameters` that are not None filled in."""
    import processing

    given = {key: value for key, value in parameters.items() if value is not None}
    dialog = processing.createAlgorithmDialog(f"rsdetector:{name}", given)
    getattr(dialog, "showWidget", dialog.show)()
    return dialog


def close_dialog(dialog: Any) -> None:
    """Do what its Close button does, unless there is no dialog or the user has closed it."""
    if dialog is not None and not sip.isdeleted(dialog):
        dialog.findChild(QDialogButtonBox).rejected.emit()  # Its `buttonBox` is a protected method.
