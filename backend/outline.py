"""`python -m backend.outline`: turn a layer of boxes or points into outlines."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from backend.console import EventsOption, parse_bands, reporting, run


def _ask(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def command(
    rasters: Annotated[list[str], Argument(metavar="RASTER...", help="Files, folders of images, or URLs.")],
    objects: Annotated[str, Option(metavar="VECTOR", help="Boxes or points, or a result file.")],
    out: Annotated[Path, Option(metavar="FILE", help="A .gpkg, .geojson, .fgb, .shp or .csv file.")],
    regularise: Annotated[
        bool, Option("--regularise", help="Give buildings straight sides and right angles.")
    ] = False,
    size: Annotated[
        float | None, Option(metavar="METRES", help="The typical length of the objects at points.")
    ] = None,
    class_field: Annotated[str | None, Option(metavar="NAME", help="The field that holds the class.")] = None,
    download: Annotated[
        bool, Option("--download", help="Download the model without asking, if it is not here yet.")
    ] = False,
    model_folder: Annotated[
        Path | None, Option(metavar="FOLDER", help="Holds SAM 2.1 tiny's model.safetensors, for offline use.")
    ] = None,
    bands: Annotated[str | None, Option(metavar="1,2,3", help="The red, green and blue bands.")] = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="The pixel size of images that have no CRS.")
    ] = None,
    crs: Annotated[str | None, Option(help="Takes the place of the rasters' own CRS.")] = None,
    overlapping: Annotated[
        Literal["auto", "merge", "separate"],
        Option(help="Whether rasters that overlap and differ are one survey or separate dates."),
    ] = "auto",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
    events: EventsOption = False,
) -> None:
    """Turn a layer of boxes or points into outlines, with SAM 2.1 tiny."""
    with reporting(events) as reporter:
        from backend.outlining.job import OutlineOptions, outline

        options = OutlineOptions(
            rasters=rasters,
            objects=objects,
            out=out,
            regularise=regularise,
            size=size,
            class_field=class_field,
            download=download,
            model_folder=model_folder,
            bands=parse_bands(bands),
            pixel_size=pixel_size,
            crs=crs,
            overlapping=overlapping,
            overwrite=overwrite,
        )
        can_ask = not events and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        outline(options, reporter, _ask if can_ask else None)


if __name__ == "__main__":
    run(command)
