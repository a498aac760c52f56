"""What a training job is asked to do, and the checks that need neither the labels nor torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.files import check_writable
from backend.geo.checks import check_scale_options
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.types import GeometryName
from backend.labels.options import LabelOptions
from backend.networks.architecture import find_variant
from backend.scoring.output_files import check_report_path
from backend.training.recipes import DEFAULT_RECIPE, RECIPES, find_recipe

INSTANT_RECIPE = "instant"
"""The recipe that fits a head on frozen features. It trains no network, so it is not among `RECIPES`."""
RECIPE_NAMES = (*RECIPES, INSTANT_RECIPE)
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class TrainOptions:
    """The options of `python -m backend.train`, which docs/training.md describes, and two for scripts."""

    out: Path | None = None
    images: Sequence[str | Path] = ()
    labels: Sequence[str | Path] = ()
    areas: Sequence[str | Path] = ()
    class_field: str | None = None
    data: Path | None = None
    val: Path | None = None
    crs: str | None = None
    start: str | Path | None = None
    """`--from`."""
    arch: str | None = None
    backbone: str | None = None
    geometry: GeometryName | None = None
    bands: tuple[int, ...] | None = None
    resolution_m: float | None = None
    minutes: float | None = None
    epochs: int | None = None
    steps: int | None = None
    recipe: str = DEFAULT_RECIPE
    seed: int = 0
    device: str = "auto"
    name: str | None = None
    report: Path | None = None
    resume: bool = False
    overwrite: bool = False

    half: bool = False
    """Store the weights as float16, which halves the file."""
    card_text: Mapping[str, Any] = field(default_factory=dict)
    """The card's `description`, `credit`, `licence` and `known_failures`."""
    examples: Sequence[str | Path] = ()
    pixel_size: float | None = None

    @property
    def is_instant(self) -> bool:
        """Whether the instant learner is asked for, and not a network."""
        return self.recipe == INSTANT_RECIPE

    @property
    def label_options(self) -> LabelOptions:
        """Where the labels or the examples are."""
        return replace(LabelOptions.of(self), labels=self.examples or self.labels)

    @property
    def model_path(self) -> Path:
        """The model file to write."""
        if self.out is None:
            raise RSDetectorError("No model file is named. Give one, as in --out my-model.onnx.")
        return Path(self.out)

    @property
    def report_path(self) -> Path:
        """The report to write."""
        return Path(self.report) if self.report else self.model_path.with_suffix(".html")

    @property
    def state_path(self) -> Path:
        """Holds what `resume` needs, for as long as the run is unfinished."""
        return self.model_path.with_suffix(".resume")

    @property
    def time_budget_s(self) -> float | None:
        """None for a run that is sized in steps or epochs."""
        if self.minutes is not None:
            return 60 * self.minutes
        recipe = find_recipe(self.recipe)
        return None if self.steps or self.epochs or recipe.epochs else 60 * recipe.minutes


def check_options(options: TrainOptions) -> None:
    """Refuse what cannot work. Changes nothing on disk."""
    check_scale_options(options.resolution_m, options.pixel_size)
    lengths = {"--minutes": options.minutes, "--epochs": options.epochs, "--steps": options.steps}
    given = [flag for flag, value in lengths.items() if value is not None]
    if len(given) > 1:
        raise RSDetectorError(f"{' and '.join(given)} each set the length of training. Give only one.")
    for flag, value in lengths.items():
        if value is not None and not 0 < value < math.inf:
            raise RSDetectorError(f"{flag} {value:g} is not a positive number. Give one above 0.")
    if not 0 <= options.seed <= MAX_SEED:
        raise RSDetectorError(f"--seed {options.seed} is out of range. Give one from 0 to {MAX_SEED}.")
    if options.is_instant:
        _check_instant(options, given)
    elif options.recipe not in RECIPES:
        raise RSDetectorError(
            f"There is no recipe named {options.recipe}. Choose one of: {', '.join(RECIPE_NAMES)}."
        )
    if options.arch is not None:
        find_variant(options.arch)
    model, report = options.model_path, options.report_path
    for flag, path, suffixes in (("--out", model, (".onnx",)), ("--report", report, (".html", ".htm"))):
        check_writable(path)
        if path.suffix.lower() not in suffixes:
            raise RSDetectorError(f"{flag} {path} must end in {suffixes[0]}. Choose another name.")


def _check_instant(options: TrainOptions, lengths: Sequence[str]) -> None:
    if options.geometry is not None and GEOMETRIES[options.geometry].has_outline:
        raise RSDetectorError(
            "--recipe instant finds boxes or points, and only a network learns outlines. Leave out the "
            "recipe to train one, or find boxes and outline them afterwards."
        )
    others = {"--arch": options.arch, "--backbone": options.backbone, "--resume": options.resume}
    if flags := [*lengths, *(flag for flag, value in others.items() if value)]:
        raise RSDetectorError(
            f"{flags[0]} is for training a network, which --recipe instant does not do. "
            "Leave out one of them."
        )


def check_existing_files(options: TrainOptions) -> None:
    """Refuse outputs that exist and may not be replaced. Call this while the model file is locked."""
    model, report = options.model_path, options.report_path
    if options.resume:
        if not options.state_path.is_file():
            raise RSDetectorError(
                f"There is no unfinished run for {model}: {options.state_path.name} does not exist. "
                "Leave out --resume."
            )
    elif not options.overwrite:
        if options.state_path.exists():
            raise RSDetectorError(
                f"{options.state_path} holds an unfinished run. Continue it with --resume, start afresh with "
                "--overwrite, or choose another --out."
            )
        if model.exists():
            raise RSDetectorError(
                f"{model} already exists. Choose another --out, or replace it with --overwrite."
            )
        if options.report is None and report.exists():
            raise RSDetectorError(
                f"{report} already exists, and the report would replace it. Name another with --report, "
                "or allow that with --overwrite."
            )
    check_report_path(report)
