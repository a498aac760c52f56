"""Checks a model for false positives on empty areas, when its labelled area was inferred.

An inferred area is where the objects are, so it may hold no water, roofs or fields. The rest of the raster
has no labels to score against. But people label where objects are plentiful, so a model that finds objects
much more densely on the rest is probably detecting background. So is one that finds any in blank tiles.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.inference.detector import Detector
from backend.labels.scene import Scene
from backend.training.data.colour import featureless_image

SURVEY_TILES = 8
BLANK_TILES = 4
_MAX_DENSITY_RATIO = 1.5
_MIN_SUSPECT_OBJECTS = 5


@dataclass(frozen=True)
class EmptyAreaCheck:
    """What a model finds where there should be little or nothing."""

    found: int
    """Objects found on the sample of the unlabelled area."""
    expected: float
    """How many that sample would hold if it were as crowded as the labelled area."""
    on_blank: int
    """Objects found on featureless tiles."""

    @property
    def has_failed(self) -> bool:
        """Whether the model seems to detect background."""
        return self.on_blank > 0 or self.found > max(_MAX_DENSITY_RATIO * self.expected, _MIN_SUSPECT_OBJECTS)

    def describe(self) -> str:
        """Give the counts in a sentence, and the remedy if the check failed."""
        text = f"Check for false positives: the model finds {self.on_blank:,} objects on featureless tiles"
        if self.expected:
            text += (
                f", and {self.found:,} on a sample of the unlabelled area, where an area as crowded as the "
                f"labelled part would hold {self.expected:,.0f}"
            )
        if self.has_failed:
            return f"{text}. It seems to detect background. Add an empty area to --area and train again."
        return f"{text}."


def check_empty_areas(
    detector: Detector, threshold: float, scenes: Sequence[tuple[Scene, View]]
) -> EmptyAreaCheck:
    """Run a model on blank tiles, and on a sample of tiles outside the labelled area.

    Args:
        detector: The model.
        threshold: The score from which a detection counts.
        scenes: Each scene, as it was before a validation area was set aside, with the model's view of it.
    """
    rng, side, bands = np.random.default_rng(0), detector.card.tile_px[0], len(detector.card.bands)
    blanks = [featureless_image(bands, side, side, rng).permute(1, 2, 0).numpy() for _ in range(BLANK_TILES)]
    on_blank = sum(len(detector([(tile * 255).astype(np.uint8)], threshold)[0]) for tile in blanks)

    labelled_px = sum(scene.labelled_area.area * np.prod(view.scale) for scene, view in scenes)
    density = sum(int(scene.inside().sum()) for scene, _ in scenes) / labelled_px
    corners = [
        (scene, view, x, y)
        for scene, view in scenes
        for x in range(0, view.width, side * (view.width // (64 * side) + 1))
        for y in range(0, view.height, side * (view.height // (64 * side) + 1))
    ]
    found, surveyed_px, tiles = 0, 0.0, 0
    for index in rng.permutation(len(corners))[: 4 * SURVEY_TILES]:
        scene, view, x, y = corners[index]
        labelled = shapely.transform(scene.labelled_area, lambda xy, view=view: xy * view.scale)
        rest = shapely.difference(
            shapely.box(x, y, min(x + side, view.width), min(y + side, view.height)), labelled
        )
        patch = view.read(x, y, side, side)
        if tiles < SURVEY_TILES and rest.area > 0 and patch.valid.any():
            objects: Objects = detector([patch.pixels], threshold)[0].shifted(x, y)
            found += int(shapely.intersects_xy(rest, objects.centres).sum())
            surveyed_px += min(rest.area, int(patch.valid.sum()))
            tiles += 1
    return EmptyAreaCheck(found, float(density * surveyed_px), on_blank)
