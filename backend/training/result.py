"""What a training job gives back, and how it is put to a person and to a program."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from backend.reporting import Reporter
from backend.scoring import summary
from backend.scoring.scores import Scores
from backend.scoring.verdict import Verdict, compare_models
from backend.training.base_model import InitialWeights

ENOUGH_STEPS = 50
"""In fewer steps, the weights hardly leave their initial values."""
_ENOUGH_OBJECTS = 30
"""On fewer objects, chance alone moves F1 by more than 0.1."""


@dataclass(frozen=True)
class TrainResult:
    """The files that training wrote, and how good the new model is."""

    model: Path
    report: Path
    steps: int
    """0 for a model that was not trained in steps, as the instant learner's is not."""
    stopped_early: bool
    new: Scores | None
    """At the threshold on the new model's card. None where there were no complete labels to score on."""
    old: Scores | None
    """The requested base model's, on the same area, at a threshold that was chosen in the same way."""
    held_out: bool
    """False if there was no validation area, so that any scores are of the training area."""
    initial_weights: InitialWeights | None = None

    @cached_property
    def verdict(self) -> Verdict | None:
        """The comparison of the new model with the old one, if both were scored."""
        return compare_models(self.old, self.new, self.held_out) if self.old and self.new else None

    @property
    def worse(self) -> bool:
        """Whether the new model is worse than the old one by more than chance explains."""
        return self.verdict is not None and self.verdict.outcome == "worse"

    @property
    def barely_trained(self) -> bool:
        """Whether the run was too short to change the network much."""
        return 0 < self.steps < ENOUGH_STEPS

    def warnings(self) -> list[str]:
        """Return what a person should know before trusting the figures, apart from the verdict."""
        texts = []
        if self.barely_trained:
            texts.append(
                f"The model has barely been trained: the run had only {self.steps} "
                f"step{'s' * (self.steps > 1)}, and it takes a few hundred. Train for longer."
            )
        if self.new is None:
            return texts
        if not self.held_out:
            texts.append("These figures are from the area that was used for training, so they flatter it.")
        elif self.new.counts.labels < _ENOUGH_OBJECTS and self.verdict is None:
            texts.append(
                f"The figures rest on only {summary.object_count(self.new)}, so they are rough. Label more "
                "objects to get reliable figures."
            )
        if not self.new.found:
            texts.append(
                "The new model finds none of the labelled objects. Train for longer, and check that the "
                "labels lie on their objects."
            )
        return texts

    def announce(self, reporter: Reporter) -> None:
        """Report the figures, the verdict and the warnings, and send the `result` event."""
        if self.new is not None:
            area = "validation area" if self.held_out else "training area"
            heading = f"On {summary.object_count(self.new)} in the {area}. {summary.rule(self.new)}."
            reporter.info(f"{heading}\n{summary.side_by_side(self.old, self.new)}")
        if self.verdict is not None:
            (reporter.warn if self.worse else reporter.info)(self.verdict.text)
        for text in self.warnings():
            reporter.warn(text)
        length = f" after {self.steps:,} steps" if self.steps else ""
        reporter.info(f"Wrote {self.model}{length}, and the report {self.report}.")
        reporter.data("result", **self.as_json())

    def as_json(self) -> dict[str, Any]:
        """Return the keys of the `result` event, which docs/training.md describes."""
        return {
            "model": str(self.model),
            "report": str(self.report),
            "steps": self.steps,
            "stopped_early": self.stopped_early,
            "held_out": self.held_out,
            "worse": self.worse,
            "new": self.new and self.new.as_json(),
            "old": self.old and self.old.as_json(),
            "objects": self.new.counts.labels if self.new else 0,
            "verdict": self.verdict and self.verdict.as_json(),
            "barely_trained": self.barely_trained,
            "base_model": self.initial_weights and self.initial_weights.as_json(),
            "warnings": self.warnings(),
        }
