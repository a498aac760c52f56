"""`python -m backend.detect`: find objects in rasters and write them as a vector layer."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from backend.console import EventsOption, parse_bands, reporting, run
from backend.devices import Device


def command(
    rasters: Annotated[list[str], Argument(metavar="RASTER...", help="Files, folders of images, or URLs.")],
    model: Annotated[str, Option(metavar="NAME_OR_FILE", help="A bundled model or an .onnx file.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .gpkg, .geojson, .fgb, .shp or .csv file.")
    ] = None,
    area: Annotated[
        str | None, Option(metavar="VECTOR", help="Keep objects centred in these polygons.")
    ] = None,
    min_score: Annotated[float | None, Option(help="From 0 to 1. Default: the model's threshold.")] = None,
    resolution: Annotated[float | None, Option(help="Metres a pixel. Default: the model's.")] = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="The pixel size of images that have no CRS.")
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="1,2,3", help="The band for each input of the model.")
    ] = None,
    overlap: Annotated[int | None, Option(metavar="PX", help="Between tiles. Default: the model's.")] = None,
    crs: Annotated[str | None, Option(help="Takes the place of the rasters' own CRS.")] = None,
    overlapping: Annotated[
        Literal["auto", "merge", "separate"],
        Option(help="Whether rasters that overlap and differ are one survey or separate dates."),
    ] = "auto",
    classes: Annotated[str | None, Option(metavar="A,B", help="Keep only these classes.")] = None,
    min_size: Annotated[
        float | None, Option(metavar="METRES", help="Keep objects at least this long.")
    ] = None,
    max_size: Annotated[
        float | None, Option(metavar="METRES", help="Keep objects at most this long.")
    ] = None,
    best_class: Annotated[
        bool, Option("--best-class", help="Keep one class for an object that is found as several.")
    ] = False,
    thorough: Annotated[
        bool, Option("--thorough", help="Average eight flips and shifts of each tile. Steadier, and slower.")
    ] = False,
    out_crs: Annotated[
        str | None, Option(metavar="CRS", help="Of the output. Default: the first raster's.")
    ] = None,
    device: Annotated[Device, Option(help="Where the model runs.")] = "auto",
    preview: Annotated[
        Path | None, Option(metavar="PNG", help="Also draw the result on the imagery.")
    ] = None,
    candidates: Annotated[
        bool, Option("--candidates", help="Also write the objects below the threshold.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on from an interrupted run.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
    keep_review: Annotated[
        bool, Option("--keep-review", help="Apply the output's review although it was made on other imagery.")
    ] = False,
    checkpoint: Annotated[bool, Option(help="Keep an interrupted run's tiles for --resume.")] = True,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the inputs and estimate the time.")] = False,
    events: EventsOption = False,
) -> None:
    """Find objects in rasters and write them as a vector layer."""
    with reporting(events) as reporter:
        from backend.inference.job import DetectOptions, detect, estimate

        options = DetectOptions(
            rasters=rasters,
            model=model,
            out=out,
            area=area,
            min_score=min_score,
            resolution=resolution,
            pixel_size=pixel_size,
            bands=parse_bands(bands),
            overlap=overlap,
            crs=crs,
            overlapping=overlapping,
            classes=None if classes is None else classes.split(","),
            min_size=min_size,
            max_size=max_size,
            best_class=best_class,
            thorough=thorough,
            out_crs=out_crs,
            keep_review=keep_review,
            device=device,
            preview=preview,
            candidates=candidates,
            resume=resume,
            overwrite=overwrite,
            checkpoint=checkpoint,
            scheduler=scheduler,
        )
        if dry_run:
            estimate(options, reporter)
        else:
            detect(options, reporter)


if __name__ == "__main__":
    run(command)
