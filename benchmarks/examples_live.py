"""The benchmarks of Find by example, which send the plugin's requests to the long-lived process."""

import argparse
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import shapely

from backend.geometry.kinds import BOX
from backend.geometry.objects import Objects
from backend.inference.job import detect
from backend.inference.plan import DetectOptions
from backend.reporting import SILENT
from benchmarks.examples_scenes import Scene
from benchmarks.harness import backend

_VIEW_PX = np.array([1500, 1000])
_LATER_EDITS = 15
_NETWORK_EVERY = 20
_SECONDS_AN_ACTION = 2.7
"""With networks in the background, the user takes nearly the five minutes, so that those can finish."""


class Panel:
    """What the Find by example panel does, on one scene."""

    def __init__(self, process: "subprocess.Popen[str]", scene: Scene, path: Path) -> None:
        self.process, self.scene, self.path = process, scene, path
        self._numbers = count()
        self.unanswered: set[int] = set()
        self.place = {"path": str(path), "images": [{"name": scene.name, "source": str(scene.image)}]}
        self.ask("live.prepare")
        self.ask("review.start", **self.place, crs=scene.crs, extent=scene.bounds, geometry="box")

    def send(self, request: str, **parameters: Any) -> int:
        """Start a request, and return its number."""
        number = next(self._numbers)
        line = json.dumps({"id": number, "request": request, "parameters": parameters})
        print(line, file=self.process.stdin, flush=True)
        self.unanswered.add(number)
        return number

    def ask(self, request: str, **parameters: Any) -> Any:
        """Wait for a request's reply."""
        number = self.send(request, **parameters)
        for event in map(json.loads, self.process.stdout or ()):
            if event["event"] == "error":
                raise SystemExit(event["text"])
            if event["event"] == "reply":
                self.unanswered.remove(event["id"])
                if event["id"] == number:
                    return event["value"]
        raise SystemExit("The long-lived process has ended.")

    def edit(self, centre: shapely.Geometry, **step: Any) -> Any:
        """Make one edit, and return the suggestions for the view around it."""
        self.ask("review.edit", path=str(self.path), steps=[step], bounds=centre.bounds)
        return self.look(centre)

    def add(self, shape: shapely.Geometry) -> Any:
        """Draw an example."""
        return self.edit(shape, action="add", wkb=shape.wkb_hex, name="object")

    def look(self, centre: shapely.Geometry) -> Any:
        """The suggestions for a view at the raster's own scale."""
        middle, reach = shapely.get_coordinates(centre.centroid)[0], _VIEW_PX * self.scene.pixel / 2
        return self.ask("live.suggest", **self.place, bounds=[*(middle - reach), *(middle + reach)])

    def answer(self, question: dict[str, Any], taken: set[int]) -> Any:
        """Accept a suggestion if it is centred on an object that is not `taken` yet, or else reject it."""
        shape = shapely.from_wkb(question["wkb"])
        pairs = self.scene.near_pairs(Objects.of(BOX.fit(np.array([shape]))))
        free = [label for label in pairs.labels[np.argsort(-pairs.closeness)].tolist() if label not in taken]
        taken.update(free[:1])
        item = {key: question[key] for key in ("wkb", "name", "score")}
        return self.edit(shape, action="accept" if free else "reject", item=item)


@contextmanager
def _panel(scene: Scene, folder: Path) -> Iterator[Panel]:
    command = list(map(str, backend("serve")))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Panel(process, scene, folder / "result.gpkg")


def _rows_of(scene: Scene, shapes: Any) -> set[int]:
    return {n for n, shape in enumerate(scene.shapes) if any(shape is other for other in shapes)}


def scripted_user(scene: Scene, draw: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    """Draw the random examples, answer the most informative question again and again, and Find all.

    The user never corrects a box. The score is of the final layer, which includes their decisions.
    """
    start, model = time.perf_counter(), folder / "model.onnx"
    with _panel(scene, folder) as panel:
        examples = scene.draw_examples(draw, options.examples)
        reply, taken = [panel.add(shape) for shape in examples][-1], _rows_of(scene, examples)
        trained_at = -_NETWORK_EVERY
        for action in range(len(examples), options.actions):
            if options.background:
                if not panel.unanswered and action >= trained_at + _NETWORK_EVERY:
                    panel.send("live.train_network", **panel.place, minutes=options.minutes)
                    trained_at = action
                time.sleep(max(start + action * _SECONDS_AN_ACTION - time.perf_counter(), 0))
            if reply["questions"]:
                reply = panel.answer(reply["questions"][0], taken)
        saved = panel.ask("live.save", **panel.place, out=str(model))
    detect(
        DetectOptions([scene.image], model, panel.path, candidates=True, checkpoint=False, overwrite=True),
        SILENT,
    )
    seconds = time.perf_counter() - start
    return scene.score(panel.path) | {"seconds": seconds, "by the network": saved["learner"] == "network"}


def latency(scene: Scene, draw: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    """The time from an edit to the suggestions in the same view, with the edit's own saving included."""
    with _panel(scene, folder) as panel:
        (first,) = scene.draw_examples(draw, 1)
        gaps = shapely.distance(scene.shapes, first.centroid)
        seconds = []
        for shape in [first, *scene.shapes[np.argsort(gaps)[1 : _LATER_EDITS + 1]]]:
            start = time.perf_counter()
            panel.edit(first, action="add", wkb=shape.wkb_hex, name="object")
            seconds.append(time.perf_counter() - start)
    later = seconds[1:]
    return {
        "first example, s": seconds[0],
        "later edit, s": median(later),
        "slowest later edit, s": max(later),
    }


def memory(scene: Scene, draw: int, folder: Path, options: argparse.Namespace) -> dict[str, float]:
    """The process's peak after panning at random, with a decision at every fifth view. Linux only."""
    rng = np.random.default_rng(draw)
    with _panel(scene, folder) as panel:
        examples = scene.draw_examples(draw, options.examples)
        taken = _rows_of(scene, examples)
        for shape in examples:
            panel.add(shape)
        for pan in range(options.pans):
            reply = panel.look(shapely.Point(rng.uniform(scene.bounds[:2], scene.bounds[2:])))
            if pan % 5 == 0 and reply["questions"]:
                panel.answer(reply["questions"][0], taken)
        status = Path(f"/proc/{panel.process.pid}/status").read_text()
    return {"peak MB": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000}
