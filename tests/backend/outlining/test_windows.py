"""Every object gets one window that holds it at a fitting size, and few windows are needed."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from backend.outlining.windows import SIDE_PX, Needs, plan_windows, windows_over


def plan(bounds, frame, known=()):
    return plan_windows(Needs(np.array(bounds, float), frame), known, lambda _: None)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from([(40, 30), (700, 500), (90_000, 3000)]))
def test_each_object_lies_in_its_one_window_and_is_no_speck_there(seed, frame):
    random = np.random.default_rng(seed)
    sides = np.minimum(10 ** random.uniform(0.6, 4, (30, 2)), frame)
    corners = random.random((30, 2)) * (frame - sides)
    bounds = np.hstack([corners, corners + sides])
    windows = plan(bounds, frame)
    assert sorted(np.concatenate([rows for _, rows in windows])) == list(range(30))
    for window, rows in windows:
        inside = bounds[rows] * window.zoom - np.tile((window.x, window.y), 2)
        assert inside.min() >= 0
        assert inside.max() <= SIDE_PX + 1e-6
        assert (inside[:, 2:] - inside[:, :2]).max(axis=1).min() >= 59


def test_a_dense_orchard_shares_its_windows():
    corners = np.mgrid[0:1200:40, 0:1200:40].reshape(2, -1).T
    assert len(plan(np.hstack([corners, corners + 32]), (1200, 1200))) <= len(corners) / 20


def test_the_windows_of_a_view_hold_any_object_like_the_example():
    frame = (5000, 5000)
    known = tuple(
        windows_over(np.array([1000.0, 2000, 1500, 2400]), Needs(np.array([[0, 0, 50.0, 40]]), frame))
    )
    corners = np.random.default_rng(0).uniform((1000, 2000), (1450, 2360), (200, 2))
    assert {
        window for window, _ in plan(np.hstack([corners, corners + np.array([50, 40])]), frame, known)
    } <= set(known)
    assert len(known) <= 12
