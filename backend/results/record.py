"""The names in a result file, and the record in which it says what it holds. See docs/results.md."""

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from backend.geometry.types import GeometryName

FORMAT_VERSION = 2
RECORD_KEY = "RS_DETECTOR"
"""The item of the GeoPackage's metadata that holds the record, as JSON."""

DETECTIONS, CANDIDATES = "detections", "candidates"
REVIEW, CHECKED = "review", "checked"
SEARCHED, SAMPLE = "searched", "sample"
SAMPLE_ROUNDS = "sample_rounds"
"""A plain table of what was known when the cells of `sample` were drawn."""

ACCEPTED, REJECTED, ADDED = DECISIONS = "accepted", "rejected", "added"
DETECTED = "detected"
"""The `status` of a row of `detections` that nobody has judged."""
CANDIDATE, REPLACED, EXCLUDED = "candidate", "replaced", "excluded"
"""With `rejected`, the `status` of a row of `candidates`: under the threshold, superseded by the user's own
version, or in a checked area where the user did not keep it."""

STATE_FIELDS = {"status": "TEXT", "review_id": "INTEGER"}
"""What `detections` and `candidates` have beyond the fields of the other output formats."""
MODEL_FIELDS = ("class", "score", "model", "length_m", "width_m", "area_m2", "perim_m", "azimuth", "source")
REVIEW_FIELDS = {
    "class": "TEXT",
    "decision": "TEXT",
    "score": "REAL",
    "min_match": "REAL",
    "applied": "INTEGER",
}
"""`min_match` keeps an added object from standing for a neighbour. `applied` is a checksum of the row as it
was last applied, which tells an edit of `review` from an edit of `detections`."""


class ImageRecord(BaseModel):
    """One raster of the imagery."""

    model_config = ConfigDict(frozen=True)

    name: str
    source: str = ""
    """Its path or URL, without credentials. Empty for a web layer."""
    relative: str = ""
    """Its path from the result file's folder, which still holds when both are moved."""
    digest: str = ""
    """Of its grid and a sample of its pixels. In a large set only some rasters have one."""
    bounds: tuple[float, float, float, float] | None = None
    """West, south, east and north, in the raster's own CRS."""


class Record(BaseModel):
    """What a result file holds, and how it was made."""

    model_config = ConfigDict(frozen=True, extra="allow")

    format: int = FORMAT_VERSION
    geometry: GeometryName
    classes: tuple[str, ...] = ()
    imagery: tuple[ImageRecord, ...] = ()
    """Empty in a file of format 1, until it is next used with its imagery."""
    model: str | None = None
    """The name that finds the model: that of its file. None where no model has run."""
    model_digest: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
    date: str | None = None
    """Of the run, in ISO 8601."""
    threshold: float = 0.0
    floor: float | None = None
    """The lowest score that the file keeps. None if it keeps nothing under the run's threshold."""
    spacing: float = 0.0
    """How near two points are when they are one object, in the CRS's units along x."""
    fields: tuple[str, ...] = MODEL_FIELDS
    """Those of `detections` that the run wrote. All others but `STATE_FIELDS` are the user's."""
    layer_id: str | None = None
    """The image's layer in a QGIS project, which is all that format 1 knew of it."""
