"""Rewriting a network's ONNX graph to run in int8. `convert` applies the rules of the other modules."""
