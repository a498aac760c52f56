"""The panels' requests, with a stand-in for the model."""

import os
import threading

import pytest
import shapely

from backend.errors import RSDetectorError
from backend.geometry.overlap import shape_iou
from backend.interactive import outlining
from backend.interactive.protocol import find_request
from backend.reporting import SILENT, Reporter
from tests.backend.outlining.stand_in import DISC, ELL, SHAPES, boxes_of, drawn, in_px, on_map
from tests.backend.rasters import UTM, write_raster

PORCH = shapely.box(230, 32, 255, 58)


@pytest.fixture
def raster(tmp_path):
    pixels = drawn([PORCH], colour=(245, 10, 10), pixels=drawn(SHAPES, (700, 500)))
    return write_raster(tmp_path / "a.tif", pixels)


@pytest.fixture
def ask(raster):
    def ask(name, reporter=SILENT, **parameters):
        images = [{"name": "a", "source": str(raster)}]
        return find_request(f"outlining.{name}")(reporter, images=images, **parameters)

    return ask


def wkb(shape, to=None):
    return on_map(shape, to=to).wkb_hex


def iou(reply, shape, to=None):
    return shape_iou(shapely.from_wkb([reply]), on_map([shape], to=to))[0]


def test_a_prepared_view_needs_no_more_encoding_until_its_file_changes(ask, sam, raster):
    view = on_map(shapely.box(0, 0, 260, 230)).bounds
    assert ask("prepare", bounds=view, like=wkb(ELL.envelope)) == {"windows": 1, "is_partial": False}
    boxes = [wkb(box, "EPSG:4326") for box in (*boxes_of([DISC]), shapely.box(150, 150, 230, 220))]
    disc, nothing = ask("from_boxes", boxes=boxes, crs="EPSG:4326")
    assert iou(disc, DISC, "EPSG:4326") > 0.95
    assert (nothing, sam.encoded) == (None, 1)
    os.utime(raster, (1, 1))
    assert iou(*ask("from_boxes", boxes=[wkb(DISC.centroid)], crs=UTM), DISC) > 0.95
    assert sam.encoded > 1


def test_an_outline_keeps_clear_of_its_neighbours(ask, sam):
    neighbour = shapely.box(0, 0, 45, 200)
    (reply,) = ask("from_boxes", boxes=[wkb(DISC.envelope)], avoid=[wkb(neighbour)])
    assert iou(reply, DISC - neighbour) > 0.95
    assert not in_px(shapely.from_wkb(reply)).intersects(neighbour)


def test_a_click_changes_only_the_part_under_it(ask, sam):
    by_hand = ELL | shapely.box(100, 100, 131, 120)
    click = on_map(PORCH.centroid).coords[0]
    added = ask("refine", outline=wkb(by_hand), point=click, include=True)
    assert iou(added, by_hand | PORCH) > 0.98
    assert shapely.from_wkb(added).geom_type == "Polygon"
    taken = ask("refine", outline=added, point=click, include=False)
    assert iou(taken, by_hand) > 0.98
    assert in_px(shapely.from_wkb(taken)).boundary.distance(shapely.Point(100, 100)) < 1e-6
    for bare in ((200, 110), (-500, 0)):
        assert ask("refine", outline=taken, point=on_map(shapely.Point(bare)).coords[0], include=True) is None


def test_a_box_goes_before_the_rest_of_a_view_and_the_cache_is_bounded(ask, sam):
    order, session = [], outlining._session
    drag = threading.Thread(target=lambda: ask("from_boxes", Note(), boxes=[wkb(DISC.envelope)]))

    class Note(Reporter):
        def progress(self, stage, done, total):
            order.append(stage)
            if (stage, done) == ("Preparing to outline", 1):
                drag.start()
                while not session._waiting:
                    drag.join(0.001)

    whole = on_map(shapely.box(0, 0, 700, 500)).bounds
    assert ask("prepare", Note(), bounds=whole, like=wkb(shapely.box(0, 0, 20, 20)))["is_partial"]
    assert order.index("Outlining") == 3
    assert order[-1] == "Preparing to outline"
    for side in (5, 10):
        ask("prepare", bounds=whole, like=wkb(shapely.box(0, 0, side, side)))
    assert sam.encoded > len(session._cache) == 32


def test_without_the_model_nothing_is_downloaded_and_the_error_says_what_to_do(ask, tmp_path):
    assert find_request("outlining.status")(SILENT)["ready"] is False
    with pytest.raises(RSDetectorError, match=r"downloaded once \(156 MB"):
        ask("from_boxes", boxes=[wkb(DISC.envelope)])
    with pytest.raises(RSDetectorError, match=r"holds no model\.safetensors"):
        ask("prepare", bounds=(0, 0, 1, 1), folder=tmp_path)
