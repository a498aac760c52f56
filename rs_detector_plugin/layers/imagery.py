"""The imagery that a panel works on: one layer, several layers, or a folder."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qgis.core import QgsProject, QgsRasterLayer

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.translation import tr

_MAX_ADDED_LAYERS = 500


@dataclass(frozen=True)
class Imagery:
    """Layers of the project by their ids, or else a folder. Use it on the main thread only."""

    name: str = field(compare=False)
    layer_ids: frozenset[str] = frozenset()
    folder: str = ""

    @classmethod
    def of_layers(cls, layers: Sequence[QgsRasterLayer], name: str = "") -> Imagery:
        """One or more layers. With no `name`, they go by that of the first."""
        first = layers[0].name()
        name = name or (tr("{0} and {1:,} more").format(first, len(layers) - 1) if layers[1:] else first)
        return cls(name, frozenset(layer.id() for layer in layers))

    @classmethod
    def of_folder(cls, folder: str | Path) -> Imagery:
        """The images in a folder and in its subfolders."""
        path = Path(folder).absolute()
        return cls(path.name or str(path), folder=str(path))

    @classmethod
    def of_result(cls, summary: results.Summary) -> Imagery | None:
        """The imagery that a result was made on, or None if it cannot be found.

        Files that are neither in the project nor the whole of a folder are added to the project.
        """
        layers, sources = results.images_of(summary), summary["sources"]
        if len(layers) < len(sources):
            folder = _whole_folder(sources)
            if folder:
                return cls.of_folder(folder)
            layers = list(dict.fromkeys([*layers, *_show(sources, tr("Images"))]))
        return cls.of_layers(layers) if layers else None

    def layers(self) -> list[QgsRasterLayer]:
        """Its layers by name. A folder has none."""
        found = filter(None, map(QgsProject.instance().mapLayer, self.layer_ids))
        return sorted(found, key=lambda layer: (layer.name(), layer.id()))

    def shown_layers(self) -> list[QgsRasterLayer]:
        """Its layers, after adding a folder's images to the project as a group.

        Raises `PluginError` if the folder holds no images, or too many to add.
        """
        if not self.folder:
            return self.layers()
        return _show(ask("folders.describe", folder=self.folder)["sources"], self.name)

    def values(self) -> list[dict[str, Any]]:
        """The imagery as the backend's requests take it."""
        if self.folder:
            return [{"name": self.name, "source": self.folder}]
        return [Image(layer).value() for layer in self.layers()]

    def parameters(self) -> dict[str, Any]:
        """The imagery as the algorithms take it."""
        if self.folder:
            return {"FOLDER": self.folder}
        ids = [layer.id() for layer in self.layers()]
        return {"IMAGE": ids[0]} if len(ids) == 1 else {"IMAGES": ids}

    def recall(self, name: str) -> str:
        """What was noted under this name, or ""."""
        holder, key = self._property(name)
        return holder.customProperty(key, "") or ""

    def note(self, name: str, value: str) -> None:
        """Keep a value for this imagery. It is saved with the project."""
        holder, key = self._property(name)
        holder.setCustomProperty(key, value)

    def _property(self, name: str) -> tuple[Any, str]:
        layers = self.layers()
        if len(self.layer_ids) == len(layers) == 1:
            return layers[0], f"rs_detector/{name}"
        key = hashlib.sha256(ascii([self.folder, sorted(self.layer_ids)]).encode()).hexdigest()[:16]
        return QgsProject.instance().layerTreeRoot(), f"rs_detector/{name}-{key}"

    def location(self) -> str:
        """The folder in which it lies, or "" for a web layer."""
        sources = (layer.source() for layer in self.layers())
        path = self.folder or next(filter(os.path.isfile, sources), "")
        return str(Path(path).parent) if path else ""


def _whole_folder(sources: Sequence[str]) -> str:
    """The folder that holds just these images, or ""."""
    if len(sources) < 2:
        return ""
    try:
        folder = os.path.commonpath(sources)
        if folder not in {str(path) for source in sources for path in list(Path(source).parents)[:2]}:
            return ""  # So far up, it may be a whole disk.
        return folder if set(ask("folders.describe", folder=folder)["sources"]) == set(sources) else ""
    except (ValueError, PluginError):  # The files are on several drives, or others there cannot be read.
        return ""


def _show(sources: Sequence[str], group_name: str) -> list[QgsRasterLayer]:
    """A layer for each file. New ones go into a group if there are several."""
    project = QgsProject.instance()
    layers = {results.file_of(layer): layer for layer in results.project_images()}
    paths = [Path(source).resolve() for source in sources]
    missing = {path: source for path, source in zip(paths, sources) if path not in layers}
    if len(missing) > _MAX_ADDED_LAYERS:
        text = tr(
            "{0:,} images are too many to add to the map: the limit is {1:,}. Join them with Raster > "
            "Miscellaneous > Build Virtual Raster, and work on that layer."
        )
        raise PluginError(text.format(len(missing), _MAX_ADDED_LAYERS))
    for path, source in missing.items():
        layers[path] = QgsRasterLayer(source, Path(source).stem)
        if not layers[path].isValid():
            raise PluginError(tr("QGIS cannot read {0}. Check that the layer draws.").format(source))
    if missing:
        root = project.layerTreeRoot()
        # Above the other images, of which the lowest is often a base map that would hide these.
        above = {layer.id() for layer in results.project_images()}
        below = (n for n, node in enumerate(root.children()) if above & _layer_ids(node))
        place = next(below, len(root.children()))
        project.addMapLayers([layers[path] for path in missing], False)
        parent = root.insertGroup(place, group_name) if len(missing) > 1 else root
        parent.setExpanded(parent is root)
        for path in missing:
            parent.insertLayer(place if parent is root else -1, layers[path])
    return [layers[path] for path in paths]


def _layer_ids(node: Any) -> set[str]:
    return set(node.findLayerIds()) if hasattr(node, "findLayerIds") else {node.layerId()}
