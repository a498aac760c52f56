"""Open each panel unfolded and each algorithm's dialog, and run detection in batch mode over two images."""

import processing
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.tools.dataobjects import createContext
from qgis.core import QgsApplication
from qgis.gui import QgsCollapsibleGroupBoxBasic
from qgis.PyQt.QtWidgets import QDialogButtonBox, QPushButton

from tests.plugin import hands
from tests.plugin.scenes import found, scene_pixels, write_scene
from tests.plugin.waiting import wait_until


def clipped_parts(stage):
    """The panels that overflow their dock, and the buttons that are too narrow for their text."""
    desktop, clipped = stage.desktop, []
    for name in ("detect", "review", "finetune", "setup"):
        desktop.setup.present() if name == "setup" else getattr(desktop, f"open_{name}")()
        panel = getattr(desktop, name)
        for group in panel.findChildren(QgsCollapsibleGroupBoxBasic):
            group.setCollapsed(False)
        stage.shoot(f"unfolded-{name}", panel)
        if panel.isWindow():
            panel.hide()
        elif panel.width() > panel.parentWidget().width():
            clipped.append(name)
        buttons = (button for button in panel.findChildren(QPushButton) if button.isVisibleTo(panel))
        clipped += [button.text() for button in buttons if button.width() < button.sizeHint().width()]
    return clipped


def play(stage, model):
    images = [
        write_scene(stage.folder / "a.tif"),
        write_scene(stage.folder / "b.tif", scene_pixels()[:, :100].copy()),
    ]
    clipped = clipped_parts(stage)
    registry = QgsApplication.processingRegistry()
    for algorithm in registry.providerById("rsdetector").algorithms():
        dialog = processing.createAlgorithmDialog(algorithm.id())
        dialog.show()
        stage.shoot(f"toolbox-{algorithm.name()}", dialog)
        dialog.close()

    dialog = BatchAlgorithmDialog(registry.createAlgorithmById("rsdetector:detect"), stage.window)
    dialog.show()
    table, outputs = dialog.mainWidget(), [stage.folder / f"{image.name()}.gpkg" for image in images]
    table.addRow()
    for row, (image, output) in enumerate(zip(images, outputs, strict=True)):
        wrappers = {
            wrapper.parameterDefinition().name(): wrapper for wrapper in filter(None, table.wrappers[row])
        }
        for name, value in (("IMAGE", image.id()), ("MODEL", model)):
            wrappers[name].setParameterValue(value, createContext())
        table.tblParameters.cellWidget(row + 1, table.parameter_to_column["OUTPUT"]).setValue(str(output))
    hands.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))
    wait_until(lambda: outputs[-1].exists() and not dialog.cancelButton().isEnabled())
    dialog.close()
    return {"clipped": clipped, "batch": [len(found(f"{out}|layername=detections")) for out in outputs]}
