"""The choices that the panels and algorithms offer. A test holds them to the backend's own lists."""

from __future__ import annotations

from dataclasses import dataclass

from rs_detector_plugin.translation import tr

GPU_DEVICES = ("cuda", "mps")
QUICK_DETECTORS = {"sasam-quick": "C2PSA-SASAM", "arfca-quick": "ARFCA"}
"""The two detectors on the quick base network, whose backbone is bundled."""
ARCHITECTURES = (
    *("sasam", "sasam-lite", "ma-yolov5-n", "ma-yolov5-s", "ma-yolov5-l"),
    *QUICK_DETECTORS,
    "arfca-quick-swin",
)
INSTANT = "instant"
"""The recipe that needs no PyTorch."""
ACCURATE, ACCURATE_MINUTES = "accurate", 60
"""The recipe with a larger network of its own, and its usual length."""


def overlapping() -> dict[str, str]:
    """What images that overlap and differ may be, by the backend's name for each answer."""
    return {"auto": tr("Automatic"), "merge": tr("One survey"), "separate": tr("Different dates")}


def devices() -> dict[str, str]:
    """Each device's title, by the backend's name for it."""
    return {"auto": tr("Automatic"), "cpu": "CPU", "cuda": "NVIDIA GPU", "mps": "Apple GPU"}


@dataclass(frozen=True)
class Geometry:
    """How one of the backend's geometries is shown and drawn."""

    title: str
    how_to_draw: str
    has_size: bool = True
    has_angle: bool = False
    has_outline: bool = False


def geometries() -> dict[str, Geometry]:
    """By the backend's name for each."""
    return {
        "box": Geometry(tr("Boxes"), tr("Drag to add a missed object.")),
        "oriented": Geometry(
            tr("Oriented boxes"),
            tr("To add a missed object, drag along its length, then click at its side."),
            has_angle=True,
        ),
        "point": Geometry(tr("Points"), tr("Click an empty place to add a missed object."), has_size=False),
        "outline": Geometry(
            tr("Outlines"),
            tr("To add a missed object, drag a box around it, or press P and click its corners."),
            has_outline=True,
        ),
    }
