"""A copy of one of our networks for smaller tiles, so that small images are not padded to a whole tile.

A traced graph of the C2PSA-SASAM family knows its tile's size only by the constants that place its cells.
"""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backend.errors import RSDetectorError
from backend.modelfile.card import CARD_KEY, Card
from backend.modelfile.load import Model, load_model
from backend.modelfile.session import cannot_run, make_feed, open_session, trial_tile
from backend.networks.architecture import STRIDES, VARIANTS, SasamVariant

FROM_IMAGES = 100
"""Making the copy takes as long as a dozen whole tiles, and then converting it to int8 several dozen."""


def fitted_to_images(model: Model, sizes: Sequence[tuple[int, int]], device: str) -> Model:
    """The model with the smallest tile that holds each of many small views; or else the model itself.

    Scores change a little with the padding, so the device "cpu", whose results never depend on the size of
    the job, keeps the model's own tile.
    """
    side = -(-max(map(max, sizes), default=0) // STRIDES[-1]) * STRIDES[-1]
    if device != "cpu" and len(sizes) >= FROM_IMAGES and side < min(model.card.tile_px):
        with suppress(RSDetectorError, OSError):
            return with_tile_size(model, side)
    return model


def with_tile_size(model: Model, side: int) -> Model:
    """A copy for square tiles of `side` pixels. Its temporary file lasts as long as it does.

    Raises:
        RSDetectorError: The network depends on the size of its tile in other ways than by its cells.
    """
    if not _is_resizable(model.card):
        raise RSDetectorError(f"{model.path} runs only on tiles of its own size.")
    import onnx  # Other runs should not wait for it.

    graph, own = onnx.load_model_from_string(model.path.read_bytes()), model.card.tile_px[0]
    # The numbers of rows and columns are spread into a grid. Any other range counts a box's bins.
    reshaped = {node.input[0] for node in graph.graph.node if node.op_type == "Reshape"}
    for node in graph.graph.node:
        if node.op_type == "Constant" and (tensor := node.attribute[0].t).dims:
            values = _cut(onnx.numpy_helper.to_array(tensor), node.output[0] in reshaped, own, side)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    pixels, (table, *masks) = graph.graph.input[0], graph.graph.output
    for value in (pixels, *masks):
        for size in value.type.tensor_type.shape.dim[2:]:
            size.dim_value = size.dim_value * side // own
    table.type.tensor_type.shape.dim[2].dim_value = cells = int(_cells_within(own, side).sum())
    card = model.card.model_copy(update={"tile_px": (side, side)})
    onnx.helper.set_model_props(graph, {CARD_KEY: card.model_dump_json()})

    folder = tempfile.mkdtemp(prefix="rs-detector-")
    try:
        path = Path(folder, model.path.name)
        path.write_bytes(graph.SerializeToString())
        resized = load_model(path)
        _try(resized, cells)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(resized, shutil.rmtree, folder, ignore_errors=True)
    return resized


def _is_resizable(card: Card) -> bool:
    """ARFCA, Swin and C2PSA are traced with their maps' sizes, and the anchor head with its counts."""
    variant = VARIANTS.get(str((card.architecture or {}).get("name")))
    return (
        isinstance(variant, SasamVariant)
        and not (variant.dilations or variant.swin or variant.attention == "c2psa")
        and card.tile_px[0] == card.tile_px[1]
    )


def _cells_within(own: int, side: int) -> NDArray[np.bool_]:
    """Which of the cells of a tile of `own` pixels lie in its top left square of `side` pixels."""
    within = (np.arange(own // stride) < side // stride for stride in STRIDES)
    return np.concatenate([np.outer(along, along).ravel() for along in within])


def _cut(values: NDArray[Any], is_reshaped: bool, own: int, side: int) -> NDArray[Any]:
    for stride in STRIDES if is_reshaped else ():
        if np.array_equal(values, np.arange(own // stride)):
            return values[: side // stride]
    is_for_cells = len(values) == sum((own // stride) ** 2 for stride in STRIDES)
    return values[_cells_within(own, side)] if is_for_cells else values


def _try(model: Model, cells: int) -> None:
    """Someone else's backbone may hold sizes of its own."""
    session, tile = open_session(model.path), trial_tile(*model.card.tile_px, len(model.card.bands))
    try:
        table = session.run(None, make_feed(session, tile, 1, None))[0]
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise cannot_run(model.path, error) from error
    if table.shape[2] != cells:
        raise RSDetectorError(f"{model.path} runs only on tiles of its own size.")
