"""Makes the stored model of the present format: python -m tests.backend.stored_models.make

Run it once when the format version rises. Files of earlier versions stay, to prove that they load.
"""

import shutil
import tempfile
from pathlib import Path

from backend.console import TerminalReporter
from backend.modelfile.card import FORMAT_VERSION
from backend.training.job import train
from tests.backend.training.outline_scenes import write_outline_scene

if __name__ == "__main__":
    name = f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as folder:
        scene = write_outline_scene(Path(folder), 768, seed=0)
        options = scene.options(steps=200, half=True, name=name)
        train(options, TerminalReporter())
        shutil.copyfile(options.out, Path(__file__).with_name(f"{name}.onnx"))
