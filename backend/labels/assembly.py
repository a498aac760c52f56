"""Gathers each raster's raw labels into a label set with one list of classes and one geometry."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from backend.errors import RSDetectorError
from backend.geo.surface import Surface
from backend.geometry.kinds import GEOMETRIES
from backend.geometry.types import GeometryName, Shapes
from backend.labels import cleaning
from backend.labels.cleaning import Cleaned
from backend.labels.drawn_as import infer_geometry, is_outline, without_cut_boxes
from backend.labels.names import UNNAMED, class_key, spellings
from backend.labels.raw import RawLabels
from backend.labels.scene import Dropped, LabelSet, Scene, is_point

MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Entry:
    """One raster of a data set, with its labels as read."""

    surface: Surface
    labels: RawLabels
    area: shapely.Geometry | None = None
    is_validation: bool = False


def assemble(
    entries: Sequence[Entry],
    geometry: GeometryName | None,
    notes: Sequence[str] = (),
    may_choose_outlines: bool = True,
) -> LabelSet:
    """Check each raster's labels, and join them. A raster whose area is empty is left out."""
    cleaned = [_cleaned(entry) for entry in entries]
    is_chosen = geometry is None and may_choose_outlines
    geometry = geometry or infer_geometry(
        [state.shapes for state, _ in cleaned],
        [entry.labels.declared for entry in entries],
        [entry.surface.georef.size for entry in entries],
        may_choose_outlines,
    )
    as_outlines = GEOMETRIES[geometry].has_outline
    if as_outlines:
        pairs = zip(entries, cleaned, strict=True)
        cleaned = [_cleaned(entry, as_outlines) if own[0].multipart else own for entry, own in pairs]
    states, classes, found_notes = harmonise([state for state, _ in cleaned], geometry)
    scenes = [
        Scene(
            e.surface.name,
            e.surface,
            s.shapes,
            tuple(s.labels.names),
            s.labels.difficult,
            e.area,
            counter_examples=rejected,
        )
        for e, s, (_, rejected) in zip(entries, states, cleaned, strict=True)
    ]
    if as_outlines:
        scenes, box_notes = _with_boxes_settled(scenes)
        found_notes += box_notes
    elif is_chosen and GEOMETRIES[geometry].has_size:
        found_notes += _unused_outline_notes(scenes, sum(state.repaired for state in states))
    used = [(s, e.is_validation) for s, e in zip(scenes, entries, strict=True) if s.labelled_area.area > 0]
    return LabelSet(
        scenes=tuple(scene for scene, is_validation in used if not is_validation),
        classes=classes,
        geometry=geometry,
        validation=tuple(scene for scene, is_validation in used if is_validation),
        dropped=_dropped(states),
        notes=(*notes, *found_notes),
    )


def _with_boxes_settled(scenes: list[Scene]) -> tuple[list[Scene], list[str]]:
    """Decide what the plain boxes mean in labels that are read as outlines, and say so."""
    boxes = sum(int(scene.is_plain_box().sum()) for scene in scenes)
    if not boxes:
        return scenes, []
    if boxes < sum(len(scene.shapes) for scene in scenes):
        return scenes, [f"Plain boxes among the outlines, whose shape is not used for training: {boxes:,}."]
    note = (
        "Every label is a box, so the outlines are rectangles. For the objects' true shapes, outline the "
        "boxes first."
    )
    return [replace(scene, boxes_are_outlines=True) for scene in scenes], [note]


def _unused_outline_notes(scenes: Sequence[Scene], repaired: int) -> list[str]:
    """A box whose corners were out of order is no rectangle once `repaired`, and is no cause for a note."""
    whole = (without_cut_boxes(scene.shapes, *scene.surface.georef.size) for scene in scenes)
    count = sum(int(is_outline(shapes).sum()) for shapes in whole)
    note = (
        f"Outlines that stand for their boxes, since most labels are boxes: {count:,}. To use their shapes, "
        "choose the geometry outline."
    )
    return [note] if count > repaired else []


def _cleaned(entry: Entry, as_outlines: bool = False) -> tuple[Cleaned, Shapes]:
    state = cleaning.clean_shapes(entry.labels, as_outlines)
    state = cleaning.clip_to_raster(state, entry.surface.width, entry.surface.height)
    state, rejected = cleaning.split_rejected(state)
    return cleaning.keep_on_imagery(cleaning.keep_in_area(state, entry.area), entry.surface), rejected


def harmonise(
    states: Sequence[Cleaned], geometry: GeometryName
) -> tuple[list[Cleaned], tuple[str, ...], list[str]]:
    """Drop what cannot have this geometry, and settle the class names. Returns labels, classes and notes."""
    kind = GEOMETRIES[geometry]
    if kind.has_size:
        reason = f"a point, where {'outlines' if kind.has_outline else 'boxes'} are wanted"
        states = [s.drop(is_point(s.shapes), reason) for s in states]

    counts = Counter(name for state in states for name in state.labels.names)
    spelling = spellings(counts.elements())
    declared = dict.fromkeys(name for state in states for name in state.labels.classes)
    order = {class_key(name): index for index, name in enumerate(declared)}
    classes = sorted(
        set(spelling.values()), key=lambda c: (order.get(class_key(c), len(order)), class_key(c))
    )
    if len(classes) > MAX_CLASSES:
        raise RSDetectorError(
            f"{states[0].labels.source} has {len(classes):,} different class names, over the limit of "
            f"{MAX_CLASSES:,}. Choose the field that holds the class, not an identifier, with --class-field."
        )
    notes = list(dict.fromkeys(note for state in states for note in state.labels.notes))
    notes += [
        f'{counts[name]:,} named "{name}" were counted as "{chosen}".'
        for name, chosen in spelling.items()
        if name != chosen
    ]
    blank = sum(count for name, count in counts.items() if name not in spelling)
    if blank and len(classes) == 1:
        notes.append(f'{blank:,} with no class name were counted as "{classes[0]}", the only class.')
    classes = classes or [UNNAMED]
    fallback = classes[0] if len(classes) == 1 else ""

    named = []
    for state in states:
        names = [spelling.get(name, fallback) for name in state.labels.names]
        state = replace(state, labels=replace(state.labels, names=names))
        state = state.drop(np.array([not name for name in names], bool), "no class name")
        named.append(cleaning.drop_repeats(state))
    return named, tuple(classes), notes + _typo_notes(classes, named) + _repair_notes(named)


def _typo_notes(classes: Sequence[str], states: Sequence[Cleaned]) -> list[str]:
    counts = Counter(name for state in states for name in state.labels.names)
    by_count = sorted(classes, key=lambda name: -counts[name])
    by_letters: dict[str, str] = {}
    notes = []
    for name in by_count:
        commoner = [other for other in by_count if counts[other] > 10 * counts[name]]
        alike = [by_letters.setdefault(re.sub(r"[\W_]", "", class_key(name)), name)]
        alike += difflib.get_close_matches(name, commoner, n=1, cutoff=0.85)
        if other := next((other for other in alike if other != name), None):
            notes.append(f'"{name}" is a class of its own. If it is a misspelling of "{other}", correct it.')
    return notes


def _repair_notes(states: Sequence[Cleaned]) -> list[str]:
    counts = {
        "Invalid polygons repaired": sum(state.repaired for state in states),
        "Multi-part features split into one label per part": sum(state.multipart for state in states),
    }
    return [f"{what}: {count:,}." for what, count in counts.items() if count]


def _dropped(states: Sequence[Cleaned]) -> tuple[Dropped, ...]:
    """Where one file serves several rasters, a label is lost only if none of them uses it."""
    uses = Counter(state.labels.source for state in states)
    dropped = [label for state in states if uses[state.labels.source] == 1 for label in state.dropped]
    shared = [state for state in states if uses[state.labels.source] > 1]
    kept = {(state.labels.source, position) for state in shared for position in state.labels.positions}
    lost: dict[tuple[str, str], Dropped] = {}
    for label in (label for state in shared for label in state.dropped):
        key = (label.source, label.position)
        if key not in kept and (key not in lost or lost[key].reason == cleaning.OFF_RASTER):
            lost[key] = label
    return (*dropped, *lost.values())
