"""Puts a label file's rows on the rasters that they belong to, in raster pixels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj
import shapely

from backend.errors import RSDetectorError
from backend.geo.georef import UNREFERENCED, parse_crs
from backend.geo.surface import Surface
from backend.geo.vectors import VectorLayer, rows_near
from backend.geometry.types import Ints, Shapes
from backend.labels.image_names import image_column, is_image_name, match_names, stem_of
from backend.labels.listing import Listing
from backend.labels.orientation import Orientation
from backend.labels.raw import LabelFile, RawLabels, Space, turned
from backend.labels.scene import centres_of, scaled, shape_array

_SIZE_TOLERANCE_PX = 2
_PLAUSIBLE_SHARE = 0.8
"""A reading of the coordinates rivals the best one if it puts this share as many rows on the rasters."""


class Part(NamedTuple):
    """The rows of a file that belong to one image."""

    surface: Surface
    rows: Ints | None = None
    """None for whichever rows lie on it."""
    stated_size: tuple[float, float] | None = None
    raster: int | None = None
    """The tile of a mosaic in whose own pixels the rows are."""

    @property
    def size(self) -> tuple[int, int]:
        """Of the image that the rows were drawn on."""
        return (self.surface if self.raster is None else self.surface.rasters[self.raster]).georef.size

    @property
    def orientation(self) -> Orientation:
        """How the labelling tool showed the image. The size that it states tells if it ignored EXIF."""
        if self.raster is None and len(self.surface.rasters) > 1:
            return Orientation(1, self.size)
        shown = Orientation.of(self.surface.rasters[self.raster or 0].source, self.size)
        return Orientation(1, self.size) if self.stated_size == self.size != shown.size else shown

    def size_fault(self) -> str | None:
        """Why the labels cannot be this image's, if the size that they state shows it."""
        if (
            self.stated_size is None
            or np.abs(np.subtract(self.stated_size, self.orientation.size)).max() <= _SIZE_TOLERANCE_PX
        ):
            return None
        stated, actual = ("{:g} x {:g} px".format(*size) for size in (self.stated_size, self.size))
        return f"made for an image of {stated}, but {self.surface.name} has {actual}"


def rows_by_image(names: Sequence[str]) -> dict[str, Ints]:
    """The rows that have each name. A name with no rows gives none."""
    rows = defaultdict(list)
    for row, name in enumerate(names):
        rows[name].append(row)
    return defaultdict(lambda: np.empty(0, np.int64), {name: np.array(found) for name, found in rows.items()})


def place(
    file: LabelFile, surfaces: Sequence[Surface], listing: Listing, is_own_file: bool = False
) -> list[RawLabels]:
    """One file's labels for each of the surfaces that it was given for.

    `is_own_file` says that the layout of a data set has already paired the file with its one image.

    Raises:
        RSDetectorError: If the file shows that it belongs to other images, or leaves open which is meant.
    """
    parts = _find_parts(file, surfaces, listing, is_own_file)
    for fault in filter(None, map(Part.size_fault, parts)):
        raise RSDetectorError(
            f"{file.labels.source} was {fault}. Give the image that was labelled, as it was before any "
            "resizing, cropping or turning."
        )
    placed, notes = place_parts(file, parts)
    pieces = defaultdict(list)
    unused = np.ones(len(file.labels.shapes), bool)
    for part, (rows, shapes) in zip(parts, placed, strict=True):
        pieces[id(part.surface)].append((rows, shapes))
        unused[rows] = False
    labels = replace(file.labels, dropped=(), notes=(*file.labels.notes, *notes))
    found = []
    for surface in surfaces:
        nothing = (np.empty(0, np.int64), shape_array([]))
        rows, shapes = map(np.concatenate, zip(nothing, *pieces[id(surface)], strict=True))
        found.append(labels.take(rows).with_shapes(shapes))
    dropped = (*file.labels.dropped, *labels.account(unused, "it names none of the images that were given"))
    return [replace(found[0], dropped=dropped), *found[1:]]


def _find_parts(
    file: LabelFile, surfaces: Sequence[Surface], listing: Listing, is_own_file: bool
) -> list[Part]:
    """Share a file's rows among surfaces: by the image that each row names, or else by where it lies."""
    path = Path(file.labels.source.partition("|")[0])
    tiles = [(raster.source, surface, n) for surface in surfaces for n, raster in enumerate(surface.rasters)]
    sources = [source for source, _, _ in tiles]
    in_pixels = _is_in_pixels(file, surfaces)
    is_namesake = is_own_file or (len(surfaces) == 1 and stem_of(sources[0]) == stem_of(path.stem))
    folders = set() if is_namesake else {Path(source).parent for source in sources if "://" not in source}
    names = file.row_images
    if file.columns and (in_pixels or not _is_result_of_one_date(file, surfaces)):
        nearby = filter(is_image_name, (other.name for folder in folders for other in listing.files(folder)))
        names = file.columns.get(image_column(file.columns, sources, in_pixels, nearby) or "")
    # An image's own file may still hold an earlier name of that image, or a number for it.
    distinct = {*(names or ()), *file.images}
    is_all_own = (
        is_namesake and len(distinct) <= 1 and not (file.columns and any(map(is_image_name, distinct)))
    )
    if names is None or is_all_own:
        if in_pixels and not is_namesake:
            _check_one_image(file, path, surfaces, folders, listing)
        return [Part(surface, stated_size=next(iter(file.images.values()), None)) for surface in surfaces]

    rows = rows_by_image(names)
    listed = list(filter(None, {**file.images, **rows}))
    matched = match_names(listed, sources, path)
    if not matched and listed:
        raise RSDetectorError(
            f"{path} holds the labels of {', '.join(listed[:3])}{', ...' * (len(listed) > 3)}, and none for "
            f"{surfaces[0].name}. Give the images that it names, or correct the names in it."
        )
    names_of = defaultdict(list)
    for name, source in matched.items():
        names_of[source].append(name)
    parts = [
        Part(surface, rows[name], file.images.get(name), n if in_pixels else None)
        for source, surface, n in tiles
        for name in names_of[source]
    ]
    # An object that was added later may name no image, and on a map it needs none.
    return parts + [Part(surface, rows[""]) for surface in surfaces if len(rows[""]) and not in_pixels]


def _is_in_pixels(file: LabelFile, surfaces: Sequence[Surface]) -> bool:
    """Whether the coordinates may be relative to an image, and so do not show which image is meant."""
    if not file.is_on_map or all(surface.georef.transform == UNREFERENCED for surface in surfaces):
        return True
    if Space.PIXELS not in file.spaces and Space.FRACTIONS not in file.spaces:
        return False
    on_map = [space for space in file.spaces if space in (Space.MAP, Space.DEGREES)]
    parts = [Part(surface) for surface in surfaces]
    return not any(_count_on(parts, _in_space(file, parts, space)) for space in on_map)


def _is_result_of_one_date(file: LabelFile, surfaces: Sequence[Surface]) -> bool:
    """Our results name one `source` for an object, although tiles that overlap may each show it."""
    centres = {tuple(surface.georef.to_map(np.divide(surface.georef.size, 2))) for surface in surfaces}
    return {"model", "source"} <= file.columns.keys() and len(centres) == len(surfaces)


def _check_one_image(
    file: LabelFile, path: Path, surfaces: Sequence[Surface], folders: set[Path], listing: Listing
) -> None:
    """A file in pixels whose rows name no image is about one image, which must not be another."""
    if len(surfaces) > 1:
        raise RSDetectorError(
            f"{path} is in pixels and does not name each row's image, so it cannot serve {len(surfaces):,} "
            "images. Give one file for each image, or add a column with the image's name."
        )
    claimed = [stem_of(name) for name in (*file.images, path.stem)]
    if stem_of(surfaces[0].sources[0]) not in claimed:
        nearby = (
            other for folder in folders for stem in claimed for other in listing.with_stem(folder, stem)
        )
        for other in (other for other in nearby if is_image_name(other.name)):
            raise RSDetectorError(
                f"{path} belongs to {other}, and was given for {surfaces[0].name}. Give the label files in "
                "the order of their images. If it does fit this image, copy it under this image's name."
            )


def place_parts(file: LabelFile, parts: Sequence[Part]) -> tuple[list[tuple[Ints, Shapes]], list[str]]:
    """Each part's rows with their shapes in its surface's pixels, and notes on how they were read.

    Raises:
        RSDetectorError: If two readings of the coordinates fit the rasters about equally well.
    """
    readings = {space: _in_space(file, parts, space) for space in file.spaces}
    space, notes = file.spaces[0], []
    if len(readings) > 1:
        counts = {space: _count_on(parts, placed) for space, placed in readings.items()}
        space = max(counts, key=lambda space: counts[space])
        for rival, count in counts.items():
            if (
                count
                and count >= _PLAUSIBLE_SHARE * counts[space]
                and _differ(readings[space], readings[rival])
            ):
                raise RSDetectorError(
                    f"The coordinates in {file.labels.source} fit the raster both as {space.value} and as "
                    f'{rival.value}. Say which, as in "{file.labels.source}|crs=pixels", |crs=map or '
                    "|crs=EPSG:4326."
                )
        notes.append(f"Coordinates in tables were read as {space.value}.")
    if space in (Space.PIXELS, Space.FRACTIONS):
        if any(part.orientation.tag != 1 for part in parts):
            notes.append("Labels on photos with an EXIF orientation were read as drawn on the upright photo.")
        if file.loose_corner:
            _check_corners(file, parts, readings[space])
    elif space is Space.LAYER and parts:
        if _is_above_photo(file, parts[0].surface):
            notes.append("Coordinates with a positive y were read as pixels.")
        elif _layer_crs(file) is not file.crs:
            notes.append("Coordinates too large for degrees were read in the raster's CRS.")
    return readings[space], notes


def _count_on(parts: Sequence[Part], placed: Sequence[tuple[Ints, Shapes]]) -> int:
    count = 0
    for part, (_, shapes) in zip(parts, placed, strict=True):
        xy = centres_of(shapes)
        count += int(((xy >= 0) & (xy <= part.surface.georef.size)).all(axis=1).sum())
    return count


def _differ(first: Sequence[tuple[Ints, Shapes]], second: Sequence[tuple[Ints, Shapes]]) -> bool:
    a, b = (
        np.concatenate([shapely.get_coordinates(shapes) for _, shapes in placed])
        for placed in (first, second)
    )
    return a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=0.5)


def _check_corners(file: LabelFile, parts: Sequence[Part], placed: Sequence[tuple[Ints, Shapes]]) -> None:
    """Tools keep boxes inside the image, so boxes that fit only about their x and y may be centred there."""
    bounds = np.concatenate([shapely.bounds(shapes).reshape(-1, 4) for _, shapes in placed])
    sizes = np.repeat([part.surface.georef.size for part in parts], [len(rows) for rows, _ in placed], axis=0)
    half = (bounds[:, 2:] - bounds[:, :2]) / 2
    fit_centred = not ((bounds[:, :2] - half < -1) | (bounds[:, 2:] - half > sizes + 1)).any()
    if fit_centred and (bounds[:, 2:] > sizes + 1).any():
        raise RSDetectorError(
            f"In {file.labels.source}, x and y may be each box's top left corner or its centre. Head them "
            "xmin and ymin for the corner, or cx and cy for the centre."
        )


def _layer_crs(file: LabelFile) -> pyproj.CRS | None:
    """GeoJSON that names no CRS is declared to be in degrees, whatever it holds."""
    is_too_large = file.crs is not None and file.crs.is_geographic and np.abs(file.typical_xy).max() > 360
    return None if is_too_large else file.crs


def _is_above_photo(file: LabelFile, surface: Surface) -> bool:
    """QGIS draws an image with no georeferencing below y = 0, so labels above it can only mean pixels."""
    is_open = Space.PIXELS in file.spaces or Space.FRACTIONS in file.spaces
    return surface.georef.transform == UNREFERENCED and file.typical_xy[1] > 0 and not is_open


def _in_space(file: LabelFile, parts: Sequence[Part], space: Space) -> list[tuple[Ints, Shapes]]:
    shapes = file.labels.shapes
    rows = [np.arange(len(shapes)) if part.rows is None and len(parts) == 1 else part.rows for part in parts]
    if space in (Space.PIXELS, Space.FRACTIONS):
        chosen = [np.arange(len(shapes)) if own is None else own for own in rows]
        return [(own, _from_pixels(file, part, own, space)) for part, own in zip(parts, chosen, strict=True)]
    crs = {Space.MAP: None, Space.DEGREES: parse_crs("EPSG:4326"), Space.LAYER: _layer_crs(file)}[space]
    layer = VectorLayer(shapes, {}, crs)
    found = [
        rows_near(layer, part.surface) if own is None else own for part, own in zip(parts, rows, strict=True)
    ]
    if parts and rows[0] is None:  # The first raster takes the rows that are near none, to account for them.
        found[0] = np.union1d(found[0], np.setdiff1d(np.arange(len(shapes)), np.concatenate(found)))
    return [
        (own, _from_map(file, part.surface, shapes[own], crs)) for part, own in zip(parts, found, strict=True)
    ]


def _from_map(file: LabelFile, surface: Surface, shapes: Shapes, crs: pyproj.CRS | None) -> Shapes:
    if surface.georef.transform == UNREFERENCED and crs is not None and crs.is_geographic:
        spread = (
            np.ptp(shapely.get_coordinates(shapes), axis=0).max() if shapely.count_coordinates(shapes) else 0
        )
        if file.spaces == (Space.DEGREES,) or (len(file.spaces) == 1 and 0 < spread < 1):
            raise RSDetectorError(
                f"{file.labels.source} holds longitudes and latitudes, but {surface.name} has no "
                "georeferencing. Georeference the image, or give labels in its pixels."
            )
    return shapes if _is_above_photo(file, surface) else surface.georef.shapes_to_px(shapes, crs)


def _from_pixels(file: LabelFile, part: Part, rows: Ints, space: Space) -> Shapes:
    shapes, orientation = file.labels.shapes[rows], part.orientation
    if space is Space.FRACTIONS:
        shapes = scaled(shapes, orientation.size)
    elif part.stated_size is None and orientation.was_ignored(shapes):
        orientation = Orientation(1, part.size)
    if file.degrees is not None:
        shapes = shape_array(map(turned, shapes, file.degrees[rows]))
    shapes = orientation.to_stored(shapes)
    if part.raster is None or len(part.surface.rasters) == 1:
        return shapes
    corner, end = part.surface.extents[part.raster].reshape(2, 2)
    return shapely.transform(shapes, lambda xy: corner + xy * (end - corner) / part.size)
