"""The loss of the mask head."""

from torch import Tensor
from torch.nn import functional

from backend.networks.mask_terms import POSITION_MAPS

_GAIN = 8.0


def mask_loss(maps: Tensor, samples: Tensor) -> Tensor:
    """The mean cross-entropy of an object, at the points that `mask_samples.sample_masks` drew."""
    weights, truth, classes, cells, terms = samples.split([1, 1, 1, 1, POSITION_MAPS], 2)
    values = maps.flatten(2).transpose(1, 2).gather(1, cells.long().expand(-1, -1, maps.shape[1])).float()
    logits = (values[..., :POSITION_MAPS] * terms).sum(2, keepdim=True)
    logits = logits + values.gather(2, classes.long() + POSITION_MAPS)
    errors = functional.binary_cross_entropy_with_logits(logits, truth, weights, reduction="sum")
    return _GAIN * errors / weights.sum().clamp(min=1)
