"""The polygons of the imagery that a run searched."""

import numpy as np
import pytest
import shapely
from affine import Affine

from backend.geo.surface import open_surface
from backend.inference.detector import open_detector
from backend.inference.journal import JournalStore, open_journal
from backend.inference.pipeline import MemoryStore, TiledView, grid_for, local_runner, run_views, view_for
from backend.modelfile.load import load_model
from tests.backend.rasters import NORTH_UP, backdrop, write_raster


@pytest.fixture(params=["memory", "journal"])
def searched(request, squares_model, tmp_path):
    def run(source, area=None, resolution=None):
        model = load_model(squares_model)
        view = view_for(open_surface(source), model.card, resolution_m=resolution)
        image = TiledView(view, grid_for(view, model.card), model.card, area)
        with open_journal(tmp_path / "out", {}, resume=False, keep=False) as journal:
            store = MemoryStore() if request.param == "memory" else JournalStore(journal, 0)
            run_views([image], local_runner(open_detector(model, "cpu"), [image]), [store], 0.5)
            return image.searched(store)

    return run


@pytest.mark.parametrize("size", [(300, 200), (30, 21)])
def test_a_whole_image_is_searched_to_its_edges(searched, tmp_path, size):
    found = searched(write_raster(tmp_path / "a.tif", backdrop(*size)), resolution=0.3)
    assert found.symmetric_difference(shapely.box(0, 0, *size)).area < 1e-6


def test_nodata_and_what_lies_outside_the_area_are_left_out(searched, tmp_path):
    rows, columns = np.mgrid[:200, :300]
    path = write_raster(tmp_path / "a.tif", backdrop(300, 200), mask=columns > rows)
    area = shapely.box(20, 10, 250, 180)
    expected = shapely.Polygon([(0, 0), (300, 0), (300, 200), (200, 200)]) & area
    found = searched(path, area)
    assert found.is_valid
    assert found.hausdorff_distance(expected) < 5
    assert found.area == pytest.approx(expected.area, rel=0.02)


def test_blank_tiles_and_the_hole_of_a_mosaic_are_left_out(searched, tmp_path):
    (folder := tmp_path / "sheets").mkdir()
    for x, y, pixels in [
        (0, 0, backdrop(200, 200)),
        (200, 0, backdrop(200, 200)),
        (0, 200, backdrop(200, 200) * 0),
    ]:
        write_raster(folder / f"{x}_{y}.tif", pixels, transform=NORTH_UP @ Affine.translation(x, y))
    found = searched(folder)
    assert found.covers(shapely.box(0, 0, 400, 196))
    assert not found.intersects(shapely.box(0, 260, 140, 400) | shapely.box(205, 205, 400, 400))
