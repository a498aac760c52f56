"""The arguments that name labelled imagery: a layer of labels, several reviews, or a labelled folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from qgis.core import QgsFeatureRequest, QgsGeometry, QgsMapLayer, QgsVectorLayer

from rs_detector_plugin.client.models import Card
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.layers import results
from rs_detector_plugin.layers.image import Image
from rs_detector_plugin.layers.results import CHECKED, REVIEW
from rs_detector_plugin.processing.rasters import Rasters
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.translation import tr


def label_layer(request: Request, flag: str = "--labels") -> list[str]:
    """LABELS under `flag`, with `--class-field` and `--area`."""
    if not request.has("LABELS"):
        raise PluginError(tr("Choose a layer of labels."))
    field = request.text("CLASS_FIELD")
    # With no field chosen the backend looks for one by its name, so it gets them all.
    fields = [field] if field else request.field_names("LABELS")
    return [flag, request.vector("LABELS", fields), *request.options("CLASS_FIELD"), *_area(request)]


def _area(request: Request) -> list[str]:
    return ["--area", request.vector("AREA")] if request.has("AREA") else []


def labelled_imagery(request: Request, card: Card | None, flag: str = "--labels") -> list[str]:
    """DATA, or else each image with the layer of labels, and the options that say how to read them."""
    rasters = Rasters(request, card)
    if request.text("DATA"):
        if request.has("LABELS") or request.has_imagery:
            raise PluginError(tr("A labelled folder holds its own images and labels. Leave those two empty."))
        data = str(Path(request.text("DATA")).absolute())
        return ["--data", data, *request.options("CLASS_FIELD"), *_area(request), *rasters.options()]
    labels = label_layer(request, flag)

    def needed(image: Image) -> list[QgsGeometry]:
        names = ["AREA"] if request.has("AREA") else []
        names += ["LABELS"] if not names or flag == "--examples" else []
        return [shape for name in names for shape in request.shapes(name, image.crs)]

    sources = [source for image in request.images() for source in rasters.add_layer(image, needed)]
    sources += ask("folders.scenes", request.feedback, folder=request.folder) if request.folder else []
    if not sources:
        raise request.outside_error()
    return [*(word for source in sources for word in ("--image", source)), *rasters.options(), *labels]


class Review:
    """A reviewed result file and its imagery. Build it on the main thread, and then use it on any."""

    def __init__(self, path: Path) -> None:
        self.path, self._summary = path, ask("result.describe", path=path)
        layers = results.images_of(self._summary)
        shown = {results.file_of(layer) for layer in layers}
        self._images = [Image(layer) for layer in layers]
        self._files = [source for source in self._summary["sources"] if Path(source).resolve() not in shown]
        if not self._images and not self._files:
            text = tr("The imagery of {0} cannot be found. Add it to the project, or leave this review out.")
            raise PluginError(text.format(path.name))

    @classmethod
    def all_of(cls, layers: Sequence[QgsMapLayer]) -> list[Review]:
        """One for each result file among the layers."""
        paths = {results.package_of(layer): layer for layer in layers}
        if None in paths:
            raise PluginError(tr("{0} is not a layer of a reviewed result.").format(paths[None].name()))
        return [cls(path) for path in filter(None, paths)]

    def rows(self, table: str) -> int:
        """The number of decisions or of checked areas."""
        return self._summary["rows"][table]

    def add_to(self, rasters: Rasters, request: Request, tables: Sequence[str]) -> list[str]:
        """Its rasters. Of a layer that only QGIS can read, what lies under these `tables` is copied."""

        def needed(image: Image) -> list[QgsGeometry]:
            wanted = QgsFeatureRequest().setDestinationCrs(image.crs, request.transform_context())
            layers = [QgsVectorLayer(results.uri(self.path, table), table, "ogr") for table in tables]
            return [row.geometry() for layer in layers for row in layer.getFeatures(wanted)]

        options = self._summary["options"]
        sources = [rasters.add_layer(image, needed) for image in self._images]
        sources += [
            rasters.add_file(f, options.get("crs", ""), options.get("bands", ())) for f in self._files
        ]
        return [source for each in sources for source in each]


def pooled_reviews(request: Request, reviews: Sequence[Review], card: Card | None, flag: str) -> list[str]:
    """Each review's images with its own labels and checked areas. One with nothing to give is left out."""
    if request.has("LABELS") or request.has("AREA") or request.has_imagery or request.text("DATA"):
        raise PluginError(
            tr("Reviews name their own images, labels and areas. Leave the other inputs empty.")
        )
    rasters, arguments, are_examples = Rasters(request, card), [], flag == "--examples"
    for review in reviews:
        if not review.rows(REVIEW if are_examples else CHECKED):
            text = tr("{0} is left out, because none of its cells is marked as done.")
            request.feedback.pushWarning(text.format(review.path.name))
            continue
        # With examples, the backend finds the checked areas itself, and there may be none.
        area = [] if are_examples else ["--area", results.uri(review.path, CHECKED)]
        for source in review.add_to(rasters, request, (REVIEW, CHECKED) if are_examples else (CHECKED,)):
            arguments += ["--image", source, flag, results.uri(review.path, REVIEW), *area]
    if not arguments:
        raise PluginError(
            tr("No cell of these reviews is marked as done. Finish some, or use them as examples.")
        )
    return [*arguments, *rasters.options()]
