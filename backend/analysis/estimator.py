"""The total and its 95% interval, from randomly drawn cells. docs/counting.md explains the method.

Arrays have the cells on their last axis. Any axes before it hold separate problems, such as zones or the
draws of a benchmark, which are all solved at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from backend.geometry.types import Bools, Floats

MIN_CELLS = 20
"""With fewer checked cells, there is no interval."""

MIN_CELLS_OF_A_ROUND = 10
"""With fewer, a round of drawing has no part in the estimate."""
_TAIL = 0.025
_PRIOR_WEIGHT = 0.25
_SKIPPED_REACH = 2.0
_MAX_SLOPE = 4.0
_TINY = 1e-12


class Interval(NamedTuple):
    """An estimate and its 95% interval, which are NaN where the evidence is too little."""

    total: Floats
    low: Floats
    high: Floats
    cells: Floats
    """The number of checked cells behind it."""


@dataclass(frozen=True)
class Sample:
    """Cells drawn with equal chances from an area, and what a model said of that area before the draw."""

    found: Floats
    """The objects that the user found in each cell."""
    predicted: Floats
    """The model's objects in each cell."""
    area: Floats
    """Each cell's area. A cell with none is ignored."""
    checked: Bools
    """A cell that is not checked was skipped."""
    total_predicted: ArrayLike
    total_area: ArrayLike
    predicted_clump: ArrayLike
    """The `clump_size` of the model's counts in all the area's cells."""


def clump_size(counts: Floats) -> Floats:
    """How many objects share a cell with an average object, itself included."""
    return (counts * counts).sum(-1) / np.maximum(counts.sum(-1), _TINY)


def reached(checked: Bools) -> Bools:
    """The cells, in their order of drawing, that the user has come to. Those not checked were skipped.

    A lone checked cell far down the list was covered by some other review, and does not turn all those
    before it into skipped ones.
    """
    lead = np.cumsum(np.where(checked, 1, -1), axis=-1)
    is_best = lead >= lead.max(-1, keepdims=True, initial=1)
    return np.flip(np.logical_or.accumulate(np.flip(is_best, -1), axis=-1), -1)


def estimate(sample: Sample) -> Interval:
    """A regression estimate of the objects in the whole area, with an interval that allows for skew."""
    used = sample.checked & (sample.area > 0)
    y, x, a = (np.where(used, values, 0.0) for values in (sample.found, sample.predicted, sample.area))
    n = used.sum(-1)
    rest_x = np.maximum(sample.total_predicted - x.sum(-1), 0)
    rest_a = np.maximum(sample.total_area - a.sum(-1), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        clump_x = np.maximum(sample.predicted_clump, 1)
        terms = (y, x, a, x * y, x * x, x * a, y * a, a * a)
        sums = [term.sum(-1) for term in terms]
        slope, density = _fit(sums, clump_x)
        rest = slope * rest_x + density * rest_a

        # The jackknife gives each cell's effect on the estimate, through the fitted slope too.
        others = [total[..., None] - term for total, term in zip(sums, terms, strict=True)]
        slopes, densities = _fit(others, clump_x[..., None])
        without = slopes * rest_x[..., None] + densities * rest_a[..., None]
        rest_cells = rest_a * n / sums[2]
        effects = (rest[..., None] - without) * ((n - 1) / np.maximum(rest_cells, _TINY))[..., None]
        effects = (effects - (effects.sum(-1) / n)[..., None]) * used

        clump = np.maximum(np.maximum(clump_size(y), slope * clump_x), 1)
        # The fewer cells that showed objects, the more likely it is that larger clumps exist.
        above = _margin(effects, n, rest_cells, clump * (1 + 2 / np.maximum((y > 0).sum(-1), 1)))
        below = _margin(-effects, n, rest_cells, np.maximum(slope * clump_x, sums[0] / n))

        skipped = ~sample.checked & (sample.area > 0)
        fitted = slope[..., None] * sample.predicted + density[..., None] * sample.area
        reach = _SKIPPED_REACH * np.maximum(clump, np.abs((y - fitted) * used).max(-1, initial=0))
        stands_for = sample.total_area / sample.area.sum(-1)
        above = above + stands_for * reach * skipped.sum(-1)
        below = below + stands_for * (fitted.clip(0, reach[..., None]) * skipped).sum(-1)

    rest = np.where(n >= MIN_CELLS_OF_A_ROUND, np.maximum(rest, 0), np.nan)
    return Interval(sums[0] + rest, sums[0] + np.maximum(rest - below, 0), sums[0] + rest + above, n * 1.0)


def _fit(sums: Sequence[Floats], clump_x: Floats) -> tuple[Floats, Floats]:
    """Objects for each detection, and further objects for each unit of area, so that residuals sum to 0."""
    y, x, a, xy, xx, xa, ya, aa = sums
    x_rate, y_rate = x / a, y / a
    sxx = xx - 2 * x_rate * xa + x_rate**2 * aa
    sxy = xy - y_rate * xa - x_rate * ya + x_rate * y_rate * aa
    # Where the sample holds few detections, the slope stays near 1, as if the model were right.
    prior = _PRIOR_WEIGHT * clump_x**2
    slope = ((sxy + prior) / (sxx + prior)).clip(0, _MAX_SLOPE)
    return slope, y_rate - slope * x_rate


def _margin(effects: Floats, n: Floats, rest_cells: Floats, unseen: Floats) -> Floats:
    """How far the unchecked cells may exceed their estimate. `unseen` is the error of a badly wrong cell."""
    from scipy.special import stdtrit

    t, squares, cells = stdtrit(n - 1, 1 - _TAIL), (effects * effects).sum(-1), rest_cells + n
    spread = t * np.sqrt(squares / (n - 1) * rest_cells * cells / n)
    # The Cornish-Fisher term for a studentised mean. Here it only ever widens.
    skew = np.maximum((effects * effects * effects).sum(-1), 0) / np.maximum(squares, _TINY)
    spread += skew * (rest_cells + cells) / n * (2 * t**2 + 1) / 12
    # A sample that shows no error does not prove that there is none. By the rule of three, it misses all of
    # this many cells once in twenty times.
    hidden = np.minimum(3 / np.log(cells / rest_cells), rest_cells) * unseen
    # Little more than the larger of the two, since wrong cells that the sample does show widen the first.
    return np.cbrt(spread**3 + hidden**3)


def combine(rounds: Sequence[Interval]) -> Interval:
    """One answer from separate samples of the same total. The narrower an interval, the more it weighs."""
    total, low, high, cells = (np.stack(values) for values in zip(*rounds, strict=True))
    usable = np.isfinite(total)
    weights = np.where(usable, 1 / np.maximum(high - low, 1e-6) ** 2, 0)
    weights /= np.maximum(weights.sum(0), _TINY**2)
    enough = (cells * usable).sum(0) >= MIN_CELLS
    middle = np.where(enough, np.nansum(weights * total, 0), np.nan)
    # Known weights would let the margins add in squares. These favour a round that was narrow by luck.
    below, above = (np.nansum(np.abs(weights * (end - total)) ** 1.5, 0) ** (1 / 1.5) for end in (low, high))
    return Interval(middle, middle - below, middle + above, cells.sum(0))
