"""A result file's review, read as the examples of its imagery."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.geo.surface import open_surfaces
from backend.geo.vectors import VectorLayer, area_px
from backend.geometry.types import Bools, Shapes
from backend.interactive.protocol import Bounds
from backend.interactive.result import Image
from backend.labels.assembly import Entry, assemble
from backend.labels.raw import RawLabels
from backend.labels.scene import LabelSet
from backend.results.imagery import describe_imagery
from backend.results.record import ACCEPTED, CHECKED, DETECTIONS, REJECTED
from backend.results.result_file import check_imagery, open_result
from backend.results.review import read_decisions


@dataclass(frozen=True)
class Review:
    """The decisions of a result file at one moment."""

    labelset: LabelSet
    shapes: Shapes
    """Of every decision, in `crs`."""
    crs: CRS | None
    content: tuple[object, ...]
    """Equal for two readings exactly when the decisions and the checked area are."""
    accepted: tuple[Bools, ...]
    """For each scene, which examples are a model's objects that the user accepted."""

    @property
    def examples(self) -> int:
        """How many usable examples there are."""
        return sum(len(scene.shapes) for scene in self.labelset.scenes)

    @property
    def rejected(self) -> int:
        """How many usable counter-examples there are."""
        return sum(len(scene.counter_examples) for scene in self.labelset.scenes)

    def warnings(self) -> list[str]:
        """A sentence for each reason that examples are not used."""
        reasons = Counter(dropped.reason for dropped in self.labelset.dropped)
        return [
            f"{count:,} example{' is' if count == 1 else 's are'} not used: {reason}."
            for reason, count in reasons.items()
        ]


class ReviewReader:
    """Keeps the imagery open, so that reading the review again is quick."""

    def __init__(self, path: Path, images: Sequence[Image]) -> None:
        """Raises `RSDetectorError` if the imagery cannot be read, or the file belongs to other imagery."""
        self.path = path
        self.sources = [image.source for image in images if image.source]
        if not images or len(self.sources) < len(images):
            raise RSDetectorError("Find by example needs imagery in a file. Export the layer as a GeoTIFF.")
        stated = {image.crs for image in images}
        self.crs = (stated.pop() if len(stated) == 1 else "") or None
        """The CRS that the user gave all the layers in place of their own, if there is one."""
        self.surfaces = open_surfaces(self.sources, self.crs)
        imagery = describe_imagery([raster for surface in self.surfaces for raster in surface.rasters], path)
        with open_result(path) as file:
            check_imagery(path, file.record, imagery, "Choose the image that it was made from.")
            self.kind = file.kind

    def read(self, last: Review | None = None) -> Review:
        """The review as it is now. That is `last` itself if nothing has changed."""
        with open_result(self.path, again=True) as file:
            rows, checked = read_decisions(file), file.area(CHECKED)
            crs, geometry = file.crs, file.record.geometry
        names, words = list(rows.fields["class"]), rows.fields["decision"]
        content = (*shapely.to_wkb(rows.shapes), *names, *words, checked.wkb)
        if last is not None and last.content == content:
            return last
        positions = [f"feature {number}" for number in rows.ids]
        is_accepted, is_rejected = (np.asarray(words == word, bool) for word in (ACCEPTED, REJECTED))
        entries = []
        for surface in self.surfaces:
            shapes = surface.georef.shapes_to_px(rows.shapes, crs)
            # A review has no difficult objects, so that flag can carry `is_accepted` through the checks.
            labels = RawLabels(
                str(self.path), shapes, names, positions, is_accepted, is_rejected, np.ones(len(shapes))
            )
            entries.append(Entry(surface, labels))
        labelset = assemble(entries, geometry).without_outlines()
        accepted = tuple(scene.difficult for scene in labelset.scenes)
        layer = VectorLayer(shapely.get_parts(checked), {}, crs)
        scenes = tuple(
            replace(
                scene,
                difficult=np.zeros_like(scene.difficult),
                area=shapely.Polygon() if checked.is_empty else area_px(layer, scene.surface),
            )
            for scene in labelset.scenes
        )
        return Review(replace(labelset, scenes=scenes), rows.shapes, crs, content, accepted)

    def are_detected(self, shapes: Shapes, bounds: Bounds) -> Bools:
        """Which of some shapes in a view are in `detections` already, as they are after Find all."""
        with open_result(self.path, again=True) as file:
            shown = file.read(DETECTIONS, near=np.array(bounds)).shapes
            return np.isin(np.arange(len(shapes)), file.frame(shapes).pairs(shapes, shown).detections)
