"""The training job as a plain function. torch is imported only once the options and labels have passed."""

import os
import time
from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec

from backend.errors import RSDetectorError
from backend.files import output_lock
from backend.geo.checks import imagery_warnings
from backend.labels.check import check_labels
from backend.labels.examples import load_examples
from backend.labels.load import load_labels
from backend.labels.names import class_key
from backend.labels.scene import LabelSet
from backend.modelfile.locations import find_model
from backend.networks.architecture import find_variant
from backend.reporting import SILENT, Reporter
from backend.training.base_model import choose_initial_weights
from backend.training.options import TrainOptions, check_existing_files, check_options
from backend.training.result import TrainResult


def read_labels(options: TrainOptions, reporter: Reporter = SILENT) -> LabelSet:
    """Read the labels or the examples, and report the label check. This is all of `--check`."""
    label_options = replace(options.label_options, may_choose_outlines=_can_learn_outlines(options))
    if not options.examples:
        labelset = load_labels(label_options)
    elif options.labels or options.data is not None:
        raise RSDetectorError(
            "--examples gives some of the objects, and --labels or --data gives all of them. Use only one. "
            "With --examples, --area names the parts in which every object is given."
        )
    else:
        labelset = load_examples(label_options)
    if options.val is not None:
        same = replace(label_options, images=(), labels=(), areas=(), geometry=labelset.geometry)
        held = load_labels(replace(same, data=options.val))
        labelset = _with_validation(labelset, held, reporter)
    check_labels(labelset, reporter, examples=bool(options.examples))
    for text in imagery_warnings([scene.surface for scene in labelset.all_scenes], options.bands):
        reporter.warn(text)
    return labelset


def _can_learn_outlines(options: TrainOptions) -> bool:
    """Whether the learner has a mask head. The instant learner and MA-YOLOv5's anchor head have none."""
    if options.is_instant:
        return False
    arch = options.arch or choose_initial_weights(options.start, ()).arch
    return find_variant(arch).supports("outline")


def _with_validation(labelset: LabelSet, held: LabelSet, reporter: Reporter) -> LabelSet:
    spelling = {class_key(name): name for name in labelset.classes}
    if len(held.classes) == len(labelset.classes) == 1:
        spelling[class_key(held.classes[0])] = labelset.classes[0]
    if unknown := [name for name in held.classes if class_key(name) not in spelling]:
        raise RSDetectorError(
            f"--val has classes that the training labels lack: {', '.join(unknown)}. Correct their names, "
            "or label some for training too."
        )
    scenes = tuple(
        replace(scene, names=tuple(spelling[class_key(name)] for name in scene.names))
        for scene in held.scenes_to_score
    )
    trained_on = {source for scene in labelset.scenes for source in scene.surface.sources}
    if shared := [
        scene.name for scene in scenes if scene.area is None and trained_on & set(scene.surface.sources)
    ]:
        reporter.warn(
            f"{shared[0]} is in both the training data and --val, so the figures will flatter the model."
        )
    return replace(
        labelset,
        validation=scenes,
        dropped=labelset.dropped + held.dropped,
        notes=labelset.notes + held.notes,
    )


def train(
    options: TrainOptions,
    reporter: Reporter = SILENT,
    *,
    labelset: LabelSet | None = None,
    began: float | None = None,
) -> TrainResult | None:
    """Train a model, and write it and its report.

    On `KeyboardInterrupt`, a network's best weights so far are written before the interrupt goes on.

    Args:
        options: What to train, on which labels, and where to write it.
        reporter: Receives the progress, the messages and the events.
        labelset: Labels to use in place of those that the options name.
        began: When the time budget started, by `time.monotonic`. The default is now.

    Returns:
        The files and the scores. Under torchrun, only process 0 writes and gets a result.

    Raises:
        RSDetectorError: If the options or the labels cannot be used, or another run is writing the model.
    """
    began = time.monotonic() if began is None else began
    check_options(options)
    with output_lock(options.model_path) if is_first_process() else nullcontext():
        check_existing_files(options)
        if options.start is not None:
            find_model(options.start)
        if options.is_instant:
            from backend.training.instant.job import train_instant

            return train_instant(options, labelset or read_labels(options, reporter), reporter)
        if missing := missing_for_networks():
            raise RSDetectorError(
                f'Training a network needs {", ".join(missing)}. Install with pip install ".[train]" in the '
                "source folder, or add training in the plugin's set-up. --recipe instant needs neither."
            )
        labelset = labelset or read_labels(options, reporter)
        if options.examples:
            from backend.training.self_training import train_from_examples

            return train_from_examples(options, labelset, reporter, began)

        from backend.training.run import run_training

        return run_training(options, labelset, reporter, began)


def missing_for_networks() -> list[str]:
    """The packages that training a network needs, and that are not installed."""
    return [name for name in ("torch", "torchvision", "timm") if find_spec(name) is None]


def is_first_process() -> bool:
    """False for the other processes of a run under torchrun, which neither report nor write."""
    return os.environ.get("RANK", "0") == "0"
