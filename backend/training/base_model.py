"""Where training starts: a model file, a pretrained timm backbone, or a published network from scratch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import nn

from backend.errors import RSDetectorError
from backend.labels.names import UNNAMED, class_key
from backend.modelfile.card import RGB, Card
from backend.modelfile.load import Model, load_model
from backend.modelfile.weights import load_network
from backend.networks.architecture import Architecture
from backend.networks.backbones import TimmBackbone, check_backbone
from backend.networks.network import Network
from backend.training.options import TrainOptions
from backend.training.transfer import match_classes, transfer_weights

DEFAULT_ARCHITECTURE = "sasam-quick"
DEFAULT_BACKBONE = "convnext_atto.d2_in1k"
BUNDLED_BACKBONE = Path(__file__).with_name("convnext_atto.safetensors")
"""The part of its ImageNet weights that the default architecture keeps. The default never downloads."""


@dataclass(frozen=True)
class Start:
    arch: str
    backbone: str | None
    model: Model | None = None
    """The model that the user named. It passes on its bands, and the new one is compared with it."""
    takes_weights: bool = False
    """Whether that model also passes on its weights, and with them its classes and scale."""

    @classmethod
    def of(cls, options: TrainOptions, classes: Sequence[str]) -> Self:
        if options.backbone is not None:
            check_backbone(options.backbone)
        if options.start is None:
            backbone = options.backbone or (None if options.arch else DEFAULT_BACKBONE)
            return cls(options.arch or DEFAULT_ARCHITECTURE, backbone)
        model = load_model(options.start)
        stored = Architecture.from_json(model.card.architecture, str(model.path))
        if options.backbone not in (None, stored.backbone):
            raise RSDetectorError(
                f"{options.start} is built on {stored.backbone or 'its own backbone'}, not on "
                f"{options.backbone}. Give either --from or --backbone."
            )
        # A bundled model has narrowed ImageNet's features to its own objects, and learns others worse.
        known = {class_key(name) for name in (*model.card.classes, UNNAMED)}
        suits = not model.is_bundled or any(class_key(name) in known for name in classes)
        return cls(options.arch or stored.name, stored.backbone, model, suits or options.arch is not None)

    @property
    def parent(self) -> Card | None:
        return self.model.card if self.model else None

    @property
    def donor(self) -> Model | None:
        return self.model if self.takes_weights else None

    @property
    def name(self) -> str:
        return self.donor.card.name if self.donor else self.backbone or "random weights"

    @property
    def is_trained(self) -> bool:
        return self.donor is not None or self.backbone is not None

    def continued_classes(self, classes: Sequence[str]) -> dict[int, int]:
        """The parent's index for each of `classes` that it knows."""
        return match_classes(self.parent.classes, classes) if self.parent else {}

    def build(self, architecture: Architecture, classes: Sequence[str], seed: int) -> tuple[Network, str]:
        """The network with its starting weights, and a sentence on where they came from."""
        torch.manual_seed(seed)
        network = Network(architecture)
        size = f"{architecture.name} ({_count(network) / 1e6:.1f}M parameters)"
        if self.donor is not None:
            stored = Architecture.from_json(self.donor.card.architecture, str(self.donor.path))
            continued = self.continued_classes(classes)
            share = transfer_weights(load_network(self.donor.path, stored), network, continued)
            text = f"Training {size} from {self.name}, which gives {share:.0%} of the weights"
            known = f" and already knows {', '.join(classes[i] for i in continued)}" if continued else ""
            return network, f"{text}{known}."
        if self.backbone is not None:
            transfer_weights(_pretrained(replace(architecture, bands=RGB)), network, {}, "backbone.features.")
            why = f", which learns new classes better than {self.parent.name} does" if self.parent else ""
            return network, f"Training {size} on the pretrained backbone {self.backbone}{why}."
        return network, f"Training {size} from random weights, which takes hours. --backbone is far quicker."

    def credit(self, network: Network) -> str:
        """What a model owes to the weights that it started from."""
        if self.donor is not None:
            card = self.donor.card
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


def _pretrained(architecture: Architecture) -> Network:
    if architecture.backbone != DEFAULT_BACKBONE or not architecture.name.startswith(DEFAULT_ARCHITECTURE):
        return Network(architecture, pretrained=True)
    network = Network(architecture)
    network.get_submodule("backbone.features").load_state_dict(load_file(BUNDLED_BACKBONE))
    return network


def _count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
