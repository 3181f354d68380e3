"""One block at an answer: its w, evaluated afresh, and the sum e = Σ cᵢφ(xᵢ) that should match it.

One side of the program holds w and pays k/2 · ‖w‖². The other holds c and pays ‖e‖²/(2k). At an
optimum e = k·w: that is the representer theorem. A norm with a radius has no cost, but ‖w‖ and ‖e‖
each have a limit.

A vector is given by its coordinates if the features are explicit, and otherwise by coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.balls import Ball, FloatBall
from kernelopt.balls.floats import product_of_rounded
from kernelopt.form.standard import selection
from kernelopt.kernels.predictor import afresh
from kernelopt.kernels.span import Span

# A step that is this near a multiple of w is one, rounded. Any value would be sound.
ALONG = 2.0**-40


class SpanBalls:
    """A span's inner products in float64, each with the bound that `kernels` gives its rounding."""

    ball: ClassVar[type[Ball]] = FloatBall

    def __init__(self, span: Span) -> None:
        self.span = span

    def values(self, vectors: np.ndarray) -> Ball:
        """The inner products of vectors, one a column, with the generators."""
        coef, w = (None, vectors) if self.span.kernel.explicit else (vectors, None)
        return FloatBall(*afresh(self.span, coef, w))

    def values_and_rounding(self, vectors: np.ndarray) -> tuple[Ball, np.ndarray]:
        """The same, and what a prediction in float64 can lose on them."""
        values = self.values(vectors)
        assert isinstance(values, FloatBall)
        return values, values.radius

    def coordinates(self, c: Ball) -> Ball:
        """Those of Σ cᵢφ(xᵢ), for explicit features."""
        assert isinstance(c, FloatBall)
        return product_of_rounded(self.span.features.T, c)

    def outside(self, c: Ball) -> float:
        """A bound on the part of that sum that the coordinates leave out."""
        return 0.0

    @cached_property
    def lengths(self) -> np.ndarray:
        """At least the generators' norms. No kernel's diagonal loses half of its digits."""
        return self.span.lengths * (1 + EPSILON**0.5)


@dataclass(frozen=True, eq=False)
class Representer:
    """w is `unit` times the predictor's vector. In float64, its `values` err by `rounding`."""

    name: str
    balls: SpanBalls
    unit: float
    w: Ball
    values: Ball
    rounding: np.ndarray
    # k. With a radius, it is only the ratio of the limits on ‖e‖ and ‖w‖.
    ratio: Ball
    has_radius: bool
    # Whether the program demands e = 0, as it does if k = 0; or w = 0, where nothing is paid for e.
    sum_vanishes: bool
    vector_vanishes: bool
    # With a radius t, the k of a term k/2 · t² in the objective.
    radius_curvature: float = 0.0

    @property
    def span(self) -> Span:
        return self.balls.span

    @property
    def is_explicit(self) -> bool:
        return self.span.kernel.explicit

    @property
    def is_regularized(self) -> bool:
        return not (self.has_radius or self.sum_vanishes or self.vector_vanishes)

    @property
    def curvature(self) -> Ball:
        """The modulus of strong convexity in w, of the side that has it."""
        return self.ratio if self.is_regularized else self.balls.ball.of(self.radius_curvature)

    def values_of(self, vectors: np.ndarray) -> Ball:
        """A step along w itself needs no pass over the kernel, but for what rounding left."""
        if vectors.ndim == 1 and not self.is_explicit and self.w.mid.any():
            t = vectors[at := np.abs(self.w.mid).argmax()] / self.w.mid[at]
            rest, ball = (vectors - self.w * t).magnitude, self.balls.ball
            if np.all(rest <= ALONG * np.abs(vectors)):
                lengths = ball.of(self.balls.lengths)
                return self.values * t + ball.of(
                    0 * rest, (lengths * (ball.of(rest) @ lengths)).upper
                )
        return self.balls.values(vectors)

    def inner(self, a: Ball, b: Ball, values_of_b: Ball) -> Ball:
        return a @ (b if self.is_explicit else values_of_b)

    @cached_property
    def square(self) -> Ball:
        """‖w‖²."""
        return self.inner(self.w, self.w, self.values)

    @cached_property
    def merging(self) -> sp.csr_array:
        """Adds up the coefficients of repeated generators, at the first of each."""
        first, position = self.span.functionals.distinct()
        axes = np.arange(position.size, self.span.size)
        return sp.csr_array(selection(np.r_[first[position], axes], self.span.size).T)

    def mismatch(self, c: Ball) -> Ball:
        """The vector e - k·w."""
        return (self.balls.coordinates(c) if self.is_explicit else c) - self.ratio * self.w

    def length(self, mismatch: Ball, c: Ball) -> Ball:
        """‖e - k·w‖."""
        ball = self.balls.ball
        if self.is_explicit:
            return mismatch.norm() + ball.of(0.0, self.balls.outside(c))
        lengths = ball.of(self.balls.lengths)
        most = (ball.of(mismatch.magnitude) @ lengths).upper
        # The triangle inequality spares a pass over the kernel, if ‖w‖² is no better known anyway.
        if not self.ratio.mid**2 * (self.square.upper - self.square.lower) < most**2 < np.inf:
            return ball.of(0.0, most)
        mismatch = mismatch.mapped(self.merging)
        length = (ball.of(mismatch.mid) @ self.balls.values(mismatch.mid)).sqrt()
        return length + ball.of(0.0, (ball.of((mismatch - mismatch.mid).magnitude) @ lengths).upper)

    def sum_square(self, mismatch: Ball, length: Ball) -> Ball:
        """‖e‖², from e - k·w and its length."""
        k = self.ratio
        return (
            k * (k * self.square + 2 * self.inner(mismatch, self.w, self.values)) + length * length
        )
