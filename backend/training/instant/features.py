"""The frozen features: the backbone's maps on each level of an image pyramid, and each cell's descriptor.

A cell is 8 x 8 pixels of its level, and each level is half the size of the one before. A descriptor joins the
means of the backbone's maps over windows of several sizes, so it tells a centre from its surroundings.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto

from backend.geometry.types import Floats, Ints, Pixels
from backend.training.instant.backbone import add_backbone
from backend.training.instant.graph import Graph

CELL_PX = 8
_CHANNELS = (40, 80, 160)
"""Of the three maps of a level. The last has half the resolution of the others."""
_WINDOWS = ((0, 3), (1, 1), (1, 3), (1, 7), (2, 1), (2, 3))
"""The parts of a descriptor: a map, and the side of the window that it is averaged over."""
DESCRIPTOR_SIZE = sum(_CHANNELS[index] for index, _ in _WINDOWS)

Maps = Sequence[NDArray[np.float16]]
"""The three maps of one level, each (1, C, h, w)."""
Descriptors = NDArray[np.float32]
"""(N, DESCRIPTOR_SIZE)."""


def add_pyramid(graph: Graph, images: str, bands: int, levels: int) -> list[list[str]]:
    """From images (1, bands, H, W) of 0 to 1 to the maps of each level."""
    pyramid = []
    for level in range(levels):
        images = _halved(graph, images) if level else images
        fine, middle, coarse = add_backbone(graph, images, bands)
        pyramid.append([_halved(graph, fine), middle, coarse])
    return pyramid


def add_map_inputs(graph: Graph, levels: int) -> list[list[str]]:
    """Declare stored maps as the graph's inputs. `feed` supplies them."""
    return [
        [
            graph.input(f"map_{level}_{index}", (1, channels, None, None), TensorProto.FLOAT16)
            for index, channels in enumerate(_CHANNELS)
        ]
        for level in range(levels)
    ]


def feed(pyramid: Sequence[Maps]) -> dict[str, NDArray[Any]]:
    """The values of the inputs that `add_map_inputs` declares."""
    return {f"map_{level}_{index}": m for level, maps in enumerate(pyramid) for index, m in enumerate(maps)}


def add_projection(graph: Graph, maps: Sequence[str], weights: NDArray[Any]) -> str:
    """(1, K, h, w): every cell's descriptor times `weights` (DESCRIPTOR_SIZE, K).

    Averaging is linear, so it comes after the product, where there are few channels.
    """
    blocks = np.split(weights, np.cumsum([_CHANNELS[index] for index, _ in _WINDOWS])[:-1])
    parts = [
        _averaged(graph, graph.add("Conv", maps[index], block.T[:, :, None, None]), index, side)
        for (index, side), block in zip(_WINDOWS, blocks, strict=True)
    ]
    return graph.add("Sum", *parts)


def extract(pixels: Pixels, levels: int = 1) -> list[Maps]:
    """The maps of each level for pixels (H, W, bands), whose sides the coarsest map's cells divide."""
    images = np.divide(pixels.transpose(2, 0, 1)[None], np.float32(255), order="C")
    session, pyramid = _extractor(pixels.shape[2]), list[Maps]()
    for level in range(levels):
        if level:
            images = images[:, :, ::2] + images[:, :, 1::2]
            images = (images[..., ::2] + images[..., 1::2]) / 4
        # The outputs lie in the session's buffers, which must not fill up with the maps that callers keep.
        pyramid.append([one.copy() for one in session.run(None, {"images": images})])
    return pyramid


def free_buffers() -> None:
    """Free the working memory that `extract` keeps between calls."""
    _extractor.cache_clear()


def describe(maps: Maps, cells: Ints) -> Descriptors:
    """The descriptors of some cells of one level, which are numbered row by row."""
    (descriptors,) = _describer().run(None, feed([maps]) | {"cells": cells})
    return np.asarray(descriptors)


def cell_centres(width: int, height: int, level: int = 0) -> Floats:
    """(N, 2): the centres of a level's cells, row by row, in the pixels of an image of this size."""
    step = CELL_PX << level
    return (np.mgrid[: height // step, : width // step][::-1].reshape(2, -1).T + 0.5) * step


def _halved(graph: Graph, x: str) -> str:
    return graph.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])


def _averaged(graph: Graph, x: str, index: int, side: int) -> str:
    if side > 1:
        x = graph.add("AveragePool", x, kernel_shape=[side, side], pads=[side // 2] * 4)
    is_coarse = index == len(_CHANNELS) - 1
    return graph.add("Resize", x, "", [1.0, 1.0, 2.0, 2.0], mode="linear") if is_coarse else x


@lru_cache(maxsize=1)
def _extractor(bands: int) -> onnxruntime.InferenceSession:
    """For one level at a time, so that tiles and sheets of copies share one set of buffers."""
    graph = Graph()
    (maps,) = add_pyramid(graph, graph.input("images", (1, bands, None, None)), bands, 1)
    for n, value in enumerate(maps):
        graph.output(f"map_{n}", value, kind=TensorProto.FLOAT16)
    # Allocating its large buffers afresh, between cached maps, fragments the heap by hundreds of megabytes.
    return graph.session(keeps_buffers=True)


@cache
def _describer() -> onnxruntime.InferenceSession:
    graph = Graph()
    (maps,), cells = add_map_inputs(graph, 1), graph.input("cells", (None,), TensorProto.INT64)
    flat = (graph.add("Flatten", _averaged(graph, maps[i], i, side), axis=2) for i, side in _WINDOWS)
    parts = [graph.add("Gather", part, cells, axis=1) for part in flat]
    graph.output("descriptors", graph.add("Transpose", graph.add("Concat", *parts, axis=0)))
    return graph.session()
