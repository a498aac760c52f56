"""The networks that can be chosen by name, and the record from which one is rebuilt. Needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, Self

from backend.errors import RSDetectorError
from backend.geometry.types import GeometryName

STRIDES = (8, 16, 32)
"""Of the pyramid levels P3, P4 and P5. An input's sides are multiples of the last."""

Upsampling = Literal["pixel-shuffle", "bilinear", "nearest"]
Anchors = tuple[tuple[float, float], ...]

DOTA_ANCHORS: Anchors = (
    *((11, 12), (21, 21), (30, 44)),
    *((47, 32), (51, 75), (96, 56)),
    *((106, 120), (176, 209), (356, 365)),
)
"""Width and height in pixels, three to a level, as published with MA-YOLOv5."""

_ARFCA_DILATIONS = (1, 2, 3)


@dataclass(frozen=True)
class SasamVariant:
    """A network with C2PSA-SASAM's anchor-free head. The defaults are the published network."""

    attention: Literal["sasam", "bypass", "c2psa", "none"] = "sasam"
    shares_mlp: bool = True
    upsampling: Upsampling = "pixel-shuffle"
    widths: tuple[int, int, int] = (64, 128, 256)
    shared_width: int = 128
    box_width: int = 64
    is_quick: bool = False
    """A base network with little to learn: a cut backbone, a top-down neck, and one head for all levels."""
    dilations: tuple[int, ...] = ()
    """One for each branch of MA-YOLOv5's ARFCA, which follows `attention`. With none it is left out."""
    swin: bool = False
    """Whether MA-YOLOv5's Swin blocks come before the head."""

    def supports(self, geometry: GeometryName) -> bool:
        """Whether the network can be trained for this geometry. The anchor-free head has them all."""
        return True


@dataclass(frozen=True)
class YoloVariant:
    """A member of the MA-YOLOv5 family. `dilations` has one entry for each ARFCA branch."""

    depth: float
    width: float
    dilations: tuple[int, ...] = _ARFCA_DILATIONS
    swin: bool = True
    is_quick: ClassVar[bool] = False

    def supports(self, geometry: GeometryName) -> bool:
        """Whether the network can be trained for this geometry. Anchors are horizontal boxes."""
        return geometry == "box"

    @property
    def widths(self) -> tuple[int, int, int]:
        """The number of channels of P3, P4 and P5."""
        return round(256 * self.width), round(512 * self.width), round(1024 * self.width)

    def repeats(self, count: int) -> int:
        """Scale a number of blocks by the depth."""
        return max(round(count * self.depth), 1)


def _yolo_variants(size: str, full: YoloVariant) -> dict[str, YoloVariant]:
    return {
        f"ma-yolov5-{size}": full,
        f"ma-yolov5-{size}-k1": replace(full, dilations=(2,)),
        f"ma-yolov5-{size}-k2": replace(full, dilations=(1, 2)),
        f"ma-yolov5-{size}-k4": replace(full, dilations=(1, 2, 3, 4)),
        f"yolov5-{size}": replace(full, dilations=(), swin=False),
        f"yolov5-{size}-arfca": replace(full, swin=False),
        f"yolov5-{size}-swin": replace(full, dilations=()),
    }


_LITE = SasamVariant(widths=(64, 96, 128), shared_width=48, box_width=32)
_QUICK = SasamVariant(widths=(64, 64, 64), shared_width=32, box_width=32, is_quick=True)

VARIANTS: dict[str, SasamVariant | YoloVariant] = {
    "sasam": SasamVariant(),
    "sasam-host": SasamVariant(attention="none"),
    "sasam-baseline": SasamVariant(attention="c2psa"),
    "sasam-bypass": SasamVariant(attention="bypass"),
    "sasam-independent": SasamVariant(shares_mlp=False),
    "sasam-bilinear": SasamVariant(upsampling="bilinear"),
    "sasam-nearest": SasamVariant(upsampling="nearest"),
    "sasam-lite": _LITE,
    "sasam-lite-host": replace(_LITE, attention="none"),
    "sasam-quick": _QUICK,
    "sasam-quick-host": replace(_QUICK, attention="none"),
    "sasam-quick-arfca": replace(_QUICK, dilations=_ARFCA_DILATIONS),
    "sasam-quick-wide": replace(_QUICK, widths=(96, 96, 96), shared_width=48, box_width=48),
    "arfca-quick": replace(_QUICK, attention="none", dilations=_ARFCA_DILATIONS),
    "arfca-quick-swin": replace(_QUICK, attention="none", dilations=_ARFCA_DILATIONS, swin=True),
    "sasam-tiny": SasamVariant(widths=(24, 24, 32), shared_width=16, box_width=16),
    **_yolo_variants("n", YoloVariant(depth=0.33, width=0.25)),
    **_yolo_variants("s", YoloVariant(depth=0.33, width=0.5)),
    **_yolo_variants("l", YoloVariant(depth=1.0, width=1.0)),
}


def find_variant(name: str) -> SasamVariant | YoloVariant:
    """Return the variant of this name, or raise `RSDetectorError` with the names that exist."""
    if name not in VARIANTS:
        raise RSDetectorError(f"There is no architecture named {name}. Choose one of: {', '.join(VARIANTS)}.")
    return VARIANTS[name]


@dataclass(frozen=True)
class Architecture:
    """All that fixes a network's shape. A model card stores it."""

    name: str
    classes: int
    bands: tuple[str, ...] = ("red", "green", "blue")
    geometry: GeometryName = "box"
    backbone: str | None = None
    """A timm name, or None for the publication's own backbone."""
    anchors: Anchors | None = None
    """For MA-YOLOv5. None stands for the published ones."""

    def __post_init__(self) -> None:
        if not self.variant.supports(self.geometry):
            raise RSDetectorError(
                f"{self.name} finds horizontal boxes only, and the geometry is {self.geometry}. "
                "Use --geometry box, or arfca-quick, which has the same attention for every geometry."
            )

    @property
    def variant(self) -> SasamVariant | YoloVariant:
        """The description of the network that `name` stands for."""
        return find_variant(self.name)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON types, for a card's `architecture`."""
        anchors = self.anchors and [list(anchor) for anchor in self.anchors]
        return {**asdict(self), "bands": list(self.bands), "anchors": anchors}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any] | None, source: str) -> Self:
        """Read a card's `architecture`. `source` names the model in the message."""
        if fields is None:
            raise RSDetectorError(
                f"{source} was not trained by RS Detector, so torch cannot load it. It can detect on the "
                "CPU; to train, start from a bundled model or one of your own."
            )
        try:
            anchors, backbone = fields["anchors"], fields["backbone"]
            return cls(
                name=fields["name"],
                classes=int(fields["classes"]),
                bands=tuple(map(str, fields["bands"])),
                geometry=fields["geometry"],
                backbone=None if backbone is None else str(backbone),
                anchors=None if anchors is None else tuple((float(w), float(h)) for w, h in anchors),
            )
        except (KeyError, TypeError, ValueError):
            raise RSDetectorError(
                f"The architecture in the card of {source} is damaged. Get a fresh copy of the model."
            ) from None
