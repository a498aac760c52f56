"""Scores a layer of detections, from this program or any other, against labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pyproj
import shapely
from rasterio.transform import Affine

from backend.errors import RSDetectorError
from backend.geo.georef import Georef, reproject
from backend.geo.vectors import read_area
from backend.geometry.kinds import GEOMETRIES, POINT, Geometry
from backend.geometry.types import Bools, Floats, GeometryName, Ints, Shapes
from backend.labels import cleaning
from backend.labels.assembly import harmonise
from backend.labels.drawn_as import infer_geometry
from backend.labels.inferred_area import neighbour_distances
from backend.labels.label_files import read_detections, read_without_image
from backend.labels.names import UNNAMED, align_classes, class_indexes, spellings
from backend.labels.raw import LabelFile, RawLabels
from backend.labels.scene import Dropped, LabelSet, centres_of, is_point, scaled
from backend.results.reading import result_layer, result_record, sibling_layer
from backend.results.record import CANDIDATES, DETECTIONS
from backend.scoring.comparison import Comparison
from backend.scoring.scenes import MatchDistance, compare_scene
from backend.scoring.scores import Scores

_DEFAULT_RANGE_M = (0.5, 10.0)
_POLYGON = shapely.GeometryType.POLYGON


@dataclass(frozen=True, eq=False)
class Detections:
    """A layer's features, with a class and a score each."""

    scores: Floats
    names: list[str]
    declared: GeometryName | None
    """What the file itself says that they are."""

    @classmethod
    def of(cls, spec: str, parts: Sequence[RawLabels]) -> "Detections":
        """Join the rows that were read from `spec`, in order."""
        scores = np.concatenate([part.scores for part in parts])
        if np.isnan(scores).any():
            raise RSDetectorError(f"{spec} has scores that are not numbers. Correct or remove them.")
        names = [str(name) for part in parts for name in part.names]
        spelling = spellings(names)
        declared = next((part.declared for part in parts if part.declared), None)
        return cls(scores, [spelling.get(name, UNNAMED) for name in names], declared)

    def kind(self, shapes: Shapes) -> Geometry | None:
        """What the detections are, given their shapes in square units; None if there are none."""
        if not len(shapes):
            return None
        if is_point(shapely.get_geometry(shapes[shapely.get_type_id(shapes) != _POLYGON], 0)).any():
            return POINT
        return GEOMETRIES[infer_geometry([shapes], [self.declared])]

    def classes(self, labelled: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
        """The classes to score, and each detection's place among them."""
        found = sorted(set(self.names))
        classes, class_of = align_classes(found, labelled)
        return classes, class_of[class_indexes(self.names, found)]


def _with_candidates(spec: str, read: Callable[[str], list[RawLabels]]) -> tuple[list[RawLabels], float]:
    """Read a layer and, if it is a result's `detections`, add the rows that a lower threshold would keep.

    Also returns the threshold at which exactly the layer's own rows count.
    """
    parts = read(spec)
    candidates = sibling_layer(spec, CANDIDATES)
    if candidates is None or not result_layer(spec).endswith(f"={DETECTIONS}"):
        return parts, 0.0
    fainter, record = read(candidates), result_record(spec)
    highest = max(part.scores.max(initial=0) for part in fainter)
    threshold = max(record.threshold if record else 0.0, math.nextafter(highest, math.inf))
    joined = []
    for own, more in zip(parts, fainter, strict=True):
        # A row under the threshold is in the layer because a person accepted it, so it is certain.
        scores = np.where(own.scores < threshold, 1.0, own.scores)
        joined.append(_join(replace(own, scores=scores), more))
    return joined, threshold


def _join(first: RawLabels, second: RawLabels) -> RawLabels:
    columns = ("shapes", "difficult", "rejected", "scores")
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(first, name), getattr(second, name)]) for name in columns
    }
    names, positions = [*first.names, *second.names], [*first.positions, *second.positions]
    return replace(first, names=names, positions=positions, **joined)


def _is_placed(shapes: Shapes) -> Bools:
    return np.isfinite(shapely.bounds(shapes).reshape(-1, 4)).all(axis=1)


def score_on_scenes(
    spec: str,
    class_field: str | None,
    labelset: LabelSet,
    geometry: GeometryName | None,
    min_score: float | None,
    iou: float,
    match_distance_m: float | None,
) -> Scores:
    """Score the detections in `spec` on the images of a label set. Only those that lie on an image count.

    The arguments are those of `EvaluateOptions`.
    """
    scenes = labelset.scenes_to_score
    surfaces = [scene.surface for scene in scenes]
    parts, own_threshold = _with_candidates(spec, lambda layer: read_detections(layer, surfaces, class_field))
    threshold = own_threshold if min_score is None else min_score
    detections = Detections.of(spec, parts)
    placed, first_row = [], 0
    for scene, shapes in zip(scenes, (part.shapes for part in parts), strict=True):
        bounds = shapely.bounds(shapes)
        size = (scene.surface.width, scene.surface.height)
        rows = np.flatnonzero(_is_placed(shapes) & ((bounds[:, :2] < size) & (bounds[:, 2:] > 0)).all(axis=1))
        placed.append((scene, first_row + rows, scaled(shapes[rows], scene.square_scale)))
        first_row += len(shapes)
    everything = np.concatenate([shapes for *_, shapes in placed])
    kind = _common_kind(geometry, detections.kind(everything), labelset.kind)
    distance = None if kind.has_size else MatchDistance.choose(scenes, match_distance_m)
    classes, class_of = detections.classes(labelset.classes)
    comparisons = []
    for scene, rows, shapes in placed:
        if kind.has_outline:  # Like the labels, they count only with the area that is on the image.
            shapes = kind.fit_in_frame(shapes, scaled(scene.frame, scene.square_scale))
        objects = kind.from_shapes(shapes, class_of[rows], detections.scores[rows])
        comparisons.append(compare_scene(scene, objects, classes, kind, distance))
    return Scores(comparisons, classes, kind, threshold, iou, str(distance) if distance else None)


def _common_kind(requested: GeometryName | None, detected: Geometry | None, labelled: Geometry) -> Geometry:
    """What to compare as. Labels with no size can be compared only by distance, whatever was requested.

    An outline is not wrong for leaving the corners of its label's box empty, so there the labels decide.
    """
    if not labelled.has_size:
        return labelled
    if requested is not None:
        return GEOMETRIES[requested]
    return labelled if detected is None or detected.has_outline else detected


def score_on_map(
    spec: str,
    class_field: str | None,
    reference: LabelFile,
    area_spec: str | None,
    geometry: GeometryName | None,
    min_score: float | None,
    iou: float,
    match_distance_m: float | None,
) -> tuple[Scores, tuple[Dropped, ...], list[str]]:
    """Score the detections in `spec` against the labels in `reference`, with no image.

    Boxes are horizontal in the detections' CRS. The other arguments are those of `EvaluateOptions`.

    Returns:
        The scores, the labels that were dropped, and notes on what was assumed in reading.
    """
    read = cache(lambda layer: read_without_image(layer, class_field, detections=True))
    (found,), own_threshold = _with_candidates(spec, lambda layer: [read(layer).labels])
    threshold = own_threshold if min_score is None else min_score
    detections, labels, found_crs = Detections.of(spec, [found]), reference.labels, read(spec).crs
    to_metres, in_metres = _metric_frame(found_crs or reference.crs, labels, reference.crs)
    area = None
    if area_spec is not None:
        area_layer = read_area(area_spec)
        area = shapely.union_all(shapely.make_valid(to_metres(area_layer.shapes, area_layer.crs)))
    shapes = to_metres(found.shapes, found_crs)
    rows = _is_placed(shapes)
    labels = labels.with_shapes(to_metres(labels.shapes, reference.crs))
    state = cleaning.keep_in_area(cleaning.clean_shapes(labels), area)
    label_kind = GEOMETRIES[infer_geometry([state.shapes], [labels.declared])]
    kind = _common_kind(geometry, detections.kind(shapes[rows]), label_kind)
    if kind.has_outline and state.multipart:
        state = cleaning.keep_in_area(cleaning.clean_shapes(labels, as_outlines=True), area)
    (state,), labelled, notes = harmonise([state], kind.name)
    if not len(state.shapes):
        where = "" if area is None else f" inside {area_spec}"
        raise RSDetectorError(f"{labels.source} has no usable labels{where}. Check the layer and its CRS.")

    classes, class_of = detections.classes(labelled)
    objects = kind.from_shapes(shapes[rows], class_of[rows], detections.scores[rows])
    truth = kind.from_shapes(state.shapes, class_indexes(state.labels.names, classes))
    if match_distance_m is None:
        gaps = neighbour_distances(truth.centres)
        spacing = np.median(gaps) if len(gaps) else np.inf
        match_distance_m = float(f"{np.clip(spacing / 2, *_DEFAULT_RANGE_M):.2g}")
    distance = None if kind.has_size else str(MatchDistance(match_distance_m, in_metres))
    difficult = state.labels.difficult
    comparison = Comparison(
        labels.source,
        kind,
        truth,
        difficult,
        objects,
        area,
        match_distance_m,
        unit_m=1.0 if in_metres else None,
    )
    return Scores([comparison], classes, kind, threshold, iou, distance), state.dropped, notes


def _metric_frame(
    crs: pyproj.CRS | None, labels: RawLabels, labels_crs: pyproj.CRS | None
) -> tuple[Callable[[Shapes, pyproj.CRS | None], Shapes], bool]:
    """A move into `crs`, scaled to metres at the labels; and whether there is a CRS."""
    if crs is None:
        return (lambda shapes, _: shapes), False

    shapes = labels.shapes
    if labels_crs != crs:
        shapes = shapely.transform(shapes, lambda xy: reproject(xy, labels_crs, crs))
    centres = centres_of(shapes[_is_placed(shapes)])
    if not len(centres):
        raise RSDetectorError(f"{labels.source} has no usable labels. Check the layer and its CRS.")
    origin = np.quantile(centres, 0.5, axis=0, method="lower")
    step = 1e-5 if crs.is_geographic else 1.0
    grid = Georef(Affine(step, 0, origin[0], 0, step, origin[1]), crs, (0, 0))
    scale = np.divide(grid.pixel_size_m or np.nan, step)
    if not np.isfinite(scale).all():
        raise RSDetectorError(f"The coordinates in {labels.source} do not fit its CRS. Assign the right CRS.")

    def from_origin(xy: Floats) -> Floats:
        offset = xy - origin
        if crs.is_geographic:
            offset[:, 0] -= 360 * np.round(offset[:, 0].clip(-360, 360) / 360)
        return offset * scale

    def to_metres(shapes: Shapes, own: pyproj.CRS | None) -> Shapes:
        return shapely.transform(shapes, lambda xy: from_origin(reproject(xy, own, crs)))

    return to_metres, True
