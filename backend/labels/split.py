"""Sets an area aside for validation, before any tile is cut.

Many scenes are split by scene, and a few by square blocks. Both are taken in the order of a hash
of their position, so the same data gives the same split whatever its order, CRS or seed. A model's card
keeps the record of where it was trained, and no later fine-tune validates there.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from backend.labels.earth_grid import Block, BlockGrid, TrainingRecord, digest
from backend.labels.inferred_area import object_size_px
from backend.labels.scene import Scene, centres_of

VALIDATION_SHARE = 0.2
MAX_VALIDATION_LABELS = 3000
_MIN_SCENES = 10
_MIN_HELD_BLOCKS = 4
_MAX_BLOCKS = 10_000
_MIN_BLOCK_SIZES = 2.0
"""A block should be this many objects wide."""
_CRAMPED_LEVELS = 2
"""How many times it may be halved beyond that, as a last resort."""


@dataclass(frozen=True, eq=False)
class Split:
    """Scenes for training and for validation, whose areas do not overlap."""

    train: tuple[Scene, ...]
    validation: tuple[Scene, ...]
    """Empty if no area can be spared, or the base model was trained on all of it."""
    record: dict[str, Any]
    """JSON for the new model's card, to be handed back as `base_record` when that model is fine-tuned."""
    text: str
    """A sentence on what was set aside."""


def split_scenes(
    scenes: Sequence[Scene],
    base_record: Any = None,
    validation: Sequence[Scene] = (),
    share: float = VALIDATION_SHARE,
) -> Split:
    """Hold out about `share` of the labels. `base_record` is the `record` of the base model.

    Scenes given as `validation` are used as they are, and all of `scenes` are then used for training.
    """
    history = TrainingRecord.from_record(base_record)
    grids = [BlockGrid(scene) for scene in scenes]
    total = sum(int(scene.inside().sum()) for scene in scenes)
    target = min(share * total, MAX_VALIDATION_LABELS)
    if validation:
        record = history.with_scenes(grids, [BlockGrid(scene) for scene in validation]).record()
        return Split(
            tuple(scenes), tuple(validation), record, f"Validating on {_count(validation, 'scene')}."
        )
    by_scene = _by_scene(grids, history, target) if _are_many_and_apart(grids) else None
    if split := by_scene or _by_block(grids, history, target):
        return split
    cause = "the base model was already trained here" if history.whole else "there are too few labels"
    text = f"No area can be held out for validation: {cause}. Label another patch to get reliable figures."
    return Split(tuple(scenes), (), history.with_scenes(grids, []).record(), text)


def _are_many_and_apart(grids: Sequence[BlockGrid]) -> bool:
    """Scenes that overlap, as chips cut with a stride do, would leak into each other."""
    if sum(len(grid.scene.shapes) > 0 for grid in grids) < _MIN_SCENES:
        return False
    footprints = [grid.area for grid in grids if grid.is_on_earth]
    return not footprints or shapely.union_all(footprints).area > 0.95 * shapely.area(footprints).sum()


def _count(scenes: Sequence[Scene], unit: str, units: int | None = None) -> str:
    labels, units = sum(int(scene.inside().sum()) for scene in scenes), units or len(scenes)
    return f"{labels:,} label{'s' * (labels != 1)} in {units:,} {unit}{'s' * (units != 1)}"


def _choose(units: dict[Any, Counter[str]], everything: Counter[str], target: float) -> tuple[set[Any], int]:
    """Take units in hash order up to `target` labels, leaving each class half of its labels for training."""
    chosen: set[Any] = set()
    taken: Counter[str] = Counter()
    for unit in sorted(units, key=digest):
        if taken.total() >= target:
            break
        after = taken + units[unit]
        if after.total() <= 1.5 * target + 1 and all(2 * after[c] <= everything[c] for c in units[unit]):
            chosen.add(unit)
            taken = after
    return chosen, taken.total()


def _class_counts(scene: Scene) -> Counter[str]:
    return Counter(name for name, inside in zip(scene.names, scene.inside(), strict=True) if inside)


def _by_scene(grids: Sequence[BlockGrid], history: TrainingRecord, target: float) -> Split | None:
    units: dict[str, Counter[str]] = defaultdict(Counter)
    for grid in grids:
        units[grid.scene_key] += _class_counts(grid.scene)
    everything = sum(units.values(), Counter[str]())
    seen = {grid.scene_key for grid in grids if history.has_scene(grid)}
    chosen, count = _choose({key: units[key] for key in units.keys() - seen}, everything, target)
    if count < target / 2:
        return None
    train = [grid for grid in grids if grid.scene_key not in chosen]
    held = [grid for grid in grids if grid.scene_key in chosen]
    validation = tuple(grid.scene for grid in held)
    text = f"Held out {_count(validation, 'scene')} for validation."
    return Split(
        tuple(grid.scene for grid in train), validation, history.with_scenes(train, held).record(), text
    )


def _by_block(grids: Sequence[BlockGrid], history: TrainingRecord, target: float) -> Split | None:
    """Use blocks as large as give enough of them; smaller if labels crowd, or the base model's were."""
    sizes = [object_size_px(g.scene.shapes) * g.units_per_px for g in grids if len(g.scene.shapes)]
    if not sizes or not target:
        return None
    area = sum(grid.scene.labelled_area.area * grid.units_per_px**2 for grid in grids)
    block_area = area * target / sum(len(grid.scene.shapes) for grid in grids) / _MIN_HELD_BLOCKS
    roomy = math.ceil(math.log2(_MIN_BLOCK_SIZES * np.median(sizes)))
    first = max(math.floor(math.log2(block_area) / 2), roomy)

    best: tuple[int, int, set[Block]] = (0, first, set())
    for level in range(first, roomy - 1 - _CRAMPED_LEVELS, -1):
        units = _block_counts(grids, level)
        unseen = {block: counts for block, counts in units.items() if not history.has_block(block)}
        chosen, count = _choose(unseen, sum(units.values(), Counter[str]()), target)
        if count > best[0]:
            best = (count, level, chosen)
        if count >= 0.6 * target or len(units) > _MAX_BLOCKS:
            break
    count, level, chosen = best
    if not count:
        return None

    train, validation, trained = [], [], []
    for grid in grids:
        blocks = grid.blocks(level)
        trained += [block for block in blocks if block not in chosen]
        held = grid.outline([block for block in blocks if block in chosen])
        train.append(
            grid.scene if held.is_empty else grid.scene.within(shapely.difference(grid.scene.frame, held))
        )
        validation.append(grid.scene.within(held))
    validation = [scene for scene in validation if scene.labelled_area.area > 0]
    text = f"Held out {_count(validation, 'block', len(chosen))} for validation."
    record = history.with_blocks(trained).record()
    return Split(
        tuple(scene for scene in train if scene.labelled_area.area > 0), tuple(validation), record, text
    )


def _block_counts(grids: Sequence[BlockGrid], level: int) -> dict[Block, Counter[str]]:
    units: dict[Block, Counter[str]] = {block: Counter() for grid in grids for block in grid.blocks(level)}
    for grid in grids:
        scene = grid.scene.select(grid.scene.inside())
        for block, name in zip(grid.blocks_at(centres_of(scene.shapes), level), scene.names, strict=True):
            units.setdefault(block, Counter())[name] += 1
    return units
