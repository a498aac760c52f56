"""Do seams show in a real model's results? `python -m benchmarks.seams`

The bundled crown model runs over labelled forest on four grids, each shifted by a quarter of a tile. It was
trained on much of this area, so the error rates compare seams with the rest, and say nothing of accuracy.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np
import rasterio
from scipy.optimize import linear_sum_assignment

from backend.console import run
from backend.geo.grid import TileGrid
from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.geometry.objects import Objects
from backend.geometry.overlap import overlapping_pairs, paired_iou
from backend.geometry.types import Bools
from backend.inference.detector import open_detector
from backend.inference.pipeline import FLOOR_SCORE, TiledView, detect_views, grid_for, view_for
from backend.inference.thorough import ThoroughDetector
from backend.labels.load import load_pairs
from backend.modelfile.card import Card
from backend.modelfile.load import load_model
from backend.networks.architecture import STRIDES
from benchmarks.harness import ROOT, WORK, data_folder, spread
from benchmarks.mosaics import profile
from scripts.deepforest_data import fetch

_SOURCE_M = 0.1
_PLOT_PX = 400


def scenes(card: Card) -> Iterator[tuple[View, Objects]]:
    """Two large crops of Yellowstone, and 36 fully labelled plots side by side."""
    zoom = _SOURCE_M / (card.resolution_m or _SOURCE_M)
    for image in sorted(fetch(ROOT / "out" / "deepforest").glob("2019_YELL_*.png")):
        (scene,) = load_pairs([image], [image.with_suffix(".xml")], infer_area=False).scenes
        view = View(scene.surface, (1, 2, 3), zoom=zoom)
        yield view, scene.objects("box", sorted(set(scene.names)), view.scale)

    images = sorted(
        path for path in (data_folder() / "tree_crowns").glob("*.tif") if path.stem[:4] in ("OSBS", "SJER")
    )[:36]
    plots = load_pairs(images, [image.with_suffix(".xml") for image in images], infer_area=False).scenes
    pixels = np.zeros((6 * _PLOT_PX, 6 * _PLOT_PX, 3), np.uint8)
    labels = []
    for n, plot in enumerate(plots):
        y, x = np.multiply(divmod(n, 6), _PLOT_PX)
        pixels[y : y + _PLOT_PX, x : x + _PLOT_PX] = (
            View(plot.surface, (1, 2, 3)).read(0, 0, _PLOT_PX, _PLOT_PX).pixels
        )
        labels.append(plot.objects("box", sorted(set(plot.names)), (1, 1)).shifted(x, y))
    WORK.mkdir(parents=True, exist_ok=True)
    with rasterio.open(WORK / "plots.tif", "w", **profile(len(pixels), _SOURCE_M)) as dataset:
        dataset.write(pixels.transpose(2, 0, 1))
    view = view_for(open_surface(WORK / "plots.tif"), card)
    yield view, Objects.from_bounds(Objects.concatenate(labels).bounds() * np.tile(view.scale, 2))


def matched(a: Objects, b: Objects, least_iou: float) -> tuple[Bools, Bools]:
    """Which of each have a partner, one to one."""
    i, j = overlapping_pairs(a, b)
    close = np.zeros((len(a), len(b)))
    close[i, j] = paired_iou(a[i], b[j]) >= least_iou
    i, j = linear_sum_assignment(close, maximize=True)
    paired = close[i, j] > 0
    return np.isin(np.arange(len(a)), i[paired]), np.isin(np.arange(len(b)), j[paired])


def on_seam(objects: Objects, grid: TileGrid) -> Bools:
    """Whether each centre lies in an area that several tiles cover."""
    covering = [
        ((spans[:, 0] <= along[:, None]) & (along[:, None] < spans[:, 1])).sum(axis=1)
        for spans, along in zip(grid.spans(), objects.centres.T, strict=True)
    ]
    return np.maximum(*covering) > 1


def main(extra_px: int = 0, thorough: bool = False, file: str = "tree-crowns") -> None:
    """Each grid is shifted from the last by a quarter of a tile's step in whole cells, plus `extra_px`."""
    model = load_model(file)
    card, detector = model.card, open_detector(model)
    if thorough:
        detector = ThoroughDetector(detector)
    quarter = (card.tile_px[0] - card.default_overlap_px) // 4 // STRIDES[1] * STRIDES[1]
    shifts = [n * (quarter + extra_px) for n in range(4)]
    agreement, repeated = np.zeros((6, 2)), np.zeros(2)
    tally: Counter[tuple[str, bool, bool]] = Counter()
    for view, labels in scenes(card):
        runs, faint = [], []
        for shift in shifts:
            tiled = TiledView(view, grid_for(view, card, shift_px=shift), card)
            faint += detect_views([tiled], detector, FLOOR_SCORE)
            runs.append(found := faint[-1][faint[-1].scores >= card.threshold])
            for kind, objects, right in zip(
                ("missed", "false"), (labels, found), matched(labels, found, 0.4), strict=True
            ):
                tally.update((kind, *key) for key in zip(on_seam(objects, tiled.grid), right, strict=True))
        agreement += [(2 * matched(a, b, 0.5)[0].sum(), len(a) + len(b)) for a, b in combinations(runs, 2)]
        for a, b in permutations(range(len(runs)), 2):
            repeated += (matched(runs[a], faint[b], 0.5)[0].sum(), len(runs[a]))

    print(
        f"{sum(n for key, n in tally.items() if key[0] == 'missed') // 4:,} labelled crowns, "
        f"{agreement[:, 1].mean() / 2:,.0f} detections a run"
    )
    print(
        f"F1 between two shifted grids, at IoU 0.5: {spread((agreement[:, 0] / agreement[:, 1]).tolist(), 3)}"
    )
    print(f"Found again on another grid, at any score: {repeated[0] / repeated[1]:.1%}")
    for kind in ("missed", "false"):
        for seam in (True, False):
            total = tally[kind, seam, False] + tally[kind, seam, True]
            rate = tally[kind, seam, False] / total
            error = np.sqrt(rate * (1 - rate) / total)
            print(f"{kind:<7}{'on seams' if seam else 'elsewhere':<10}{rate:6.1%} ± {error:.1%} of {total:,}")


if __name__ == "__main__":
    run(main)
