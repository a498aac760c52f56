"""The pinned versions that the installer uses."""

import json

import pytest

from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.setup.installation import Installation
from rs_detector_plugin.setup.uv_wheel import PLATFORM_TAGS, pinned_wheel
from tests.plugin.scenes import backend_python

PINS = Installation.of_profile().pins


def test_each_supported_computer_has_a_uv_and_others_are_told_what_to_do():
    assert len({pinned_wheel(PINS, system, machine.upper()) for system, machine in PLATFORM_TAGS}) == 4
    with pytest.raises(PluginError, match="Use this Python"):
        pinned_wheel(PINS, "darwin", "x86_64")


def test_the_pins_cover_pyproject():
    check = """
import json, sys, tomllib
from pathlib import Path
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
def unmet(wanted, *files):
    lines = [line for file in files for line in Path(sys.argv[1], file).read_text().splitlines()[1:]]
    pins = [(canonicalize_name(pin.name), str(pin.specifier)[2:]) for pin in map(Requirement, lines)]
    for need in map(Requirement, wanted):
        versions = [version for name, version in pins if name == canonicalize_name(need.name)]
        if not versions or not all(version in need.specifier for version in versions):
            yield str(need)
train = project["optional-dependencies"]["train"]
missing = [*unmet(project["dependencies"], "detect.txt")]
print(json.dumps([*missing, *unmet(train, "detect.txt", "train.txt", "torch.txt")]))
"""
    assert json.loads(backend_python("-c", check, PINS).stdout) == [], "run scripts/pin_plugin.py"
    assert "torch" not in (PINS / "detect.txt").read_text()
