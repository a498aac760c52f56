"""Reads a data set as a labelling tool exports it: a folder, a zip archive or the file that describes it."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from backend.archives import unpacked
from backend.errors import RSDetectorError
from backend.geo.surface import Surface
from backend.geo.vectors import VECTOR_SUFFIXES, area_px, read_area
from backend.labels import folders
from backend.labels.assembly import Entry
from backend.labels.folders import TEST, TRAIN, VALIDATION, part_of
from backend.labels.formats import yolo
from backend.labels.image_names import image_column, is_image_name
from backend.labels.label_files import LabelReader, is_label_file
from backend.labels.parsing import NotLabelsError, as_text, read_json
from backend.labels.placing import Part, place, place_parts, rows_by_image
from backend.labels.raw import LabelFile, RawLabels, Reading
from backend.results.reading import check_labels_fit

MAX_DATA_ARCHIVE_BYTES = 20 * 10**9
_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml")
_COCO_NAMES = ("annotations.json", "_annotations.coco.json", "train.json")
_YAML_PARTS = {"train": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION}
_SHOWN_FILES = 5


class DataSetReader:
    """Finds a data set's images and labels. `notes` then says what was assumed or left out."""

    def __init__(self, reading: Reading, open_image: Callable[[str], Surface]) -> None:
        self.notes: list[str] = []
        self.faults: list[str] = []
        """Why images were left out although they have labels."""
        self._reader = LabelReader(reading)
        self._listing = self._reader.listing
        self._open_image = open_image

    def read(self, path: Path) -> list[Entry]:
        """Each image with its labels, in its pixels.

        Raises:
            RSDetectorError: If the labels cannot be read, or it is not clear which image they belong to.
        """
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long
            raise RSDetectorError(f"{path} does not exist. Check the path.")
        # Links are kept where possible, since labels may lie beside a link and not beside its target.
        path = path.resolve() if ".." in path.parts else path.absolute()
        if path.suffix.lower() == ".zip" and path.is_file():
            path = unpacked(path, MAX_DATA_ARCHIVE_BYTES)
        if path.is_dir():
            return self._read_folder(path)
        if path.suffix.lower() in (".yaml", ".yml"):
            return self._read_yaml(path)
        if not is_label_file(path) or path.suffix.lower() in VECTOR_SUFFIXES:
            raise RSDetectorError(
                f"{path} is not a data set. Give a folder, a YOLO data.yaml or a file that names its images; "
                "for one raster use --image and --labels."
            )
        return self._read_lists([path], None)

    def _read_folder(self, root: Path) -> list[Entry]:
        if description := self._find_yaml(root):
            return self._read_yaml(description)
        files = self._listing.walk(root)
        images = [file for file in files if is_image_name(file.name)]
        label_files = list(filter(is_label_file, files))
        lists = [file for file in label_files if file.suffix.lower() not in (".txt", *VECTOR_SUFFIXES)]
        is_coco = any(
            file.name.lower() in _COCO_NAMES and file.parent in (root, root / "train") for file in lists
        )
        pairs = {} if is_coco else folders.pair_files(images, label_files, root, self._listing)
        if any(pairs.values()):
            parts = {image: part_of(image.relative_to(root).parts[:-1]) for image in pairs}
            try:
                return self._read_pairs(pairs, parts, root, len(images))
            except NotLabelsError as error:  # The files beside the images may be their metadata.
                with suppress(NotLabelsError):
                    return self._read_lists(lists, root)
                raise error from None
        if lists:
            return self._read_lists(
                [file for file in lists if file.suffix.lower() == ".json" or not is_coco], root
            )
        if images:
            raise RSDetectorError(
                f"{root} holds no labels for its images. Each image needs a label file of the same name, or "
                "one file must list them all. For a layer that covers many images, use --image and --labels."
            )
        return []

    def _find_yaml(self, folder: Path) -> Path | None:
        """The `data.yaml` of a folder, which an archive may have wrapped in further folders."""
        files = [file for file in self._listing.files(folder) if file.suffix.lower() in (".yaml", ".yml")]
        for file in sorted(files, key=lambda file: file.name.lower() not in _DESCRIPTIONS):
            try:
                if any(map(yolo.read_description(file).parts.get, _YAML_PARTS)):
                    return file
            except RSDetectorError:  # Other YAML files hold settings.
                if file.name.lower() in _DESCRIPTIONS:
                    raise
        inner = self._listing.folders(folder)
        is_wrapper = len(inner) == 1 and not self._listing.files(folder) and not inner[0].is_symlink()
        return self._find_yaml(inner[0]) if is_wrapper else None

    def _read_yaml(self, path: Path) -> list[Entry]:
        description = yolo.read_description(path)
        self._reader.reading = replace(
            self._reader.reading, classes=description.classes, keypoints=description.has_keypoints
        )
        parts: dict[Path, str | None] = {}
        for key, part in _YAML_PARTS.items():
            # Validating on training images measures nothing, so an image in both parts is for training.
            for image in folders.described_images(path, description, key, self._listing):
                parts.setdefault(image, part)
        return self._read_pairs(
            folders.pair_files(list(parts), (), path.parent, self._listing), parts, path.parent, len(parts)
        )

    def _read_pairs(
        self, pairs: dict[Path, list[Path]], parts: dict[Path, str | None], root: Path, image_count: int
    ) -> list[Entry]:
        """Images with a label file each. One that has none is background."""
        has_train = TRAIN in parts.values()
        images = [image for image in pairs if not (has_train and parts[image] == TEST)]
        files = yolo.settle_spare_numbers(
            [self._first_readable(image, pairs[image]) for image in images], self._reader.reading
        )
        near = {
            folder: folders.label_folders(folder, self._listing)
            for folder in {image.parent for image in images}
        }
        used = {Path(file.labels.source) for file in files}
        entries, class_names = [], _arcgis_classes(root)
        for image, file in zip(images, files, strict=True):
            surface = self._open_image(str(image))
            check_labels_fit(file.labels.source, [surface])
            if self._is_other_image(file, Part(surface, stated_size=next(iter(file.images.values()), None))):
                continue
            (labels,) = place(file, [surface], self._listing, is_own_file=True)
            labels = replace(labels, names=[class_names.get(name.strip(), name) for name in labels.names])
            areas = [
                file
                for folder in near[image.parent]
                for joint in "._"
                for file in self._listing.with_stem(folder, f"{image.stem}{joint}area")
                if file.suffix.lower() in (*VECTOR_SUFFIXES, ".json")
            ]
            used.update(areas[:1])
            area = area_px(read_area(areas[0]), surface) if areas else None
            entries.append(Entry(surface, labels, area, has_train and parts[image] == VALIDATION))
        searched = {folder for found in near.values() for folder in found}
        unused = {file for folder in searched for file in self._listing.files(folder) if is_label_file(file)}
        unused |= {file for image in images for file in pairs[image]}
        self._note(
            "Images with no label file, which count as background", [i for i in images if not pairs[i]], 0
        )
        self._note("Files that were not read as any image's labels", sorted(unused - used))
        if image_count > len(pairs):
            self.notes.append(
                "Masks, previews and other copies of images, which are left out: "
                f"{image_count - len(pairs):,}."
            )
        self._note("Test images, which are left out", set(pairs).difference(images), 0)
        return entries

    def _first_readable(self, image: Path, files: Sequence[Path]) -> LabelFile:
        for file in files[:-1]:
            with suppress(NotLabelsError):
                return self._reader.read(str(file))
        return self._reader.read(str(files[-1])) if files else LabelFile(RawLabels.of(image, []))

    def _is_other_image(self, file: LabelFile, part: Part) -> bool:
        if fault := part.size_fault():
            self.faults.append(f"{part.surface.name} is left out: {file.labels.source} was {fault}.")
        return bool(fault)

    def _note(self, what: str, files: Iterable[Path], shown: int = _SHOWN_FILES) -> None:
        if names := [file.name for file in files]:
            examples = f" ({', '.join(names[:shown])}{', ...' * (len(names) > shown)})" if shown else ""
            self.notes.append(f"{what}: {len(names):,}{examples}.")

    def _read_lists(self, paths: Sequence[Path], root: Path | None) -> list[Entry]:
        """Files that name their images, such as COCO's. `root` is None if the one file itself was given."""
        # COCO's own folder also has files of captions and of keypoints for the same images.
        paths = [path for path in paths if path.name.startswith("instances_")] or paths
        parts = {path: root and part_of([*path.relative_to(root).parts[:-1], path.stem]) for path in paths}
        lists: dict[Path, tuple[LabelFile, dict[str, Path]]] = {}
        refusals = []
        # Files that are named for a part come first, and others are read only if none of those holds labels.
        for group in ([p for p in paths if parts[p] in (TRAIN, VALIDATION)], paths):
            for path in group if not lists else ():
                try:
                    lists[path] = self._read_list(path, root)
                except NotLabelsError as error:
                    refusals.append(error)
        if not lists:
            raise refusals[0] if refusals else NotLabelsError(f"{root} holds no labels.")
        self._note("Files that were not read as labels", [path for path in paths if path not in lists])
        return self._listed_entries(lists, {path: parts[path] or None for path in lists}, root)

    def _read_list(self, path: Path, root: Path | None) -> tuple[LabelFile, dict[str, Path]]:
        """A file with the image of each row, and the images that it names."""
        file, top = self._reader.read(str(path)), root or folders.data_root(path)
        names = file.row_images
        if names is None and file.columns:
            images = (str(each) for each in self._listing.walk(top) if is_image_name(each.name))
            names = file.columns.get(image_column(file.columns, images, True) or "")
        elif names is None and any(file.images):
            names = list(file.images) * len(file.labels.shapes)
        if names is None:
            raise NotLabelsError(
                f"{path} does not name the image of each label. Add a column with the image's name, or give "
                "it with --image and --labels."
            )
        listed = list(filter(None, dict.fromkeys([*file.images, *names])))
        found = folders.find_images(listed, path, root, self._listing)
        if missing := [name for name in listed if name not in found]:
            # A download may hold the labels of a part whose images come in another archive.
            raise (RSDetectorError if found else NotLabelsError)(
                f"{path} lists the image {missing[0]}, which is nowhere in {top}. Put the image there, or "
                "remove it from the file."
            )
        return replace(file, row_images=names), {name: found[name] for name in listed}

    def _listed_entries(
        self,
        lists: dict[Path, tuple[LabelFile, dict[str, Path]]],
        parts: dict[Path, str | None],
        root: Path | None,
    ) -> list[Entry]:
        found: list[tuple[Entry, str | None]] = []
        described: dict[Path, Path] = {}
        for path in sorted(lists, key=lambda path: parts[path] != TRAIN):
            file, images = lists[path]
            rows, names_of = rows_by_image(file.row_images or ()), defaultdict(list)
            for name, image in images.items():
                if parts[described.setdefault(image, path)] == parts[path]:
                    names_of[image].append(name)
                if described[image] != path and parts[described[image]] == parts[path]:
                    raise RSDetectorError(
                        f"Both {described[image]} and {path} label {image.name}. Give one of them with "
                        "--data."
                    )
            targets = {
                image: Part(
                    self._open_image(str(image)),
                    np.concatenate([rows[name] for name in names]),
                    file.images.get(names[0]),
                )
                for image, names in names_of.items()
            }
            targets = {image: part for image, part in targets.items() if not self._is_other_image(file, part)}
            placed, notes = place_parts(file, list(targets.values()))
            labels = replace(file.labels, dropped=(), notes=(*file.labels.notes, *notes))
            dropped = (
                *file.labels.dropped,
                *labels.account(np.isin(np.arange(len(labels.shapes)), rows[""]), "it names no image"),
            )
            for (image, target), (own, shapes) in zip(targets.items(), placed, strict=True):
                own_labels = replace(
                    labels.take(own), shapes=shapes, source=f"{path} ({names_of[image][0]})", dropped=dropped
                )
                top = root or folders.data_root(path)
                in_folder = (
                    part_of(image.relative_to(top).parts[:-1]) if root and image.is_relative_to(top) else None
                )
                found.append((Entry(target.surface, own_labels), parts[path] or in_folder))
                dropped = ()
        has_train = any(part == TRAIN for _, part in found)
        return [
            replace(entry, is_validation=has_train and part == VALIDATION)
            for entry, part in found
            if not (has_train and part == TEST)
        ]


def _arcgis_classes(root: Path) -> dict[str, str]:
    """ArcGIS writes each class as a number, and its name in a file of its own."""
    with suppress(RSDetectorError, KeyError, TypeError):
        classes = read_json(root / "esri_model_definition.emd")["Classes"]
        return {as_text(each["Value"]): as_text(each["Name"]) for each in classes}
    return {}
