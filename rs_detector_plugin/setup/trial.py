"""Proving that a backend works, by running it."""

from __future__ import annotations

import tempfile
from pathlib import Path

from osgeo import gdal
from qgis.core import QgsCoordinateReferenceSystem, QgsProcessingFeedback

from rs_detector_plugin.runtime import commands
from rs_detector_plugin.runtime.process import output_of
from rs_detector_plugin.translation import tr

_SIDE_PX = 256
# `choose_device` runs a convolution and its gradient: a GPU that the wheel has no kernels for fails that.
_DEVICE_PROBE = (
    "from backend.networks.devices import choose_device, describe_device, reduced_precision\n"
    "import timm\n"
    "device = choose_device('auto')\n"
    "print(describe_device(device, reduced_precision(device)))"
)


def try_backend(python: Path, training: bool, feedback: QgsProcessingFeedback) -> str:
    """Run the bundled model on a small made-up orthophoto, and return a sentence for the user."""
    # Alone, since in a detection other libraries load first, and may lend it DLLs that it would miss.
    output_of([python, "-I", "-c", "import backend.modelfile.session"], feedback, limit_s=600)
    with tempfile.TemporaryDirectory() as folder:
        image, out = Path(folder, "trial.tif"), Path(folder, "trial.gpkg")
        _write_scene(image)
        events = commands.run(
            python, "detect", [str(image), "--model", "tree-crowns", "--out", str(out)], feedback
        )
    outcome = tr("Ready. A test detection ran on {0}.").format(events["plan"]["device"])
    if not training:
        return outcome
    device = output_of([python, "-I", "-X", "utf8", "-c", _DEVICE_PROBE], feedback, limit_s=600).splitlines()[
        -1
    ]
    return outcome + " " + tr("Fine-tuning will run on {0}.").format(device)


def _write_scene(path: Path) -> None:
    """Green discs on sand."""
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), _SIDE_PX, _SIDE_PX, 3, gdal.GDT_Byte)
    dataset.SetGeoTransform([500_000, 0.1, 0, 4_000_000, 0, -0.1])
    dataset.SetProjection(QgsCoordinateReferenceSystem("EPSG:32617").toWkt())
    pixels = range(_SIDE_PX)
    on_disc = [(x % 64 - 32) ** 2 + (y % 64 - 32) ** 2 < 20**2 for y in pixels for x in pixels]
    for number, colours in enumerate(((200, 70), (190, 110), (160, 60)), 1):
        dataset.GetRasterBand(number).WriteRaster(
            0, 0, _SIDE_PX, _SIDE_PX, bytes(colours[on] for on in on_disc)
        )
