"""SciPy's compressed matrices, without the checks that cost more than the work on a small one.

Its constructor validates a shape and chooses a type of index each time, and a solve of a few
hundred rows makes some forty matrices. Those that SciPy derives from these keep their class.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse as sp

# A solve meets about ten shapes.
REMEMBERED_SHAPES = 256
# Up to this many nonzeros, NumPy has moved them before SciPy has checked its arguments.
FEW_NONZEROS = 4096


class _Compressed:
    def __init__(self, given: Any, shape: Any = None, *more: Any, **options: Any) -> None:
        is_plain = type(given) is tuple and len(given) == 3 and type(shape) is tuple and not more
        if is_plain and _needs_no_conversion(*given, **options):
            attributes, pointers = _blank(type(self), shape)  # type: ignore[arg-type]
            if given[2].size == pointers:
                vars(self).update(attributes, data=given[0], indices=given[1], indptr=given[2])
                return
        super().__init__(given, shape, *more, **options)  # type: ignore[call-arg]


class CSC(_Compressed, sp.csc_array):
    """What `CSR.T` gives."""


class CSR(_Compressed, sp.csr_array):
    def transpose(self, axes: Any = None, copy: bool = False) -> CSC:
        if axes is not None or copy or self.ndim != 2:
            return super().transpose(axes, copy)
        return CSC((self.data, self.indices, self.indptr), self.shape[::-1])

    def __getitem__(self, key: Any) -> Any:
        is_rows = type(key) is np.ndarray and key.ndim == 1 and key.dtype.kind == "i"
        if not (is_rows and self.ndim == 2):
            return super().__getitem__(key)
        if key.size and 0 <= key[0] == key[-1] + 1 - key.size and np.all(key[1:] > key[:-1]):
            # The rows of one constraint follow each other.
            pointers = np.append(self.indptr[key], self.indptr[key[-1] + 1])
            at = slice(pointers[0], pointers[-1])
            arrays = self.data[at].copy(), self.indices[at].copy(), pointers - pointers[0]
            return CSR(arrays, (key.size, self.shape[1]))
        if self.data.size > FEW_NONZEROS:
            return super().__getitem__(key)
        starts, pointers = self.indptr[:-1][key], np.zeros(key.size + 1, self.indptr.dtype)
        lengths = self.indptr[1:][key] - starts
        np.add.accumulate(lengths, out=pointers[1:])
        at = np.arange(pointers[-1]) + (starts - pointers[:-1]).repeat(lengths)
        return CSR((self.data[at], self.indices[at], pointers), (key.size, self.shape[1]))


def from_entries(
    rows: np.ndarray, columns: np.ndarray, data: np.ndarray, shape: tuple[int, int]
) -> CSR:
    """No two entries may share a place. Those of a row keep their order."""
    order, pointers = rows.argsort(kind="stable"), np.zeros(shape[0] + 1, columns.dtype)
    np.add.accumulate(np.bincount(rows, minlength=shape[0]), out=pointers[1:])
    return CSR((data[order], columns[order], pointers), shape)


def from_dense(table: np.ndarray) -> CSR:
    rows, columns = table.nonzero()
    return from_entries(rows, columns, table[rows, columns], table.shape)


def transposed(matrix: sp.csr_array) -> CSR:
    """A copy, by rows."""
    if matrix.data.size > FEW_NONZEROS:
        found = matrix.T.tocsr(copy=True)
        return CSR((found.data, found.indices, found.indptr), found.shape)
    return from_entries(matrix.indices, row_of_entries(matrix), matrix.data, matrix.shape[::-1])


def row_lengths(matrix: sp.csr_array) -> np.ndarray:
    return matrix.indptr[1:] - matrix.indptr[:-1]


def row_of_entries(matrix: sp.csr_array) -> np.ndarray:
    return np.arange(matrix.shape[0]).repeat(row_lengths(matrix))


def best_of_each(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each label that occurs, in ascending order, the first position of its highest score."""
    best, scores = np.full(labels.max(initial=-1) + 1, -np.inf), np.fmax(scores, -np.inf)
    np.maximum.at(best, labels, scores)
    winners, first = (scores == best[labels]).nonzero()[0], np.full(best.size, labels.size)
    np.minimum.at(first, labels[winners], winners)
    return first[first < labels.size]


def _needs_no_conversion(
    data: Any, indices: Any, indptr: Any, dtype: Any = None, copy: bool = False, **others: Any
) -> bool:
    return (
        type(data) is type(indices) is type(indptr) is np.ndarray
        and not (copy or others)
        and data.dtype == np.float64
        and (dtype is None or dtype == data.dtype)
        and indices.dtype == indptr.dtype
        and indptr.dtype in (np.int32, np.int64)
        and indptr.ndim == 1
        and indptr.size > 0
        and data.shape == indices.shape == (indptr[-1],)
    )


@lru_cache(REMEMBERED_SHAPES)
def _blank(kind: type, shape: tuple[int, ...]) -> tuple[dict[str, Any], int]:
    """What SciPy keeps of a matrix of this shape beside its arrays, and its count of pointers."""
    attributes = vars(kind(shape))
    pointers = attributes.pop("indptr").size
    del attributes["data"], attributes["indices"]
    return attributes, pointers
