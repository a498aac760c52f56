"""The evaluate job: score a model, or a layer of detections, against labels."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import shapely

from backend.devices import check_device
from backend.errors import RSDetectorError
from backend.files import replacing
from backend.geo.checks import check_scale_options, imagery_warnings
from backend.geometry.types import GeometryName
from backend.labels.check import check_labels, dropped_lines
from backend.labels.label_files import read_without_image
from backend.labels.load import load_labels
from backend.labels.options import LabelOptions
from backend.labels.scene import LabelSet
from backend.reporting import SILENT, Reporter
from backend.scoring.detection_layer import score_on_map, score_on_scenes
from backend.scoring.output_files import check_figures_path, check_report_path
from backend.scoring.scores import Scores
from backend.scoring.summary import summarise

_PARTLY_LABELLED_BELOW = 0.5
_ENOUGH_TO_JUDGE_COVER = 20


@dataclass(frozen=True)
class EvaluateOptions:
    """The options of `backend.evaluate`, which docs/scoring.md describes."""

    model: str | None = None
    detections: str | None = None
    data: Path | None = None
    images: Sequence[str] = ()
    labels: Sequence[str] = ()
    areas: Sequence[str] = ()
    class_field: str | None = None
    geometry: GeometryName | None = None
    iou: float = 0.5
    match_distance_m: float | None = None
    min_score: float | None = None
    bands: tuple[int, ...] | None = None
    resolution_m: float | None = None
    crs: str | None = None
    device: str = "auto"
    json: Path | None = None
    report: Path | None = None
    pixel_size: float | None = None


def evaluate(options: EvaluateOptions, reporter: Reporter = SILENT) -> Scores:
    """Score a model, or a layer of detections, against labels, and write the files that `options` name.

    Args:
        options: What to score, the labels, and the rules for a match.
        reporter: Receives the label check, the figures and the `result` event.

    Returns:
        The scores. `as_json()` gives the keys that `--json` writes.

    Raises:
        RSDetectorError: If an option or an input cannot be used. Nothing is written then.
    """
    _check(options)
    if options.model is not None:
        scores = _score_model(options.model, options, reporter)
    else:
        scores = _score_layer(str(options.detections), options, reporter)
    if not scores.counts.labels:
        raise RSDetectorError(
            "There is nothing to score: every label is marked as difficult or has its centre outside the "
            "area. Check --area."
        )
    reporter.info(summarise(scores))
    if unlabelled := [row["name"] for row in scores.per_class() if row["false"] and not row["labels"]]:
        reporter.warn(
            f"Nothing is labelled as {', '.join(unlabelled)}, so all such detections count as false."
        )

    figures = scores.as_json()
    if options.json is not None:
        with replacing(options.json) as staged:
            staged.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    if options.report is not None:
        from backend.scoring.report.page import write_report  # Matplotlib is slow to import.

        name = Path(str(options.model or options.detections)).name
        write_report(options.report, scores, f"Scores of {name}", bands=options.bands)
        reporter.info(f"Wrote {options.report}")
    reporter.data("result", **figures, report=options.report and str(options.report))
    return scores


def _check(options: EvaluateOptions) -> None:
    has_model, labels = options.model is not None, LabelOptions.of(options)
    if has_model == (options.detections is not None):
        raise RSDetectorError("Give either --model or --detections.")
    if not _is_on_map(options):
        labels.check()
    check_device(options.device)
    check_scale_options(options.resolution_m, options.pixel_size)
    limits = [
        ("--iou", options.iou, 1.0, "an overlap above 0, up to 1"),
        ("--match-distance", options.match_distance_m, 1000.0, "metres above 0, up to 1000"),
    ]
    for flag, value, most, wanted in limits:
        if value is not None and not 0 < value <= most:
            raise RSDetectorError(f"{flag} {value:g} is out of range. Give {wanted}.")
    # Another program's scores may be on any scale.
    score = options.min_score or 0
    if not (0 <= score <= 1 if has_model else math.isfinite(score)):
        raise RSDetectorError(f"--min-score {score:g} is not a score. Give one from 0 to 1.")

    scored = Path(str(options.model or options.detections).partition("|")[0])
    taken = {path.resolve() for path in (scored, *labels.paths)}
    for output, check in ((options.json, check_figures_path), (options.report, check_report_path)):
        if output is not None:
            if output.resolve() in taken:
                raise RSDetectorError(f"{output} is also an input or another output. Choose another name.")
            check(output)
            taken.add(output.resolve())


def _is_on_map(options: EvaluateOptions) -> bool:
    """Whether one layer is compared with another in map coordinates, which needs no image."""
    if options.detections is None or options.images or options.data is not None:
        return False
    return len(options.labels) == 1 and len(options.areas) <= 1


def _load(options: EvaluateOptions, reporter: Reporter, may_choose_outlines: bool = True) -> LabelSet:
    labels = replace(LabelOptions.of(options), may_choose_outlines=may_choose_outlines)
    # Scoring only the area around the labels would hide most false detections, so none is inferred.
    labelset = load_labels(labels, infer_area=False)
    check_labels(labelset, reporter)
    if labelset.validation:
        reporter.info(f"Scoring the validation images only ({len(labelset.validation):,}).")
    for scene in labelset.scenes if options.data is None else ():
        if scene.area is None and len(scene.shapes) >= _ENOUGH_TO_JUDGE_COVER:
            share = shapely.GeometryCollection(list(scene.shapes)).convex_hull.area / scene.frame.area
            if share < _PARTLY_LABELLED_BELOW:
                reporter.warn(
                    f"The labels span {share:.0%} of {scene.name}, and detections on the rest count as "
                    "false. If only a part was labelled, give that part with --area."
                )
    return labelset


def _score_model(name: str, options: EvaluateOptions, reporter: Reporter) -> Scores:
    # Scoring a layer should not wait for an inference engine to load.
    from backend.inference.detector import open_detector
    from backend.inference.engines.fallback import report_gpu_failure
    from backend.inference.pipeline import view_for
    from backend.modelfile.load import load_model
    from backend.modelfile.resizing import fitted_to_images
    from backend.scoring.model import count_tiles, score_model

    model = load_model(name)
    finds_outlines = model.card.kind.has_outline
    labelset = _load(options, reporter, finds_outlines)
    surfaces = [scene.surface for scene in labelset.scenes_to_score]
    for text in imagery_warnings(surfaces, options.bands, options.resolution_m, model.card.resolution_m):
        reporter.warn(text)
    views = [view_for(surface, model.card, options.bands, options.resolution_m) for surface in surfaces]
    model = fitted_to_images(model, [(view.width, view.height) for view in views], options.device)
    tiles = count_tiles(model.card, labelset.scenes_to_score, options.bands, options.resolution_m)
    detector = open_detector(model, options.device, tiles)
    report_gpu_failure(detector.engine, reporter)
    return score_model(
        detector,
        labelset.scenes_to_score,
        classes=labelset.classes,
        geometry=labelset.geometry if finds_outlines else options.geometry,
        threshold=options.min_score,
        iou=options.iou,
        match_distance_m=options.match_distance_m,
        bands=options.bands,
        resolution_m=options.resolution_m,
        reporter=reporter,
    )


def _score_layer(spec: str, options: EvaluateOptions, reporter: Reporter) -> Scores:
    rules = (options.geometry, options.min_score, options.iou, options.match_distance_m)
    if options.images or options.data:
        scores = score_on_scenes(spec, options.class_field, _load(options, reporter), *rules)
    else:
        labels = read_without_image(str(options.labels[0]), options.class_field)
        area = str(options.areas[0]) if options.areas else None
        scores, dropped, notes = score_on_map(spec, options.class_field, labels, area, *rules)
        reporter.info("\n".join([*notes, *dropped_lines(dropped)]))
    if not any(len(scene.detections) for scene in scores.comparisons):
        reporter.warn(f"{spec} holds no detections on the labelled imagery.")
    elif not any(len(scene.candidates.labels) for scene in scores.comparisons):
        reporter.warn(f"Nothing in {spec} is near any label. Check that both cover the same area and CRS.")
    return scores
