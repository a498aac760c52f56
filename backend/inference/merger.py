"""From the tiles of one view, a row at a time, to its finished objects."""

import hashlib
from collections.abc import Sequence

import numpy as np

from backend.geo.grid import TileGrid
from backend.geometry.kinds import OUTLINE
from backend.geometry.objects import Objects
from backend.geometry.partition import OverlapRemover
from backend.geometry.regularise import REACH, regularise
from backend.geometry.seams import Held, SeamMerger
from backend.inference.selection import BestClasses
from backend.modelfile.card import Card

WOBBLE_PX = 1.5
"""About how far a traced outline strays from a straight side."""


def seam_merger(grid: TileGrid, card: Card) -> SeamMerger:
    """The first step of a `Merger`, alone."""
    return SeamMerger(grid.spans(), grid.overlap_px, card.kind, card.spacing_px)


class Merger:
    """Merges seams, and then applies the threshold and, if asked, keeps each object's best class.

    Outlines are then squared up and rid of overlaps, as far as the model's labels were.
    """

    def __init__(self, grid: TileGrid, card: Card, min_score: float, best_class: bool) -> None:
        self._size, self._card, self._min_score, self._best_class = grid.size, card, min_score, best_class
        self._seams, self._classes = seam_merger(grid, card), BestClasses(card)
        self._overlaps = OverlapRemover()

    def add(self, row: int, tiles: Sequence[tuple[int, Objects]]) -> Objects:
        """Take the next row, as `SeamMerger.add` does, and give the objects that no later row can change."""
        if not tiles and self._is_idle():
            return Objects.empty()
        card = self._card
        objects, frontier = self._seams.add(row, tiles)
        objects = objects[objects.scores >= self._min_score]
        if self._best_class:
            objects, frontier = self._classes.add(objects, frontier)
        if card.kind.has_outline and card.regularise:
            objects = OUTLINE.with_outlines(objects, regularise(OUTLINE.shapes(objects), WOBBLE_PX))
            objects = OUTLINE.clip_to_frame(objects, np.array(self._size))
            frontier -= REACH * WOBBLE_PX
        if card.kind.has_outline and not card.overlapping:
            objects = self._overlaps.add(objects, frontier)
        return objects

    def digest(self) -> str:
        """A digest of all that is held. Two mergers that agree on it give the same objects from here on."""
        digest = hashlib.sha256()
        for objects, facts in () if self._is_idle() else self._held():
            digest.update(objects.to_bytes() + facts.tobytes())
        return digest.hexdigest()

    def _held(self) -> list[Held]:
        return [step.held() for step in (self._seams, self._classes, self._overlaps)]

    def _is_idle(self) -> bool:
        return not any(len(objects) for objects, _ in self._held())
