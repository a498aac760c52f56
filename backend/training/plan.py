"""Everything that is decided before the first step, from the options and the labels."""

import hashlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.bands import choose_bands, roles_of
from backend.geometry.kinds import BOX
from backend.geometry.objects import Objects
from backend.geometry.partition import do_overlap
from backend.geometry.regularise import are_rectilinear
from backend.inference.pipeline import view_for
from backend.labels.names import UNNAMED
from backend.labels.scene import LabelSet
from backend.labels.split import Split, split_scenes
from backend.modelfile.card import RGB, Card, build_card
from backend.modelfile.load import Model
from backend.networks.architecture import Architecture, YoloVariant, find_variant
from backend.networks.backbones import check_backbone
from backend.training.base_model import InitialWeights, choose_initial_weights
from backend.training.data.sources import Source
from backend.training.losses.anchors import fit_anchors
from backend.training.options import TrainOptions
from backend.training.recipes import DEFAULT_MINUTES, Recipe, find_recipe
from backend.training.scale import Scale, choose_nms_iou, choose_scale

_STATE_VERSION = 3


@dataclass(frozen=True, eq=False)
class Plan:
    """The network, the data and the schedule of one run."""

    options: TrainOptions
    initial_weights: InitialWeights
    recipe: Recipe
    classes: tuple[str, ...]
    """As the labels name them. If they name none, the card keeps the base model's class name."""
    split: Split
    scale: Scale
    architecture: Architecture
    card: Card
    """The new model's, before it has a threshold or figures."""
    sources: list[Source]
    """The training area of each scene."""

    def identity(self) -> dict[str, Any]:
        """What must be the same for a run to be resumed."""
        labels = hashlib.sha256(repr(self.card.classes).encode())
        for source in self.sources:
            labels.update(source.objects.xywha.round(2).tobytes() + source.objects.classes.tobytes())
            if source.objects.outlines is not None:
                labels.update(shapely.get_coordinates(source.objects.outlines).round(2).tobytes())
            labels.update(f"{source.view.width} {source.view.height} {source.area.area:.0f}".encode())
        options = self.options
        return {
            "RS Detector's version": _STATE_VERSION,
            "labels": labels.hexdigest(),
            "architecture": self.architecture.to_json(),
            "bands": options.bands,
            "resolution": asdict(self.scale),
            "recipe": self.recipe.name,
            "length": [options.minutes, options.epochs, options.steps],
            "seed": options.seed,
            "base model": self.initial_weights.name,
        }


def _split(labelset: LabelSet, requested: Model | None) -> Split:
    already_used = requested and requested.card.training.get("split")
    if not labelset.validation:
        return split_scenes(labelset.scenes, already_used)
    # Scenes that are all background give away no objects, so later runs may still validate on them.
    split = split_scenes(
        [scene for scene in labelset.scenes if scene.names], already_used, labelset.validation
    )
    return replace(split, train=labelset.scenes)


def _outline_habits(sources: list[Source]) -> dict[str, bool]:
    """The card's fields that make results follow the labels. A label that is a mere box has no say."""
    traced = [s.objects[shapely.is_geometry(s.objects.outlines)] for s in sources]
    # Each scene has its own pixels, so scenes are laid side by side.
    lefts = np.cumsum([0, *(source.view.width for source in sources)])
    labels = Objects.concatenate(o.shifted(float(left), 0) for o, left in zip(traced, lefts, strict=False))
    if labels.outlines is None:
        return {}
    return {"regularise": are_rectilinear(labels.outlines), "overlapping": do_overlap(labels)}


def make_plan(options: TrainOptions, labelset: LabelSet, split: Split | None = None) -> Plan:
    """Choose the initial weights, the validation area, the scale and the architecture.

    Args:
        options: The job's options.
        labelset: The labels.
        split: The scenes to train and to validate on, if the caller has already chosen them.

    Raises:
        RSDetectorError: If the options do not suit the labels or the imagery.
    """
    classes, kind = labelset.classes, labelset.kind
    if options.backbone is not None:
        check_backbone(options.backbone)
    initial = choose_initial_weights(options.start, classes, options.arch, options.backbone, options.recipe)
    recipe = find_recipe(options.recipe).for_epochs(options.epochs or 0)
    if not any((scene.inside() & ~scene.difficult).any() for scene in labelset.scenes):
        raise RSDetectorError(
            "No label is left to learn from: all are for validation, marked as difficult or outside the "
            "area. Label some objects for training."
        )
    split = split or _split(labelset, initial.requested)
    requested = initial.requested.card if initial.requested else None
    # Only a model whose weights already know these objects has a scale and anchors worth keeping.
    base = requested if initial.base_model and initial.shared_classes(classes) else None
    effort = max(options.minutes or 0, recipe.minutes) / DEFAULT_MINUTES
    scale = choose_scale(labelset.scenes, kind, options.resolution_m, base, recipe.crop_px, effort)

    roles = requested.bands if requested else RGB
    if options.bands is not None:
        roles = roles_of(labelset.scenes[0].surface, options.bands)
    for scene in labelset.all_scenes:
        choose_bands(scene.surface, roles, options.bands)
    keeps_name = requested and len(requested.classes) == 1 and classes == (UNNAMED,)
    fields = {
        "name": options.name or options.model_path.stem,
        "classes": requested.classes if requested and keeps_name else classes,
        "geometry": kind.name,
        "resolution_m": scale.resolution_m,
        "zoom": scale.zoom,
        "tile_px": (scale.tile_px, scale.tile_px),
        "overlap_px": scale.overlap_px,
        "bands": roles,
        "box_voting": kind is BOX,
        "point_spacing_px": None if kind.has_size else scale.point_spacing_px,
        **({"stretch_percentiles": requested.stretch_percentiles} if requested else {}),
    }
    card = build_card(fields, str(options.model_path))
    sources = [
        Source.of(scene, view_for(scene.surface, card, options.bands), kind, classes, scale.point_box_px)
        for scene in split.train
        if scene.labelled_area.area > 0
    ]

    anchors = None
    if isinstance(find_variant(initial.arch), YoloVariant):
        # A head that was trained on these objects at this scale depends on its own anchors.
        if base and (base.resolution_m or base.zoom) == (card.resolution_m or card.zoom):
            anchors = Architecture.from_json(base.architecture, base.name).anchors
        anchors = anchors or fit_anchors(np.concatenate([source.objects.xywha[:, 2:4] for source in sources]))
    architecture = Architecture(initial.arch, len(classes), roles, kind.name, initial.backbone, anchors)
    card = card.model_copy(update={"architecture": architecture.to_json()})
    if kind.has_size:
        card = card.model_copy(update={"suppression_iou": choose_nms_iou([s.objects for s in sources])})
    if kind.has_outline:
        card = card.model_copy(update=_outline_habits(sources))
    return Plan(options, initial, recipe, classes, split, scale, architecture, card, sources)
