"""Class names: which spellings mean the same class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from backend.geometry.types import Ints

UNNAMED = "object"
"""The class of labels that name none."""
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")


def tidy(name: str) -> str:
    """The name with single spaces, no control characters, and no backslash at either end.

    The backslash is beside the Enter key, and is often typed with it.
    """
    words = _CONTROLS.sub("", unicodedata.normalize("NFC", name)).split()
    return " ".join(words).strip("\\").strip()


def class_key(name: str) -> str:
    """Equal for names that are one class."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def class_indexes(names: Sequence[str], classes: Sequence[str]) -> Ints:
    """Each name's index in `classes`, or -1."""
    by_key = {class_key(name): index for index, name in enumerate(classes)}
    by_name = {name: by_key.get(class_key(name), -1) for name in set(names)}
    return np.array([by_name[name] for name in names], np.int64)


def spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name that is not blank to the commonest spelling of its class."""
    counts = Counter(names)
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(class_key(name), tidy(name))
    return {name: chosen[class_key(name)] for name in counts if class_key(name)}


def align_classes(found: Sequence[str], labelled: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
    """The classes to score, and the index among them of each class in `found`, a model's list.

    The labels' classes come first, then those that only the model has. One class on each side is the same
    class whatever it is called, and labels that name no class stand for every class.
    """
    if len(labelled) == 1 and (len(found) == 1 or labelled[0] == UNNAMED):
        return tuple(labelled), np.zeros(len(found), np.int64)
    known = {class_key(name) for name in labelled}
    extra = {class_key(name): name for name in found if class_key(name) not in known}
    classes = (*labelled, *extra.values())
    return classes, class_indexes(found, classes)
