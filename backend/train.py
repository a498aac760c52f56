"""Train or fine-tune a detector on labelled imagery."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from backend.console import EventsOption, parse_bands, reporting, run
from backend.geometry.types import GeometryName
from backend.reporting import SILENT
from backend.training.options import RECIPE_NAMES, TrainOptions
from backend.training.process_settings import keep_freed_memory, shorten_spin_waits
from backend.training.recipes import DEFAULT_RECIPE


def command(
    image: Annotated[
        list[str] | None, Option(metavar="RASTER", help="A labelled raster. Repeatable.")
    ] = None,
    labels: Annotated[list[str] | None, Option(metavar="VECTOR", help="Its labels. Repeatable.")] = None,
    examples: Annotated[
        list[str] | None, Option(metavar="VECTOR", help="Or only some of its objects. Repeatable.")
    ] = None,
    area: Annotated[
        list[str] | None, Option(metavar="VECTOR", help="Where every object is labelled. Default: inferred.")
    ] = None,
    class_field: Annotated[str | None, Option(help="The labels' field that holds the class.")] = None,
    data: Annotated[
        Path | None, Option(help="Or a COCO JSON, a YOLO data.yaml or a labelled folder.")
    ] = None,
    val: Annotated[Path | None, Option(help="Data to validate on. Default: a fifth of the labels.")] = None,
    out: Annotated[Path | None, Option(metavar="MODEL.onnx", help="The model to write.")] = None,
    start: Annotated[
        str | None, Option("--from", metavar="NAME_OR_FILE", help="A model to fine-tune.")
    ] = None,
    arch: Annotated[
        str | None,
        Option(
            metavar="NAME", help="sasam-quick, arfca-quick, arfca-quick-swin, or one in docs/detectors.md."
        ),
    ] = None,
    backbone: Annotated[str | None, Option(metavar="TIMM_NAME", help="A pretrained backbone.")] = None,
    geometry: Annotated[GeometryName | None, Option(help="What to find. Default: as the labels are.")] = None,
    bands: Annotated[str | None, Option(metavar="1,2,3", help="The bands to train on. Default: RGB.")] = None,
    resolution: Annotated[
        float | None, Option(metavar="METRES", help="The model's pixel size. Default: to suit the objects.")
    ] = None,
    minutes: Annotated[float | None, Option(help="The time for the whole command. Default: 5.")] = None,
    epochs: Annotated[int | None, Option(help="Or a number of passes over the labelled area.")] = None,
    steps: Annotated[int | None, Option(help="Or a number of batches.")] = None,
    recipe: Annotated[str, Option(metavar="NAME", help=f"{', '.join(RECIPE_NAMES)}.")] = DEFAULT_RECIPE,
    seed: Annotated[int, Option(help="Sets the random weights and the crops.")] = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda or mps.")] = "auto",
    crs: Annotated[str | None, Option(help="The rasters' CRS, where they lack the right one.")] = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="The pixel size of images that have no CRS.")
    ] = None,
    name: Annotated[str | None, Option(help="The model's name. Default: that of its file.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Default: beside the model.")] = None,
    check: Annotated[bool, Option("--check", help="Only check the labels; train nothing.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue a run that was stopped.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing model.")] = False,
    events: EventsOption = False,
) -> None:
    """Train or fine-tune a detector on labelled imagery."""
    # Starting Python came before this, and belongs to the time budget too.
    began = time.monotonic() - time.process_time()
    shorten_spin_waits()
    with reporting(events) as reporter:
        from backend.training import job

        options = TrainOptions(
            out=out,
            images=image or (),
            labels=labels or (),
            examples=examples or (),
            areas=area or (),
            class_field=class_field,
            data=data,
            val=val,
            crs=crs,
            pixel_size=pixel_size,
            start=start,
            arch=arch,
            backbone=backbone,
            geometry=geometry,
            bands=parse_bands(bands),
            resolution_m=resolution,
            minutes=minutes,
            epochs=epochs,
            steps=steps,
            recipe=recipe,
            seed=seed,
            device=device,
            name=name,
            report=report,
            resume=resume,
            overwrite=overwrite,
        )
        if check:
            job.read_labels(options, reporter)
        else:
            keep_freed_memory()
            # Under torchrun every process runs this command, and only the first reports.
            job.train(options, reporter if job.is_first_process() else SILENT, began=began)


if __name__ == "__main__":
    run(command)
