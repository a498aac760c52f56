"""Matches the image names in a label file, which may have been written on another machine, to real files."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.geo.surface import RASTER_SUFFIXES
from backend.labels.listing import name_key

_IMAGE_HEADING = re.compile(
    "(image|img|file|raster|tile|chip|photo|picture|frame|scene|patch)(file)?(path|name|id|url)?|path"
)
_SPACENET = re.compile(r"(aoi_\d+_[a-z]+).*_(img\d+)$")
_UPLOAD_PREFIX = re.compile("^(?![0-9]{8})[0-9a-f]{8}-")


def parts_of(name: str) -> list[str]:
    """The folders and the file name of a path from any system."""
    return [part for part in re.split(r"[\\/]", name.strip()) if part not in ("", ".", "..")] or [""]


def _split(name: str) -> tuple[list[str], str, str]:
    *folders, file = parts_of(name_key(name))
    stem, dot, end = file.rpartition(".")
    return (folders, stem, dot + end) if dot + end in RASTER_SUFFIXES else (folders, file, "")


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """How many names two paths have in common before they part."""
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def is_image_name(name: str) -> bool:
    """Whether a text ends as an image's file name does."""
    return name[name.rfind(".") :].strip().lower() in RASTER_SUFFIXES


def stem_of(name: str) -> str:
    """An image's name in lower case, without its folders or extension."""
    return _split(name)[1]


def loose_stem(stem: str) -> str:
    """Without the prefix that Label Studio gives an upload, or the product in a SpaceNet name."""
    if found := _SPACENET.search(stem):
        return "_".join(found.groups())
    return _UPLOAD_PREFIX.sub("", stem)


def stems_for(name: str) -> list[str]:
    """The loose stems that the image of this name may have. An upload always has a prefix."""
    folders, stem, _ = _split(name)
    return [loose_stem(stem), *[stem.partition("-")[2]] * ("upload" in folders)]


def match_names(
    names: Iterable[str],
    images: Iterable[str],
    label_file: Path,
    rank: Callable[[str], tuple[Any, ...]] = lambda _: (),
) -> dict[str, str]:
    """The image that each name means. A name that means none of them is left out.

    Args:
        names: As the label file has them, with or without folders and an extension.
        images: The paths of the images that are there.
        label_file: Where the names come from.
        rank: Decides between images that fit a name equally well. The highest wins.

    Raises:
        RSDetectorError: If a name could mean two images, or two different paths could mean one image.
    """
    exact, loose = defaultdict(list), defaultdict(list)
    for image in dict.fromkeys(images):
        parts = _split(image if "://" in image else str(Path(image).absolute()))
        exact[parts[1]].append((image, parts))
        loose[loose_stem(parts[1])].append((image, parts))
    claims = defaultdict(list)
    for name in names:
        folders, stem, suffix = _split(name)
        similar = [image for each in dict.fromkeys(stems_for(name)) for image in loose.get(each, ())]
        fits = []
        for image, (own_folders, _, own_suffix) in exact.get(stem) or similar:
            shared = shared_start(folders[::-1], own_folders[::-1])
            is_whole = shared == len(folders) and suffix in ("", own_suffix) and (stem in exact or not suffix)
            if is_whole or not _is_another_file(label_file.parent.joinpath(name.replace("\\", "/")), image):
                fits.append(((stem in exact, shared, suffix == own_suffix, *rank(image)), is_whole, image))
        fits.sort(reverse=True)
        if len(fits) > 1 and fits[0][0] == fits[1][0]:
            raise RSDetectorError(
                f"{label_file} names the image {name}, which may be {fits[1][2]} or {fits[0][2]}. Add its "
                "folder to the name, or leave one of them out."
            )
        if fits:
            claims[fits[0][2]].append((*fits[0][:2], name))
    matched: dict[str, str] = {}
    for image, rivals in claims.items():
        best = max(fit for fit, _, _ in rivals)
        partial = [name for fit, is_whole, name in rivals if fit == best and not is_whole]
        if len({tuple(parts_of(name_key(name))) for name in partial}) > 1:
            raise RSDetectorError(
                f"{label_file} names both {partial[0]} and {partial[-1]}, and {image} may be either. Keep "
                "the images in folders with those names."
            )
        matched |= {name: image for fit, is_whole, name in rivals if is_whole or fit == best}
    return matched


def _is_another_file(named: Path, image: str) -> bool:
    """Whether the named file exists too, and is not a copy or a conversion of `image`."""
    if not (os.path.isfile(named) and os.path.isfile(image)):  # noqa: PTH113 - they never raise
        return False
    return named.suffix.lower() == Path(image).suffix.lower() and not filecmp.cmp(named, image)


def image_column(
    columns: Mapping[str, Sequence[str]], images: Iterable[str], in_pixels: bool, nearby: Iterable[str] = ()
) -> str | None:
    """The column that names each row's image, found by its values whatever its heading is.

    Args:
        columns: A table's columns, besides its coordinates and its class.
        images: The paths of the images that the rows are wanted for.
        in_pixels: Rows in pixels have no position without their image. For them, a column of image names
            counts even if it names none of `images`, so that they do not land on a wrong one.
        nearby: Other images that the rows may name.

    Raises:
        RSDetectorError: If a column of numbers may name images, or may match their names by chance.
    """
    wanted = {loose_stem(stem_of(image)) for image in images}
    known = wanted | {loose_stem(stem_of(image)) for image in nearby}
    fits, doubtful = {}, []
    for heading, values in columns.items():
        sample = [value for value in values[:: 1 + len(values) // 50] if value]
        has_files = bool(sample) and all(map(is_image_name, sample))
        is_evident = (
            has_files or _IMAGE_HEADING.fullmatch(re.sub(r"[\W_]", "", heading).casefold()) is not None
        )
        distinct = set(values) - {""}
        if not is_evident and sample and all(re.fullmatch(r"[-+\d.,eE]+", value) for value in sample):
            if in_pixels and 1 < len(distinct) < len(values) and distinct <= known and distinct != {"0", "1"}:
                doubtful.append(heading)
            continue
        stems = {loose_stem(stem_of(value)) for value in distinct}
        hits, are_all_images = len(stems & wanted), stems <= known
        if stems and (
            (hits or is_evident or are_all_images) if in_pixels else hits and (is_evident or are_all_images)
        ):
            fits[heading] = (hits, is_evident)
    if doubtful and not fits:
        raise RSDetectorError(
            f"The numbers in the column {doubtful[0]!r} are also names of images. If they name each row's "
            "image, head the column `image`. If they do not, remove it."
        )
    return max(fits, key=lambda heading: fits[heading], default=None)
