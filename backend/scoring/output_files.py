"""The files that scoring writes. An earlier one is replaced, but never a file from anywhere else."""

import json
from collections.abc import Callable
from pathlib import Path

from backend.errors import RSDetectorError
from backend.files import check_writable

_MAX_BYTES = 50_000_000
"""Far more than any file of ours takes, so a larger one need not be read."""
_REPORT_MARKS = (b'<meta name="generator" content="RS Detector">', b"<h2>Worst false alarms</h2>")
"""Reports of the first release have only the second."""


def check_figures_path(path: Path) -> None:
    """Raise `RSDetectorError` unless `--json` may write `path`."""
    _check(path, "--json", _are_figures)


def check_report_path(path: Path) -> None:
    """Raise `RSDetectorError` unless `--report` may write `path`."""
    _check(path, "--report", lambda content: any(mark in content for mark in _REPORT_MARKS))


def _are_figures(content: bytes) -> bool:
    try:
        return {"best_threshold", "count_error", "per_class"} <= json.loads(content).keys()
    except (ValueError, AttributeError, RecursionError):
        return False


def _check(path: Path, flag: str, is_ours: Callable[[bytes], bool]) -> None:
    check_writable(path)
    try:
        size = path.stat().st_size if path.exists() else 0
        may_replace = size == 0 or (size <= _MAX_BYTES and is_ours(path.read_bytes()))
    except OSError:
        may_replace = False
    if not may_replace:
        raise RSDetectorError(
            f"{path} already exists and was not written by {flag}, so it is left as it is. Choose another "
            f"name for {flag}."
        )
