"""The training loop. It is handed its batches and a way to validate, and knows nothing of rasters."""

import copy
import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import TypeVar

import torch
from torch import Tensor

from backend.devices import DeviceError, reason_for
from backend.networks.devices import describe_device, reduced_precision
from backend.networks.network import Network
from backend.reporting import SILENT, Reporter
from backend.training.checkpoint import Checkpoint
from backend.training.data.batch import Batch
from backend.training.fallback import Fallback, State
from backend.training.optim.cpu_layers import use_cpu_layers
from backend.training.optim.gradients import Backpropagation
from backend.training.optim.optimiser import Optimiser
from backend.training.optim.processes import ProcessGroup
from backend.training.recipes import Recipe

Batches = Callable[[int], Iterator[Batch]]
"""The endless batches of this process, from a given step on."""
Validate = Callable[[Network, int], float]
"""Scores a network at a step. Higher is better."""
Result = TypeVar("Result")

_VALIDATION_MARKS = (0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9)
_VALIDATION_SHARE = 0.04
_MIN_STEPS_BETWEEN_VALIDATIONS = 20
_CHECKPOINT_INTERVAL_S = 30.0
_REPORT_INTERVAL_S = 0.5
_MAX_GRADIENT_RATIO = 10.0
"""Above this, SASAM's publication calls training unhealthy."""

# For those who study the networks. It is silent unless the program sets up logging.
_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Length:
    """A number of steps, or the seconds from now in which training and its last validation must end."""

    steps: int | None = None
    seconds: float = math.inf
    validation_seconds: float = 0.0
    """An estimate for one validation, used until one has been timed."""
    validation_steps: float = 0.0
    """What one validation costs, in steps. A run of fixed steps must not let the clock choose when."""
    validates_early: bool = True
    """If false, the only validation is the one after the last step."""


@dataclass
class History:
    """What has happened in a run so far. A checkpoint stores it."""

    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    losses: dict[str, list[float]] = field(default_factory=dict)
    """Each part of the loss, at every step."""
    fitness: list[tuple[int, float]] = field(default_factory=list)
    """Each validation's step and score."""
    best_step: int = 0
    best_fitness: float = -math.inf
    highest_gradient_ratio: float = 0.0


class Loop:
    """Trains a network. After `run`, even if it was interrupted, `best_weights` gives the result.

    If a GPU fails, the loop goes on from its last good state, in float32 or on the CPU. `network`, `device`,
    `dtype` and `recipe` are then new ones. `gpu_recipe` takes the place of `recipe` while a GPU works.
    """

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        group: ProcessGroup,
        *,
        gpu_recipe: Recipe | None = None,
        trained_backbone: bool = False,
        checkpoint: Checkpoint | None = None,
        reporter: Reporter = SILENT,
    ) -> None:
        self.history = History()
        self.fitness_margin = 0.0
        """By how much earlier weights must have scored better, to be kept in place of later ones."""
        self.failures: list[str] = []
        """What was said each time that the loop left a GPU or a precision."""
        self._group, self._checkpoint, self._reporter = group, checkpoint, reporter
        self._recipes, self._trained_backbone = (recipe, gpu_recipe or recipe), trained_backbone
        self._best: dict[str, Tensor] = {}
        self._validation_seconds = 0.0
        self._saved_at = self._reported_at = -math.inf
        self._reported_step = 0
        dtype = reduced_precision(group.device)
        self._fallback = Fallback(network, group.device, dtype) if group.device.type != "cpu" else None
        try:
            self._start(network, group.device, dtype)
        except RuntimeError as error:
            self._fall_back(error)

    def _start(self, network: Network, device: torch.device, dtype: torch.dtype | None) -> None:
        self.network, self.device, self.dtype = network, device, dtype
        self.recipe = recipe = self._recipes[device.type != "cpu"]
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        use_cpu_layers(network)
        self._optimiser = Optimiser(network, recipe, self._trained_backbone, dtype)
        group, scaler = replace(self._group, device=device), self._optimiser.scaler
        self._backpropagate = Backpropagation(network, group, dtype, scaler, recipe.emphasis, self._reporter)
        self._accumulation = max(round((recipe.nominal_batch or 0) / (recipe.batch * group.size)), 1)

    def resume(self, checkpoint: Checkpoint) -> None:
        """Restore the weights, the optimiser and the history from a saved state."""
        state = checkpoint.load()
        if self._fallback is not None:
            self._fallback.state = state
        self.surviving(lambda: self._restore(state))

    def _restore(self, state: State | None) -> None:
        tensors, record = state or ({}, asdict(History()))
        if "updates" in tensors:
            self._optimiser.restore(tensors)
        self._best = {key.removeprefix("best/"): t for key, t in tensors.items() if key.startswith("best/")}
        self.history = History(**copy.deepcopy(record))
        self._reported_step = self.history.step

    def surviving(self, work: Callable[[], Result]) -> Result:
        """Do work that uses the device, and do it again after falling back if the device fails."""
        while True:
            try:
                return work()
            except (RuntimeError, DeviceError) as error:
                self._fall_back(error)

    def _fall_back(self, error: Exception) -> None:
        """Go back to the last good state, on the next device or precision that takes it."""
        # One process of several cannot leave the others.
        if self._group.size > 1:
            raise self._ending_of_group(error) from error
        if self._fallback is None:
            raise error
        for network, device, dtype in self._fallback.attempts(error):
            try:
                self._start(network, device, dtype)
                self._restore(self._fallback.state)
                place = describe_device(device, dtype)
            except RuntimeError:
                continue
            self.failures.append(
                f"The GPU failed ({reason_for(error)}), so the job goes on from step "
                f"{self.history.step:,} on {place}."
            )
            self._reporter.warn(self.failures[-1])
            return
        raise error

    def _ending_of_group(self, error: Exception) -> DeviceError:
        reason, remedy = reason_for(error), "No state had been saved yet, so repeat the command."
        if self._checkpoint is not None and self._checkpoint.path.exists():
            remedy = f"Repeat the command with --resume to go on from the state in {self._checkpoint.path}."
        return DeviceError(
            f"Training has stopped in all {self._group.size} processes, because one failed ({reason}). "
            f"{remedy} If it fails again, run it without torchrun, since one process can fall back to "
            "smaller batches, float32 or the CPU.",
            reason,
        )

    def best_weights(self) -> dict[str, Tensor]:
        """Return the weights that validated best or, before any validation, the present ones."""
        return self._best or self._snapshot()

    def with_best_weights(self, work: Callable[[Network], Result]) -> Result:
        """Once training is over, do work with a network that has the best weights.

        Those are on the host and no other process is needed, so a failure of the GPU now loses nothing.
        """
        self._best, self._group = self.best_weights(), ProcessGroup(self._group.device)
        if self._fallback is not None:
            self._fallback.state = self._state({})

        def attempt() -> Result:
            self.network.load_state_dict(self._best, strict=False)
            return work(self.network)

        return self.surviving(attempt)

    def run(self, batches: Batches, length: Length, validate: Validate) -> None:
        """Train to the end of `length`, validating now and then and after the last step.

        Raises:
            RSDetectorError: If the loss stops being finite, or one crop does not fit in the device's memory.
        """
        began, earlier_seconds = time.monotonic(), self.history.seconds

        def attempt() -> None:
            spent = time.monotonic() - began
            self.history.seconds = earlier_seconds + spent
            stream = batches(self.history.step)
            try:
                self._train(stream, replace(length, seconds=length.seconds - spent), validate)
            finally:
                if isinstance(stream, Generator):
                    stream.close()

        self.surviving(attempt)

    def _train(self, stream: Iterator[Batch], length: Length, validate: Validate) -> None:
        history, began = self.history, time.monotonic()
        first_step, first_progress, earlier_seconds = history.step, history.progress, history.seconds
        self._validation_seconds, validating, step_seconds = length.validation_seconds, 0.0, 0.0
        while history.progress < 1:
            step_began = time.monotonic()
            losses = self._backpropagate(next(stream))
            now = time.monotonic()
            step_seconds = (
                now - step_began if not step_seconds else 0.9 * step_seconds + 0.1 * (now - step_began)
            )

            if length.steps is not None:
                progress = (history.step + 1) / length.steps
                affordable = (
                    len(history.fitness) + 1
                ) * length.validation_steps <= _VALIDATION_SHARE * history.step
            else:
                # What remains of the schedule is spread over what remains of the time.
                usable = length.seconds - 1.3 * self._validation_seconds - step_seconds
                share = min((now - began) / usable, 1.0) if usable > 0 else 1.0
                progress = max(1 - (1 - first_progress) * (1 - share), history.progress)
                affordable = validating <= _VALIDATION_SHARE * (now - began)
                affordable &= now - began + 2.6 * self._validation_seconds < length.seconds
                progress, flag = self._group.from_leader(progress, affordable)
                affordable = bool(flag)

            # A run of a few steps would otherwise make its only update at the end of the decay.
            self._update(losses, (history.progress + progress) / 2, is_last=progress >= 1)
            history.step, history.progress = history.step + 1, progress
            history.seconds = earlier_seconds + now - began
            per_step = (now - began) / (history.step - first_step)
            self._report(
                length.seconds - (now - began)
                if length.steps is None
                else per_step * (length.steps - history.step)
            )

            if self._group.rank == 0:
                if progress >= 1 or (length.validates_early and affordable and self._is_validation_due()):
                    self.validate(validate)
                    validating += self._validation_seconds
                if progress < 1 and history.step % self._accumulation == 0:
                    self._save_if_due()

    def _update(self, losses: dict[str, float], progress: float, is_last: bool) -> None:
        history, step = self.history, self.history.step + 1
        is_finite = math.isfinite(sum(losses.values()))
        if is_finite and (step % self._accumulation == 0 or is_last):
            is_finite = self._optimiser.update(progress)
        if not is_finite:
            raise DeviceError(
                f"The loss stopped being finite at step {step}, so training has stopped and no model was "
                "written. Start again with --overwrite, and another --seed, --recipe or --device.",
                "the loss stopped being finite",
            )
        for name, value in losses.items():
            history.losses.setdefault(name, []).append(round(value, 5))
        ratio = self._optimiser.gradient_ratio
        if ratio is not None and ratio > _MAX_GRADIENT_RATIO >= history.highest_gradient_ratio:
            _LOG.warning("SASAM's shared MLP has %.0f times the gradient of the backbone.", ratio)
        history.highest_gradient_ratio = max(history.highest_gradient_ratio, ratio or 0.0)

    def _report(self, seconds_left: float) -> None:
        history, now = self.history, time.monotonic()
        if now - self._reported_at < _REPORT_INTERVAL_S and history.progress < 1:
            return
        recent = [part[self._reported_step :] for part in history.losses.values()]
        self._reported_at, self._reported_step = now, history.step
        loss = sum(sum(part) / len(part) for part in recent)
        self._reporter.data(
            "step", step=history.step, loss=loss, seconds_left=round(max(seconds_left, 0.0), 1)
        )
        self._reporter.progress("Training", round(100 * history.progress, 2), 100)

    def _is_validation_due(self) -> bool:
        history = self.history
        last_step = history.fitness[-1][0] if history.fitness else 0
        last_progress = history.progress * last_step / history.step
        crossed = any(last_progress + 0.02 < mark <= history.progress for mark in _VALIDATION_MARKS)
        return crossed and history.step - last_step >= _MIN_STEPS_BETWEEN_VALIDATIONS

    def _snapshot(self) -> dict[str, Tensor]:
        weights = self._optimiser.current(self.history.progress).weights()
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights.items()}

    def validate(self, validate: Validate) -> None:
        """Score the present weights, and keep them unless earlier ones were clearly better."""
        history, began = self.history, time.monotonic()
        fitness = validate(self._optimiser.current(history.progress), history.step)
        history.fitness.append((history.step, fitness))
        history.best_fitness = max(history.best_fitness, fitness)
        if fitness >= history.best_fitness - self.fitness_margin:
            self._best, history.best_step = self._snapshot(), history.step
        self._validation_seconds = time.monotonic() - began
        self._saved_at = -math.inf

    def _state(self, tensors: dict[str, Tensor]) -> State:
        best = {f"best/{name}": tensor for name, tensor in self._best.items()}
        return tensors | best, asdict(self.history)

    def _save_if_due(self) -> None:
        if time.monotonic() - self._saved_at < _CHECKPOINT_INTERVAL_S:
            return
        state = self._state(self._optimiser.tensors())
        if self._fallback is not None:
            state = self._fallback.keep(*state)
        if self._checkpoint is not None:
            self._checkpoint.save(*state)
        self._saved_at = time.monotonic()
