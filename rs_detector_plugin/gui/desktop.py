"""The toolbar, the menu, and the ways from one panel to the next. Panels are built on first use."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsMapLayer, QgsProject, QgsRasterLayer
from qgis.gui import QgisInterface, QgsDockWidget, QgsScrollArea
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QFrame, QWidget

from rs_detector_plugin.gui import job, messages
from rs_detector_plugin.gui.algorithm_dialog import close_dialog, open_dialog
from rs_detector_plugin.gui.catalogue import Catalogue
from rs_detector_plugin.gui.detect_panel import DetectPanel
from rs_detector_plugin.gui.finetune_dialog import FinetuneDialog
from rs_detector_plugin.gui.hand_edits import HandEdits
from rs_detector_plugin.gui.help import close_help, show_help
from rs_detector_plugin.gui.outline_dialog import OutlineDialog
from rs_detector_plugin.gui.repainting import Repainter
from rs_detector_plugin.gui.review_panel import ReviewPanel
from rs_detector_plugin.gui.review_vertices import qgis_vertex_tool, remove_saved_scratch_layers
from rs_detector_plugin.gui.sam_dialog import SamDialog
from rs_detector_plugin.gui.setup_dialog import SetupDialog
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.results import DETECTIONS, REVIEW
from rs_detector_plugin.processing.count import default_outputs, result_of
from rs_detector_plugin.settings import PLUGIN_FOLDER
from rs_detector_plugin.translation import tr

_NAME = "RS Detector"
_DOCK_WIDTH_EM = 19


class Desktop:
    def __init__(self, iface: QgisInterface) -> None:
        self._iface = iface
        self._catalogue = Catalogue(iface.messageBar())
        self._hand_edits = HandEdits()
        self._docks: dict[QWidget, QgsDockWidget] = {}
        self._toolbar = iface.addToolBar(_NAME)
        self._toolbar.setObjectName("RSDetectorToolbar")
        self._repainter = Repainter(self._toolbar, iface.mapCanvas())
        self.count_dialog: QWidget | None = None
        self._actions = []
        theme = QgsApplication.getThemeIcon
        for text, icon, slot, in_toolbar in (
            (tr("Find by example"), QIcon(str(PLUGIN_FOLDER / "find.svg")), self.open_find, True),
            (tr("Detect objects"), QIcon(str(PLUGIN_FOLDER / "icon.svg")), self.open_detect, True),
            (tr("Review"), theme("/mActionEditTable.svg"), self.open_review, True),
            (tr("Outline these objects"), QIcon(str(PLUGIN_FOLDER / "outline.svg")), self.open_outline, True),
            (tr("Fine-tune"), theme("/processingModel.svg"), self.open_finetune, True),
            (
                tr("Count objects in zones"),
                theme("/algorithms/mAlgorithmSumPoints.svg"),
                self.open_count,
                True,
            ),
            (tr("Compare dates"), theme("/propertyicons/temporal.svg"), self.open_compare, True),
            (tr("Set up"), theme("/mActionOptions.svg"), lambda: self.setup.present(), False),
            (tr("Help"), theme("/mActionHelpContents.svg"), lambda: show_help(iface.mainWindow()), False),
        ):
            action = QAction(icon, text, iface.mainWindow())
            action.setMenuRole(QAction.MenuRole.NoRole)  # macOS would move "Set up" to the application menu.
            action.triggered.connect(lambda _, slot=slot: slot())
            iface.addPluginToRasterMenu(_NAME, action)
            if in_toolbar:
                self._toolbar.addAction(action)
            if slot == self.open_outline:
                iface.addCustomActionForLayerType(action, "", QgsMapLayer.LayerType.VectorLayer, True)
            self._actions.append(action)
        first = self._toolbar.widgetForAction(self._actions[0])
        first.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)  # A new user starts here.
        QgsProject.instance().readProject.connect(remove_saved_scratch_layers)

    @cached_property
    def setup(self) -> SetupDialog:
        dialog = SetupDialog(self._iface.mainWindow())
        dialog.became_ready.connect(self._catalogue.refresh)
        dialog.accepted.connect(lambda: messages.succeed(self._iface.messageBar(), dialog.outcome.text()))
        return dialog

    @cached_property
    def detect(self) -> DetectPanel:
        return DetectPanel(
            self._iface.mapCanvas(), self._iface.messageBar(), self._catalogue, self.setup.require
        )

    @cached_property
    def review(self) -> ReviewPanel:
        iface = self._iface
        return ReviewPanel(iface.mapCanvas(), iface.messageBar(), self.sam, qgis_vertex_tool(iface))

    @cached_property
    def sam(self) -> SamDialog:
        return SamDialog(self._iface.mainWindow())

    @cached_property
    def finetune(self) -> FinetuneDialog:
        dialog = FinetuneDialog(self._iface.mainWindow(), self._catalogue, self.setup.require)
        dialog.view.detect_requested.connect(self._detect_with)
        return dialog

    @cached_property
    def outline(self) -> OutlineDialog:
        return OutlineDialog(self._iface.mainWindow(), self._iface.messageBar(), self.sam)

    def open_outline(self) -> None:
        self.setup.require(False, lambda: self.outline.present(self._iface.activeLayer()))

    def open_detect(self) -> None:
        if isinstance(self._iface.activeLayer(), QgsRasterLayer):
            self.detect.image.suggest(self._iface.activeLayer())
        self._show(self.detect, tr("Detect objects"))
        self.setup.require(False, self._catalogue.refresh)

    def open_find(self) -> None:
        self._show(self.review, tr("Find by example"))
        self.setup.require(False, lambda: self.review.find(self._iface.activeLayer()))

    def open_review(self) -> None:
        self._show(self.review, tr("Review"))
        self.setup.require(False, lambda: self.review.review(self._result_layer()))

    def open_finetune(self) -> None:
        self.review.finish()

        def present() -> None:
            self._catalogue.refresh()
            self.finetune.present(self._iface.activeLayer())

        self.setup.require(False, present)

    def open_count(self) -> None:
        layer = self._result_layer()
        path = result_of(layer) if layer else None
        self._open_algorithm("count", {"INPUT": layer, **(default_outputs(path) if path else {})})

    def open_compare(self) -> None:
        self._open_algorithm("compare", {"AFTER": self._result_layer()})

    def _open_algorithm(self, name: str, parameters: dict[str, Any]) -> None:
        def present() -> None:
            close_dialog(self.count_dialog)
            self.count_dialog = open_dialog(name, parameters)

        self.setup.require(False, present)

    def _result_layer(self) -> QgsMapLayer | None:
        """The active layer if it is a result, else the one under review, or else the Detect panel's."""
        if results.package_of(self._iface.activeLayer(), DETECTIONS, REVIEW):
            return self._iface.activeLayer()
        path = self.review.path or self.detect.result.path or next(iter(results.project_results()), None)
        return next(iter(results.project_layers(path, DETECTIONS)), None) if path else None

    def _detect_with(self, model: str) -> None:
        self.finetune.hide()
        imagery, reviewed = self.finetune.subject()
        self._show(self.detect, tr("Detect objects"))
        self.detect.run_with(imagery, Path(model), reviewed)

    def _show(self, panel: QWidget, title: str) -> None:
        if panel not in self._docks:
            scroll = QgsScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
            scroll.setWidget(panel)
            scroll.setMinimumWidth(
                max(panel.minimumSizeHint().width(), _DOCK_WIDTH_EM * panel.fontMetrics().height())
            )
            self._docks[panel] = dock = QgsDockWidget(title, objectName=f"RSDetector{type(panel).__name__}")
            dock.setWidget(scroll)
            self._iface.addTabifiedDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, dock, [], True)
            if isinstance(panel, ReviewPanel):
                dock.closed.connect(panel.finish)
                panel.windowTitleChanged.connect(dock.setWindowTitle)
        self._docks[panel].setUserVisible(True)

    def remove(self) -> None:
        close_dialog(self.count_dialog)
        QgsProject.instance().readProject.disconnect(remove_saved_scratch_layers)
        built = vars(self)
        if "review" in built:
            self.review.finish()
        job.abandon_all()
        close_help()
        for dock in self._docks.values():
            self._iface.removeDockWidget(dock)
        for action in self._actions:
            self._iface.removePluginRasterMenu(_NAME, action)
            self._iface.removeCustomActionForLayerType(action)
        # At once and not later, so that no timer or layer signal reaches a plugin that is gone.
        panels = [
            built[name]
            for name in ("detect", "review", "finetune", "outline", "sam", "setup")
            if name in built
        ]
        for thing in [*panels, *self._docks.values(), *self._actions, self._toolbar, self._hand_edits]:
            sip.delete(thing)
