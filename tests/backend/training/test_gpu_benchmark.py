"""The command that proves a GPU, far too short to pass its own accuracy check."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu_scenes import Found, f1_score, labels_of, make_batch

BLOCKED = "cachetools matplotlib onnxruntime pydantic pyogrio pyproj rasterio rich scipy shapely typer"
PROGRAM = f"""
import sys
sys.modules.update(dict.fromkeys({BLOCKED.split()}))
from benchmarks import gpu
from tests.backend.fake_gpu import fake_gpu
gpu.SMALL = gpu.Effort(steps=(1, 1), scenes=2, seconds=0.0, tile_px=32)
with fake_gpu("mps", memory_gib=4):
    sys.exit(gpu.main())
"""


@pytest.mark.slow
def test_it_runs_without_the_geographic_stack_and_fails_an_untrained_network():
    command = [sys.executable, "-c", PROGRAM, "--small"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 1, done.stderr
    lines = done.stdout.splitlines()
    assert [line.split()[0] for line in lines[:6]] == ["ok", "FAILED", "ok"] * 2, done.stderr
    assert [line.split()[-1] for line in lines[6:]] == ["2,000", "3,000", "500"], done.stderr
    assert all("MPS" in line for line in lines if "F1" not in line)


def test_its_score_counts_wrong_classes_and_repeated_boxes():
    true = labels_of(make_batch(0, 4, 96))
    assert f1_score(true, true, 0.5) == 1
    assert f1_score([scene._replace(classes=1 - scene.classes) for scene in true], true, 0.5) == 0
    doubled = [Found(*(column.repeat_interleave(2, 0) for column in scene)) for scene in true]
    assert f1_score(doubled, true, 0.5) == pytest.approx(2 / 3)
