"""The random sample in a result file: drawing cells, and reading them back.

Cells are drawn in rounds. A round stores the area that was still unchecked, and the model's objects in it, as
they were before its first cell was drawn. Its estimate uses those alone. So nothing that the user does after
seeing a cell, such as moving the slider or fine-tuning on it, can make the model look better than it is.
"""

import io
import math
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
import shapely

from backend.analysis.cells import Cells, Grid, cell_side
from backend.analysis.estimator import MIN_CELLS_OF_A_ROUND, reached
from backend.analysis.inventory import Inventory, read_expected
from backend.analysis.shapes import aspect, cut, polygonal
from backend.errors import RSDetectorError
from backend.geometry.types import Bools, Floats, Ints, Shapes
from backend.results.layers import ResultLayers
from backend.results.record import CHECKED, DETECTIONS, SAMPLE, SAMPLE_ROUNDS, SEARCHED

_COVERED = 0.999
_NEGLIGIBLE = 1e-5
_UNSAMPLED_SHARE = 0.01
"""How much may lie outside a round's area, since each model sees the edge of nodata a little differently."""
_SHRUNK = 0.75
_SIZED_OBJECTS = 2000


@dataclass(frozen=True)
class Coverage:
    """The searched area, in its two parts."""

    searched: shapely.Geometry
    checked: shapely.Geometry
    unchecked: shapely.Geometry

    @classmethod
    def of(cls, file: ResultLayers) -> "Coverage":
        """All are empty if the file does not say what was searched."""
        searched, checked = polygonal([file.area(SEARCHED), file.area(CHECKED)])
        return cls(searched, *polygonal([searched & checked, searched - checked]))

    def is_checked(self, areas: Shapes, share: float = 1 - _NEGLIGIBLE) -> Bools:
        """Whether the user has checked all that was searched of each area."""
        return shapely.area(cut(areas, self.checked)) >= share * shapely.area(cut(areas, self.searched))


@dataclass(frozen=True)
class Round:
    """Cells drawn with equal chances from one `frame`, in their order of drawing."""

    number: int
    run: str
    """Tells whether the detections have been replaced since."""
    frame: shapely.Geometry
    grid: Grid
    expected: Inventory
    ids: Ints
    cells: Shapes
    checked: Bools

    @cached_property
    def reached(self) -> Bools:
        return reached(self.checked)

    def represents(self, unchecked: Shapes) -> Bools:
        """Whether each of these areas could have been drawn, whole."""
        return shapely.area(cut(unchecked, self.frame)) >= (1 - _UNSAMPLED_SHARE) * shapely.area(unchecked)


def read_rounds(file: ResultLayers, coverage: Coverage) -> list[Round]:
    """The rounds, oldest first. A row of `sample` that belongs to none was not drawn at random."""
    if SAMPLE_ROUNDS not in file.package.kinds():
        return []
    rows = file.read(SAMPLE, ["round"])
    checked = coverage.is_checked(rows.shapes, _COVERED)
    rounds = []
    for number, run, frame, arrays in file.package.db.execute(
        f"SELECT id, run, frame, arrays FROM {SAMPLE_ROUNDS} ORDER BY id"  # nosec B608
    ):
        own, stored = rows.fields["round"] == number, np.load(io.BytesIO(arrays))
        grid = Grid(*stored["grid"].tolist())
        expected = Inventory(
            stored["xy"] + np.array([grid.west, grid.south]),
            stored["classes"].astype(np.int64),
            tuple(stored["names"].tolist()),
            stored["weights"].astype(np.float64),
        )
        parts = (rows.ids[own], rows.shapes[own], checked[own])
        rounds.append(Round(number, run, shapely.from_wkb(frame), grid, expected, *parts))
    return rounds


def draw_cells(file: ResultLayers, count: int, seed: int | None = None) -> int:
    """Add `count` random cells to `sample`, or as many as are left, and return how many that was.

    Raises:
        RSDetectorError: The file does not say what was searched, or has a layer `sample` of the user's.
    """
    coverage = Coverage.of(file)
    if coverage.searched.is_empty:
        raise RSDetectorError(
            f"{file.path} does not record where the model searched, so no cells can be drawn from it. "
            "Detect again into this file, which keeps its review."
        )
    kinds = file.package.kinds()
    if SAMPLE in kinds and SAMPLE_ROUNDS not in kinds:
        raise RSDetectorError(f"{file.path} has a layer {SAMPLE} of its own. Rename it, and draw again.")
    if coverage.is_checked(np.array([coverage.searched]))[0]:
        return 0
    file.ensure(SAMPLE, {"round": "INTEGER"})
    table, rounds = file.table(SAMPLE), read_rounds(file, coverage)
    last = rounds[-1] if rounds and rounds[-1].represents(np.array([coverage.unchecked]))[0] else None
    if last is not None and not _is_outdated(last, file, coverage):
        number, cells, taken = last.number, Cells(last.grid, last.frame), last.cells
    else:
        for earlier in rounds:  # Checking these would add nothing, and new cells could overlap them.
            for row_id in earlier.ids[~earlier.reached & ~earlier.checked]:
                table.delete(row_id)
        number, grid = _begin_round(file, coverage, last.grid if last else None)
        cells, taken = Cells(grid, coverage.unchecked), np.empty(0, object)
    # The same seed, given again, must not draw in step with the earlier cells.
    drawn = cells.draw(
        count, taken, np.random.default_rng(None if seed is None else [seed, number, len(taken)])
    )
    for cell in drawn:
        table.insert(cell, {"round": number})
    return len(drawn)


def _run_of(file: ResultLayers) -> str:
    return f"{file.record.model} {file.record.model_digest} {file.record.date} {file.record.threshold}"


def _is_outdated(last: Round, file: ResultLayers, coverage: Coverage) -> bool:
    """Whether a new round would know more, and can begin without wasting this one's cells."""
    left = last.frame.area - shapely.area(last.cells[last.checked]).sum()
    knows_more = last.run != _run_of(file) or coverage.unchecked.area < _SHRUNK * left
    is_finished = last.reached.all() and last.checked.sum() >= MIN_CELLS_OF_A_ROUND
    return not len(last.cells) or (knows_more and bool(is_finished))


def _begin_round(file: ResultLayers, coverage: Coverage, grid: Grid | None) -> tuple[int, Grid]:
    expected = read_expected(file)
    grid = grid or _choose_grid(
        file, coverage.searched, expected.values[expected.points.inside(coverage.searched)]
    )
    expected = expected[expected.points.inside(coverage.unchecked)]
    arrays = io.BytesIO()
    np.savez(
        arrays,
        grid=astuple(grid),
        xy=(expected.xy - (grid.west, grid.south)).astype(np.float32),
        classes=expected.classes.astype(np.min_scalar_type(len(expected.names))),
        names=np.array(expected.names, str),
        weights=expected.values.astype(np.float16),
    )
    db = file.package.db
    db.execute(
        f"CREATE TABLE IF NOT EXISTS {SAMPLE_ROUNDS} "
        "(id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, frame BLOB, arrays BLOB)"
    )
    row = db.execute(
        f"INSERT INTO {SAMPLE_ROUNDS} (run, frame, arrays) VALUES (?, ?, ?)",  # nosec B608
        [_run_of(file), coverage.unchecked.wkb, arrays.getvalue()],
    )
    return int(row.lastrowid or 0), grid


def _choose_grid(file: ResultLayers, searched: shapely.Geometry, weights: Floats) -> Grid:
    """Lengths here are in the CRS's units along y."""
    x_unit = aspect(file.crs, searched.centroid.y)
    size = 2 * file.record.spacing * x_unit
    if file.kind.has_size:
        some = f"rowid IN (SELECT rowid FROM {DETECTIONS} LIMIT {_SIZED_OBJECTS})"  # nosec B608
        areas = shapely.area(file.read(DETECTIONS, where=some).shapes)
        size = math.sqrt(np.median(areas) * x_unit) if len(areas) else 0
    side = cell_side(searched.area * x_unit, int((weights == 1).sum()), size)
    return Grid.over(searched, side / x_unit, side)
