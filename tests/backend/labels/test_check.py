import json

from backend.labels.check import check_labels
from backend.labels.examples import load_examples
from backend.labels.load import load_pairs
from backend.labels.options import LabelOptions
from tests.backend.labels.label_files import boxes, write_layer
from tests.backend.labels.recorder import Recorder


def test_the_check_gives_counts_sizes_and_every_dropped_label(image):
    far = [(900 + n, 0, 910 + n, 9) for n in range(4)]
    shapes = boxes([(0, 0, 10, 10), *far[:3], (20, 0, 60, 10), far[3], (0, 20, 8, 28)])
    labels = write_layer(image.with_name("a.gpkg"), shapes, label=["car"] * 6 + ["van"])
    recorder = Recorder()
    check_labels(load_pairs([image], [labels]), recorder)

    event = json.loads(json.dumps(recorder.events["labels"]))
    assert event["classes"] == [
        {"name": "car", "count": 2, "median_px": 15},
        {"name": "van", "count": 1, "median_px": 8},
    ]
    assert event["dropped"] == [{"reason": "outside the raster", "count": 4}]
    assert event["inferred_area"] is True
    assert recorder.lines == [event["text"]]
    for words in ("3 boxes on 1 image", "15 (10 to 20)", "was inferred", f"{labels}: feature 2-4, 6"):
        assert words in event["text"]


def test_examples_are_not_judged_as_complete_labels(image):
    labels = write_layer(image.with_name("a.gpkg"), boxes([(0, 0, 10, 10)]))
    area = write_layer(image.with_name("area.gpkg"), boxes([(0, 0, 50, 100)]))
    recorder = Recorder()
    for areas in ([], [area]):
        check_labels(load_examples(LabelOptions([image], [labels], areas)), recorder, examples=True)
    assert all(text.startswith("Examples: 1 ") and "too few" not in text for text in recorder.lines)
    assert "%" not in recorder.lines[0]
    assert "Every object is given in 25% of plot.tif." in recorder.lines[1]
