"""The Processing provider `rsdetector`."""

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from rs_detector_plugin.processing.compare import Compare
from rs_detector_plugin.processing.count import Count
from rs_detector_plugin.processing.detect import Detect
from rs_detector_plugin.processing.evaluate import Evaluate
from rs_detector_plugin.processing.export import Export
from rs_detector_plugin.processing.outline import Outline
from rs_detector_plugin.processing.train import Train
from rs_detector_plugin.settings import PLUGIN_FOLDER


class Provider(QgsProcessingProvider):
    """The plugin's algorithms."""

    def id(self) -> str:
        return "rsdetector"

    def name(self) -> str:
        return "RS Detector"

    def icon(self) -> QIcon:
        return QIcon(str(PLUGIN_FOLDER / "icon.svg"))

    def loadAlgorithms(self) -> None:
        for algorithm in (Detect, Outline, Train, Evaluate, Export, Count, Compare):
            self.addAlgorithm(algorithm())

    def supportsNonFileBasedOutput(self) -> bool:
        return True
