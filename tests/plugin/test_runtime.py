"""The backend's process: what it sees, and how it ends."""

import ast
import json
import os
import signal
import sys
from pathlib import Path

import pytest
from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QTimer

from rs_detector_plugin import options, settings
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.runtime import process, server
from rs_detector_plugin.runtime.environment import child_environment
from rs_detector_plugin.runtime.events import for_qgis
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.secrets import redact
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Installation, Status
from tests.plugin.scenes import (
    CONFIDENT,
    backend_processes,
    endless_image,
    found,
    labels_of,
    places,
    run,
    server_process,
)
from tests.plugin.servers import proxy_in_options, serving, socks_proxy
from tests.plugin.waiting import wait_until

JUNK = (
    "PYTHONHOME",
    "PYTHONPATH",
    "PROJ_DATA",
    "PROJ_LIB",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "LD_LIBRARY_PATH",
)
SOURCES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in settings.PLUGIN_FOLDER.rglob("*.py")}


def imported_by(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            )
            yield from (name.partition(".")[0] for name in names)


def test_junk_variables_and_a_users_own_backend_folder_never_reach_the_backend(
    image, model, tmp_path, monkeypatch
):
    (tmp_path / "backend").mkdir()
    (tmp_path / "backend" / "__init__.py").write_text("raise SystemExit('shadowed')")
    monkeypatch.chdir(tmp_path)
    for name in JUNK:
        monkeypatch.setenv(name, str(tmp_path))
    path, numpy = list(sys.path), sys.modules["numpy"]

    probe = [settings.PYTHON.get(), "-c", "import json, os; print(json.dumps(list(os.environ)))"]
    assert not set(JUNK) & set(json.loads(process.output_of(probe, JobFeedback())))
    assert found(run("detect", IMAGE=image, MODEL=model, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]) == places(
        CONFIDENT
    )
    assert sys.path == path
    assert sys.modules["numpy"] is numpy
    assert not {"backend", "onnxruntime", "rasterio", "torch"} & set(sys.modules)


def test_the_plugin_imports_only_qgis_gdal_and_the_standard_library():
    allowed = {*sys.stdlib_module_names, "qgis", "osgeo", "processing", "rs_detector_plugin"}
    assert {name for tree in SOURCES.values() for name in imported_by(tree)} <= allowed


def test_one_module_starts_every_process():
    spawners = [path.name for path, tree in SOURCES.items() if "subprocess" in imported_by(tree)]
    assert spawners == ["process.py"]
    assert not any("QProcess" in ast.dump(tree) for tree in SOURCES.values())


def test_a_program_that_is_no_python_is_never_started(image, model, tmp_path):
    program = tmp_path / "qgis-bin.exe"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/started")
    program.chmod(0o755)
    settings.PYTHON.set(str(program))

    with pytest.raises(QgsProcessingException, match="is not a Python program"):
        run("detect", IMAGE=image, MODEL=model, OUTPUT="TEMPORARY_OUTPUT")
    assert not (tmp_path / "started").exists()


def test_with_no_backend_the_message_says_how_to_get_one(image, model, monkeypatch):
    monkeypatch.delenv("RS_DETECTOR_PYTHON")
    with pytest.raises(QgsProcessingException, match=r"not installed yet.*Set up"):
        run("detect", IMAGE=image, MODEL=model, OUTPUT="TEMPORARY_OUTPUT")


def start_long_job(model, tmp_path):
    """Returns once the backend is detecting, with the list in which the job's ending will appear."""
    job, endings, stages = Job(), [], []
    job.ended.connect(lambda: endings.append("ended"))
    job.failed.connect(endings.append)
    job.feedback.received.connect(lambda event: stages.append(event.get("text")))
    (tmp_path / "results").mkdir()
    job.run_algorithm(
        "detect",
        {"IMAGE": endless_image(tmp_path), "MODEL": model, "OUTPUT": str(tmp_path / "results/out.gpkg")},
    )
    wait_until(lambda: "Detecting" in stages)
    return job, endings


def test_the_event_loop_runs_during_a_job_and_cancel_leaves_nothing(model, tmp_path):
    job, endings = start_long_job(model, tmp_path)
    assert len(backend_processes(tmp_path)) == 1
    QTimer.singleShot(0, job.cancel)

    assert wait_until(lambda: endings) == ["ended"]
    assert not backend_processes(tmp_path)
    assert not (tmp_path / "results/out.gpkg").exists()


def test_a_crash_is_a_message(model, tmp_path):
    _, endings = start_long_job(model, tmp_path)
    os.kill(*backend_processes(tmp_path), signal.SIGKILL)

    wait_until(lambda: endings)
    assert endings[1].startswith("The backend stopped unexpectedly with status -9.")


def test_a_child_that_ignores_its_input_is_killed_with_its_workers():
    child = process.Child(["sh", "-c", "sleep 600 & echo $!; wait"])
    worker = Path("/proc", next(line for _, line in child.lines(JobFeedback()) if line), "cmdline")
    process.end_all(grace_s=0.1)

    assert child.status == -signal.SIGKILL
    wait_until(lambda: not worker.exists() or not worker.read_bytes(), limit_s=60)


def test_a_stranger_that_holds_the_pipes_of_an_ended_child_is_not_waited_for():
    start = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    stranger = int(process.output_of([settings.PYTHON.get(), "-c", start], JobFeedback()))
    os.kill(stranger, signal.SIGKILL)  # This raises unless it was still there.


def test_osgeo4ws_authorities_are_dropped_and_a_users_own_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("OSGEO4W_ROOT", str(tmp_path / "QGIS"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "QGIS" / "apps" / "openssl" / "certs"))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "QGIS users" / "company.pem"))
    assert {"SSL_CERT_DIR", "SSL_CERT_FILE"} & set(child_environment()) == {"SSL_CERT_FILE"}


def test_weights_are_downloaded_through_the_socks_proxy_in_qgis_options():
    fetch = "import sys, backend, huggingface_hub; print(huggingface_hub.get_session().get(sys.argv[1]).text)"
    with (
        serving(lambda *_: ("text/plain", b"weights")) as url,
        socks_proxy() as (port, connections),
        proxy_in_options(Type="Socks5Proxy", Port=port),
    ):
        assert process.output_of([settings.PYTHON.get(), "-c", fetch, url], JobFeedback()) == "weights"
    assert connections == [int(url.rpartition(":")[2])]


@pytest.mark.parametrize(
    "text",
    [
        "https://me:s3cret@example.org/simple",
        "/vsicurl/https://example.org/a.tif?sig=s3cret failed",
        "PG:dbname=x password='s3cret word' table=t",
        "proxy http://me:p@s3cret@example.org:3128",
    ],
)
def test_credentials_are_redacted(text):
    assert "s3cret" not in redact(text)
    assert redact(text)[:3] == text[:3]


def test_one_process_serves_the_panels_and_ends_with_the_plugin(image, model):
    assert "tree-crowns" in [card["name"] for card in ask("models.cards")]
    pid, before = server_process(), set(process._running)
    started = []
    feedback = JobFeedback()
    feedback.received.connect(lambda _: started.extend(process._running - before))
    assert run("detect", feedback, IMAGE=image, MODEL=model, DRY_RUN=True, OUTPUT="TEMPORARY_OUTPUT")[
        "SECONDS"
    ]
    run("train", feedback, IMAGE=image, LABELS=labels_of(CONFIDENT), CHECK=True)
    assert (server_process(), started) == (pid, [])
    process.end_all()
    assert server_process() is None


def test_the_plugin_offers_only_what_the_backend_has():
    choices = ask("commands.choices")
    assert list(options.devices()) == choices["training_devices"]
    assert list(options.geometries()) == choices["geometries"]
    assert set(options.ARCHITECTURES) <= set(choices["architectures"])


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "Add --overwrite to replace it, or choose another --out.",
            'Tick "Replace the output" to replace it, or choose another "Output".',
        ),
        ("Name them with --bands, as in --bands 1,2,3.", 'Name them with "Bands", as in 1,2,3.'),
        ("Check the connection, then run again with --resume.", "Check the connection, then run again."),
        ("If so, give --overlapping merge.", 'If so, set "Overlapping images" to "One survey".'),
        ("Give --out-crs EPSG:4326 to write them.", 'Set "Output CRS" to "EPSG:4326" to write them.'),
        ("Run again with --device cpu.", 'Run again with "Device" set to "CPU".'),
        ("/data/--old/a--b.tif is damaged.", "/data/--old/a--b.tif is damaged."),
    ],
)
def test_a_qgis_user_is_never_told_to_pass_a_flag(said, shown):
    assert for_qgis(said) == shown


def test_the_install_is_checked_only_while_the_backend_is_not_running(monkeypatch):
    ask("commands.choices")
    monkeypatch.setattr(Installation, "python", Path(settings.PYTHON.get()))
    monkeypatch.delenv("RS_DETECTOR_PYTHON")
    assert (interpreter.status(), interpreter.status(training=True)) == (Status.READY, Status.MISSING)
    server.stop()
    assert interpreter.status() is Status.MISSING
