"""Merging an image in bands of rows of tiles, so that many processes can share the work.

A merger's objects depend only on what it holds from earlier rows, which is little, and is soon forgotten. So
a worker *drafts* a band with a new merger that begins a few rows above it. The draft is used if that merger
entered the band holding just what the true one holds. Otherwise, as where an object spans all of those rows,
the true merger does the band itself. Either way, the objects are those of one merger that took every row.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from backend.geometry.objects import Objects
from backend.inference.merger import Merger
from backend.inference.output import Merged, Output
from backend.inference.pipeline import MemoryStore, TileStore

_USUAL_ROWS, _FEWEST_ROWS = 8, 2
"""Taller bands repeat fewer rows, and lower ones keep more workers busy."""
_FEWEST_TILES = 256


@dataclass(frozen=True)
class Draft:
    """A band as a worker merged it, with its merger's `digest` before the band, and that `merger` after."""

    digest: str
    merged: Merged
    merger: Merger


@dataclass(frozen=True)
class Band:
    """Rows of tiles of the image with the index `image`."""

    image: int
    rows: range
    draft: Draft | None = None

    def tiles(self, output: Output, store: TileStore) -> list[tuple[int, bytes]]:
        """The tiles that a draft needs."""
        columns = output.images[self.image].grid.shape[1]
        return store.between(self._rows_above(output).start * columns, self.rows.stop * columns)

    def drafted(self, output: Output, tiles: list[tuple[int, bytes]]) -> "Band":
        """This band with its draft, which needs nothing of other bands."""
        image, store = output.images[self.image], MemoryStore(tiles)
        merger, shown = image.merger(output.lowest_score), []
        for _ in image.merge(store, merger, self._rows_above(output)):
            pass
        digest = merger.digest()

        def batches() -> Iterator[Merged]:
            for batch in self.batches(output, store, merger):
                if output.has_preview:
                    shown.append(output.detections(batch.objects))
                yield batch

        parts = list(output.parts(batches()))
        merged = Merged(self.image, self.rows.stop / image.grid.shape[0], Objects.concatenate(shown), parts)
        return replace(self, draft=Draft(digest, merged, merger))

    def batches(self, output: Output, store: TileStore, merger: Merger) -> Iterator[Merged]:
        """Give the band's rows to a merger."""
        image = output.images[self.image]
        for objects in image.merge(store, merger, self.rows):
            yield Merged(self.image, min(float(objects.centres[:, 1].max()) / image.view.height, 1), objects)

    def _rows_above(self, output: Output) -> range:
        return range(max(self.rows.start - output.images[self.image].lead_rows, 0), self.rows.start)


def split_into_bands(output: Output, workers: int = 1) -> Iterator[Band]:
    """All the rows of all the images, in order."""
    each = sum(image.grid.shape[0] for image in output.images) // workers
    for n, image in enumerate(output.images):
        rows, columns = image.grid.shape
        height = max(min(each, _USUAL_ROWS), _FEWEST_ROWS, _FEWEST_TILES // columns)
        for top in range(0, rows, height):
            yield Band(n, range(top, min(top + height, rows)))


def merge_bands(output: Output, stores: Sequence[TileStore], bands: Iterable[Band]) -> Iterator[Merged]:
    """The objects of a finished run, given all its bands in order. Any of them may have a draft."""
    for band in bands:
        if band.rows.start == 0:
            merger = output.images[band.image].merger(output.lowest_score)
        if band.draft and band.draft.digest == merger.digest():
            merger = band.draft.merger
            yield band.draft.merged
        else:
            yield from band.batches(output, stores[band.image], merger)
