"""The speed of an engine with nothing around it."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from backend.inference.detector import Detector

_TIMED_CALLS = 24


def engine_speed(detector: Detector) -> float:
    """Megapixels a second, with every lane busy."""
    width, height = detector.card.tile_px
    batch = np.zeros((detector.engine.batch_size, height, width, len(detector.card.bands)), np.uint8)
    with ThreadPoolExecutor(detector.lanes) as pool:
        list(pool.map(detector.engine, [batch] * detector.lanes))
        start = time.perf_counter()
        tiles = sum(map(len, pool.map(detector.engine, [batch] * _TIMED_CALLS)))
    return tiles * width * height / 1e6 / (time.perf_counter() - start)
