"""Scores a model on whole scenes, through the pipeline that users run."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, count

import numpy as np
import shapely

from backend.geometry.kinds import GEOMETRIES, ORIENTED, OUTLINE, POINT
from backend.geometry.objects import Objects
from backend.geometry.polygons import valid_polygons
from backend.geometry.types import Floats, GeometryName
from backend.inference.detector import Detector
from backend.inference.pipeline import FLOOR_SCORE, TiledView, detect_views, grid_for, view_for
from backend.labels.drawn_as import infer_geometry
from backend.labels.inferred_area import object_size_px
from backend.labels.names import UNNAMED, align_classes, class_indexes
from backend.labels.scene import Scene, is_point, scaled
from backend.modelfile.card import Card
from backend.reporting import SILENT, Reporter
from backend.scoring.scenes import MatchDistance, compare_scene
from backend.scoring.scores import Scores


def score_model(
    detector: Detector,
    scenes: Sequence[Scene],
    *,
    classes: Sequence[str] | None = None,
    geometry: GeometryName | None = None,
    threshold: float | None = None,
    iou: float = 0.5,
    match_distance_m: float | None = None,
    bands: Sequence[int] | None = None,
    resolution_m: float | None = None,
    min_score: float = FLOOR_SCORE,
    reporter: Reporter = SILENT,
) -> Scores:
    """Detect in each scene's labelled area, and match the merged result against its labels.

    Args:
        detector: The model on an engine.
        scenes: The labelled scenes.
        classes: The classes of the whole label set, of which `scenes` may show only some.
        geometry: What to compare as, by default the model's, or boxes if it finds outlines and the labels
            are boxes. If either side has only points, it is points.
        threshold: The score from which a detection counts, by default the model's.
        iou: The overlap at which a box or an outline counts as found.
        match_distance_m: The distance within which a point counts as found. By default it suits the labels.
        bands: The band numbers to give the model.
        resolution_m: The pixel size at which to run the model, by default its own.
        min_score: Detections down to this score draw the precision-recall curve.
        reporter: Receives the progress.
    """
    card = detector.card
    has_sizes = card.kind.has_size and not any(is_point(scene.shapes).any() for scene in scenes)
    kind = GEOMETRIES[geometry or _shared_geometry(card, scenes)] if has_sizes else POINT
    threshold = card.threshold if threshold is None else threshold
    scored, class_of = align_classes(card.classes, _labelled_classes(scenes, classes or ()))
    distance = None if kind.has_size else MatchDistance.choose(scenes, match_distance_m)

    tiled_views = []
    for scene in scenes:
        view = view_for(scene.surface, card, bands, resolution_m)
        area = _search_area(scene, 0.0 if distance is None else distance.px(scene))
        tiled_views.append(TiledView(view, grid_for(view, card), card, area))
    tiles, finished = sum(int(tiled.wanted().sum()) for tiled in tiled_views), count(1)
    detections = detect_views(
        tiled_views,
        detector,
        min(min_score, threshold),
        lambda: reporter.progress("Scoring", min(next(finished), tiles), tiles + 1),
    )

    comparisons = []
    for scene, tiled, found in zip(scenes, tiled_views, detections, strict=True):
        found = _rescaled(found, np.divide(scene.square_scale, tiled.view.scale))
        found = replace(found, classes=class_of[found.classes])
        comparisons.append(compare_scene(scene, found, scored, kind, distance))
    reporter.progress("Scoring", tiles + 1, tiles + 1)
    return Scores(comparisons, scored, kind, threshold, iou, None if distance is None else str(distance))


def count_tiles(
    card: Card,
    scenes: Sequence[Scene],
    bands: Sequence[int] | None = None,
    resolution_m: float | None = None,
) -> int:
    """Return about how many tiles `score_model` runs for these scenes. Reads no pixels."""
    views = [(view_for(scene.surface, card, bands, resolution_m), scene.area) for scene in scenes]
    return sum(int(TiledView(view, grid_for(view, card), card, area).wanted().sum()) for view, area in views)


def _shared_geometry(card: Card, scenes: Sequence[Scene]) -> GeometryName:
    """An outline is not wrong for leaving the corners of its label's box empty."""
    if not card.kind.has_outline:
        return card.geometry
    sizes = [scene.surface.georef.size for scene in scenes]
    return infer_geometry([scene.shapes for scene in scenes], [None] * len(scenes), sizes)


def _labelled_classes(scenes: Sequence[Scene], classes: Sequence[str]) -> Sequence[str]:
    """`classes`, and any that only the scenes have, as a separate validation set may."""
    present = sorted({name for scene in scenes for name in scene.names})
    if len(classes) == 1 and len(present) == 1:
        return present
    unknown = class_indexes(present, classes) < 0
    return [*classes, *compress(present, unknown)] or [UNNAMED]


def _search_area(scene: Scene, reach: float) -> shapely.Geometry | None:
    """A label just inside the area may be found by a detection whose centre is just outside it."""
    if scene.area is None or not len(scene.shapes):
        return scene.area
    return shapely.buffer(scene.area, reach or object_size_px(scene.shapes) / 2, quad_segs=2)


def _rescaled(objects: Objects, scale: Floats) -> Objects:
    if objects.outlines is not None:
        return OUTLINE.with_outlines(objects, valid_polygons(scaled(objects.outlines, tuple(scale))))
    if objects.xywha[:, 4].any() and not np.isclose(*scale):
        return replace(objects, xywha=ORIENTED.fit(shapely.polygons(objects.corners() * scale)))
    return replace(objects, xywha=objects.xywha * [*scale, *scale, 1])
