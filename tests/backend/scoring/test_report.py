"""The HTML report."""

import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from defusedxml import ElementTree
from PIL import Image

from backend.geometry.kinds import GEOMETRIES
from backend.geometry.objects import Objects
from backend.scoring.report.page import TrainingCurves, write_report
from backend.scoring.scenes import MatchDistance, compare_scene
from backend.scoring.scores import Scores
from backend.scoring.verdict import compare_models
from tests.backend.labels.label_files import boxes, make_scene, write_image

CLASSES = ("<script>alert(1)</script>", "_$5 & 树 $x^")
FOUND, MISSED, FALSE = (10, 10, 30, 30), (150, 60, 170, 80), (80, 40, 100, 60)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.images = set(), "", {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        values = dict(attributes)
        assert "href" not in values
        if "src" in values:
            assert values["src"].startswith("data:image/")
            self.images[values["alt"]] = base64.b64decode(values["src"].partition(",")[2])

    def handle_data(self, data):
        self.text += data


def make_scores(tmp_path, geometry, detections):
    scene = make_scene(write_image(tmp_path / "a.tif", [FOUND, MISSED]), boxes([FOUND, MISSED]), CLASSES)
    comparison = compare_scene(scene, detections, CLASSES, GEOMETRIES[geometry], MatchDistance(3, True))
    return Scores([comparison], CLASSES, GEOMETRIES[geometry], 0.5, match_distance="3 m")


@pytest.mark.parametrize("geometry", ["box", "point"])
def test_the_page_stands_alone_shows_the_errors_and_keeps_names_as_text(tmp_path, geometry):
    scores = make_scores(tmp_path, geometry, Objects.from_bounds([FOUND, FALSE], 0, [0.9, 0.7]))
    curves = TrainingCurves({"total": [(0, 3), (10, 1)]}, {"F1": [(10, 0.5)]})
    old = scores.at(0.8)
    verdict = compare_models(old, scores)
    write_report(
        tmp_path / "r.html", scores, "<b>Title", old=old, verdict=verdict, curves=curves, notes=["<i>a"]
    )

    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "link"}
    for words in (*CLASSES, "<b>Title", "<i>a", "too few objects to tell", "F1 0.500 against 0.667"):
        assert words in page.text
    assert {"Loss", "Accuracy on the validation area", "Precision against recall"} < set(page.images)
    chart = ElementTree.fromstring(page.images["Precision against recall for each class"])
    assert set(CLASSES) < set(chart.itertext())

    def middle(name):
        return np.asarray(Image.open(io.BytesIO(page.images[name])).convert("L"))[120:135, 120:135].mean()

    assert middle(f"{CLASSES[1]}, not found") > 200
    assert middle(f"{CLASSES[0]}, score 0.70") < 60


def test_a_model_that_finds_nothing_still_gets_a_page_even_with_no_image(tmp_path):
    scores = make_scores(tmp_path, "oriented", Objects.empty())
    scores = replace(scores, comparisons=[replace(scores.comparisons[0], scene=None)])
    write_report(tmp_path / "r.html", scores, "Nothing", curves=TrainingCurves({}))
    page = Page(tmp_path / "r.html")
    assert "2 of 2" in page.text
    assert "worse" not in page.text.split("Nothing", 2)[-1]
