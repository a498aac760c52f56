import pyogrio.raw
import pytest
import shapely

from backend.geo.vectors import pyogrio_path, read_vector


@pytest.mark.parametrize("name", ["!GIS/a.gpkg", "a!b!c/a;1.shp", "50% #1/zip.geojson"])
def test_any_legal_path_is_written_and_read(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir()
    wkb = shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(pyogrio_path(path), wkb, [], [], geometry_type="Point", crs="EPSG:4326")
    assert path.is_file()
    assert list(read_vector(path).shapes) == [shapely.Point(1, 2)]


def test_reading_leaves_nothing_beside_the_file(tmp_path):
    path, wkb = tmp_path / "a.gpkg", shapely.to_wkb([shapely.Point(1, 2)])
    pyogrio.raw.write(path, wkb, [], [], geometry_type="Point", crs="EPSG:4326", dataset_metadata={"A": "b"})
    assert len(read_vector(path).shapes) == 1
    assert list(tmp_path.iterdir()) == [path]
