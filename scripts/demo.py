"""`make demo`: find the trees on a real forest plot, and compare them with crowns that people labelled."""

from pathlib import Path

from backend.console import reporting
from backend.inference.job import DetectOptions, detect
from backend.scoring.job import EvaluateOptions, evaluate
from scripts.deepforest_data import fetch

OUT = Path("out")
MATCH_IOU = 0.4
"""The NEON crown benchmark's own threshold."""


def main() -> None:
    data = fetch(OUT / "deepforest")
    raster, crowns = data / "OSBS_029.tif", data / "OSBS_029.xml"
    layer, picture = OUT / "demo" / "trees.gpkg", OUT / "demo" / "trees.png"
    with reporting(events=False) as reporter:
        detect(DetectOptions([raster], "tree-crowns", layer, preview=picture, overwrite=True), reporter)
        scores = evaluate(
            EvaluateOptions(detections=str(layer), images=[str(raster)], labels=[str(crowns)], iou=MATCH_IOU)
        )
    print(
        f"\nAgainst {scores.counts.labels} reference crowns, at IoU {MATCH_IOU}: "
        f"precision {scores.precision:.2f}, recall {scores.recall:.2f}, F1 {scores.f1:.2f}\n"
        "(imagery: NEON plot OSBS_029; crowns: Weinstein et al., DeepForest)\n\n"
        f"Picture: {picture}\nLayer:   {layer}\nRaster:  {raster}"
    )


if __name__ == "__main__":
    main()
