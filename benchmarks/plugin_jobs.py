"""The Processing and panel columns of `benchmarks.jobs`. It starts QGIS, where `plugin_runs` times them."""

import io
import json
import math
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import rasterio
from PIL import Image

from benchmarks.harness import ROOT
from benchmarks.jobs.cases import Case
from benchmarks.jobs.server import serving

_TILE_PX, _ZOOM = 256, 20
_EARTH_RADIUS_M = 6_378_137


def _as_web_layer(case: Case, servers: ExitStack) -> Case:
    """Serve the case's raster as XYZ tiles, at the latitude where their pixels have its size."""
    with rasterio.open(case.arguments[0]) as dataset:
        picture, pixel_m = Image.fromarray(dataset.read().transpose(1, 2, 0)), dataset.res[0]
    side = 2 * math.pi * _EARTH_RADIUS_M / 2**_ZOOM
    # The scale of Web Mercator is the hyperbolic cosine of the distance from the equator.
    above = round(math.acosh(side / _TILE_PX / pixel_m) * _EARTH_RADIUS_M / side)
    middle, (columns, rows) = 2 ** (_ZOOM - 1), (px // _TILE_PX for px in picture.size)
    tiles = {}
    for column in range(columns):
        for row in range(rows):
            x, y, tile = column * _TILE_PX, row * _TILE_PX, io.BytesIO()
            picture.crop((x, y, x + _TILE_PX, y + _TILE_PX)).save(tile, "JPEG", quality=85)
            tiles[f"/{_ZOOM}/{middle + column}/{middle - above + row}.jpg"] = tile.getvalue()
    url = servers.enter_context(serving(tiles.get)).url
    extent = [side, (above - rows + 1) * side, (columns - 1) * side, (above - 1) * side]
    source = f"type=xyz&zmax={_ZOOM}&url={url}/%7Bz%7D/%7Bx%7D/%7By%7D.jpg"
    return replace(case, arguments=(source,), options=case.options | {"extent": extent})


def time_cases(cases: Sequence[Case], interface: str, folder: Path) -> dict[str, float]:
    """Seconds by each case's name, for "processing" or "panels". A job that has no panel is left out."""
    order, answer = folder / "cases.json", folder / "seconds.json"
    with ExitStack() as servers:
        cases = [_as_web_layer(case, servers) if case.key == "xyz" else case for case in cases]
        order.write_text(json.dumps({case.name: asdict(case) for case in cases}, default=str))
        command = [
            ROOT / "scripts" / "with_qgis.sh",
            "-m",
            "benchmarks.plugin_runs",
            interface,
            order,
            answer,
        ]
        subprocess.run(list(map(str, command)), check=True)
    return json.loads(answer.read_text())
