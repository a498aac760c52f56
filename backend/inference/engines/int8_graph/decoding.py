"""The costly step in decoding the anchor-free head's boxes."""

from onnx import NodeProto

from backend.inference.engines.int8_graph.source import Source, attributes
from backend.inference.engines.int8_graph.writer import Writer


def write_expectation(out: Writer, source: Source, total: NodeProto) -> str | None:
    """The mean of each side's distribution, as a product. Weighting and adding up 16 values is slow."""
    if not (steps := source.chain(total, "Mul", "ReduceSum")):
        return None
    shares, places = steps[0].input[0], source.constants.get(steps[0].input[1])
    axes = source.constants.get(total.input[-1])
    if places is None or axes is None or attributes(total).get("keepdims", 1):
        return None
    shape = source.shapes.get(shares, [])
    if axes.tolist() != [len(shape) - 1] or places.shape != tuple(shape[-1:]):
        return None
    return out.add("Squeeze", out.add("MatMul", shares, places[:, None]), axes, output=total.output[0])
