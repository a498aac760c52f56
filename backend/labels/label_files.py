"""Reads a label file in any format, whether it holds labels or detections."""

import math
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from backend.archives import unpacked
from backend.errors import RSDetectorError
from backend.geo.surface import Surface
from backend.geo.vectors import MAX_ARCHIVE_BYTES, VECTOR_SUFFIXES, check_size
from backend.labels.formats import (
    coco,
    createml,
    cvat,
    dota,
    kitti,
    label_studio,
    labelme,
    table,
    vector,
    voc,
    yolo,
)
from backend.labels.image_names import image_column, stem_of
from backend.labels.listing import Listing, name_key
from backend.labels.parsing import NotLabelsError, numbers, read_json, read_rows, read_text, read_xml
from backend.labels.placing import place
from backend.labels.raw import LabelFile, RawLabels, Reading, Space
from backend.results.reading import check_labels_fit

LABEL_SUFFIXES = (*VECTOR_SUFFIXES, ".xml", ".txt", *table.TEXT_SUFFIXES, *table.WORKBOOK_SUFFIXES, ".json")
"""Surest first, since an XML or JSON file beside a raster may be its metadata."""
_MAX_PIXEL = 100_000
_MAX_LINE = 1_000_000
_JSON_FORMATS = (coco, labelme, createml, label_studio)
_GEOJSON = re.compile(rb'"(FeatureCollection|Feature|Topology|esriGeometry\w+)"')


def is_label_file(path: Path) -> bool:
    """Whether a file in a data set may hold labels, by its name."""
    name = path.name.lower()
    return name.endswith(LABEL_SUFFIXES) and not name.endswith((".aux.xml", ".shp.xml", *yolo.CLASS_LISTS))


class LabelReader:
    """Reads the label files of one job, and looks for the names of YOLO's classes once in each folder."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.listing = Listing()
        self._readings: dict[Path, Reading] = {}

    def read(self, spec: str) -> LabelFile:
        """Read `FILE`, to which `|layername=NAME` may add a layer or sheet, and `|crs=CRS` a table's CRS.

        A folder or a zip archive stands for the one label file in it.

        Raises:
            NotLabelsError: If the file is in no label format.
            RSDetectorError: If it is in one, but is faulty or past a limit.
        """
        name, *rest = re.split(r"\|(layername|crs)=", spec)
        path, options = Path(name), dict(zip(rest[::2], rest[1::2], strict=True))
        suffix = path.suffix.lower()
        try:
            if suffix in table.WORKBOOK_SUFFIXES:
                return table.read_workbook(path, options.get("layername"), self.reading, options.get("crs"))
            if suffix in (*table.TEXT_SUFFIXES, ".txt"):
                text = read_rows(path)
                if suffix == ".txt" and not table.has_header(text):
                    return _read_lines(path, text, self._reading_near(path))
                return table.read_delimited(path, text, self.reading, options.get("crs"))
            if suffix == ".xml":
                return _read_xml(path, self.reading)
            if suffix == ".json" and not _is_geojson(path):
                return _read_json(path, self.reading)
            if suffix == ".xls":
                raise RSDetectorError(f"{path} is in Excel's old format. Save it as .xlsx or CSV.")
            if (files := self._files_in(path)) is not None and (
                only := self._only_file(path, files, spec[len(name) :])
            ):
                return only
            return vector.read(spec, self.reading)
        except MemoryError:
            raise RSDetectorError(
                f"There is not enough memory to read {path}. Split it, or give a part."
            ) from None

    def _files_in(self, path: Path) -> list[Path] | None:
        """The label files in a folder or a zip archive; None for anything else."""
        if path.suffix.lower() == ".zip":
            path = unpacked(path, MAX_ARCHIVE_BYTES)
        if path.suffix.lower() == ".gdb" or not os.path.isdir(path):  # noqa: PTH112 - it never raises
            return None
        return list(filter(is_label_file, self.listing.walk(path)))

    def _only_file(self, path: Path, files: Sequence[Path], options: str) -> LabelFile | None:
        """None if GDAL is to choose among the layers of the folder or archive."""
        layers = [file for file in files if file.suffix.lower() in VECTOR_SUFFIXES]
        if layers or not files:
            # A GeoPackage may be a result, whose review is applied only if it is read by its own name.
            is_alone = len(layers) == 1 and (path.is_dir() or layers[0].suffix.lower() == ".gpkg")
            return self.read(f"{layers[0]}{options}") if is_alone else None
        if len(files) == 1:
            return self.read(f"{files[0]}{options}")
        found = []
        for file in files:
            with suppress(NotLabelsError):
                found.append(self.read(f"{file}{options}"))
            if len(found) > 1:
                raise RSDetectorError(
                    f"{path} holds several label files, and none has an image's name. Give one of them, such "
                    f"as {Path(found[0].labels.source).name}, or give the whole data set with --data."
                )
        return found[0] if found else None

    def _reading_near(self, path: Path) -> Reading:
        """With the class names that tools leave beside YOLO files, or a folder or two up."""
        if self.reading.classes:
            return self.reading
        if path.parent not in self._readings:
            self._readings[path.parent] = self._find_classes(path)
        return self._readings[path.parent]

    def _find_classes(self, path: Path) -> Reading:
        for folder in path.absolute().parents[:3]:
            for name in yolo.CLASS_LISTS:
                if file := self.listing.find(folder / name):
                    return replace(
                        self.reading, classes=list(filter(None, map(str.strip, read_text(file).splitlines())))
                    )
            with suppress(RSDetectorError):
                description = yolo.read_description(folder / "data.yaml")
                return replace(self.reading, classes=description.classes, keypoints=description.has_keypoints)
        return self.reading

    def read_for(self, pairs: Sequence[tuple[str, Sequence[Surface]]]) -> list[list[RawLabels]]:
        """For each label file, its labels on each of the surfaces that it serves, in their pixels.

        A folder or an archive may instead hold a file for each image, with the image's name.
        """
        jobs = [
            (n, file, served)
            for n, (spec, surfaces) in enumerate(pairs)
            for file, served in self._files_for(spec, surfaces)
        ]
        files = yolo.settle_spare_numbers([file for _, file, _ in jobs], self.reading)
        found: list[list[RawLabels]] = [[] for _ in pairs]
        for (n, _, surfaces), file in zip(jobs, files, strict=True):
            if not self.reading.detections:
                check_labels_fit(file.labels.source, surfaces)
            found[n] += place(file, surfaces, self.listing)
        return found

    def _files_for(self, spec: str, surfaces: Sequence[Surface]) -> list[tuple[LabelFile, Sequence[Surface]]]:
        files = sorted(
            self._files_in(Path(spec)) or (), key=lambda file: LABEL_SUFFIXES.index(file.suffix.lower())
        )
        by_stem = {name_key(file.stem): file for file in reversed(files)}
        stems = [stem_of(surface.sources[0]) for surface in surfaces]
        if (
            len(set(stems)) < len(stems)
            or by_stem.keys().isdisjoint(stems)
            or (len(files) == 1 and files[0].suffix.lower() != ".txt")
        ):
            return [(self.read(spec), surfaces)]
        return [
            (
                self.read(str(by_stem[stem])) if stem in by_stem else LabelFile(RawLabels.of(stem, [])),
                [surface],
            )
            for stem, surface in zip(stems, surfaces, strict=True)
        ]


def read_detections(
    spec: str, surfaces: Sequence[Surface], class_field: str | None = None
) -> list[RawLabels]:
    """The detections on each surface, in its pixels, from any file that could be given as labels."""
    (found,) = LabelReader(Reading(class_field, detections=True)).read_for([(spec, surfaces)])
    return [labels.take(~labels.rejected) for labels in found]


def read_without_image(spec: str, class_field: str | None = None, detections: bool = False) -> LabelFile:
    """Labels or detections in their own coordinates, without the rejected rows.

    Raises:
        RSDetectorError: If the coordinates mean nothing without their images.
    """
    refusal = RSDetectorError(f"{spec} is in pixels, and needs the raster that it was drawn on. Add --image.")
    suffix = Path(spec.partition("|")[0]).suffix.lower()
    if suffix == ".xml":
        raise refusal
    file = LabelReader(Reading(class_field, detections=detections)).read(spec)
    may_be_pixels = Space.PIXELS in file.spaces and np.abs(file.typical_xy).max() < _MAX_PIXEL
    images = file.columns.get(image_column(file.columns, (), True) or "", ()) if may_be_pixels else ()
    # Two tables in the pixels of one image can be compared as they are.
    is_table = suffix in (*table.TEXT_SUFFIXES, *table.WORKBOOK_SUFFIXES)
    if not (file.is_on_map or is_table) or len(set(images)) > 1:
        raise refusal
    return replace(file, labels=file.labels.take(~file.labels.rejected), columns={})


def _is_geojson(path: Path) -> bool:
    check_size(path, sys.maxsize)
    with path.open("rb") as file:
        return bool(_GEOJSON.search(file.read(10_000)))


def _read_json(path: Path, reading: Reading) -> LabelFile:
    data = read_json(path)
    if isinstance(data, dict) and data.get("type") == "FeatureCollection":
        return vector.read(str(path), reading)
    for module in _JSON_FORMATS:
        try:
            if module.recognises(data):
                return module.read(path, data, reading)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else "its structure differs"
            raise RSDetectorError(
                f"{path} is not a whole {module.NAME} file: {cause}. Export it again."
            ) from None
    names = ", ".join(module.NAME for module in _JSON_FORMATS)
    raise NotLabelsError(
        f"{path} is not JSON of {names} or GeoJSON. Export the labels in one of these formats."
    )


def _read_xml(path: Path, reading: Reading) -> LabelFile:
    root = read_xml(path)
    if root.tag == voc.ROOT:
        return voc.read(path, root)
    if root.tag == cvat.ROOT and len(root):
        return cvat.read(path, root, reading)
    raise NotLabelsError(
        f"{path} is not Pascal VOC or CVAT's XML: it starts with <{root.tag}>. Export the labels as Pascal "
        "VOC, COCO or YOLO."
    )


def _read_lines(path: Path, text: str, reading: Reading) -> LabelFile:
    """YOLO, DOTA and KITTI all have one label on each line of a `.txt` file."""
    in_pixels, in_fractions, are_corners = [], {}, False
    for n, line in enumerate((line.strip(" \t\x1a\N{NO-BREAK SPACE}") for line in text.splitlines()), 1):
        if len(line) > _MAX_LINE:
            raise RSDetectorError(
                f"{path}, line {n}, is longer than the limit of {_MAX_LINE:,} characters. Check that it is "
                "the right file."
            )
        words = re.sub(r",\s|;", " ", line).split()
        words = [word for word in words[0].split(",") if word] if len(words) == 1 else words
        if not words or line.startswith("#") or dota.HEADER.match(line):
            continue
        if label := dota.read_line(words, f"line {n}"):
            in_pixels.append(label)
            are_corners = True
        elif label := kitti.read_line(words, f"line {n}"):
            in_pixels.append(label)
        elif yolo.is_row(values := numbers(words)):
            in_fractions[n] = values
        else:
            is_prose = not (in_pixels or in_fractions) and math.isnan(values[-1])
            raise (NotLabelsError if is_prose else RSDetectorError)(
                f"{path}, line {n}, is neither YOLO (class cx cy w h, or a class and its corners), DOTA "
                f"(eight coordinates, class, difficult), KITTI nor a table's header: {line[:80]!r}. Correct "
                "or remove it."
            )
    if in_pixels and in_fractions:
        raise RSDetectorError(
            f"{path} mixes lines in pixels with YOLO's fractions, as on line {min(in_fractions)}. Use one "
            "format."
        )
    return (
        LabelFile(RawLabels.of(path, in_pixels, declared="oriented" if are_corners else None))
        if in_pixels
        else yolo.read(path, in_fractions, reading)
    )
