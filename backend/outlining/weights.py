"""SAM's weights: where they are kept, and fetching them once the user has agreed."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.files import publish, scratch_folder, write_failure
from backend.geo.datasets import without_secrets
from backend.modelfile.locations import download_folders
from backend.reporting import SILENT, Reporter

TITLE = "SAM 2.1 tiny"
NAME = "sam2.1-hiera-tiny"
REPOSITORY = f"facebook/{NAME}"
REVISION = "de431c4043854a71d8101e17995dfe596bf101a5"
FILE = "model.safetensors"
HOST = "huggingface.co"
URL = f"https://{HOST}/{REPOSITORY}/resolve/{REVISION}/{FILE}"
LICENCE = "Apache-2.0"
SIZE_BYTES = 155_908_064
MEGABYTES = round(SIZE_BYTES / 1e6)
SHA256 = "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"
QUESTION = f"Outlining needs the model {TITLE} ({LICENCE}). Download its {MEGABYTES} MB from {HOST}?"

_STAGE = f"Downloading {TITLE}"
_OFFLINE = f"Or save {URL} in a folder, using any computer, and name that folder as --model-folder."


def missing() -> RSDetectorError:
    """The error for a job that needs the weights, and may not fetch them."""
    return RSDetectorError(
        f"Outlining needs the model {TITLE}, which is downloaded once ({MEGABYTES} MB from {HOST}). Allow "
        f"that with --download. {_OFFLINE}"
    )


def own_file() -> Path:
    """Where a download is kept."""
    return download_folders()[0] / NAME / FILE


def find(folder: Path | None = None) -> Path | None:
    """The weights in the user's `folder`, or else those of an earlier download, if any. It uses no network.

    Raises:
        RSDetectorError: `folder` does not hold them.
    """
    if folder is not None:
        return _in_folder(folder)
    files = (each / NAME / FILE for each in download_folders())
    return next((file for file in files if os.path.isfile(file) and _is_genuine(file)), None)  # noqa: PTH113


def _in_folder(folder: Path) -> Path:
    file = next(filter(os.path.isfile, (folder, folder / FILE, folder / NAME / FILE)), None)
    if file is None:
        problem = f"holds no {FILE}" if os.path.isdir(folder) else "does not exist"  # noqa: PTH112
        raise RSDetectorError(f"The model folder {folder} {problem}. Save {URL} in it.")
    if not _is_genuine(file):
        raise RSDetectorError(f"{file} is not {TITLE}, or is incomplete. Replace it with {URL}.")
    return file


def download(reporter: Reporter = SILENT) -> Path:
    """Fetch the weights to `own_file`. One that fails or is cancelled leaves no file behind.

    Raises:
        RSDetectorError: The server cannot be reached, refuses or sends another file, or writing fails.
    """
    target = own_file()
    reporter.progress(_STAGE, 0, SIZE_BYTES)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(target.parent) as scratch:
            fetched = _fetch(scratch, reporter)
            if not _is_genuine(fetched):
                raise _failure("the file that arrived is another one, perhaps a proxy's own page")
            publish(fetched, target)
    except OSError as error:
        raise write_failure(target, error) from error
    reporter.progress(_STAGE, SIZE_BYTES, SIZE_BYTES)
    return target


def _fetch(folder: Path, reporter: Reporter) -> Path:
    # The Xet client has connections of its own, which know neither QGIS's proxy nor how to be cancelled.
    os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    class Progress(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            reporter.progress(_STAGE, min(self.n, SIZE_BYTES - 1), SIZE_BYTES)

    try:
        hf_hub_download(
            REPOSITORY, FILE, revision=REVISION, local_dir=folder, token=False, tqdm_class=Progress
        )
    except Exception as error:  # The errors of the hub's and the HTTP libraries share no narrower base class.
        is_system_error = type(error).__module__ == "builtins" and getattr(error, "errno", None)
        if is_system_error and not isinstance(error, ConnectionError | TimeoutError):
            raise  # The disk, and not the network.
        raise _failure(_cause(error)) from error
    return folder / FILE


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _cause(error: BaseException) -> str:
    errors = list(_chain(error))
    for each in errors:
        if status := getattr(getattr(each, "response", None), "status_code", None):
            return f"the server or a proxy answered with HTTP status {status}"
    return without_secrets(" ".join(str(errors[-1]).split())[:200].rstrip(".")) or type(errors[-1]).__name__


def _failure(cause: str) -> RSDetectorError:
    return RSDetectorError(
        f"{TITLE} could not be downloaded ({cause}). Check the connection and the proxy, and try again. "
        f"{_OFFLINE}"
    )


def _is_genuine(file: Path) -> bool:
    try:
        status = file.stat()
        return status.st_size == SIZE_BYTES and _digest(file, status.st_mtime_ns) == SHA256
    except OSError as error:
        raise RSDetectorError(f"Cannot read {file}: {error.strerror}. Check its permissions.") from error


@lru_cache(maxsize=8)
def _digest(file: Path, _changed: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
