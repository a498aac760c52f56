"""Backbones: images from 0 to 1 in, the maps at strides 8, 16 and 32 out."""

import logging
from typing import Any

import timm
import torch
from timm.models.convnext import ConvNeXtStage
from torch import Tensor, nn

from backend.errors import RSDetectorError
from backend.networks.architecture import STRIDES, SasamVariant, YoloVariant
from backend.networks.blocks import SPPF, C2f, ConvNorm, PerLevel, bottleneck_c3

_RGB = ("red", "green", "blue")

PINNED_REVISIONS = {
    "convnext_atto.d2_in1k": "435c0a8d02d5b872e90c8cde36887465982cb399",
    "convnext_pico.d1_in1k": "0d879cb0cfd9b851a13f007d3ed170dd049f1476",
    "mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}
"""The weights that the project's figures were measured with."""

_KEPT_BLOCKS = (1, 2, 4)
"""Of each stage of a ConvNeXt, for `CutBackbone`."""
_LARGE_KERNEL_PX = 7


class StagedBackbone(nn.Module):
    """A stem to stride 4, then three stages that each halve the resolution."""

    def __init__(self, stem: nn.Module, stages: list[nn.Sequential]) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)

    def forward(self, images: Tensor) -> list[Tensor]:
        x, levels = self.stem(images), []
        for stage in self.stages:
            x = stage(x)
            levels.append(x)
        return levels


def c2f_backbone(bands: int, variant: SasamVariant) -> StagedBackbone:
    """The backbone of C2PSA-SASAM, in the shape of YOLOv8n."""
    w3, w4, w5 = variant.widths
    return StagedBackbone(
        nn.Sequential(ConvNorm(bands, 16, 3, 2), ConvNorm(16, 32, 3, 2), C2f(32, 32, 1, True)),
        [
            nn.Sequential(ConvNorm(32, w3, 3, 2), C2f(w3, w3, 2, True)),
            nn.Sequential(ConvNorm(w3, w4, 3, 2), C2f(w4, w4, 2, True)),
            nn.Sequential(ConvNorm(w4, w5, 3, 2), C2f(w5, w5, 1, True), SPPF(w5)),
        ],
    )


def csp_backbone(bands: int, variant: YoloVariant) -> StagedBackbone:
    """CSPDarknet, as in YOLOv5 v6."""
    w3, w4, w5 = variant.widths
    w1, w2, n = w3 // 4, w3 // 2, variant.repeats
    return StagedBackbone(
        nn.Sequential(ConvNorm(bands, w1, 6, 2), ConvNorm(w1, w2, 3, 2), bottleneck_c3(w2, w2, n(3), True)),
        [
            nn.Sequential(ConvNorm(w2, w3, 3, 2), bottleneck_c3(w3, w3, n(6), True)),
            nn.Sequential(ConvNorm(w3, w4, 3, 2), bottleneck_c3(w4, w4, n(9), True)),
            nn.Sequential(ConvNorm(w4, w5, 3, 2), bottleneck_c3(w5, w5, n(3), True), SPPF(w5)),
        ],
    )


def check_backbone(name: str) -> None:
    """Accept only names in timm's registry: others, such as `hf-hub:...`, download when they are built."""
    if ":" in name or not timm.is_model(name):
        raise RSDetectorError(
            f"timm has no backbone named {name}. Try one of: {', '.join(PINNED_REVISIONS)}."
        )


def _create_features(name: str, bands: int, strides: tuple[int, ...], pretrained: bool) -> Any:
    check_backbone(name)
    revision = PINNED_REVISIONS.get(name)
    # timm logs the classifier's weights, which a backbone has no use for, as unexpected.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        probe: Any = timm.create_model(name, features_only=True)
        indices = [probe.feature_info.reduction().index(stride) for stride in strides]
    except (RuntimeError, ValueError, TypeError, AssertionError):
        raise RSDetectorError(
            f"The timm backbone {name} is unknown, or gives no maps at strides 8, 16 and 32. "
            f"Try one of: {', '.join(PINNED_REVISIONS)}."
        ) from None
    try:
        return timm.create_model(
            name,
            pretrained=pretrained,
            pretrained_cfg_overlay={"hf_hub_id": f"timm/{name}@{revision}"} if revision else None,
            features_only=True,
            out_indices=indices,
            in_chans=bands,
        )
    except Exception as error:  # The hub's clients raise errors with no common root.
        if not pretrained:
            raise
        raise RSDetectorError(
            f"Cannot get the pretrained weights of {name} ({type(error).__name__}). Check the network "
            "and the proxy, or leave out --recipe, --arch and --backbone: the default needs no download."
        ) from error


class TimmBackbone(nn.Module):
    """A timm network with its own input normalisation, and its maps projected to the neck's widths."""

    mean: Tensor
    inverse_std: Tensor
    strides: tuple[int, ...] = STRIDES

    def __init__(
        self, name: str, bands: tuple[str, ...], widths: tuple[int, int, int], pretrained: bool
    ) -> None:
        super().__init__()
        self.features = _create_features(name, len(bands), self.strides, pretrained)
        self.project = self._projection(self.features.feature_info.channels(), widths)
        config = self.features.pretrained_cfg
        self.licence = str(config.get("license") or "")
        self.register_buffer("mean", _per_band(config["mean"], bands), persistent=False)
        self.register_buffer("inverse_std", 1 / _per_band(config["std"], bands), persistent=False)

    def _projection(self, channels: list[int], widths: tuple[int, int, int]) -> nn.Module:
        return PerLevel(
            nn.Identity() if have == want else ConvNorm(have, want)
            for have, want in zip(channels, widths, strict=True)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.project(self.features((images - self.mean) * self.inverse_std))

    def costly_parameters(self) -> list[nn.Parameter]:
        """Those whose gradients cost most: all up to stride 4, and large depthwise filters."""
        reached = [info["module"] for info in self.features.feature_info.info if info["reduction"] <= 4]
        # timm flattens the first level of its modules' names.
        ends = (f"{reached[-1]}.", f"{reached[-1].replace('.', '_', 1)}.") if reached else ()
        names, parameters = zip(*self.features.named_parameters(), strict=True)
        early = max((i + 1 for i, name in enumerate(names) if name.startswith(ends)), default=0)
        wide = [
            parameter
            for module in self.features.modules()
            if isinstance(module, nn.Conv2d)
            and module.groups > 1
            and module.kernel_size[0] >= _LARGE_KERNEL_PX
            for parameter in module.parameters()
        ]
        return [*parameters[:early], *wide]


class CutBackbone(TimmBackbone):
    """Ends at stride 16, and leaves out a ConvNeXt's later blocks. A few fresh layers give P5.

    What is cut is most of a classifier's weights, and measured no better on objects seen from above.
    """

    strides = STRIDES[:2]

    def _projection(self, channels: list[int], widths: tuple[int, int, int]) -> nn.Module:
        stages = [module for module in self.features.children() if isinstance(module, ConvNeXtStage)]
        for stage, count in zip(stages, _KEPT_BLOCKS, strict=False):
            stage.blocks = stage.blocks[:count]
        return _ThirdLevel(channels, widths)


class _ThirdLevel(nn.Module):
    def __init__(self, channels: list[int], widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.down = nn.Sequential(ConvNorm(channels[1], 96), ConvNorm(96, 128, 3, 2), ConvNorm(128, 128, 3))
        self.narrow = PerLevel(
            ConvNorm(have, want, linear=True) for have, want in zip([*channels, 128], widths, strict=True)
        )

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return self.narrow([*levels, self.down(levels[1])])


def _per_band(rgb: tuple[float, ...], bands: tuple[str, ...]) -> Tensor:
    by_role = dict(zip(_RGB, rgb, strict=False))
    return torch.tensor([by_role.get(band, sum(rgb) / len(rgb)) for band in bands]).view(1, -1, 1, 1)
