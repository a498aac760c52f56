"""The requests of Find by example. They read the review, and never write to the result file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backend.errors import RSDetectorError
from backend.files import output_lock
from backend.geo.datasets import close_all
from backend.heap import release_freed_memory, use_one_heap
from backend.interactive.live_network import train_in_background
from backend.interactive.live_session import Session
from backend.interactive.protocol import Bounds, request
from backend.interactive.result import Image
from backend.reporting import Reporter
from backend.training.instant.features import free_buffers
from backend.training.job import missing_for_networks

Bands = tuple[int, ...] | None

_sessions: dict[Path, Session] = {}
"""At most one, which bounds the memory."""
_turn = threading.Lock()
use_one_heap()


@contextmanager
def _session(reporter: Reporter, path: Path, images: list[Image], bands: Bands) -> Iterator[Session]:
    """The session of a result file, up to date with its review. Requests take turns."""
    with _turn:
        reporter.progress("Reading the examples", 0, 1)  # A request may be cancelled while it waits.
        if path not in _sessions:
            _sessions.clear()
            _sessions[path] = Session(path, images, bands)
        session = _sessions[path]
        session.use(images, bands)
        session.update(reporter)
        yield session
        release_freed_memory()


@request
def prepare(reporter: Reporter) -> dict[str, bool]:
    """Load the learner's libraries, which importing this module does, and say if a network can be trained."""
    return {"can_train_network": not missing_for_networks()}


@request
def suggest(
    reporter: Reporter, path: Path, images: list[Image], bounds: Bounds, bands: Bands = None
) -> dict[str, Any]:
    """Refit if the review has changed, and return the suggestions for a view. See docs/examples.md."""
    with _session(reporter, path, images, bands) as session:
        return session.suggest(bounds, reporter)


@request
def save(
    reporter: Reporter,
    path: Path,
    images: list[Image],
    out: Path,
    name: str | None = None,
    overwrite: bool = False,
    bands: Bands = None,
) -> dict[str, Any]:
    """Write the learner that makes the suggestions as a model file."""
    if out.suffix.lower() != ".onnx":
        raise RSDetectorError(f"The name of the model file {out} must end in .onnx. Choose another name.")
    with output_lock(out), _session(reporter, path, images, bands) as session:
        if out.exists() and not overwrite:
            raise RSDetectorError(f"{out} already exists. Choose another name for the model.")
        threshold = session.save(out, name or out.stem)
        return {"model": str(out), "learner": session.learner_name, "threshold": threshold}


@request
def train_network(
    reporter: Reporter,
    path: Path,
    images: list[Image],
    minutes: float = 1.0,
    steps: int | None = None,
    bands: Bands = None,
) -> dict[str, int]:
    """Train a network on the review in another process. `suggest` uses it while it does better."""
    with _session(reporter, path, images, bands) as session:
        examples = session.require_examples()
    network = train_in_background(session.reader, bands, minutes, steps, reporter)
    if network is not None:
        with _turn:
            session.offer(network)
    return {"examples": examples, "has_learned": network is not None}


@request
def close(reporter: Reporter, path: Path) -> None:
    """Free the caches of a result file, and release its rasters."""
    with _turn:
        _sessions.pop(path, None)
        close_all()
        free_buffers()
        release_freed_memory()
