"""EXIF orientation. Labelling tools show a photo upright, but GDAL and QGIS use its pixels as stored."""

import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin

from backend.geometry.types import Floats, Shapes

# `Image.open` would refuse a large image, although only its header is read.
_HEADER_READERS: dict[str, Callable[[str], Image.Image]] = {
    ".jpg": JpegImagePlugin.JpegImageFile,
    ".jpeg": JpegImagePlugin.JpegImageFile,
    ".png": PngImagePlugin.PngImageFile,
    ".webp": WebPImagePlugin.WebPImageFile,
    ".tif": TiffImagePlugin.TiffImageFile,
    ".tiff": TiffImagePlugin.TiffImageFile,
}
_MIRRORED = {2: (1, 0), 3: (1, 1), 4: (0, 1), 6: (0, 1), 7: (1, 1), 8: (1, 0)}
"""Whether the stored x and y run backwards, once tags 5 to 8 have exchanged the axes."""


@lru_cache(maxsize=64)
def _read_tag(path: str, modified_ns: int) -> int:
    """`modified_ns` makes the cache notice a changed file."""
    reader = _HEADER_READERS.get(Path(path).suffix.lower())
    # GDAL reads many files that Pillow cannot, and those are not photos.
    with suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        if reader is not None:
            with reader(path) as image:
                # A PNG's own `getexif` would decode the whole image in search of a late header.
                tag = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
                return int(tag) if tag in range(1, 9) else 1
    return 1


class Orientation(NamedTuple):
    """How an image's stored pixels are turned or mirrored for display."""

    tag: int
    """EXIF's value, from 1 to 8. With 1, the image is shown as it is stored."""
    stored_size: tuple[int, int]

    @classmethod
    def of(cls, source: str, stored_size: tuple[int, int]) -> "Orientation":
        """Read the tag of a local image. Any other source has none."""
        is_file = os.path.isfile(source)  # noqa: PTH113 - a URL may be too long for Path.is_file
        return cls(_read_tag(source, Path(source).stat().st_mtime_ns) if is_file else 1, stored_size)

    @property
    def size(self) -> tuple[int, int]:
        """The width and height as shown."""
        return (self.stored_size[1], self.stored_size[0]) if self.tag >= 5 else self.stored_size

    def was_ignored(self, shapes: Shapes) -> bool:
        """Whether shapes in pixels fit the stored image, and not the upright one."""
        if self.tag < 5:
            return False
        reach = shapely.get_coordinates(shapes).max(axis=0, initial=0) - 1
        return bool((reach <= self.stored_size).all() and (reach > self.size).any())

    def to_stored(self, shapes: Shapes) -> Shapes:
        """Move shapes from the image as shown onto its stored pixels."""

        def move(xy: Floats) -> Floats:
            xy = xy[:, ::-1] if self.tag >= 5 else xy
            return np.where(_MIRRORED.get(self.tag, (0, 0)), self.stored_size - xy, xy)

        return shapes if self.tag == 1 else shapely.transform(shapes, move)
