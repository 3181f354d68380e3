"""How far rounding moves Σⱼ cⱼ k(xⱼ, x): by what the sum loses, and by what each entry has lost.

The bounds need only the sums Σⱼ|cⱼ||k(xⱼ, x)|, so they cost no second pass. The sum's part holds
for any order of adding. The entries' part is each kernel's own, as `entries` describes.
"""

import math

import numpy as np

from kernelopt.arrays import EPSILON, Points
from kernelopt.kernels.base import Kernel
from kernelopt.kernels.calculus.functionals import Differentiated, Functionals
from kernelopt.kernels.operators.gram import Gram
from kernelopt.kernels.operators.products import careful_error
from kernelopt.kernels.precision.entries import derivative_error, share_of, term_counts

# Where derivatives are computed from differences, a value's bound is best at this share of its
# ceiling: there t·log(1/t) is largest.
_WORST_SHARE = np.full((1, 1), math.exp(-1))


def is_positive(kernel: Kernel) -> bool:
    """Whether it is composed of kernels that are never negative."""
    return all(leaf._never_negative for leaf in kernel._leaf_kernels())


def sum_rounding(
    kernel: Kernel, points: Points, lengths: np.ndarray, weights: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """A bound on the error of a careful K @ c, given weights = |c| and sizes = |K| @ |c|, both 2-D.

    The coefficients c belong to the first points. `lengths` are ‖φ‖ at all of them. The last
    rounding, of the result to float64, is not counted.
    """
    count, lengths = len(weights), lengths[:, None]
    weights = lengths[:count] * weights
    ceilings = lengths * weights.sum(axis=0)
    is_value, loss = np.ones((1, 1), bool), np.zeros((1, 1))
    if isinstance(kernel, Differentiated):
        points, orders = kernel.decoded(points)
        kernel = kernel.kernel
        is_value = orders[:, None] == 0
        crossed = np.where(is_value, lengths * weights[orders[:count] > 0].sum(axis=0), ceilings)
        crossed = crossed if kernel.trusted else np.maximum(crossed, sizes)
        loss = derivative_rounding(kernel, points, points[:count]) * crossed
    found = kernel._entry_rounding(points, points[:count], share_of(sizes, ceilings), tiled=True)
    loss = loss + np.where(is_value, found.of(sizes, ceilings), 0)
    return EPSILON * (careful_error(count) * sizes + loss)


def entry_rounding(kernel: Kernel, X: Points, Z: Points, K: np.ndarray) -> np.ndarray:
    """A bound on the error of each entry of their Gram matrix K."""
    ceilings = np.outer(*(np.sqrt(np.abs(Gram(kernel, rows).diagonal())) for rows in (X, Z)))
    return EPSILON * kernel._entry_rounding(X, Z, _WORST_SHARE, tiled=True).of(abs(K), ceilings)


def derivative_rounding(kernel: Kernel, X: Points, Z: Points) -> np.ndarray:
    """For each x, the error of a derivative of k(x, z), in eps of the two functionals' lengths."""
    return derivative_error(kernel._entry_rounding(X, Z, _WORST_SHARE, tiled=False))


def feature_rounding(
    kernel: Kernel, rows: Functionals, features: Points, w: np.ndarray
) -> np.ndarray:
    """The most error in features @ w, given |w|. The first features are those of `rows`."""
    columns = w.reshape(len(w), -1)
    # Half an eps for each product and sum in any order, and for the subtraction of a center.
    loss = (term_counts(features)[:, None] + 1) / 2 * (abs(features) @ columns)
    for axes, members in rows.groups():
        if (errors := kernel._feature_rounding(rows.points[members], axes)) is not None:
            loss[: len(rows)][members] += errors @ columns
    return EPSILON * loss.reshape(len(loss), *w.shape[1:])


def worst_rounding(kernel: Kernel, X: Points, Z: Points) -> float:
    """The error of a careful sum over Z, at a value or a derivative at any of X.

    It is a share of Σ|cⱼ|‖φⱼ‖‖φ(x)‖.
    """
    entry = derivative_error(kernel._entry_rounding(X, Z, _WORST_SHARE, tiled=True))
    return float(EPSILON * (careful_error(Z.shape[0]) + 0.5 + np.max(entry)))
