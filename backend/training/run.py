"""One training run from its plan to its files: the loop, then the model, the checks and the report."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from backend.inference.pipeline import view_for
from backend.labels.inferred_area_files import show_inferred_area
from backend.labels.scene import LabelSet
from backend.modelfile.card import CARD_KEY, Card, build_card, parse_card
from backend.modelfile.weights import trace_graph, write_model
from backend.networks.devices import choose_device, describe_device
from backend.networks.network import Network
from backend.reporting import Reporter
from backend.scoring.report.page import TrainingCurves, write_report
from backend.scoring.scores import Scores
from backend.training.busy_cores import restoring_threads, with_fitted_threads
from backend.training.checkpoint import Checkpoint
from backend.training.data.batch import Batch
from backend.training.data.samples import Sampler
from backend.training.data.stream import stream_batches
from backend.training.device_fit import count_workers, fit_recipe, memory_gib
from backend.training.false_positives import BLANK_TILES, SURVEY_TILES, check_empty_areas
from backend.training.initial_network import build_network, credit_for
from backend.training.loop import History, Length, Loop
from backend.training.optim.processes import ProcessGroup, joining_group
from backend.training.options import TrainOptions
from backend.training.plan import Plan, make_plan
from backend.training.result import TrainResult
from backend.training.validation import Validator

_FINISHING_SHARE_OF_SET_UP = 0.8
"""Writing the model and the report and closing down take about this share of the time that starting took."""
_CURVE_POINTS = 200


def run_training(
    options: TrainOptions, labelset: LabelSet, reporter: Reporter, began: float
) -> TrainResult | None:
    """Train a network on complete labels, and write the model and its report.

    Args:
        options: Options that have passed `check_options`.
        labelset: The labels.
        reporter: Receives the progress, and the `result` event.
        began: When the time budget started, by `time.monotonic`.

    Returns:
        The result, or None in every process of torchrun but the first.
    """
    return Run(make_plan(options, labelset), labelset, reporter).execute(began)


class Run:
    """Trains the network of a plan. A subclass may change how it is validated and what is written."""

    _validates_early = True
    """Whether the network is also validated during the run, so that earlier weights can be kept."""
    _finishing_s = (4.0, 15.0)
    """The least and the most of a time budget that is kept for writing the files."""

    def __init__(self, plan: Plan, labelset: LabelSet, reporter: Reporter) -> None:
        self._plan, self._labelset, self._reporter = plan, labelset, reporter

    def execute(self, began: float) -> TrainResult | None:
        """Train and write the files. Under torchrun, only the first process writes and gets a result."""
        with joining_group(choose_device(self._plan.options.device)) as group, restoring_threads():
            self._set_up(group)
            if group.rank == 0:
                return self._lead(began)
            # The first process keeps the time and validates for all.
            self._loop.run(self._batches, Length(self._steps), lambda network, step: 0.0)
            return None

    def _set_up(self, group: ProcessGroup) -> None:
        plan, reporter, self._group = self._plan, self._reporter, group
        options, card, recipe = plan.options, plan.card, plan.recipe
        network, origin = build_network(plan.initial_weights, plan.architecture, card.classes, options.seed)
        checkpoint = Checkpoint(options.state_path, plan.identity())
        gpu_recipe = None
        if group.device.type != "cpu":
            sides = plan.scale.crop_px, plan.scale.tile_px
            gpu_recipe = fit_recipe(recipe, *sides, memory_gib(group.device), options.time_budget_s)
        self._loop = Loop(
            network,
            recipe,
            group,
            gpu_recipe=gpu_recipe,
            trained_backbone=plan.initial_weights.is_trained,
            checkpoint=checkpoint,
            reporter=reporter,
        )
        if options.resume:
            self._loop.resume(checkpoint)
        self._steps = options.steps
        if options.time_budget_s is None and self._steps is None:
            steps_per_epoch = math.ceil(self._sampler().crops_per_epoch / (recipe.batch * group.size))
            self._steps = (options.epochs or recipe.epochs or 1) * steps_per_epoch

        device = describe_device(self._loop.device, self._loop.dtype)
        processes = f", in {group.size} processes" if group.size > 1 else ""
        length = f"{self._steps:,} steps" if self._steps else f"{(options.time_budget_s or 0) / 60:g} minutes"
        self._notes = [
            plan.split.text,
            replace(plan.scale, crop_px=self._crop_px).describe(card.kind),
            origin,
            f"Recipe {recipe.name}, for {length}, on {device}{processes}.",
        ]
        if (batch := self._loop.recipe.batch) != recipe.batch:
            self._notes.append(f"The batch is raised to {batch} crops to suit the GPU, and the rate with it.")

    @property
    def _network(self) -> Network:
        return self._loop.network

    @property
    def _crop_px(self) -> int:
        return self._loop.recipe.crop_px or self._plan.scale.crop_px

    def _sampler(self) -> Sampler:
        plan, card = self._plan, self._plan.card
        return Sampler(
            plan.sources, card.kind, card.bands, self._crop_px, self._loop.recipe, plan.options.seed
        )

    def _batches(self, first_step: int) -> Iterator[Batch]:
        """The CPU needs its cores for the network, so only a GPU is fed by worker processes."""
        loop, group, workers = self._loop, self._group, 0
        if loop.device.type != "cpu":
            workers = count_workers(loop.recipe.batch, self._crop_px, group.share_of_cores())
        batches = stream_batches(
            self._sampler().batch, first_step, group.rank, group.size, workers, self._reporter
        )
        # The number of threads changes the rounding, and a run of fixed steps must repeat exactly.
        return with_fitted_threads(batches) if loop.device.type == "cpu" and not self._steps else batches

    def _make_validator(self) -> Validator:
        validator = Validator(self._plan, self._loop.device, self._reporter)
        if validator.is_partial:
            self._notes.insert(1, "Only a part of that area is scored, to leave the time for training.")
        return validator

    def _score_old_model(self, validator: Validator) -> Scores | None:
        return validator.score_old_model()

    def _lead(self, began: float) -> TrainResult:
        options, loop, reporter = self._plan.options, self._loop, self._reporter
        validator = self._make_validator()
        loop.fitness_margin = validator.standard_error
        for note in self._notes:
            reporter.info(note)
        if options.resume:
            reporter.info(f"Resuming from step {loop.history.step:,}.")
        # Most of the picture's time goes on decoding and encoding, which can use another core.
        with ThreadPoolExecutor(1) as pool:
            shown = pool.submit(
                show_inferred_area, self._labelset, options.model_path, reporter, options.bands
            )
            self._graph = loop.surviving(lambda: trace_graph(self._network, self._plan.card.tile_px))
            shown.result()
        finishing_s = float(
            np.clip(_FINISHING_SHARE_OF_SET_UP * (time.monotonic() - began), *self._finishing_s)
        )
        old = self._score_old_model(validator)

        length = Length(self._steps, validation_steps=validator.estimate_steps())
        if options.time_budget_s is not None:
            tile_s = loop.surviving(lambda: validator.seconds_per_tile(self._network))
            finishing_s += tile_s * (SURVEY_TILES + BLANK_TILES) * 1.5 * self._has_inferred_area
            left_s = options.time_budget_s - loop.history.seconds - (time.monotonic() - began) - finishing_s
            length = Length(None, left_s, validator.estimate_seconds(tile_s))
            if left_s < length.validation_seconds and not options.resume:
                reporter.warn(
                    "Setting up has used the whole time budget, so there is one step. Raise --minutes."
                )
        try:
            loop.run(self._batches, replace(length, validates_early=self._validates_early), validator)
        except KeyboardInterrupt:
            if loop.history.step:
                # Save first: whoever is cancelling may not wait for one more validation.
                self._save_early(validator)
                if loop.history.step not in dict(loop.history.fitness):
                    loop.surviving(lambda: loop.validate(validator))
                self._finish(validator, old)
            raise
        result = self._finish(validator, old)
        options.state_path.unlink(missing_ok=True)
        return result

    @property
    def _has_inferred_area(self) -> bool:
        return any(scene.area_is_inferred for scene in self._labelset.scenes)

    def _save_early(self, validator: Validator) -> None:
        self._write_scored_model(validator.scores_at(self._loop.history.best_step), validator.held_out)

    def _best_scores(self, validator: Validator) -> Scores:
        loop = self._loop
        return validator.scores_at(loop.history.best_step) or loop.with_best_weights(validator.score)

    def _finish(self, validator: Validator, old: Scores | None) -> TrainResult:
        plan, options, history = self._plan, self._plan.options, self._loop.history
        new = self._best_scores(validator)
        self._write_scored_model(new, validator.held_out)
        result = TrainResult(
            options.model_path,
            options.report_path,
            history.step,
            history.progress < 1,
            new,
            old,
            validator.held_out,
            plan.initial_weights,
        )
        notes = [*result.warnings(), *self._notes, f"The weights are those of step {history.best_step:,}."]
        if self._has_inferred_area and new.counts.detections:
            scenes = [
                (scene, view_for(scene.surface, plan.card, options.bands)) for scene in self._labelset.scenes
            ]
            check = self._loop.with_best_weights(
                lambda network: check_empty_areas(validator.detector(network), new.threshold, scenes)
            )
            (self._reporter.warn if check.has_failed else self._reporter.info)(check.describe())
            notes.append(check.describe())
        write_report(
            result.report,
            new,
            plan.card.name,
            old=old,
            verdict=result.verdict,
            curves=_curves(history),
            notes=[*notes, *self._loop.failures],
            bands=options.bands,
        )
        result.announce(self._reporter)
        return result

    def _write_scored_model(self, scores: Scores | None, held_out: bool) -> None:
        if scores is None:
            self._write_model()
        else:
            self._write_model(threshold=scores.threshold, validation=scores.as_json() if held_out else {})

    def _write_model(self, **card_fields: Any) -> Card:
        plan, options, history = self._plan, self._plan.options, self._loop.history
        fields: dict[str, Any] = plan.card.model_dump() | dict(options.card_text) | card_fields
        fields["credit"] = f"{fields['credit']} {credit_for(plan.initial_weights, self._network)}".strip()
        fields["training"] = {
            "start": plan.initial_weights.name,
            "recipe": plan.recipe.name,
            "seed": options.seed,
            "steps": history.step,
            "best_step": history.best_step or history.step,
            "batch": self._loop.recipe.batch * self._group.size,
            "crop_px": self._crop_px,
            "labels": sum(len(source.objects) for source in plan.sources),
            "stopped_early": history.progress < 1,
            "split": plan.split.record,
        }
        text = build_card(fields, str(options.model_path)).model_dump_json()
        card = parse_card(text, str(options.model_path))  # Never write a card that loading would refuse.
        write_model(
            options.model_path, self._graph, self._loop.best_weights(), {CARD_KEY: text}, options.half
        )
        return card


def _curves(history: History) -> TrainingCurves:
    """Each part of the loss as means over equal spans of steps, and the fitness at each validation."""
    losses = {}
    for name, values in history.losses.items():
        spans = np.array_split(np.arange(len(values)), min(_CURVE_POINTS, len(values)))
        if any(values):
            losses[name] = [(float(span[-1] + 1), float(np.take(values, span).mean())) for span in spans]
    return TrainingCurves(
        losses, {"mean of F1 and mAP": [(float(step), value) for step, value in history.fitness]}
    )
