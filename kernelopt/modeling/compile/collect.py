"""Add up the addends of affine expressions into the arrays of a form."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.arrays.sparse import CSR
from kernelopt.balls.sums import extracted
from kernelopt.modeling.compile.addends import CONSTANT_COLUMN, RESIDUE, Affine, added, concatenated
from kernelopt.modeling.compile.affine import Coefficients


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

    `errors` bound every other rounding, as in `Affine`.
    """

    counts: np.ndarray
    indices: np.ndarray
    data: np.ndarray
    constant: np.ndarray
    rounding: np.ndarray
    errors: Affine | None

    def taken(self, rows: np.ndarray) -> "Collected":
        """The rows that the mask marks."""
        entries = rows.repeat(self.counts)
        own = self.counts[rows], self.indices[entries], self.data[entries]
        errors = self.errors and self.errors.taken(np.flatnonzero(rows))
        return Collected(*own, self.constant[rows], self.rounding[rows], errors)

    def taken_from(self, number: float) -> "Collected":
        rows = np.tile(np.arange(self.counts.size), 3)
        addends = np.r_[np.full(self.counts.size, number), -self.constant, -self.rounding]
        constant = exact_sums(rows, addends, self.counts.size)
        return Collected(self.counts, self.indices, -self.data, *constant, self.errors)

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
    if not is_ahead.all():
        place = row.astype(np.int64) * (width + 1) + column
        order = place.argsort(kind="stable")
        place = place[order]
        is_first = np.concatenate([[True], place[1:] != place[:-1]])
        row, column, value = row[order[is_first]], column[order[is_first]], value[order]
        if row.size < value.size:
            value, rounding, dropped = coefficient_sums(is_first.cumsum() - 1, value, row.size)
            if (at := np.flatnonzero(lost := np.abs(rounding) + dropped)).size:
                affine = affine.with_errors(Affine(affine.size, row[at], column[at], lost[at]))
    if not value.all():
        row, column, value = row[value != 0], column[value != 0], value[value != 0]
    column -= 1
    counts = np.diff(row.searchsorted(np.arange(affine.size + 1, dtype=row.dtype)))
    return Collected(counts, column, value, *constant, affine.errors)


def piled(parts: list[Collected]) -> Collected:
    """One under another."""
    if len(parts) <= 1:
        return parts[0] if parts else collected(Affine.of_numbers(np.zeros(0)), 0)
    counts, indices, data, constant, rounding, _ = zip(*parts, strict=True)
    arrays = np.concatenate(counts), np.concatenate(indices), np.concatenate(data)
    return Collected(*arrays, np.concatenate(constant), np.concatenate(rounding), errors_of(parts))


def errors_of(parts: list[Collected]) -> Affine | None:
    """Those of the parts, one under another."""
    if not any(part.errors for part in parts):
        return None
    return concatenated([part.errors or added([], part.counts.size) for part in parts])


def coefficient_sums(
    group: np.ndarray, value: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `exact_sums`, but a residue of the addends' own rounding is dropped, and returned third.

    What is left of 1e20 - 1e20 + 1 is no residue, since it has most digits of an addend.
    """
    total, rounding = exact_sums(group, value, size)
    is_residue = (np.abs(total) < RESIDUE * np.bincount(group, np.abs(value), size)) & (total != 0)
    if not is_residue.any():
        return total, rounding, np.zeros(size)
    least = np.full(size, np.inf)
    np.minimum.at(least, group[value != 0], np.abs(value[value != 0]))
    is_residue &= np.abs(total) < EPSILON**0.5 * least
    return total * ~is_residue, rounding * ~is_residue, np.abs(total) * is_residue


def exact_sums(group: np.ndarray, value: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each group, and what its rounding left out."""
    if not group.size or np.bincount(group).max() == 1:
        return np.bincount(group, value, size).astype(float), np.zeros(size)
    with np.errstate(invalid="ignore", over="ignore"):
        high, rest = extracted(group, value, size)
        low = np.bincount(group, rest, size)
        total = high + low
        return total, np.where(np.isfinite(total), (high - total) + low, 0.0)
