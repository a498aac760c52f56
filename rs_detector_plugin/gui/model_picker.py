"""The list of models, which the Detect panel and the Fine-tune dialog share, and its combo box."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsApplication
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QToolButton

from rs_detector_plugin.client import models
from rs_detector_plugin.client.models import Card
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.options import geometries
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr

_CLASSES_SHOWN = 6


class Catalogue(QObject):
    changed = pyqtSignal()

    def __init__(self, bar: QgsMessageBar) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self.bar = bar
        self._job: Job | None = None

    def refresh(self) -> None:
        if self._job is not None:
            self._job.blockSignals(True)
            self._job.cancel()
        if interpreter.status() is Status.READY:
            self._job = job = Job(quiet=True)
            feedback = job.feedback
            job.succeeded.connect(lambda cards: self._take(cards, feedback.warnings))
            job.failed.connect(lambda text: messages.fail(self.bar, text, feedback.log))
            job.run_function(tr("Listing models"), models.catalogue)

    def _take(self, cards: list[Card], warnings: list[str]) -> None:
        self.cards = cards
        for text in warnings:
            messages.warn(self.bar, text)
        self.changed.emit()


def title(card: Card) -> str:
    """A file's name tells two models apart even where their cards have one name."""
    return card["name"] if card["bundled"] else Path(card["path"]).stem


def summary(card: Card) -> str:
    """Classes, resolution and accuracy."""
    classes = ", ".join(card["classes"][:_CLASSES_SHOWN]) + ("…" if card["classes"][_CLASSES_SHOWN:] else "")
    metres, accuracy = card["resolution_m"], card["accuracy"]
    parts = [
        f"{classes} ({geometries()[card['geometry']].title.lower()})",
        tr("{0:.2g} m per pixel").format(metres) if metres else tr("no set resolution"),
    ]
    if accuracy is None:
        parts.append(tr("accuracy unknown"))
    elif accuracy["match_distance"]:
        parts.append(tr("F1 {0:.2f} within {1}").format(accuracy["f1"], accuracy["match_distance"]))
    else:
        parts.append(tr("F1 {0:.2f} at IoU {1}").format(accuracy["f1"], accuracy["iou"]))
    return " · ".join(parts)


class ModelPicker(QObject):
    """Lay out `field`, and `description` under it."""

    changed = pyqtSignal()

    def __init__(self, catalogue: Catalogue, wanted: str) -> None:
        super().__init__()
        self._catalogue, self._wanted = catalogue, wanted
        self.combo = widgets.narrow(QComboBox())
        self.combo.activated.connect(lambda: self.select(self.combo.currentText()))
        browse = QToolButton(icon=QgsApplication.getThemeIcon("/mActionFileOpen.svg"))
        browse.setToolTip(tr("Import a model file"))
        browse.clicked.connect(self._browse)
        self.field = widgets.row(self.combo, browse)
        self.description = widgets.note()
        catalogue.changed.connect(self._fill)
        self._fill()

    def card(self) -> Card | None:
        index = self.combo.currentIndex()
        return self._catalogue.cards[index] if index >= 0 else None

    def model(self) -> str:
        card = self.card()
        return models.argument(card) if card else ""

    def select(self, name: str) -> None:
        """Choose a model by its title, now or as soon as the list has it."""
        self._wanted = name
        self._fill()

    def import_file(self, path: Path) -> None:
        def imported(copy: Path) -> None:
            self.select(copy.stem)
            self._catalogue.refresh()

        job = Job()
        feedback = job.feedback
        job.succeeded.connect(imported)
        job.failed.connect(lambda text: messages.fail(self._catalogue.bar, text, feedback.log))
        job.run_function(tr("Import a model file"), lambda feedback: models.import_model(path, feedback))

    def _browse(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.field, tr("Import a model file"), "", "ONNX (*.onnx)")
        if path:
            self.import_file(Path(path))

    def _fill(self) -> None:
        self.combo.clear()
        self.combo.addItems([title(card) for card in self._catalogue.cards])
        self.combo.setCurrentIndex(max(0, self.combo.findText(self._wanted)))
        card = self.card()
        widgets.say(self.description, summary(card) if card else "")
        self.changed.emit()
