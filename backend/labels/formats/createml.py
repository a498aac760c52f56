"""Apple's CreateML JSON: a list of images, whose boxes are given by their centres."""

from pathlib import Path
from typing import Any

from backend.labels.parsing import as_text, numbers
from backend.labels.raw import Label, LabelFile, Reading, centred_box

NAME = "CreateML"


def recognises(data: Any) -> bool:
    """Whether a JSON value is meant as CreateML's."""
    keys = data[0].keys() if isinstance(data, list) and data and isinstance(data[0], dict) else set()
    return bool(keys & {"image", "imagefilename"} and keys & {"annotations", "annotation"})


def read(path: Path, data: Any, reading: Reading) -> LabelFile:
    """Read the parsed JSON."""
    labels: list[Label] = []
    images = [str(entry.get("imagefilename") or entry["image"]) for entry in data]
    for image, entry in zip(images, data, strict=True):
        for item in entry.get("annotations") or entry.get("annotation") or ():
            shape = centred_box(*numbers(item["coordinates"][key] for key in ("x", "y", "width", "height")))
            label = Label(shape, as_text(item["label"]), f"annotation {len(labels) + 1}", image=image)
            labels.append(label.with_attributes(item))
    return LabelFile.of_images(path, labels, dict.fromkeys(images))
