"""The models on offer, and what a user may do with their own."""

import shutil
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.files import move_all, output_lock, replacing, write_failure
from backend.interactive.protocol import request
from backend.modelfile.catalogue import card_json, list_cards
from backend.modelfile.locations import BUNDLED_FOLDER, find_model, free_model_path, model_files
from backend.reporting import Reporter
from backend.training.recipes import DEFAULT_RECIPE


def _is_own(model: Path) -> bool:
    """Whether a model is in this profile's folder, and not bundled, another profile's, or elsewhere."""
    return model.parent != BUNDLED_FOLDER and model.parent.resolve() == free_model_path("").parent.resolve()


def _own_model(model: str) -> Path:
    path = find_model(model).absolute()
    if not _is_own(path):
        raise RSDetectorError(
            f"{path.stem} is bundled or belongs to another profile, so it cannot be renamed or deleted here."
        )
    return path


def _our_report(model: Path) -> list[Path]:
    """The report beside a model, unless there is none or someone else wrote that file."""
    from backend.scoring.output_files import check_report_path

    report = model.with_suffix(".html")
    with suppress(RSDetectorError):
        check_report_path(report)
        return [report] if report.is_file() else []
    return []


@request
def cards(reporter: Reporter) -> list[dict[str, Any]]:
    """The card of every model that has a name, with whether it is the user's `own` and its `report`."""
    listed = list_cards(reporter)
    for entry in listed:
        path = Path(entry["path"])
        report = path.with_suffix(".html")
        entry |= {"own": _is_own(path), "report": str(report) if report.is_file() else None}
    return listed


@request
def card(reporter: Reporter, model: str) -> dict[str, Any]:
    """The card of a model, by its name or its file."""
    return card_json(model)


@request
def free_path(reporter: Reporter, name: str) -> str:
    """Where to keep a new model of this name."""
    return str(free_model_path(name))


@request
def add(reporter: Reporter, source: Path) -> str:
    """Check a model file and copy it among the user's models. Returns the copy's path."""
    card_json(source)
    target = free_model_path(source.stem)
    with replacing(target) as staged:
        shutil.copyfile(source, staged)
    return str(target)


@request
def rename(reporter: Reporter, model: str, name: str) -> str:
    """Rename a user's model and its report, and return the new path. A taken name gets a number."""
    source = _own_model(model)
    paths = [source, free_model_path(name)]
    if name.casefold() == source.stem.casefold():
        # By way of the free name, since some drives take a change of case alone for no change.
        same = source.with_stem(name)
        paths += [same] if not same.exists() or same.samefile(source) else []
    suffixes = [path.suffix for path in [source, *_our_report(source)]]
    try:
        with output_lock(source):
            move_all(
                (old.with_suffix(s), new.with_suffix(s)) for old, new in pairwise(paths) for s in suffixes
            )
    except OSError as error:
        raise write_failure(source, error) from error
    return str(paths[-1])


@request
def delete(reporter: Reporter, model: str) -> None:
    """Delete one of the user's models and its report."""
    source = _own_model(model)
    try:
        with output_lock(source):
            for path in [source, *_our_report(source)]:
                path.unlink()
    except OSError as error:
        raise write_failure(source, error) from error


@request
def share(reporter: Reporter, model: str, target: Path, overwrite: bool = False) -> None:
    """Copy a model to `target`. Its report stays behind, because it shows the user's imagery."""
    source = find_model(model)
    if target.suffix.lower() != ".onnx":
        raise RSDetectorError(f"{target.name} must end in .onnx. Choose another name.")
    if target.exists() and not overwrite:
        raise RSDetectorError(f"{target} already exists. Choose another name.")
    if target.exists() and any(target.samefile(listed) for listed in model_files()):
        raise RSDetectorError(f"{target} is a model in your list, and would be lost. Choose another folder.")
    with replacing(target) as staged:
        shutil.copyfile(source, staged)


@request
def initial_weights(
    reporter: Reporter,
    model: str | None,
    classes: list[str],
    arch: str | None,
    backbone: str | None,
    recipe: str = DEFAULT_RECIPE,
) -> dict[str, Any]:
    """Which weights a training on these `classes` would start from, as its `result` event will say."""
    from backend.training.base_model import choose_initial_weights

    return choose_initial_weights(model, classes, arch, backbone, recipe).as_json()
