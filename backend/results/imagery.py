"""Which imagery a result belongs to. It is known by its pixels, so it may be renamed, copied or moved."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from backend.geo.datasets import borrow, interruptibly, is_local_file, printable, without_secrets
from backend.geo.raster import Raster
from backend.results.record import ImageRecord

WEB_LAYER_KEY = "RS_DETECTOR_IMAGERY"
"""A VRT of pieces that the plugin copied from a layer holds that layer's digest under this metadata key."""
_MAX_DIGESTS = 16
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_WINDOW_PX, _ACROSS = 256, 3
_DECODED_FROM_THE_TOP = (".jpg", ".jpeg", ".png")
"""Reading a window of these costs as much as reading all, and no program edits them in place."""


def describe_imagery(rasters: Sequence[Raster], result: Path) -> tuple[ImageRecord, ...]:
    """The record of these rasters, for the result file at `result`."""
    # Chosen by a hash of the name, so that adding sheets to a large set leaves most of the choice as it was.
    by_hash = sorted(rasters, key=lambda raster: hashlib.sha256(ascii(raster.name).encode()).digest())
    chosen = set(by_hash[:_MAX_DIGESTS])
    return tuple(_describe(raster, result, raster in chosen) for raster in rasters)


def _describe(raster: Raster, result: Path, with_digest: bool) -> ImageRecord:
    if raster.name.lower().endswith(".vrt"):
        with borrow(raster.address, raster.handle) as dataset:
            tags = dataset.tags()
        if WEB_LAYER_KEY in tags:
            return ImageRecord(
                name=tags.get(f"{WEB_LAYER_KEY}_NAME", raster.name), digest=tags[WEB_LAYER_KEY]
            )
    relative = ""
    if is_local_file(raster.address):
        with suppress(ValueError):  # on another drive
            relative = Path(os.path.relpath(raster.address, result.absolute().parent)).as_posix()
    return ImageRecord(
        name=raster.name,
        source=printable(without_secrets(raster.address)),
        relative=printable(relative),
        digest=_digest_if_readable(raster) if with_digest else "",
        bounds=shapely.multipoints(raster.georef.to_map(_CORNERS * raster.georef.size)).bounds,
    )


def _digest_if_readable(raster: Raster) -> str:
    """The job that reads the raster reports any damage, with its place."""
    try:
        return interruptibly(lambda: _digest(raster)) if raster.is_remote else _digest(raster)
    except (RasterioError, CPLE_BaseError):
        return ""


def _digest(raster: Raster) -> str:
    """Of stored values alone, which no overview, statistic or change in how we read them alters."""
    if raster.name.lower().endswith(_DECODED_FROM_THE_TOP) and is_local_file(raster.address):
        with Path(raster.address).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    with borrow(raster.address, raster.handle) as dataset:
        digest = hashlib.sha256(repr([dataset.shape, [f"{v:.9g}" for v in dataset.transform[:6]]]).encode())
        for y, height in _spans(dataset.height):
            for x, width in _spans(dataset.width):
                digest.update(dataset.read(1, window=Window(x, y, width, height)).tobytes())
    return digest.hexdigest()[:32]


def _spans(size: int) -> list[tuple[int, int]]:
    if size <= _ACROSS * _WINDOW_PX:
        return [(0, size)]
    middles = (np.arange(_ACROSS) + 0.5) * size / _ACROSS
    return [(int(middle // _WINDOW_PX * _WINDOW_PX), _WINDOW_PX) for middle in middles]


def is_same_imagery(stored: Sequence[ImageRecord], given: Sequence[ImageRecord]) -> bool:
    """Whether most of the smaller set is in the larger, so that sheets may be added or left out.

    A file that records no imagery fits any.
    """
    old, new = ({image.digest for image in images} - {""} for images in (stored, given))
    if not old or 2 * len(old & new) > min(len(old), len(new)):
        return True
    # A few sheets of a large set may all be among those that have no digest.
    few, many = sorted((stored, given), key=len)
    unsampled = {image.source for image in many if not image.digest}
    sampled = {image.digest for image in many} - {""}
    return all(image.digest in sampled or image.source in unsampled for image in few)


def imagery_name(images: Sequence[ImageRecord]) -> str:
    """For a message."""
    return (images[0].source or images[0].name) + (f" and {len(images) - 1:,} more" if images[1:] else "")


def find_imagery(images: Sequence[ImageRecord], result: Path) -> list[str]:
    """Where the rasters are now, as far as they can be found. Those on a server are not sought."""
    found = (
        next(filter(is_local_file, [str(result.parent / image.relative), image.source]), None)
        if image.relative
        else None
        for image in images
    )
    return [os.path.normpath(path) for path in found if path]
