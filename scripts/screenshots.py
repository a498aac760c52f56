"""Make docs/images in the real QGIS: `scripts/with_qgis.sh scripts/screenshots.py [PART...]`.

The imagery of `find` is the scene `turbines` in RS_DETECTOR_DATA: NAIP, labelled by Luke Borkowski. That of
`first` and `loop` is NEON's, from the DeepForest wheel.
Every picture taken stays in out/screenshots.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from osgeo import gdal
from qgis.PyQt.QtGui import QImage

from scripts.build_plugin import ROOT, build
from scripts.deepforest_data import fetch
from tests.plugin.desktop import play

WORK, IMAGES = ROOT / "out" / "screenshots", ROOT / "docs" / "images"
DATA = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data")).resolve()
_PLOT = "2019_YELL_2_541000_4977000_image_crop"
_WEST, _NORTH, _PIXEL = 541_000, 4_978_000, 0.1
_UNLEARNED_SHARE = 0.45
"""scripts/bundled/open_data.py holds this western part of the plot out of the training of tree-crowns."""


def _empty(name: str) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name


def _publish(picture: Path, name: str) -> None:
    """A picture with imagery in it is a quarter of the size as a JPEG."""
    image = QImage(str(picture)).convertToFormat(QImage.Format.Format_RGB32)
    image.save(str(IMAGES / name), quality=82 if name.endswith(".jpg") else 0)


def find() -> None:
    """The animation of Find by example, and one of its steps for the user guide."""
    folder, scene = _empty("find"), DATA / "scenes" / "turbines"
    files = {"raster": scene.with_suffix(".tif"), "labels": scene.with_suffix(".gpkg")}
    story = {
        "class_name": "turbine",
        "view": (0.315, 0.3, 15),
        "examples": 4,
        "questions": 4,
        "is_filmed": True,
    }
    result = play("find_by_example", folder, build(folder / "plugin.zip"), **files, **story)
    print(f"F1 {result['f1']:.2f}")
    animate = [os.environ["RS_DETECTOR_PYTHON"], "-I", str(ROOT / "scripts" / "animation.py")]
    subprocess.run([*animate, folder, IMAGES / "find-by-example.gif"], check=True)
    last = [step for step in result["steps"] if step["doing"] == "suggested"][-1]
    _publish(folder / f"{last['name']}.png", "find-by-example.jpg")


def first() -> None:
    """Set-up and a first detection, on the demo plot."""
    folder, raster = _empty("first"), fetch(WORK.parent / "deepforest") / "OSBS_029.tif"
    play("first_detection", folder, build(folder / "plugin.zip"), own_python=False, raster=raster)
    _publish(folder / "setup.png", "setup.png")
    _publish(folder / "detect.png", "detect-panel.png")


def loop() -> None:
    """On another plot, since nothing may be trained on the demo plot."""
    folder, source = _empty("loop"), fetch(WORK.parent / "deepforest") / f"{_PLOT}.png"
    whole = gdal.Open(str(source))
    width, height = int(whole.RasterXSize * _UNLEARNED_SHARE), whole.RasterYSize
    corners = [_WEST, _NORTH, _WEST + width * _PIXEL, _NORTH - height * _PIXEL]
    raster, labels = folder / "forest.tif", folder / "crowns.csv"
    place = {"srcWin": [0, 0, width, height], "outputBounds": corners, "outputSRS": "EPSG:32612"}
    gdal.Translate(str(raster), whole, bandList=[1, 2, 3], **place)
    rows = ["WKT,class"]
    for box in ElementTree.parse(source.with_suffix(".xml")).iter("bndbox"):
        left, top, right, bottom = (
            _PIXEL * float(box.findtext(n, "")) for n in ("xmin", "ymin", "xmax", "ymax")
        )
        rows.append(f'"LINESTRING ({_WEST + left} {_NORTH - top}, {_WEST + right} {_NORTH - bottom})",tree')
    labels.write_text("\n".join(rows))
    review = {"class_name": "tree", "cells": 5, "cell_m": 27, "steps": 100}
    print(
        json.dumps(play("loop", folder, build(folder / "plugin.zip"), raster=raster, labels=labels, **review))
    )
    for name in ("review.jpg", "fine-tune.png", "check-count.jpg"):
        _publish((folder / name).with_suffix(".png"), name)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    parts = {part.__name__: part for part in (find, first, loop)}
    for name in sys.argv[1:] or parts:
        parts[name]()
