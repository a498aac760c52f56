"""The training job as a plain function. torch is imported only once the options and labels have passed."""

import time
from dataclasses import replace
from importlib.util import find_spec

from backend.errors import RSDetectorError
from backend.labels.check import check_labels
from backend.labels.load import load_data, load_pairs
from backend.labels.names import class_key
from backend.labels.scene import LabelSet
from backend.modelfile.load import find_model
from backend.reporting import SILENT, Reporter
from backend.training.options import TrainOptions, check_options
from backend.training.result import TrainResult


def read_labels(options: TrainOptions, reporter: Reporter = SILENT) -> LabelSet:
    """Read the labels and report the label check. This is all of `--check`."""
    if (options.data is None) == (not options.images) or bool(options.images) != bool(options.labels):
        raise RSDetectorError(
            "Give the labels in one of two ways: --image RASTER --labels VECTOR, or --data PATH."
        )
    if options.data is None:
        labelset = load_pairs(
            options.images, options.labels, options.areas, options.class_field, options.crs, options.geometry
        )
    elif len(options.areas) > 1:
        raise RSDetectorError(
            "--data takes one --area for all of its images. Merge the areas into one layer."
        )
    else:
        area = options.areas[0] if options.areas else None
        labelset = load_data(options.data, options.class_field, options.crs, options.geometry, area)
    if options.val is not None:
        held = load_data(options.val, options.class_field, options.crs, labelset.geometry)
        labelset = _with_validation(labelset, held, reporter)
    check_labels(labelset, reporter)
    return labelset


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
    taught = {source for scene in labelset.scenes for source in scene.surface.sources}
    if shared := [
        scene.name for scene in scenes if scene.area is None and taught & set(scene.surface.sources)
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
    """Train, and write the model and its report. Under torchrun, only process 0 writes and gets a result.

    `labelset` stands in for the label options. `began`, by `time.monotonic`, is when the time budget started.
    On `KeyboardInterrupt` the best model so far is written before the interrupt goes on.
    """
    began = time.monotonic() if began is None else began
    check_options(options)
    if options.start is not None:
        find_model(options.start)
    if missing := [name for name in ("torch", "torchvision", "timm") if find_spec(name) is None]:
        raise RSDetectorError(
            f'Training needs {", ".join(missing)}. Install with pip install ".[train]" in the source folder, '
            "or add training in the plugin's set-up."
        )
    labelset = labelset or read_labels(options, reporter)

    from backend.training.run import run_training

    return run_training(options, labelset, reporter, began)
