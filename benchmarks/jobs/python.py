"""A case as calls from Python, with the job's module already imported."""

from pathlib import Path
from typing import Any

from backend.analysis.compare_job import CompareOptions, compare
from backend.analysis.count_job import CountOptions, count
from backend.inference.job import DetectOptions, detect
from backend.labels.export import export_tiles
from backend.labels.load import load_labels
from backend.labels.options import LabelOptions
from backend.outlining.job import OutlineOptions, outline
from backend.scoring.job import EvaluateOptions, evaluate
from backend.training.job import train
from backend.training.options import TrainOptions
from benchmarks.jobs.cases import Case

_LISTS = {"image": "images", "labels": "labels", "examples": "examples"}


def run_in_python(case: Case, folder: Path) -> None:
    for command, arguments, options in case.steps(folder):
        fields: dict[str, Any] = {
            _LISTS.get(name, name): [value] if name in _LISTS else value for name, value in options.items()
        }
        match command:
            case "detect":
                detect(DetectOptions(arguments, **fields))
            case "train":
                train(TrainOptions(**fields))
            case "evaluate":
                evaluate(EvaluateOptions(**fields))
            case "count":
                fields["out"] = [fields["out"]]
                count(CountOptions(*arguments, **fields))
            case "compare":
                compare(CompareOptions(*arguments, **fields))
            case "outline":
                outline(OutlineOptions(arguments, **fields))
            case "export":
                labelset = load_labels(LabelOptions(fields["images"], fields["labels"]))
                export_tiles(labelset, fields["to"], fields["out"])
