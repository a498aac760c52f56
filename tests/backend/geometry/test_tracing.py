import numpy as np
import pytest
import shapely
from scipy.ndimage import gaussian_filter
from shapely.affinity import rotate

from backend.geometry.overlap import shape_iou
from backend.geometry.tracing import trace, trace_all


def distances(shape, size=(64, 64)):
    """How far each cell's centre lies inside a shape."""
    points = shapely.points(*(np.mgrid[: size[1], : size[0]] + 0.5)[::-1])
    return shapely.distance(shape.boundary, points) * np.where(shapely.contains(shape, points), 1, -1)


@pytest.mark.parametrize("radius", [2, 5, 25])
def test_a_disc_keeps_its_area_and_place_with_few_vertices(radius):
    disc = shapely.Point(30.3, 31.8).buffer(radius, 64)
    found = trace(distances(disc))
    assert found.area == pytest.approx(disc.area, 0.005 + 0.3 / radius**2)
    assert found.centroid.distance(disc.centroid) < 0.05
    assert 8 <= len(found.exterior.coords) <= 34


@pytest.mark.parametrize("angle", [4, 20, 45])
def test_a_mask_of_two_values_gives_no_staircase(angle):
    roof = rotate(shapely.box(8, 20, 56, 44), angle)
    found = trace(np.sign(distances(roof)))
    assert len(found.exterior.coords) <= 11
    assert shape_iou(np.array([found]), np.array([roof]))[0] > 0.95


def test_holes_and_parts_survive_but_specks_and_pinholes_do_not():
    field = distances((shapely.box(5, 5, 40, 40) - shapely.box(20, 20, 26, 26)) | shapely.box(45, 45, 58, 58))
    field[10, 10], field[50:52, 10:12] = -1, 1
    assert [len(part.interiors) for part in trace(field).geoms] == [1, 0]


def test_an_area_is_closed_on_the_edge_of_its_field_and_placed():
    (found,) = trace_all([np.ones((3, 5), np.float32)], [(100, 200)], (2, 4))
    assert found.equals(shapely.box(100, 200, 110, 212))


@pytest.mark.parametrize(
    "field", [np.zeros((4, 4)), np.full((4, 4), np.nan), np.ones((0, 3)), np.pad([[2.0]], 2) - 1]
)
def test_nothing_or_a_speck_gives_no_outline(field):
    assert trace(field) is None
    assert not len(trace_all([]))


def test_noise_gives_valid_outlines_that_do_not_depend_on_the_other_fields():
    rng = np.random.default_rng(0)
    fields = [gaussian_filter(rng.normal(size=rng.integers(1, 50, 2)), n % 3) for n in range(60)]
    fields[::4] = [np.sign(field) * np.inf for field in fields[::4]]
    found = trace_all(fields)
    assert shapely.is_valid(found).all()
    assert (shapely.area(found) > 0).sum() > 50
    assert shapely.equals_exact(found[::3], trace_all(fields[::3]), 1e-9).all()
