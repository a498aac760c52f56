"""One self-contained HTML page on a count, for readers who are not analysts."""

from datetime import date
from pathlib import Path

from backend.analysis import wording
from backend.analysis.counts import CountResult
from backend.analysis.estimator import MIN_CELLS
from backend.analysis.imagery import Imagery
from backend.analysis.report import charts, pictures
from backend.analysis.subject import Subject
from backend.geo.datasets import close_all
from backend.geometry.types import Shapes
from backend.reporting import Reporter
from backend.results.record import ACCEPTED, ADDED, DETECTED, REJECTED
from backend.scoring.report.html import write_page

_STATUS_NAMES = {DETECTED: "not reviewed", ACCEPTED: "confirmed", ADDED: "added", REJECTED: "rejected"}


def write_report(
    path: Path, result: CountResult, subject: Subject, zones: Shapes, reporter: Reporter
) -> None:
    """Write the page. `zones` are the shapes of `result.zones`, in the subject's CRS."""
    try:
        imagery = Imagery(subject.path, subject.record, subject.crs)
        map_jpeg = charts.draw_map(result, subject, zones, imagery)
        samples = pictures.sample_pictures(subject, imagery) if imagery else []
    finally:
        close_all()
    if not imagery and subject.record is not None:
        reporter.warn(
            "The report has no pictures, since the imagery is not a local file, or was not found as it was."
        )
    write_page(
        path,
        Path(__file__).with_name("count.html"),
        title=f"Count of objects: {subject.path.stem}",
        result=result,
        headline=wording.headline(result),
        cover=wording.cover(result),
        warnings=wording.warnings(result, subject),
        basis_of=lambda area: wording.basis_of(area, result),
        about={**wording.about(result, subject), "Date of this report": date.today().isoformat()},
        has_model=bool(subject.record and subject.record.model),
        map_jpeg=map_jpeg,
        charts=charts,
        histograms=charts.size_histograms(subject),
        samples=samples,
        colours={_STATUS_NAMES[status]: colour for status, colour in pictures.COLOURS.items()},
        min_cells=MIN_CELLS,
    )
