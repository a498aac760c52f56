"""Killing the real QGIS desktop during a review."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from rs_detector_plugin.layers.vectors import bounds_of
from tests.plugin.desktop import play
from tests.plugin.scenes import box, rows, write_scene
from tests.plugin.waiting import wait_until

PLACES = [(30 + 90 * (n % 3), 40 + 100 * (n // 3)) for n in range(6)]
HUTS = [box(*place, 30, 30) for place in PLACES]


def has_ended(process):
    """An orphan stays listed, with no command line, until something reaps it."""
    with suppress(OSError):
        return not Path(f"/proc/{process}/cmdline").read_bytes()
    return True


def on_the_huts(features, field):
    return sorted(
        (n, row[field])
        for row in features
        for n, hut in enumerate(HUTS)
        if hut.contains(row.geometry().boundingBox().center())
    )


@pytest.mark.slow
def test_killing_qgis_loses_no_edit_and_the_next_qgis_goes_on(plugin_zip, tmp_path):
    pixels = np.random.default_rng(0).integers(20, 70, (3, 220, 270), np.uint8)
    for column, row in PLACES:
        pixels[:, row : row + 30, column : column + 30] = np.reshape([230, 120, 90], (3, 1, 1))
    raster, last_words = write_scene(tmp_path / "huts.tif", pixels).source(), tmp_path / "last_words.json"
    given = {"raster": raster, "objects": [bounds_of(hut) for hut in HUTS]}

    with pytest.raises(AssertionError, match=r"^QGIS ended with (-9|137)\."):
        play("killed", tmp_path / "first", plugin_zip, last_words=last_words, **given)
    left = json.loads(last_words.read_text())
    assert left["backend"]
    wait_until(lambda: has_ended(left["backend"]))

    # Nothing else opens the file first, so it is the plugin that meets whatever the kill left behind.
    result = play("killed", tmp_path / "second", plugin_zip, **given)
    assert result == {"resumed": [4, 1], "after_an_edit": [5, 1], "warnings": []}
    decisions = list(enumerate(["added", "added", "accepted", "rejected", "added", "added"]))
    assert on_the_huts(rows(left["path"], "review"), "decision") == decisions
    assert on_the_huts(rows(left["path"], "detections"), "status") == decisions[:3] + decisions[4:]
