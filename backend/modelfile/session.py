"""Loading an ONNX file into onnxruntime."""

from pathlib import Path

import onnxruntime

from backend.errors import RSDetectorError

INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16"}


def open_session(path: Path, threads: int = 1, optimise: bool = True) -> onnxruntime.InferenceSession:
    """A CPU session. Optimising folds fp16 weights to fp32, and batch norm into the convolutions."""
    onnxruntime.disable_telemetry_events()  # for a caller that imported onnxruntime before us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise cannot_run(path, error) from error


def cannot_run(path: Path, error: Exception) -> RSDetectorError:
    reason = " ".join(str(error).split())[:300].rstrip(".")
    return RSDetectorError(
        f"{path} is not an ONNX model that this version can run, or is damaged ({reason}). "
        "Get a fresh copy, export it again, or upgrade RS Detector."
    )
