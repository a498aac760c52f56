"""Finding what would spoil a stretch: fill values that nobody declared as nodata, and clouds.

Both lie far outside the range of the imagery, as bright objects do too. They differ from objects in shape:
they cover solid regions, where objects are scattered spots.
"""

from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from backend.geo.raster import Raster
from backend.geo.sample import Sample, spread, valid_values
from backend.geometry.types import Bools, Floats

_SOLID_PX = 32
_COMMON_SHARE = 0.001
_SCATTERED_SHARE = 0.005
"""A value that this share of the pixels takes outside solid regions belongs to objects."""


def corner_values(rasters: Sequence[Raster], bands: tuple[int, ...]) -> set[float]:
    """The values that all bands share at a corner of a raster, as in a border that is not imagery."""
    found = set()
    for raster in spread(rasters):
        width, height = raster.georef.size
        for row, column in ((0, 0), (0, width - 1), (height - 1, 0), (height - 1, width - 1)):
            values, valid = raster.read(Window(column, row, 1, 1), bands)
            if valid.all() and (values == values.flat[0]).all():
                found.add(float(values.flat[0]))
    return found - {0.0}


def find_fills(samples: Sequence[Sample], at_corners: set[float]) -> list[float]:
    """The values that stand for missing imagery, judged by where they lie and how far from the others."""
    values = valid_values(samples)
    if not values.size:
        return []
    is_flat = (values == values[0]).all(axis=0)
    distinct, counts = np.unique(values[0, is_flat], return_counts=True)
    if counts.max(initial=0) == values.shape[1]:
        return [float(distinct[0])]
    commonest = np.argsort(-counts)[:4]
    common = set(
        distinct[commonest[counts[commonest] >= _COMMON_SHARE * values.shape[1]]].astype(float).tolist()
    )
    candidates = sorted(at_corners | common)
    rest = values[:, ~(is_flat & np.isin(values[0], candidates))]
    if not candidates or not rest.size:
        return []
    low, high = np.percentile(rest.astype(np.float64), (0.5, 99.5))
    span, size = high - low or abs(high), max(abs(low), abs(high))
    limits = np.finfo(values.dtype) if values.dtype.kind == "f" else np.iinfo(values.dtype)

    def is_fill(value: float) -> bool:
        distance = max(low - value, value - high)
        if value in at_corners and value in (float(limits.min), float(limits.max)):
            return True
        if value < 0 <= low or abs(value) > 100 * size:
            return True
        if distance <= (0 if value < low and value in common else span / 4):
            return False
        if value not in at_corners and abs(value) < 8 * size:
            return False  # it may be a saturated roof or cloud
        masks = [valid & (pixels == value).all(axis=0) for pixels, valid, _ in samples]
        scattered = sum(
            int((mask & ~_near_solid(mask, step)).sum())
            for mask, (*_, step) in zip(masks, samples, strict=True)
        )
        # One value below a few flat ones is the plain background of a drawing or a map.
        is_background = value < low and len(np.unique(rest[0])) < 32
        return scattered < _SCATTERED_SHARE * rest.shape[1] and not is_background

    return [value for value in candidates if is_fill(value)]


def without_clouds(samples: Sequence[Sample]) -> Sequence[Sample]:
    """The same windows, with clouds marked as not valid. With no clouds they stay exactly as they are.

    A cloud is a solid region that is far brighter than all the rest, and more even. So land beside a dark sea
    is none, and nor is a bright roof where smaller things are as bright.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        pictures = [values.mean(axis=0, dtype=np.float64) for values, _, _ in samples]

    def brightness(masks: Sequence[Bools]) -> Floats:
        return np.concatenate([picture[mask] for picture, mask in zip(pictures, masks, strict=True)])

    everything = brightness([valid for _, valid, _ in samples])
    if not everything.size:
        return samples
    darkest, brightest = np.percentile(everything, (0.5, 99.7))
    # The lowest limit that works also takes in the cloud's thin edges.
    for limit in darkest + (brightest - darkest) / np.array([16, 8, 4, 2]):
        if not _are_clouds(everything[everything > limit], everything[everything <= limit], darkest):
            continue
        bright = [valid & (picture > limit) for picture, (_, valid, _) in zip(pictures, samples, strict=True)]
        clear = [
            valid & ~_near_solid(mask, step) for mask, (_, valid, step) in zip(bright, samples, strict=True)
        ]
        covered = brightness([mask & ~other for mask, other in zip(bright, clear, strict=True)])
        if _are_clouds(covered, brightness(clear), darkest):
            return [window._replace(valid=mask) for window, mask in zip(samples, clear, strict=True)]
    return samples


def _are_clouds(bright: Floats, rest: Floats, darkest: float) -> bool:
    if not bright.size or rest.size < bright.size / 9:
        return False
    share = bright.size / (bright.size + rest.size)
    dim, typical, high = np.percentile(bright, (25, 50, 75))
    rest_dim, rest_typical, rest_high, top = np.percentile(rest, (25, 50, 75, 99.5))
    is_far = typical - top > (1 + 3 * share) * (top - darkest) > 0
    # A few percent of cloud may be uneven. A large bright part could be the land that the user wants.
    is_even = (high - dim) * abs(rest_typical) < (rest_high - rest_dim) * abs(typical) * (
        2 if share < 0.1 else 1
    )
    return bool(is_far and is_even)


def _near_solid(mask: Bools, step: float) -> Bools:
    """The parts of a mask that hold a square of `_SOLID_PX`, and a rim around them.

    What runs that far along the window's edge is taken to go on beyond it.
    """
    if not mask.any():
        return mask
    from scipy import ndimage

    side = max(8, round(_SOLID_PX / step)) | 1
    cores = ndimage.minimum_filter(mask, side, mode="constant")
    for edge in (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1]):
        cores[edge] |= ndimage.minimum_filter1d(mask[edge], side, mode="constant")
    return np.asarray(ndimage.maximum_filter(cores, 2 * side + 1))
