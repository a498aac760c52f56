"""A count in plain words, for the terminal, the workbook and the report."""

from pathlib import Path

import shapely

from backend.analysis.counts import AreaCount, Count, CountResult
from backend.analysis.estimator import MIN_CELLS
from backend.analysis.subject import Subject
from backend.geometry.kinds import GEOMETRIES

_LISTED = 30


def plural(count: int, noun: str) -> str:
    """Such as "1 cell" and "1,200 cells"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(result: CountResult) -> str:
    """The count in one or two sentences, with what it rests on."""
    on_map = plural(result.objects or 0, "object")
    if result.basis == "estimate":
        return (
            f"There are an estimated {result.total:,} objects, with a 95% interval of {result.low:,} to "
            f"{result.high:,}, from {result.sample.checked:,} randomly drawn cells that were checked. "
            f"The map shows {on_map}."
        )
    if result.basis == "fully checked":
        return f"The whole searched area was checked, and it holds {plural(result.total or 0, 'object')}."
    if result.basis == "features of the layer":
        return f"The layer holds {on_map}."
    corrected = " It includes the corrections that were made in the review." if result.is_corrected else ""
    return f"The model's raw count is {on_map}. The true number may be much higher or lower.{corrected}"


def cover(result: CountResult) -> str:
    """A sentence on the total area of outlines, or nothing for other objects."""
    return (
        ""
        if result.cover_m2 is None
        else f"The outlines on the map cover {result.cover_m2:,.1f} square metres."
    )


def _with_cover(count: Count) -> str:
    return count.describe() + ("" if count.cover_m2 is None else f", {count.cover_m2:,.1f} m2 on the map")


def basis_of(area: AreaCount, result: CountResult) -> str:
    """What an area's figure rests on and, if others have an estimate, why it has none."""
    if area.basis == "model's raw count" and (result.sample.checked or result.total is not None):
        return f"{area.basis}; too little evidence ({area.cells} of {MIN_CELLS} cells)"
    return area.basis


def summary(result: CountResult, with_zones: bool) -> str:
    """For the terminal and QGIS's log."""
    lines = [headline(result), *filter(None, [cover(result)])]
    if result.basis == "model's raw count" and result.searched_share:
        waiting = result.sample.drawn - result.sample.checked
        remedy = f"{plural(waiting, 'drawn cell')} can be checked" if waiting else "Draw some with --sample"
        lines.append(f"An interval needs {MIN_CELLS} checked random cells, and has {result.cells}. {remedy}.")
    if len(result.classes) > 1:
        lines += [f"  {name}: {_with_cover(count)}" for name, count in result.classes.items()]
    if with_zones and result.zones:
        lines.append("Zones:")
        for zone in result.zones[:_LISTED]:
            lines.append(
                f"  {zone.name}: {', '.join(filter(None, (_with_cover(zone), basis_of(zone, result))))}"
            )
        lines += [f"  and {len(result.zones) - _LISTED:,} more, which --out lists"] * (
            len(result.zones) > _LISTED
        )
    return "\n".join(lines)


def drawn(added: int, wanted: int, path: Path) -> str:
    """What `--sample` did."""
    short = "" if added == wanted else " No more are left to draw."
    return f"Added {plural(added, 'random cell')} to the layer sample of {path}.{short}"


def warnings(result: CountResult, subject: Subject) -> list[str]:
    """What a reader should know before trusting the figures."""
    found, evidence = [], subject.evidence
    if missing := sum(zone.searched_share == 0 for zone in result.zones):
        found.append(
            f"No searched imagery lies in {missing:,} of the {len(result.zones):,} zones, "
            "so they have no count."
        )
    if evidence is None and subject.record is not None and result.zones:
        found.append(
            f"{subject.path.name} does not record where the model searched, so densities refer to each "
            "zone's whole area. Detect again to get densities per searched hectare."
        )
    if (
        evidence is None
        and result.objects
        and result.zones
        and not any(zone.objects for zone in result.zones)
    ):
        found.append("No object lies in any of the zones. Check that both layers have the right CRS.")
    if evidence is None:
        return found
    if outside := int((~subject.objects.points.inside(subject.extent)).sum()):
        found.append(
            f"The estimate and the densities leave out {plural(outside, 'object')} outside the searched area."
        )
    if result.sample.skipped and result.basis != "fully checked":
        found.append(
            f"The interval is wider for {plural(result.sample.skipped, 'skipped cell')}, whose objects are "
            "unknown. Checking them narrows it."
        )
    if (
        evidence.rounds
        and not evidence.current_rounds()
        and not shapely.is_empty(evidence.coverage.unchecked)
    ):
        found.append(
            "The area to count has grown since the cells were drawn, so the total needs a new sample."
        )
    return found


def about(result: CountResult, subject: Subject) -> dict[str, str]:
    """Where the count comes from, by subject."""
    facts, record = {"File": subject.path.name}, subject.record
    if record is not None:
        names = [image.name for image in record.imagery]
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        facts["Imagery"] = ", ".join(names[:3]) + more if names else "Not recorded"
    if record is not None and record.model:
        facts["Model"] = f"{record.model}, which marks objects with {GEOMETRIES[record.geometry].plural}"
        facts["Threshold"] = f"{record.threshold:.3g}: detections with a lower score are not on the map"
        facts["Date of detection"] = record.date[:10] if record.date else "Not recorded"
    if result.searched_ha is not None:
        facts["Searched area"] = f"{result.searched_ha:,.2f} hectares"
    if result.checked_share is not None:
        facts["Checked area"] = f"{result.checked_share:.1%} of the searched area"
        facts["Random sample"] = (
            f"{plural(result.sample.checked, 'cell')} checked and {result.sample.skipped:,} skipped"
            if result.sample.drawn
            else "None"
        )
    facts["Coordinate system"] = subject.crs.name if subject.crs else "None"
    return facts
