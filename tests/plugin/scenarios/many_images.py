"""Detect on a folder, move the project and open it again, and then work on a photo with no CRS."""

import shutil

from osgeo import gdal
from qgis.core import QgsProject
from qgis.PyQt.QtWidgets import QApplication
from qgis.utils import iface

from tests.plugin import hands
from tests.plugin.waiting import wait_until


def play(stage, raster):
    survey, photo = stage.folder / "site" / "survey", stage.folder / "plain.png"
    survey.mkdir(parents=True)
    for n in range(2):
        gdal.Translate(str(survey / f"sheet{n}.tif"), raster, srcWin=[200 * n, 0, 200, 400])
    gdal.Translate(str(photo), raster, format="PNG", noData="none")
    photo.with_suffix(".png.aux.xml").unlink()
    from rs_detector_plugin.layers.imagery import Imagery

    project, panel = QgsProject.instance(), stage.desktop.detect
    stage.click_tool("Detect objects")
    panel.image.choose(Imagery.of_folder(survey))
    wait_until(lambda: panel.image.pixel_m and panel.model.card())
    count = stage.detect().featureCount()
    wait_until(panel.estimate.text)
    stage.shoot("folder")
    assert project.write(str(survey.with_name("p.qgs")))
    project.clear()
    moved = shutil.move(survey.parent, stage.folder / "moved")
    assert project.read(str(moved / "p.qgs"))
    wait_until(lambda: panel.result.summary)
    reopened = [
        panel.image.currentText(),
        panel.output.filePath(),
        sum(panel.result.summary["counts"].values()),
    ]

    iface.newProject(False)
    stage.canvas.setExtent(stage.open_raster(photo).extent())
    stage.click_tool("Detect objects")
    panel.settings.pixel_size.setValue(0.1)
    on_photo = stage.detect().featureCount()
    panel.advanced.setCollapsed(False)
    wait_until(panel.estimate.text)
    stage.shoot("photo")
    stage.click_tool("Fine-tune")
    assert stage.desktop.finetune.data.labels.currentLayer() is None
    stage.shoot("fine-tune", stage.desktop.finetune)
    windows = sorted(w.metaObject().className() for w in QApplication.topLevelWidgets() if w.isVisible())
    stage.desktop.finetune.close()
    hands.click(next(b for b in panel.findChildren(type(panel.run_button)) if b.toolTip() == "Help"))
    stage.shoot(
        "help",
        wait_until(lambda: next((w for w in QApplication.topLevelWidgets() if hasattr(w, "pages")), None)),
    )
    return {
        "counts": [count, on_photo],
        "reopened": reopened,
        "windows": windows,
        "warnings": stage.warnings(),
    }
