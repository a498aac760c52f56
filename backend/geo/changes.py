"""Noticing that a raster's files have changed since it was opened."""

import os
import urllib.request
from http.client import HTTPException
from urllib.error import HTTPError

Stamp = tuple[object, ...] | None
"""What changes when a file does. None if the file is missing, or a server does not answer."""

_TIMEOUT_S = 10
_unreachable_servers: set[str] = set()
"""So that a server that only GDAL can reach costs one wait, and not one for each of its files."""


def stamp(source: str) -> Stamp:
    """The size and date of a local file or of a file on a web server."""
    url = source.removeprefix("/vsicurl/")
    if url.startswith(("http://", "https://")):
        return _ask_server(url)
    try:
        status = os.stat(source)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _ask_server(url: str) -> Stamp:
    """GDAL would answer from its cache. Servers that need its login or proxy settings are not asked."""
    server = url.split("/")[2]
    if (
        "@" in server
        or server in _unreachable_servers
        or {"GDAL_HTTP_PROXY", "GDAL_HTTPS_PROXY"} & set(os.environ)
    ):
        return None
    try:
        request = urllib.request.Request(url, headers={"Range": "bytes=0-0"})  # a signed URL refuses HEAD
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:  # nosec B310
            return tuple(reply.headers.get(name) for name in ("Content-Range", "ETag", "Last-Modified"))
    except (HTTPError, HTTPException, ValueError):
        return None
    except OSError:
        _unreachable_servers.add(server)
        return None


def is_watched(file: str) -> bool:
    """QGIS adds statistics to .aux.xml files as it pleases, and they are read only at the start."""
    return not file.endswith(".aux.xml")
