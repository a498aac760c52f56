"""The engine on onnxruntime, which runs any model: in float32 on the CPU, or on a GPU through a provider."""

import threading
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import onnxruntime

from backend.devices import DeviceError
from backend.errors import RSDetectorError
from backend.geometry.types import Pixels
from backend.inference.engines.base import Engine
from backend.modelfile.layouts import Layout, Output
from backend.modelfile.load import Model
from backend.modelfile.masks import Tiles, WithMasks, table_of
from backend.modelfile.session import (
    CPU_PROVIDER,
    brief,
    cannot_run,
    image_inputs,
    make_feed,
    open_session,
    trial_tile,
)

GPU_PROVIDERS = {
    "CUDAExecutionProvider": "CUDA",
    "DmlExecutionProvider": "DirectML",
    "CoreMLExecutionProvider": "Core ML",
}
_SCORE_TOLERANCE = 0.02
_BOX_TOLERANCE_PX = 1.0
_MASK_TOLERANCE = 0.02
_TIMED_CALLS = 3


class OnnxEngine:
    """May be called from several threads at once. Each call also uses `threads` - 1 shared threads."""

    def __init__(self, model: Model, threads: int = 1, provider: str = CPU_PROVIDER) -> None:
        self._model = model
        self._on_gpu = provider != CPU_PROVIDER
        self._session = open_session(model.path, threads, provider=provider)
        if provider not in self._session.get_providers():
            raise RSDetectorError("its libraries or its driver could not be loaded")
        (image,) = image_inputs(self._session)
        fixed = image.shape[0] if len(image.shape) == 4 else 1
        self.batch_size = fixed if isinstance(fixed, int) and fixed > 0 else 1
        self.label = f"GPU (onnxruntime, {GPU_PROVIDERS[provider]})" if self._on_gpu else "CPU (onnxruntime)"
        # DirectML allows one call at a time, and the other providers gain nothing from more.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self._on_gpu else nullcontext()

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        """See `Engine`."""
        feed = make_feed(self._session, tiles, self.batch_size, self._model.standardisation)
        try:
            with self._turn:
                outputs = self._session.run(None, feed)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            if not self._on_gpu:
                raise cannot_run(self._model.path, error) from error
            raise DeviceError(
                f"The {self.label} failed ({brief(error)}). Run again with --device cpu.", brief(error)
            ) from error
        return self._model.arrange(outputs, self.batch_size)[: len(tiles)]


def installed_gpu_providers() -> list[str]:
    """Those of `GPU_PROVIDERS` that this build of onnxruntime has. The machine may lack their hardware."""
    return [name for name in GPU_PROVIDERS if name in onnxruntime.get_available_providers()]


def open_gpu_engine(model: Model, provider: str, reference: Engine, needs_proof: bool) -> OnnxEngine:
    """The engine on `provider`, once its output for a trial tile agrees with that of `reference`.

    With `needs_proof`, a model that lists nothing on the trial tile does not count as agreeing.

    Raises:
        RSDetectorError: With the reason alone, for the caller to put in a sentence.
    """
    tile = _trial_tile(model)
    try:
        engine = OnnxEngine(model, provider=provider)
        output = engine(tile)[0]
    except RSDetectorError as error:
        raise RSDetectorError(brief(error.__cause__ or error)) from error
    expected = reference(tile)[0]
    agrees = _agree(table_of(output), table_of(expected), model.layout) and _masks_agree(output, expected)
    if not agrees or (needs_proof and not table_of(expected).any()):
        raise RSDetectorError("its result on a trial tile differs from the CPU's")
    return engine


def seconds_per_call(engine: Engine, model: Model) -> float:
    """The shortest of a few calls with one tile, since the first also sets the engine up."""
    tile, times = _trial_tile(model), []
    for _ in range(_TIMED_CALLS):
        start = time.perf_counter()
        engine(tile)
        times.append(time.perf_counter() - start)
    return min(times)


def _trial_tile(model: Model) -> Pixels:
    return trial_tile(*model.card.tile_px, len(model.card.bands))


def _masks_agree(output: Output | WithMasks, expected: Output | WithMasks) -> bool:
    if not isinstance(output, WithMasks) or not isinstance(expected, WithMasks):
        return True
    return bool(
        np.linalg.norm(output.maps - expected.maps) <= _MASK_TOLERANCE * np.linalg.norm(expected.maps)
    )


def _agree(output: Output, expected: Output, layout: Layout) -> bool:
    if output.shape != expected.shape or not np.isfinite(output).all():
        return False
    found, wanted = layout.rows(output), layout.rows(expected)
    tolerance = np.full(wanted.shape[1], _SCORE_TOLERANCE)
    tolerance[:4] = _BOX_TOLERANCE_PX
    if not layout.has_class_column:
        return bool(np.isclose(found, wanted, rtol=0.01, atol=tolerance).all())
    # Rows are ranked by score, so near ties change places. Those clear of the lowest score must be in both.
    ranked = np.allclose(np.sort(found[:, 4]), np.sort(wanted[:, 4]), atol=_SCORE_TOLERANCE)
    clear = wanted[wanted[:, 4] > wanted[:, 4].min(initial=1) + _SCORE_TOLERANCE]
    return ranked and all((np.abs(found - row) <= tolerance).all(axis=1).any() for row in clear)
