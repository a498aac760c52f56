"""Trains a network from examples: the instant learner labels the imagery, and the network learns from that.

There are no complete labels to validate on. So the network is compared with the instant learner's answer,
which gives its threshold and shows whether it has learned the objects at all.
"""

from dataclasses import replace

import numpy as np
import shapely

from backend.files import scratch_folder
from backend.inference.detector import open_detector
from backend.labels.scene import LabelSet, scaled
from backend.labels.split import Split, split_scenes
from backend.modelfile.load import load_model
from backend.reporting import SILENT, Reporter
from backend.scoring.comparison import Comparison
from backend.scoring.model import score_model
from backend.scoring.scores import Scores
from backend.training.instant.findings import Findings
from backend.training.instant.job import InstantRun, fit_instant
from backend.training.instant.report import write_examples_report
from backend.training.options import TrainOptions
from backend.training.plan import Plan, make_plan
from backend.training.pseudo_labels import pseudo_label
from backend.training.result import ENOUGH_STEPS, TrainResult
from backend.training.run import Run
from backend.training.validation import Validator, choose_threshold

_AGREEMENT_IOU = 0.25
"""The instant learner's boxes fit loosely, so two models agree on an object at a small overlap."""
_LEAST_AGREEMENT = 0.7
"""A network whose F1 against the instant learner's objects is lower has not learned them."""
_LEAST_EARLY_AGREEMENT = 0.9
"""Where a barely trained network disagrees with the instant learner, it is probably the one that is wrong."""
_SCORED_AREA_FACTOR = 3
"""The network is scored only once, so it can be scored on more than the usual area."""


def train_from_examples(
    options: TrainOptions, examples: LabelSet, reporter: Reporter, began: float
) -> TrainResult | None:
    """Train a network from some of the objects, and write the model and its report.

    If the network ends clearly behind the instant learner, the instant learner's model is written instead.

    Args:
        options: Options that have passed `check_options`.
        examples: The examples. A scene's area is the part in which every object is given.
        reporter: Receives the progress, and the `result` event.
        began: When the time budget started, by `time.monotonic`.

    Returns:
        The result, or None in every process of torchrun but the first.
    """
    instant = fit_instant(options, examples, reporter)
    # The instant learner gives plain boxes, so a network learns outlines from the examples alone.
    examples = replace(instant.labelset, geometry=examples.geometry)
    findings, scale = instant.findings(), instant.learner.scale
    object_px = scale.object_px / scale.zoom
    training = pseudo_label(examples.scenes, findings, object_px)
    reference = examples.validation or pseudo_label(examples.scenes, findings, object_px, 1, 1)

    given = sum(len(scene.shapes) for scene in examples.scenes)
    doubtful = sum(int(scene.difficult.sum()) for scene in training)
    confident = sum(len(scene.shapes) for scene in training) - given - doubtful
    text = (
        f"The network is trained on {given:,} example{'s' * (given != 1)} and {confident:,} more objects of "
        f"which the instant learner is confident. {doubtful:,} doubtful ones are left out."
    )
    # Only complete labels give an area's objects away, so a later run may still validate on the rest.
    checked = [scene.within(scene.labelled_area) for scene in examples.scenes if scene.labelled_area.area > 0]
    earlier = None if options.start is None else load_model(options.start).card.training.get("split")
    split = Split(training, reference, split_scenes(checked, earlier, share=0).record, text)

    labelset = replace(examples, scenes=tuple(scene.select(~scene.difficult) for scene in training))
    plan = make_plan(options, labelset, split)
    run = _ValidatedRun if examples.validation else _UnvalidatedRun
    return run(plan, labelset, reporter, instant).execute(began)


class _ExampleRun(Run):
    def __init__(self, plan: Plan, labelset: LabelSet, reporter: Reporter, instant: InstantRun) -> None:
        super().__init__(plan, labelset, reporter)
        self._instant = instant

    def _keep_instant_model(self, reason: str) -> TrainResult:
        steps = self._loop.history.step
        self._reporter.warn(
            f"After {steps:,} step{'s' * (steps != 1)} the network {reason}, so the instant learner's model "
            "is written in its place. To get a network, train for longer or give more examples."
        )
        return self._instant.finish(self._reporter, self._labelset.validation)


class _ValidatedRun(_ExampleRun):
    """With `--val`, both learners can be scored on complete labels."""

    def _finish(self, validator: Validator, old: Scores | None) -> TrainResult:
        options = self._plan.options
        with scratch_folder(options.model_path.parent) as folder:
            self._instant.fit.model.write(folder / "instant.onnx")
            detector = open_detector(load_model(folder / "instant.onnx"), "cpu")
            rival = score_model(detector, validator.scenes, classes=self._plan.classes, bands=options.bands)
        if self._best_scores(validator).f1 < rival.f1:
            return self._keep_instant_model("is less accurate than the instant learner")
        return super()._finish(validator, old)


class _UnvalidatedRun(_ExampleRun):
    """Agreeing more with the instant learner does not make weights better, so the last ones are kept."""

    _validates_early = False
    _finishing_s = (2.0, 3.0)  # This report has no charts, which are slow to draw.

    def _make_validator(self) -> Validator:
        return Validator(self._plan, self._group.device, SILENT, _SCORED_AREA_FACTOR)

    def _score_old_model(self, validator: Validator) -> None:
        return None

    def _save_early(self, validator: Validator) -> None:
        self._instant.finish(SILENT)

    def _finish(self, validator: Validator, old: Scores | None) -> TrainResult:
        options, history = self._plan.options, self._loop.history
        agreement = replace(self._best_scores(validator), iou=_AGREEMENT_IOU)
        agreement = agreement.at(choose_threshold(agreement.curve))
        if agreement.f1 < (_LEAST_AGREEMENT if history.step >= ENOUGH_STEPS else _LEAST_EARLY_AGREEMENT):
            return self._keep_instant_model("has not learned to find the objects")
        card = self._write_model(threshold=agreement.threshold)
        result = TrainResult(
            options.model_path,
            options.report_path,
            history.step,
            history.progress < 1,
            new=None,
            old=None,
            held_out=False,
            initial_weights=self._plan.initial_weights,
        )
        examples = self._instant.labelset
        scored = {id(one.scene.surface): one for one in agreement.comparisons if one.scene}
        findings = [_findings(scored.get(id(scene.surface)), agreement.classes) for scene in examples.scenes]
        notes = [*result.warnings(), *self._notes]
        write_examples_report(result.report, card, examples, findings, notes, options.bands)
        result.announce(self._reporter)
        return result


def _findings(comparison: Comparison | None, classes: tuple[str, ...]) -> Findings:
    """The network's detections in one scene, for the report."""
    if comparison is None or comparison.scene is None:
        return Findings(shapely.Polygon(), np.empty(0, object), (), np.empty(0))
    scene, found = comparison.scene, comparison.detections
    shapes = scaled(comparison.kind.shapes(found), (1, 1 / scene.square_scale[1]))
    return Findings(scene.labelled_area, shapes, tuple(classes[n] for n in found.classes), found.scores)
