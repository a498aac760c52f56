"""Short runs of the ordinary commands: an estimate, a preview or a label check, with no process to start."""

from importlib import import_module
from typing import Literal, get_args

from backend.console import run_within
from backend.devices import DEVICES, TRAINING_DEVICES
from backend.geo.datasets import close_all
from backend.geometry.types import GeometryName
from backend.interactive.protocol import request
from backend.networks.architecture import VARIANTS
from backend.reporting import Reporter


@request
def run(reporter: Reporter, name: Literal["detect", "train"], arguments: list[str]) -> None:
    """Run `backend.<name>` with these arguments, and send its events."""
    try:
        run_within(import_module(f"backend.{name}").command, arguments, reporter)
    finally:
        close_all()  # On Windows, an open file cannot be moved or replaced.


@request
def choices(reporter: Reporter) -> dict[str, list[str]]:
    """The values that the commands' options take."""
    return {
        "devices": list(DEVICES),
        "training_devices": list(TRAINING_DEVICES),
        "geometries": list(get_args(GeometryName)),
        "architectures": list(VARIANTS),
    }
