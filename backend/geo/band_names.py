"""What a raster's own metadata says that each band holds."""

import re
from collections.abc import Sequence

from rasterio.io import DatasetReader

COLOURS = ("red", "green", "blue", "nir")
NO_TAG = ("undefined", "gray", "alpha", "palette")
"""The colour tags that file formats give by default, and that say nothing of a band's wavelength."""

_PATTERNS = {
    "red edge": r"\bred ?edge\b|^(re|reg)\b",
    "coastal": r"\b(coastal|aerosol|(deep|ultra) blue)\b",
    "swir": r"\b(swir|short ?wave)\b",
    "thermal": r"\b(thermal|lwir|tir)\b",
    "nir": r"\b(nir|(near ?)?infra ?red|near ?ir|ir)\b|^n$",
    "red": r"\bred\b|^r$",
    "green": r"\bgreen\b|^g$",
    "blue": r"\bblue\b|^b$",
    "yellow": r"\byellow\b",
    "index": r"\b(ndvi|ndre|ndwi|evi)\b",
    "height": r"\b(dsm|dtm|dem|chm|ndsm|height|elevation)\b",
}
_SATELLITE_BANDS = {"2": "blue", "3": "green", "4": "red", "8": "nir"}
"""Sentinel-2's numbers. Landsat 8 and 9 share the first three."""


def meaning(name: str) -> str | None:
    """What a band of this name holds, such as "nir" for "Band 4 (Near-Infrared)". None if it does not say."""
    words = " ".join(re.findall(r"[a-z]+|\d+", name.lower()))
    return next((role for role, pattern in _PATTERNS.items() if re.search(pattern, words)), None)


def band_tags(dataset: DatasetReader) -> tuple[str, ...]:
    """Each band's meaning, in lower case. A band's name counts before its colour tag."""
    tags = [meaning(tag.name) or tag.name.lower() for tag in dataset.colorinterp]
    names = [
        description or dataset.tags(band).get("BandName", "")
        for band, description in enumerate(dataset.descriptions, 1)
    ]
    named = _by_satellite_number(names) or [meaning(name) for name in names]
    if len(names) == 1 or len(set(named)) == 1:  # one name for all bands is a title, such as "Green Bay"
        return tuple(tags)
    return tuple(
        role or ("undefined" if tag in named else tag) for role, tag in zip(named, tags, strict=True)
    )


def _by_satellite_number(names: Sequence[str]) -> list[str | None] | None:
    """Names such as B08, B04, B03. A plain count from B1 upwards or down to it says nothing."""
    matches = [re.fullmatch(r"(?:sr_)?b0?(\d+a?)", name.lower()) for name in names]
    numbers = [match[1] for match in matches if match]
    if len(numbers) < len(names) or set(numbers) == {str(n + 1) for n in range(len(names))}:
        return None
    return [_SATELLITE_BANDS.get(number, f"B{number}") for number in numbers]
