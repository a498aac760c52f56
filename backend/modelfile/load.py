"""Loading a model: its card, and how to read its output. Nothing is downloaded or unpickled."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from onnxruntime import InferenceSession

from backend.errors import RSDetectorError
from backend.modelfile.arrangements import Arrangement, one_table, position_masks
from backend.modelfile.card import CARD_KEY, Card, parse_card
from backend.modelfile.foreign import describe_foreign
from backend.modelfile.layouts import Layout
from backend.modelfile.locations import find_model
from backend.modelfile.session import Standardisation, open_session
from backend.networks.mask_terms import POSITION_MAPS

MAX_MODEL_BYTES = 2**31
"""The most that one ONNX file can hold."""


@dataclass(frozen=True)
class Model:
    """A model file that can be run. `arrange` brings its network's outputs into `layout`."""

    path: Path
    card: Card
    layout: Layout
    standardisation: Standardisation | None = None
    arrange: Arrangement = one_table


def load_model(name_or_path: str | PathLike[str]) -> Model:
    """Load one of our models, or someone else's in a known layout, by its name or path.

    Raises:
        RSDetectorError: There is no such model, or it is damaged, or it is not a detector that we can read.
    """
    path = find_model(name_or_path)
    if path.suffix.lower() in (".pt", ".pth"):
        raise RSDetectorError(
            f"{path} is a PyTorch checkpoint, which can run code when loaded: export it to ONNX."
        )
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise RSDetectorError(f"{path} is over the limit of 2 GiB for a model. Give an .onnx file.")
    # onnxruntime reads the metadata too, and importing the onnx package would add a second to every run.
    session = open_session(path, optimise=False)
    metadata = session.get_modelmeta().custom_metadata_map
    if CARD_KEY not in metadata:
        card, reading, standardisation = describe_foreign(path, session, metadata)
        return Model(path, card, reading.layout, standardisation, reading.arrange)
    card = parse_card(metadata[CARD_KEY], str(path))
    layout = Layout.ORIENTED_RAW if card.kind.has_angle else Layout.RAW
    _check_agreement(path, session, card, layout)
    return Model(path, card, layout, arrange=position_masks if card.kind.has_outline else one_table)


def _check_agreement(path: Path, session: InferenceSession, card: Card, layout: Layout) -> None:
    """A card that was edited must not make us misread the network."""
    expected = [
        (len(card.bands), card.tile_px[1], card.tile_px[0]),
        (4 + len(card.classes) + layout.is_oriented,),
        *[(POSITION_MAPS + len(card.classes),)] * card.kind.has_outline,
    ]
    values = [*session.get_inputs()[:1], *session.get_outputs()]
    if len(values) < len(expected) or any(
        isinstance(side, int) and side != size
        for value, sizes in zip(values, expected, strict=False)
        for side, size in zip(value.shape[1:], sizes, strict=False)
    ):
        raise RSDetectorError(
            f"The card of {path} does not fit its network: the bands, tile size or classes differ. "
            "Get a fresh copy of the model."
        )
