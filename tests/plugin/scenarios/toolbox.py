"""Open each algorithm's dialog, and run detection in batch mode over two images."""

import processing
from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
from processing.tools.dataobjects import createContext
from qgis.core import QgsApplication
from qgis.PyQt.QtWidgets import QDialogButtonBox

from tests.plugin import hands
from tests.plugin.scenes import found, scene_pixels, write_scene
from tests.plugin.waiting import wait_until


def play(stage, model):
    images = [
        write_scene(stage.folder / "a.tif"),
        write_scene(stage.folder / "b.tif", scene_pixels()[:, :100].copy()),
    ]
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
    wait_until(lambda: outputs[-1].exists() and not QgsApplication.taskManager().countActiveTasks())
    dialog.close()
    return [len(found(f"{output}|layername=detections")) for output in outputs]
