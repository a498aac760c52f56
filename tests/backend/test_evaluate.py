"""The evaluate command."""

import json

import pytest

from tests.backend.commands import events_of, run_command
from tests.backend.labels.label_files import voc, write_image, write_text
from tests.backend.toy_models import write_model

SQUARES = [(10, 10, 22, 22), (56, 40, 72, 56), (120, 70, 132, 82)]


@pytest.fixture
def plot(tmp_path):
    write_text(tmp_path / "set/plot.xml", voc([*SQUARES, (90, 10, 102, 22)], ["Tree"] * 4))
    return write_image(tmp_path / "set/plot.tif", SQUARES)


def test_a_model_gives_json_a_report_and_events(tmp_path, plot):
    model, figures, report = write_model(tmp_path / "m.onnx"), tmp_path / "out/s.json", tmp_path / "r.html"
    process = run_command(
        "evaluate", "--model", model, "--data", plot.parent, "--json", figures, "--report", report, "--events"
    )
    assert (process.returncode, process.stderr) == (0, "")
    written = json.loads(figures.read_text())
    assert [written[key] for key in ("precision", "recall", "threshold")] == [1, 0.75, 0.5]
    assert (written["f1"], written["map50"], written["map50_95"]) == pytest.approx(
        (6 / 7, 76 / 101, 76 / 101)
    )
    assert events_of(process, "result") == [{"event": "result", **written, "report": str(report)}]
    assert events_of(process, "labels")[0]["classes"][0]["count"] == 4
    assert "Worst misses" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["found.gpkg", "found.csv"])
def test_what_detect_writes_is_scored_against_voc(tmp_path, plot, name):
    found = tmp_path / name
    assert (
        run_command("detect", plot, "--model", write_model(tmp_path / "m.onnx"), "--out", found).returncode
        == 0
    )
    process = run_command(
        "evaluate", "--detections", found, "--labels", plot.with_suffix(".xml"), "--image", plot, "--iou", 0.4
    )
    assert "IoU of 0.4" in process.stdout
    assert "Precision 1.000   Recall 0.750   F1 0.857" in process.stdout


def test_bad_input_exits_2_with_one_message_and_writes_nothing(tmp_path, plot):
    figures = tmp_path / "s.json"
    process = run_command("evaluate", "--detections", "none.gpkg", "--data", plot.parent, "--json", figures)
    assert process.returncode == 2
    assert process.stderr == "Error: none.gpkg does not exist. Check the path.\n"
    assert not figures.exists()
