"""What the pipeline needs of anything that runs a network."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from backend.geometry.types import Pixels


class Engine(Protocol):
    """A network that is ready to run on one device."""

    batch_size: int
    """The most tiles that one call should be given."""
    label: str
    """The device and runtime, for people."""

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> NDArray[np.float32]:
        """Tiles (B, H, W, bands) in; the output in the model's layout, with its batch axis, out.

        Candidates that score under `min_score` may be left out. Several threads may call at once.
        """
