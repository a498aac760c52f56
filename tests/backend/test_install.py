"""The package works where users put it: outside the checkout, with only its declared dependencies."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest

from scripts.deepforest_data import fetch
from tests.backend.detections import Layer

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_and_a_git_url_both_detect_with_the_bundled_model(tmp_path):
    data = fetch(ROOT / "out" / "deepforest")

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    for n, source in enumerate([*tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"]):
        run(python, "-m", "pip", "install", "--quiet", "--no-compile", source)
        assert "torch" not in run(python, "-m", "pip", "list")
        assert str(tmp_path) in run(python.with_name("rs-detector"), "models", "--json")
        image = data / "2019_YELL_2_528000_4978000_image_crop2.png"
        run(python, "-m", "backend.detect", image, "--model", "tree-crowns", "--out", f"{n}.gpkg")
        assert len(Layer(tmp_path / f"{n}.gpkg")) > 100
        scoring = ("--detections", f"{n}.gpkg", "--image", image, "--labels", image.with_suffix(".xml"))
        run(python, "-m", "backend.evaluate", *scoring, "--report", f"{n}.html")
        run(python, "-m", "pip", "uninstall", "--quiet", "--yes", "rs-detector")
