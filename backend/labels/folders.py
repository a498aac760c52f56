"""Data sets kept as folders: images with a label file each, laid out as for VOC, YOLO or DOTA."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from backend.errors import RSDetectorError
from backend.geo.surface import RASTER_SUFFIXES, open_surface
from backend.geo.vectors import area_px, read_area
from backend.labels.assembly import Entry
from backend.labels.label_files import LABEL_SUFFIXES, PIXEL_SUFFIXES, VECTOR_SUFFIXES, open_labels
from backend.labels.listing import Listing
from backend.labels.raw import RawLabels, read_bytes, read_text

VALIDATION_NAMES = ("val", "valid", "validation")
_IMAGE_FOLDERS = ("images", "jpegimages")
_LABEL_FOLDERS = ("labels", "labelTxt", "Annotations")
_CLASS_LISTS = ("classes.txt", "obj.names")
_SHOWN_FILES = 5


@dataclass
class FolderReader:
    """Pairs images with their label files, and remembers which were left over."""

    listing: Listing
    class_field: str | None
    crs: str | None
    _used: set[Path] = field(default_factory=set)
    _searched: set[Path] = field(default_factory=set)
    _unlabelled: int = 0

    def read_folder(self, root: Path) -> list[Entry]:
        """Images below a folder named `val` are for validation; those below `test` are left alone."""
        images = list(self._images(root))
        splits = [{part.casefold() for part in image.relative_to(root).parts[:-1]} for image in images]
        has_train = any("train" in split for split in splits)
        return [
            self._entry(image, (), has_train and not split.isdisjoint(VALIDATION_NAMES))
            for image, split in zip(images, splits, strict=True)
            if not (has_train and "test" in split)
        ]

    def read_yaml(self, path: Path) -> list[Entry]:
        """A YOLO `data.yaml`."""
        try:
            # The base loader keeps every value as text, so a class named "no" does not become False.
            data = yaml.load(read_bytes(path), yaml.BaseLoader)  # nosec B506
        except yaml.YAMLError as error:
            cause = " ".join(str(error).split())
            raise RSDetectorError(f"{path} is not valid YAML ({cause}). Correct it; save as UTF-8.") from None
        keys = {key.casefold(): value for key, value in data.items()} if isinstance(data, dict) else {}
        classes = _yaml_classes(path, keys.get("names"))
        train = self._yaml_images(path, keys, "train")
        val = [image for key in VALIDATION_NAMES for image in self._yaml_images(path, keys, key)]
        # Validating on the training images measures nothing, so such a list is not a validation set.
        learned = set(train)
        return [self._entry(image, classes, False) for image in train] + [
            self._entry(image, classes, bool(train)) for image in val if image not in learned
        ]

    def notes(self) -> list[str]:
        notes = []
        if self._unlabelled:
            notes.append(f"Images with no label file, which count as background: {self._unlabelled:,}.")
        unused = [
            path.name
            for folder in sorted(self._searched)
            for path in self.listing.children(folder)
            if path.suffix.lower() in LABEL_SUFFIXES
            and path not in self._used
            and not path.name.lower().endswith((".aux.xml", *_CLASS_LISTS))
        ]
        if unused:
            shown = ", ".join(unused[:_SHOWN_FILES]) + (", ..." if len(unused) > _SHOWN_FILES else "")
            notes.append(f"Files that were not read as any image's labels: {len(unused):,} ({shown}).")
        return notes

    def _images(self, folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
        if folder.resolve() in above:
            return
        for path in self.listing.children(folder):
            if path.is_dir():
                yield from self._images(path, (*above, folder.resolve()))
            elif path.suffix.lower() in RASTER_SUFFIXES:
                yield path

    def _yaml_images(self, path: Path, keys: dict[str, Any], key: str) -> list[Path]:
        value = keys.get(key) or []
        here = path.absolute().parent
        roots = [here / _posix(keys.get("path", "")), here]
        images: list[Path] = []
        for item in value if isinstance(value, list) else [value]:
            if item in ("null", "~"):
                continue
            found = self._first([root / part for root in roots for part in _readings(item)])
            if found is None:
                raise RSDetectorError(f"{path} gives {key}: {item}, which does not exist. Correct the path.")
            if found.is_dir():
                images += self._images(found)
                continue
            for line in filter(None, map(str.strip, read_text(found).splitlines())):
                image = self._first([folder / _posix(line) for folder in (found.parent, *roots)])
                if image is None:
                    raise RSDetectorError(f"{found} lists {line}, which does not exist. Correct the list.")
                images.append(image)
        return images

    def _first(self, paths: Sequence[Path]) -> Path | None:
        found = (self.listing.find(Path(os.path.normpath(path))) for path in paths)
        return next(filter(None, found), None)

    def _label_folders(self, image: Path) -> list[Path]:
        # Links are kept where possible, since the labels may lie beside the link and not beside its target.
        parts = (image.parent.resolve() if ".." in image.parts else image.absolute().parent).parts
        folders = [Path(*parts)]
        places = [n for n, part in enumerate(parts) if part.casefold() in _IMAGE_FOLDERS]
        for n in places[-1:]:
            folders += [Path(*parts[:n], name, *parts[n + 1 :]) for name in _LABEL_FOLDERS]
        return list(filter(None, map(self.listing.find, folders)))

    def _entry(self, image: Path, classes: Sequence[str], is_validation: bool) -> Entry:
        folders = self._label_folders(image)
        self._searched.update(folders)
        surface = open_surface(str(image), crs=self.crs)
        file = self._first([folder / (image.stem + end) for end in LABEL_SUFFIXES for folder in folders])
        area_names = [f"{image.stem}{joint}area{end}" for joint in "._" for end in VECTOR_SUFFIXES]
        area_file = self._first([folder / name for folder in folders for name in area_names])
        self._used.update(filter(None, (file, area_file)))
        if file is None:
            self._unlabelled += 1
            labels = RawLabels.of(image, [])
        else:
            if file.suffix.lower() in PIXEL_SUFFIXES:
                classes = classes or class_list(file, self.listing)
            labels = open_labels(str(file), self.class_field, classes)(surface)
        area = None if area_file is None else area_px(read_area(str(area_file)), surface)
        return Entry(surface, labels, area, is_validation)


def class_list(label_file: Path, listing: Listing) -> list[str]:
    """The names in the `classes.txt` that labelling tools leave beside YOLO files, or a folder or two up."""
    for folder in label_file.absolute().parents[:3]:
        for name in _CLASS_LISTS:
            if found := listing.find(folder / name):
                return [line.strip() for line in read_text(found).splitlines() if line.strip()]
    return []


def _posix(text: Any) -> str:
    return PureWindowsPath(str(text).strip()).as_posix()


def _readings(item: Any) -> list[str]:
    """Some exporters write ../train/images for a folder that lies beside the file."""
    return [_posix(item), _posix(item).removeprefix("../")]


def _yaml_classes(path: Path, names: Any) -> list[str]:
    if isinstance(names, dict) and set(names) == {str(n) for n in range(len(names))}:
        names = [names[str(n)] for n in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(name, str) for name in names):
        raise RSDetectorError(
            f"{path} has no usable `names`. List the classes in it, numbered from 0 with no gaps, as in "
            "`names: [car, ship]`."
        )
    return names
