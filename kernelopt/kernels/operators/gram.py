"""A Gram matrix that is computed only where it is asked for."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np

from kernelopt.arrays import Points, holds_objects
from kernelopt.kernels.cluster.passes import is_worth_sending, multiply_on_workers
from kernelopt.kernels.cluster.replicas import Replicas
from kernelopt.kernels.cluster.session import session_for
from kernelopt.kernels.core import KernelCore
from kernelopt.kernels.operators.products import (
    FEWEST_MIRRORED,
    SHORT_SUM,
    Summation,
    multiply,
    multiply_symmetric,
)
from kernelopt.kernels.tiles import Tiles, assemble, finite, pick, quiet_overflow
from kernelopt.limits import require_memory

Index = np.ndarray | None


class Gram:
    """K[i, j] = kernel(row_points[i], column_points[j]), never held whole.

    Parameters
    ----------
    kernel : Kernel
    rows_points, column_points : Points
        As `kernel.points` returns them. Without `column_points`, the matrix is square.

    Notes
    -----
    In every method, `rows` and `columns` are arrays of row numbers, or None for all.

    Examples
    --------
    >>> from kernelopt.kernels import Polynomial
    >>> K = Gram(Polynomial(), np.array([[0.0], [1.0], [2.0]]))
    >>> K.block([1, 2], [2])
    array([[ 9.],
           [25.]])
    >>> K.times(np.array([1.0, 0.0, -1.0]))
    array([  0.,  -8., -24.])
    """

    def __init__(
        self, kernel: KernelCore, rows_points: Points, column_points: Points | None = None
    ) -> None:
        self._kernel = kernel
        self._square = column_points is None
        self._X = rows_points
        self._Z = rows_points if column_points is None else column_points
        if holds_objects(self._X) != holds_objects(self._Z):
            raise ValueError("one set of points holds objects, and the other rows of numbers")
        if self._X.shape[1] != self._Z.shape[1]:
            raise ValueError(f"X has {self._X.shape[1]} features, but Z has {self._Z.shape[1]}")
        self.shape: tuple[int, int] = self._X.shape[0], self._Z.shape[0]
        self._taken: Index = None
        self._viewed: Gram | None = None  # the matrix whose rows those are
        self._whole: dict[str, Any] = {}  # what is prepared for all rows, shared with views
        self._gathered: dict[str, Tiles] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_whole": {}, "_gathered": {}}

    def take(self, rows: Index) -> Gram:
        """K[rows], whose rows are gathered once for all later calls."""
        rows = _as_index(rows)
        if rows is None:
            return self
        view = copy.copy(self)
        view._whole, view._square, view._viewed = self._whole, False, self._origin
        view._taken = rows.copy() if self._taken is None else self._taken[rows]
        view.shape = len(rows), self.shape[1]
        return view

    def diagonal(self) -> np.ndarray:
        """k(x, x) for each row of a square matrix."""
        if not self._square:
            raise ValueError("only the Gram matrix of points against themselves has a diagonal")
        return self._diagonal().copy()

    def block(self, rows: Index = None, columns: Index = None) -> np.ndarray:
        """K[rows][:, columns], as a fresh float64 array."""
        rows, columns = _as_index(rows), _as_index(columns)
        height, width = self._size(rows, columns)
        if height == 0 or width == 0:
            return np.zeros((height, width))
        require_memory(8 * height * width, f"a {height} × {width} Gram matrix")
        symmetric = self._square and self._kernel._symmetric and _same(rows, columns)
        tiles = self._tiles("exact")
        tiles = tiles._replace(rows=pick(tiles.rows, rows), columns=pick(tiles.columns, columns))
        K = assemble(tiles, (height, width), symmetric=symmetric)
        if symmetric:
            np.fill_diagonal(K, pick(self._diagonal(), rows))
        return K

    @quiet_overflow
    def times(
        self,
        coef: np.ndarray,
        rows: Index = None,
        columns: Index = None,
        *,
        rough: bool = False,
        absolute: int = 0,
        careful: bool = False,
    ) -> np.ndarray:
        """K[rows][:, columns] @ coef, in float64, for `coef` of shape (k,) or (k, m).

        Columns whose coefficients are zero cost nothing. With `rough`, entries of K may be
        off by about 1e-5 of the kernel's largest value. The last `absolute` columns of `coef`
        meet the sizes of the terms of K instead. A `careful` sum errs by at most `careful_error`.
        """
        rows, columns = _as_index(rows), _as_index(columns)
        height, width = self._size(rows, columns)
        coef = np.asarray(coef, dtype=np.float64)
        if coef.ndim not in (1, 2) or len(coef) != width:
            raise ValueError(f"coef must have shape ({width},) or ({width}, m), not {coef.shape}")
        used = np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
        if height == 0 or used.size == 0:
            return np.zeros((height, *coef.shape[1:]))
        mirrored = (
            used.size >= FEWEST_MIRRORED
            and self._square
            and _same(rows, columns)
            and self._kernel._symmetric
        )
        if used.size < width:
            coef, columns = coef[used], used if columns is None else columns[used]
        largest = max(coef.max(), -coef.min())
        if not math.isfinite(largest):
            raise ValueError("coef contains NaN or inf")

        if self._kernel.explicit:
            features = self._tiles("features")
            left, right = pick(features.rows, rows), pick(features.columns, columns)
            product = left @ (right.T @ coef)
            if absolute:
                product[:, -absolute:] = abs(left) @ (abs(right).T @ coef[:, -absolute:])
            return finite(product)
        # An exact rescaling keeps the coefficients inside float32's range.
        unit = math.ldexp(0.5, math.frexp(largest)[1])
        is_long = used.size <= SHORT_SUM
        coef, sums = coef / unit, Summation(absolute, careful, is_long)
        if mirrored:
            product = np.empty((height, *coef.shape[1:]))
            product[used] = self._pass(columns, columns, coef, sums, rough, symmetric=True)
            if (rest := np.delete(np.arange(height), used)).size:
                others = rest if rows is None else rows[rest]
                product[rest] = self._pass(others, columns, coef, sums, rough)
        else:
            product = self._pass(rows, columns, coef, sums, rough).astype(float, copy=False)
        product *= unit
        return finite(product)

    def replicas(self) -> Replicas | None:
        """The whole matrix on the workers, if a solve with a client is in progress."""
        if (session := session_for(self._kernel)) is None:
            return None
        if self._origin not in session.replicas:
            session.replicas[self._origin] = Replicas(session, self._kernel, self._X, self._Z)
        return session.replicas[self._origin]

    @property
    def _origin(self) -> Gram:
        return self._viewed or self

    def _pass(
        self,
        rows: Index,
        columns: Index,
        coef: np.ndarray,
        sums: Summation,
        rough: bool,
        symmetric: bool = False,
    ) -> np.ndarray:
        height = self._size(rows, columns)[0]
        if is_worth_sending(height, coef) and (replicas := self.replicas()):
            rows = rows if self._taken is None else pick(self._taken, rows)
            return multiply_on_workers(
                replicas, rows, columns, height, coef, sums, rough=rough, symmetric=symmetric
            )
        tiles = self._tiles("rough" if rough else "exact")
        tiles = tiles._replace(columns=pick(tiles.columns, columns))
        if symmetric:
            return multiply_symmetric(tiles._replace(rows=pick(tiles.rows, rows)), coef, sums)
        return multiply(tiles, rows, height, coef, sums)

    def _size(self, rows: Index, columns: Index) -> tuple[int, int]:
        height, width = self.shape
        return height if rows is None else len(rows), width if columns is None else len(columns)

    @quiet_overflow
    def _diagonal(self) -> np.ndarray:
        if "diagonal" not in self._whole:
            self._whole["diagonal"] = finite(self._kernel._diagonal(self._X))
        return self._whole["diagonal"]

    def _tiles(self, kind: str) -> Tiles:
        if kind not in self._gathered:
            if kind not in self._whole:
                self._whole[kind] = self._prepare(kind)
            whole = self._whole[kind]
            self._gathered[kind] = whole._replace(rows=pick(whole.rows, self._taken))
        return self._gathered[kind]

    @quiet_overflow
    def _prepare(self, kind: str) -> Tiles:
        if kind != "features":
            return self._kernel._tiles(self._X, self._Z, kind == "rough")
        left = self._kernel.features(self._X)
        right = left if self._Z is self._X else self._kernel.features(self._Z)
        return Tiles(left, right, np.inner)


def _as_index(index: Any) -> Index:
    if index is None:
        return None
    index = np.asarray(index)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
        raise TypeError(f"rows and columns must be flat arrays of integers, not of {index.dtype}")
    return index.astype(np.intp, copy=False)


def _same(rows: Index, columns: Index) -> bool:
    if rows is None or columns is None or rows is columns:
        return rows is columns
    return np.array_equal(rows, columns)
