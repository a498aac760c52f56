"""The named ways to train: optimiser, schedule and augmentation. Needs no torch."""

from dataclasses import dataclass, replace
from typing import Literal

from backend.errors import RSDetectorError

DEFAULT_MINUTES = 5.0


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
    grey: float = 0.0
    """The share of crops that lose their colour."""
    blank: float = 0.0
    """The share of crops that are featureless, like calm water. Labels seldom include such areas."""
    mosaic: float = 0.0
    mixup: float = 0.0


@dataclass(frozen=True)
class Emphasis:
    """What the loss weighs. The defaults are as published. The anchor head heeds only `consistency`."""

    class_gain: float = 0.5
    quality_power: float = 1.0
    """A cell's target score is its quality to this power. Under 1, classes are learned before boxes fit."""
    rarity: float = 0.0
    """An object counts by its class's rarity in the crops, to this power."""
    consistency: float = 0.0
    """The gain on scores that change with a small shift. Above 0, half the crops are seen a second time."""


@dataclass(frozen=True)
class Recipe:
    """An optimiser, a schedule and an augmentation that belong together."""

    name: str
    optimiser: Literal["muon", "sgd"]
    """Muon trains the hidden weight matrices, and leaves the rest to AdamW at `rate`."""
    rate: float
    decay: Literal["late", "linear", "steps"]
    weight_decay: float
    batch: int
    augmentation: Augmentation
    emphasis: Emphasis = Emphasis()
    matrix_rate: float = 0.03
    """Muon's: the share of its norm by which a matrix moves in a step."""
    nominal_batch: int | None = None
    """Gradients accumulate until they cover this many crops."""
    epochs: int | None = None
    """The length of a run that is given none. With None it is `minutes`."""
    minutes: float = DEFAULT_MINUTES
    arch: str | None = None
    backbone: str | None = None
    """With `arch`, the network of a run that names none and has no base model. None is the default one."""
    warmup_share: float = 0.05
    backbone_rate: float = 1.0
    """The factor on the rate of a backbone that starts from trained weights."""
    freezes: bool = False
    """Whether the costly parameters of a trained timm backbone are left as they are."""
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
    """If set, crops are the tiles of a grid of this side and overlap, not at random positions."""

    def rate_factor(self, progress: float) -> float:
        """The share of `rate` at `progress`, from 0 to 1, before warm-up is applied."""
        if self.decay == "steps":
            return 0.1 ** ((progress >= 8 / 12) + (progress >= 10 / 12))
        remaining = 1 - progress if self.decay == "linear" else min((1 - progress) / 0.6, 1)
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
    optimiser="muon",
    rate=0.003,
    decay="late",
    weight_decay=0.05,
    batch=8,
    augmentation=Augmentation(
        zoom=(0.75, 1.33), hue=0.015, saturation=0.3, brightness=0.2, stretch=0.05, blank=0.02, mosaic=0.5
    ),
    emphasis=Emphasis(class_gain=3.0, quality_power=0.5, rarity=0.5),
    backbone_rate=0.15,
    freezes=True,
    ema_decay=0.998,
    ema_ramp=0,
)

_ROBUST = replace(
    FINE_TUNE,
    name="robust",
    augmentation=Augmentation(
        zoom=(0.65, 1.55),
        hue=0.03,
        saturation=0.6,
        brightness=0.3,
        stretch=0.15,
        blur=0.15,
        grey=0.05,
        blank=0.03,
        mosaic=0.5,
    ),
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
"""It is as accurate as `fine-tune` on thousands of labels, and more accurate on a few hundred."""

RECIPES = {
    recipe.name: recipe
    for recipe in (
        FINE_TUNE,
        _ROBUST,
        replace(_ROBUST, name="steady", emphasis=replace(_ROBUST.emphasis, consistency=10.0)),
        replace(
            _ROBUST, name="accurate", minutes=60.0, arch="sasam-quick-wide", backbone="convnext_pico.d1_in1k"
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
    """Return the recipe of this name, or raise `RSDetectorError` with the names that exist."""
    if name not in RECIPES:
        raise RSDetectorError(f"There is no recipe named {name}. Choose one of: {', '.join(RECIPES)}.")
    return RECIPES[name]
