"""Carrying a result's review and searched area over to the result file of its outlines.

With them, the outlines can be counted and used for training on the same checked areas as the boxes were.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import shapely

from backend.geometry.types import Shapes
from backend.results.record import ACCEPTED, CHECKED, REJECTED, REVIEW, SEARCHED
from backend.results.result_file import is_reviewed, open_result
from backend.results.review import apply_review, read_decisions


@dataclass(frozen=True)
class Reviewed:
    """What a result file holds besides its objects."""

    searched: Shapes
    checked: Shapes
    rejected: list[tuple[shapely.Geometry, str]]
    """The shape and class of each counter-example. A rejected point has no place among outlines."""

    @classmethod
    def read(cls, path: Path) -> Self:
        with open_result(path) as file:
            rows = read_decisions(file)
            rows = rows[(rows.fields["decision"] == REJECTED) & file.kind.has_size]
            rejected = list(zip(rows.shapes, rows.fields["class"], strict=True))
            return cls(file.read(SEARCHED).shapes, file.read(CHECKED).shapes, rejected)

    def copy_to(self, path: Path, accepted: list[tuple[shapely.Geometry, str]]) -> None:
        """Give a result these decisions, unless it has a review of its own."""
        with open_result(path, write=True) as file:
            if is_reviewed(file) or not file.has(REVIEW):
                return
            review, checked = file.table(REVIEW), file.table(CHECKED)
            for decision, objects in ((ACCEPTED, accepted), (REJECTED, self.rejected)):
                for shape, name in objects:
                    review.insert(shape, {"class": name, "decision": decision})
            for shape in self.checked:
                checked.insert(shape, {})
            apply_review(file)
