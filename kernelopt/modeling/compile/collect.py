"""Add up the addends of affine expressions into the arrays of a form."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.arrays.sparse import CSR
from kernelopt.balls.sums import extracted
from kernelopt.modeling.compile.affine import CONSTANT_COLUMN, Affine, Coefficients


def coefficients(
    expressions: list[cp.Expression], offsets: dict[int, int], width: int
) -> tuple[sp.csr_array, np.ndarray]:
    """The expressions, flattened and stacked, as matrix @ x + constant.

    `offsets` says where each variable begins in x, by its id.
    """
    variables = (variable for expression in expressions for variable in expression.variables())
    read = Coefficients({v.id: offsets[v.id] + np.arange(v.size) for v in variables})
    stack = piled([collected(read(e, "the program"), width) for e in expressions])
    return stack.matrix(width), stack.constant


class Collected(NamedTuple):
    """Rows of a sparse matrix, their constants, and what the rounding of those left out.

    A row `is_exact` if nothing else of it was rounded.
    """

    counts: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    constant: np.ndarray
    rounding: np.ndarray
    is_exact: np.ndarray

    def taken(self, rows: np.ndarray) -> "Collected":
        """The rows that the mask marks."""
        entries = rows.repeat(self.counts)
        own = self.counts[rows], self.indices[entries], self.data[entries]
        return Collected(*own, self.constant[rows], self.rounding[rows], self.is_exact[rows])

    def taken_from(self, number: float) -> "Collected":
        rows = np.tile(np.arange(self.counts.size), 3)
        addends = np.r_[np.full(self.counts.size, number), -self.constant, -self.rounding]
        constant = exact_sums(rows, addends, self.counts.size)
        return Collected(self.counts, self.indices, -self.data, *constant, self.is_exact)

    def matrix(self, width: int) -> sp.csr_array:
        pointers = np.concatenate([[0], self.counts]).cumsum().astype(self.indices.dtype)
        return CSR((self.data, self.indices, pointers), (self.counts.size, width))


def collected(affine: Affine, width: int) -> Collected:
    """The coefficients of the first `width` entries of x."""
    is_constant = affine.column == CONSTANT_COLUMN
    constant = exact_sums(affine.row[is_constant], affine.value[is_constant], affine.size)
    kept = ~is_constant & (affine.column <= width)
    row, column, value = affine.row[kept], affine.column[kept], affine.value[kept]
    is_ahead = (row[1:] > row[:-1]) | (row[1:] == row[:-1]) & (column[1:] > column[:-1])
    is_exact = affine.is_exact
    if not is_ahead.all():
        place = row.astype(np.int64) * (width + 1) + column
        order = place.argsort(kind="stable")
        place = place[order]
        first = np.concatenate([[True], place[1:] != place[:-1]]).nonzero()[0]
        row, column = row[order[first]], column[order[first]]
        is_exact = is_exact and (first.size == value.size or bool(np.all(np.abs(value) == 1)))
        value = np.add.reduceat(value[order], first, dtype=np.longdouble).astype(float)
    if not value.all():
        row, column, value = row[value != 0], column[value != 0], value[value != 0]
    column -= 1
    counts = np.diff(row.searchsorted(np.arange(affine.size + 1, dtype=row.dtype)))
    return Collected(counts, column, value, *constant, np.full(affine.size, is_exact))


def piled(parts: list[Collected]) -> Collected:
    """One under another."""
    if len(parts) > 1:
        return Collected(*map(np.concatenate, zip(*parts, strict=True)))
    return parts[0] if parts else collected(Affine.of_numbers(np.zeros(0)), 0)


def exact_sums(group: np.ndarray, value: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each group, and what its rounding left out."""
    if not group.size or np.bincount(group).max() == 1:
        return np.bincount(group, value, size).astype(float), np.zeros(size)
    with np.errstate(invalid="ignore", over="ignore"):
        high, rest = extracted(group, value, size)
        low = np.bincount(group, rest, size)
        total = high + low
        return total, np.where(np.isfinite(total), (high - total) + low, 0.0)
