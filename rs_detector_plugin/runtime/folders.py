"""Which folders the user may write in."""

from __future__ import annotations

import uuid
from pathlib import Path


def is_writable(folder: str | Path) -> bool:
    """By a trial. On Windows `os.access` says yes to every folder, and `tempfile` then retries for ever."""
    trial = Path(folder, f".rs-{uuid.uuid4().hex[:8]}")
    try:
        trial.mkdir()
        trial.rmdir()
    except OSError:
        return False
    return True
