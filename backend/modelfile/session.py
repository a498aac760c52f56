"""Loading an ONNX file into onnxruntime, and running tiles through it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from backend.errors import RSDetectorError
from backend.files import write_failure
from backend.geometry.types import PAD_VALUE, Pixels
from backend.heap import release_freed_memory

CPU_PROVIDER = "CPUExecutionProvider"
INPUT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16"}
SIZE_INPUT = "orig_target_sizes"
"""The second input of RT-DETR as its authors export it: the width and height that it scales its boxes to."""

Standardisation = tuple[tuple[float, ...], tuple[float, ...]]
"""A mean to subtract and a deviation to divide by, for each band, after scaling to 0..1."""


def session_options(threads: int) -> onnxruntime.SessionOptions:
    """For a session that logs nothing, sends nothing, and leaves the cores free while it waits."""
    onnxruntime.disable_telemetry_events()  # for a caller that imported onnxruntime before us
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_session(
    path: Path,
    threads: int = 1,
    optimise: bool = True,
    provider: str = CPU_PROVIDER,
    graph: bytes | None = None,
) -> onnxruntime.InferenceSession:
    """Load a model file, or a `graph` made from it.

    Optimising folds fp16 weights to fp32, and batch norm into the convolutions.

    Raises:
        RSDetectorError: onnxruntime cannot load the file with this `provider`.
    """
    options = session_options(threads)
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = provider != "DmlExecutionProvider"  # DirectML does not support it.
    if provider == CPU_PROVIDER:
        # Planned and reused buffers take twice the memory and are no faster, and weights split up the arena.
        options.enable_mem_pattern = options.enable_mem_reuse = False
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    session = _load(path, graph or path, options, provider)
    release_freed_memory()  # Loading makes several copies of the weights.
    return session


def folded_graph(path: Path) -> bytes:
    """A model with its constants and batch norms folded, in ONNX's standard operators."""
    options = session_options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    try:
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
            _load(path, path, options, CPU_PROVIDER)
            return Path(options.optimized_model_filepath).read_bytes()
    except OSError as error:
        raise write_failure(Path(tempfile.gettempdir(), "scratch file"), error) from error


def _load(
    path: Path, source: Path | bytes, options: onnxruntime.SessionOptions, provider: str
) -> onnxruntime.InferenceSession:
    try:
        # Its own fallback to the CPU would print to standard output, in among the events.
        return onnxruntime.InferenceSession(source, options, providers=[provider], enable_fallback=False)
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise cannot_run(path, error) from error


def image_inputs(session: onnxruntime.InferenceSession) -> list[Any]:
    """The inputs that must be given pixels. A model that we can run has exactly one."""
    return [value for value in session.get_inputs() if value.name != SIZE_INPUT]


def make_feed(
    session: onnxruntime.InferenceSession, tiles: Pixels, batch: int, standardisation: Standardisation | None
) -> dict[str, Any]:
    """The session's inputs for tiles (B, H, W, bands), with blank ones added to make up `batch`."""
    count, height, width, bands = tiles.shape
    images = np.zeros((batch, bands, height, width), np.float32)
    np.divide(tiles.transpose(0, 3, 1, 2), np.float32(255), out=images[:count])
    if standardisation:
        mean, deviation = np.array(standardisation, np.float32)[:, :, None, None]
        images = (images - mean) / deviation
    feed: dict[str, Any] = {}
    for value in session.get_inputs():
        if value.name == SIZE_INPUT:
            feed[value.name] = np.full((batch, 2), (width, height), INPUT_TYPES.get(value.type, "int64"))
        else:
            pixels = images[0] if len(value.shape) == 3 else images
            feed[value.name] = pixels.astype(INPUT_TYPES[value.type], copy=False)
    return feed


def trial_tile(width: int, height: int, bands: int) -> Pixels:
    """A batch of one nearly empty tile, with a little noise and three bright rectangles."""
    tile = np.random.default_rng(0).integers(
        PAD_VALUE - 8, PAD_VALUE + 8, (1, height, width, bands), np.uint8
    )
    for x, y in ((0.3, 0.7), (0.55, 0.3), (0.8, 0.6)):
        left, top = round(x * width), round(y * height)
        tile[0, top : top + height // 16, left : left + width // 12] = 240
    return tile


def cannot_run(path: Path, error: Exception) -> RSDetectorError:
    """The error for a file that an engine fails to load or to run."""
    return RSDetectorError(
        f"{path} is not an ONNX model that this version can run, or is damaged ({brief(error)}). "
        "Get a fresh copy, export it again, or upgrade RS Detector."
    )


def brief(error: BaseException) -> str:
    """The start of a runtime's error text, on one line."""
    return " ".join(str(error).split())[:300].rstrip(".")
