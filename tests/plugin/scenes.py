"""Made-up imagery with known objects, models that find them, and ways to run and check an algorithm."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.vectors import bounds_of, to_wkb
from rs_detector_plugin.runtime.environment import child_environment
from rs_detector_plugin.runtime.feedback import JobFeedback

ROOT = Path(__file__).resolve().parents[2]
WEST, NORTH, PIXEL, SIDE = 500_000, 4_000_000, 0.5, 200
CRS = "EPSG:32617"
# (column, row, brightness, class) of squares of 10 px. The score is brightness / 255; the threshold is 0.75.
SQUARES = [
    (20, 20, 255, "red"),
    (60, 30, 230, "red"),
    (130, 40, 195, "blue"),
    (160, 70, 185, "red"),
    (30, 150, 245, "blue"),
    (150, 160, 160, "red"),
]
CONFIDENT = [square for square in SQUARES if square[2] / 255 >= 0.75]

_MODELS = """
import sys
from tests.backend.toy_models import write_model
card = dict(classes=("red", "blue"), threshold=0.75, resolution_m=0.5, validation={"f1": 0.9, "iou": 0.5})
write_model(sys.argv[1] + "/squares.onnx", **card)
write_model(sys.argv[1] + "/points.onnx", geometry="point", **card)
write_model(sys.argv[1] + "/oriented.onnx", geometry="oriented", angle=0.4, **card)
write_model(sys.argv[1] + "/fine.onnx", **{**card, "resolution_m": 0.1})
write_model(sys.argv[1] + "/markup.onnx", **{**card, "classes": ("<b>it's</b>", 'a"; DROP TABLE x')})
"""


def backend_python(*arguments):
    """Run the backend's Python, which has what QGIS's may lack: pip and onnx."""
    command = [os.environ["RS_DETECTOR_PYTHON"], *map(str, arguments)]
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT, env=child_environment()
    )


def write_models(folder):
    backend_python("-c", _MODELS, folder)
    return folder


def deepforest_folder():
    return ROOT / backend_python("scripts/deepforest_data.py", "out/deepforest").stdout.splitlines()[-1]


def scene_pixels():
    pixels = np.full((3, SIDE, SIDE), 40, np.uint8)
    for column, row, brightness, name in SQUARES:
        pixels[0 if name == "red" else 2, row : row + 10, column : column + 10] = brightness
    return pixels


def write_scene(path, pixels=None, crs=CRS, driver="GTiff", options=(), pixel=PIXEL, nodata=None, west=WEST):
    """Write a raster and add it to the project. With a `pixel` of None it has no georeferencing."""
    pixels = scene_pixels() if pixels is None else pixels
    kind = gdal.GDT_Byte if pixels.dtype == np.uint8 else gdal.GDT_UInt16
    dataset = gdal.GetDriverByName(driver).Create(
        str(path), *pixels.shape[:0:-1], len(pixels), kind, list(options)
    )
    if pixel:
        dataset.SetGeoTransform([west, pixel, 0, NORTH, 0, -pixel])
    if crs:
        dataset.SetProjection(QgsCoordinateReferenceSystem(crs).toWkt())
    dataset.WriteRaster(0, 0, *pixels.shape[:0:-1], pixels.tobytes())
    if nodata is not None:
        for number in range(len(pixels)):
            dataset.GetRasterBand(number + 1).SetNoDataValue(nodata)
    del dataset
    return add(QgsRasterLayer(str(path), Path(path).stem))


def write_sheets(folder, count):
    """Copies of the scene from west to east, with a gap between them, as layers of the project."""
    folder.mkdir()
    return [write_scene(folder / f"sheet{n}.tif", west=WEST + 2 * n * SIDE * PIXEL) for n in range(count)]


def group(name, layers):
    node = QgsProject.instance().layerTreeRoot().addGroup(name)
    for layer in layers:
        node.addLayer(layer)
    return node


def add(layer):
    assert layer.isValid()
    return QgsProject.instance().addMapLayer(layer)


def box(column, row, width=10, height=10):
    """A rectangle of the scene's pixels, in map units."""
    return QgsRectangle(
        WEST + column * PIXEL,
        NORTH - (row + height) * PIXEL,
        WEST + (column + width) * PIXEL,
        NORTH - row * PIXEL,
    )


def polygons(named_boxes, crs=CRS, field="class"):
    """An in-memory layer of (name, rectangle) pairs."""
    layer = QgsVectorLayer(f"Polygon?crs={crs}&field={field}:string", "polygons", "memory")
    layer.dataProvider().addFeatures([feature(layer, *pair) for pair in named_boxes])
    return add(layer)


def saved(layer, path):
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.driverName = QgsVectorFileWriter.driverForExtension(Path(path).suffix)
    QgsVectorFileWriter.writeAsVectorFormatV3(layer, str(path), layer.transformContext(), options)
    return add(QgsVectorLayer(str(path), Path(path).stem))


def feature(layer, name, rectangle):
    row = QgsFeature(layer.fields())
    row.setGeometry(QgsGeometry.fromRect(rectangle))
    row[layer.fields().count() - 1] = name
    return row


def labels_of(squares):
    return polygons((name, box(column, row)) for column, row, _, name in squares)


def places(squares):
    return sorted((column, row, name) for column, row, _, name in squares)


def found(layer):
    """The pixel of each object's top left corner, and its class: compare with `places`."""
    layer = QgsVectorLayer(layer, "", "ogr") if isinstance(layer, str) else layer
    boxes = ((row.geometry().boundingBox(), row["class"]) for row in layer.getFeatures())
    return sorted(
        (round((b.xMinimum() - WEST) / PIXEL), round((NORTH - b.yMaximum()) / PIXEL), name)
        for b, name in boxes
    )


def run(name, feedback=None, context=None, **parameters):
    """Run one of our algorithms to its end. A failure raises QgsProcessingException."""
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"rsdetector:{name}")
    context = context or QgsProcessingContext()
    context.setProject(QgsProject.instance())
    assert algorithm.checkParameterValues(parameters, context) == (True, "")
    feedback = feedback or JobFeedback()
    outputs, succeeded = algorithm.run(parameters, context, feedback, {}, False)
    if not succeeded:
        raise QgsProcessingException("\n".join(feedback.errors))
    return outputs


def rows(path, table):
    """The features of one layer of a GeoPackage, read afresh."""
    return list(QgsVectorLayer(f"{path}|layername={table}").getFeatures())


def review(path, image, added=(), rejected=(), checked=None, geometry="box"):
    """Start a review through the backend, and make decisions: (name, rectangle) pairs and a checked one."""
    where = {"crs": Image(image).crs_text(), "extent": bounds_of(image.extent())}
    ask("review.start", path=path, images=[Image(image).value()], geometry=geometry, **where)
    steps = [{"action": "add", "wkb": to_wkb(QgsGeometry.fromRect(r)), "name": name} for name, r in added]
    for name, rectangle in rejected:
        steps.append(
            {"action": "reject", "item": {"wkb": to_wkb(QgsGeometry.fromRect(rectangle)), "name": name}}
        )
    steps += [{"action": "check", "bounds": bounds_of(checked)}] if checked else []
    ask("review.edit", path=path, steps=steps, bounds=where["extent"])


def server_process():
    """The id of this QGIS's long-lived backend process, or None."""
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_ours = f"PPid:\t{os.getpid()}\n" in (path / "status").read_text()
            if is_ours and b"backend.serve" in (path / "cmdline").read_bytes():
                return int(path.name)
    return None


def texts(bar):
    """What a message bar holds."""
    return [item.text() for item in bar.items()]


def endless_image(folder):
    """A raster that takes hours to search, and no room on the disk."""
    dataset = gdal.GetDriverByName("VRT").Create(str(folder / "endless.vrt"), 60_000, 60_000, 3)
    dataset.SetGeoTransform([WEST, PIXEL, 0, NORTH, 0, -PIXEL])
    dataset.SetProjection(QgsCoordinateReferenceSystem(CRS).toWkt())
    gdal.Translate(
        str(folder / "grey.tif"),
        gdal.GetDriverByName("MEM").Create("", 8, 8, 1),
        scaleParams=[[0, 1, 40, 41]],
    )
    source = f"""<SimpleSource><SourceFilename>{folder}/grey.tif</SourceFilename><SourceBand>1</SourceBand>
        <SrcRect xOff="0" yOff="0" xSize="8" ySize="8"/>
        <DstRect xOff="0" yOff="0" xSize="60000" ySize="60000"/>
        </SimpleSource>"""
    for number in (1, 2, 3):
        dataset.GetRasterBand(number).SetMetadataItem("source_0", source, "new_vrt_sources")
    del dataset
    return add(QgsRasterLayer(str(folder / "endless.vrt"), "endless"))


def backend_processes(folder):
    """The ids of the backend's processes that work on a file in this folder."""
    ids = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            line = path.read_bytes()
            ids += [int(path.parent.name)] if b"backend." in line and bytes(folder) in line else []
    return ids
