"""The two ways to give labels: rasters paired with label files, or a whole data set."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import shapely

from backend.errors import RSDetectorError
from backend.geo.datasets import close_all
from backend.geo.surface import open_surface
from backend.geo.vectors import area_px, read_area
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.types import GeometryName
from backend.labels.assembly import Entry, assemble
from backend.labels.data_sets import DataSetReader
from backend.labels.inferred_area import with_inferred_area
from backend.labels.label_files import LabelReader
from backend.labels.options import LabelOptions
from backend.labels.raw import Reading
from backend.labels.scene import LabelSet

Source = str | Path


def load_labels(options: LabelOptions, infer_area: bool = True) -> LabelSet:
    """Check the label options of a command, and read the labels that they name.

    Args:
        options: Either a data set, or rasters with label files.
        infer_area: Whether a raster with a label file and no area gets the area that its labels cover.
            Otherwise the whole raster counts as labelled, as the images of a data set always do.

    Raises:
        RSDetectorError: If the options contradict each other, or no label can be used.
    """
    options.check()
    try:
        if options.data is not None:
            return _load_data_set(Path(options.data), options)
        labelset = _load_pairs(options)
        return _with_inferred_areas(labelset) if infer_area else labelset
    finally:
        close_all()  # On Windows an open raster cannot be moved or replaced. A later read opens it again.


def load_pairs(
    images: Sequence[Source],
    labels: Sequence[Source],
    areas: Sequence[Source | None] = (),
    class_field: str | None = None,
    crs: str | None = None,
    geometry: GeometryName | None = None,
    infer_area: bool = True,
) -> LabelSet:
    """`load_labels` for rasters with label files. One label file or one area may serve all the images."""
    return load_labels(LabelOptions(images, labels, areas, None, class_field, crs, geometry), infer_area)


def load_data(
    path: Source,
    class_field: str | None = None,
    crs: str | None = None,
    geometry: GeometryName | None = None,
    area: Source | None = None,
) -> LabelSet:
    """`load_labels` for a data set. Its images count as fully labelled, within any area."""
    return load_labels(LabelOptions((), (), [area] if area else (), path, class_field, crs, geometry))


def _reading(options: LabelOptions) -> Reading:
    if options.geometry is None:
        return Reading(options.class_field, outlines=None if options.may_choose_outlines else False)
    kind = GEOMETRIES[options.geometry]
    return Reading(options.class_field, kind.has_angle, outlines=kind.has_outline)


def _load_pairs(options: LabelOptions) -> LabelSet:
    surfaces = [open_surface(str(image), options.crs, options.pixel_size) for image in options.images]
    specs = [str(options.labels[n % len(options.labels)]) for n in range(len(surfaces))]
    served = defaultdict(list)
    for n, spec in enumerate(specs):
        served[spec].append(n)
    found = LabelReader(_reading(options)).read_for(
        [(spec, [surfaces[n] for n in group]) for spec, group in served.items()]
    )
    labels = {
        n: own
        for group, each in zip(served.values(), found, strict=True)
        for n, own in zip(group, each, strict=True)
    }
    areas, area_layer = options.areas or [None], cache(read_area)
    entries = []
    for n, surface in enumerate(surfaces):
        area = areas[n % len(areas)]
        entries.append(
            Entry(surface, labels[n], None if area is None else area_px(area_layer(str(area)), surface))
        )
    if not any(entry.area is None or entry.area.area > 0 for entry in entries):
        raise RSDetectorError(
            f"The area {areas[0]} does not overlap {options.images[0]}. Check the CRS of both."
        )
    for source, entry in _misplaced(entries).items():
        raise RSDetectorError(
            f"None of the {len(entry.labels.shapes):,} labels in {source} lies on {entry.surface.name}. "
            "Check that they belong together and have the right CRS; give a table's as FILE|crs=EPSG:32617."
        )
    labelset = assemble(entries, options.geometry, (), options.may_choose_outlines)
    _refuse_empty(labelset, ", ".join(list(served)[:3]))
    return labelset


def _with_inferred_areas(labelset: LabelSet) -> LabelSet:
    scenes = [scene if scene.area is not None else with_inferred_area(scene) for scene in labelset.scenes]
    left_out = [
        f"{s.name} has no labels and no area, and is left out." for s in scenes if s.labelled_area.is_empty
    ]
    kept = tuple(scene for scene in scenes if not scene.labelled_area.is_empty)
    return replace(labelset, scenes=kept, notes=(*labelset.notes, *left_out))


def _load_data_set(path: Path, options: LabelOptions) -> LabelSet:
    reader = DataSetReader(
        _reading(options), lambda image: open_surface(image, options.crs, options.pixel_size)
    )
    entries = reader.read(path)
    if reader.faults and not any(len(entry.labels.shapes) for entry in entries):
        raise RSDetectorError(
            f"No label in {path} fits its image. {reader.faults[0]} Use the images that were labelled."
        )
    if not entries:
        raise RSDetectorError(f"{path} holds no images. Give the folder or file that lists them.")
    for area in filter(None, options.areas):
        layer = read_area(str(area))
        entries = [_cut(entry, area_px(layer, entry.surface)) for entry in entries]
    misplaced = _misplaced(entries)
    entries = [_cut(e, shapely.Polygon()) if e.labels.source in misplaced else e for e in entries]
    notes = [f"{e.surface.name} is left out: none of its labels lies on it." for e in misplaced.values()]
    notes = reader.notes + reader.faults + notes
    labelset = assemble(entries, options.geometry, notes, options.may_choose_outlines)
    _refuse_empty(labelset, str(path))
    return labelset


def _cut(entry: Entry, area: shapely.Geometry) -> Entry:
    return replace(entry, area=area if entry.area is None else shapely.intersection(entry.area, area))


def _misplaced(entries: Sequence[Entry]) -> dict[str, Entry]:
    """The label files that wholly miss their rasters, whose objects would then count as background."""
    missing: dict[str, Entry] = {}
    landing: set[str] = set()
    for entry in entries:
        bounds = shapely.bounds(entry.labels.shapes)
        size = (entry.surface.width, entry.surface.height)
        if ((bounds[:, :2] <= size) & (bounds[:, 2:] >= 0)).all(axis=1).any():
            landing.add(entry.labels.source)
        elif len(shapely.get_coordinates(entry.labels.shapes)):
            missing[entry.labels.source] = entry
    return {source: entry for source, entry in missing.items() if source not in landing}


def _refuse_empty(labelset: LabelSet, source: str) -> None:
    if any(len(scene.shapes) for scene in labelset.all_scenes):
        return
    if not labelset.dropped:
        rejected = any(len(scene.counter_examples) for scene in labelset.all_scenes)
        raise RSDetectorError(
            f"{source} holds no labels{' but rejected ones' * rejected}. Label some objects."
        )
    reasons = Counter(label.reason for label in labelset.dropped)
    account = "; ".join(f"{count:,}: {reason}" for reason, count in reasons.most_common())
    raise RSDetectorError(
        f"No label in {source} can be used ({account}). Correct the labels, or check --area and --geometry."
    )
