"""What a training job gives back, and how it is put to a person and to a program."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backend.reporting import Reporter
from backend.scoring import summary
from backend.scoring.scores import Scores


@dataclass(frozen=True)
class TrainResult:
    model: Path
    report: Path
    steps: int
    stopped_early: bool
    new: Scores
    """At the threshold that the new model's card holds."""
    old: Scores | None
    """The starting model's, on the same ground and at its own threshold."""
    held_out: bool
    """False if no ground could be spared, so that the scores are of ground that the model learnt."""

    @property
    def worse(self) -> bool:
        return self.old is not None and self.new.f1 < self.old.f1

    def warnings(self) -> list[str]:
        texts = []
        if not self.held_out:
            texts.append("These figures are of ground that the model learnt from, so they flatter it.")
        if self.worse and self.old is not None:
            texts.append(
                f"The new model is worse than the one it started from: F1 {self.new.f1:.3f} against "
                f"{self.old.f1:.3f}. Keep the old one, or train for longer or with more labels."
            )
        if not self.new.found:
            texts.append(
                "The new model finds none of the labelled objects. Train for longer, and check that the "
                "labels lie on their objects."
            )
        return texts

    def announce(self, reporter: Reporter) -> None:
        columns = {"New": summary.headline(self.new)}
        if self.old is not None:
            columns = {"Old": summary.headline(self.old), **columns}
        ground = "held-out ground" if self.held_out else "the training ground"
        lines = [f"On {ground}. {summary.rule(self.new)}.", " " * 14 + "".join(f"{c:>9}" for c in columns)]
        for title in list(columns["New"])[:10]:
            lines.append(f"  {title:<12}" + "".join(f"{c.get(title, '-'):>9}" for c in columns.values()))
        reporter.info("\n".join(lines))
        for text in self.warnings():
            reporter.warn(text)
        reporter.info(f"Wrote {self.model} after {self.steps:,} steps, and the report {self.report}.")
        reporter.data("result", **self.as_json())

    def as_json(self) -> dict[str, Any]:
        return {
            "model": str(self.model),
            "report": str(self.report),
            "steps": self.steps,
            "stopped_early": self.stopped_early,
            "held_out": self.held_out,
            "worse": self.worse,
            "new": self.new.as_json(),
            "old": None if self.old is None else self.old.as_json(),
        }
