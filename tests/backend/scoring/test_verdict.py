"""Telling a real difference between two models from chance."""

import numpy as np
import pytest

from backend.geometry.kinds import BOX
from backend.geometry.objects import Objects
from backend.scoring.comparison import Comparison
from backend.scoring.scores import Scores
from backend.scoring.verdict import compare_models


def scores(found, false=False):
    """A row of labels. The model finds those marked `found`, and something beside those marked `false`."""
    labels = Objects.of([[100 * n, 0, 20, 20, 0] for n in range(len(found))])
    beside = labels.shifted(0, 30)[np.full(len(labels), false)]
    detections = Objects.concatenate([labels[np.asarray(found)], beside])
    return Scores([Comparison("", BOX, labels, np.zeros(len(labels), bool), detections)], ("a",), BOX, 0.5)


@pytest.mark.parametrize(("objects", "outcome"), [(5, "unclear"), (10, "unclear"), (100, "better")])
def test_the_same_gain_counts_only_on_enough_objects(objects, outcome):
    old, new = scores(np.arange(objects) < 0.6 * objects), scores(np.ones(objects, bool))
    verdict = compare_models(old, new)
    assert (verdict.outcome, verdict.objects, verdict.difference) == (outcome, objects, pytest.approx(0.25))
    assert f"on {objects} objects" in verdict.text
    assert ("too few objects to tell" in verdict.text) == (outcome == "unclear")
    assert compare_models(new, old).outcome == outcome.replace("better", "worse")


def test_false_detections_count_and_training_labels_never_prove_a_gain():
    clean, noisy = scores([True] * 40), scores([True] * 40, false=True)
    assert compare_models(noisy, clean).outcome == "better"
    assert compare_models(noisy, clean, held_out=False).outcome == "unclear"
    assert compare_models(clean, noisy, held_out=False).outcome == "worse"
    assert compare_models(noisy, noisy).outcome == "unclear"


def test_equally_good_models_are_seldom_told_apart():
    rng = np.random.default_rng(0)

    def draw():
        return scores(rng.random(60) < 0.7, rng.random(60) < 0.3)

    assert np.mean([compare_models(draw(), draw()).outcome != "unclear" for _ in range(200)]) < 0.08
