"""A whole detector, wired from its architecture: backbone, neck, attention, head."""

from collections import OrderedDict

from torch import Tensor, nn

from backend.networks.anchor_head import AnchorHead
from backend.networks.architecture import DOTA_ANCHORS, STRIDES, Architecture, SasamVariant, YoloVariant
from backend.networks.arfca import Arfca
from backend.networks.backbones import CutBackbone, TimmBackbone, c2f_backbone, csp_backbone
from backend.networks.blocks import PerLevel
from backend.networks.dense_head import DenseHead
from backend.networks.dense_layers import BranchedHead, SharedHead
from backend.networks.mask_head import MaskHead
from backend.networks.necks import C2fNeck, CspNeck, TopDownNeck
from backend.networks.pointwise import use_pointwise
from backend.networks.psa import baseline_stage
from backend.networks.sasam import C2psaSasam, SasamBypass
from backend.networks.swin import SwinStage


def _attention(variant: SasamVariant | YoloVariant) -> nn.Sequential:
    """Each stage has a name of its own, so that variants which share it can share its weights."""
    stages: OrderedDict[str, nn.Module] = OrderedDict()
    if isinstance(variant, SasamVariant):
        if variant.attention == "sasam":
            stages["c2psa_sasam"] = C2psaSasam(variant)
        elif variant.attention != "none":
            stages["c2psa"] = baseline_stage(variant.widths)
            if variant.attention == "bypass":
                stages["bypass"] = SasamBypass(variant)
    if variant.dilations:
        stages["arfca"] = PerLevel(Arfca(width, variant.dilations) for width in variant.widths)
    if variant.swin:
        stages["swin"] = PerLevel(SwinStage(width) for width in variant.widths)
    return nn.Sequential(stages)


class Network(nn.Module):
    """Weights are random, but for a timm backbone's when `pretrained`, which may download them."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        variant, bands, classes = architecture.variant, architecture.bands, architecture.classes
        self.backbone: nn.Module
        self.neck: nn.Module
        self.head: DenseHead | AnchorHead

        if architecture.backbone:
            kind = CutBackbone if variant.is_quick else TimmBackbone
            self.backbone = kind(architecture.backbone, bands, variant.widths, pretrained)
        elif isinstance(variant, SasamVariant):
            self.backbone = c2f_backbone(len(bands), variant)
        else:
            self.backbone = csp_backbone(len(bands), variant)
        if isinstance(variant, SasamVariant):
            self.neck = TopDownNeck(variant.widths[0]) if variant.is_quick else C2fNeck(variant)
        else:
            self.neck = CspNeck(variant)
        self.attention = _attention(variant)
        if isinstance(variant, SasamVariant):
            head = SharedHead if variant.is_quick else BranchedHead
            self.head = head(variant, classes, architecture.geometry == "oriented")
        else:
            self.head = AnchorHead(variant.widths, classes, architecture.anchors or DOTA_ANCHORS)
        has_masks = architecture.geometry == "outline"
        self.mask_head = MaskHead(len(bands), variant.widths[0], classes) if has_masks else None
        use_pointwise(self)

    def forward(self, images: Tensor) -> list[Tensor]:
        """Images (batch, bands, H, W) from 0 to 1 to three raw maps, and any mask maps as a fourth."""
        levels = self.attention(self.neck(self.backbone(images)))
        maps = self.head(levels)
        return maps if self.mask_head is None else [*maps, self.mask_head(images, levels[0])]

    def decode(self, maps: list[Tensor]) -> list[Tensor]:
        """The outputs of a model file, in float32: the table of candidates, and any mask maps."""
        return [self.head.decode(maps), *(masks.float() for masks in maps[len(STRIDES) :])]

    def weights(self) -> dict[str, Tensor]:
        """The live tensors of `state_dict`, less batch norm's step counters, which nothing reads."""
        return {name: tensor for name, tensor in self.state_dict().items() if tensor.is_floating_point()}
