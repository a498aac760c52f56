"""The cells that a review steps through."""

import pytest
from osgeo import gdal
from qgis.core import (
    QgsProject,
    QgsRasterLayer,
)

from rs_detector_plugin.layers.imagery import Imagery
from tests.plugin import hands, reviewing
from tests.plugin.reviewing import NORTH_EAST, corner, keys, on_disk, settle, start
from tests.plugin.scenes import (
    add,
    box,
    scene_pixels,
    write_scene,
)

panel, detections = reviewing.panel, reviewing.detections


def test_a_finished_cell_can_be_reopened_on_another_day(panel, canvas, detections):
    start(panel, detections)
    keys(canvas, "DD")
    panel.finish()
    reviewer = start(panel, detections)
    interrupted = reviewer.cell.boundingBox()
    canvas.setExtent(box(0, 0, 200, 200))
    hands.click_map(canvas, corner(190, 10))
    keys(canvas, "O")
    assert (reviewer.cell.boundingBox(), on_disk(reviewer)[1]) == (NORTH_EAST, 1)
    assert [item.decision for item in reviewer.items] == ["accepted"]
    keys(canvas, "D")
    assert (reviewer.cell.boundingBox(), on_disk(reviewer)[1]) == (interrupted, 2)


def test_cells_and_the_view_grow_to_fit_large_objects(panel, canvas, tmp_path):
    large = write_scene(tmp_path / "large.tif", scene_pixels().repeat(12, 1).repeat(12, 2))
    panel.form.image.setLayer(large)
    panel.form.cell_size.setValue(0)
    reviewer = start(panel)
    assert reviewer.cell.boundingBox().width() == pytest.approx(128, rel=0.1)
    hands.drag_box(canvas, box(10, 10, 200, 200))
    assert canvas.extent().contains(reviewer.cell.boundingBox().buffered(60))
    keys(canvas, "D")
    cell = settle(panel).cell.boundingBox()
    assert cell.width() == pytest.approx(400)
    assert canvas.extent().contains(cell.buffered(99)), "an object on the edge is seen whole"


def test_a_folder_is_reviewed_as_one_result_with_cells_on_its_images(panel, canvas, image, tmp_path):
    folder = tmp_path / "sheets"
    folder.mkdir()
    gdal.Translate(str(folder / "a.tif"), image.source())
    gdal.Translate("/vsimem/b.tif", image.source(), outputBounds=[509_030, 4_000_000, 509_130, 3_999_900])
    gdal.Warp(str(folder / "b.tif"), "/vsimem/b.tif", dstSRS="EPSG:4326")
    panel.form.image.choose(Imagery.of_folder(folder))
    reviewer = start(panel)
    cells = []
    while settle(panel).cell is not None:
        cells.append(reviewer.cell.boundingBox())
        hands.drag_box(canvas, cells[-1].scaled(0.2))
        keys(canvas, "D")

    assert [round(cell.center().x() - 500_000, -1) // 1000 for cell in cells] == [0] * 4 + [9] * 4
    assert on_disk(reviewer) == ([("object", "added")] * 8, 8)
    assert [
        layer.name() for layer in QgsProject.instance().layerTreeRoot().findGroup("sheets").findLayers()
    ] == ["a", "b"]


@pytest.mark.parametrize("mask", ["nodata", "alpha"])
def test_cells_with_no_imagery_are_left_out(panel, canvas, tmp_path, mask):
    pixels = scene_pixels()
    pixels[:, :, :110] = 0
    layer = write_scene(tmp_path / "half.tif", pixels, nodata=0)
    if mask == "alpha":
        gdal.Warp(str(tmp_path / "alpha.tif"), layer.source(), dstAlpha=True, dstNodata="None")
        layer = add(QgsRasterLayer(str(tmp_path / "alpha.tif"), "alpha"))
    panel.form.image.setLayer(layer)
    reviewer = start(panel)
    assert reviewer.cell.boundingBox() == NORTH_EAST
    keys(canvas, "NN")
    assert settle(panel).cell is None
