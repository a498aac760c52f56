"""Editing the selected outline with QGIS's own tools.

They need a layer in edit mode, and only the backend writes a result. So they work on a copy in a scratch
layer, and each change of the copy at once becomes an edit of the review.
"""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsFeature, QgsGeometry, QgsProject, QgsVectorLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSlot

from rs_detector_plugin.gui.review_keys import EDITING_VERTICES, Keys
from rs_detector_plugin.gui.review_session import Session
from rs_detector_plugin.layers import style
from rs_detector_plugin.layers.vectors import to_wkb
from rs_detector_plugin.translation import tr

_IS_SCRATCH = "rs_detector/is_scratch"

VertexTool = Callable[[QgsVectorLayer], Callable[[], object]]
"""Starts a tool on a layer in edit mode, and returns what to call once the editing is over."""


def qgis_vertex_tool(iface: QgisInterface) -> VertexTool:
    """The desktop's Vertex Tool, which works on the active layer."""

    def start(layer: QgsVectorLayer) -> Callable[[], object]:
        active = iface.activeLayer().id() if iface.activeLayer() else ""
        iface.setActiveLayer(layer)
        iface.actionVertexToolActiveLayer().trigger()
        return lambda: iface.setActiveLayer(QgsProject.instance().mapLayer(active))

    return start


def remove_saved_scratch_layers() -> None:
    """A project that was saved in the middle of an edit opens with an empty scratch layer."""
    project = QgsProject.instance()
    project.removeMapLayers([x.id() for x in project.mapLayers().values() if x.customProperty(_IS_SCRATCH)])


class VertexEditor(QObject):
    """It stops when the review's own tool takes the map back, or when another object is selected."""

    def __init__(self, session: Session, tool: VertexTool) -> None:
        super().__init__(session)
        self.layer: QgsVectorLayer | None = None
        self.keys = Keys(self, EDITING_VERTICES)
        self._session, self._start_tool = session, tool
        self._end_tool: Callable[[], object] = bool
        self._shape = QgsGeometry()
        """The selected outline as the file has it."""
        # A tool may change the layer several times in one gesture, and must finish before it is committed.
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._save)
        self._stopping = QTimer(self, singleShot=True, interval=0)
        self._stopping.timeout.connect(self.stop)
        session.changed.connect(self._follow)
        session.tool.activated.connect(self._stop_soon)
        QgsProject.instance().layersWillBeRemoved.connect(self._on_removal)

    def toggle(self) -> None:
        """Start on the one selected object, or stop."""
        if self.layer is not None:
            self.stop()
        elif len(self._session.reviewer.selection) == 1 and self._session.tool.shape.has_size:
            self._start()

    def _start(self) -> None:
        session, project = self._session, QgsProject.instance()
        options = QgsVectorLayer.LayerOptions(project.transformContext())
        options.skipCrsValidation = True
        self.layer = layer = QgsVectorLayer("MultiPolygon", tr("Outline being edited"), "memory", options)
        layer.setCrs(session.tool.crs)
        for name in (_IS_SCRATCH, "skipMemoryLayersCheck"):
            layer.setCustomProperty(name, 1)
        style.show_vertices(layer)
        project.addMapLayer(layer, False)
        project.layerTreeRoot().insertLayer(0, layer)
        layer.startEditing()
        self._copy(session.reviewer.selection[0].geometry)
        layer.layerModified.connect(self._timer.start)
        layer.editingStopped.connect(self._stop_soon)
        self._end_tool = self._start_tool(layer)
        session.canvas.installEventFilter(self.keys)
        session.canvas.setFocus()
        session.act(lambda _: None)

    def _copy(self, shape: QgsGeometry) -> None:
        """Make the layer hold just this shape, with nothing for QGIS to save or to undo."""
        layer, self._shape = self.layer, shape
        if layer is None:
            return
        ids, parts = layer.allFeatureIds(), _as_parts(shape)
        if len(ids) != 1:
            feature = QgsFeature()
            feature.setGeometry(parts)
            layer.deleteFeatures(ids)
            layer.addFeature(feature)
        elif to_wkb(self._edited()) != to_wkb(parts):
            layer.changeGeometry(ids[0], parts)
        if layer.isModified():
            layer.commitChanges(False)
        self._timer.stop()

    def _edited(self) -> QgsGeometry:
        """Splitting the outline, or adding a polygon, gives it another part."""
        features = self.layer.getFeatures() if self.layer is not None else ()
        return _as_parts(QgsGeometry.collectGeometry([f.geometry() for f in features if f.hasGeometry()]))

    def _save(self) -> None:
        self._timer.stop()
        edited = self._edited()
        if edited.isEmpty() or to_wkb(edited) == to_wkb(_as_parts(self._shape)):
            self._follow()
        else:
            self._shape = edited
            self._session.act(lambda reviewer: reviewer.reshape(edited))

    @pyqtSlot()
    def _follow(self) -> None:
        """The file may differ from the copy after Undo, a repair of crossing sides, or a failed edit."""
        if self.layer is None or not self.layer.isEditable() or self._timer.isActive():
            return
        selection = self._session.reviewer.selection
        if len(selection) == 1 and selection[0].geometry.boundingBoxIntersects(self._shape):
            self._copy(selection[0].geometry)
        else:
            self.stop()

    @pyqtSlot()
    def _stop_soon(self) -> None:
        """QGIS ends the editing and restores the last tool while it is still using or removing the layer."""
        if self.layer is not None:
            self._stopping.start()

    @pyqtSlot()
    def stop(self) -> None:
        """Save the last change, remove the scratch layer, and give the map back to the review."""
        if self._timer.isActive():
            self._save()
        layer = self.layer
        if layer is not None:
            self._leave()
            layer.rollBack()
            QgsProject.instance().removeMapLayer(layer)
            self._end_tool()

    @pyqtSlot("QStringList")
    def _on_removal(self, ids: list[str]) -> None:
        if self.layer is not None and self.layer.id() in ids:
            self._leave()

    def _leave(self) -> None:
        layer, self.layer, session = self.layer, None, self._session
        if layer is None:
            return
        self._timer.stop()
        self._stopping.stop()
        layer.layerModified.disconnect(self._timer.start)
        layer.editingStopped.disconnect(self._stop_soon)
        session.canvas.removeEventFilter(self.keys)
        if session.canvas.mapTool() is not session.tool:
            session.canvas.setMapTool(session.tool)
        session.canvas.setFocus()
        session.show()


def _as_parts(shape: QgsGeometry) -> QgsGeometry:
    parts = QgsGeometry(shape)
    parts.convertToMultiType()
    return parts
