"""Choosing among merged objects: by class, by size, and the best class of each object."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.seams import Held
from backend.geometry.types import Bools
from backend.modelfile.card import Card

_SAME_OBJECT_IOU = 0.6


@dataclass(frozen=True)
class Selection:
    """`classes` are indexes into the card's. Sizes are those of an object's longer side, in metres."""

    classes: tuple[int, ...] | None = None
    min_size: float | None = None
    max_size: float | None = None
    best_class: bool = False

    @classmethod
    def of(
        cls,
        card: Card,
        classes: Sequence[str] | None = None,
        min_size: float | None = None,
        max_size: float | None = None,
        best_class: bool = False,
    ) -> Self:
        """Check the options against a model. Class names may be in any case.

        Raises:
            RSDetectorError: The model has no such class, or the sizes do not make sense.
        """
        for flag, size in (("--min-size", min_size), ("--max-size", max_size)):
            if size is not None and not 0 <= size < math.inf:
                raise RSDetectorError(f"{flag} {size} is not a size. Give metres, from 0 up.")
            if size is not None and not card.kind.has_size:
                raise RSDetectorError(f"{card.name} finds points, which have no size. Leave out {flag}.")
        if max_size is not None and max_size <= (min_size or 0):
            raise RSDetectorError(
                f"No object can meet --max-size {max_size:g}. Make it larger than --min-size."
            )
        indexes = None if not classes else tuple(_class_index(card, name) for name in classes)
        return cls(indexes, min_size, max_size, best_class)

    @property
    def limits_size(self) -> bool:
        return self.min_size is not None or self.max_size is not None

    def keeps(self, objects: Objects, view: View, card: Card) -> Bools:
        """Which objects, in `view_px`, are of a wanted class and size."""
        kept = np.ones(len(objects), bool) if self.classes is None else np.isin(objects.classes, self.classes)
        if self.limits_size and len(objects):
            georef, scale = view.surface.georef, view.scale
            length = card.kind.sizes(objects, lambda a, b: georef.measure(a / scale, b / scale))["length_m"]
            kept &= (length >= (self.min_size or 0)) & (length <= (self.max_size or math.inf))
        return kept


def _class_index(card: Card, name: str) -> int:
    if name in card.classes:
        return card.classes.index(name)
    for index, known in enumerate(card.classes):
        if known.casefold() == name.strip().casefold():
            return index
    raise RSDetectorError(
        f"{card.name} has no class {name!r}. Choose --classes from: {', '.join(card.classes)}."
    )


class BestClasses:
    """Of objects that lie on one another, keeps only the one with the best score, whatever their classes.

    Each batch waits for the next, since the two classes of an object on a seam may come one batch apart.
    """

    def __init__(self, card: Card) -> None:
        self._card, self._waiting, self._frontier = card, Objects.empty(), -math.inf

    def held(self) -> Held:
        return self._waiting, np.array([self._frontier])

    def add(self, batch: Objects, frontier: float) -> tuple[Objects, float]:
        """Take a batch and give one, each as `SeamMerger.add` returns it."""
        card, both = self._card, Objects.concatenate([self._waiting, batch])
        rows = np.arange(len(both))
        alike = replace(both, classes=np.zeros_like(both.classes), extras={"row": rows})
        kept = np.zeros(len(both), bool)
        if len(both):
            iou = max(_SAME_OBJECT_IOU, card.suppression_iou)
            kept[card.kind.suppress(alike, iou, card.spacing_px).extras["row"]] = True
        is_last = frontier == math.inf
        waits = (rows >= len(self._waiting)) & (not is_last)
        released = both[kept & ~waits], frontier if is_last else self._frontier
        self._waiting, self._frontier = both[kept & waits], frontier
        return released
