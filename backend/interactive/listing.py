"""Opening a folder's rasters once. It may hold thousands, and a panel asks several things about it."""

import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from backend.geo.raster import Raster
from backend.geo.sources import Warn, open_rasters


class _Listing(NamedTuple):
    key: tuple[Any, ...]
    rasters: list[Raster]
    warnings: list[str]


_last: _Listing | None = None
_turn = threading.Lock()


def _contents(folder: str, seen: set[str]) -> list[Any]:
    """The name, size and time of every file in and below a folder."""
    seen.add(os.path.realpath(folder))
    found: list[Any] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                found.append((entry.path, entry.stat().st_size, entry.stat().st_mtime_ns))
            elif not entry.name.startswith(".") and os.path.realpath(entry) not in seen:
                found += _contents(entry.path, seen)
    return found


def listed_rasters(sources: Sequence[str], crs: str | None, warn: Warn) -> list[Raster]:
    """As `open_rasters`. A lone folder's headers are read again only if a file in it has changed."""
    global _last
    try:
        (folder,) = sources
        key = (folder, crs, _contents(folder, set()))
    except (ValueError, OSError):  # If that is a fault, `open_rasters` explains it.
        return open_rasters(sources, crs, None, warn)
    with _turn:
        if _last is None or _last.key != key:
            warnings: list[str] = []
            _last = _Listing(key, open_rasters(sources, crs, None, warnings.append), warnings)
        listing = _last
    for text in listing.warnings:
        warn(text)
    return listing.rasters
