"""SAM on the imagery of a panel, with a bounded cache of the windows that it has encoded."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cachetools import LRUCache

from backend.errors import RSDetectorError
from backend.geo.datasets import close_all, is_local_file
from backend.geo.surface import open_surfaces
from backend.interactive.result import Image
from backend.outlining import weights
from backend.outlining.encoding import Encoded, Windows
from backend.outlining.picture import Picture
from backend.outlining.sam import Sam
from backend.outlining.windows import Window

_MAX_WINDOWS = 32
"""Each holds about 4 MB."""


class Session:
    """One model and one set of imagery. Requests take turns, and one that the user waits for goes first."""

    def __init__(self) -> None:
        self._turns, self._is_busy, self._waiting = threading.Condition(), False, 0
        self._sam: Sam | None = None
        self._identity: object = None
        self._sources: list[Windows] = []
        self._cache: LRUCache[tuple[Picture, Window], Encoded] = LRUCache(_MAX_WINDOWS)

    @contextmanager
    def turn(self, is_urgent: bool = True) -> Iterator[None]:
        """Have the session to oneself. Work ahead of time takes a turn for each window."""
        with self._turns:
            self._waiting += is_urgent
            self._turns.wait_for(lambda: not self._is_busy and (is_urgent or not self._waiting))
            self._waiting -= is_urgent
            self._is_busy = True
        try:
            yield
        finally:
            with self._turns:
                self._is_busy = False
                self._turns.notify_all()

    def open(
        self, images: Sequence[Image], bands: Sequence[int] | None, folder: Path | None
    ) -> list[Windows]:
        """The windows of each picture in the images. What was encoded stays, unless the files have changed.

        Raises:
            RSDetectorError: The model is missing, or the imagery cannot be read.
        """
        if self._sam is None:
            if (file := weights.find(folder)) is None:
                raise weights.missing()
            self._sam = Sam(file)
        sources = [image.source for image in images if image.source]
        if not images or len(sources) < len(images):
            raise RSDetectorError("Outlining needs imagery in a file. Export the layer as a GeoTIFF.")
        stated = {image.crs for image in images}
        crs = (stated.pop() if len(stated) == 1 else "") or None
        changed = [Path(source).stat().st_mtime_ns for source in sources if is_local_file(source)]
        if (identity := (sources, changed, crs, bands)) != self._identity:
            pictures = [Picture(surface, bands) for surface in open_surfaces(sources, crs)]
            self._cache.clear()
            self._sources = [
                Windows(picture, partial(self._get, self._sam, picture), partial(self._known, picture))
                for picture in pictures
            ]
            self._identity = identity
        return self._sources

    def is_open(self, sources: list[Windows]) -> bool:
        """Whether these are still the session's, as they were in an earlier turn."""
        return sources is self._sources

    def close(self) -> None:
        """Free the model and the cache, and release the rasters."""
        self._sam, self._identity, self._sources = None, None, []
        self._cache.clear()
        close_all()

    def _get(self, sam: Sam, picture: Picture, window: Window) -> Encoded:
        if (picture, window) not in self._cache:
            self._cache[picture, window] = Encoded(sam, picture, window)
        return self._cache[picture, window]

    def _known(self, picture: Picture) -> tuple[Window, ...]:
        return tuple(window for owner, window in self._cache if owner is picture)
