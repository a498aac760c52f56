"""The two linear models of the head: logistic regression with leave-out estimates, and ridge regression."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit

Matrix = NDArray[np.float32]

_MAX_NEWTON_STEPS = 12
_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Logistic:
    """A weighted logistic regression with an L2 penalty. The last column of `rows` is the constant 1."""

    rows: Matrix
    labels: Matrix
    row_weights: Matrix
    coefficients: Matrix
    factor: Matrix
    """The lower Cholesky factor of the loss's Hessian."""

    @classmethod
    def fit(
        cls, rows: Matrix, labels: Matrix, row_weights: Matrix, penalty: float, start: Matrix | None = None
    ) -> Self:
        """Fit by Newton's method, from the coefficients `start` if they are given."""
        penalties = np.full(rows.shape[1], penalty, np.float32)
        penalties[-1] = 1e-4
        signs = 1 - 2 * labels

        def loss(values: Matrix) -> float:
            return float(row_weights @ np.logaddexp(0, signs * (rows @ values)) + penalties @ values**2 / 2)

        values = np.zeros(rows.shape[1], np.float32) if start is None else start
        for _ in range(_MAX_NEWTON_STEPS):
            chances = expit(rows @ values)
            curvatures = row_weights * chances * (1 - chances)
            # Rows that are far from the boundary add almost nothing to the Hessian.
            counted = curvatures > 0.03 * curvatures.mean()
            scaled = rows[counted] * np.sqrt(curvatures[counted, None])
            factor = np.linalg.cholesky(scaled.T @ scaled + np.diag(penalties))
            gradient = (row_weights * (chances - labels)) @ rows + penalties * values
            step, before = linalg.cho_solve((factor, True), gradient, check_finite=False), loss(values)
            while loss(values - step) > before + 1e-6:
                step /= 2
            values = values - step
            if step @ gradient < _TOLERANCE * before:
                break
        return cls(rows, labels, row_weights, values, factor)

    @cached_property
    def _whitening(self) -> Matrix:
        identity = np.eye(len(self.factor), dtype=np.float32)
        return np.asarray(linalg.solve_triangular(self.factor, identity, lower=True, check_finite=False).T)

    def without(self, left_out: NDArray[np.int64]) -> Matrix:
        """The coefficients that a fit without some rows would have, to one Newton step."""
        rows, weights = self.rows[left_out], self.row_weights[left_out]
        chances, white = expit(rows @ self.coefficients), rows @ self._whitening
        leverage = (weights * chances * (1 - chances))[:, None] * (white @ white.T)
        pull = np.linalg.solve(np.eye(len(rows)) - leverage, weights * (self.labels[left_out] - chances))
        return np.asarray(self.coefficients - self._whitening @ (pull.astype(np.float32) @ white))


def fit_ridge(
    rows: Matrix, targets: NDArray[np.float64], row_weights: NDArray[np.float64], penalty: float
) -> Matrix:
    """The coefficients, with a column for each target. The last column of `rows` is the constant 1."""
    shares = (row_weights / row_weights.sum()).astype(np.float32)
    middle, level, roots = shares @ rows, shares @ targets, np.sqrt(shares)[:, None]
    centred = rows - middle
    centred *= roots
    gram = centred.T @ centred + penalty * np.eye(len(middle), dtype=np.float32)
    moments = centred.T @ ((targets - level) * roots).astype(np.float32)
    coefficients: Matrix = linalg.cho_solve(linalg.cho_factor(gram), moments)
    coefficients[-1] = level - middle @ coefficients
    return coefficients
