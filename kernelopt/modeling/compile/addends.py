"""An affine expression as a list of addends, with a bound on what compiling has rounded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON, LONG_SHARE, Points

# The column that stands for the number 1.
CONSTANT_COLUMN = 0
INDEX = np.int32
# A coefficient below this share of its addends is what their own rounding left of a zero, as an
# intercept's is in a difference of two means. It allows four roundings in each.
RESIDUE = 2 * EPSILON


@dataclass(frozen=True, eq=False)
class Affine:
    """Entry `row` of a flat expression has the addend `value` × x[`column` - 1].

    Addends in the same place are kept apart, so that their sum is rounded only once. The addends
    of `errors` bound how far the coefficients are from the program's own, if any was rounded.
    """

    size: int
    row: np.ndarray
    column: np.ndarray
    value: np.ndarray
    errors: "Affine | None" = None

    @classmethod
    def of_columns(cls, columns: np.ndarray) -> "Affine":
        n = columns.size
        return cls(n, np.arange(n, dtype=INDEX), (columns + 1).astype(INDEX), np.ones(n))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> "Affine":
        row = numbers.nonzero()[0].astype(INDEX)
        return cls(numbers.size, row, np.full(row.size, CONSTANT_COLUMN, INDEX), numbers[row])

    @classmethod
    def of_matrix(cls, matrix: Points, columns: np.ndarray) -> "Affine":
        rows = np.arange(matrix.shape[0], dtype=INDEX)
        if isinstance(matrix, np.ndarray):
            return cls(
                rows.size, rows.repeat(columns.size), np.tile(columns, rows.size), matrix.ravel()
            )
        return cls(
            rows.size, rows.repeat(np.diff(matrix.indptr)), columns[matrix.indices], matrix.data
        )

    def _with(self, value: np.ndarray, errors: "Affine | None" = None) -> "Affine":
        return Affine(self.size, self.row, self.column, value, errors)

    def with_errors(self, more: "Affine") -> "Affine":
        return self._with(
            self.value, added([self.errors, more], self.size) if self.errors else more
        )

    def exact(self) -> "Affine":
        """The addends alone, for use as a bound, whose own rounding is of second order."""
        return self._with(self.value)

    def rounded(self, times: int = 1) -> "Affine":
        """The same, where each addend has been rounded so many more times."""
        return self.with_errors(self._with(times * EPSILON / 2 * np.abs(self.value)))

    def __neg__(self) -> "Affine":
        return self._with(-self.value, self.errors)

    def __abs__(self) -> "Affine":
        return self._with(np.abs(self.value))

    def scaled(self, factors: np.ndarray, divide: bool = False) -> "Affine":
        own = factors[self.row]
        value = self.value / own if divide else self.value * own
        found = self._with(value, self.errors and self.errors._plainly_scaled(factors, divide))
        is_exact = _is_binary(own).all() or (not divide and _is_binary(self.value).all())
        return found if is_exact else found.rounded()

    def _plainly_scaled(self, factors: np.ndarray, divide: bool) -> "Affine":
        own = np.abs(factors[self.row])
        return self._with(self.value / own if divide else self.value * own)

    def summed(self, into: np.ndarray, size: int) -> "Affine":
        errors = self.errors and self.errors.summed(into, size)
        return Affine(size, into.astype(INDEX)[self.row], self.column, self.value, errors)

    def taken(self, rows: np.ndarray) -> "Affine":
        order, starts = self._by_row
        counts = starts[rows + 1] - starts[rows]
        row = np.arange(rows.size, dtype=INDEX).repeat(counts)
        at = order[np.arange(row.size) + (starts[rows] + counts - counts.cumsum())[row]]
        errors = self.errors and self.errors.taken(rows)
        return Affine(rows.size, row, self.column[at], self.value[at], errors)

    def mapped(self, matrix: Points) -> "Affine":
        """matrix @ self."""
        is_shared = np.bincount(self.column)[self.column] > 1
        lone, shared = (
            Affine(self.size, self.row[at], self.column[at], self.value[at])
            for at in (~is_shared, is_shared)
        )
        found = Affine.of_matrix(*lone._product(matrix))
        found = found if _is_binary(lone.value).all() else found.rounded()
        if is_shared.any():
            found = added([found, shared._sums(matrix)], found.size)
        if self.errors is None:
            return found
        return found.with_errors(Affine.of_matrix(*self.errors._product(abs(matrix))))

    def _product(self, matrix: Points, dtype: type = float) -> tuple[Points, np.ndarray]:
        used, column = np.unique(self.column, return_inverse=True)
        own = sp.csr_array((self.value.astype(dtype), (self.row, column)), (self.size, used.size))
        product = (matrix @ own).astype(float, copy=False)
        return sp.csr_array(product) if sp.issparse(product) else product, used

    def _sums(self, matrix: Points) -> "Affine":
        """A product whose terms can cancel, as when it centres a column of dates."""
        sums, used = self._product(matrix, np.longdouble)
        terms = abs(self)._product(abs(matrix))[0]
        kept = sums * (abs(sums) > terms * (RESIDUE * (used != CONSTANT_COLUMN)))
        kept = sp.csr_array(kept) if sp.issparse(kept) else kept
        lost = EPSILON * LONG_SHARE * np.bincount(self.column).max() * terms + abs(sums - kept)
        return Affine.of_matrix(kept, used).rounded().with_errors(Affine.of_matrix(lost, used))

    @cached_property
    def _by_row(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.row.argsort(kind="stable")
        return order, self.row[order].searchsorted(np.arange(self.size + 1))


def added(parts: Sequence[Affine], size: int) -> Affine:
    if not parts:
        return Affine.of_numbers(np.zeros(size))
    known = [part.errors for part in parts if part.errors]
    errors = added(known, size) if known else None
    if len(parts) == 1:
        return Affine(size, parts[0].row, parts[0].column, parts[0].value, errors)
    fields = zip(*((part.row, part.column, part.value) for part in parts), strict=True)
    row, column, value = map(np.concatenate, fields)
    return Affine(size, row, column, value, errors)


def concatenated(parts: Sequence[Affine]) -> Affine:
    moved, size = [], 0
    for part in parts:
        errors = part.errors and replace(part.errors, row=part.errors.row + size)
        moved.append(Affine(part.size, part.row + size, part.column, part.value, errors))
        size += part.size
    return added(moved, size)


def _is_binary(numbers: np.ndarray) -> np.ndarray:
    """A product with such a number, zero or a signed power of two, is exact."""
    return np.abs(np.frexp(numbers)[0]) <= 0.5
