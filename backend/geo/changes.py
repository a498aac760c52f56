"""Noticing that a raster's files have changed since it was opened."""

import os
import urllib.request
from http.client import HTTPException

Stamp = tuple[object, ...] | None
"""What changes when a file does. None if the file is missing, or a server does not answer."""

_TIMEOUT_S = 10


def stamp(source: str) -> Stamp:
    """The size and date of a local file or of a file on a web server."""
    url = source.removeprefix("/vsicurl/")
    try:
        if not url.startswith(("http://", "https://")):
            status = os.stat(source)  # noqa: PTH116 (a long URL is no valid Path)
            return status.st_size, status.st_mtime_ns
        # A signed address is valid for GET alone. GDAL would answer from its cache.
        request = urllib.request.Request(url, headers={"Range": "bytes=0-0"})
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:  # nosec B310
            return tuple(reply.headers.get(name) for name in ("Content-Range", "ETag", "Last-Modified"))
    except (OSError, ValueError, HTTPException):
        return None


def is_watched(file: str) -> bool:
    """QGIS adds statistics to .aux.xml files as it pleases, and they are read only at the start."""
    return not file.endswith(".aux.xml")
