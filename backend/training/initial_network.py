"""Builds the network with its initial weights."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from safetensors.torch import load_file

from backend.modelfile.card import RGB
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.backbones import TimmBackbone
from backend.networks.network import Network
from backend.training.base_model import (
    DEFAULT_BACKBONE,
    InitialWeights,
)
from backend.training.instant.backbone import BUNDLED_BACKBONE
from backend.training.transfer import transfer_weights


def build_network(
    initial: InitialWeights, architecture: Architecture, classes: Sequence[str], seed: int
) -> tuple[Network, str]:
    """Return the network to train, and a few sentences on where its weights came from.

    Args:
        initial: The source of the weights.
        architecture: The new network's architecture.
        classes: The new network's class names.
        seed: Sets the weights that `initial` does not give.
    """
    torch.manual_seed(seed)
    network = Network(architecture)
    size = sum(parameter.numel() for parameter in network.parameters())
    text = f"{initial.describe()} The network is {architecture.name}, with {size / 1e6:.1f}M parameters."
    if (model := initial.base_model) is not None:
        stored = Architecture.from_json(model.card.architecture, str(model.path))
        shared = initial.shared_classes(classes)
        share = transfer_weights(load_network(model.path, stored), network, shared)
        known = f", and already knows {', '.join(classes[index] for index in shared)}" if shared else ""
        text += f" The base model gives {share:.0%} of them{known}."
    elif initial.backbone is not None:
        transfer_weights(_pretrained(network), network, {}, "backbone.features.")
    return network, text


def credit_for(initial: InitialWeights, network: Network) -> str:
    """Return the credit that a model owes to its initial weights, for its card."""
    if initial.base_model is not None:
        card = initial.base_model.card
        return f"Started from {card.name}. {card.credit}".strip() if card.credit else ""
    if not isinstance(network.backbone, TimmBackbone):
        return ""
    data = ", trained on ImageNet" if "in1k" in initial.name or "in21k" in initial.name else ""
    return f"Backbone: {initial.name} from timm ({network.backbone.licence or 'licence not stated'}){data}."


def _pretrained(network: Network) -> Network:
    """A network for red, green and blue with the pretrained backbone. It may be `network` itself."""
    architecture = replace(network.architecture, bands=RGB)
    if architecture.backbone != DEFAULT_BACKBONE or not architecture.variant.is_quick:
        return Network(architecture, pretrained=True)
    if architecture != network.architecture:
        network = Network(architecture)
    network.get_submodule("backbone.features").load_state_dict(load_file(BUNDLED_BACKBONE))
    return network
