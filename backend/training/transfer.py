"""Copies one network's weights into another, when classes, bands, geometry or attention differ."""

from collections.abc import Sequence

import torch
from torch import Tensor

from backend.networks.network import Network


def _remap_bands(weight: Tensor, old: Sequence[str], new: Sequence[str]) -> Tensor:
    """The first convolution for other bands, such that a grey image gives the response that it gave before.

    Bands that stay keep their filters, and those that come take over, in order, from those that go. Filters
    left over are shared among all bands; bands left over start at zero.
    """
    gone = (index for index, band in enumerate(old) if band not in new)
    remapped = weight.new_zeros(len(weight), len(new), *weight.shape[2:])
    for index, band in enumerate(new):
        origin = old.index(band) if band in old else next(gone, None)
        if origin is not None:
            remapped[:, index] = weight[:, origin]
    return remapped + (weight.sum(1, keepdim=True) - remapped.sum(1, keepdim=True)) / len(new)


@torch.no_grad()
def transfer_weights(source: Network, target: Network, classes: dict[int, int], prefix: str = "") -> float:
    """Copy every weight that fits from `source` into `target`.

    Attention that the source lacks starts with closed gates, so that adding it changes nothing at first.

    Args:
        source: The trained network.
        target: The network to fill.
        classes: The source's index for each class index of the target. Other classes keep fresh weights.
        prefix: Only the weights whose names start with this are copied.

    Returns:
        The share of the target's weights that were filled.
    """
    old, new = source.weights(), target.weights()
    old_rows, new_rows = source.head.class_rows(), target.head.class_rows()
    stem = next(name for name, tensor in new.items() if tensor.ndim == 4)
    filled = 0
    for name, tensor in new.items():
        given = old.get(name) if name.startswith(prefix) else None
        rows = new_rows.get(name.removeprefix("head."))
        if given is not None and name == stem and source.architecture.bands != target.architecture.bands:
            given = _remap_bands(given, source.architecture.bands, target.architecture.bands)
        if given is not None and rows is not None and given.shape[1:] == tensor.shape[1:]:
            given = _remap_rows(given, old_rows[name.removeprefix("head.")], tensor.clone(), rows, classes)
        if given is not None and given.shape == tensor.shape:
            tensor.copy_(given)
            filled += tensor.numel()
        elif name.startswith("attention.") and name.endswith(".gamma"):
            tensor.zero_()
    return filled / sum(tensor.numel() for tensor in new.values())


def _remap_rows(
    old: Tensor, old_rows: Tensor, new: Tensor, new_rows: Tensor, classes: dict[int, int]
) -> Tensor:
    """An output layer with the rows that belong to no class, and those of the continued classes, copied."""
    old_shared = ~torch.isin(torch.arange(len(old)), old_rows.flatten())
    new[~torch.isin(torch.arange(len(new)), new_rows.flatten())] = old[old_shared]
    for new_index, old_index in classes.items():
        new[new_rows[:, new_index]] = old[old_rows[:, old_index]]
    return new
