"""Open GDAL datasets: a bounded pool of them, under settings that keep memory flat and failures loud."""

import os
import re
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

BLOCK_CACHE_BYTES = 16 * 2**20
_MAX_OPEN = 32

# An environment variable of the same name takes the place of each of these.
_SETTINGS = {
    "GDAL_CACHEMAX": BLOCK_CACHE_BYTES,
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_MAX_RETRY": "3",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    # Otherwise libjpeg paints a damaged block grey and carries on.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
}

_lock = threading.Lock()
_idle: list[tuple[Hashable, DatasetReader]] = []
"""The most recently used comes last."""


def is_remote(source: str) -> bool:
    return "://" in source or source.startswith("/vsi")


def is_local_file(source: str) -> bool:
    """Or a folder. Unlike `Path.exists`, this does not fail on a URL that is too long to be a file name."""
    return os.path.exists(source)  # noqa: PTH110


def without_secrets(text: str) -> str:
    """Strip passwords and signed queries from every URL in a text."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*|/vsicurl)\?[^\s'\"]*", r"\1", text)


def gdal_reason(error: BaseException) -> str:
    """GDAL's first complaint, which rasterio chains behind a general one."""
    while error.__cause__ is not None:
        error = error.__cause__
    return without_secrets(str(error)).strip().rstrip(".")


@contextmanager
def borrow(source: str, owner: Hashable, overview: int | None = None) -> Iterator[DatasetReader]:
    """Use a dataset, or one of its overviews. Threads that read at once get a handle each.

    Handles are not shared between `owner`s or processes, so a file that was rewritten is opened afresh.
    """
    key = (os.getpid(), source, owner, overview)
    settings = {name: value for name, value in _SETTINGS.items() if name not in os.environ}
    if is_remote(source):
        settings["GDAL_DISABLE_READDIR_ON_OPEN"] = "TRUE"
    with rasterio.Env(**settings):
        with _lock:
            if places := [place for place, (idle_key, _) in enumerate(_idle) if idle_key == key]:
                dataset = _idle.pop(places[-1])[1]
            else:
                with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                    options = {} if overview is None else {"overview_level": overview}
                    dataset = rasterio.open(source, **options)
        try:
            yield dataset
        finally:
            with _lock:
                _idle.append((key, dataset))
                if len(_idle) > _MAX_OPEN:
                    _idle.pop(0)[1].close()


def close_all() -> None:
    """Release every file that is not being read. A later read opens it again."""
    with _lock:
        while _idle:
            _idle.pop()[1].close()
