"""Rebuild the bundled models from the openly licensed data: python -m scripts.make_models [NAME...]

Each stage starts from an earlier one, and runs a fixed number of steps from a fixed seed. The data folder is
RS_DETECTOR_DATA, and the plots in the DeepForest wheel are downloaded. The demo plot is never read.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import Image
from rasterio.features import shapes
from safetensors.torch import save_file
from scipy.ndimage import binary_opening
from typer import Argument, Option

from backend.console import reporting, run
from backend.errors import RSDetectorError
from backend.labels.check import check_labels
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import LabelSet, Scene
from backend.labels.split import split_scenes
from backend.modelfile.locations import BUNDLED_FOLDER
from backend.networks.architecture import Architecture
from backend.networks.backbones import PINNED_REVISIONS
from backend.networks.network import Network
from backend.training.base_model import DEFAULT_ARCHITECTURE, DEFAULT_BACKBONE
from backend.training.instant.backbone import BUNDLED_BACKBONE
from backend.training.job import train
from backend.training.options import TrainOptions
from scripts.deepforest_data import fetch

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data"))
WORK = ROOT / "build" / "models"

_WHEEL_PLOTS = {
    # These have 0.1 m pixels but no georeferencing. The corners, as EPSG code, x and y, are approximate.
    "2019_YELL_2_528000_4978000_image_crop2": (32612, 528_000, 4_979_000),
    "2019_YELL_2_541000_4977000_image_crop": (32612, 541_000, 4_978_000),
    "SOAP_061": (32611, 298_000, 4_101_000),
}
_HELD_OUT_PLOTS = (
    "OSBS_037",
    "SJER_008",
    "SJER_025",
    "SJER_046",
    "SJER_051",
    "SJER_054",
    "SJER_057",
    "SJER_063",
)
_PARTLY_LABELLED = ("HARV", "TEAK")
"""At these sites foliage is used for training only where it is under a box."""
_FOLIAGE_CELL_PX = 4
_PARTLY_HELD_OUT = "2019_YELL_2_541000_4977000_image_crop"
_REPEATS = {"OSBS_022": 4, "OSBS_036": 4, "SOAP_061": 3}
"""Sites with few plots are shown more often, so that the two large sites do not drown them."""
_CLEAR_OF_TREES_PX = 20
"""12 m in NAIP imagery."""
_ROOF_REPEATS = {"towns": 40, "woodland": 3}
"""Empty scenes are sampled by their area, and the roofs are small beside the scenes that they join."""
_TOWN_SPACING = 25
"""Only every so many urban tiles give empty areas, or it would outweigh the woodland's own."""


def _gather_crown_plots() -> Path:
    """One folder of all the plots."""
    folder, wheel = WORK / "crown-plots", fetch(ROOT / "build" / "deepforest")
    folder.mkdir(parents=True, exist_ok=True)
    for site in ("OSBS", "SJER", *_PARTLY_LABELLED):
        for file in (DATA / "tree_crowns").glob(f"{site}_*"):
            if file.stem != "OSBS_029":
                shutil.copyfile(file, folder / file.name)
    for name, (epsg, x, y) in _WHEEL_PLOTS.items():
        planes = np.asarray(Image.open(wheel / f"{name}.png").convert("RGB")).transpose(2, 0, 1)
        grid = {"crs": f"EPSG:{epsg}", "transform": Affine(0.1, 0, x, 0, -0.1, y)}
        shape = {"count": 3, "height": planes.shape[1], "width": planes.shape[2], "dtype": "uint8"}
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", tiled=True, **grid, **shape) as raster:
            raster.write(planes)
        shutil.copyfile(wheel / f"{name}.xml", folder / f"{name}.xml")
    return folder


def roofs() -> tuple[Scene, Scene]:
    """Roofs as an area with no trees: most of the town to learn from, and a quarter to check on."""
    buildings = DATA / "buildings"
    (town,) = load_pairs([buildings / "tiles"], [buildings / "buildings.geojson"], infer_area=False).scenes
    empty = town.select(np.zeros(len(town.shapes), bool)).within(
        shapely.union_all(shapely.buffer(town.shapes, -4))
    )
    last_quarter = shapely.box(0, 0.75 * town.surface.height, town.surface.width, town.surface.height)
    return empty.within(town.frame - last_quarter), empty.within(last_quarter)


def _without_foliage(plot: Scene) -> shapely.Geometry:
    """Sand, rock and shadow, by their lack of green.

    If only the boxes of a site are used, the model sees none of its sand and takes that for trees.
    """
    picture = Image.open(plot.surface.rasters[0].files[0]).convert("RGB").reduce(_FOLIAGE_CELL_PX)
    red, green, blue = np.asarray(picture, float).transpose(2, 0, 1)
    bare = binary_opening(2 * green < red + blue + 4, np.ones((3, 3)))
    outlines = shapes(bare.astype(np.uint8), bare, transform=Affine.scale(_FOLIAGE_CELL_PX))
    return shapely.union_all([shapely.geometry.shape(outline) for outline, _ in outlines])


def crown_labels(with_bare_soil: bool = False) -> LabelSet:
    """The NEON crowns, with some plots set aside for validation."""
    training, held = [], []
    for plot in load_data(_gather_crown_plots()).scenes:
        scene, name = replace(plot, names=("tree",) * len(plot.names)), Path(plot.name).stem
        if name in _HELD_OUT_PLOTS:
            held.append(scene)
        elif name == _PARTLY_HELD_OUT:
            west = shapely.box(0, 0, 0.45 * scene.surface.width, scene.surface.height)
            held.append(scene.within(west))
            training.append(scene.within(scene.frame - west))
        elif name.startswith(_PARTLY_LABELLED):
            bare = [_without_foliage(scene)] if with_bare_soil else []
            training.append(scene.within(shapely.union_all([*scene.shapes, *bare])))
        else:
            training += [scene] * _REPEATS.get(name, 1)
    return LabelSet(tuple(training), ("tree",), "box", tuple(held))


def treeless(town: Scene) -> Scene:
    """The bare soil, roads and roofs of an urban tile: all that is far from its trees and from its edge."""
    near = shapely.buffer(shapely.union_all([*town.shapes, town.frame.exterior]), _CLEAR_OF_TREES_PX)
    return town.select(np.zeros(len(town.shapes), bool)).within(town.frame - near)


def crown_and_empty_labels() -> LabelSet:
    """The crowns, with bare soil, roofs and streets as empty areas."""
    crowns = crown_labels(with_bare_soil=True)
    towns = load_data(DATA / "urban_trees" / "train").scenes[::_TOWN_SPACING]
    empty = [*[roofs()[0]] * _ROOF_REPEATS["woodland"], *map(treeless, towns)]
    return replace(crowns, scenes=(*crowns.scenes, *empty))


def urban_tree_labels() -> LabelSet:
    """The trainer holds out a part of `train`, which leaves `val` untouched for the reported figures."""
    labelset = load_data(DATA / "urban_trees" / "train")
    scenes = tuple(replace(scene, names=("tree",) * len(scene.names)) for scene in labelset.scenes)
    return replace(labelset, scenes=scenes, classes=("tree",))


def urban_tree_and_roof_labels() -> LabelSet:
    """The urban trees, with roofs as empty areas."""
    labelset = urban_tree_labels()
    split = split_scenes(labelset.scenes)
    return replace(
        labelset, scenes=(*split.train, *[roofs()[0]] * _ROOF_REPEATS["towns"]), validation=split.validation
    )


_LICENCE = "CC BY 4.0; the backbone's starting weights are Apache-2.0"
_ROOFS_CREDIT = (
    "Roofs, as areas without trees: imagery of Banepa from HOT and OpenAerialMap (CC BY 4.0), outlines by "
    "OpenStreetMap contributors (ODbL)."
)
_TOWNS_TEXT = {"credit": "Trees labelled by Ventura et al. 2024 (CC BY 4.0) on NAIP imagery."}
_BASE_TEXT = {"credit": "Crowns labelled by Weinstein et al. (DeepForest, MIT) on imagery from NEON."}
_CROWNS_TEXT: dict[str, Any] = {
    "description": (
        "Boxes around tree crowns, in RGB imagery of about 5 to 30 cm a pixel. Trained on pine, oak, "
        "conifer and broadleaf woodland at six NEON sites in the USA (OSBS, SJER, SOAP, YELL, HARV and TEAK)."
    ),
    "credit": _ROOFS_CREDIT,
    "licence": _LICENCE,
    "specialised": True,
    "known_failures": (
        "It is poor on wide, leafless oaks, and misses or joins crowns that touch, so it counts too few in "
        "dense stands. It reports a few crowns on an image of sea with ships and clouds. It has seen no "
        "crowns of palms or orchards. Fine-tune it on your own imagery before you count with it."
    ),
}
_URBAN_TEXT: dict[str, Any] = {
    "description": (
        "A point on each tree in a town, in RGB imagery of about 0.6 m a pixel. Trained on NAIP imagery "
        "of Southern California in 2020."
    ),
    "credit": _ROOFS_CREDIT,
    "licence": _LICENCE,
    "specialised": True,
    "known_failures": (
        "It has seen one region in one year, and no forest or leaf-off imagery. It counts too few at 1.2 m a "
        "pixel or coarser, and cannot separate trees that stand under 5 m apart. Its scores are low, and are "
        "no probabilities."
    ),
}

MODELS: dict[str, tuple[Callable[[], LabelSet], TrainOptions]] = {
    "towns": (urban_tree_labels, TrainOptions(steps=1000, card_text=_TOWNS_TEXT)),
    "urban-trees": (
        urban_tree_and_roof_labels,
        TrainOptions(start=WORK / "towns.onnx", steps=350, card_text=_URBAN_TEXT),
    ),
    "base": (
        crown_labels,
        TrainOptions(start=WORK / "towns.onnx", resolution_m=0.11, steps=350, card_text=_BASE_TEXT),
    ),
    "tree-crowns": (
        crown_and_empty_labels,
        TrainOptions(start=WORK / "base.onnx", steps=1200, card_text=_CROWNS_TEXT),
    ),
}
_STAGES = ("towns", "base")
"""These stay in `WORK`. Neither has seen Banepa, so they can be tried as base models on its buildings."""


def bundle_backbone() -> None:
    """Store the default backbone: the kept part of timm's weights, at their pinned revision, as float16."""
    network = Network(Architecture(DEFAULT_ARCHITECTURE, 1, backbone=DEFAULT_BACKBONE), pretrained=True)
    weights = network.get_submodule("backbone.features").state_dict()
    source = f"timm/{DEFAULT_BACKBONE}@{PINNED_REVISIONS[DEFAULT_BACKBONE]}"
    notice = f"A part of {source} by Ross Wightman, trained on ImageNet, rounded to float16. Apache-2.0."
    save_file(
        {name: t.half().contiguous() for name, t in weights.items()}, BUNDLED_BACKBONE, {"notice": notice}
    )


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
        if not names:
            bundle_backbone()
        for name in (name for name in MODELS if name in (names or MODELS)):
            read_labels, options = MODELS[name]
            labelset = read_labels()
            check_labels(labelset, reporter)
            # A run that is cancelled writes its best model so far, which must not pass for the bundled one.
            built = WORK / f"{name}.onnx"
            options = replace(options, out=built, steps=steps or options.steps, half=True, overwrite=True)
            train(options, reporter, labelset=labelset)
            if name not in _STAGES:
                to.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(built, to / built.name)


if __name__ == "__main__":
    run(make_models)
