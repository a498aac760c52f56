"""The named ways to train: optimiser, schedule and augmentation. Needs no torch."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from backend.errors import RSDetectorError


@dataclass(frozen=True)
class Augmentation:
    """Flips and quarter turns are always on. The defaults are YOLOv5's."""

    zoom: tuple[float, float] = (0.5, 1.5)
    hue: float = 0.015
    """In whole turns. Hue and saturation apply only to red, green and blue."""
    saturation: float = 0.7
    brightness: float = 0.4
    stretch: float = 0.0
    """How far black, white and gamma move, as another sensor or another stretch would move them."""
    blur: float = 0.0
    """The share of crops that are made to look as if resampled from coarser imagery."""
    blank: float = 0.0
    """The share of crops that are featureless ground, such as calm water, which labels seldom include."""
    mosaic: float = 0.0
    mixup: float = 0.0


@dataclass(frozen=True)
class Recipe:
    name: str
    optimiser: Literal["adamw", "sgd"]
    rate: float
    decay: Literal["cosine", "linear", "steps"]
    weight_decay: float
    batch: int
    augmentation: Augmentation
    nominal_batch: int | None = None
    """Gradients accumulate until they cover this many crops."""
    epochs: int | None = None
    """The length of a run that is given none. With None it is five minutes."""
    warmup_share: float = 0.05
    backbone_rate: float = 1.0
    """The factor on the rate of a backbone that starts from trained weights."""
    ema_decay: float = 0.9999
    ema_ramp: float = 2000
    ema_until: float = 1.0
    """The share of the run after which the live weights, not their average, are validated and saved."""
    shared_gradient: float = 0.5
    """The factor on the gradient of SASAM's shared MLP, which alone collects that of three levels."""
    level_bias_from: float | None = None
    """If set, SASAM's level biases are frozen for this share of the run, then learn ten times slower."""
    crop_px: int | None = None
    """If set, the side of crops and tiles, with the imagery at its own scale. Else both suit the objects."""
    grid: tuple[int, int] | None = None
    """If set, crops are the tiles of a grid of this side and overlap, not random places."""

    def rate_factor(self, progress: float) -> float:
        """The share of `rate` at `progress`, from 0 to 1, before warm-up is applied."""
        if self.decay == "steps":
            return 0.1 ** ((progress >= 8 / 12) + (progress >= 10 / 12))
        remaining = 1 - progress if self.decay == "linear" else (1 + math.cos(math.pi * progress)) / 2
        return 0.01 + 0.99 * remaining

    def for_epochs(self, epochs: int) -> "Recipe":
        """Keep a publication's warm-up and EMA cut-off in epochs when the run is longer than its own."""
        if self.epochs is None or epochs <= self.epochs:
            return self
        ratio = self.epochs / epochs
        return replace(
            self,
            warmup_share=self.warmup_share * ratio,
            ema_until=1 - (1 - self.ema_until) * ratio,
            level_bias_from=self.level_bias_from and self.level_bias_from * ratio,
        )


FINE_TUNE = Recipe(
    name="fine-tune",
    optimiser="adamw",
    rate=0.003,
    decay="cosine",
    weight_decay=0.02,
    batch=8,
    augmentation=Augmentation(
        zoom=(0.75, 1.33), hue=0.02, saturation=0.4, brightness=0.25, stretch=0.1, blur=0.1, blank=0.02
    ),
    backbone_rate=0.3,
    ema_decay=0.998,
    ema_ramp=0,
)

_SASAM_PAPER = Recipe(
    name="sasam-paper",
    optimiser="sgd",
    rate=0.01,
    decay="linear",
    weight_decay=0.0005,
    batch=16,
    nominal_batch=64,
    augmentation=Augmentation(mosaic=0.5, mixup=0.1),
    epochs=120,
    warmup_share=2 / 120,
    ema_until=110 / 120,
    crop_px=640,
)

DEFAULT_RECIPE = "robust"
"""It measures best in short runs too: see docs/accuracy.md."""

RECIPES = {
    recipe.name: recipe
    for recipe in (
        FINE_TUNE,
        replace(
            FINE_TUNE,
            name="robust",
            weight_decay=0.05,
            augmentation=Augmentation(
                zoom=(0.65, 1.55),
                hue=0.04,
                saturation=0.6,
                brightness=0.3,
                stretch=0.15,
                blur=0.2,
                blank=0.04,
                mosaic=0.4,
            ),
        ),
        _SASAM_PAPER,
        replace(_SASAM_PAPER, name="sasam-paper-late-biases", level_bias_from=3 / 120),
        Recipe(
            name="ma-yolov5-paper",
            optimiser="sgd",
            rate=0.005,
            decay="steps",
            weight_decay=0.0005,
            batch=16,
            nominal_batch=64,
            augmentation=Augmentation(mosaic=1.0),
            epochs=12,
            warmup_share=1 / 12,
            crop_px=608,
            grid=(600, 100),
        ),
    )
}


def find_recipe(name: str) -> Recipe:
    if name not in RECIPES:
        raise RSDetectorError(f"There is no recipe named {name}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[name]
