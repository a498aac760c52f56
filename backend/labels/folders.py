"""How data sets lay out their folders: which file labels which image, and which part each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from backend.errors import RSDetectorError
from backend.labels.formats.yolo import Description
from backend.labels.image_names import (
    is_image_name,
    loose_stem,
    match_names,
    parts_of,
    shared_start,
    stem_of,
    stems_for,
)
from backend.labels.label_files import LABEL_SUFFIXES, is_label_file
from backend.labels.listing import Listing, name_key
from backend.labels.parsing import read_text

TRAIN, VALIDATION, TEST = "train", "val", "test"
_PART = re.compile(
    r"(?:.*[_ .-])?(?:(train)(?:ing)?|(val)(?:id|idation)?|(test)(?:ing)?)"
    r"(?:[_ -]?(?:\d+|data|set|images|labels|annotations|dev\d*))?"
)
_IMAGE_FOLDER = re.compile("images?|jpegimages|imgs?")
_LABEL_FOLDER = re.compile(r"labels?(_\d)?|labeltxt.*|annotations?|geojson.*|summarydata")
_SIDE_WORDS = (
    "segmentation|segm?|masks?|visuali[sz]ations?|vi[sz]|previews?|thumb(nail)?s?|overlays?|labels?|gt"
)
_SIDE_FOLDER = re.compile(
    rf"(.*[_ .-])?({_SIDE_WORDS})([_ .-].*)?|segmentation.*|.*visuali[sz]ation|annot.*"
    "|mul|pan|ms|ps-ms|mul-pansharpen|8band"
)
"""Pictures of the labels, and SpaceNet's products besides RGB."""
_SIDE_ENDING = re.compile(rf"[_ .-]({_SIDE_WORDS})$")
_SUFFIX_ORDER = (".png", ".jpeg", ".jpg", ".jp2", ".tiff", ".tif")
"""Of two images with one name, the later is more likely to be the original."""


def part_of(names: Iterable[str]) -> str | None:
    """TRAIN, VALIDATION or TEST, by the last of some folder or file names that says so."""
    found = [match for name in names if (match := _PART.fullmatch(name.casefold()))]
    return next(filter(None, found[-1].groups())) if found else None


def _rank(image: Path, root: Path) -> tuple[bool, int]:
    """Higher for imagery than for its mask or its preview."""
    folders = image.parts[shared_start(image.parts, root.parts) : -1]
    is_side = any(_SIDE_FOLDER.fullmatch(name.casefold()) for name in folders)
    suffix = image.suffix.lower()
    return not is_side, _SUFFIX_ORDER.index(suffix) if suffix in _SUFFIX_ORDER else len(_SUFFIX_ORDER) // 2


def _closeness(a: Path, b: Path, root: Path) -> tuple[bool, int]:
    """Higher for files in the same part of a data set, and then in folders of the same names."""
    first, second = (
        [name.casefold() for name in path.parts[len(root.parts) :]] for path in (a, b.with_suffix(""))
    )
    return part_of(first[:-1]) == part_of(second), len(set(first[:-1]) & set(second))


def label_folders(folder: Path, listing: Listing) -> list[Path]:
    """Where a folder's labels may be: in it, or in `labels` and the like next to `images`."""
    found = [folder]
    for n in [n for n, name in enumerate(folder.parts) if _IMAGE_FOLDER.fullmatch(name.casefold())][-1:]:
        siblings = [
            each
            for each in listing.folders(Path(*folder.parts[:n]))
            if _LABEL_FOLDER.fullmatch(each.name.casefold())
        ]
        # This puts `labels` first, and DOTA's later version before its earlier.
        siblings.sort(
            key=lambda each: (each.name.casefold() in ("labels", "labeltxt"), each.name.casefold()),
            reverse=True,
        )
        found += filter(None, (listing.find(each.joinpath(*folder.parts[n + 1 :])) for each in siblings))
    return found


def pair_files(
    images: Sequence[Path], others: Sequence[Path], root: Path, listing: Listing
) -> dict[Path, list[Path]]:
    """The files that may hold each image's labels, surest first. Masks and previews are left out.

    Args:
        images: The images of a data set.
        others: Label files to try for images whose folder has none in the usual places.
        root: The data set's folder.
        listing: The job's listing of folders.
    """
    folders_of = cache(partial(label_folders, listing=listing))
    pairs: dict[Path, list[Path]] = {}
    taken: set[Path] = set()
    for image in sorted(images, key=lambda image: _rank(image, root), reverse=True):
        files = [
            file for folder in folders_of(image.parent) for file in listing.with_stem(folder, image.stem)
        ]
        files = [file for file in files if is_label_file(file) and file not in taken]
        pairs[image] = sorted(files, key=lambda file: LABEL_SUFFIXES.index(file.suffix.lower()))
        taken.update(files)
    served = {image.parent for image, files in pairs.items() if files}
    bare = [image for image in images if image.parent not in served]
    pairs |= _pair_by_name(bare, [file for file in others if file not in taken], root)
    return _without_side_images({image: pairs[image] for image in images}, root)


def _pair_by_name(images: Sequence[Path], files: Sequence[Path], root: Path) -> dict[Path, list[Path]]:
    namesakes, pairs = defaultdict(list), defaultdict(list)
    for image in images:
        namesakes[loose_stem(stem_of(image.name))].append(image)
    for file in files:
        if found := namesakes.get(loose_stem(name_key(file.stem))):
            ranks = {
                image: (_rank(image, root)[0], _closeness(image, file, root), _rank(image, root))
                for image in found
            }
            best, *rest = sorted(ranks, key=lambda image: ranks[image], reverse=True)
            if rest and ranks[best] == ranks[rest[0]]:
                raise RSDetectorError(
                    f"{file} may be the labels of {best} or of {rest[0]}. Put it beside its image."
                )
            parts = {part_of(path.parts[len(root.parts) : -1]) for path in (best, file)}
            if len(parts - {None}) < 2:
                pairs[best].append(file)

    def sureness(file: Path) -> tuple[bool, bool, int, str]:
        folders = [name.casefold() for name in file.parts[len(root.parts) : -1]]
        is_horizontal_copy = any("hbb" in name or "task2" in name for name in folders)  # DOTA has both.
        version = next((name for name in folders if name.startswith("labeltxt")), "")
        is_labels = any(map(_LABEL_FOLDER.fullmatch, folders))
        return is_labels, not is_horizontal_copy, -LABEL_SUFFIXES.index(file.suffix.lower()), version

    for image, found in pairs.items():
        found.sort(key=sureness, reverse=True)
        if len(found) > 1 and sureness(found[0]) == sureness(found[1]):
            raise RSDetectorError(
                f"Both {found[0]} and {found[1]} may be the labels of {image}. Move one away."
            )
    return pairs


def _without_side_images(pairs: dict[Path, list[Path]], root: Path) -> dict[Path, list[Path]]:
    """A mask or a preview shows objects that it has no labels for, so it must not count as background."""

    def identity(image: Path) -> tuple[str | None, str]:
        return part_of(image.parts[len(root.parts) : -1]), loose_stem(stem_of(image.name))

    labelled = {identity(image) for image, files in pairs.items() if files}
    labelled |= {(None, stem) for _, stem in labelled}
    known = set(map(identity, pairs))
    twins = set()
    for image in (image for image, files in pairs.items() if not files):
        part, stem = identity(image)
        original = _SIDE_ENDING.sub("", stem)
        if (part, stem) in labelled or (original != stem and (part, original) in known):
            twins.add(image)
    with_labels = {image.parent for image, files in pairs.items() if files}
    side = {image.parent for image in pairs if image in twins or not _rank(image, root)[0]} - with_labels
    return {
        image: files
        for image, files in pairs.items()
        if not with_labels or (image not in twins and image.parent not in side)
    }


def find_images(
    names: Sequence[str], label_file: Path, root: Path | None, listing: Listing
) -> dict[str, Path]:
    """The file for each image name in a label file. A name that matches none is left out.

    Args:
        names: As the label file has them.
        label_file: Its absolute path.
        root: The data set's folder; None if the label file itself was given.
        listing: The job's listing of folders.
    """
    here, subset = label_file.parent, label_file.stem.rpartition("_")[2]
    usual = [base / sub for base in (here, here.parent) for sub in ("", "images", subset, f"images/{subset}")]
    usual = list(filter(None, map(listing.find, dict.fromkeys(usual))))
    found = {}
    for name in filter(is_image_name, names):
        paths = (listing.find(folder / name.strip().replace("\\", "/")) for folder in usual)
        if path := next(filter(None, paths), None):
            found[name] = path
    if len(found) == len(names):
        return found
    top = root or data_root(label_file)
    taken = set(found.values())
    indexes = [
        _images_by_stem(listing, top, True),
        *(_images_by_stem(listing, each, False) for each in usual),
    ]
    stems = {stem for name in names if name not in found for stem in stems_for(name)}
    files = sorted({file for index in indexes for stem in stems for file in index.get(stem, ())})
    images = [str(file) for file in files if file not in taken]

    def rank(image: str) -> tuple[object, ...]:
        is_imagery, by_suffix = _rank(Path(image), top)
        return (
            is_imagery,
            _closeness(Path(image), label_file, top),
            Path(image).is_relative_to(top),
            by_suffix,
        )

    matched = match_names([name for name in names if name not in found], images, label_file, rank)
    return found | {name: Path(image) for name, image in matched.items()}


@lru_cache(maxsize=16)
def _images_by_stem(listing: Listing, folder: Path, with_subfolders: bool) -> dict[str, list[Path]]:
    """Kept for the next label file, since there may be one for each image."""
    index = defaultdict(list)
    for file in listing.walk(folder) if with_subfolders else listing.files(folder):
        if is_image_name(file.name):
            index[loose_stem(stem_of(file.name))].append(file)
    return index


def data_root(label_file: Path) -> Path:
    """The folder of the data set that a label file describes."""
    return (
        label_file.parent.parent
        if _LABEL_FOLDER.fullmatch(label_file.parent.name.casefold())
        else label_file.parent
    )


def described_images(path: Path, description: Description, key: str, listing: Listing) -> list[Path]:
    """The images under one key of the `data.yaml` at the absolute `path`.

    Raises:
        RSDetectorError: If a folder, a list or an image that it names cannot be found.
    """
    here = path.parent
    roots = list(dict.fromkeys([here / description.root.replace("\\", "/"), here]))
    images = []
    for item in description.parts.get(key, ()):
        found = _locate(item, roots, listing) or _locate(f"{description.root}/{item}", [here], listing)
        if found is None:
            raise RSDetectorError(f"{path} gives {key}: {item}, which does not exist. Correct the path.")
        if found.is_dir():
            images += [file for file in listing.walk(found) if is_image_name(file.name)]
        elif is_image_name(found.name):
            images.append(found)
        else:
            lines = list(filter(None, map(str.strip, read_text(found).splitlines())))
            located = {line: _locate(line, [found.parent, *roots], listing) for line in lines}
            if missing := [line for line in lines if located[line] is None]:
                located |= find_images(missing, found, here, listing)
            for line, image in located.items():
                if image is None:
                    raise RSDetectorError(f"{found} lists {line}, which does not exist. Correct the list.")
                images.append(image)
    return images


def _locate(written: str, roots: Sequence[Path], listing: Listing) -> Path | None:
    """A path as it is written or else, as one from another machine needs, its longest ending that exists."""
    parts = parts_of(written)
    # An ending without its "train" or "val" would be the other part's folder.
    last = max(
        (n for n, name in enumerate(parts) if n >= len(parts) - 3 and name.isalpha() and part_of([name])),
        default=len(parts) - 1,
    )
    for ending in (written.replace("\\", "/"), *("/".join(parts[n:]) for n in range(last + 1))):
        for root in roots:
            if found := listing.find(Path(os.path.normpath(root / ending))):
                return found
    return None
