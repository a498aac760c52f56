"""The cases of `benchmarks.jobs` inside QGIS, as algorithms or through the panels. `plugin_jobs` starts it.

The layers are in the project and the long-lived process is running before the clock starts.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorLayer,
)

from benchmarks.plugin_harness import Desk, Timing, run_in_qgis, timed
from rs_detector_plugin import settings
from rs_detector_plugin.gui.finetune_dialog import FinetuneDialog
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.gui.outline_dialog import OutlineDialog
from rs_detector_plugin.layers import results, style
from rs_detector_plugin.layers.imagery import Imagery
from tests.plugin import hands
from tests.plugin.application import kept
from tests.plugin.scenes import add
from tests.plugin.waiting import wait_until

Parameters = dict[str, Any]
_NAMES = {"out": "OUTPUT", "examples": "LABELS"}
_ARGUMENTS = {"count": ["INPUT"], "compare": ["BEFORE", "AFTER"]}
_VECTORS = ("INPUT", "BEFORE", "AFTER", "DETECTIONS", "LABELS", "OBJECTS", "ZONES")


def _layer(name: str, source: str) -> QgsMapLayer:
    """Hidden, since the time that it takes to draw is not the job's."""
    if name == "IMAGE":
        provider = "wms" if source.startswith("type=xyz") else "gdal"
        layer = QgsRasterLayer(f"/vsicurl/{source}" if source.startswith("http") else source, name, provider)
    else:
        first, *_ = QgsProviderRegistry.instance().querySublayers(source)
        layer = QgsVectorLayer(results.uri(Path(source), first.name()), name)
    style.set_visible(add(layer), False)
    return layer


def _parameters(case: dict[str, Any], folder: Path) -> Parameters:
    """The command's arguments and options as the algorithm's parameters, with their layers added."""
    options = case["options"] | {option: str(folder / name) for option, name in case["outputs"].items()}
    parameters = {_NAMES.get(option, option.upper()): value for option, value in options.items()}
    parameters |= zip(_ARGUMENTS.get(case["job"], ["IMAGE"]), case["arguments"], strict=False)
    if "IMAGE" in parameters and Path(parameters["IMAGE"]).is_dir():
        parameters["FOLDER"] = parameters.pop("IMAGE")
    parameters |= {
        name: _layer(name, parameters[name]) for name in ("IMAGE", *_VECTORS) if name in parameters
    }
    if "EXTENT" in parameters:
        parameters["EXTENT"] = QgsReferencedRectangle(
            QgsRectangle(*parameters["EXTENT"]), parameters["IMAGE"].crs()
        )
    return parameters


def _run(name: str, parameters: Parameters) -> None:
    job, ended = Job(), []
    job.ended.connect(lambda: ended.append(True))
    job.run_algorithm(name, parameters)
    wait_until(ended.copy, 1800)
    if job.feedback.errors:
        raise RuntimeError("\n".join(job.feedback.log))


def _in_processing(job: str, parameters: Parameters) -> Timing:
    def find() -> None:
        model = parameters["OUTPUT"]
        _run("train", parameters | {"AS_EXAMPLES": True, "RECIPE": "instant"})
        _run("detect", {"IMAGE": parameters["IMAGE"], "MODEL": model, "OUTPUT": f"{model}.gpkg"})

    return timed(find if job == "find" else lambda: _run(job, parameters))


def _detect(desk: Desk, parameters: Parameters) -> Timing:
    """From choosing the imagery to the counts in the panel."""
    panel, image = desk.detect, parameters.get("IMAGE")
    if "EXTENT" in parameters:  # The current view is the area of a web layer.
        desk.canvas.resize(700, 700)
        desk.canvas.setDestinationCrs(parameters["EXTENT"].crs())
        desk.canvas.setExtent(parameters["EXTENT"])

    def run() -> None:
        panel.show()
        panel.image.choose(Imagery.of_layers([image]) if image else Imagery.of_folder(parameters["FOLDER"]))
        panel.model.select(parameters["MODEL"])
        panel.run()

    return timed(run, lambda: panel.job_bar.job is None and not panel.result.is_busy)


def _train(desk: Desk, parameters: Parameters) -> Timing:
    dialog = FinetuneDialog(None, desk.catalogue, lambda _, then: then())
    kept.append(dialog)

    def run() -> None:
        dialog.present(parameters["LABELS"])
        dialog.steps.setValue(parameters["STEPS"])
        dialog.train()

    timing = timed(run, lambda: dialog.job_bar.job is None)
    dialog.close()
    if dialog.view.result is None:
        raise RuntimeError("The Fine-tune dialog made no model.")
    return timing


def _find(desk: Desk, parameters: Parameters) -> Timing:
    """Draw the examples without a pause, wait for the suggestions in the last view, and press Find all."""
    panel, canvas = desk.review, desk.canvas
    canvas.setDestinationCrs(parameters["IMAGE"].crs())

    def run() -> None:
        panel.find(parameters["IMAGE"])
        for example in parameters["LABELS"].getFeatures():
            box = example.geometry().boundingBox()
            canvas.setExtent(box.buffered(30))
            hands.drag_box(canvas, box)
            wait_until(lambda: panel.editor)
        wait_until(panel.editor.finder.find_all_button.isEnabled)
        panel.editor.finder.find_all()

    return timed(run, lambda: panel.editor.finder.job_bar.job is None)


def _outline(desk: Desk, parameters: Parameters) -> Timing:
    settings.SAM_FOLDER.set(parameters["MODEL_FOLDER"])
    dialog = OutlineDialog(None, desk.bar, desk.review.sam)
    kept.append(dialog)

    def run() -> None:
        dialog.present(parameters["OBJECTS"])
        dialog.run()
        wait_until(lambda: dialog.job_bar.job)

    timing = timed(run, lambda: dialog.job_bar.job is None)
    if dialog.isVisible():
        raise RuntimeError("The Outline dialog failed.")
    return timing


_PANELS: dict[str, Callable[[Desk, Parameters], Timing]] = {
    "detect": _detect,
    "train": _train,
    "find": _find,
    "outline": _outline,
}


def main(desk: Desk) -> None:
    interface, order, answer = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    seconds = {}
    for name, case in json.loads(order.read_text()).items():
        if interface == "processing" or case["job"] in _PANELS:
            folder = Path(tempfile.mkdtemp(dir=order.parent))
            QgsProject.instance().setPresetHomePath(str(folder))  # The panels put their files there.
            parameters = _parameters(case, folder)
            desk.settle()
            if interface == "processing":
                timing = _in_processing(case["job"], parameters)
            else:
                timing = _PANELS[case["job"]](desk, parameters)
            seconds[name] = timing.seconds
            figures = ", ".join(f"{what} {value:.2f}" for what, value in timing._asdict().items())
            print(f"{interface} {name}: {figures}", file=sys.stderr, flush=True)
            desk.clear()
    answer.write_text(json.dumps(seconds))


if __name__ == "__main__":
    run_in_qgis(main)
