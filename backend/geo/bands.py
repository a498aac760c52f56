"""Which bands of a raster feed which inputs of a model."""

from collections.abc import Sequence

from backend.errors import RSDetectorError
from backend.geo.band_names import NO_TAG
from backend.geo.surface import Surface

_RGB = ("red", "green", "blue")


def choose_bands(
    surface: Surface, roles: Sequence[str], explicit: Sequence[int] | None = None
) -> tuple[int, ...]:
    """One band number, counted from 1, for each of a model's input `roles`."""
    if explicit is not None:
        return _checked(surface, roles, tuple(explicit))
    bands, count = surface.main_bands, len(surface.band_roles)
    numbers = tuple(bands.number_of(role) or 0 for role in roles)
    if not all(numbers):
        named = "" if set(bands.tags) <= set(NO_TAG) else f" ({', '.join(bands.tags[:16])})"
        example = ",".join(str(min(n, count)) for n in range(1, len(roles) + 1))
        raise RSDetectorError(
            f"{surface.name} has {count} band{'s' * (count > 1)}{named}, and none is marked as "
            f"{roles[numbers.index(0)]}. Name the bands that hold {', '.join(roles)} with --bands, as in "
            f"--bands {example}" + (", or use a model that was trained on these bands." if named else ".")
        )
    return numbers


def roles_of(surface: Surface, bands: Sequence[int]) -> tuple[str, ...]:
    """The roles to record for a model that is trained on these bands."""
    _check_range(surface, bands)
    roles = tuple(surface.band_roles[band - 1] for band in bands)
    return _RGB if roles == ("grey",) * 3 else roles


def _checked(surface: Surface, roles: Sequence[str], bands: tuple[int, ...]) -> tuple[int, ...]:
    _check_range(surface, bands)
    if len(bands) == 1 and tuple(roles) == _RGB:
        return bands * 3
    if len(bands) != len(roles):
        raise RSDetectorError(
            f"--bands names {len(bands)} bands, but the model takes {len(roles)} ({', '.join(roles)}). "
            "Name one band for each."
        )
    return bands


def _check_range(surface: Surface, bands: Sequence[int]) -> None:
    count = len(surface.band_roles)
    for band in bands:
        if not 1 <= band <= count:
            raise RSDetectorError(
                f"{surface.name} has no band {band}. Give --bands numbers from 1 to {count}."
            )
