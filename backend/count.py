"""`python -m backend.count`: count objects by class and zone, with an interval from a checked sample."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from backend.console import EventsOption, reporting, run


def command(
    result: Annotated[Path | None, Argument(metavar="RESULT.gpkg", help="What detection wrote.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Add N random cells to check.")] = None,
    seed: Annotated[int | None, Option(help="Makes --sample repeatable.")] = None,
    zones: Annotated[str | None, Option(metavar="VECTOR", help="Count in each of these polygons.")] = None,
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="The zones' counts: .gpkg, .geojson, .fgb, .csv or .xlsx. Repeatable."),
    ] = None,
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the figures as JSON.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report page.")] = None,
    objects: Annotated[
        str | None, Option(metavar="VECTOR", help="Count this layer's features, with no estimate.")
    ] = None,
    class_field: Annotated[str | None, Option(help="The field that holds the class. Default: class.")] = None,
    review: Annotated[
        bool, Option(help="Count with the review's corrections, or the model's objects.")
    ] = True,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier outputs.")] = False,
    events: EventsOption = False,
) -> None:
    """Count objects by class and zone, and estimate the true total from a checked random sample."""
    with reporting(events) as reporter:
        from backend.analysis.count_job import CountOptions, count

        options = CountOptions(
            result=result,
            zones=zones,
            out=out or (),
            json=json,
            report=report,
            overwrite=overwrite,
            sample=sample,
            seed=seed,
            objects=objects,
            class_field=class_field,
            review=review,
        )
        count(options, reporter)


if __name__ == "__main__":
    run(command)
