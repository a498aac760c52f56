"""An engine on a GPU that hands its work to the CPU if the GPU fails."""

import logging
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from backend.devices import DeviceError, reason_for
from backend.geometry.types import Pixels
from backend.inference.engines.base import Engine
from backend.modelfile.masks import Tiles, WithMasks, table_of
from backend.reporting import Reporter


class FallbackEngine:
    """From the first failure of `gpu` on, every tile goes to the engine that `open_cpu` starts.

    The tiles that failed are run again, so the result is whole.
    """

    def __init__(self, gpu: Engine, open_cpu: Callable[[], Engine]) -> None:
        self._gpu, self._open_cpu = gpu, open_cpu
        self._cpu: Engine | None = None
        self._changing = threading.Lock()
        self.batch_size, self.label = gpu.batch_size, gpu.label
        self.warn: Callable[[str], None] = logging.getLogger(__name__).warning
        """Is told of the failure, once."""

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Tiles:
        """See `Engine`."""
        if self._cpu is not None:
            return _in_batches(self._cpu, tiles, min_score)
        try:
            output = self._gpu(tiles, min_score)
        except (RuntimeError, DeviceError) as error:
            reason = reason_for(error)
        else:
            if not any(map(_has_nan, output)):
                self.batch_size = min(self.batch_size, self._gpu.batch_size)
                return output
            reason = "it gave values that are not numbers"
        with self._changing:
            if self._cpu is None:
                self._cpu = cpu = self._open_cpu()
                self.batch_size, self.label = cpu.batch_size, cpu.label
                self.warn(f"The GPU failed ({reason}), so detection goes on with the CPU. No tile is lost.")
        return _in_batches(self._cpu, tiles, min_score)


def _has_nan(tile: Any) -> bool:
    return bool(np.isnan(table_of(tile)).any() or (isinstance(tile, WithMasks) and np.isnan(tile.maps).any()))


def _in_batches(engine: Engine, tiles: Pixels, min_score: float) -> Tiles:
    size = engine.batch_size
    parts: list[Any] = [
        engine(tiles[start : start + size], min_score) for start in range(0, len(tiles), size)
    ]
    return [tile for part in parts for tile in part]


def report_gpu_failure(engine: Engine, reporter: Reporter) -> None:
    """Have `reporter` warned, and not the log, if this engine leaves its GPU."""
    if isinstance(engine, FallbackEngine):
        engine.warn = reporter.warn
