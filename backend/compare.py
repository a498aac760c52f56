"""`python -m backend.compare`: the objects that are new, lost and unchanged between two results."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backend.console import EventsOption, reporting, run


def command(
    before: Annotated[Path, Argument(metavar="BEFORE.gpkg", help="The result of the earlier date.")],
    after: Annotated[Path, Argument(metavar="AFTER.gpkg", help="The result of the later date.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .gpkg, .geojson or .fgb file.")],
    zones: Annotated[
        str | None, Option(metavar="VECTOR", help="Count the changes in these polygons.")
    ] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="Those counts as .csv or .xlsx.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier outputs.")] = False,
    events: EventsOption = False,
) -> None:
    """Find the objects that are new, lost and unchanged between two dates."""
    with reporting(events) as reporter:
        from backend.analysis.compare_job import CompareOptions, compare

        compare(CompareOptions(before, after, out, zones, table, overwrite), reporter)


if __name__ == "__main__":
    run(command)
