"""Examples: some of the objects, with counter-examples. What lies around them is unknown, not background."""

from dataclasses import replace
from functools import cache

import shapely

from backend.errors import RSDetectorError
from backend.geo.vectors import area_px, read_area
from backend.labels.load import load_labels
from backend.labels.options import LabelOptions
from backend.labels.scene import LabelSet
from backend.results.reading import result_layer, sibling_layer
from backend.results.record import CHECKED, REVIEW


def load_examples(options: LabelOptions) -> LabelSet:
    """Read the files that `options.labels` names as examples.

    Each scene holds all of its examples, and its `area` is only the part in which every object is given:
    `options.areas` or, for a result file, its layer `checked`. Without either it is an empty polygon.
    The examples of a result file are its layer `review`.

    Raises:
        RSDetectorError: If the options contradict each other, or no example can be used.
    """
    if not options.images:
        raise RSDetectorError("These examples need the raster that they were drawn on. Add --image.")
    if len(options.labels) not in (1, len(options.images)):
        raise RSDetectorError(
            f"There are {len(options.images)} --image and {len(options.labels)} --examples. Give one "
            "--examples for each image, or one for them all."
        )
    options.check()
    specs = [str(spec) for spec in options.labels]
    layers = [result_layer(spec, default=REVIEW) for spec in specs]
    labelset = load_labels(replace(options, labels=layers, areas=()), infer_area=False)
    areas = options.areas or [sibling_layer(spec, CHECKED) for spec in specs]
    area_layer = cache(read_area)
    scenes = []
    for n, scene in enumerate(labelset.scenes):
        spec = areas[n % len(areas)]
        area = shapely.Polygon() if spec is None else area_px(area_layer(str(spec)), scene.surface)
        scenes.append(replace(scene, area=area))
    if options.areas and all(shapely.is_empty(scene.area) for scene in scenes):
        raise RSDetectorError(
            f"The area {areas[0]} does not overlap {scenes[0].name}. Check the CRS of both."
        )
    return replace(labelset, scenes=tuple(scenes))
