"""A Gram matrix as two prepared operands and a rule that makes a tile from a slice of each."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from scipy import sparse

from kernelopt.arrays import Points, dense
from kernelopt.kernels.threads import for_each

Work = TypeVar("Work", bound=Callable[..., Any])

SIDE = 256  # a square tile of float64 then fills a 512 KiB cache
_AREA = 2 * SIDE**2  # and so does a tile of float32 with this many entries
LONGEST = 4096  # side of a tile
_THREADED_ENTRIES = 140_000  # below this, waking a thread costs more than it saves
# exp(-t) is negligible from here on, and would be slow to underflow.
CUTOFF: dict[type, float] = {np.float32: 60.0, np.float64: 700.0}
_BELOW_DIAGONAL = np.tri(SIDE, k=-1, dtype=bool)


class Bundle(tuple):
    """Several operands with the same rows."""


def pick(operand: Any, index: np.ndarray | slice | None) -> Any:
    """Select rows of an array, a sparse matrix or a bundle; None selects all."""
    if index is None:
        return operand
    if isinstance(operand, Bundle):
        return Bundle([pick(part, index) for part in operand])
    if isinstance(operand, np.ndarray) and not isinstance(index, slice):
        return operand.take(index, axis=0)  # several times faster than indexing, on narrow rows
    return operand[index]


class Tiles(NamedTuple):
    """K[i][:, j] = evaluate(pick(rows, i), pick(columns, j)), a fresh array that may be changed."""

    rows: Any
    columns: Any
    evaluate: Callable[[Any, Any], np.ndarray]
    thread_safe: bool = True

    def then(self, change: Callable[[np.ndarray], np.ndarray]) -> "Tiles":
        """The tiles of change(K), where `change` acts on each entry and may work in place."""
        return self._replace(evaluate=lambda a, b: change(self.evaluate(a, b)))


def same_storage(X: Points, Z: Points) -> tuple[Points, Points]:
    """Both dense where BLAS beats a sparse product at a fair cost in memory, else both sparse.

    Columns that both lack may be dropped, since a sparse product takes time for each column.
    """
    if (kept := kept_columns(X, Z)) is not None:
        X, Z = (
            (_on_columns(X, kept),) * 2 if Z is X else (_on_columns(X, kept), _on_columns(Z, kept))
        )
    stored = [A for A in (X, Z) if not isinstance(A, np.ndarray)]
    width = X.shape[1]
    size = sum(A.shape[0] for A in stored) * width
    cheap = size <= 20 * sum(A.nnz for A in stored) or (width <= 256 and size <= 2**25)
    convert = dense if cheap else sparse.csr_array
    first = convert(X)
    return first, first if Z is X else convert(Z)


def kept_columns(X: Points, Z: Points) -> np.ndarray | None:
    """Those that `same_storage` keeps; None for all."""
    if isinstance(X, np.ndarray) or isinstance(Z, np.ndarray):
        return None
    return np.union1d(X.indices, Z.indices) if X.shape[1] > X.nnz + Z.nnz > 0 else None


def _on_columns(A: Any, kept: np.ndarray) -> sparse.csr_array:
    entries = A.data, np.searchsorted(kept, A.indices), A.indptr
    return sparse.csr_array(entries, shape=(A.shape[0], len(kept)))


def inner_products(X: Points, Z: Points) -> Tiles:
    """The tiles of XZᵀ."""
    return Tiles(*same_storage(X, Z), lambda a, b: dense(a @ b.T))


def squared_norms(X: Points) -> np.ndarray:
    """‖x‖² for each row."""
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    return np.bincount(rows, X.data**2, X.shape[0]).astype(float, copy=False)


def cut_off_exp(exponents: np.ndarray, bound: float) -> np.ndarray:
    """exp in place, for exponents mostly above -bound. Underflow is several times slower."""
    cutoff = CUTOFF[exponents.dtype.type]
    if bound <= cutoff:
        return np.exp(exponents, out=exponents)
    if exponents.dtype == np.float32:
        exponents.clip(np.float32(-cutoff), np.float32(0), out=exponents)
        return np.exp(exponents, out=exponents)
    kept = exponents > -cutoff
    exponents.clip(-cutoff, 0.0, out=exponents)
    return np.multiply(np.exp(exponents, out=exponents), kept, out=exponents)


def whole_power(K: np.ndarray, degree: int) -> np.ndarray:
    """Each entry to a whole power, in place if it can be. Squaring is far faster than `pow`."""
    if degree <= 1:
        return K if degree else np.ones_like(K)
    if degree % 2:
        return np.multiply(K, whole_power(K * K, degree // 2), out=K)
    return whole_power(np.square(K, out=K), degree // 2)


def quiet_overflow(function: Work) -> Work:
    """The function without NumPy's warnings of overflow, which `finite` turns into one error."""

    @wraps(function)
    def quiet(*arguments: Any, **options: Any) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            return function(*arguments, **options)

    return cast(Work, quiet)


def finite(values: np.ndarray) -> np.ndarray:
    """Return kernel values, unless they have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError("the kernel's values overflow float64 on these points; rescale X")
    return values


def spans(length: int, step: int) -> list[slice]:
    """Cut range(length) into the fewest near-equal slices of at most `step`."""
    if 0 < length <= step:
        return [slice(0, length)]
    count = math.ceil(length / step)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def assemble(tiles: Tiles, shape: tuple[int, int], *, symmetric: bool) -> np.ndarray:
    """The whole matrix. If `symmetric`, the upper half is computed and the lower is its mirror."""
    K = np.empty(shape)

    def fill(task: tuple[slice, slice]) -> None:
        i, j = task
        tile = finite(tiles.evaluate(pick(tiles.rows, i), pick(tiles.columns, j)))
        K[i, j] = tile
        if symmetric and i == j:
            np.copyto(K[i, j], tile.T, where=_BELOW_DIAGONAL[: len(tile), : len(tile)])
        elif symmetric:
            K[j, i] = tile.T

    if max(shape) <= SIDE:
        quiet_overflow(fill)((slice(None), slice(None)))
        return K
    strips, panels = (spans(shape[0], SIDE),) * 2 if symmetric else cut(*shape)
    tasks = [(i, j) for i in strips for j in panels if not symmetric or i.start <= j.start]
    run(fill, tasks, tiles, K.size)
    return K


def cut(height: int, width: int) -> tuple[list[slice], list[slice]]:
    """Strips of rows and panels of columns, whose crossings hold at most _AREA entries."""
    panels = spans(width, min(max(SIDE, _AREA // height), LONGEST))
    widest = math.ceil(width / len(panels))
    count = math.ceil(height / min(_AREA // widest, LONGEST))
    if count > 1:
        count += count % 2  # an odd strip would leave a core idle
    return spans(height, math.ceil(height / count)), panels


def run(work: Callable[[Any], None], tasks: list[Any], tiles: Tiles, entries: int) -> None:
    """Do the tasks, on all cores if the tiles allow it and hold enough entries."""
    for_each(
        quiet_overflow(work), tasks, threaded=tiles.thread_safe and entries >= _THREADED_ENTRIES
    )
