"""Score a model, or a layer of detections, against labels."""

from pathlib import Path
from typing import Annotated

from typer import Option

from backend.console import EventsOption, parse_bands, reporting, run
from backend.devices import DEVICES
from backend.geometry.types import GeometryName


def command(
    model: Annotated[str | None, Option(metavar="NAME_OR_FILE", help="The model to score.")] = None,
    detections: Annotated[str | None, Option(metavar="VECTOR", help="Or a layer of detections.")] = None,
    data: Annotated[Path | None, Option(help="A COCO JSON, a YOLO data.yaml or a labelled folder.")] = None,
    image: Annotated[
        list[str] | None, Option(metavar="RASTER", help="A labelled raster. Repeatable.")
    ] = None,
    labels: Annotated[list[str] | None, Option(metavar="VECTOR", help="The reference labels.")] = None,
    area: Annotated[list[str] | None, Option(metavar="VECTOR", help="Score only this area.")] = None,
    class_field: Annotated[str | None, Option(help="The labels' field that holds the class.")] = None,
    geometry: Annotated[
        GeometryName | None, Option(help="Compare as this, not as what was detected.")
    ] = None,
    iou: Annotated[float, Option(help="The overlap at which an object counts as found.")] = 0.5,
    match_distance: Annotated[
        float | None, Option(metavar="METRES", help="For points. Default: half the labels' spacing.")
    ] = None,
    min_score: Annotated[float | None, Option(help="The threshold. Default: the model's own.")] = None,
    bands: Annotated[str | None, Option(metavar="1,2,3", help="The bands to give the model.")] = None,
    resolution: Annotated[float | None, Option(metavar="METRES", help="Run at this pixel size.")] = None,
    crs: Annotated[str | None, Option(help="The rasters' CRS, where they lack the right one.")] = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="The pixel size of images that have no CRS.")
    ] = None,
    device: Annotated[str, Option(help=f"One of: {', '.join(DEVICES)}.")] = "auto",
    json: Annotated[Path | None, Option(metavar="FILE", help="Write the figures as JSON.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report page.")] = None,
    events: EventsOption = False,
) -> None:
    """Score a model, or a layer of detections, against labels."""
    with reporting(events) as reporter:
        from backend.scoring import job

        options = job.EvaluateOptions(
            model=model,
            detections=detections,
            data=data,
            images=image or (),
            labels=labels or (),
            areas=area or (),
            class_field=class_field,
            geometry=geometry,
            iou=iou,
            match_distance_m=match_distance,
            min_score=min_score,
            bands=parse_bands(bands),
            resolution_m=resolution,
            crs=crs,
            pixel_size=pixel_size,
            device=device,
            json=json,
            report=report,
        )
        job.evaluate(options, reporter)


if __name__ == "__main__":
    run(command)
