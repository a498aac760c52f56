"""A review goes over to other imagery only when the user asks for that."""

import numpy as np
import pyogrio
import pytest

from backend.errors import RSDetectorError
from tests.backend.detections import BOXES, detect_layer, scene
from tests.backend.rasters import backdrop, paint, write_raster


def test_keep_review_applies_the_decisions_to_other_imagery(tmp_path, squares_model):
    first = detect_layer(write_raster(tmp_path / "a.tif", scene()), squares_model, tmp_path)
    fields = [np.array([value], object) for value in ("square", "rejected")]
    pyogrio.raw.write(
        tmp_path / "out.gpkg",
        np.array([first.shapes[0].wkb], object),
        fields,
        ["class", "decision"],
        layer="review",
        geometry_type="Polygon",
        crs=first.crs,
        append=True,
    )
    later = write_raster(tmp_path / "b.tif", paint(backdrop(300, 200, seed=1), BOXES))
    with pytest.raises(RSDetectorError, match="other imagery"):
        detect_layer(later, squares_model, tmp_path)
    assert len(detect_layer(later, squares_model, tmp_path, keep_review=True)) == len(BOXES) - 1
