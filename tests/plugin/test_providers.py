"""Imagery that only QGIS can read: web services on loopback, and formats that the backend lacks."""

import math
import re
import shlex
import threading
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from qgis.core import (
    QgsDataSourceUri,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QBuffer, QRectF
from qgis.PyQt.QtGui import QColor, QImage, QPainter

from rs_detector_plugin.gui.job import Job
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.runtime.feedback import JobFeedback
from tests.plugin.scenes import (
    CONFIDENT,
    add,
    found,
    places,
    polygons,
    review,
    run,
    scene_pixels,
    write_scene,
)
from tests.plugin.servers import serving
from tests.plugin.waiting import wait_until

HALF_WORLD = math.pi * 6378137
X, Y = 1_000_000, 8_400_000
"""At 60 N, where a Web Mercator metre is half a metre of ground."""
AREA = QgsRectangle(X, Y, X + 1100, Y + 60)
# Squares of 8 ground metres. The second lies across the edge between two pieces.
CENTRES = [(X + 100, Y + 30, "red"), (X + 896, Y + 20, "blue"), (X + 1050, Y + 40, "red")]


def picture(west, south, east, north, width=256, height=256):
    image = QImage(width, height, QImage.Format.Format_RGB32)
    image.fill(QColor(40, 40, 40))
    painter = QPainter(image)
    across, down = width / (east - west), height / (north - south)
    for x, y, colour in CENTRES:
        painter.fillRect(
            QRectF((x - 8 - west) * across, (north - y - 8) * down, 16 * across, 16 * down), QColor(colour)
        )
    painter.end()
    buffer = QBuffer()
    image.save(buffer, "PNG")
    return "image/png", bytes(buffer.data())


def tile(path, _=None):
    zoom, column, row = map(int, re.search(r"/(\d+)/(\d+)/(\d+)\.png", path).groups())
    side = 2 * HALF_WORLD / 2**zoom
    west, north = column * side - HALF_WORLD, HALF_WORLD - row * side
    return picture(west, north - side, west + side, north)


def xyz(url, query="", zmax=19):
    source = QgsDataSourceUri()
    for name, value in {"type": "xyz", "url": url + "/{z}/{x}/{y}.png" + query, "zmax": str(zmax)}.items():
        source.setParam(name, value)
    return add(QgsRasterLayer(bytes(source.encodedUri()).decode(), "tiles", "wms"))


def wms_service(path, headers):
    query = {name.upper(): value for name, value in parse_qsl(urlsplit(path).query)}
    if query["REQUEST"] == "GetMap":
        return picture(*map(float, query["BBOX"].split(",")), int(query["WIDTH"]), int(query["HEIGHT"]))
    link = f'<OnlineResource xmlns:xlink="http://www.w3.org/1999/xlink" xlink:href="http://{headers["Host"]}/?"/>'
    return (
        "text/xml",
        f"""<WMS_Capabilities version="1.3.0"><Service><Name>WMS</Name></Service><Capability>
        <Request><GetMap><Format>image/png</Format>
        <DCPType><HTTP><Get>{link}</Get></HTTP></DCPType></GetMap></Request>
        <Layer><Name>ortho</Name><CRS>EPSG:3857</CRS>
        <BoundingBox CRS="EPSG:3857" minx="{X - 9000}" miny="{Y - 9000}" maxx="{X + 9000}" maxy="{Y + 9000}"/>
        </Layer></Capability></WMS_Capabilities>""".encode(),
    )


def wmts_service(path, headers):
    if ".png" in path:
        return tile(path)
    return (
        "text/xml",
        f"""<Capabilities xmlns="http://www.opengis.net/wmts/1.0"
        xmlns:ows="http://www.opengis.net/ows/1.1" version="1.0.0"><Contents>
        <Layer><ows:Identifier>ortho</ows:Identifier><Format>image/png</Format>
        <Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style>
        <TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
        <ResourceURL format="image/png" resourceType="tile"
         template="http://{headers["Host"]}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}.png"/></Layer>
        <TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
        <TileMatrix><ows:Identifier>17</ows:Identifier>
        <ScaleDenominator>{2 * HALF_WORLD / 2**17 / 256 / 0.00028}</ScaleDenominator>
        <TopLeftCorner>{-HALF_WORLD} {HALF_WORLD}</TopLeftCorner>
        <TileWidth>256</TileWidth><TileHeight>256</TileHeight>
        <MatrixWidth>{2**17}</MatrixWidth><MatrixHeight>{2**17}</MatrixHeight></TileMatrix>
        </TileMatrixSet></Contents></Capabilities>""".encode(),
    )


def wms(url):
    return add(
        QgsRasterLayer(f"crs=EPSG:3857&format=image/png&layers=ortho&styles=&url={url}/", "ortho", "wms")
    )


def wmts(url):
    source = "crs=EPSG:3857&format=image/png&layers=ortho&styles=default&tileMatrixSet=web"
    return add(QgsRasterLayer(f"{source}&url={url}/WMTSCapabilities.xml", "ortho", "wms"))


def over_area(layer, model, tmp_path):
    extent = QgsReferencedRectangle(AREA, layer.crs())
    return {
        "IMAGE": layer,
        "MODEL": model,
        "EXTENT": extent,
        "MIN_SCORE": 0.6,
        "OUTPUT": str(tmp_path / "out.gpkg"),
    }


def test_pieces_of_a_web_layer_are_fetched_side_by_side(model, tmp_path):
    both = threading.Barrier(2)

    def answer(path, headers):
        if "GetMap" in path:
            both.wait(60)
        return wms_service(path, headers)

    with serving(answer) as url:
        assert run("detect", **over_area(wms(url), model, tmp_path))["COUNT"] == len(CENTRES)


@pytest.mark.parametrize(("service", "connect"), [(tile, xyz), (wms_service, wms), (wmts_service, wmts)])
def test_a_web_layer_is_read_in_pieces_at_the_models_resolution(service, connect, model, tmp_path):
    asked, feedback = [], JobFeedback()
    with serving(lambda path, headers: asked.append(path) or service(path, headers)) as url:
        outputs = run("detect", feedback, **over_area(connect(url), model, tmp_path))

    rows = sorted(
        QgsVectorLayer(outputs["OUTPUT"]).getFeatures(),
        key=lambda row: row.geometry().boundingBox().xMinimum(),
    )
    assert [row["class"] for row in rows] == [colour for _, _, colour in CENTRES]
    for row, (x, y, _) in zip(rows, CENTRES, strict=True):
        assert row.geometry().centroid().asPoint().distance(x, y) < 2
        assert row["length_m"] == pytest.approx(8, abs=1)
    assert not feedback.warnings
    assert len(asked) < 40
    assert all(int(side) <= 1024 for path in asked for side in re.findall(r"(?:WIDTH|HEIGHT)=(\d+)", path))


def test_the_whole_world_is_refused_and_an_estimate_downloads_nothing(model, tmp_path):
    asked = []
    with serving(lambda path, _: asked.append(path)) as url:
        parameters = over_area(xyz(url), model, tmp_path)
        with pytest.raises(QgsProcessingException, match=r"too large.*km²"):
            run("detect", **{**parameters, "EXTENT": None})
        assert run("detect", **parameters, DRY_RUN=True)["SECONDS"] > 0
    assert not asked


def test_the_label_check_reads_a_web_layers_pixels(model):
    labels = polygons(
        [(name, QgsRectangle(x - 8, y - 8, x + 8, y + 8)) for x, y, name in CENTRES], "EPSG:3857"
    )
    feedback, events = JobFeedback(), []
    feedback.received.connect(events.append)
    with serving(tile) as url:
        run("train", feedback, IMAGE=xyz(url), LABELS=labels, RESOLUTION=0.5, CHECK=True)
    (check,) = (event for event in events if event["event"] == "labels")
    assert ([entry["count"] for entry in check["classes"]], check["dropped"]) == ([1, 2], [])


def test_a_review_of_a_web_layer_can_be_pooled(tmp_path):
    boxes = [(name, QgsRectangle(x - 8, y - 8, x + 8, y + 8)) for x, y, name in CENTRES]
    cell, feedback = QgsRectangle(boxes[0][1]), JobFeedback()
    for _, rectangle in boxes:
        cell.combineExtentWith(rectangle)
    with serving(tile) as url:
        review(tmp_path / "web.gpkg", xyz(url), added=boxes, checked=cell.buffered(10))
        run("train", feedback, REVIEWS=[f"{tmp_path}/web.gpkg|layername=review"], RESOLUTION=0.5, CHECK=True)
    assert ": 3 boxes on 1 image" in "".join(feedback.log)
    assert "No label was dropped" in "".join(feedback.log)


def test_missing_and_coarse_tiles_are_reported(model, tmp_path):
    with serving(lambda *_: None) as url, pytest.raises(QgsProcessingException, match="gave no imagery here"):
        run("detect", **over_area(xyz(url), model, tmp_path))
    assert not (tmp_path / "out.gpkg").exists()

    feedback = JobFeedback()
    with serving(lambda path, _: tile(path) if int(path.split("/")[2]) % 2 else None) as url:
        run("detect", feedback, **over_area(xyz(url, zmax=15), model, tmp_path))
    assert re.search(r"finest tiles.*2\.39 m.*\n.*no imagery for \d", "\n".join(feedback.warnings))


def test_cancel_does_not_wait_for_a_server_that_hangs(model, tmp_path):
    asked, released, ended = threading.Event(), threading.Event(), []
    with serving(lambda *_: asked.set() or (released.wait() and None)) as url:
        job = Job()
        job.ended.connect(lambda: ended.append(True))
        job.run_algorithm("detect", over_area(xyz(url), model, tmp_path))
        try:
            wait_until(asked.is_set)
            job.cancel()
            wait_until(lambda: ended, limit_s=50)  # Less than QGIS's own network time-out.
        finally:
            released.set()
    assert not (tmp_path / "out.gpkg").exists()


def test_a_copied_command_holds_the_pixels_and_not_the_key(model, tmp_path):
    feedback = JobFeedback()
    with serving(lambda path, _: tile(path) if path.endswith("key=s3cret") else None) as url:
        parameters = over_area(xyz(url, "?key=s3cret"), model, tmp_path)
        line = run("detect", feedback, **parameters, COMMAND_FOLDER=str(tmp_path))["COMMAND"]

    exported = Path(shlex.split(line)[2])
    assert QgsRasterLayer(str(exported)).extent().contains(AREA)
    assert "s3cret" not in line + "".join(feedback.log)
    assert not any(b"s3cret" in path.read_bytes() for path in exported.parent.iterdir())


@pytest.mark.parametrize("name", ["scene.pix", "/vsimem/scene.tif"])
def test_a_format_that_only_qgis_reads_goes_through_its_provider(name, model, tmp_path):
    image = write_scene(tmp_path / name, driver="PCIDSK" if name.endswith("pix") else "GTiff")
    assert Image(image).source() is None

    assert found(
        run("detect", IMAGE=image, MODEL=model, OUTPUT=str(tmp_path / "a.gpkg"))["OUTPUT"]
    ) == places(CONFIDENT)


def test_pieces_keep_sixteen_bits_and_nodata(model, tmp_path):
    pixels = scene_pixels().astype(np.uint16) * 16
    pixels[:, 100:] = 65535
    image = write_scene("/vsimem/deep.tif", pixels, nodata=65535)
    line = run("detect", IMAGE=image, MODEL=model, OUTPUT="TEMPORARY_OUTPUT", COMMAND_FOLDER=str(tmp_path))[
        "COMMAND"
    ]

    exported = QgsRasterLayer(shlex.split(line)[2])
    assert exported.extent() == image.extent()
    assert exported.dataProvider().sourceNoDataValue(3) == 65535
    for band in (1, 3):
        assert (
            bytes(exported.dataProvider().block(band, image.extent(), 200, 200).data())
            == pixels[band - 1].tobytes()
        )
