"""The provider in QGIS's other tools, and the algorithms for scoring and export."""

import json
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProject,
    QgsVectorLayer,
)

from rs_detector_plugin.runtime.feedback import JobFeedback
from tests.plugin.desktop import checkout_free_environment
from tests.plugin.scenes import (
    CONFIDENT,
    SQUARES,
    add,
    backend_processes,
    box,
    endless_image,
    found,
    labels_of,
    places,
    polygons,
    run,
)
from tests.plugin.waiting import wait_until

Source = QgsProcessingModelChildParameterSource


def test_every_algorithm_has_help():
    algorithms = QgsApplication.processingRegistry().providerById("rsdetector").algorithms()
    assert sorted(algorithm.name() for algorithm in algorithms) == [
        "count",
        "detect",
        "evaluate",
        "export",
        "train",
    ]
    assert all(len(algorithm.shortHelpString()) > 100 for algorithm in algorithms)


def test_a_model_chains_detect_and_count(image, model):
    chain = QgsProcessingModelAlgorithm()
    steps = {
        "detect": {"IMAGE": image.id(), "MODEL": model},
        "count": {
            "INPUT": Source.fromChildOutput("detect", "OUTPUT"),
            "ZONES": polygons([("top", box(0, 0, 200, 100))]).id(),
        },
    }
    for name, parameters in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"rsdetector:{name}")
        child.setChildId(name)
        for key, value in parameters.items():
            child.addParameterSources(
                key, [value if isinstance(value, Source) else Source.fromStaticValue(value)]
            )
        chain.addChildAlgorithm(child)
    context, feedback = QgsProcessingContext(), JobFeedback()
    context.setProject(QgsProject.instance())
    outputs, succeeded = chain.run({}, context, feedback)

    assert succeeded, feedback.log
    assert outputs["CHILD_RESULTS"]["count"]["TOTAL"] == 3


def test_evaluate_scores_a_model_and_a_filtered_layer_on_checked_ground(image, model, tmp_path):
    labels = labels_of(SQUARES)
    scores = run("evaluate", MODEL=model, IMAGE=image, LABELS=labels, REPORT=str(tmp_path / "report.html"))
    assert (scores["PRECISION"], scores["RECALL"]) == pytest.approx((1, 4 / 6))
    assert "<html" in Path(scores["REPORT"]).read_text()

    layer = add(
        QgsVectorLayer(run("detect", IMAGE=image, MODEL=model, OUTPUT=str(tmp_path / "out.gpkg"))["OUTPUT"])
    )
    layer.setSubsetString("score > 0.95")
    scores = run("evaluate", DETECTIONS=layer, LABELS=labels, AREA=polygons([("top", box(0, 0, 200, 100))]))
    assert (scores["PRECISION"], scores["RECALL"]) == pytest.approx((1, 1 / 4))
    with pytest.raises(QgsProcessingException, match="either"):
        run("evaluate", LABELS=labels)


def test_export_writes_tiles_and_a_model(image, model, tmp_path):
    whole = polygons([("all", box(0, 0, 200, 200))])
    run(
        "export", TO="coco", IMAGE=image, LABELS=labels_of(SQUARES), AREA=whole, OUTPUT=str(tmp_path / "coco")
    )
    sets = [json.loads(path.read_text()) for path in (tmp_path / "coco").rglob("*.json")]
    assert {category["name"] for category in sets[0]["categories"]} == {"red", "blue"}
    assert sum(len(part["annotations"]) for part in sets) >= len(SQUARES)

    folder = run("export", TO="deepness", MODEL=model, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    assert b"YOLO_v9" in Path(folder, "squares-deepness.onnx").read_bytes()


@pytest.fixture
def qgis_process(plugin_zip, tmp_path):
    """Starts qgis_process in a profile that has the plugin."""
    zipfile.ZipFile(plugin_zip).extractall(tmp_path / "profiles/default/python/plugins")
    beside = Path(shutil.which("qgis")).with_name("qgis_process.bin")  # Debian 12's wrapper script is broken.
    program = beside if beside.exists() else "qgis_process"
    variables = {**checkout_free_environment(), "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path)}

    def start(*arguments):
        return subprocess.Popen([program, *arguments], cwd=tmp_path, env=variables)

    assert start("plugins", "enable", "rs_detector_plugin").wait() == 0
    return start


@pytest.mark.slow
def test_qgis_process_runs_fails_and_leaves_no_orphan(qgis_process, image, model, tmp_path):
    def detect(layer, name):
        return qgis_process(
            "run", "rsdetector:detect", "--", f"IMAGE={layer.source()}", f"MODEL={model}", f"OUTPUT={name}"
        )

    assert detect(image, "out.gpkg").wait() == 0
    assert found(f"{tmp_path}/out.gpkg|layername=detections") == places(CONFIDENT)
    assert detect(image, "out.gpkg").wait() != 0

    parent = detect(endless_image(tmp_path), "endless.gpkg")
    try:
        wait_until(lambda: list(tmp_path.glob(".endless*")) and backend_processes(tmp_path))
    finally:
        parent.send_signal(signal.SIGKILL)
        parent.wait()
    wait_until(lambda: not backend_processes(tmp_path))
