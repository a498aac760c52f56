"""Which rasters are tiles of one survey, and which show a place at different dates.

Rasters that only touch, or overlap by a margin, are tiles. Where they overlap by more, their pixels are
compared, and those that disagree are kept apart while the others are joined. Mosaics that are left over one
another are different dates if they cover the same area or are named so. Otherwise the user is asked.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import PurePath
from typing import Literal, NamedTuple

import numpy as np
import shapely
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.geo.agreement import Verdict, compare
from backend.geo.georef import UNREFERENCED, Georef, parse_crs, reproject
from backend.geo.raster import Raster
from backend.geo.sources import refuse_band_files
from backend.geo.warp import OUTLINE
from backend.geometry.types import Floats, Shapes

Overlapping = Literal["auto", "merge", "separate"]

_GAP_PX = 1.01
_MARGIN_SHARE = 0.2
"""Neighbouring flights overlap by up to this share of the smaller raster, and their pixels need not agree."""
_COVERED_SHARE = 0.8
_SAME_PLACE_SHARE = 0.6
_SAME_FOOTPRINT_IOU = 0.9
_ENOUGH_VERDICTS = 12
_MAX_STACK = 100
"""More files than this on exactly one grid are separate images: there are too many pairs to compare."""
_DATE = re.compile(r"(?<!\d)(?:19[3-9]|20[0-4])\d(?:[-_.]?[01]\d(?:[-_.]?[0-3]\d)?)?(?!\d)")


def group_mosaics(rasters: Sequence[Raster], overlapping: Overlapping = "auto") -> list[list[Raster]]:
    """Join the rasters of one survey that touch. Groups, and the rasters in each, keep the given order.

    Args:
        rasters: All the rasters of a run.
        overlapping: Whether rasters that overlap and disagree are one survey or several.

    Raises:
        RSDetectorError: `overlapping` is "auto", and the files do not tell.
    """
    stacks = Counter((raster.georef.transform, raster.georef.size) for raster in rasters)
    groups, placed = [], []
    for raster in rasters:
        georef = raster.georef
        is_affine = type(georef) is Georef and georef.transform != UNREFERENCED
        if is_affine and stacks[georef.transform, georef.size] <= _MAX_STACK:
            placed.append(raster)
        else:
            groups.append([raster])
    for members, frame in _frames(placed):
        groups += _Survey(members, frame, overlapping).mosaics() if len(members) > 1 else [members]
    position = {raster: n for n, raster in enumerate(rasters)}
    groups = [sorted(group, key=position.__getitem__) for group in groups]
    return sorted(groups, key=lambda group: position[group[0]])


def _frames(rasters: Sequence[Raster]) -> Iterator[tuple[list[Raster], CRS | None]]:
    """Rasters that can be compared, and the CRS to do it in. Site grids have no place on the Earth."""
    by_crs: list[list[Raster]] = []
    for raster in rasters:
        crs = raster.georef.crs
        if known := next((m for m in by_crs if m[0].georef.crs is crs or m[0].georef.crs == crs), None):
            known.append(raster)
        else:
            by_crs.append([raster])
    degrees = parse_crs("EPSG:4326")
    on_earth = [m for m in by_crs if (crs := m[0].georef.crs) and crs.geodetic_crs is not None]
    if len(on_earth) > 1:
        yield [raster for members in on_earth for raster in members], degrees
    yield from ((members, None) for members in by_crs if len(on_earth) < 2 or members not in on_earth)


class _Pair(NamedTuple):
    first: int
    second: int
    shared: float
    """The area of the overlap."""


class _Groups:
    """Sets of rasters, some of which must stay apart. `of` gives each raster's key in `members`.

    SciPy's connected components cannot keep sets apart, and its `DisjointSet` takes half a second to import.
    """

    def __init__(self, count: int) -> None:
        self.of = list(range(count))
        self.members = {n: [n] for n in self.of}
        self._apart: defaultdict[int, set[int]] = defaultdict(set)

    def is_open(self, pair: _Pair) -> bool:
        """Whether these two are neither joined nor kept apart yet."""
        a, b = self.of[pair.first], self.of[pair.second]
        return a != b and b not in self._apart[a]

    def keep_apart(self, pair: _Pair) -> None:
        a, b = self.of[pair.first], self.of[pair.second]
        self._apart[a].add(b)
        self._apart[b].add(a)

    def join(self, pair: _Pair) -> None:
        small, large = sorted((self.of[pair.first], self.of[pair.second]), key=lambda n: len(self.members[n]))
        for member in self.members.pop(small):
            self.of[member] = large
            self.members[large].append(member)
        for other in self._apart.pop(small, ()):
            self._apart[other].remove(small)
            self._apart[other].add(large)
            self._apart[large].add(other)


class _Survey:
    """Rasters whose footprints are in one CRS: `frame`, or else the one that they share."""

    def __init__(self, rasters: list[Raster], frame: CRS | None, overlapping: Overlapping) -> None:
        self._rasters, self._overlapping = rasters, overlapping
        outlines = np.array([_outline(raster.georef, frame) for raster in rasters])
        self._footprints: Shapes = shapely.make_valid(shapely.polygons(outlines))
        self._areas = shapely.area(self._footprints)
        sides = np.linalg.norm(np.diff(outlines[:, :: outlines.shape[1] // 4][:, :3], axis=1), axis=2)
        self._pixel_sizes = (sides / [raster.georef.size for raster in rasters]).max(axis=1)
        self._dates = [set(_DATE.findall(raster.label)) for raster in rasters]

    def mosaics(self) -> list[list[Raster]]:
        pairs = self._touching()
        if not pairs:
            return [[raster] for raster in self._rasters]
        groups = _Groups(len(self._rasters))
        conflicts = {} if self._overlapping == "merge" else self._compare_overlaps(pairs, groups)
        for pair in pairs:
            if groups.is_open(pair):
                groups.join(pair)
        if self._overlapping == "auto":
            self._check_dates(conflicts, groups)
        return [[self._rasters[n] for n in members] for members in groups.members.values()]

    def _touching(self) -> list[_Pair]:
        """Files that are named alike come first, so that a tile joins the neighbour of its own date."""
        shapes = self._footprints
        near = shapely.STRtree(shapes).query(shapes, "dwithin", self._pixel_sizes * _GAP_PX)
        first, second = np.unique(np.sort(near[:, near[0] != near[1]], axis=0), axis=1)
        shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
        paths = [PurePath(raster.label) for raster in self._rasters]
        folders = [str(path.parent) for path in paths]
        words = [set(enumerate(re.findall(r"\d+|[^\W\d_]+", path.name))) for path in paths]

        def distance(pair: _Pair) -> tuple[bool, int, float]:
            a, b, shared = pair
            return folders[a] != folders[b], len(words[a] ^ words[b]), -shared

        return sorted(map(_Pair, first.tolist(), second.tolist(), shared.tolist()), key=distance)

    def _compare_overlaps(self, pairs: list[_Pair], groups: _Groups) -> dict[_Pair, Verdict]:
        """Join the pairs that agree. Return those that disagree over more than a margin."""
        covered = self._covered(pairs)
        conflicts: dict[_Pair, Verdict] = {}
        seen: Counter[tuple[int, Verdict]] = Counter()
        for pair in pairs:
            a, b, shared = pair
            margin = _MARGIN_SHARE / 10 if a in covered or b in covered else _MARGIN_SHARE
            if shared <= margin * min(self._areas[[a, b]]) or not groups.is_open(pair):
                continue
            # Frames that overlap dozens of others are judged by their first few comparisons.
            verdict = next((v for v in Verdict if min(seen[a, v], seen[b, v]) >= _ENOUGH_VERDICTS), None)
            if verdict is None:
                verdict = self._verdict(pair, margin)
            if verdict is Verdict.SAME:
                groups.join(pair)
            elif verdict is not Verdict.UNKNOWN:
                seen.update([(a, verdict), (b, verdict)])
                # Neighbours that differ only in their colour balance are joined later, as all others are.
                if verdict is Verdict.DIFFERENT or self._have_one_footprint(pair):
                    groups.keep_apart(pair)
                    conflicts[pair] = verdict
        return conflicts

    def _covered(self, pairs: list[_Pair]) -> set[int]:
        """The rasters that others cover almost wholly, as the tiles of another date do."""
        others, total = defaultdict(list), np.zeros(len(self._rasters))
        for a, b, shared in pairs:
            others[a].append(b)
            others[b].append(a)
            total[[a, b]] += shared
        least = _COVERED_SHARE * self._areas
        return {
            n
            for n in np.flatnonzero(total > least).tolist()
            if total[n] > 4 * least[n]
            or (shapely.union_all(self._footprints[others[n]]) & self._footprints[n]).area > least[n]
        }

    def _have_one_footprint(self, pair: _Pair) -> bool:
        return _nearly_equal(self._areas[pair.first], self._areas[pair.second], pair.shared)

    def _verdict(self, pair: _Pair, margin: float) -> Verdict:
        a, b, shared = pair
        first, second = self._rasters[a], self._rasters[b]
        same_footprint = self._have_one_footprint(pair)
        if same_footprint and _differ(self._dates[a], self._dates[b]):
            return Verdict.DIFFERENT
        found = compare(first, second)
        if found.verdict is Verdict.UNKNOWN or (found.verdict is Verdict.SAME and same_footprint):
            found = compare(first, second, thorough=True)
        imagery = self._areas[[a, b]] - shared * (1 - np.array([found.first, found.second]))
        if found.verdict is Verdict.DIFFERENT and shared * found.both <= margin * imagery.min():
            return Verdict.UNKNOWN  # the frames overlap, but it is mostly nodata or collars that do
        if not same_footprint:
            return found.verdict
        if found.verdict in (Verdict.SAME, Verdict.UNKNOWN):
            is_redated = found.both > margin and first.date and second.date and first.date != second.date
            is_kept_apart = found.both > margin and self._overlapping == "separate"
            return Verdict.ALIKE if is_redated or is_kept_apart else found.verdict
        if first.is_grey and second.is_grey and self._overlapping == "auto":
            refuse_band_files(first, second)
        return found.verdict

    def _check_dates(self, conflicts: dict[_Pair, Verdict], groups: _Groups) -> None:
        """Ask, unless all the mosaics that lie over one another are plainly of different dates."""

        @cache
        def describe(root: int) -> tuple[shapely.Geometry, set[str]]:
            members = groups.members[root]
            return shapely.union_all(self._footprints[members]), set().union(
                *(self._dates[n] for n in members)
            )

        @cache
        def relation(*roots: int) -> tuple[bool, bool]:
            (one, dates), (other, other_dates) = map(describe, roots)
            shared = (one & other).area
            is_dated = _differ(dates, other_dates) and shared > _SAME_PLACE_SHARE * min(one.area, other.area)
            return is_dated, _nearly_equal(one.area, other.area, shared)

        for (a, b, _), verdict in conflicts.items():
            first, second = self._rasters[a], self._rasters[b]
            is_dated, same_footprint = relation(groups.of[a], groups.of[b])
            if is_dated or (
                same_footprint and verdict is Verdict.DIFFERENT and first.is_grey == second.is_grey
            ):
                continue
            raise RSDetectorError(
                f"{first.label} and {second.label} overlap but are not the same picture, and the files do "
                "not say whether they are one survey. If they are, give --overlapping merge, and each object "
                "comes out once. If they are different dates, give --overlapping separate, and each date has "
                "its own objects. If one of them is not imagery, leave it out."
            )


def _nearly_equal(area: float, other_area: float, shared: float) -> bool:
    return bool(shared > _SAME_FOOTPRINT_IOU * (area + other_area - shared))


def _differ(dates: set[str], others: set[str]) -> bool:
    return bool(dates - others and others - dates)


def _outline(georef: Georef, frame: CRS | None) -> Floats:
    if frame is None:
        return georef.to_map(OUTLINE[:: len(OUTLINE) // 4] * georef.size)
    outline = np.nan_to_num(reproject(georef.to_map(OUTLINE * georef.size), georef.crs, frame), posinf=0)
    outline[:, 0] = np.unwrap(outline[:, 0], period=360)
    return outline
