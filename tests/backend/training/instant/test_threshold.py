from dataclasses import replace

import numpy as np
import pytest

from backend.training.instant.threshold import Evidence, calibrate


def simulate(objects, others, seed=0):
    """Objects' logits lie around 3, and those of the other peaks around -1. Ten objects are examples."""
    rng = np.random.default_rng(seed)
    true, false = rng.normal(3, 1, objects), rng.normal(-1, 1, others)
    peaks = np.r_[true, false]
    evidence = Evidence(peaks, np.ones(len(peaks)), true[:10], np.zeros(0), background=-4, fitted=3.5)
    return evidence, lambda limit: 2 * np.sum(true >= limit) / (np.sum(peaks >= limit) + objects)


@pytest.mark.parametrize(("objects", "others"), [(30, 20_000), (500, 5000), (3000, 1000)])
def test_the_threshold_is_near_the_best_for_rare_and_for_common_objects(objects, others):
    losses = []
    for seed in range(10):
        evidence, f1 = simulate(objects, others, seed)
        losses.append(max(map(f1, np.linspace(-3, 5, 81))) - f1(calibrate(evidence).threshold))
    assert np.mean(losses) < 0.06


@pytest.mark.parametrize(("objects", "others"), [(250, 12_000), (1400, 100)])
def test_the_number_of_weak_peaks_tells_clutter_from_a_crowd_of_objects(objects, others, monkeypatch):
    """The same uneven examples come from rare objects among clutter, or from objects that cover the image."""
    rng = np.random.default_rng(0)
    true = rng.normal(1.1, 0.2, objects) if objects < others else rng.normal(0.8, 0.25, objects)
    peaks = np.r_[true, 0.3 + rng.exponential(0.13, others)]
    examples = np.array([0.45, 0.55, 0.65, 0.7, 0.75, 0.8, 1.0, 1.2, 1.3, 1.35])

    def f1():
        limit = calibrate(Evidence(peaks, np.ones(len(peaks)), examples, np.zeros(0), 0, 1)).threshold
        return 2 * np.sum(true >= limit) / (np.sum(peaks >= limit) + objects)

    informed = f1()
    monkeypatch.setattr("backend.training.instant.threshold._SHIFT_BY_CLUTTER", (0, 0, 0))
    assert informed > f1() + 0.02


def test_rejections_raise_the_threshold_only_if_they_come_near_it():
    evidence, _ = simulate(500, 5000)
    first = calibrate(evidence).threshold
    assert calibrate(replace(evidence, rejected=np.full(10, first + 0.3))).threshold > first + 0.3
    assert calibrate(replace(evidence, rejected=np.full(10, -4.0))).threshold == pytest.approx(first, abs=0.3)


def test_accepted_suggestions_lower_the_threshold_only_if_they_come_near_it():
    evidence, _ = simulate(500, 5000)
    first = calibrate(evidence).threshold
    assert calibrate(replace(evidence, accepted=np.full(10, first))).threshold < first - 0.3
    assert calibrate(replace(evidence, accepted=np.full(30, 6.0))).threshold == pytest.approx(first, abs=0.3)
