"""Convolutions as matrix products on channels-last maps.

onnxruntime's own integer convolutions need a calibrated range for their output.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import NodeProto, helper

from backend.inference.engines.int8_graph.source import Source, Values, attributes
from backend.inference.engines.int8_graph.writer import TILE, Writer

_MIN_CHANNELS = 16
"""A layer on an image's few bands is no faster in integers, however large its window."""
_MIN_DEPTH = 256
"""A lone product that sums fewer terms gains too little in integers for the error that it adds."""
_MID_GREY = 128


def _pointwise(out: Writer, source: Source, conv: NodeProto, weights: Values, bias: Values) -> str:
    pixels = out.pixels(conv.input[0])
    if len(weights) >= _MIN_DEPTH and not source.is_output_layer(conv):
        return out.product(pixels, weights, bias)
    rows = out.add("Gemm", out.reshape(pixels, -1, len(weights)), weights, bias)
    return out.reshape(rows, 1, *source.shapes[conv.output[0]][2:], -1)


def write_pointwise(out: Writer, source: Source, conv: NodeProto) -> str | None:
    """A 1 x 1 convolution. A shallow one, or an output layer, stays in float32."""
    return _pointwise(out, source, conv, *source.matrix(conv)) if source.is_pointwise(conv) else None


def write_pixel_shuffle(out: Writer, source: Source, shuffle: NodeProto) -> str | None:
    """A 1 x 1 convolution and a pixel shuffle. With the filters reordered, the shuffle moves whole pixels."""
    conv, given = source.maker(shuffle.input[0]), attributes(shuffle)
    if given.get("mode") != b"CRD" or not source.is_pointwise(conv):
        return None
    (_, channels, height, width), side = source.shapes[conv.output[0]], given["blocksize"]
    weights, bias = source.matrix(conv)
    order = np.arange(channels).reshape(-1, side**2).T.ravel()
    blocks = out.reshape(
        _pointwise(out, source, conv, weights[:, order], bias[order]), height, width, side, -1
    )
    return out.reshape(out.add("Transpose", blocks, perm=[0, 2, 1, 3]), 1, height * side, width * side, -1)


def _windows(conv: NodeProto, size: Sequence[int], kernel: Sequence[int]) -> NDArray[np.int32]:
    """The numbers of the pixels in each window, (height, width, *kernel). Padding is one past the last."""
    given = attributes(conv)
    (down, across), (gap_y, gap_x) = given.get("strides", (1, 1)), given.get("dilations", (1, 1))
    numbers = np.arange(size[0] * size[1], dtype=np.int32).reshape(size)
    padded = np.pad(numbers, np.reshape(given.get("pads", [0] * 4), (2, 2)).T, constant_values=numbers.size)
    reach = ((kernel[0] - 1) * gap_y + 1, (kernel[1] - 1) * gap_x + 1)
    return sliding_window_view(padded, reach)[::down, ::across, ::gap_y, ::gap_x]


def write_windowed(out: Writer, source: Source, conv: NodeProto) -> str | None:
    """Any other inner convolution. Its input is quantised first, so that its windows are copied as bytes."""
    if not source.is_plain_conv(conv) or source.is_output_layer(conv):
        return None
    _, channels, *size = source.shapes[conv.input[0]]
    if channels < _MIN_CHANNELS:
        return None
    windows = _windows(conv, size, source.kernel(conv))
    integers, scale, zero = quantised = out.name(), out.name(), out.name()
    out.nodes.append(helper.make_node("DynamicQuantizeLinear", [out.pixels(conv.input[0])], quantised))
    padded = out.add("Pad", out.reshape(integers, -1, channels), np.array([0, 0, 1, 0], np.int64), zero)
    rows = out.reshape(out.add("Gather", padded, windows.ravel()), 1, *windows.shape[:2], -1)
    return out.byte_product(rows, scale, zero, *source.matrix(conv))


def write_stem(out: Writer, source: Source, conv: NodeProto) -> str | None:
    """ConvNeXt's normalisation and first layer, whose windows do not overlap, on the tile's own bytes."""
    steps = source.chain(conv, "Sub", "Mul", "Conv")
    if not steps or steps[0].input[0] != source.images or not source.is_plain_conv(conv):
        return None
    (_, bands, *size), kernel = source.shapes[source.images], source.kernel(conv)
    windows = _windows(conv, size, kernel)
    if not np.array_equal(windows.transpose(0, 2, 1, 3).ravel(), np.arange(size[0] * size[1])):
        return None
    mean, gain = (source.constants[step.input[1]].reshape(-1, 1, 1) for step in steps[:2])
    weights, bias = source.matrix(conv)
    # The fast way to cut a tile into windows leaves their values in the order column, band, row.
    columns = out.add("Transpose", out.reshape(TILE, len(windows), kernel[0], -1), perm=[0, 2, 1])
    weights = weights.reshape(*kernel, bands, -1).transpose(1, 2, 0, 3) * gain
    return out.byte_product(
        out.reshape(columns, 1, *windows.shape[:2], -1),
        np.array(1 / 255, np.float32),
        np.array(_MID_GREY, np.uint8),
        weights.reshape(-1, len(bias)),
        bias + (weights * (_MID_GREY / 255 - mean)).sum(axis=(0, 1, 2)),
        keep_sums=True,
    )
