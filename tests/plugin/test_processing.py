"""The provider in QGIS's other tools, and the algorithms for scoring and export."""

import ast
import json
import re
import shlex
import shutil
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)

from rs_detector_plugin.processing.shell import shell_line
from rs_detector_plugin.runtime.events import controls
from rs_detector_plugin.runtime.feedback import JobFeedback
from tests.plugin.desktop import checkout_free_environment
from tests.plugin.scenes import (
    CONFIDENT,
    ROOT,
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
    saved,
    write_scene,
    write_sheets,
)
from tests.plugin.waiting import wait_until

Source = QgsProcessingModelChildParameterSource


def test_every_algorithm_has_help():
    algorithms = QgsApplication.processingRegistry().providerById("rsdetector").algorithms()
    assert sorted(algorithm.name() for algorithm in algorithms) == [
        "compare",
        "count",
        "detect",
        "evaluate",
        "export",
        "outline",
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


def test_evaluate_scores_a_model_and_a_filtered_layer_in_the_checked_area(image, model, tmp_path):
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


def test_a_geopackage_of_one_layer_is_handed_over_as_it_is(image, tmp_path):
    labels = saved(labels_of(SQUARES), tmp_path / "labels.gpkg").source()
    given = {"IMAGE": image, "LABELS": labels, "TO": "coco", "OUTPUT": str(tmp_path / "tiles")}
    assert f"{labels}|layername=labels" in run("export", **given, COMMAND_FOLDER=str(tmp_path))["COMMAND"]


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


def command_of(name, tmp_path, **parameters):
    return shlex.split(run(name, COMMAND_FOLDER=str(tmp_path), **parameters)["COMMAND"])


def test_train_takes_several_images_or_a_folder_and_examples(tmp_path):
    sheets, labels = write_sheets(tmp_path / "survey", 2), labels_of(SQUARES)
    for imagery in ({"IMAGES": sheets}, {"FOLDER": str(tmp_path / "survey")}):
        feedback = JobFeedback()
        run("train", feedback, LABELS=labels, AS_EXAMPLES=True, RECIPE="instant", CHECK=True, **imagery)
        assert "--examples" in feedback.log[0]
        assert re.search(r": 6 boxes on 2 images", "".join(feedback.log))
    with pytest.raises(QgsProcessingException, match="not both"):
        run("train", IMAGE=sheets[0], FOLDER=str(tmp_path), LABELS=labels, CHECK=True)
    with pytest.raises(QgsProcessingException, match="polygons is not a layer of a reviewed result"):
        run("train", REVIEWS=[labels], CHECK=True)


def test_a_missing_image_among_several_is_refused(image, model):
    algorithm = QgsApplication.processingRegistry().algorithmById("rsdetector:detect")
    given = {"IMAGES": [image.source(), "gone.tif"], "MODEL": model, "OUTPUT": "a.gpkg"}
    assert not algorithm.checkParameterValues(given, QgsProcessingContext())[0]


def test_the_loaded_result_of_a_photo_has_no_crs_to_transform_from(model, tmp_path):
    photo, context = write_scene(tmp_path / "photo.tif", crs=None, pixel=None), QgsProcessingContext()
    output = QgsProcessingOutputLayerDefinition(str(tmp_path / "out.gpkg"), QgsProject.instance())
    uri = run("detect", None, context, IMAGE=photo, MODEL=model, PIXEL_SIZE=0.5, PREVIEW=True, OUTPUT=output)[
        "OUTPUT"
    ]
    layer = QgsVectorLayer(uri)
    context.layerToLoadOnCompletionDetails(uri).postProcessor().postProcessLayer(layer, context, None)
    assert (layer.crs().isValid(), layer.featureCount()) == (False, len(CONFIDENT))


def test_a_crs_that_is_assigned_to_one_layer_is_never_applied_to_another(model, tmp_path):
    sheets = write_sheets(tmp_path / "survey", 2)
    sheets[0].setCrs(QgsCoordinateReferenceSystem("EPSG:32618"))
    with pytest.raises(QgsProcessingException, match="sheet0 and sheet1 are in different CRSs"):
        command_of("detect", tmp_path, IMAGES=sheets, MODEL=model, OUTPUT="a.gpkg")
    sheets[1].setCrs(sheets[0].crs())
    words = command_of("detect", tmp_path, IMAGES=sheets, MODEL=model, OUTPUT="a.gpkg")
    assert words[2:6] == [*(sheet.source() for sheet in sheets), "--crs", "EPSG:32618"]


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\data\ortho.tif", r"C:\data\ortho.tif"),
        (r"C:\R&D\a.gpkg|layername=review", r'"C:\R&D\a.gpkg|layername=review"'),
        ("C:\\my tiles\\", r'"C:\my tiles\\"'),
        ("%PATH%.tif", '""^%"PATH"^%".tif"'),
        ('PROJCRS["a & b"]', '"PROJCRS[""a & b""]"'),
        ("", '""'),
    ],
)
def test_a_copied_command_is_quoted_for_cmd_on_windows(word, quoted):
    assert shell_line(["rs-detector", word], "win32") == f"rs-detector {quoted}"


def test_each_flag_that_a_message_names_has_a_control():
    # QGIS never gives these, so no message that it shows is about them.
    of_the_terminal = {"epochs", "json", "preview", "scheduler", "to", "val"}
    of_the_terminal |= {"no-review", "objects", "sample", "table"}
    reworded_in_place = {"candidates", "crs", "resume"}
    named = set()
    for path in (ROOT / "backend").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Raise):
                named.update(re.findall(r"--([a-z][a-z-]*)", ast.unparse(node)))
    assert {"pixel-size", "overlapping"} <= named
    assert named - of_the_terminal - reworded_in_place <= set(controls())

    algorithms = QgsApplication.processingRegistry().providerById("rsdetector").algorithms()
    labels = [p.description() for algorithm in algorithms for p in algorithm.parameterDefinitions()]
    assert [name for name in controls().values() if not any(x.startswith(name) for x in labels)] == []
