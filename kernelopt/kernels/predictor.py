"""A function with numbers in it, as it is returned, stored and certified."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernelopt.arrays import EPSILON, LONG_SHARE, ColumnNames, Points
from kernelopt.kernels.calculus.functionals import Functionals, checked_axes
from kernelopt.kernels.operators.distinct import distinct_rows
from kernelopt.kernels.operators.gram import Gram
from kernelopt.kernels.operators.products import FEWEST_MIRRORED, SHORT_SUM
from kernelopt.kernels.precision.rounding import feature_rounding, is_positive, sum_rounding
from kernelopt.kernels.span import Span, summed
from kernelopt.kernels.tiles import finite, pick, quiet_overflow
from kernelopt.limits import require_memory


@dataclass(frozen=True, eq=False)
class Predictor:
    """f = w·φ + offset, with one column an output where there are several.

    It predicts with the coordinates `w` if it has them, and otherwise with `coef`, which has a row
    for each of the span's generators. Explicit features are measured from the span's center.
    """

    span: Span
    coef: np.ndarray | None
    w: np.ndarray | None
    offset: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        return self.apply(Functionals.at(points))

    def derivative(
        self, points: Points, axes: Any, names: ColumnNames = None, shown: ColumnNames = None
    ) -> np.ndarray:
        """The derivative along one column, or a tuple of up to two, at each point."""
        return self.apply(
            Functionals.at(points, checked_axes(self.span.kernel, points, axes, names, shown))
        )

    def gradient(self, points: Points) -> np.ndarray:
        """The first derivatives, with one row a point and one column a feature."""
        n, width = points.shape
        require_memory(8.0 * n * width * self.offset.size, f"{n} gradients of length {width}")
        return np.stack([self.derivative(points, axis) for axis in range(width)], axis=1)

    @quiet_overflow
    def apply(self, functionals: Functionals, careful: bool = False) -> np.ndarray:
        """Any values and derivatives of f. `careful` is as in `Gram.times`."""
        span, is_value = self.span, functionals.orders == 0
        if self.w is not None:
            products = functionals.features(span.kernel, span.center) @ self.w
        else:
            columns, coef = self.terms
            products = np.zeros((len(functionals), *coef.shape[1:]))
            if len(coef):
                products = functionals.gram(span.settled_kernel, columns).times(
                    coef, careful=careful
                )
        return finite(products) + np.multiply.outer(is_value, self.offset)

    @cached_property
    def terms(self) -> tuple[Functionals, np.ndarray]:
        """The distinct generators that have a coefficient, and their coefficients."""
        assert self.coef is not None
        used = np.flatnonzero(self.coef.reshape(len(self.coef), -1).any(axis=1))
        columns = self.span.functionals[used]
        first, position = columns.distinct()
        return columns[first], summed(self.coef[used], position, len(first))


@quiet_overflow
def afresh(
    span: Span, coef: np.ndarray | None, w: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The inner products of w with the span's generators, and a bound on the rounding of each.

    It is one new pass over the kernel, and reads no product that was computed before.
    The bound comes from the size of the terms, before they cancel.
    """
    if w is not None:
        rounding = feature_rounding(span.kernel, span.functionals, span.features, np.abs(w))
        return finite(span.features @ w), rounding
    assert coef is not None
    if span.kernel.explicit:
        return _through_features(span, coef)
    columns = coef.reshape(len(coef), -1)
    is_used = columns.any(axis=1)
    used, outputs = np.flatnonzero(is_used), columns.shape[1]
    if not used.size:
        return np.zeros(coef.shape), np.zeros(coef.shape)
    # The distinct generators, with those that have a coefficient first and in a prediction's order.
    kernel, points = span.generators
    order = np.concatenate([used, np.flatnonzero(~is_used)])
    points = pick(points, order)
    first, position = distinct_rows(points)
    points = points if first.size == order.size else pick(points, first)
    count = int(np.count_nonzero(first < used.size))
    both = summed(np.hstack([columns, np.abs(columns)])[used], position[: used.size], count)

    # The terms' sizes may be summed plainly, which is quicker than in long double.
    terms, absolute = points[:count], 0 if is_positive(kernel) and count > SHORT_SUM else outputs
    grams = [Gram(kernel, points, terms)]
    if count >= FEWEST_MIRRORED:
        grams = [Gram(kernel, terms), Gram(kernel, points[count:], terms)]
    products = np.vstack([gram.times(both, absolute=absolute, careful=True) for gram in grams])
    lengths = span.lengths[order[first]]
    rounding = sum_rounding(kernel, points, lengths, both[:, outputs:], products[:, outputs:])
    rounding += EPSILON / 2 * abs(products[:, :outputs])
    if count < used.size:
        rounding += (
            _merging_loss(columns[used], position[: used.size], both) * products[:, outputs:]
        )
    rows = np.empty_like(position)
    rows[order] = position
    return products[rows, :outputs].reshape(coef.shape), rounding[rows].reshape(coef.shape)


def _merging_loss(coef: np.ndarray, position: np.ndarray, both: np.ndarray) -> np.ndarray:
    """For each output, the most that a repeated generator's sum lost, beside its terms' sizes."""
    sums, sizes = np.hsplit(both, 2)
    exact = np.zeros(sums.shape, np.longdouble)
    np.add.at(exact, position, coef)
    lost = (abs(exact - sums) / sizes.clip(np.finfo(float).tiny)).astype(float)
    return (lost + EPSILON * LONG_SHARE / 2 * (np.bincount(position)[:, None] - 1)).max(axis=0)


def _through_features(span: Span, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F(Fᵀc), where the features' errors enter both products."""
    F, rows, weights = span.features, span.functionals, np.abs(coef)
    values, rounding = afresh(span, None, (F.T @ coef.astype(np.longdouble)).astype(float))
    lost = EPSILON * (1 + len(coef) * LONG_SHARE / 2) * (abs(F).T @ weights)
    for axes, members in rows.groups():
        if (errors := span.kernel._feature_rounding(rows.points[members], axes)) is not None:
            lost += EPSILON * (errors.T @ weights[: len(rows)][members])
    return values, rounding + abs(F) @ lost
