"""The model card: all that a program or a person needs to know about a model, stored inside its file."""

import json
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from backend.errors import RSDetectorError
from backend.geometry.kinds import GEOMETRIES, Geometry
from backend.geometry.types import GeometryName

CARD_KEY = "rs_detector_card"
"""The ONNX metadata key that holds the card as JSON."""

FORMAT_VERSION = 2
"""Format 2 adds outlines. Other models are still written as format 1, which more programs can read."""
MAX_CARD_BYTES = 1_000_000
MAX_TILE_PX = 4096
MIN_TILE_PX = 32
RGB = ("red", "green", "blue")

_FIRST_BUNDLED_MODELS = (("tree-crowns", "base", 1200, 1977), ("urban-trees", "towns", 350, 16778))
"""The name, base model, steps and labels in the cards of the specialised models that predate that field."""

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
TileSide = Annotated[int, Field(ge=MIN_TILE_PX, le=MAX_TILE_PX)]


class Card(BaseModel):
    """docs/models.md describes each field."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: int = 1
    name: str
    description: str = ""

    architecture: dict[str, JsonValue] | None = None
    """What `backend.networks` needs to rebuild the network, with its `name`. None for a foreign model."""

    classes: tuple[str, ...] = Field(min_length=1)
    geometry: GeometryName = "box"

    resolution_m: Positive | None = None
    """Metres on the ground per model pixel."""
    zoom: Positive = 1.0
    """Model pixels per raster pixel, where the model or the raster has no resolution."""
    tile_px: tuple[TileSide, TileSide]
    """The input's width and height."""
    overlap_px: Annotated[int, Field(ge=0)] | None = None
    """The overlap that suits this model's objects. None leaves it to the tile size."""

    bands: tuple[str, ...] = Field(default=RGB, min_length=1)
    """Each input's role: "red", "green", "blue", "nir", "grey", or "band N" for an untagged band."""
    stretch_percentiles: tuple[float, float] = (0.5, 99.5)
    """For imagery that is not uint8, the percentiles that the stretch is fitted to."""

    threshold: Share = 0.25
    suppression_iou: Share = 0.5
    box_voting: bool = False
    """For a box model: whether each box is averaged with the near twins that it suppressed."""
    point_spacing_px: Positive | None = None
    """For a point model: two points of one class nearer than this are one object."""

    regularise: bool = False
    """For an outline model: whether its labels had straight sides and right angles, as results then get."""
    overlapping: bool = False
    """For an outline model: whether its labels of one class overlapped, so that its results may."""

    specialised: bool = False
    """Whether its weights suit its own classes only, so that training on others starts from the backbone."""

    validation: dict[str, JsonValue] = Field(default_factory=dict)
    """Figures on the validation area, under the names that `backend.evaluate --json` uses."""
    training: dict[str, JsonValue] = Field(default_factory=dict)
    """How the model was made: base model, recipe, steps, seed, and what a later fine-tune must know."""
    credit: str = ""
    licence: str = ""
    known_failures: str = ""

    @property
    def kind(self) -> Geometry:
        """The class of the model's geometry."""
        return GEOMETRIES[self.geometry]

    @property
    def spacing_px(self) -> float:
        """How near two objects with no size are when they are one; 0 for objects with a size."""
        return 0.0 if self.kind.has_size else self.point_spacing_px or 0.0

    @property
    def default_overlap_px(self) -> int:
        """The overlap between tiles where the user gives none."""
        side = min(self.tile_px)
        return min(max(self.overlap_px or side // 8, MIN_TILE_PX // 2), side // 2)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not self.kind.has_size and self.point_spacing_px is None:
            raise ValueError("a point model needs point_spacing_px")
        if not 0 <= self.stretch_percentiles[0] < self.stretch_percentiles[1] <= 100:
            raise ValueError("stretch_percentiles must rise, from 0 to 100")
        return self


def build_card(fields: dict[str, Any], source: str) -> Card:
    """Validate a card's fields. `source` names the model in the message."""
    try:
        card = Card.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"]) or "card"
        raise RSDetectorError(
            f"{source} has an unusable model card ({field}: {first['msg']}). Export or train the model again."
        ) from None
    return card.model_copy(update={"format_version": FORMAT_VERSION}) if card.kind.has_outline else card


def parse_card(text: str, source: str) -> Card:
    """Read a stored card, of this format version or an earlier one."""
    if len(text.encode()) > MAX_CARD_BYTES:
        raise RSDetectorError(
            f"The card of {source} is over the limit of {MAX_CARD_BYTES:,} bytes. "
            "Shorten its texts, or get a fresh copy of the model."
        )
    try:
        fields = json.loads(text)
        is_newer = fields["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        raise RSDetectorError(f"The card of {source} is damaged. Get a fresh copy of the model.") from None
    if is_newer:
        raise RSDetectorError(
            f"{source} has model format {fields['format_version']}, from a newer RS Detector; this one reads "
            f"up to format {FORMAT_VERSION}. Upgrade RS Detector."
        )
    card = build_card(fields, source)
    origin = (card.name, *(card.training.get(key) for key in ("start", "steps", "labels")))
    if "specialised" not in fields and origin in _FIRST_BUNDLED_MODELS:
        return card.model_copy(update={"specialised": True})
    return card
