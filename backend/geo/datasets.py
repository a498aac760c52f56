"""Open GDAL datasets: a bounded pool of them, under settings that keep memory flat and failures loud."""

import atexit
import glob
import os
import re
import shutil
import tempfile
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

BLOCK_CACHE_BYTES = 16 * 2**20
_MAX_OPEN = 32
_GDAL_LISTS = 1000
_POLL_S = 0.2

Result = TypeVar("Result")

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
_opening = threading.Lock()
"""Python's warning filters are shared by all threads."""
_idle: list[tuple[Hashable, DatasetReader]] = []
"""The most recently used comes last."""


def is_remote(source: str) -> bool:
    """Whether reading this source waits for a server."""
    return "://" in source or bool(re.search(r"/vsi(curl|s3|gs|az|adls|oss|swift|(web)?hdfs)", source))


def is_local_file(source: str) -> bool:
    """Or a folder. Unlike `Path.exists`, this does not fail on a URL that is too long to be a file name."""
    return os.path.exists(source)  # noqa: PTH110


def printable(name: str) -> str:
    """A file name with a replacement mark for each byte that is not UTF-8."""
    return re.sub(r"[\ud800-\udfff]", "\ufffd", name)


def gdal_address(path: str) -> str:
    """The full path of a local file. GDAL takes only UTF-8, so any other name is reached through links."""
    full = Path(path).absolute()
    if printable(str(full)) == str(full):
        return str(full)
    links = Path(tempfile.mkdtemp(dir=_links_folder()))
    if printable(full.name) == full.name:
        (links / "folder").symlink_to(full.parent)
        return str(links / "folder" / full.name)
    for sibling in full.parent.glob(f"{glob.escape(full.stem)}*"):  # a world file, overviews and the like
        with suppress(FileExistsError):
            (links / printable(sibling.name)).symlink_to(sibling)
    return str(links / printable(full.name))


@cache
def _links_folder() -> str:
    folder = tempfile.mkdtemp(prefix="rs-detector-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def interruptibly(work: Callable[[], Result]) -> Result:
    """Do work that waits for a server. GDAL ignores Ctrl-C, so the main thread hands the work to another.

    That thread is kept, and with it GDAL's connections, unless it is left behind in a stalled request.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    jobs, future = _helper(os.getpid()), Future[Result]()
    jobs.put((work, future))
    try:
        while not wait([future], _POLL_S).done:  # on Windows, an endless wait ignores Ctrl-C too
            pass
    except BaseException:
        _helper.cache_clear()
        raise
    return future.result()


@cache
def _helper(_process: int) -> SimpleQueue[tuple[Callable[[], Any], Future[Any]]]:
    jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()

    def serve() -> None:
        while True:
            work, future = jobs.get()
            try:
                future.set_result(work())
            except Exception as error:  # raised again in the main thread
                future.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()  # the exit would wait for an executor's thread
    return jobs


def without_secrets(text: str) -> str:
    """Strip passwords and signed queries from every URL in a text."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(://[^\s?]*|/vsicurl)\?[^\s'\"]*", r"\1", text)


def gdal_reason(error: BaseException) -> str:
    """GDAL's first complaint, which rasterio chains behind a general one."""
    while error.__cause__ is not None:
        error = error.__cause__
    return without_secrets(str(error)).strip().rstrip(".")


@lru_cache(maxsize=64)
def _is_crowded(folder: Path) -> bool:
    """GDAL lists a file's folder at each opening, and throws away a list as long as this one's."""
    try:
        with os.scandir(folder) as entries:
            return next(islice(entries, _GDAL_LISTS, None), None) is not None
    except (OSError, ValueError):
        return False


@contextmanager
def borrow(source: str, owner: Hashable, overview: int | None = None) -> Iterator[DatasetReader]:
    """Use a dataset, or one of its overviews. Threads that read at once get a handle each.

    Handles are not shared between `owner`s or processes, so a file that was rewritten is opened afresh.
    """
    key = (os.getpid(), source, owner, overview)
    settings = {name: value for name, value in _SETTINGS.items() if name not in os.environ}
    if is_remote(source) or _is_crowded(Path(source).parent):
        settings["GDAL_DISABLE_READDIR_ON_OPEN"] = "TRUE"
    with rasterio.Env(**settings):
        with _lock:
            idle = [n for n, (idle_key, _) in enumerate(_idle) if idle_key == key]
            dataset = _idle.pop(idle[-1])[1] if idle else None
        if dataset is None:
            with _opening, warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
                dataset = rasterio.open(source, **({} if overview is None else {"overview_level": overview}))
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
