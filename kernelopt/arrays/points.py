"""Sets of points that have been checked: dense rows, sparse rows, or a column of objects."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kernelopt.limits import require_memory

Points: TypeAlias = np.ndarray | sparse.csr_array
EPSILON = float(np.finfo(float).eps)
LONG_SHARE = float(np.finfo(np.longdouble).eps) / EPSILON  # on some machines, 1


def holds_objects(points: Points) -> bool:
    """Whether the points are objects, one a row, and not rows of numbers."""
    return points.dtype == object


def stack_points(parts: Sequence[Points]) -> Points:
    """Put sets of points one under another. The result is sparse if any of them is."""
    widths = sorted({part.shape[1] for part in parts})
    if len(widths) != 1:
        raise ValueError(f"all points must have the same number of features, not {widths}")
    if len({holds_objects(part) for part in parts if part.shape[0]}) > 1:
        raise ValueError("some points are objects, and others rows of numbers")
    if all(isinstance(part, np.ndarray) for part in parts):
        return read_only(np.concatenate(parts))
    stacked = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    stacked.sum_duplicates()
    return read_only(stacked)


def same_points(A: Points, B: Points) -> bool:
    """Whether two sets hold equal rows in the same order, however they are stored."""
    if A is B or A.shape != B.shape:
        return A is B
    if holds_objects(A) or holds_objects(B):
        return A.dtype == B.dtype and all(map(_same_object, A[:, 0], B[:, 0]))
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        return np.array_equal(A, B)
    return (sparse.csr_array(A) != sparse.csr_array(B)).nnz == 0


def dense(A: Points) -> np.ndarray:
    """Return a sparse matrix as an array, and an array as it is."""
    if isinstance(A, np.ndarray):
        return A
    require_memory(8 * np.prod(A.shape, dtype=float), f"a dense matrix of shape {A.shape}")
    return A.toarray()


def read_only(A: Any) -> Any:
    """Lock an array or a CSR matrix against writing, and return it."""
    for array in (A,) if isinstance(A, np.ndarray) else (A.data, A.indices, A.indptr):
        array.flags.writeable = False
    return A


def _same_object(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b)
    try:
        return a is b or bool(a == b)
    except ValueError:  # they hold arrays, whose comparison has no truth value
        return False
