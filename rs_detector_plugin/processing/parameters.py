"""The parameters that several algorithms share, so that each has one name and one meaning."""

from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)
from qgis.core import QgsProcessingParameterDefinition as Parameter

from rs_detector_plugin import options
from rs_detector_plugin.translation import tr

POLYGONS = [QgsProcessing.SourceType.TypeVectorPolygon]
POINTS_OR_POLYGONS = [QgsProcessing.SourceType.TypeVectorPoint, *POLYGONS]


def advanced(parameter: Parameter) -> Parameter:
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return parameter


def hidden(parameter: Parameter) -> Parameter:
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagHidden)
    return parameter


def image(optional: bool = False) -> Parameter:
    return QgsProcessingParameterRasterLayer("IMAGE", tr("Image"), optional=optional)


def model(description: str, default: str | None = None, name: str = "MODEL") -> Parameter:
    """A file, or a model's name. It is optional where it has no default."""
    kinds = tr("ONNX models (*.onnx);;All files (*)")
    return QgsProcessingParameterFile(
        name, description, defaultValue=default, optional=default is None, fileFilter=kinds
    )


def labels(optional: bool = False) -> list[Parameter]:
    return [
        QgsProcessingParameterFeatureSource("LABELS", tr("Labels"), POINTS_OR_POLYGONS, optional=optional),
        QgsProcessingParameterField("CLASS_FIELD", tr("Class field"), None, "LABELS", optional=True),
        QgsProcessingParameterFeatureSource("AREA", tr("Checked areas"), POLYGONS, optional=True),
    ]


def number(name: str, description: str, low: float, high: float, whole: bool = False) -> Parameter:
    """An optional number. Left empty, it is the backend's to choose."""
    kind = QgsProcessingParameterNumber.Type.Integer if whole else QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(name, description, kind, None, True, low, high)


def text(name: str, description: str) -> Parameter:
    return QgsProcessingParameterString(name, description, optional=True)


def choice(name: str, description: str, values: tuple[str, ...]) -> Parameter:
    """Its value is the option's own text, which is not translated."""
    return QgsProcessingParameterEnum(
        name, description, list(values), False, values[0], usesStaticStrings=True
    )


def flag(name: str, description: str, default: bool = False) -> Parameter:
    return QgsProcessingParameterBoolean(name, description, default)


def pixels() -> list[Parameter]:
    return [
        advanced(text("BANDS", tr("Bands, as in 3,2,1"))),
        advanced(number("RESOLUTION", tr("Resolution in metres per pixel"), 0.001, 10_000)),
    ]


def device() -> Parameter:
    return advanced(choice("DEVICE", tr("Device"), tuple(options.devices())))


def command_folder() -> Parameter:
    description = tr("Only print the shell command, and save its inputs in this folder")
    behaviour = QgsProcessingParameterFile.Behavior.Folder
    return advanced(QgsProcessingParameterFile("COMMAND_FOLDER", description, behaviour, optional=True))
