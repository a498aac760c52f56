"""Rebuild the bundled models from the openly licensed data: python -m scripts.make_models [NAME...]

Each stage starts from an earlier one, and runs a fixed number of steps from a fixed seed. `scripts.bundled`
has the data that they train on.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from backend.console import reporting, run
from backend.errors import RSDetectorError
from backend.labels.scene import LabelSet
from backend.modelfile.locations import BUNDLED_FOLDER
from backend.training.instant.backbone import BUNDLED_BACKBONE
from backend.training.job import train
from backend.training.options import TrainOptions
from backend.training.process_settings import keep_freed_memory
from scripts.bundled.backbone import imagenet_backbone, store_backbone
from scripts.bundled.mixtures import HELD_OUT_CITY, crown_mixture, urban_tree_mixture
from scripts.bundled.open_data import DATA, WORK
from scripts.bundled.pictures import PIXEL_M

_LICENCE = "CC BY 4.0; the backbone's starting weights are Apache-2.0"
_CREDIT = (
    "Trees labelled by Ventura et al. 2024 (CC BY 4.0) on NAIP imagery. Crowns labelled by Weinstein et al. "
    "(DeepForest, MIT) on imagery from NEON. Imagery of Banepa from HOT and OpenAerialMap (CC BY 4.0), and "
    "of farmland from NAIP, gathered by Luke Borkowski."
)
_CROWNS_TEXT: dict[str, Any] = {
    "zoom": round(0.1 / PIXEL_M, 4),
    "box_voting": False,  # It takes up to a tenth more time in dense forest, where boxes are rough anyway.
    "description": (
        "Boxes around tree crowns, in RGB imagery of about 5 to 30 cm a pixel. Trained on pine, oak, "
        "conifer and broadleaf woodland at six NEON sites in the USA (OSBS, SJER, SOAP, YELL, HARV and "
        "TEAK), and on trees in towns."
    ),
    "credit": "Some of its training boxes are model-labelled, and some are on pasted crowns.",
    "licence": _LICENCE,
    "specialised": True,
    "known_failures": (
        "It is poor on wide, leafless oaks, and misses or joins crowns that touch, so it counts too few in "
        "dense stands. It takes some shrubs for trees, and splits some large crowns. It has seen no "
        "orchards, and palms only in coarse imagery. Fine-tune it on your own imagery before you count "
        "with it."
    ),
}
_URBAN_TEXT: dict[str, Any] = {
    "zoom": 1.5,
    "description": (
        "A point on each tree in a town, in RGB imagery of about 0.6 m a pixel. Trained on NAIP imagery "
        "of Southern California in 2020."
    ),
    "licence": _LICENCE,
    "specialised": True,
    "known_failures": (
        "It has seen one region in one year, and little forest and no leaf-off imagery. It counts too few "
        "at 1.2 m a pixel or coarser, and cannot separate trees that stand under 5 m apart. Its scores are "
        "low, and are no probabilities."
    ),
}

MODELS: dict[str, tuple[Callable[[], LabelSet], TrainOptions]] = {
    "towns": (
        partial(urban_tree_mixture, HELD_OUT_CITY),
        TrainOptions(resolution_m=0.4, steps=1400, card_text={"credit": _CREDIT}),
    ),
    "urban-trees": (
        urban_tree_mixture,
        TrainOptions(start=WORK / "towns.onnx", resolution_m=0.4, steps=900, card_text=_URBAN_TEXT),
    ),
    "base": (crown_mixture, TrainOptions(start=WORK / "towns.onnx", resolution_m=PIXEL_M, steps=1000)),
    "taught": (
        partial(crown_mixture, "base"),
        TrainOptions(start=WORK / "base.onnx", steps=2600, recipe="steady"),
    ),
    "tree-crowns": (
        partial(crown_mixture, "taught"),
        TrainOptions(start=WORK / "taught.onnx", steps=2400, recipe="steady", card_text=_CROWNS_TEXT),
    ),
}
_STAGES = ("towns", "base", "taught")
"""These stay in `WORK`. The first has never seen one of the cities, and each other labels for the next."""


def make_models(
    names: Annotated[list[str] | None, Argument(help="Default: all, in order.")] = None,
    to: Annotated[Path, Option(help="The folder for the models.")] = BUNDLED_FOLDER,
    steps: Annotated[int | None, Option(help="A shorter or longer run than the shipped one.")] = None,
) -> None:
    """Rebuild the bundled models."""
    with reporting(events=False) as reporter:
        if not DATA.is_dir():
            raise RSDetectorError(f"There is no data at {DATA}. Set RS_DETECTOR_DATA to the data folder.")
        if unknown := set(names or ()) - set(MODELS):
            raise RSDetectorError(
                f"There is no bundled model {min(unknown)}. Choose from: {', '.join(MODELS)}."
            )
        keep_freed_memory()
        if not names:
            store_backbone(imagenet_backbone(), BUNDLED_BACKBONE)
        for name in (name for name in MODELS if name in (names or MODELS)):
            read_labels, options = MODELS[name]
            # A run that is cancelled writes its best model so far, which must not pass for the bundled one.
            built = WORK / f"{name}.onnx"
            options = replace(options, out=built, steps=steps or options.steps, half=True, overwrite=True)
            train(options, reporter, labelset=read_labels())
            if name not in _STAGES:
                to.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(built, to / built.name)


if __name__ == "__main__":
    run(make_models)
