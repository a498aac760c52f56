"""The devices that a job can be asked to run on, and their failures."""

from typing import Literal, get_args

from backend.errors import RSDetectorError

Device = Literal["auto", "cpu", "int8", "openvino", "cuda", "mps"]

DEVICES: tuple[str, ...] = get_args(Device)
TRAINING_DEVICES = tuple(name for name in DEVICES if name not in ("int8", "openvino"))
"""Those two run networks, but cannot train them."""


class DeviceError(RSDetectorError):
    """A job cannot go on with its device, or in its precision, but might with another."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message, reason)
        self.reason = reason
        """The cause alone, for a job that does go on."""

    def __str__(self) -> str:
        return str(self.args[0])


def reason_for(error: Exception) -> str:
    """The cause of a device's failure, in a few words."""
    return (
        error.reason if isinstance(error, DeviceError) else str(error).strip().split("\n")[0].split(". ")[0]
    )


def check_device(name: str, choices: tuple[str, ...] = DEVICES) -> None:
    """Raise `RSDetectorError` unless `name` is one of `choices`."""
    if name not in choices:
        raise RSDetectorError(f"There is no device named {name}. Choose one of: {', '.join(choices)}.")
