"""A new user finds objects by example, tries a bundled model, and marks an object in a plain picture."""

from osgeo import gdal
from qgis.core import QgsPointXY, QgsProject, QgsRectangle

from tests.plugin import hands
from tests.plugin.scenarios import find_by_example, first_detection
from tests.plugin.scenes import rows
from tests.plugin.waiting import wait_until


def mark_a_photo(stage, raster):
    """The picture has no CRS, and the project has one."""
    gdal.Translate(str(stage.folder / "photo.png"), raster, srcWin=[0, 0, 300, 300])
    (stage.folder / "photo.png.aux.xml").unlink()
    photo = stage.open_raster(stage.folder / "photo.png")
    stage.canvas.setExtent(photo.extent())
    stage.click_tool("Find by example")
    panel = stage.desktop.review
    hands.drag_box(stage.canvas, QgsRectangle(100, -140, 140, -100))
    wait_until(lambda: panel.editor and not panel.editor.finder.is_waiting)
    hands.click_map(stage.canvas, QgsPointXY(120, -120))
    hands.drag(stage.canvas, QgsPointXY(140, -120), QgsPointXY(160, -120))
    stage.shoot("photo")
    widths = [round(row.geometry().boundingBox().width(), -1) for row in rows(panel.path, "detections")]
    return {"widths": widths, "warnings": stage.warnings()}


def play(stage, raster, labels, plot):
    search = find_by_example.play(stage, raster, labels, "turbine")
    QgsProject.instance().clear()
    detection = first_detection.play(stage, plot)
    return {"search": search, "detection": detection, "photo": mark_a_photo(stage, raster)}
