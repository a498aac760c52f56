"""The CPU engine that runs our networks in int8, on onnxruntime.

A model is converted and tried once on each machine, and the outcome is cached, since that takes seconds.
"""

import platform
import time
from enum import IntEnum
from pathlib import Path

import numpy as np
import onnxruntime

from backend.caches import CachedBytes
from backend.errors import RSDetectorError
from backend.geometry.types import PAD_VALUE, Pixels
from backend.inference.engines.base import Engine
from backend.inference.engines.onnx_runtime import OnnxEngine
from backend.modelfile.load import Model
from backend.modelfile.masks import Tiles, WithMasks, table_of
from backend.modelfile.session import cannot_run, folded_graph, open_session

_LOGIT_TOLERANCE = 0.25
_BOX_TOLERANCE = 0.03
_MASK_TOLERANCE = 0.03
"""Mean errors on the trial tile: over twice the most seen in a trained model. The last two are shares."""
_LEAST_GAIN = 1.1
_TIMED_CALLS = 3
_TEXTURE_PX = (2, 5, 13, 37)


class Verdict(IntEnum):
    """How a model in int8 compares with the same model in float32, on this machine."""

    WRONG = 0
    NO_FASTER = 1
    FASTER = 2


class Int8Engine:
    """May be called from several threads at once. Its steps are too short to share, so a call uses one."""

    batch_size = 1
    label = "CPU (onnxruntime, int8)"

    def __init__(self, model: Model, graph: bytes) -> None:
        self._model, self._session = model, open_session(model.path, graph=graph)
        self._input = self._session.get_inputs()[0].name

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        """See `Engine`."""
        try:
            outputs = self._session.run(None, {self._input: tiles})
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise cannot_run(self._model.path, error) from error
        return self._model.arrange(outputs, 1)


def open_int8_engine(model: Model, least: Verdict) -> Int8Engine:
    """The engine for one of our networks.

    Raises:
        RSDetectorError: The model cannot be converted, or its trial on this machine is worse than `least`.
    """
    here = Path(__file__)
    code = (path.read_bytes() for path in (here, *sorted(here.with_name("int8_graph").glob("*.py"))))
    runtime = f"{platform.node()} {onnxruntime.__version__}".encode(errors="replace")
    cache = CachedBytes(model.path.read_bytes(), runtime, *code)
    if not (entry := cache.read()):
        verdict, graph = _convert(model)
        entry = bytes([verdict]) + graph
        cache.write(entry)
    if entry[0] < least:
        fault = "does not give its float32 results" if entry[0] == Verdict.WRONG else "is no faster"
        raise RSDetectorError(f"In int8, {model.path} {fault} on this machine. Use --device cpu.")
    return Int8Engine(model, entry[1:])


def _convert(model: Model) -> tuple[Verdict, bytes]:
    from backend.inference.engines.int8_graph.convert import (
        quantise,  # The onnx package takes a second to import.
    )

    tile, graph = _textured_tile(model), quantise(folded_graph(model.path))
    expected, float_seconds = _try(OnnxEngine(model), tile)
    try:
        output, seconds = _try(Int8Engine(model, graph), tile)
    except RSDetectorError:
        return Verdict.WRONG, b""
    if not _agree(output, expected, len(model.card.classes)):
        return Verdict.WRONG, b""
    return Verdict.FASTER if seconds * _LEAST_GAIN < float_seconds else Verdict.NO_FASTER, graph


def _textured_tile(model: Model) -> Pixels:
    """Blocks of several sizes and colours, which stir a network as imagery does."""
    (width, height), bands = model.card.tile_px, len(model.card.bands)
    random, tile = np.random.default_rng(0), np.full((1, height, width, bands), PAD_VALUE, np.float32)
    for side in _TEXTURE_PX:
        counts = (height // side + 1, width // side + 1)
        blocks = random.normal(0, 18, (*counts, 1)) + random.normal(0, 9, (*counts, bands))
        tile += blocks.repeat(side, 0).repeat(side, 1)[:height, :width]
    return tile.clip(0, 255).astype(np.uint8)


def _try(engine: Engine, tile: Pixels) -> tuple[Tiles, float]:
    """The output, and the processor time of a few more calls, which other programs hardly change."""
    output, start = engine(tile), time.thread_time()
    for _ in range(_TIMED_CALLS):
        engine(tile)
    return output, time.thread_time() - start


def _agree(output: Tiles, expected: Tiles, classes: int) -> bool:
    """Scores are compared as logits, since most are close to 0."""
    (found,), (wanted,) = output, expected
    tables = np.stack([table_of(found), table_of(wanted)])
    scores = tables[:, 4 : 4 + classes].clip(1e-4, 1 - 1e-4)
    logit_errors = np.diff(np.log(scores / (1 - scores)), axis=0)
    box_errors = np.diff(tables[:, :4], axis=0) / tables[1, 2:4].mean(axis=0).clip(1)
    mask_error = 0.0
    if isinstance(found, WithMasks) and isinstance(wanted, WithMasks):
        mask_error = float(np.linalg.norm(found.maps - wanted.maps) / np.linalg.norm(wanted.maps))
    return bool(
        np.abs(logit_errors).mean() <= _LOGIT_TOLERANCE
        and np.abs(box_errors).mean() <= _BOX_TOLERANCE
        and mask_error <= _MASK_TOLERANCE
    )
