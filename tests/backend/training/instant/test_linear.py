import numpy as np
from scipy.optimize import minimize

from backend.training.instant.linear import Logistic, fit_ridge

RNG = np.random.default_rng(0)
ROWS = np.column_stack([RNG.normal(size=(300, 20)), np.ones(300)]).astype(np.float32)
LABELS = (ROWS[:, 0] + RNG.normal(size=300) > 1).astype(np.float32)
WEIGHTS = RNG.uniform(0.5, 1.5, 300).astype(np.float32) / 300


def optimum(rows):
    def loss(values):
        margins = (1 - 2 * LABELS[rows]) * (ROWS[rows] @ values)
        return WEIGHTS[rows] @ np.logaddexp(0, margins) + 0.05 * values[:-1] @ values[:-1] / 2

    return minimize(loss, np.zeros(21)).x


def test_the_fit_and_a_fit_without_some_rows_agree_with_a_general_optimiser():
    fit, left_out = Logistic.fit(ROWS, LABELS, WEIGHTS, 0.05), np.flatnonzero(LABELS)[:8]
    whole, rest = optimum(np.arange(300)), optimum(np.delete(np.arange(300), left_out))
    np.testing.assert_allclose(fit.coefficients, whole, atol=0.01)
    assert np.linalg.norm(fit.without(left_out) - rest) < 0.2 * np.linalg.norm(whole - rest)


def test_ridge_shrinks_towards_the_mean_and_not_towards_zero():
    targets = 5 + 2 * ROWS[:, :1].astype(float)
    weights = np.exp(targets[:, 0] / 2)
    mean = np.average(targets[:, 0], weights=weights)
    np.testing.assert_allclose(ROWS @ fit_ridge(ROWS, targets, weights, 1e-5), targets, atol=0.01)
    np.testing.assert_allclose(ROWS @ fit_ridge(ROWS, targets, weights, 1e5), mean, atol=0.01)
