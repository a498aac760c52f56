"""Where training starts: a model file, a pretrained timm backbone, or a published network from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import nn

from backend.errors import RSDetectorError
from backend.modelfile.card import RGB, Card
from backend.modelfile.load import Model, load_model
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.backbones import TimmBackbone, check_backbone
from backend.networks.network import Network
from backend.training.options import TrainOptions
from backend.training.transfer import match_classes, transfer_weights

DEFAULT_START = "tree-crowns"
DEFAULT_ARCHITECTURE = "sasam-lite"


@dataclass(frozen=True)
class Start:
    arch: str
    backbone: str | None
    model: Model | None = None
    """The file that gives the weights."""
    is_parent: bool = False
    """Whether the user named that file. Only then does it pass on its bands, scale and classes."""

    @classmethod
    def of(cls, options: TrainOptions) -> Self:
        if options.backbone is not None:
            check_backbone(options.backbone)
        if options.start is None and (options.arch or options.backbone):
            return cls(options.arch or DEFAULT_ARCHITECTURE, options.backbone)
        model = load_model(options.start or DEFAULT_START)
        stored = Architecture.from_json(model.card.architecture, str(model.path))
        if options.backbone not in (None, stored.backbone):
            raise RSDetectorError(
                f"{options.start} is built on {stored.backbone or 'its own backbone'}, not on "
                f"{options.backbone}. Give either --from or --backbone."
            )
        return cls(options.arch or stored.name, stored.backbone, model, options.start is not None)

    @property
    def parent(self) -> Card | None:
        return self.model.card if self.model and self.is_parent else None

    @property
    def is_trained(self) -> bool:
        return self.model is not None or self.backbone is not None

    def continued_classes(self, classes: Sequence[str]) -> dict[int, int]:
        """The parent's index for each of `classes` that it knows."""
        return match_classes(self.parent.classes, classes) if self.parent else {}

    def build(self, architecture: Architecture, classes: Sequence[str], seed: int) -> tuple[Network, str]:
        """The network with its starting weights, and a sentence on where they came from."""
        torch.manual_seed(seed)
        network = Network(architecture)
        size = f"{architecture.name} ({_count(network) / 1e6:.1f}M parameters)"
        if self.model is not None:
            stored = Architecture.from_json(self.model.card.architecture, str(self.model.path))
            continued = self.continued_classes(classes)
            share = transfer_weights(load_network(self.model.path, stored), network, continued)
            text = f"Training {size} from {self.model.card.name}, which gives {share:.0%} of the weights"
            known = f" and already knows {', '.join(classes[i] for i in continued)}" if continued else ""
            return network, f"{text}{known}."
        if self.backbone is not None:
            pretrained = Network(replace(architecture, bands=RGB), pretrained=True)
            transfer_weights(pretrained, network, {}, prefix="backbone.features.")
            return network, f"Training {size} on the pretrained backbone {self.backbone}."
        return network, f"Training {size} from random weights, which takes hours. --backbone is far quicker."

    def credit(self, network: Network) -> str:
        """What a model owes to the weights that it started from."""
        if self.model is not None:
            card = self.model.card
            return f"Started from {card.name}. {card.credit}".strip() if card.credit else ""
        if isinstance(network.backbone, TimmBackbone):
            data = (
                ", trained on ImageNet"
                if "in1k" in f"{self.backbone}" or "in21k" in f"{self.backbone}"
                else ""
            )
            licence = network.backbone.licence or "licence not stated"
            return f"Backbone: {self.backbone} from timm ({licence}){data}."
        return ""


def _count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
