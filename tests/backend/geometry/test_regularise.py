import numpy as np
import pytest
import shapely
from shapely.affinity import rotate, scale, translate

from backend.geometry.overlap import shape_iou
from backend.geometry.regularise import REACH, are_rectilinear, rectilinear_share, regularise
from tests.backend.geometry.perfect import scatter_outlines

HOUSES = {
    "rectangle": shapely.box(0, 0, 60, 30),
    "L": shapely.box(0, 0, 70, 60) - shapely.box(30, 25, 80, 80),
    "courtyard": shapely.box(0, 0, 80, 70) - shapely.box(25, 20, 55, 50),
    "two parts": shapely.multipolygons(shapely.box([0, 50], 0, [35, 90], 40)),
}
DISC = shapely.Point(0, 0).buffer(1, 6)


def blurred(shape, seed=0):
    """With round corners and sides that wobble, as a network draws it."""
    rng = np.random.default_rng(seed)
    points = shape.buffer(-4).buffer(4, 3).simplify(0.2).segmentize(7)
    xy, same = np.unique(shapely.get_coordinates(points), axis=0, return_inverse=True)
    return shapely.set_coordinates(points, (xy + rng.uniform(-0.6, 0.6, xy.shape))[same])


@pytest.mark.parametrize("name", HOUSES)
def test_a_blurred_house_gets_its_corners_back_at_any_angle(name):
    truth = np.array([translate(rotate(HOUSES[name], angle), 5e5, 6e6) for angle in range(0, 180, 15)])
    drawn = np.array([blurred(shape, n) for n, shape in enumerate(truth)])
    found = regularise(drawn, 1.5)
    assert shapely.get_num_coordinates(found).tolist() == shapely.get_num_coordinates(truth).tolist()
    assert shape_iou(found, truth).min() > 0.94
    np.testing.assert_allclose(shapely.area(found), shapely.area(drawn), 1e-3)
    for ring in shapely.get_rings(shapely.get_parts(found)):
        sides = np.diff(shapely.get_coordinates(ring) @ (1, 1j))
        np.testing.assert_allclose(np.cos(np.angle(sides[1:] / sides[:-1])), 0, atol=1e-6)


def test_a_long_slanted_wall_stays_slanted():
    house = shapely.Polygon([(0, 0), (100, 0), (100, 25), (65, 60), (0, 60)])
    found = regularise(np.array([blurred(house)]), 1.5)
    assert shapely.get_num_coordinates(found)[0] == 6
    assert shape_iou(found, np.array([house]))[0] > 0.96


def test_round_and_empty_shapes_are_left_alone():
    shapes = [
        rotate(scale(DISC, r * stretch, r), 10 * r) for r in (3, 6, 12, 40) for stretch in (1, 1.3, 1.8)
    ]
    shapes.append(shapely.Polygon())
    assert regularise(np.array(shapes), 1.5).tolist() == shapes
    assert not len(regularise(np.empty(0, object), 1.5))


def test_any_shapes_stay_valid_close_and_independent_of_each_other():
    shapes = scatter_outlines(np.random.default_rng(0), (900, 900), 200, (2, 300), apart=False).outlines
    found = regularise(shapes, 1.5)
    assert shapely.is_valid(found).all()
    assert shape_iou(found, shapes).min() >= 0.85
    assert np.abs(shapely.bounds(found) - shapely.bounds(shapes)).max() <= REACH * 1.5
    assert regularise(shapes[::3], 1.5).tolist() == found[::3].tolist()


def test_labels_with_right_angles_are_told_from_round_ones():
    houses = np.array([rotate(house, 25) for house in HOUSES.values()])
    crowns = np.array([scale(DISC, 20, height) for height in (12, 16, 20, 30)])
    assert rectilinear_share(np.append(houses, crowns)) == 0.5
    assert (are_rectilinear(houses), are_rectilinear(crowns), are_rectilinear(houses[:0])) == (
        True,
        False,
        False,
    )
