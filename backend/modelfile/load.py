"""Finding a model by name or path, and reading its card. Nothing is downloaded or unpickled."""

from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from backend.errors import RSDetectorError
from backend.modelfile.card import CARD_KEY, Card, parse_card
from backend.modelfile.foreign import Standardisation, describe_foreign
from backend.modelfile.layouts import Layout

BUNDLED_FOLDER = Path(__file__).parent / "bundled"
MAX_MODEL_BYTES = 2**31
"""The most that one ONNX file can hold."""


@dataclass(frozen=True)
class Model:
    path: Path
    card: Card
    layout: Layout
    standardisation: Standardisation | None = None

    @property
    def is_bundled(self) -> bool:
        return self.path.parent == BUNDLED_FOLDER


def bundled_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED_FOLDER.glob("*.onnx"))}


def find_model(name_or_path: str | PathLike[str]) -> Path:
    bundled = bundled_models()
    path = bundled.get(fspath(name_or_path)) or Path(name_or_path)
    if not path.is_file():
        raise RSDetectorError(
            f"There is no model {fspath(name_or_path)}. Give the path of an .onnx file, "
            f"or one of the bundled models: {', '.join(bundled)}."
        )
    return path


def read_graph(path: Path) -> onnx.ModelProto:
    """The parsed file, without any weights that it keeps in other files."""
    remedy = (
        "PyTorch checkpoints are never loaded: export it to ONNX first."
        if path.suffix.lower() in (".pt", ".pth")
        else "Give an .onnx file, or get a fresh copy of this one."
    )
    refusal = RSDetectorError(f"{path} is not an ONNX model, or is damaged. {remedy}")
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise refusal
        graph = onnx.load_model_from_string(path.read_bytes())
    except DecodeError as error:
        raise refusal from error
    except OSError as error:
        raise RSDetectorError(
            f"Cannot read the model {path}: {error.strerror}. Check its permissions."
        ) from error
    if not graph.graph.output:
        raise refusal
    return graph


def load_model(name_or_path: str | PathLike[str]) -> Model:
    """One of ours, or a foreign model in a known layout."""
    path = find_model(name_or_path)
    graph = read_graph(path)
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    if CARD_KEY not in metadata:
        return Model(path, *describe_foreign(path, metadata))
    card = parse_card(metadata[CARD_KEY], str(path))
    layout = Layout.ORIENTED_RAW if card.geometry == "oriented" else Layout.RAW
    _check_agreement(path, graph, card, layout)
    return Model(path, card, layout)


def _check_agreement(path: Path, graph: onnx.ModelProto, card: Card, layout: Layout) -> None:
    """A card that was edited must not make us misread the network."""
    expected = [
        (graph.graph.input, (len(card.bands), card.tile_px[1], card.tile_px[0])),
        (graph.graph.output, (4 + len(card.classes) + layout.is_oriented,)),
    ]
    for values, sizes in expected:
        found = [side.dim_value for value in values[:1] for side in value.type.tensor_type.shape.dim[1:]]
        if any(side not in (0, size) for side, size in zip(found, sizes, strict=False)):
            raise RSDetectorError(
                f"The card of {path} does not fit its network: the bands, tile size or classes differ. "
                "Get a fresh copy of the model."
            )
