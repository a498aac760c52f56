"""The rows of the table: each job on each input, declared once for all interfaces."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.jobs.inputs import PHOTO_COUNT, PHOTO_PX, PHOTOS, PLOT, REGION, SHEETS, TOWN

INTERFACES = ("terminal", "python", "processing", "panels")
MODEL, STEPS = "tree-crowns", 20
_IN_QGIS = ("processing", "panels")


@dataclass(frozen=True)
class Case:
    """`arguments` and `options` are those of the command. `outputs` are options that name a new file."""

    job: str
    key: str
    title: str
    arguments: tuple[str | Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    interfaces: tuple[str, ...] = INTERFACES

    @property
    def name(self) -> str:
        return f"{self.job}/{self.key}"

    def steps(self, folder: Path) -> list[tuple[str, tuple[Any, ...], dict[str, Any]]]:
        """Each command with its arguments and options, writing into `folder`."""
        options = self.options | {option: folder / name for option, name in self.outputs.items()}
        if self.job != "find":
            return [(self.job, self.arguments, options)]
        return [
            ("train", (), options | {"recipe": "instant"}),
            ("detect", (options["image"],), {"model": options["out"], "out": folder / "found.gpkg"}),
        ]


def cases(cog_url: str, sam_folder: Path) -> list[Case]:
    """`cog_url` serves the town's raster with a delay. `sam_folder` holds SAM's weights."""
    plot, town, million = "A plot of 1 megapixel", "A town of 67 megapixels", "A million objects"
    rasters = (("small", plot, PLOT), ("large", town, TOWN))
    results = (("small", "The plot's objects", PLOT), ("large", million, REGION))
    model, found, trained = {"model": MODEL}, {"out": "found.gpkg"}, {"out": "model.onnx"}
    photos = "{:,} photos of {} x {} px".format(PHOTO_COUNT, *PHOTO_PX)
    return [
        *(Case("detect", key, title, (site.raster,), model, found) for key, title, site in rasters),
        Case("detect", "photos", photos, (PHOTOS,), model, found),
        Case("detect", "sheets", "The town as four JPEG sheets", (SHEETS,), model, found),
        Case("detect", "cog", "The town as a COG, 50 ms away", (cog_url,), model, found),
        Case("detect", "xyz", "The town as an XYZ layer, 50 ms away", (TOWN.raster,), model, found, _IN_QGIS),
        *(
            Case("train", key, title, (), {"image": s.raster, "labels": s.labels, "steps": STEPS}, trained)
            for key, title, s in rasters
        ),
        *(
            Case("find", key, title, (), {"image": site.raster, "examples": site.examples}, trained)
            for key, title, site in rasters
        ),
        *(
            Case("evaluate", key, title, (), options, {"report": "scores.html"})
            for key, title, options in (
                ("small", "A model on the plot", {**model, "image": PLOT.raster, "labels": PLOT.labels}),
                ("large", million, {"detections": REGION.before, "labels": REGION.labels}),
            )
        ),
        *(
            Case("count", key, title, (s.before,), {"zones": s.zones}, {"out": "n.gpkg", "report": "n.html"})
            for key, title, s in results
        ),
        *(
            Case("compare", key, title, (site.before, site.after), {}, {"out": "change.gpkg"})
            for key, title, site in results
        ),
        *(
            Case("outline", key, title, (PLOT.raster,), {"objects": boxes, "model_folder": sam_folder}, found)
            for key, title, boxes in (
                ("small", "Ten boxes", PLOT.examples),
                ("large", "The plot's objects", PLOT.labels),
            )
        ),
        *(
            Case(
                "export", key, title, (), {"to": "coco", "image": s.raster, "labels": s.labels}, {"out": "t"}
            )
            for key, title, s in rasters
        ),
    ]
