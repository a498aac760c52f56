"""From the files, folders and URLs that a user names to the rasters that they stand for, each once."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NoReturn

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.band_names import meaning
from backend.geo.datasets import is_local_file, printable
from backend.geo.raster import Raster, open_raster
from backend.geo.warp import OUTLINE, transfer

RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".vrt", ".img", ".bmp", ".webp"}
)
"""What counts as an image in a folder. A file that is named outright may be anything that GDAL reads."""

_OTHER_RASTER_SUFFIXES = frozenset({".ecw", ".sid", ".ntf", ".nitf", ".j2k", ".bil", ".bsq", ".pix", ".heic"})
_SIDE_FOLDER = re.compile(r"(masks?|labels?|previews?|thumb(nail)?s?|quicklooks?|__macosx)", re.IGNORECASE)

Warn = Callable[[str], None]


def open_rasters(
    sources: Sequence[str], crs: str | None, pixel_size: float | None, warn: Warn
) -> list[Raster]:
    """Open files, URLs, and the images in folders and their subfolders. `warn` is told what is left out."""
    unique: dict[str, str] = {}
    nested: set[str] = set()
    left_out: list[str] = []
    for source in sources:
        is_folder = is_local_file(source) and Path(source).is_dir()
        # A folder with no images may itself be a dataset, as an ArcInfo grid is.
        for name in (is_folder and list(_images(Path(source), set(), left_out))) or [source]:
            unique.setdefault(os.path.realpath(name) if is_local_file(name) else name, name)
            if is_folder and Path(name).parent != Path(source):
                nested.add(name)
    rasters = [open_raster(name, crs, pixel_size) for name in unique.values()]
    if any(raster.georef.crs for raster in rasters):
        pictures = {r for r in rasters if r.source in nested and r.georef.crs is None}
        left_out += [f"{raster.source} (no CRS)" for raster in rasters if raster in pictures]
        rasters = [raster for raster in rasters if raster not in pictures]
    if left_out:
        more = f" and {len(left_out) - 3:,} more" if len(left_out) > 3 else ""
        warn(f"Left out {printable(', '.join(left_out[:3]))}{more}. Name them to include them.")
    return _without_vrt_twins(rasters)


def _images(folder: Path, seen: set[Path], left_out: list[str]) -> Iterator[str]:
    seen.add(folder.resolve())
    try:
        entries = sorted((p for p in folder.iterdir() if not p.name.startswith(".")), key=str)
    except OSError as error:
        raise RSDetectorError(
            f"Cannot list the folder {printable(str(folder))}: {error.strerror}. Check its permissions."
        ) from error
    for path in entries:
        if not path.is_dir():
            if path.suffix.lower() in RASTER_SUFFIXES:
                yield str(path)
            elif path.suffix.lower() in _OTHER_RASTER_SUFFIXES:
                left_out.append(str(path))
        elif _SIDE_FOLDER.fullmatch(path.name):
            left_out.append(f"the folder {path}")
        elif path.resolve() not in seen:
            yield from _images(path, seen, left_out)


def _without_vrt_twins(rasters: list[Raster]) -> list[Raster]:
    """Of a VRT and its own sources, keep one side.

    The sources are better where the VRT only lays them side by side, since it lets a collar hide imagery. The
    VRT is better where it stacks bands, adds a CRS or nodata, or has other sources too.
    """
    vrts = [raster for raster in rasters if raster.driver == "VRT"]
    by_file = {os.path.realpath(raster.address): raster for raster in rasters} if vrts else {}
    dropped: set[Raster] = set()
    for vrt in vrts:
        files = {
            os.path.realpath(file) for file in vrt.files if PurePath(file).suffix.lower() in RASTER_SUFFIXES
        }
        inner = [by_file[file] for file in files if by_file.get(file, vrt) is not vrt]
        is_plain = all(
            (r.dtype, r.tags, str(r.nodata), r.georef.crs)
            == (vrt.dtype, vrt.tags, str(vrt.nodata), vrt.georef.crs)
            and r.is_placed == vrt.is_placed
            for r in inner
        )
        if inner and is_plain and len(inner) == len(files) - 1 and not vrt.is_remote:
            dropped.add(vrt)
        else:
            dropped.update(raster for raster in inner if not raster.is_placed or _holds(vrt, raster))
    return [raster for raster in rasters if raster not in dropped] or rasters


def _holds(outer: Raster, inner: Raster) -> bool:
    outline = transfer(OUTLINE * inner.georef.size, inner.georef, outer.georef)
    return bool(((outline > -2) & (outline < np.add(outer.georef.size, 2))).all())


def check_band_files(rasters: Sequence[Raster]) -> None:
    """Refuse one-band files whose names differ only in the name of a band, such as `_red` or `_B04`."""
    seen: dict[object, tuple[str, Raster]] = {}
    for raster in (raster for raster in rasters if raster.is_grey):
        words = re.split(r"[\W_]+", re.sub(r"band[ _-]", "band", PurePath(raster.name).stem.lower()))
        for n, word in enumerate(words):
            if meaning(word) or re.fullmatch(r"b(and)?\d\d?a?", word):
                key = (
                    *words[:n],
                    None,
                    *words[n + 1 :],
                    PurePath(raster.label).parent,
                    raster.georef.transform,
                )
                other_word, other = seen.setdefault(key, (word, raster))
                if other_word != word and other.georef.size == raster.georef.size:
                    refuse_band_files(other, raster)


def refuse_band_files(one: Raster, other: Raster) -> NoReturn:
    """Raise the error for two files that seem to be bands of one image."""
    raise RSDetectorError(
        f"{one.name} and {other.name} have one band each and cover the same place, so they seem to be bands "
        "of one image. Stack the bands in the order red, green, blue, and detect on the stack: in QGIS use "
        'Raster > Miscellaneous > Build Virtual Raster with "Place each input file into a separate band", or '
        "run gdalbuildvrt -separate. If they are separate images, give --overlapping separate."
    )
