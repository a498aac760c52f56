"""The choice of a model."""

from __future__ import annotations

from pathlib import Path

from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox

from rs_detector_plugin.client import models
from rs_detector_plugin.client.models import Card
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.model_menu import ModelMenu
from rs_detector_plugin.options import geometries
from rs_detector_plugin.translation import tr

_CLASSES_SHOWN = 6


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
    """Lay out `field`, and `description` under it.

    It shows the user's own choice or, with none, the suggested model, or else the one that suits the image.
    """

    changed = pyqtSignal()

    def __init__(self, parent: QObject, catalogue: Catalogue, chosen: str = "") -> None:
        super().__init__(parent)
        self._catalogue, self._chosen, self._suggested = catalogue, chosen, ""
        self._pixel_m: float | None = None
        self._card: Card | None = None
        self.combo = widgets.narrow(QComboBox())
        self.combo.activated.connect(lambda index: self.select(self.combo.itemData(index)))
        self.menu = ModelMenu(catalogue)
        self.menu.imported.connect(self.select)
        self.field = widgets.row(self.combo, self.menu)
        self.description = widgets.note()
        catalogue.changed.connect(self._fill)
        catalogue.renamed.connect(self._on_rename)
        self._fill()

    def card(self) -> Card | None:
        """None until the models have been listed."""
        return self._card

    def model(self) -> str:
        """The model as the algorithms take it."""
        return models.argument(self._card) if self._card else ""

    @property
    def is_users_choice(self) -> bool:
        """False for a model that is only preselected."""
        return self._find(self._chosen) is not None

    def select(self, name_or_path: str) -> None:
        """Make a model the user's choice, now or as soon as the list has it. "" withdraws the choice."""
        self._chosen = name_or_path
        self._fill()

    def suggest(self, name: str) -> None:
        """Show this model, unless the user has chosen one."""
        self._suggested = name
        self._fill()

    def suit(self, pixel_m: float | None) -> None:
        """Say what size the image's pixels have."""
        self._pixel_m = pixel_m
        self._fill()

    def import_file(self, path: Path) -> None:
        """Copy a model into the profile, and choose it."""
        self.menu.import_file(path)

    def _find(self, name: str) -> Card | None:
        return next(
            (card for card in self._catalogue.cards if name in (card["path"], models.title(card))), None
        )

    def _on_rename(self, old: str, new: str) -> None:
        if self._card is not None and self._card["path"] == old:
            self._chosen = new

    def _fill(self) -> None:
        cards, before = self._catalogue.cards, self._card
        suiting = models.suiting(cards, self._pixel_m)
        self._card = card = self._find(self._chosen) or self._find(self._suggested) or suiting
        self.combo.clear()
        for entry in cards:
            self.combo.addItem(models.title(entry), entry["path"])
        self.combo.setCurrentIndex(cards.index(card) if card else -1)
        self.menu.follow(card)
        advice = ""
        if card and suiting and self._pixel_m and card["bundled"] and card is not suiting:
            advice = tr("{0} suits this image's {1:.2g} m pixels better.").format(
                suiting["name"], self._pixel_m
            )
        widgets.say(self.description, summary(card) if card else "", advice)
        if card != before:
            self.changed.emit()
