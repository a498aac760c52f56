"""The options that say where labels are, which training, scoring and export share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from backend.errors import RSDetectorError
from backend.geometry.types import GeometryName


@dataclass(frozen=True)
class LabelOptions:
    """Either `data`, or `images` with `labels`. docs/labels.md describes each option."""

    images: Sequence[str | Path] = ()
    labels: Sequence[str | Path] = ()
    """One file for each image, or one for them all."""
    areas: Sequence[str | Path | None] = ()
    """One layer for each image, or one for them all."""
    data: str | Path | None = None
    class_field: str | None = None
    crs: str | None = None
    """Takes the place of the rasters' own CRS."""
    geometry: GeometryName | None = None
    """Takes the place of the geometry that the labels suggest."""
    pixel_size: float | None = None
    """In metres, for rasters that have no CRS."""
    may_choose_outlines: bool = True
    """False where outlines are of no use, so that polygons suggest boxes or oriented boxes."""

    @classmethod
    def of(cls, options: Any) -> Self:
        """The label options among a job's options, whose fields have the same names."""
        return cls(**{name: getattr(options, name) for name in cls.__annotations__ if hasattr(options, name)})

    @property
    def paths(self) -> list[Path]:
        """The files and folders that the options name, without a layer's name or a CRS."""
        specs = (self.data, *self.images, *self.labels, *self.areas)
        return [Path(str(spec).partition("|")[0]) for spec in specs if spec]

    def check(self) -> None:
        """Raise `RSDetectorError` if the options contradict each other. Reads no file."""
        from backend.geo.checks import check_scale_options  # GDAL is slow to import.

        check_scale_options(pixel_size=self.pixel_size)
        if self.data is not None:
            if self.images or self.labels:
                raise RSDetectorError(
                    "--data lists its own images and labels. Leave out --image and --labels."
                )
            if len(self.areas) > 1:
                raise RSDetectorError(
                    "--data takes one --area for all of its images. Merge the areas into one layer."
                )
            return
        if not self.labels:
            raise RSDetectorError(
                "Give the labels in one of two ways: --image RASTER --labels VECTOR, or --data PATH."
            )
        if not self.images:
            raise RSDetectorError("These labels need the raster that they were drawn on. Add --image.")
        for flag, values in (("--labels", self.labels), ("--area", self.areas or [None])):
            if len(values) not in (1, len(self.images)):
                raise RSDetectorError(
                    f"There are {len(self.images)} --image and {len(values)} {flag}. Give one {flag} for "
                    "each image, or one for them all."
                )
