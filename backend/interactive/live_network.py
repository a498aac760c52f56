"""A network that is trained in the background, and its contest with the instant learner."""

import json
import subprocess  # nosec B404
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import shapely
from cachetools import LRUCache
from scipy.special import expit, logit

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.inference.detector import open_detector
from backend.inference.pipeline import FLOOR_SCORE, detect_view, view_for
from backend.interactive.live_review import Review, ReviewReader
from backend.labels.names import class_indexes
from backend.labels.scene import centres_of, scaled
from backend.modelfile.load import load_model
from backend.reporting import Reporter
from backend.training.instant.imagery import Imagery, TileKey
from backend.training.instant.knowledge import REJECTED, SAME_OBJECT, Mark, nearest, sized
from backend.training.instant.model import write_with_card
from backend.training.instant.threshold import THRESHOLD
from backend.training.options import INSTANT_RECIPE

_CACHED_TILES = 5000
"""Each holds only a tile's objects."""
_MIN_DECISIONS = 8
_START = (
    "import os, runpy, sys; hasattr(os, 'nice') and os.nice(10); sys.path.insert(0, sys.argv.pop(1));"
    "runpy.run_module('backend.train', run_name='__main__')"
)
"""Runs this copy of the backend, at a low priority. On Windows, a creation flag lowers it."""


class Network:
    """A trained network, held in memory, whose objects are given on the instant learner's tiles."""

    def __init__(self, path: Path, seen: Review, bands: Sequence[int] | None) -> None:
        """`seen` holds the decisions that it was trained on."""
        self._model = onnx.load_from_string(path.read_bytes())
        self._detector = open_detector(load_model(path), "cpu")
        self.card = self._detector.card
        self._bands, self._seen = bands, seen
        self._found: LRUCache[TileKey, Objects] = LRUCache(_CACHED_TILES)
        self._found_on: weakref.ref[Imagery] | None = None

    def write(self, path: Path, name: str) -> None:
        """Write its model file under a name."""
        write_with_card(path, self._model, self.card.model_copy(update={"name": name}))

    def detect(self, imagery: Imagery, keys: Sequence[TileKey], classes: Sequence[str]) -> Objects:
        """The objects in some tiles of one scene, in their view pixels, with the threshold moved to 0.5."""
        if not keys:
            return Objects.empty()
        if self._found_on is None or self._found_on() is not imagery:
            self._found.clear()
            self._found_on = weakref.ref(imagery)
        scene, view = keys[0].scene, imagery.views[keys[0].scene]
        if missing := [key for key in keys if key not in self._found]:
            own = view_for(view.surface, self.card, self._bands)
            cores = np.array([imagery.core(key) for key in missing]) / np.tile(view.scale, 2)
            found = detect_view(own, self._detector, FLOOR_SCORE, shapely.union_all(shapely.box(*cores.T)))
            kind, (x, y) = self.card.kind, np.divide(view.scale, own.scale)
            scores = expit(logit(found.scores) - logit(self.card.threshold))
            found = Objects.of(kind.fit(scaled(kind.shapes(found), (x, y))), found.classes, scores)
            found = sized(found, imagery.scale.object_px)
            numbers = imagery.numbers_at(scene, found.centres)
            self._found.update({key: found[numbers == key.number] for key in missing})
        found = Objects.concatenate(self._found[key] for key in keys)
        found = replace(found, classes=class_indexes(self.card.classes, classes)[found.classes])
        return found[np.argsort(-found.scores, kind="stable")]

    def lead(self, imagery: Imagery, left_out: Mapping[Mark, float], classes: Sequence[str]) -> int:
        """How many more times than the instant learner it is right, on decisions that it was not trained on.

        It is 0 while there are too few of those.

        Args:
            imagery: The instant learner's imagery.
            left_out: The instant learner's score for each decision, from a fit that left that one out.
            classes: The classes of the review. A network that knows others cannot take over.
        """
        seen_px = [
            centres_of(view.surface.georef.shapes_to_px(self._seen.shapes, self._seen.crs)) * view.scale
            for view in imagery.views
        ]
        unseen = [
            m
            for m in left_out
            if not (np.hypot(*(seen_px[m.scene] - m.centre).T) < SAME_OBJECT * m.size).any()
        ]
        if len(unseen) < _MIN_DECISIONS or set(self.card.classes) != set(classes):
            return 0
        lead = 0
        for mark in unseen:
            found = self.detect(imagery, [imagery.key_at(mark.scene, mark.centre)], classes)
            is_there = (found.scores >= THRESHOLD) & (
                nearest(found.centres, Objects.of(mark.xywha), 0.5) >= 0
            )
            if mark.label == REJECTED:
                lead += int(not is_there.any()) - int(left_out[mark] < THRESHOLD)
            else:
                lead += int(mark.label in found.classes[is_there]) - int(left_out[mark] >= THRESHOLD)
        return lead


def train_in_background(
    reader: ReviewReader, bands: Sequence[int] | None, minutes: float, steps: int | None, reporter: Reporter
) -> Network | None:
    """Run `backend.train` on the review, and pass on its progress. The process ends when this one does.

    It trains for `minutes`, unless `steps` is given.

    Returns:
        None if the network did not learn the objects, so that training fell back on the instant learner.

    Raises:
        RSDetectorError: With the message of a training that failed.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        out = Path(folder, "network.onnx")
        arguments = [f"--examples={reader.path}", f"--out={out}", "--events"]
        arguments += [f"--minutes={minutes}" if steps is None else f"--steps={steps}"]
        # A review of outlines may hold only boxes so far, so there the labels choose the geometry.
        arguments += [] if reader.kind.has_outline else [f"--geometry={reader.kind.name}"]
        arguments += [f"--image={source}" for source in reader.sources]
        arguments += [f"--crs={reader.crs}"] if reader.crs else []
        arguments += [f"--bands={','.join(map(str, bands))}"] if bands else []
        flags = sum(
            getattr(subprocess, name, 0) for name in ("BELOW_NORMAL_PRIORITY_CLASS", "CREATE_NO_WINDOW")
        )
        seen, failure = None, "The training of the network stopped unexpectedly. Try again."
        with subprocess.Popen(  # nosec B603
            [sys.executable, "-I", "-c", _START, str(Path(__file__).parents[2]), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            creationflags=flags,
        ) as process:
            try:
                for event in map(json.loads, process.stdout or ()):
                    if event["event"] == "labels":
                        seen = reader.read()
                    elif event["event"] == "progress":
                        reporter.progress(event["stage"], event["done"], event["total"])
                    elif event["event"] == "error":
                        failure = event["text"]
                process.wait()
            finally:
                process.kill()
        if process.returncode or seen is None:
            raise RSDetectorError(failure)
        network = Network(out, seen, bands)
        return None if network.card.training.get("recipe") == INSTANT_RECIPE else network
