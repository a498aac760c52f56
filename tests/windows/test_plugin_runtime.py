"""Processes, command lines and folders, as Windows has them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from backend.files import is_on_network_share
from rs_detector_plugin.processing.shell import shell_line
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.runtime.folders import is_writable
from rs_detector_plugin.runtime.process import Child, end_all
from rs_detector_plugin.runtime.process_group import ProcessGroup
from tests.backend.windows import closed_to_writing

WITH_WORKER = """
import subprocess, sys
worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdout=sys.stdout)
print(worker.pid, flush=True)
if sys.argv[1] == "waits":
    worker.wait()
"""


def start_with_worker(parent):
    child = Child([sys.executable, "-c", WITH_WORKER, parent])
    lines = child.lines(JobFeedback())
    return lines, psutil.Process(int(next(line for _, line in lines if line)))


def test_a_kill_reaches_the_workers():
    _, worker = start_with_worker("waits")
    end_all(0)
    assert worker.wait(60) == 1


def test_a_worker_that_holds_the_pipes_of_an_ended_backend_is_killed():
    lines, worker = start_with_worker("leaves")
    assert not any(line for _, line in lines)
    worker.wait(60)


def test_a_stranger_that_holds_the_pipes_of_an_ended_backend_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(ProcessGroup, "kill", lambda _: None)
    lines, stranger = start_with_worker("leaves")
    assert not any(line for _, line in lines)
    assert stranger.is_running()
    stranger.kill()


def test_a_copied_command_reaches_its_program_whole_through_cmd(tmp_path):
    """Percent signs are left out, since Wine's cmd.exe keeps the carets that protect them."""
    words = [r"C:\R&D\a.gpkg|layername=review", "C:\\my tiles\\", 'PROJCRS["a & b"]', "", "树 (1)"]
    script = tmp_path / "arguments.py"
    script.write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = shell_line([sys.executable, str(script), *words])
    assert json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout) == words


def test_a_folder_that_its_acl_closes_is_not_offered_for_results(tmp_path):
    with closed_to_writing(tmp_path):
        assert not is_writable(tmp_path)
    assert is_writable(tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.environ.get("WINE_MOUNTS") != "1", reason="Wine needs its mount manager for this")
def test_a_mapped_drive_is_a_network_share():
    assert is_on_network_share(Path(r"N:\gis\trees.gpkg"))
    assert not is_on_network_share(Path(r"C:\gis\trees.gpkg"))
