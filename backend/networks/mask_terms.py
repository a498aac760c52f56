"""What the mask head's maps mean, for training and for decoding alike. Needs no torch.

The maps belong to the whole image, and a box picks its own object out of them. Let (u, v) be a pixel's place
in the box, from -1 to 1 between its sides. The logit that the pixel belongs to the box's object is

    m_class + m_1 u + m_2 v + m_3 u^2 + m_4 v^2 + m_5 u v

So a pixel near the left edge of a roof can vote for boxes in whose left it lies, and against the box of the
neighbour that it touches. Nothing is predicted for each object, which is why a few hundred labels suffice.
"""

from typing import Any

from numpy.typing import NDArray

MASK_STRIDE = 2
POSITION_MAPS = 5
"""These come first, and are followed by one map for each class."""
REACH = 1.3
"""The largest u and v. A mask may reach beyond its box, and so corrects a box that is too small."""


def position_terms(u: NDArray[Any], v: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """What each of the `POSITION_MAPS` is multiplied by."""
    return u, v, u * u, v * v, u * v
