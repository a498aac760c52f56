"""Matching many objects at once."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from backend.geometry import matching
from backend.geometry.matching import Pairs, match_best


@pytest.mark.parametrize("seed", range(3))
def test_the_best_matching_is_found_in_small_batches(seed, monkeypatch):
    random, sizes, solve = np.random.default_rng(seed), [], matching._solve
    gains = random.random((300, 300)) * (random.random((300, 300)) < 0.0025)
    rows, columns = np.nonzero(gains)
    monkeypatch.setattr(matching, "_SOLVED_AT_ONCE", 10)
    monkeypatch.setattr(matching, "_solve", lambda pairs, own: sizes.append(len(own)) or solve(pairs, own))
    chosen = match_best(Pairs(rows, columns, gains[rows, columns]), gains[rows, columns])
    assert len(set(chosen.detections)) == len(set(chosen.labels)) == len(chosen.labels)
    assert chosen.closeness.sum() == pytest.approx(gains[linear_sum_assignment(gains, maximize=True)].sum())
    assert max(sizes) < len(rows) / 3
