"""The logistic loss."""

import numpy as np
from scipy import special

from kernelopt.balls import Ball
from kernelopt.form.cones import ExponentialCones, NonnegativeCones, PositiveCones
from kernelopt.form.losses.base import (
    Condition,
    ConicForm,
    Hessian,
    Loss,
    diagonal,
    divergences,
    entrywise,
    signed,
    termwise,
)


class Softplus(Loss):
    """ℓ(y) = log(1 + exp y)."""

    def values(self, y: np.ndarray) -> np.ndarray:
        return self.weights * np.logaddexp(0, y)

    def gradient(self, y: np.ndarray) -> np.ndarray:
        return self.weights * special.expit(y)

    def hessian(self, y: np.ndarray) -> Hessian:
        return entrywise(self.weights * special.expit(y) * special.expit(-y))

    def conic_form(self) -> ConicForm:
        """In (y, t, a, b): the shares a ≥ exp(y - t) and b ≥ exp(-t) add up to at most 1."""
        n = self.weights.size
        cones, zero = ExponentialCones((n, 3)), [0.0] * 4
        conditions = [
            termwise(cones, [[1, -1, 0, 0], zero, [0, 0, 1, 0]], [0, 1, 0]),
            termwise(cones, [[0, -1, 0, 0], zero, [0, 0, 0, 1]], [0, 1, 0]),
            termwise(NonnegativeCones((n,)), [[0, 0, -1, -1]], [1]),
        ]
        return ConicForm(np.r_[self.weights, np.zeros(2 * n)], conditions)

    def enclosed(self, y: Ball) -> Ball:
        return _softplus(y) * self.weights

    def fenchel_gaps(self, y: Ball, mu: Ball) -> np.ndarray:
        return np.where(self.weights > 0, binary_divergences(mu, self.weights, y), 0.0)

    def multiplier_conditions(self) -> list[Condition]:
        used = self.weights > 0
        below = -diagonal(np.ones(used.size))[used]
        ceiling = Condition(PositiveCones(below.shape[:1]), below, self.weights[used])
        return [*signed(self.weights), ceiling]


def binary_divergences(a: Ball, total: np.ndarray, odds: Ball) -> np.ndarray:
    """A bound on the divergence of (a, total - a) from the total, shared out by the log odds."""
    log_total = a.of(total).log()
    first = log_total - _softplus(-odds)
    second = divergences(total - a, log_total - _softplus(odds), a - first.exp())
    return (a.of(divergences(a, first)) + second).upper


def _softplus(y: Ball) -> Ball:
    is_positive = y.mid > 0
    return y * (1.0 * is_positive) + (y * np.where(is_positive, -1.0, 1.0)).exp().log1p()
