"""The parameters that several algorithms share, so that each has one name and one meaning."""

from __future__ import annotations

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterEnum,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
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
    """Fold a parameter away."""
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagAdvanced)
    return parameter


def hidden(parameter: Parameter) -> Parameter:
    """Keep a parameter out of the dialog."""
    parameter.setFlags(parameter.flags() | Parameter.Flag.FlagHidden)
    return parameter


def imagery() -> list[Parameter]:
    """One layer, several layers, or a folder."""
    rasters = QgsProcessing.SourceType.TypeRaster
    return [
        QgsProcessingParameterRasterLayer("IMAGE", tr("Image"), optional=True),
        QgsProcessingParameterMultipleLayers("IMAGES", tr("Several images"), rasters, optional=True),
        folder("FOLDER", tr("A folder of images")),
    ]


def folder(name: str, description: str) -> Parameter:
    """An optional folder that is read."""
    behaviour = QgsProcessingParameterFile.Behavior.Folder
    return QgsProcessingParameterFile(name, description, behaviour, optional=True)


def labelled_folder() -> Parameter:
    """A data set with its own images. A script may name a COCO JSON or a YOLO data.yaml instead."""
    return folder("DATA", tr("Labelled folder (in place of images and labels)"))


def model(description: str, default: str | None = None, name: str = "MODEL") -> Parameter:
    """A file, or a model's name. It is optional where it has no default."""
    kinds = tr("ONNX models (*.onnx);;All files (*)")
    return QgsProcessingParameterFile(
        name, description, defaultValue=default, optional=default is None, fileFilter=kinds
    )


def labels() -> list[Parameter]:
    """A layer of labels, with its class field and its checked areas."""
    return [
        QgsProcessingParameterFeatureSource("LABELS", tr("Labels"), POINTS_OR_POLYGONS, optional=True),
        QgsProcessingParameterField("CLASS_FIELD", tr("Class field"), None, "LABELS", optional=True),
        QgsProcessingParameterFeatureSource(
            "AREA", tr("Area in which every object is labelled"), POLYGONS, optional=True
        ),
    ]


def number(name: str, description: str, low: float, high: float, whole: bool = False) -> Parameter:
    """An optional number. Left empty, it is the backend's to choose."""
    kind = QgsProcessingParameterNumber.Type.Integer if whole else QgsProcessingParameterNumber.Type.Double
    return QgsProcessingParameterNumber(name, description, kind, None, True, low, high)


def text(name: str, description: str) -> Parameter:
    """An optional text."""
    return QgsProcessingParameterString(name, description, optional=True)


def choice(name: str, description: str, values: tuple[str, ...]) -> Parameter:
    """Its value is the option's own text, which is not translated."""
    return QgsProcessingParameterEnum(
        name, description, list(values), False, values[0], usesStaticStrings=True
    )


def flag(name: str, description: str, default: bool = False) -> Parameter:
    """A check box."""
    return QgsProcessingParameterBoolean(name, description, default)


def pixels() -> list[Parameter]:
    """How the imagery is read."""
    return [
        advanced(text("BANDS", tr("Bands, as in 3,2,1"))),
        advanced(number("RESOLUTION", tr("Resolution in metres per pixel"), 0.001, 10_000)),
        advanced(number("PIXEL_SIZE", tr("Pixel size in metres, for a photo with no CRS"), 0.00001, 10_000)),
    ]


def shape() -> Parameter:
    """The kind of object, where it is not that of the labels."""
    return advanced(choice("GEOMETRY", tr("Shape"), ("auto", *options.geometries())))


def min_score() -> Parameter:
    """The threshold."""
    return number("MIN_SCORE", tr("Minimum confidence (default: the model's own)"), 0, 1)


def device() -> Parameter:
    """Where the model runs."""
    return advanced(choice("DEVICE", tr("Device"), tuple(options.devices())))


def command_folder() -> Parameter:
    """Turns a run into a shell line."""
    description = tr("Only print the shell command, and save its inputs in this folder")
    return advanced(folder("COMMAND_FOLDER", description))
