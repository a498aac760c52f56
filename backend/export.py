"""`python -m backend.export`: a model for Deepness and GeoDeep, or labels as tiles for another trainer."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from backend.console import EventsOption, parse_bands, reporting, run
from backend.errors import RSDetectorError
from backend.geometry.types import GeometryName


def command(
    to: Annotated[Literal["deepness", "coco", "yolo", "dota"], Option(help="The format to write.")],
    out: Annotated[Path, Option(help="An .onnx file for deepness; otherwise a folder.")],
    model: Annotated[str | None, Option(metavar="NAME_OR_FILE", help="With --to deepness.")] = None,
    image: Annotated[list[str] | None, Option(metavar="RASTER", help="May be repeated.")] = None,
    labels: Annotated[list[str] | None, Option(metavar="VECTOR", help="One, or one for each image.")] = None,
    area: Annotated[list[str] | None, Option(metavar="VECTOR", help="The fully labelled area.")] = None,
    class_field: Annotated[str | None, Option(help="The field that holds the class.")] = None,
    geometry: Annotated[GeometryName | None, Option(help="Default: the labels'.")] = None,
    tile: Annotated[int, Option(metavar="PX", help="The side of a tile.")] = 640,
    overlap: Annotated[int | None, Option(metavar="PX", help="Default: a fifth of the tile.")] = None,
    resolution: Annotated[float | None, Option(help="Metres a pixel. Default: the raster's.")] = None,
    bands: Annotated[str | None, Option(metavar="1,2,3", help="The red, green and blue bands.")] = None,
    crs: Annotated[str | None, Option(help="Takes the place of the rasters' own CRS.")] = None,
    pixel_size: Annotated[
        float | None, Option(metavar="METRES", help="The pixel size of images that have no CRS.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier export.")] = False,
    events: EventsOption = False,
) -> None:
    """Export a model for Deepness and GeoDeep, or labels as COCO, YOLO or DOTA tiles."""
    with reporting(events) as reporter:
        if to == "deepness":
            if model is None or image or labels:
                raise RSDetectorError(
                    "--to deepness exports a model. Give --model, and no --image or --labels."
                )
            from backend.modelfile.deepness import export_deepness

            export_deepness(model, out, overwrite)
            reporter.info(f"Wrote {out}.")
            reporter.data("result", out=str(out))
            return
        if model is not None or not image or not labels:
            raise RSDetectorError(f"--to {to} exports labels. Give --image and --labels, and no --model.")
        from backend.geo.checks import check_scale_options
        from backend.labels.check import check_labels
        from backend.labels.export import export_tiles
        from backend.labels.load import load_labels
        from backend.labels.options import LabelOptions

        check_scale_options(resolution)
        options = LabelOptions(
            image,
            labels,
            area or (),
            class_field=class_field,
            crs=crs,
            geometry=geometry,
            pixel_size=pixel_size,
        )
        labelset = load_labels(options)
        check_labels(labelset, reporter)
        exported = export_tiles(
            labelset,
            to,
            out,
            tile_px=tile,
            overlap_px=overlap,
            resolution_m=resolution,
            bands=parse_bands(bands),
            overwrite=overwrite,
            inputs=[str(path) for path in options.paths],
            reporter=reporter,
        )
        reporter.info(f"Wrote {exported.tiles:,} tiles with {exported.labels:,} labels to {exported.path}.")
        reporter.data("result", out=str(exported.path), tiles=exported.tiles, labels=exported.labels)


if __name__ == "__main__":
    run(command)
