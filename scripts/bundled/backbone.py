"""The default backbone as timm has it, and the file in which it is bundled."""

from pathlib import Path

from safetensors.torch import save_file

from backend.networks.architecture import Architecture
from backend.networks.backbones import PINNED_REVISIONS, CutBackbone
from backend.training.base_model import DEFAULT_ARCHITECTURE, DEFAULT_BACKBONE


def imagenet_backbone() -> CutBackbone:
    """The kept part of timm's weights, at their pinned revision."""
    architecture = Architecture(DEFAULT_ARCHITECTURE, 1)
    return CutBackbone(DEFAULT_BACKBONE, architecture.bands, architecture.variant.widths, pretrained=True)


def store_backbone(backbone: CutBackbone, path: Path, training: str = "trained on ImageNet") -> None:
    """As float16. `training` goes into the file's notice."""
    source = f"timm/{DEFAULT_BACKBONE}@{PINNED_REVISIONS[DEFAULT_BACKBONE]}"
    notice = f"A part of {source} by Ross Wightman, {training}, rounded to float16. Apache-2.0."
    weights = {name: t.half().contiguous() for name, t in backbone.features.state_dict().items()}
    save_file(weights, path, {"notice": notice})
