"""The negative entropy of two outcomes, the conjugate of the logistic loss.

It is one loss and not two entropies, because 1 - y would round a small probability away.
"""

import numpy as np
from scipy import special

from kernelopt.balls import Ball
from kernelopt.form.cones import ExponentialCones, NonnegativeCones
from kernelopt.form.losses.base import (
    Condition,
    ConicForm,
    Hessian,
    Loss,
    diagonal,
    entrywise,
    positive,
    termwise,
)
from kernelopt.form.losses.entropy import outside
from kernelopt.form.losses.softplus import binary_divergences


class BinaryEntropy(Loss):
    """ℓ(y) = y log y + (1 - y) log(1 - y), for 0 ≤ y ≤ 1."""

    domain = NonnegativeCones
    top = 1.0

    def values(self, y: np.ndarray) -> np.ndarray:
        p = np.clip(y, 0, 1)
        return self.weights * (special.xlogy(p, p) + special.xlog1py(1 - p, -p))

    def gradient(self, y: np.ndarray) -> np.ndarray:
        return self.weights * (np.log(positive(y)) - np.log(positive(1 - y)))

    def hessian(self, y: np.ndarray) -> Hessian:
        return entrywise(self.weights / positive(y * (1 - y)))

    def conic_form(self) -> ConicForm:
        """In (y, s, t): y·exp(-s/y) ≤ 1, and the same for 1 - y and t."""
        cones, zero = ExponentialCones((self.weights.size, 3)), [0, 0, 0]
        conditions = [
            termwise(cones, [[0, -1, 0], [1, 0, 0], zero], [0, 0, 1]),
            termwise(cones, [[0, 0, -1], [-1, 0, 0], zero], [0, 1, 1]),
        ]
        return ConicForm(np.tile(self.weights, 2), conditions)

    def enclosed(self, y: Ball) -> Ball:
        """Within t of an end, its size is at most t·(2 + |log t|)."""
        rest = 1 - y
        t = np.clip(np.minimum(y.upper, rest.upper), 0, 1)
        size = (y.of(y.of(np.where(t > 0, t, 1.0)).log().magnitude) + 2) * t
        at_end = (y.lower <= 0) | (rest.lower <= 0)
        inside = y * y.log() + rest * (-y).log1p()
        return inside.replaced(at_end, y.of(0 * t, size.upper)[at_end]) * self.weights

    def fenchel_gaps(self, y: Ball, mu: Ball) -> np.ndarray:
        gaps = y.of(binary_divergences(y, np.ones(self.weights.size), mu / self.weights))
        return (gaps * self.weights + outside(y, mu) + outside(1 - y, mu)).upper

    def argument_conditions(self) -> list[Condition]:
        ones = np.ones(self.e.size)
        below_one = Condition(NonnegativeCones(ones.shape), diagonal(-ones), ones)
        return [*super().argument_conditions(), below_one]

    def multiplier_conditions(self) -> list[Condition]:
        return []
