"""The devices that a job can be asked to run on."""

from typing import Literal, get_args

from backend.errors import RSDetectorError

Device = Literal["auto", "cpu", "openvino", "cuda", "mps"]

DEVICES: tuple[str, ...] = get_args(Device)
TRAINING_DEVICES = tuple(name for name in DEVICES if name != "openvino")
"""OpenVINO runs networks, but cannot train them."""


def check_device(name: str, choices: tuple[str, ...] = DEVICES) -> None:
    """Raise `RSDetectorError` unless `name` is one of `choices`."""
    if name not in choices:
        raise RSDetectorError(f"There is no device named {name}. Choose one of: {', '.join(choices)}.")
