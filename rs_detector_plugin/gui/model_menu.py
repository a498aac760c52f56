"""The menu beside a list of models: import, open the report, rename, share and delete."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.PyQt.QtCore import QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QFileDialog, QInputDialog, QMenu, QToolButton

from rs_detector_plugin.client import models
from rs_detector_plugin.client.models import Card
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui import messages
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.gui.output_path import default_folder
from rs_detector_plugin.translation import tr

_FILTER = "ONNX (*.onnx)"


class ModelMenu(QToolButton):
    """Its entries act on the model that it was last told to `follow`."""

    imported = pyqtSignal(str)
    """The name of a model that will be in the list in a moment."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(text="…", toolTip=tr("Import, rename, share or delete a model"))
        self._catalogue = catalogue
        self._card: Card = {}
        menu = QMenu(self)
        self.entries = {
            name: menu.addAction(text, slot)
            for name, text, slot in (
                ("import", tr("Import a model file…"), self._browse),
                ("report", tr("Open report"), self._open_report),
                ("rename", tr("Rename…"), self._rename),
                ("share", tr("Save a copy to share…"), self._share),
                ("delete", tr("Delete…"), self._delete),
            )
        }
        self.setMenu(menu)
        self.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)

    def follow(self, card: Card | None) -> None:
        """Offer what may be done with this model."""
        self._card = card or {}
        for name, needs in (("report", "report"), ("rename", "own"), ("share", "path"), ("delete", "own")):
            self.entries[name].setEnabled(bool(self._card.get(needs)))

    def import_file(self, path: Path) -> None:
        """Check a model file, and copy it into the profile."""
        self._request("add", lambda copy: self.imported.emit(Path(copy).stem), source=path.absolute())

    def _request(self, name: str, then: Callable[[Any], None], /, **parameters: Any) -> None:
        job = Job()
        feedback = job.feedback
        job.succeeded.connect(then)
        job.succeeded.connect(lambda _: self._catalogue.refresh())
        job.failed.connect(lambda text: messages.fail(self._catalogue.bar, text, feedback.log))
        job.run_function(tr("Model"), lambda feedback: ask(f"models.{name}", feedback, **parameters))

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, tr("Import a model file"), "", _FILTER)
        if path:
            self.import_file(Path(path))

    def _open_report(self) -> None:
        QDesktopServices.openUrl(QUrl.fromLocalFile(self._card["report"]))

    def _rename(self) -> None:
        path, old = self._card["path"], models.title(self._card)
        name, agreed = QInputDialog.getText(self, tr("Rename the model"), tr("Name"), text=old)
        if agreed and name.strip():
            self._request(
                "rename", lambda new: self._catalogue.note_rename(path, new), model=path, name=name.strip()
            )

    def _share(self) -> None:
        path = self._card["path"]
        offered = str(default_folder(None) / Path(path).name)
        name, _ = QFileDialog.getSaveFileName(self, tr("Save a copy to share"), offered, _FILTER)
        if name:
            target = name if name.lower().endswith(".onnx") else f"{name}.onnx"
            text = tr("Saved {0}. Others add it with Import a model file.").format(target)
            # The dialog has asked before replacing a file only under the name that was typed.
            request = {"model": path, "target": target, "overwrite": target == name}
            self._request("share", lambda _: messages.succeed(self._catalogue.bar, text), **request)

    def _delete(self) -> None:
        path, name = self._card["path"], models.title(self._card)
        if messages.confirm(
            self, tr("Delete the model {0} and its report? This cannot be undone.").format(name)
        ):
            self._request("delete", lambda _: self._catalogue.note_rename(path, ""), model=path)
