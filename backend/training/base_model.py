"""Which initial weights a training run uses: a base model's, a pretrained backbone's, or random ones.

Needs no torch, so a dialog can show the answer before training.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.labels.names import UNNAMED, class_indexes
from backend.modelfile.load import Model, load_model
from backend.networks.architecture import Architecture, find_variant
from backend.training.options import INSTANT_RECIPE
from backend.training.recipes import DEFAULT_RECIPE, find_recipe

DEFAULT_ARCHITECTURE = "sasam-quick"
DEFAULT_BACKBONE = "convnext_atto.d2_in1k"
"""The part of its ImageNet weights that the quick architectures keep is bundled, so it never downloads."""


@dataclass(frozen=True)
class InitialWeights:
    """The architecture to train, and where its first weights come from."""

    arch: str
    backbone: str | None
    requested: Model | None = None
    """The model that `--from` names. The new model takes its bands, and is compared with it."""
    base_model: Model | None = None
    """The same model, if its weights are used too, and with them its classes and its scale."""

    @property
    def name(self) -> str:
        """The name of the base model or of the backbone whose weights are used."""
        return self.base_model.card.name if self.base_model else self.backbone or "random weights"

    @property
    def is_trained(self) -> bool:
        """Whether the backbone starts from trained weights."""
        return self.base_model is not None or self.backbone is not None

    def shared_classes(self, classes: Sequence[str]) -> dict[int, int]:
        """Map the index of each of `classes` that the requested model knows to its index in that model."""
        return match_classes(self.requested.card.classes, classes) if self.requested else {}

    def describe(self) -> str:
        """Say in a sentence or two which weights are used, and why if they are not the requested ones."""
        if self.base_model is not None:
            return f"Training starts from the model {self.name}."
        if self.backbone is None:
            return "Training starts from random weights, which takes hours. --backbone is far quicker."
        text = f"Training starts from the general-purpose backbone {self.backbone}."
        if self.requested is None:
            return text
        card = self.requested.card
        reason = (
            "it comes from the instant learner, and has no network to fine-tune"
            if _is_instant(self.requested)
            else f"it is specialised in the class {', '.join(card.classes)} and learns others less well"
        )
        return f"{text} The weights of {card.name} are not used, because {reason}."

    def as_json(self) -> dict[str, Any]:
        """Return the `base_model` of the `result` event."""
        return {
            "requested": self.requested and self.requested.card.name,
            "used": self.name,
            "uses_requested": self.base_model is not None,
            "text": self.describe(),
        }


def choose_initial_weights(
    requested: str | Path | None,
    classes: Sequence[str],
    arch: str | None = None,
    backbone: str | None = None,
    recipe: str = DEFAULT_RECIPE,
) -> InitialWeights:
    """Decide which weights a run with these options will really start from.

    Args:
        requested: The name or file that `--from` gives, if any.
        classes: The class names of the labels.
        arch: The value of `--arch`.
        backbone: The value of `--backbone`.
        recipe: The value of `--recipe`, which may have a network of its own.

    Raises:
        RSDetectorError: If the requested model is missing, cannot be fine-tuned or has another backbone.
    """
    preset = find_recipe(recipe)
    if requested is None:
        arch = arch or preset.arch or DEFAULT_ARCHITECTURE
        usual = DEFAULT_BACKBONE if find_variant(arch).is_quick else None
        return InitialWeights(arch, backbone or preset.backbone or usual)
    model = load_model(requested)
    if _is_instant(model):
        return replace(choose_initial_weights(None, classes, arch, backbone, recipe), requested=model)
    stored = Architecture.from_json(model.card.architecture, str(model.path))
    if backbone not in (None, stored.backbone):
        raise RSDetectorError(
            f"{requested} is built on {stored.backbone or 'its own backbone'}, not on {backbone}. "
            "Give either --from or --backbone."
        )
    # A specialised model has narrowed ImageNet's features to its own objects, and learns others less well.
    knows_a_class = (class_indexes(classes, (*model.card.classes, UNNAMED)) >= 0).any()
    if knows_a_class or arch is not None or not model.card.specialised:
        return InitialWeights(arch or stored.name, stored.backbone, model, model)
    return InitialWeights(preset.arch or stored.name, preset.backbone or stored.backbone, model)


def _is_instant(model: Model) -> bool:
    return model.card.training.get("recipe") == INSTANT_RECIPE


def match_classes(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Map the index of each new class to the index of the old class of the same name.

    If both models have one class, the new class starts from the old one's weights, whatever their names.
    """
    if len(old) == len(new) == 1:
        return {0: 0}
    return {index: int(found) for index, found in enumerate(class_indexes(new, old)) if found >= 0}
