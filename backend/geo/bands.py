"""Which bands of a raster feed which inputs of a model."""

from collections.abc import Sequence

from backend.errors import RSDetectorError
from backend.geo.surface import Surface

_RGB = ("red", "green", "blue")


def choose_bands(
    surface: Surface, roles: Sequence[str], explicit: Sequence[int] | None = None
) -> tuple[int, ...]:
    """One band number, counted from 1, for each of a model's input `roles`."""
    if explicit is not None:
        return _checked(surface, roles, tuple(explicit))
    have = surface.band_roles
    numbers = {f"band {n}": n for n in range(1, len(have) + 1)} | {role: n for n, role in enumerate(have, 1)}
    if "grey" in numbers:
        numbers |= dict.fromkeys(_RGB, numbers["grey"])
    elif "green" in numbers:
        numbers["grey"] = numbers["green"]
    if missing := [role for role in roles if role not in numbers]:
        example = ",".join(str(min(n, len(have))) for n in range(1, len(roles) + 1))
        raise RSDetectorError(
            f"{surface.name} has {len(have)} band{'s' * (len(have) > 1)}, and none is marked as "
            f"{missing[0]}. Name the bands that hold {', '.join(roles)} with --bands, as in --bands "
            f"{example}."
        )
    return tuple(numbers[role] for role in roles)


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
