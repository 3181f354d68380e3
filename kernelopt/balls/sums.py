"""Sums of products in float64 with nothing lost, by the splittings of Dekker and of Rump."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON, LONG_SHARE
from kernelopt.arrays.sparse import row_lengths, row_of_entries

# More than one operation can lose to underflow.
UNDERFLOW = float(np.finfo(float).tiny)
# Splits a float into two halves of 26 bits, whose products are exact.
SPLITTER = 2.0**27 + 1
# A strip with this many nonzeros keeps its thirty passes in the cache.
ENTRIES_AT_ONCE = 2**14
# A dense block of this size is five times as quick in long double, which loses next to nothing.
LONG_ROW, MANY_ENTRIES = 64, 2**20


def exact_rows(
    matrix: sp.csr_array, x: np.ndarray, offsets: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """matrix @ x + Σ offsets, and a bound on its error: 0 where it is exact, as a rule."""
    if matrix.nnz <= 2 * ENTRIES_AT_ONCE:
        return _exact_strip(matrix, x, offsets)
    is_long = row_lengths(matrix) > LONG_ROW
    if LONG_SHARE < 1 and row_lengths(matrix) @ is_long > MANY_ENTRIES:
        total, error = np.empty((2, is_long.size))
        for rows, add in ((is_long, _in_long_double), (~is_long, exact_rows)):
            total[rows], error[rows] = add(matrix[rows], x, [offset[rows] for offset in offsets])
        return total, error
    starts = np.unique(matrix.indptr[:-1].searchsorted(range(0, matrix.nnz, ENTRIES_AT_ONCE)))
    strips = map(slice, starts, [*starts[1:], None])
    found = [_exact_strip(matrix[at], x, [offset[at] for offset in offsets]) for at in strips]
    totals, errors = zip(*found, strict=True)
    return np.concatenate(totals), np.concatenate(errors)


def _in_long_double(
    matrix: sp.csr_array, x: np.ndarray, offsets: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    total = sum(offsets, matrix @ x.astype(np.longdouble)).astype(float)
    terms = sum(map(np.abs, offsets), abs(matrix) @ np.abs(x))
    count = row_lengths(matrix) + len(offsets) + 1
    return total, EPSILON * (count * LONG_SHARE * terms + np.abs(total)) + UNDERFLOW * x.any()


def _exact_strip(
    matrix: sp.csr_array, x: np.ndarray, offsets: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    height = matrix.shape[0]
    each, factors = np.arange(height), x[matrix.indices]
    used = (factors != 0).nonzero()[0]
    rows, a, b = row_of_entries(matrix)[used], matrix.data[used], factors[used]
    products = a * b
    inexact = (np.abs(a) != 1).nonzero()[0]
    errors = _product_errors(a[inexact], b[inexact], products[inexact])
    groups = np.concatenate([rows, *[each] * len(offsets)])
    high, rest = extracted(groups, np.concatenate([products, *offsets]), height)
    groups, rest = np.concatenate([groups, rows[inexact]]), np.concatenate([rest, errors])
    left = (rest != 0).nonzero()[0]
    groups = groups[left]
    low, rest = extracted(groups, rest[left], height)
    total = high + low
    # Knuth's two-sum gives the rounding of that last addition exactly.
    share = total - high
    lost = np.abs((high - (total - share)) + (low - share))
    is_tiny = (np.abs(products) < UNDERFLOW / EPSILON**2) & (a != 0) & (np.abs(a) != 1)
    lost += np.bincount(groups, np.abs(rest), height)
    lost += np.bincount(rows[is_tiny], minlength=height) * UNDERFLOW
    return total, 2 * lost


def extracted(groups: np.ndarray, terms: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The exact sum of each group's upper parts, and each term's lower part.

    The terms are cut at a power of two so large that the upper parts add up with no rounding.
    """
    bound = np.bincount(groups, np.abs(terms), size)
    cut = np.ldexp(4.0, np.frexp(bound)[1])
    # Terms that would overflow it are left whole, as lower parts.
    is_cut, cut = np.isfinite(bound + cut), cut[groups]
    upper = (cut + terms) - cut
    if not is_cut.all():
        upper[~is_cut[groups]] = 0.0
    return np.bincount(groups, upper, size).astype(float), terms - upper


def _product_errors(a: np.ndarray, b: np.ndarray, products: np.ndarray) -> np.ndarray:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return ((a_high * b_high - products) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scaled = SPLITTER * x
    high = scaled - (scaled - x)
    return high, x - high
