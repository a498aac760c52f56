"""Whether time and memory grow with the job and no faster: `python -m benchmarks.growth_rasters [CASE...]`.

Each case runs at a usual size and at ten times that. The model does no work, so that opening, grouping and
reading the rasters are all that is timed. Times are CPU seconds of a whole process.
"""

import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine
from PIL import Image

from benchmarks.harness import WORK, backend, describe_machine, measure
from benchmarks.memory import lattice_model
from benchmarks.mosaics import forest_plots

FOLDER = WORK / "growth_rasters"
MAX_TIME_RATIO, MAX_EXTRA_MB = 12, 100
_CRS = "EPSG:32618"
_CROPS = """
import sys, numpy
from backend.geo.surface import open_surface
from backend.geo.view import View
view = View(open_surface(sys.argv[1]), (1, 2, 3))
for x, y in numpy.random.default_rng(0).integers(0, view.width - 512, (200, 2)).tolist():
    view.read(x, y, 512, 512)
"""

Command = list[object]


def forest(side: int) -> np.ndarray:
    plot = forest_plots(0.1)[0]
    return np.tile(plot, (side // len(plot) + 1, side // len(plot) + 1, 1))[:side, :side]


def tiles(corners: Sequence[tuple[int, int]], side: int) -> list[Path]:
    """GeoTIFFs that are cut from one endless forest, so that they agree where they overlap."""
    period = len(forest_plots(0.1)[0])
    pixels, paths = forest(side + period).transpose(2, 0, 1), []
    for x, y in corners:
        paths.append(FOLDER / f"{x}_{y}.tif")
        grid = Affine(0.1, 0, 500_000 + x / 10, 0, -0.1, 4_500_000 - y / 10)
        with rasterio.open(paths[-1], "w", "GTiff", side, side, 3, _CRS, grid, "uint8") as dataset:
            dataset.write(pixels[:, y % period :, x % period :][:, :side, :side])
    return paths


def vrt(paths: Sequence[Path]) -> Path:
    subprocess.run(["gdalbuildvrt", "-q", FOLDER / "all.vrt", *paths], check=True)
    return FOLDER / "all.vrt"


def detect(source: Path, *options: object) -> Command:
    out = ("--out", FOLDER / "out.gpkg", "--min-score", 0.95)
    return backend("detect", source, "--model", lattice_model(), *out, *options)


def square(count: int, step: int) -> list[tuple[int, int]]:
    across = round(count**0.5)
    return [(n % across * step, n // across * step) for n in range(count)]


def touching_files(factor: int) -> Command:
    tiles(square(300 * factor, 128), 128)
    return detect(FOLDER)


def overlapping_files(factor: int) -> Command:
    tiles(square(100 * factor, 96), 192)
    return detect(FOLDER)


def separate_files(factor: int) -> Command:
    tiles(square(200 * factor, 1000), 128)
    return detect(FOLDER)


def jpeg_sheets(factor: int) -> Command:
    """Two rows of sheets of 4,000 px, read at a sixth of their resolution."""
    Image.fromarray(forest(4000)).save(FOLDER / "0.jpg", quality=80)
    for n in range(4 * factor):
        if n:
            os.link(FOLDER / "0.jpg", FOLDER / f"{n}.jpg")
        corner = f"{500_000.05 + n // 2 * 400}\n{4_499_999.95 - n % 2 * 400}\n"
        (FOLDER / f"{n}.jgw").write_text(f"0.1\n0\n0\n-0.1\n{corner}")
    return detect(FOLDER, "--crs", _CRS, "--resolution", 0.6)


def jpeg_crops(factor: int) -> Command:
    """200 random crops, as training takes them."""
    Image.fromarray(forest(round(3200 * factor**0.5))).save(FOLDER / "a.jpg", quality=80)
    return [sys.executable, "-c", _CROPS, FOLDER / "a.jpg"]


def corridor(factor: int) -> Command:
    return detect(vrt(tiles([(n * 450, n * 450) for n in range(20 * factor)], 500)))


def small_area(factor: int) -> Command:
    """The VRT is 50 km a side, and then 500 km."""
    area = FOLDER / "area.csv"
    area.write_text(f'WKT,name\n"{shapely.box(500_000, 4_499_900, 500_100, 4_500_000).wkt}",site\n')
    return detect(vrt(tiles([(0, 0), (500_000 * factor, 500_000 * factor)], 1000)), "--area", area)


CASES: list[Callable[[int], Command]] = [
    touching_files,
    overlapping_files,
    separate_files,
    jpeg_sheets,
    jpeg_crops,
    corridor,
    small_area,
]


def cost(case: Callable[[int], Command], factor: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    FOLDER.mkdir(parents=True)
    try:
        command = case(factor)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        usage = measure(command, OMP_NUM_THREADS="1")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, usage.peak_mb
    finally:
        shutil.rmtree(FOLDER)


def main() -> None:
    print(describe_machine())
    print(f"{'Case':<20}{'Usual size':>20}{'Ten times':>20}")
    missed = []
    for case in (case for case in CASES if case.__name__ in sys.argv[1:] or not sys.argv[1:]):
        (seconds, mb), (large_seconds, large_mb) = cost(case, 1), cost(case, 10)
        print(
            f"{case.__name__:<20}{seconds:>9.1f} s{mb:>6.0f} MB{large_seconds:>9.1f} s{large_mb:>6.0f} MB",
            flush=True,
        )
        if large_seconds > MAX_TIME_RATIO * seconds or large_mb > mb + MAX_EXTRA_MB:
            missed.append(case.__name__)
    if missed:
        raise SystemExit(
            f"Over {MAX_TIME_RATIO} times the time, or {MAX_EXTRA_MB} MB more: {', '.join(missed)}"
        )


if __name__ == "__main__":
    main()
