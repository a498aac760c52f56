import shapely
from affine import Affine

from backend.labels.load import load_pairs
from tests.backend.detections import write_vector
from tests.backend.rasters import NORTH_UP, UTM, backdrop, write_raster


def test_labels_on_nodata_or_in_a_hole_of_a_mosaic_are_reported(tmp_path):
    pixels = backdrop(100, 100)
    pixels[:, :30] = pixels[55, 55] = 0
    (tmp_path / "tiles").mkdir()
    for x, y in ((0, 0), (100, 0), (0, 100)):
        place = NORTH_UP @ Affine.translation(x, y)
        write_raster(tmp_path / "tiles" / f"{x}-{y}.tif", pixels, transform=place, nodata=0)
    over_a_stray_pixel, half_on_imagery, on_nodata, in_the_hole = (50, 50), (23, 10), (5, 5), (150, 150)
    boxes = [
        shapely.box(*NORTH_UP @ (x, y + 11), *NORTH_UP @ (x + 11, y))
        for x, y in (over_a_stray_pixel, half_on_imagery, on_nodata, in_the_hole)
    ]
    labelset = load_pairs(
        [tmp_path / "tiles"], [write_vector(tmp_path / "labels.gpkg", boxes, UTM)], infer_area=False
    )
    assert shapely.bounds(labelset.scenes[0].shapes)[:, :2].tolist() == [[50, 50], [23, 10]]
    assert [label.reason for label in labelset.dropped] == ["on nodata"] * 2
