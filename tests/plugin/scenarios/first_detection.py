"""Open a raster, press Detect objects in the toolbar, set up if asked to, and press Run."""

import shutil

from qgis.utils import iface

from tests.plugin.waiting import wait_until


def play(stage, raster):
    image = stage.open_raster(shutil.copy(raster, stage.folder))
    stage.click_tool("Detect objects")
    setup, panel = stage.desktop.setup, stage.desktop.detect
    offer = stage.set_up()
    wait_until(panel.model.card)
    layer = stage.detect()
    panel.output.setFilePath(panel.result.path.name)  # The picture shows no folder of this computer.
    wait_until(panel.estimate.text)
    stage.shoot("detect")

    west, north, pixel = image.extent().xMinimum(), image.extent().yMaximum(), image.rasterUnitsPerPixelX()
    boxes = [row.geometry().boundingBox() for row in layer.getFeatures()]
    menus = [entry.menu() for entry in iface.rasterMenu().actions() if entry.text() == "RS Detector"]
    return {
        "offer": offer,
        "trial": setup.outcome.text(),
        "menu": [entry.text() for menu in menus for entry in menu.actions()],
        "is_drawn": layer in stage.canvas.layers(),
        "boxes_px": [
            [
                side / pixel
                for side in (
                    b.xMinimum() - west,
                    north - b.yMaximum(),
                    b.xMaximum() - west,
                    north - b.yMinimum(),
                )
            ]
            for b in boxes
        ],
    }
