"""What the plugin keeps in the QGIS profile."""

import configparser
import os
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsApplication, QgsSettings

PLUGIN_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Setting:
    """A text setting. While it is empty, the first of its environment variables that is set stands in."""

    key: str
    variables: tuple[str, ...] = ()
    default: str = ""

    def stored(self) -> str:
        return QgsSettings().value(f"rs_detector/{self.key}", "", type=str)

    def get(self) -> str:
        values = (self.stored(), *(os.environ.get(name, "") for name in self.variables))
        return next((value for value in values if value), self.default)

    def set(self, value: str) -> None:
        QgsSettings().setValue(f"rs_detector/{self.key}", value.strip())


PYTHON = Setting("python", ("RS_DETECTOR_PYTHON",))
WHEELS = Setting("wheels", ("RS_DETECTOR_WHEELS",))
INDEX = Setting("index", ("UV_DEFAULT_INDEX", "PIP_INDEX_URL"), "https://pypi.org/simple")
TORCH_INDEX = Setting("torch_index", ("RS_DETECTOR_TORCH_INDEX",), "https://download.pytorch.org/whl")
SAM_FOLDER = Setting("sam_folder")
"""The user's own copy of the outlining model, in place of a download."""
OUTLINES_BOXES = Setting("outlines_boxes", default="yes")
"""Whether a review of outlines turns each new box into an outline: "yes" or "no"."""
LAST_MODEL = Setting("last_model")
"""The model that the user last chose and ran. One that was merely preselected is not kept."""


def data_folder() -> Path:
    """The plugin's own folder in the profile. It outlives upgrades of the plugin."""
    return Path(QgsApplication.qgisSettingsDirPath(), "rs_detector")


def models_folder() -> Path:
    """Holds the models that the user has trained or imported."""
    return data_folder() / "models"


def shipped(name: str) -> Path:
    """A file or folder that the zip holds inside the plugin's folder, and a checkout holds beside it."""
    inside = PLUGIN_FOLDER / name
    return inside if inside.exists() else PLUGIN_FOLDER.resolve().parent / name


def version() -> str:
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(shipped("metadata.txt"), encoding="utf-8")
    return metadata["general"]["version"]
