"""Writing a file so that a failure leaves the earlier one whole."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from backend.errors import RSDetectorError


def check_writable(path: Path) -> None:
    """Refuse, before any work is done, a path at which no file can be written. Changes nothing."""
    if path.is_dir():
        raise RSDetectorError(f"{path} is a folder. Give the name of a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise RSDetectorError(f"Cannot write {path}: {folder} is not a writable folder. Choose another.")


def publish(staged: Path, path: Path) -> None:
    """Flush a finished file to the disk and move it to `path`, on the same volume, in one step."""
    with staged.open("rb+") as file:
        os.fsync(file.fileno())
    staged.replace(path)


def move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Move each file to its target on the same volume. After a failure, all are back where they were."""
    made = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            made.append((source, target))
    except BaseException:
        for source, target in reversed(made):
            target.replace(source)
        raise


def write_failure(path: Path, error: Exception) -> RSDetectorError:
    """The error for a full disk, a locked file or a missing permission."""
    reason = str(getattr(error, "strerror", None) or error).rstrip(".")
    return RSDetectorError(
        f"Cannot write {path}: {reason}. Free some disk space, close programs that use the file, "
        "or choose another folder."
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write. It becomes `path` only if the block ends without an error."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
            staged = Path(folder, path.name)
            yield staged
            publish(staged, path)
    except OSError as error:
        raise write_failure(path, error) from error
