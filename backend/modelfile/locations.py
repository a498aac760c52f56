"""Where models are kept, and which file a model's name stands for."""

import filecmp
import os
import re
import sys
from collections.abc import Iterator
from itertools import count
from os import PathLike, fspath
from pathlib import Path

from backend.errors import RSDetectorError

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
FOLDER_VARIABLE = "RS_DETECTOR_MODELS"
"""Names the folder of the user's own models. The plugin sets it to the one in the current QGIS profile."""

_MAX_NAME_LENGTH = 60


def _own_folder() -> Path | None:
    value = os.environ.get(FOLDER_VARIABLE)
    return Path(value).absolute() if value else None


def _application_data() -> Path:
    """The folder in which QGIS keeps its profiles on this system."""
    if sys.platform == "win32":
        folder = os.environ.get("APPDATA") or "~/AppData/Roaming"
    elif sys.platform == "darwin":
        folder = "~/Library/Application Support"
    else:
        folder = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    # `Path.expanduser` would raise for an account that has no home folder, as in some containers.
    return Path(os.path.expanduser(folder))  # noqa: PTH111


def _profile_folders() -> list[Path]:
    return sorted(_application_data().glob("QGIS/QGIS[34]/profiles/*/rs_detector/models"))


def download_folders() -> list[Path]:
    """Where a downloaded model may be. A new download goes into the first."""
    outside_qgis = _application_data() / "rs-detector" / "models"
    return [_own_folder() or outside_qgis, outside_qgis, *_profile_folders()]


def _models_in(*folders: Path | None) -> list[Path]:
    files = (path for folder in folders if folder for path in sorted(folder.glob("*.[oO][nN][nN][xX]")))
    return [path for path in files if not path.name.startswith(".")]


def _search_order() -> Iterator[list[Path]]:
    """Groups of model files. A name in an earlier group hides the same name in a later one."""
    yield _models_in(BUNDLED_FOLDER)
    yield _models_in(_own_folder())
    yield _models_in(*_profile_folders())


def model_files() -> list[Path]:
    """Every model that has a name: bundled, in `RS_DETECTOR_MODELS`, and in QGIS profiles, in that order."""
    files: dict[Path, Path] = {}
    for group in _search_order():
        for path in group:
            files.setdefault(path.resolve(), path)
    return list(files.values())


def find_model(name_or_path: str | PathLike[str]) -> Path:
    """The file that a model's name or path stands for.

    A name is a file's name without `.onnx`. It is looked for in the order of `model_files`.

    Raises:
        RSDetectorError: There is no such model, or several QGIS profiles hold different ones of that name.
    """
    text = fspath(name_or_path)
    if Path(text).name == text and not text.lower().endswith(".onnx"):
        for group in _search_order():
            if matches := [path for path in group if path.stem == text]:
                if all(filecmp.cmp(matches[0], other, shallow=False) for other in matches[1:]):
                    return matches[0]
                raise RSDetectorError(
                    f"Several different models are named {text}: {', '.join(map(str, matches))}. "
                    "Give the path of the one that you mean."
                )
    if os.path.isfile(text):  # noqa: PTH113 (`Path.is_file` raises for a name that is too long)
        return Path(text)
    names = dict.fromkeys(path.stem for path in model_files())
    raise RSDetectorError(
        f"There is no model {text}. Give the path of an .onnx file, or one of these names: "
        f"{', '.join(names)}."
    )


def free_model_path(name: str) -> Path:
    """Where to keep a new model called `name`, so that it neither replaces nor hides another. Writes nothing.

    The folder is `RS_DETECTOR_MODELS`. A name that is taken, by an unfinished training too, gets a number.

    Raises:
        RSDetectorError: `RS_DETECTOR_MODELS` is not set.
    """
    folder = _own_folder()
    if folder is None:
        raise RSDetectorError(f"There is no folder for new models. Set {FOLDER_VARIABLE} to one.")
    stem = re.sub(r"[^\w-]+", "-", name).strip("-")[:_MAX_NAME_LENGTH] or "model"
    # A report, the state of an unfinished training and a hidden lock file all start with the model's name.
    taken = {path.name.lstrip(".").split(".")[0].casefold() for path in (*folder.glob("*"), *model_files())}
    stems = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return folder / f"{next(free for free in stems if free.casefold() not in taken)}.onnx"
