"""The one list from which every panel takes its imagery."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsLayerTreeGroup, QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.PyQt.QtCore import QTimer, pyqtSignal, pyqtSlot
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui import widgets
from rs_detector_plugin.gui.check_list import choose_several
from rs_detector_plugin.gui.job import LatestRequest
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.imagery import Imagery
from rs_detector_plugin.layers.measuring import pixel_metres
from rs_detector_plugin.translation import tr

_SCOPE = "rs_detector"
_SEVERAL, _FOLDER = "several", "folder"
_MANY_LAYERS = 30


class ImagePicker(QComboBox):
    """Lists the project's raster layers and their groups, and offers to choose several layers or a folder."""

    changed = pyqtSignal()
    """Other imagery has been chosen."""
    measured = pyqtSignal()
    """`pixel_m`, `lacks_crs` and `image_count` have new values. For a folder, that takes a moment."""

    def __init__(self) -> None:
        super().__init__()
        widgets.narrow(self)
        self.pixel_m: float | None = None
        """The pixel size of the first image, where it is known."""
        self.lacks_crs = False
        self.image_count = 0
        self._chosen: Imagery | None = None
        self._group = ""
        """The name of the chosen group, whose layers may change."""
        self._entries: list[tuple[Imagery, str]] = []
        self._folder_request = LatestRequest(self)
        self._filling = QTimer(self, singleShot=True, interval=0)
        self._filling.timeout.connect(self._fill)
        self.activated.connect(self._on_activated)
        project = QgsProject.instance()
        root = project.layerTreeRoot()
        for signal in (project.layersAdded, project.layersRemoved, root.addedChildren, root.removedChildren):
            signal.connect(self._on_layers)
        root.nameChanged.connect(self._on_layers)
        project.layersAdded.connect(self._watch)
        self._watch(results.project_images())
        project.readProject.connect(self._restore)
        project.cleared.connect(self._restore)
        self._restore()

    def imagery(self) -> Imagery | None:
        """None while the project has no raster layer and no folder is chosen."""
        return self._chosen

    def choose(self, imagery: Imagery | None) -> None:
        """Show this imagery as the choice. With None, the first layer is chosen."""
        self._group = ""
        self._list(imagery)

    def setLayer(self, layer: QgsRasterLayer) -> None:
        """Choose one layer."""
        self.choose(Imagery.of_layers([layer]))

    def suggest(self, layer: QgsRasterLayer) -> None:
        """Choose a layer, unless it is a part of the choice."""
        chosen, path = self._chosen, results.file_of(layer)
        in_folder = chosen and chosen.folder and path and Path(chosen.folder).resolve() in path.parents
        if chosen is None or not (in_folder or layer.id() in chosen.layer_ids):
            self.setLayer(layer)

    def currentLayer(self) -> QgsRasterLayer | None:
        """The first of the chosen layers. A folder has none."""
        return next(iter(self._chosen.layers()), None) if self._chosen else None

    def remember(self) -> None:
        """Keep the choice in the project, so that it is offered when the project is opened again."""
        if self._chosen is not None:
            QgsProject.instance().writeEntry(_SCOPE, "folder", self._chosen.folder)
            QgsProject.instance().writeEntry(_SCOPE, "layers", sorted(self._chosen.layer_ids))

    @pyqtSlot()
    def _restore(self) -> None:
        project = QgsProject.instance()
        folder, ids = project.readEntry(_SCOPE, "folder")[0], project.readListEntry(_SCOPE, "layers")[0]
        folder = _find_folder(folder)
        self.choose(Imagery.of_folder(folder) if folder else Imagery("", frozenset(ids)))

    @pyqtSlot()
    def _on_layers(self) -> None:
        """QGIS reports each layer that comes or goes, so a long list is filled once they all have."""
        if max(len(self._entries), QgsProject.instance().count()) > _MANY_LAYERS:
            self._filling.start()
        else:
            self._fill()

    @pyqtSlot()
    def _fill(self) -> None:
        self._list(self._chosen)

    def _list(self, wanted: Imagery | None) -> None:
        images = sorted(results.project_images(), key=lambda layer: layer.name().casefold())
        self._entries = [(Imagery.of_layers([layer]), "/mIconRaster.svg") for layer in images]
        groups = _groups(QgsProject.instance().layerTreeRoot(), {layer.id() for layer in images})
        self._entries += [(group, "/mActionAddGroup.svg") for group in groups]
        if wanted is not None and not wanted.folder:
            layers = wanted.layers()
            same_group = (group for group in groups if group.name == self._group)
            remaining = Imagery.of_layers(layers) if layers else None
            wanted = wanted if wanted in groups else next(same_group, remaining)
        listed = [imagery for imagery, _ in self._entries]
        if wanted is not None and wanted not in listed:
            self._entries.append((wanted, "/mIconFolder.svg" if wanted.folder else "/mIconRasterGroup.svg"))
            listed.append(wanted)
        self.clear()
        for imagery, icon in self._entries:
            is_group = any(imagery is group for group in groups)
            text = f"{imagery.name} ({len(imagery.layer_ids):,})" if is_group else imagery.name
            self.addItem(QgsApplication.getThemeIcon(icon), text)
        self.insertSeparator(self.count())
        if len(images) > 1:
            self.addItem(tr("Several layers…"), _SEVERAL)
        self.addItem(tr("A folder of images…"), _FOLDER)
        index = listed.index(wanted) if wanted is not None else 0 if listed else -1
        self.setCurrentIndex(index)
        before, self._chosen = self._chosen, listed[index] if listed else None
        self._group = self._chosen.name if self._chosen in groups else ""
        self.setToolTip(self._chosen.folder if self._chosen else "")
        if self._chosen != before:
            self._measure()
            self.changed.emit()

    def _watch(self, layers: list[QgsMapLayer]) -> None:
        for layer in layers:
            if isinstance(layer, QgsRasterLayer):
                layer.crsChanged.connect(self._measure)

    @pyqtSlot()
    def _measure(self) -> None:
        layer, folder = self.currentLayer(), self._chosen.folder if self._chosen else ""
        self._folder_request.stop()
        self.image_count = len(self._chosen.layer_ids) if self._chosen else 0
        self.pixel_m = pixel_metres(layer) if layer else None
        self.lacks_crs = layer is not None and not layer.crs().isValid()
        self.measured.emit()
        if folder:
            self._folder_request.start(
                lambda feedback: ask("folders.describe", feedback, folder=folder), self._take_folder
            )

    def _take_folder(self, folder: dict[str, Any]) -> None:
        self.image_count = len(folder["sources"])
        self.pixel_m, self.lacks_crs = folder["pixel_m"], folder["pixel_m"] is None
        self.measured.emit()

    def _on_activated(self, index: int) -> None:
        chosen, action = self._chosen, self.itemData(index)
        if action == _FOLDER:
            start = chosen.location() if chosen else QgsProject.instance().homePath()
            folder = QFileDialog.getExistingDirectory(self, tr("A folder of images"), start)
            chosen = Imagery.of_folder(folder) if folder else chosen
        elif action == _SEVERAL:
            layers = sorted(results.project_images(), key=lambda layer: layer.name().casefold())
            ticked = chosen.layers() if chosen else []
            layers = choose_several(self, tr("Several layers"), [(x.name(), x) for x in layers], ticked)
            chosen = Imagery.of_layers(layers) if layers else chosen
        else:
            chosen = self._entries[index][0]
        self.choose(chosen)


def _find_folder(stored: str) -> Path | None:
    """The folder itself or, if it has moved along with the project, where it is now."""
    parts, home = Path(stored).parts, QgsProject.instance().homePath()
    twins = [Path(home, *parts[n:]) for n in range(1, len(parts))] if home else []
    return next(filter(os.path.isdir, (Path(stored), *twins)), None) if stored else None


def _groups(parent: QgsLayerTreeGroup, image_ids: set[str]) -> list[Imagery]:
    """Every group below `parent` that holds several images."""
    groups = []
    for group in parent.findGroups():
        ids = image_ids.intersection(group.findLayerIds())
        groups += [Imagery(group.name(), frozenset(ids)), *_groups(group, image_ids)] if len(ids) > 1 else []
    return groups
