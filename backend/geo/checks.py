"""What every command checks, and says, about the scale and the bands of its imagery."""

import math
from collections.abc import Iterable, Sequence

from backend.errors import RSDetectorError
from backend.geo.surface import Surface

_COARSE_WARNING = 3
"""Past this much upsampling, objects are too blurred for a model to be trusted."""


def check_scale_options(resolution: float | None = None, pixel_size: float | None = None) -> None:
    """Refuse a value of `--resolution` or `--pixel-size` that is not a finite number above 0."""
    for flag, value in (("--resolution", resolution), ("--pixel-size", pixel_size)):
        if value is not None and not 0 < value < math.inf:
            raise RSDetectorError(f"{flag} {value} is not a pixel size. Give metres, above 0.")


def imagery_warnings(
    surfaces: Iterable[Surface],
    bands: Sequence[int] | None = None,
    resolution: float | None = None,
    model_resolution_m: float | None = None,
) -> list[str]:
    """Warnings about band order and scale. Each kind comes once, for the first surface that it applies to.

    Args:
        surfaces: The imagery of a job.
        bands: The value of `--bands`.
        resolution: The value of `--resolution`.
        model_resolution_m: The pixel size that the model was trained on, if there is a model and it has one.
    """
    found: dict[str, str] = {}
    for surface in surfaces:
        pixel_m = surface.georef.pixel_size_m
        if pixel_m is None and (resolution or model_resolution_m):
            effect = (
                "--resolution is ignored"
                if resolution
                else f"it cannot be resampled to the model's {model_resolution_m:g} m"
            )
            found.setdefault(
                "unknown scale",
                f"{surface.name} has no CRS, so its pixel size is unknown and {effect}. Give the size of its "
                "pixels in metres with --pixel-size or, if it has map coordinates, their CRS with --crs.",
            )
        if pixel_m and model_resolution_m and max(pixel_m) > _COARSE_WARNING * model_resolution_m:
            found.setdefault(
                "coarse",
                f"{surface.name} has {max(pixel_m):.3g} m pixels, {max(pixel_m) / model_resolution_m:.1f} "
                f"times coarser than the {model_resolution_m:.3g} m that the model was trained on, so it "
                "will miss objects. Use finer imagery, or fine-tune the model on this imagery.",
            )
        if bands is None and surface.main_bands.guessed_colours and len(surface.band_roles) == 4:
            found.setdefault(
                "band order",
                f"{surface.name} has no colour tags, so its first three bands are read as red, green, blue. "
                "If they are blue, green, red, give --bands 3,2,1.",
            )
    return list(found.values())
