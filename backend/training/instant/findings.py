"""What the instant learner found in a scene while it was fitted."""

from dataclasses import dataclass

import shapely

from backend.geometry.types import Floats, Shapes


@dataclass(frozen=True)
class Findings:
    """What the instant learner found in one scene, in raster pixels. The examples are found again too."""

    area: shapely.Geometry
    """Where it searched: the whole raster, or a sample of the tiles of large imagery. It may be empty."""
    shapes: Shapes
    """The candidates, best first."""
    names: tuple[str, ...]
    scores: Floats
    """From 0.05 to 1. The threshold is 0.5."""
