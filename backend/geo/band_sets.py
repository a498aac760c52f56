"""Rasters of one mosaic that store their pixels alike, and the role of each of their bands."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from backend.geo.band_names import COLOURS, NO_TAG
from backend.geo.raster import Raster
from backend.geo.sample import sample, valid_values


class BandSet:
    """`rasters` agree in data type and in band tags."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        self.rasters = tuple(rasters)
        self.tags = rasters[0].tags
        self.is_8_bit = rasters[0].dtype == "uint8" or rasters[0].palette is not None

    @cached_property
    def alpha_band(self) -> int | None:
        """The band that really holds transparency.

        NAIP and others tag near infrared as alpha. True alpha is, where not 0, mostly at its maximum.
        """
        if "alpha" not in self.tags:
            return None
        band = self.tags.index("alpha") + 1
        if len(self.tags) <= 2:
            return band
        values = valid_values(sample(self.rasters, (band,)))
        return band if not values.size or np.mean(values == values.max()) >= 0.5 else None

    @property
    def guessed_colours(self) -> bool:
        """Whether nothing but their order says that the first bands are red, green and blue."""
        return (
            len(self.tags) in (3, 4)
            and set(self.tags[:3]) <= set(NO_TAG)
            and self.tags[-1] not in COLOURS[:3]
        )

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """For each band "red", "green", "blue", "nir", "grey", "alpha" or else "band N"."""
        if self.rasters[0].palette is not None:
            return COLOURS[:3]
        roles = [
            tag if tag in COLOURS and self.tags.index(tag) == n else f"band {n + 1}"
            for n, tag in enumerate(self.tags)
        ]
        if self.guessed_colours:
            roles[:3] = COLOURS[:3]
        if self.alpha_band:
            roles[self.alpha_band - 1] = "alpha"
        imagery = [n for n, role in enumerate(roles) if role != "alpha"]
        if len(imagery) == 1:
            roles[imagery[0]] = "grey"
        elif len(imagery) == 4 and set(roles[:3]) == set(COLOURS[:3]) and self.tags[imagery[3]] in NO_TAG:
            roles[imagery[3]] = "nir"
        return tuple(roles)

    def number_of(self, role: str) -> int | None:
        """The band, counted from 1, that has a role. Grey serves for any colour, and green for grey."""
        count = len(self.roles)
        numbers = {f"band {n}": n for n in range(1, count + 1)} | {r: n for n, r in enumerate(self.roles, 1)}
        if "grey" in numbers:
            numbers |= dict.fromkeys(COLOURS[:3], numbers["grey"])
        elif "green" in numbers:
            numbers["grey"] = numbers["green"]
        return numbers.get(role)
