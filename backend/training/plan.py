"""Everything that is decided before the first step, from the options and the labels."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from backend.errors import RSDetectorError
from backend.geo.bands import choose_bands, roles_of
from backend.inference.pipeline import view_for
from backend.labels.names import UNNAMED
from backend.labels.scene import LabelSet
from backend.labels.split import Split, split_scenes
from backend.modelfile.card import RGB, Card, build_card
from backend.networks.architecture import Architecture, YoloVariant, find_variant
from backend.training.base_model import Start
from backend.training.data.sources import Source
from backend.training.losses.anchors import fit_anchors
from backend.training.options import DEFAULT_MINUTES, TrainOptions
from backend.training.recipes import Recipe, find_recipe
from backend.training.scale import Scale, choose_scale, choose_suppression

_STATE_VERSION = 2


@dataclass(frozen=True, eq=False)
class Plan:
    options: TrainOptions
    start: Start
    recipe: Recipe
    classes: tuple[str, ...]
    """As the labels name them. The card keeps a parent's name for a class that the labels leave unnamed."""
    split: Split
    framing: Scale
    architecture: Architecture
    card: Card
    """The new model's, before it has a threshold or figures."""
    sources: list[Source]
    """The ground that teaches."""

    def identity(self) -> dict[str, Any]:
        """What must be the same for a run to be resumed."""
        labels = hashlib.sha256(repr(self.card.classes).encode())
        for source in self.sources:
            labels.update(source.objects.xywha.round(2).tobytes() + source.objects.classes.tobytes())
            labels.update(f"{source.view.width} {source.view.height} {source.ground.area:.0f}".encode())
        options = self.options
        return {
            "RS Detector's version": _STATE_VERSION,
            "labels": labels.hexdigest(),
            "architecture": self.architecture.to_json(),
            "bands": options.bands,
            "resolution": asdict(self.framing),
            "recipe": self.recipe.name,
            "length": [options.minutes, options.epochs, options.steps],
            "seed": options.seed,
            "starting model": self.start.model and self.start.model.card.name,
        }


def _split(labelset: LabelSet, start: Start) -> Split:
    learnt = start.model and start.model.card.training.get("split")
    if not labelset.validation:
        return split_scenes(labelset.scenes, learnt)
    # Scenes that are all background give away no objects, so later runs may still validate on them.
    split = split_scenes([scene for scene in labelset.scenes if scene.names], learnt, labelset.validation)
    return replace(split, train=labelset.scenes)


def make_plan(options: TrainOptions, labelset: LabelSet) -> Plan:
    start, recipe = (
        Start.of(options, labelset.classes),
        find_recipe(options.recipe).for_epochs(options.epochs or 0),
    )
    parent, classes, geometry = start.parent, labelset.classes, labelset.geometry
    if not any((scene.inside() & ~scene.difficult).any() for scene in labelset.scenes):
        raise RSDetectorError(
            "No label is left to learn from: all are for validation, marked as difficult or outside the "
            "area. Label some objects for training."
        )
    split = _split(labelset, start)
    teacher = parent if start.donor and start.continued_classes(classes) else None
    effort = (options.minutes or DEFAULT_MINUTES) / DEFAULT_MINUTES
    framing = choose_scale(labelset.scenes, geometry, options.resolution_m, teacher, recipe.crop_px, effort)

    roles = parent.bands if parent else RGB
    if options.bands is not None:
        roles = roles_of(labelset.scenes[0].surface, options.bands)
    for scene in labelset.all_scenes:
        choose_bands(scene.surface, roles, options.bands)
    fields = {
        "name": options.name or options.model_path.stem,
        "classes": parent.classes
        if parent and len(parent.classes) == 1 and classes == (UNNAMED,)
        else classes,
        "geometry": geometry,
        "resolution_m": framing.resolution_m,
        "zoom": framing.zoom,
        "tile_px": (framing.tile_px, framing.tile_px),
        "overlap_px": framing.overlap_px,
        "bands": roles,
        "point_spacing_px": None if labelset.kind.has_size else framing.point_spacing_px,
        **({"stretch_percentiles": parent.stretch_percentiles} if parent else {}),
    }
    card = build_card(fields, str(options.model_path))
    sources = [
        Source.of(
            scene, view_for(scene.surface, card, options.bands), geometry, classes, framing.point_box_px
        )
        for scene in split.train
        if scene.ground.area > 0
    ]

    anchors = None
    if isinstance(find_variant(start.arch), YoloVariant):
        # A head that has learnt these objects at this scale has learnt them against its own anchors.
        if teacher and (teacher.resolution_m or teacher.zoom) == (card.resolution_m or card.zoom):
            anchors = Architecture.from_json(teacher.architecture, teacher.name).anchors
        anchors = anchors or fit_anchors(np.concatenate([source.objects.xywha[:, 2:4] for source in sources]))
    architecture = Architecture(start.arch, len(classes), roles, geometry, start.backbone, anchors)
    card = card.model_copy(update={"architecture": architecture.to_json()})
    if labelset.kind.has_size:
        card = card.model_copy(update={"suppression_iou": choose_suppression([s.objects for s in sources])})
    return Plan(options, start, recipe, classes, split, framing, architecture, card, sources)
