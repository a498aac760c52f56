"""A result file as the input of another command: as labels, as an area or as detections to score."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from backend.files import can_change
from backend.geo.surface import Surface
from backend.results.geopackage import open_geopackage
from backend.results.imagery import describe_imagery
from backend.results.layers import has_review_layer
from backend.results.record import CANDIDATES, CHECKED, DETECTIONS, REVIEW, Record
from backend.results.result_file import check_imagery, open_result
from backend.results.upgrade import is_result, read_record

_LAYER_MARK = "|layername="


def _look(spec: str) -> tuple[Path, str, set[str], Record | None]:
    """The file and layer that `spec` names and, for a result, its layers with rows and its record."""
    name, _, layer = spec.partition(_LAYER_MARK)
    path = Path(name)
    if path.suffix.lower() == ".gpkg" and path.is_file():
        with open_geopackage(path) as package:
            if not is_result(package):
                return path, layer, set(), None
            layers = [CANDIDATES, *((REVIEW, CHECKED) if has_review_layer(package) else ())]
            filled = {name for name in layers if package.has_layer(name) and package.table(name).count()}
            return path, layer.lower(), {DETECTIONS, *filled}, read_record(package)
    return path, layer, set(), None


def result_layer(spec: str, default: str = DETECTIONS) -> str:
    """`FILE` or `FILE|layername=NAME` as GDAL should read it. Any other file's `spec` comes back as it is.

    A result's pending review is applied first, to a temporary copy if the file is read-only. With no layer
    named it means `default` or, where that holds no rows, `detections`.
    """
    path, layer, filled, record = _look(spec)
    if not filled:
        return spec
    if record is not None or filled & {REVIEW, CHECKED}:
        if not can_change(path):
            folder = tempfile.mkdtemp()
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            path = Path(shutil.copyfile(path, Path(folder, path.name)))
        with open_result(path):
            pass
    return f"{path}{_LAYER_MARK}{layer or (default if default in filled else DETECTIONS)}"


def sibling_layer(spec: str, layer: str) -> str | None:
    """The spec of `checked`, `review` or `candidates` in the result at `spec`, if that layer has rows."""
    path, _, filled, _ = _look(spec)
    return f"{path}{_LAYER_MARK}{layer}" if layer in filled else None


def result_record(spec: str) -> Record | None:
    """The record of the result that `spec` names one of our layers in. None for format 1 and other files."""
    _, layer, _, record = _look(spec)
    return record if layer in ("", DETECTIONS, CANDIDATES, REVIEW, CHECKED) else None


def check_labels_fit(spec: str, surfaces: Sequence[Surface]) -> None:
    """Refuse labels from a result file that was made on other imagery than `surfaces`."""
    record = result_record(spec)
    if record is not None:
        path = Path(spec.partition(_LAYER_MARK)[0])
        imagery = describe_imagery([raster for surface in surfaces for raster in surface.rasters], path)
        remedy = (
            "Choose that image. If the labels also hold for this one, export them to a file of their own."
        )
        check_imagery(path, record, imagery, remedy)
