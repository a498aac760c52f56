"""How often the interval holds the true count, and its width: python -m benchmarks.counting [SCENE...]

A scripted reviewer answers from the scene's labels, and each setting has 1,000 seeded draws. The `good` and
`poor` models are real (see `benchmarks.counting_data`). `blind spots` is simulated: it is the good model
without its detections in three round patches, and with a clump of false ones. A `large survey` is a hundred
copies of the scene, with the cells that such an area gets, so that the sample is a small share of it.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import rasterio
import shapely
from scipy.stats import t as student

from backend.analysis.cells import Cells, Grid, cell_side
from backend.analysis.estimator import MIN_CELLS, Interval, Sample, clump_size, combine, estimate, reached
from backend.analysis.inventory import detection_weights
from backend.analysis.shapes import Points
from backend.geo.vectors import read_vector
from backend.geometry.types import Bools, Floats, Ints
from backend.results.result_file import model_objects, open_result
from benchmarks.counting_data import GOOD, POOR, SCENES, URBAN, images_of, result_file

DRAWS = 1000
_COPIES = 100
_BLIND = "blind spots"


@dataclass(frozen=True)
class Population:
    """Every cell's true count, the model's count, and its area."""

    true: Floats
    predicted: Floats
    area: Floats

    def __len__(self) -> int:
        return len(self.true)

    def draw(self, size: int, random: np.random.Generator) -> Ints:
        return np.array([random.choice(len(self), min(size, len(self)), replace=False) for _ in range(DRAWS)])

    def without_model(self) -> "Population":
        return replace(self, predicted=np.zeros(len(self)))

    def estimate(self, drawn: Ints, checked: Bools | None = None, left: Bools | None = None) -> Interval:
        """`left` marks, for each draw, the cells that had not been checked before it."""
        checked = np.ones(drawn.shape, bool) if checked is None else checked
        left = np.ones(len(self), bool) if left is None else left
        predicted, known = self.predicted * left, (self.true * ~left).sum(-1)
        sample = Sample(
            self.true[drawn],
            self.predicted[drawn],
            self.area[drawn] * reached(checked),
            checked,
            predicted.sum(-1),
            (self.area * left).sum(-1),
            clump_size(predicted),
        )
        total, low, high, cells = estimate(sample)
        return Interval(total + known, low + known, high + known, cells)


@dataclass(frozen=True)
class Survey:
    searched: shapely.Geometry
    labels: Floats
    detections: Floats
    scores: Floats
    threshold: float
    object_size: float
    copies: int = 1

    @cached_property
    def cells(self) -> np.ndarray:
        count = Points(self.detections[self.scores >= self.threshold]).inside(self.searched).sum()
        side = cell_side(self.searched.area * self.copies, count * self.copies, self.object_size)
        cells = Cells(Grid.over(self.searched, side, side), self.searched)
        return cells[np.arange(len(cells))]

    def population(self, model: "Survey | None" = None, zone: shapely.Geometry | None = None) -> Population:
        """This survey's cells, with its own detections or those of another `model`."""
        cells, model = self.cells if zone is None else shapely.intersection(self.cells, zone), model or self
        owners, rows = Points(model.detections).within(cells)
        predicted = np.bincount(owners, detection_weights(model.scores, model.threshold)[rows], len(cells))
        true = np.bincount(Points(self.labels).within(cells)[0], minlength=len(cells))
        return Population(*(np.tile(v, self.copies) for v in (true * 1.0, predicted, shapely.area(cells))))


def _centres(shapes: object) -> Floats:
    return shapely.get_coordinates(shapely.centroid(shapes))


def load_survey(scene: str, quality: str) -> Survey:
    with open_result(result_file(scene, quality)) as file:
        found, record = model_objects(file), file.record
    images = images_of(scene)
    files = [image.with_suffix(".geojson" if scene == URBAN else ".gpkg") for image in images]
    frames = []
    for image in images:
        with rasterio.open(image) as raster:
            frames.append(shapely.box(*raster.bounds))
    labels = np.concatenate([_centres(read_vector(file).shapes) for file in files if file.exists()])
    scores = found.numbers("score")
    size = 2 * record.spacing or np.median(np.sqrt(shapely.area(found.shapes[scores >= record.threshold])))
    return Survey(shapely.union_all(frames), labels, _centres(found.shapes), scores, record.threshold, size)


def with_blind_spots(survey: Survey, random: np.random.Generator) -> Survey:
    """Each patch holds a twelfth of the objects. The false clump adds a twentieth."""
    kept = np.ones(len(survey.detections), bool)
    for centre in random.choice(survey.labels, 3):
        reach = np.quantile(np.hypot(*(survey.labels - centre).T), 1 / 12)
        kept &= np.hypot(*(survey.detections - centre).T) > reach
    cell = random.choice(survey.cells)
    false = random.normal(_centres(cell), np.sqrt(cell.area) / 2, (len(survey.labels) // 20, 2))
    scores = np.append(survey.scores[kept], np.ones(len(false)))
    return replace(survey, detections=np.vstack([survey.detections[kept], false]), scores=scores)


def _stop_when_narrow(cells: Population, margin: float, random: np.random.Generator) -> Interval:
    """The reviewer looks at the range after every cell, and gives up after 120."""
    drawn, going = cells.draw(120, random), np.arange(DRAWS)
    outcome = np.full((4, DRAWS), np.nan)
    for size in range(MIN_CELLS, drawn.shape[1] + 1):
        outcome[:, going] = now = combine([cells.estimate(drawn[going, :size])])
        going = going[~((now.high - now.low) / 2 <= margin * now.total)]
    return Interval(*outcome)


def _two_rounds(first: Population, second: Population, random: np.random.Generator) -> Interval:
    """The second model is perfect on the first 20 cells, as after fine-tuning, so those leave its area."""
    drawn = first.draw(40, random)
    left = np.ones((DRAWS, len(first)), bool)
    np.put_along_axis(left, drawn[:, :20], False, axis=1)
    return combine([first.estimate(drawn[:, :20]), second.estimate(drawn[:, 20:], left=left)])


def settings(
    survey: Survey, good: Survey, random: np.random.Generator
) -> Iterator[tuple[str, Interval, float]]:
    """Each setting's name, its intervals and its true total."""
    cells = survey.population()

    def plain(
        name: str, cells: Population, size: int, checks: Callable[[Ints], Bools] | None = None
    ) -> tuple[str, Interval, float]:
        drawn = cells.draw(size, random)
        return name, combine([cells.estimate(drawn, checks and checks(drawn))]), cells.true.sum()

    for size in (20, 40, 80):
        yield plain(f"{size} cells", cells, size)
    large = replace(survey, copies=_COPIES).population()
    for size in (20, 40, 160):
        yield plain(f"{size} cells of a large survey", large, size)
    for margin in (0.1, 0.25):
        yield f"Stopping at ±{margin:.0%}", _stop_when_narrow(cells, margin, random), cells.true.sum()
    yield "Stopping at ±25% in a large survey", _stop_when_narrow(large, 0.25, random), large.true.sum()
    yield plain("Skipping 15% of 50 cells", cells, 50, lambda drawn: random.random(drawn.shape) > 0.15)
    is_full = cells.true > np.quantile(cells.true[cells.true > 0], 0.9)
    yield plain("Skipping the fullest cells", cells, 50, lambda drawn: ~is_full[drawn])
    west, south, east, north = survey.searched.bounds
    lines = [[(x - (north - south), south), (x, north)] for x in np.linspace(west, east + north - south, 9)]
    strips = shapely.multilinestrings(lines).buffer((east - west + north - south) / 45)
    ragged = shapely.union_all(shapely.minimum_bounding_circle(shapely.get_parts(survey.searched)))
    ragged = strips if len(shapely.get_parts(survey.searched)) == 1 else shapely.buffer(ragged, -40)
    yield plain(
        "Slanting and round edges", replace(survey, searched=ragged & survey.searched).population(), 40
    )
    # The user first reviews the fifth of the cells in which the model is most wrong.
    left = np.ones(len(cells), bool)
    left[np.argsort(-np.abs(cells.true - cells.predicted), kind="stable")[: len(cells) // 5]] = False
    drawn = np.array(
        [random.choice(np.flatnonzero(left), min(40, left.sum()), replace=False) for _ in range(DRAWS)]
    )
    yield "Areas that the user chose", combine([cells.estimate(drawn, left=left)]), cells.true.sum()
    strict = survey.population(replace(survey, threshold=min(2 * survey.threshold, 0.9)))
    yield "Moving the slider, then drawing more", _two_rounds(cells, strict, random), cells.true.sum()
    better = survey.population(good)
    yield "Fine-tuning, then drawing more", _two_rounds(cells, better, random), cells.true.sum()
    zone = shapely.box(west, south, np.median(survey.labels[:, 0]), north)
    yield plain("A zone, from 80 cells in all", survey.population(zone=zone), 80)


def _textbook(cells: Population, drawn: Ints) -> Interval:
    """The t interval of a simple random sample."""
    size, counts = drawn.shape[1], cells.true[drawn]
    margin = student.ppf(0.975, size - 1) * counts.std(1, ddof=1) * np.sqrt(1 / size - 1 / len(cells))
    return Interval(*(len(cells) * (counts.mean(1) + sign * margin) for sign in (0, -1, 1, np.nan)))


def _held(interval: Interval, truth: float) -> float:
    """Among the draws that gave an interval."""
    given = np.isfinite(interval.total)
    return float(((interval.low <= truth + 1e-6) & (truth - 1e-6 <= interval.high))[given].mean())


def _width(interval: Interval, truth: float) -> float:
    return float(np.nanmean(interval.high - interval.low) / 2 / truth)


def widths(survey: Survey, random: np.random.Generator) -> Iterator[str]:
    """The columns on widths, which `main` explains."""
    cells = replace(survey, copies=_COPIES).population()
    truth = cells.true.sum()
    for size in (40, 100):
        drawn = cells.draw(size, random)
        with_and_without = (_width(each.estimate(drawn), truth) for each in (cells, cells.without_model()))
        textbook = _textbook(cells, drawn)
        yield from (f"{width:.1%}" for width in with_and_without)
        yield f"{_width(textbook, truth):.1%} ({_held(textbook, truth):.0%})"
        # The size of a simple random sample that is as narrow, from the cells' true variance.
        spread = (_width(cells.estimate(drawn), truth) * cells.true.mean() / 1.96) ** 2
        yield (
            f"{1 / (spread / cells.true.var(ddof=1) + 1 / len(cells)) / size:.1f}"
            if cells.true.var()
            else "-"
        )


def main(*scenes: str) -> None:
    held: dict[str, list[tuple[float, str]]] = defaultdict(list)
    print(
        "For 40 cells of a large survey, and then for 100: the half-width with the model, without it, and of"
    )
    print(
        "the textbook interval (with how often that holds the truth), and the checking that the model saves."
    )
    for scene in scenes or (URBAN, *SCENES):
        random = np.random.default_rng(0)
        good = load_survey(scene, GOOD)
        models = {GOOD: good, POOR: load_survey(scene, POOR), _BLIND: with_blind_spots(good, random)}
        for quality, survey in models.items():
            error = (survey.scores >= survey.threshold).sum() / len(survey.labels) - 1
            print(
                f"| {scene} | {quality} | {error:+.0%} | {' | '.join(widths(survey, random))} |", flush=True
            )
            for setting, interval, truth in settings(survey, good, random):
                held[setting].append((_held(interval, truth), f"{scene}, {quality}"))
    print("| Setting | Held the truth, mean | Lowest, real models | Lowest, blind spots |")
    for setting, rows in held.items():
        lowest = (
            min(row for row in rows if row[1].endswith(_BLIND) == is_blind) for is_blind in (False, True)
        )
        columns = " | ".join(f"{share:.1%} ({where})" for share, where in lowest)
        print(f"| {setting} | {np.mean([row[0] for row in rows]):.1%} | {columns} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
