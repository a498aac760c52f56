"""`make demo`: find trees with a bundled model, and then from ten examples with no model at all.

Both results are compared with crowns that people labelled.
"""

import csv
import random
from pathlib import Path

from defusedxml import ElementTree

from backend.console import reporting
from backend.inference.job import DetectOptions, detect
from backend.reporting import Reporter
from backend.scoring.job import EvaluateOptions, evaluate
from backend.training.job import train
from backend.training.options import TrainOptions
from scripts.deepforest_data import fetch

OUT = Path("out")
MATCH_IOU = 0.4
"""The NEON crown benchmark's own threshold."""
EXAMPLES = 10
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def _find(raster: Path, model: str, name: str, reporter: Reporter) -> str:
    """Detect and score, and return the lines that say how it went."""
    layer, picture = OUT / "demo" / f"{name}.gpkg", OUT / "demo" / f"{name}.png"
    detect(DetectOptions([raster], model, layer, preview=picture, overwrite=True), reporter)
    crowns = str(raster.with_suffix(".xml"))
    scores = evaluate(
        EvaluateOptions(detections=str(layer), images=[str(raster)], labels=[crowns], iou=MATCH_IOU)
    )
    return (
        f"  Against {scores.counts.labels} reference crowns, at IoU {MATCH_IOU}: "
        f"precision {scores.precision:.2f}, recall {scores.recall:.2f}, F1 {scores.f1:.2f}\n"
        f"  Picture: {picture}\n  Layer:   {layer}\n  Raster:  {raster}"
    )


def _learn_from_examples(raster: Path, reporter: Reporter) -> Path:
    """A random few of the reference crowns stand in for the boxes that a user would drag."""
    examples, model = OUT / "demo" / "examples.csv", OUT / "demo" / "from-examples.onnx"
    boxes = list(ElementTree.parse(raster.with_suffix(".xml")).iter("bndbox"))
    with examples.open("w", newline="") as file:
        chosen = random.Random(0).sample(boxes, EXAMPLES)
        csv.writer(file).writerows(
            [[*_SIDES, "class"], *([*map(box.findtext, _SIDES), "tree"] for box in chosen)]
        )
    train(TrainOptions(model, [raster], examples=[examples], recipe="instant", overwrite=True), reporter)
    return model


def main() -> None:
    data = fetch(OUT / "deepforest")
    # Another plot for the examples, since nothing may be trained on the bundled model's test plot.
    test_plot, forest = data / "OSBS_029.tif", data / "2019_YELL_2_541000_4977000_image_crop.png"
    with reporting(events=False) as reporter:
        bundled = _find(test_plot, "tree-crowns", "trees", reporter)
        learnt = _find(forest, str(_learn_from_examples(forest, reporter)), "from-examples", reporter)
    print(
        f"\nThe bundled model tree-crowns:\n{bundled}\n\nA new model, from {EXAMPLES} examples:\n{learnt}\n\n"
        "(imagery: NEON; crowns: Weinstein et al., DeepForest)"
    )


if __name__ == "__main__":
    main()
