"""What the pipeline needs of anything that runs a network."""

from typing import Protocol

from backend.geometry.types import Pixels
from backend.modelfile.masks import Tiles


class Engine(Protocol):
    """A network that is ready to run on one device."""

    batch_size: int
    """The most tiles that one call should be given."""
    label: str
    """The device and runtime, for people."""

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        """Tiles (B, H, W, bands) in; each one's output, in the model's layout, out.

        Candidates that score under `min_score` may be left out. Several threads may call at once.
        """
