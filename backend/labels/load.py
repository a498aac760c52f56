"""The two ways to give labels: rasters paired with label files, or a whole data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import shapely

from backend.errors import RSDetectorError
from backend.geo.surface import open_surface
from backend.geo.vectors import area_px, read_area
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.types import GeometryName
from backend.labels.assembly import Entry, assemble
from backend.labels.folders import VALIDATION_NAMES, FolderReader, class_list
from backend.labels.formats.coco import read_coco
from backend.labels.inferred_area import with_inferred_area
from backend.labels.label_files import open_labels
from backend.labels.listing import Listing
from backend.labels.options import LabelOptions
from backend.labels.scene import Dropped, LabelSet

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
    common = (options.class_field, options.crs, options.geometry)
    if options.data is not None:
        return load_data(options.data, *common, options.areas[0] if options.areas else None)
    return load_pairs(options.images, options.labels, options.areas, *common, infer_area)


def load_pairs(
    images: Sequence[Source],
    labels: Sequence[Source],
    areas: Sequence[Source | None] = (),
    class_field: str | None = None,
    crs: str | None = None,
    geometry: GeometryName | None = None,
    infer_area: bool = True,
) -> LabelSet:
    """Each image with its label file and its area; one label file or one area may serve all the images.

    `crs` overrides the rasters' own. `geometry` overrides the one that the labels suggest. An image with no
    area gets the ground that its labels cover, unless `infer_area` is false.
    """
    LabelOptions(images, labels, areas).check()
    areas = areas or [None]
    listing = Listing()
    area_layer = cache(read_area)
    label_file = cache(
        lambda spec: open_labels(
            spec, class_field, class_list(Path(spec), listing) if spec.lower().endswith(".txt") else ()
        )
    )
    entries = []
    for n, image in enumerate(images):
        surface = open_surface(str(image), crs=crs)
        area_spec = areas[n % len(areas)]
        area = None if area_spec is None else area_px(area_layer(str(area_spec)), surface)
        entries.append(Entry(surface, label_file(str(labels[n % len(labels)]))(surface), area))
    if not any(entry.area is None or entry.area.area > 0 for entry in entries):
        raise RSDetectorError(f"The area {areas[0]} does not overlap {images[0]}. Check the CRS of both.")

    for source, entry in _misplaced(entries).items():
        raise RSDetectorError(
            f"None of the {len(entry.labels.shapes):,} labels in {source} lies on {entry.surface.name}. "
            "Check that they belong together and have the right CRS; give a CSV's as FILE|crs=EPSG:32617."
        )

    labelset = assemble(entries, geometry)
    _refuse_empty(labelset, ", ".join(map(str, labels)))
    if not infer_area:
        return labelset
    scenes = [scene if scene.area is not None else with_inferred_area(scene) for scene in labelset.scenes]
    left_out = [f"{s.name} has no labels and no area, and is left out." for s in scenes if s.ground.is_empty]
    return replace(
        labelset,
        scenes=tuple(scene for scene in scenes if not scene.ground.is_empty),
        notes=(*labelset.notes, *left_out),
    )


def load_data(
    path: Source,
    class_field: str | None = None,
    crs: str | None = None,
    geometry: GeometryName | None = None,
    area: Source | None = None,
) -> LabelSet:
    """A COCO JSON, a YOLO `data.yaml`, or a folder of images and label files.

    Its images count as fully labelled, apart from what an area file beside one, or `area`, leaves out.
    """
    path, listing = Path(path), Listing()
    if not path.exists():
        raise RSDetectorError(f"{path} does not exist. Check the path.")
    reader = FolderReader(listing, class_field, crs)
    entries: list[Entry] = []
    dropped: list[Dropped] = []
    for file, is_validation in _descriptions(path, listing):
        if file.is_dir():
            entries += reader.read_folder(file)
        elif file.suffix.lower() in (".yaml", ".yml"):
            entries += reader.read_yaml(file)
        elif file.suffix.lower() == ".json":
            found, orphans = read_coco(
                file, listing, crs, outlines=geometry is not None and GEOMETRIES[geometry].has_angle
            )
            entries += [replace(entry, is_validation=is_validation) for entry in found]
            dropped += orphans
        else:
            raise RSDetectorError(
                f"{path} is not a data set. Give a COCO JSON, a YOLO data.yaml or a folder; for one raster "
                "use --image and --labels."
            )
    if not entries:
        raise RSDetectorError(f"{path} holds no images. Give the folder or file that lists them.")
    if area is not None:
        layer = read_area(str(area))
        entries = [_cut(entry, area_px(layer, entry.surface)) for entry in entries]
    misplaced = _misplaced(entries)
    entries = [_cut(e, shapely.Polygon()) if e.labels.source in misplaced else e for e in entries]
    notes = [f"{e.surface.name} is left out: none of its labels lies on it." for e in misplaced.values()]
    labelset = assemble(entries, geometry, reader.notes() + notes)
    labelset = replace(labelset, dropped=(*dropped, *labelset.dropped))
    _refuse_empty(labelset, str(path))
    return labelset


def _descriptions(path: Path, listing: Listing) -> list[tuple[Path, bool]]:
    """A folder stands for the file in it that describes it. Each comes with whether it is for validation."""
    if path.is_dir():
        for name in ("data.yaml", "data.yml", "dataset.yaml", "annotations.json", "_annotations.coco.json"):
            if found := listing.find(path / name):
                return [(found, False)]
        for pattern in ("{}.json", "{}/_annotations.coco.json"):
            if train := listing.find(path / pattern.format("train")):
                held_out = (listing.find(path / pattern.format(name)) for name in VALIDATION_NAMES)
                return [(train, False), *((file, True) for file in held_out if file)]
    return [(path, False)]


def _cut(entry: Entry, area: shapely.Geometry) -> Entry:
    return replace(entry, area=area if entry.area is None else shapely.intersection(entry.area, area))


def _misplaced(entries: Sequence[Entry]) -> dict[str, Entry]:
    """The label files that wholly miss their rasters, and would teach those as background."""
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
        raise RSDetectorError(
            f"{source} holds no labels. Label some objects. In a folder, each image needs a label file of "
            "the same name; for one layer that covers many images, use --image and --labels."
        )
    reasons = Counter(label.reason for label in labelset.dropped)
    account = "; ".join(f"{count:,}: {reason}" for reason, count in reasons.most_common())
    raise RSDetectorError(
        f"No label in {source} can be used ({account}). Correct the labels, or check --area and --geometry."
    )
