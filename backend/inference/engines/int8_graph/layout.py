"""The light operations between products, on channels-last maps, so that few maps need transposing."""

import numpy as np
from onnx import NodeProto

from backend.inference.engines.int8_graph.source import Source, attributes
from backend.inference.engines.int8_graph.writer import Writer


def write_upsampling(out: Writer, source: Source, resize: NodeProto) -> str | None:
    """Nearest upsampling by whole factors, as a look-up of pixels."""
    given = attributes(resize)
    modes = [given.get(name) for name in ("mode", "coordinate_transformation_mode", "nearest_mode")]
    if (
        modes != [b"nearest", b"asymmetric", b"floor"]
        or not source.is_map(resize.input[0])
        or not source.is_map(resize.output[0])
    ):
        return None
    (_, channels, height, width), (*_, rows, columns) = (
        source.shapes[n[0]] for n in (resize.input, resize.output)
    )
    if rows % height or columns % width:
        return None
    numbers = np.arange(height * width, dtype=np.int32).reshape(1, height, width)
    numbers = numbers.repeat(rows // height, 1).repeat(columns // width, 2)
    return out.add("Gather", out.reshape(out.pixels(resize.input[0]), -1, channels), numbers)


def write_flattening(out: Writer, source: Source, reshape: NodeProto) -> str | None:
    """A map's cells in one row, written with transposes that onnxruntime can cancel."""
    if not source.is_map(reshape.input[0]):
        return None
    _, channels, height, width = source.shapes[reshape.input[0]]
    if source.shapes.get(reshape.output[0]) != [1, channels, height * width]:
        return None
    cells = out.reshape(out.pixels(reshape.input[0]), 1, -1, channels)
    return out.add("Transpose", cells, perm=[0, 2, 1], output=reshape.output[0])
