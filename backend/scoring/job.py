"""The evaluate job: score a model, or a layer of detections, against labels."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely

from backend.errors import RSDetectorError
from backend.files import check_writable, replacing
from backend.geometry.types import GeometryName
from backend.labels.check import check_labels, dropped_lines
from backend.labels.label_files import PIXEL_SUFFIXES, read_layer
from backend.labels.load import load_data, load_pairs
from backend.labels.scene import LabelSet
from backend.reporting import SILENT, Reporter
from backend.scoring.detection_layer import Detections, score_on_map, score_on_scenes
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


def evaluate(options: EvaluateOptions, reporter: Reporter = SILENT) -> Scores:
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
    has_model, has_data = options.model is not None, options.data is not None
    pixel_labels = any(spec.lower().endswith(PIXEL_SUFFIXES) for spec in options.labels)
    needs_image = has_model or pixel_labels or len(options.labels) > 1 or len(options.areas) > 1
    faults = [
        (has_model == (options.detections is not None), "Give either --model or --detections."),
        (has_data == bool(options.labels), "Give the labels with either --data or --labels."),
        (has_data and bool(options.images), "--data lists its own images. Leave out --image."),
        (has_data and len(options.areas) > 1, "--data takes one --area. Merge the areas into one layer."),
        (
            needs_image and not has_data and not options.images,
            "These labels need the raster that they were drawn on. Add --image.",
        ),
        (not 0 < options.iou <= 1, f"--iou {options.iou:g} is not an overlap. Give one above 0, up to 1."),
        (
            options.match_distance_m is not None and not 0 < options.match_distance_m <= 1000,
            f"--match-distance {options.match_distance_m} is out of range. Give metres above 0, up to 1000.",
        ),
        (
            has_model and not 0 <= (options.min_score or 0) <= 1,
            f"--min-score {options.min_score} is not a score. Give one from 0 to 1.",
        ),
    ]
    for is_fault, message in faults:
        if is_fault:
            raise RSDetectorError(message)
    inputs = [
        options.model,
        options.detections,
        options.data,
        *options.images,
        *options.labels,
        *options.areas,
    ]
    taken = {Path(str(spec).partition("|")[0]).resolve() for spec in inputs if spec}
    for output in filter(None, (options.json, options.report)):
        check_writable(output)
        if output.resolve() in taken:
            raise RSDetectorError(f"{output} is also an input or another output. Choose a different name.")
        taken.add(output.resolve())


def _load(options: EvaluateOptions, reporter: Reporter) -> LabelSet:
    if options.data is not None:
        area = options.areas[0] if options.areas else None
        labelset = load_data(options.data, options.class_field, options.crs, options.geometry, area)
    else:
        # Scoring only the area around the labels would hide most false alarms, so none is inferred.
        pairs = (options.images, options.labels, options.areas)
        labelset = load_pairs(*pairs, options.class_field, options.crs, options.geometry, infer_area=False)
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
    from backend.modelfile.load import load_model
    from backend.scoring.model import score_model

    model = load_model(name)
    labelset = _load(options, reporter)
    return score_model(
        open_detector(model, options.device),
        labelset.scenes_to_score,
        classes=labelset.classes,
        geometry=options.geometry,
        threshold=options.min_score,
        iou=options.iou,
        match_distance_m=options.match_distance_m,
        bands=options.bands,
        resolution_m=options.resolution_m,
        reporter=reporter,
    )


def _score_layer(spec: str, options: EvaluateOptions, reporter: Reporter) -> Scores:
    detections = Detections.read(spec, options.class_field)
    rules = (options.geometry, options.min_score or 0.0, options.iou, options.match_distance_m)
    if options.images or options.data:
        scores = score_on_scenes(detections, _load(options, reporter), *rules)
    else:
        labels = read_layer(options.labels[0], options.class_field)
        area = options.areas[0] if options.areas else None
        scores, dropped, notes = score_on_map(detections, labels, area, *rules)
        reporter.info("\n".join([*notes, *dropped_lines(dropped)]))
    if len(detections.scores) and not any(len(scene.candidates.labels) for scene in scores.comparisons):
        reporter.warn(f"Nothing in {spec} is near any label. Check that both cover the same area and CRS.")
    return scores
