"""The requests of "Check the count" in the Review panel."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from backend.analysis.estimator import MIN_CELLS
from backend.analysis.sampling import draw_cells
from backend.analysis.totals import Evidence, cells_to_go
from backend.analysis.zones import plain_values
from backend.interactive.protocol import request
from backend.reporting import Reporter
from backend.results.record import DETECTIONS
from backend.results.result_file import open_result

_BATCH = 10
"""Few, so that a model which the user has improved meanwhile soon comes into use."""
_MARGINS = (0.2, 0.1, 0.05, 0.02)


@request
def state(reporter: Reporter, path: Path, passed: set[int] | None = None) -> dict[str, Any]:
    """The count as it stands: `objects`, `total`, `low`, `high`, and the cells `checked` and `skipped`.

    `to_go` more cells would give a first interval or, with a `margin`, one of that share either side. With
    `passed`, the ids of the cells that the user has skipped for now, the reply has the next `cell` to check
    as an `id` and `wkb`, which is drawn if need be. It is None once none is left.
    """
    with open_result(path, write=passed is not None, again=True) as file:
        evidence, cell = Evidence.read(file), None
        if passed is not None:
            # Some of the new cells may lie in areas that the user has checked since the round began.
            while not evidence.pending().keys() - passed and draw_cells(file, _BATCH):
                evidence = Evidence.read(file)
            waiting = (item for item in evidence.pending().items() if item[0] not in passed)
            cell = next(({"id": number, "wkb": shape.wkb_hex} for number, shape in waiting), None)
        reply = {"objects": file.table(DETECTIONS).count(), "has_model": file.record.model is not None}
        reply |= file.package.changes()

    coverage, sample = evidence.coverage, evidence.state()
    total, low, high, cells = (float(n[0, 0]) for n in evidence.totals(np.array([coverage.searched]), ()))
    margin, to_go = None, max(MIN_CELLS - int(cells), 1)
    if not math.isnan(total):
        now = (high - low) / 2 / max(total, 1)
        margin = next((wanted for wanted in _MARGINS if wanted < now), None)
        share = coverage.checked.area / coverage.searched.area
        to_go = cells_to_go(int(cells), share, now / margin) if margin else 0
    figures = dict(zip(("total", "low", "high"), plain_values(np.array([total, low, high])), strict=True))
    progress = {"checked": sample.checked, "skipped": sample.skipped, "to_go": to_go, "margin": margin}
    return reply | figures | progress | {"cell": cell}
