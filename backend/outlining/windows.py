"""Choosing the windows to encode: few, and each at a zoom that suits the objects which it holds.

Encoding a window costs as much as outlining some twenty objects in it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from backend.geometry.types import Bools, Floats, Ints
from backend.outlining.found import Advance

SIDE_PX = 448
"""Two of the encoder's attention windows. SAM's usual 1,024 px cost twice as much for each pixel."""
_MARGIN_PX = 16
"""What a window shows around an object, at least."""
_SIZE_PX = (60.0, 120.0, 200.0)
"""The least, best and greatest size of an object in a window. Its size is the root of its box's area."""
_LONGEST_PX = (320.0, SIDE_PX - 4.0 * _MARGIN_PX)
"""The best and greatest length, which hold back the zoom on a thin object."""
_LEVELS_AN_OCTAVE = 2
_HIGHEST_LEVEL = 4 * _LEVELS_AN_OCTAVE
_TRIED_PLACES = 16


class Window(NamedTuple):
    """A square of `SIDE_PX`, whose corner is in the pixels of the imagery at its `zoom`."""

    level: int
    x: int
    y: int

    @property
    def zoom(self) -> float:
        return _zoom(self.level)


def _zoom(level: int) -> float:
    return float(2 ** (level / _LEVELS_AN_OCTAVE))


class Needs:
    """What each of some objects asks of a window. `bounds` are (N, 4), and `frame` is the image's size."""

    def __init__(self, bounds: Floats, frame: tuple[int, int]) -> None:
        self.bounds, self.frame = bounds, np.array(frame)
        sides = (bounds[:, 2:] - bounds[:, :2]).clip(min=1e-3)
        size, length = np.sqrt(sides.prod(axis=1)), sides.max(axis=1)
        least, best, most = (
            np.minimum(np.log2(np.minimum(px / size, longest / length)) * _LEVELS_AN_OCTAVE, _HIGHEST_LEVEL)
            for px, longest in zip(_SIZE_PX, (_LONGEST_PX[0] / 2, *_LONGEST_PX), strict=True)
        )
        self.highest, self.best = np.floor(most).astype(np.int64), best
        self.lowest = np.minimum(np.ceil(least).astype(np.int64), self.highest)

    def zoomed(self, rows: Ints, level: int) -> Floats:
        """The bounds that a window at this level must hold. There is no margin beyond the image."""
        zoom = _zoom(level)
        bounds = self.bounds[rows] * zoom + np.array([-1, -1, 1, 1]) * _MARGIN_PX
        bounds = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])])
        return bounds.clip(0, np.tile(np.ceil(self.frame * zoom), 2))

    def at_level(self, rows: Ints, level: int) -> Ints:
        """Those of `rows` that this level suits."""
        return rows[(self.lowest[rows] <= level) & (level <= self.highest[rows])]

    def held_by(self, window: Window, rows: Ints) -> Ints:
        """Those of `rows` that the window suits."""
        rows = self.at_level(rows, window.level)
        bounds = self.zoomed(rows, window.level) - np.tile((window.x, window.y), 2)
        return rows[((bounds >= 0) & (bounds <= SIDE_PX)).all(axis=1)]

    def misfit(self, window: Window, rows: Ints) -> Floats:
        """Lower is better: how far each object is from its best size, and from the window's middle."""
        bounds = self.zoomed(rows, window.level) - np.tile((window.x, window.y), 2)
        off_centre = np.abs((bounds[:, :2] + bounds[:, 2:]) / SIDE_PX - 1).max(axis=1)
        return np.abs(window.level - self.best[rows]) + off_centre

    def window_around(self, rows: Ints, level: int) -> Window:
        """Centred on objects that fit in one window, and moved to show as much of the image as it can."""
        bounds = self.zoomed(rows, level)
        corner = (bounds[:, :2].min(axis=0) + bounds[:, 2:].max(axis=0) - SIDE_PX) // 2
        x, y = (
            np.minimum(corner, np.ceil(self.frame * _zoom(level)) - SIDE_PX).clip(min=0).astype(int).tolist()
        )
        return Window(level, x, y)


def plan_windows(needs: Needs, known: tuple[Window, ...], advance: Advance) -> list[tuple[Window, Ints]]:
    """Windows from the top of the image down, each with its objects. `known` ones cost nothing, and go first.

    The topmost object that has no window yet gets the one that holds the most others with it. In the end each
    object goes to the window that suits it best.
    """
    count, index = len(needs.bounds), shapely.STRtree(shapely.box(*needs.bounds.T))
    misfits, chosen = np.full(count, np.inf), np.zeros(count, np.int64)
    windows: list[Window] = []

    def offer(window: Window) -> None:
        frame = np.array([window.x, window.y, window.x + SIDE_PX, window.y + SIDE_PX]) / window.zoom
        rows = needs.held_by(window, index.query(shapely.box(*frame)))
        misfit = needs.misfit(window, rows)
        is_better = misfit < misfits[rows]
        misfits[rows[is_better]], chosen[rows[is_better]] = misfit[is_better], len(windows)
        windows.append(window)

    for window in known:
        offer(window)
    for row in np.argsort(needs.bounds[:, 1], kind="stable").tolist():
        if np.isinf(misfits[row]):
            advance(0)
            reach = SIDE_PX / _zoom(needs.lowest[row]) * np.array([-1, -1, 1, 1])
            near = index.query(shapely.box(*needs.bounds[row] + reach))
            offer(_fullest_window(needs, row, near[np.isinf(misfits[near])]))
    order = np.argsort(chosen, kind="stable")
    groups = np.split(order, np.searchsorted(chosen[order], np.arange(len(windows))))[1:]
    return [(window, rows) for window, rows in zip(windows, groups, strict=True) if len(rows)]


def _fullest_window(needs: Needs, row: int, others: Ints) -> Window:
    levels = sorted(range(needs.lowest[row], needs.highest[row] + 1), key=lambda n: abs(n - needs.best[row]))
    groups = {level: _largest_group(needs, row, needs.at_level(others, level), level) for level in levels}
    level = max(levels, key=lambda level: len(groups[level]))
    return needs.window_around(groups[level], level)


def _largest_group(needs: Needs, row: int, others: Ints, level: int) -> Ints:
    """The most of `others`, which include `row`, that one window holds together with it."""
    own, bounds = needs.zoomed(np.array([row]), level)[0], needs.zoomed(others, level)

    def inside(axis: int) -> Bools:
        """(places, objects), for windows that start where an object does."""
        low, high = bounds[:, axis], bounds[:, axis + 2]
        starts = np.unique(low[(low <= own[axis]) & (low + SIDE_PX >= own[axis + 2])])
        starts = starts[:: 1 + len(starts) // _TRIED_PLACES, None]
        return (low >= starts) & (high <= starts + SIDE_PX)

    across, down = inside(0), inside(1)
    counts = across.astype(np.float32) @ down.T.astype(np.float32)
    column, line = np.unravel_index(counts.argmax(), counts.shape)
    return others[across[column] & down[line]]


def windows_over(view: Floats, like: Needs) -> Iterator[Window]:
    """Windows, the nearest to the middle first, that hold any object in a view that is `like` the first."""
    level = int(np.clip(np.floor(like.best[0]), like.lowest[0], like.highest[0]))
    zoom, length = _zoom(level), (like.bounds[0, 2:] - like.bounds[0, :2]).max()
    step = max(SIDE_PX - 2 * _MARGIN_PX - 1.25 * length * zoom, SIDE_PX / 4)
    low, high = view[:2] * zoom - _MARGIN_PX, view[2:] * zoom + _MARGIN_PX
    counts = np.ceil((high - low - SIDE_PX).clip(min=0) / step).clip(max=8).astype(int) + 1
    xs, ys = (np.arange(count) - (count - 1) / 2 for count in counts)
    offsets = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    corners = (low + high - SIDE_PX) / 2 + step * offsets[np.argsort(np.hypot(*offsets.T), kind="stable")]
    corners = np.minimum(corners, np.ceil(like.frame * zoom) - SIDE_PX).clip(min=0).astype(int)
    yield from dict.fromkeys(Window(level, x, y) for x, y in corners.tolist())
