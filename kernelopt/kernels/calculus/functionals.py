"""Values and derivatives of f at points: the linear functionals that a program reads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from kernelopt.arrays import ColumnNames, Points, dense, holds_objects, stack_points
from kernelopt.kernels.base import Kernel
from kernelopt.kernels.calculus.leibniz import Axes
from kernelopt.kernels.calculus.remainders import missing_derivative
from kernelopt.kernels.core import HIGHEST_ORDER, derivative, diagonal_by_blocks
from kernelopt.kernels.formulas.builtin import BuiltIn
from kernelopt.kernels.formulas.columns import column_number
from kernelopt.kernels.formulas.explicit import Explicit
from kernelopt.kernels.operators.distinct import distinct_rows
from kernelopt.kernels.operators.gram import Gram
from kernelopt.kernels.tiles import Bundle, Tiles, pick


@dataclass(frozen=True, eq=False)
class Functionals:
    """Row i takes f to its derivative at points[i] along axes[i], in which -1 fills unused places.

    Examples
    --------
    >>> from kernelopt.kernels import RBF
    >>> origin = np.zeros((1, 1))
    >>> rows = Functionals.stack([Functionals.at(origin), Functionals.at(origin, (0, 0))])
    >>> rows.gram(RBF(gamma=1)).block()
    array([[ 1., -2.],
           [-2., 12.]])
    """

    points: Points
    axes: np.ndarray

    @classmethod
    def at(cls, points: Points, axes: Axes = ()) -> Functionals:
        """The same derivative at every point; without `axes`, the values."""
        return cls(points, np.full((points.shape[0], len(axes)), axes, dtype=np.intp))

    @classmethod
    def stack(cls, parts: Sequence[Functionals]) -> Functionals:
        """The rows of the parts, in order."""
        depth = max(part.axes.shape[1] for part in parts)
        points = stack_points([part.points for part in parts])
        return cls(points, np.vstack([part._padded(depth) for part in parts]))

    def __len__(self) -> int:
        return len(self.axes)

    def __getitem__(self, rows: np.ndarray | slice) -> Functionals:
        return Functionals(self.points[rows], self.axes[rows])

    @property
    def orders(self) -> np.ndarray:
        """The order of each derivative: 0 for a value."""
        return (self.axes >= 0).sum(axis=1)

    def groups(self) -> Iterator[tuple[Axes, Any]]:
        """Each derivative that occurs, with its rows."""
        return _groups(*_kinds(self.axes))

    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """As `distinct_rows`."""
        return distinct_rows(self._encoded(self.axes.shape[1]))

    def as_points(self, kernel: Kernel) -> tuple[Kernel, Points]:
        """A kernel and points that have the same Gram matrix."""
        depth = int(self.orders.max(initial=0))
        return Differentiated(kernel, depth) if depth else kernel, self._encoded(depth)

    def gram(self, kernel: Kernel, columns: Functionals | None = None) -> Gram:
        """The inner products of their representers, with each other or with those of `columns`."""
        if columns is None:
            return Gram(*self.as_points(kernel))
        depth = int(max(self.orders.max(initial=0), columns.orders.max(initial=0)))
        wrapped = Differentiated(kernel, depth) if depth else kernel
        return Gram(wrapped, self._encoded(depth), columns._encoded(depth))

    def features(self, kernel: Kernel, center: np.ndarray | None = None) -> Points:
        """Their representers as rows, for an explicit kernel. Values are taken from `center`."""
        kinds, labels = _kinds(self.axes)
        parts = []
        for axes, rows in _groups(kinds, labels):
            points = pick(self.points, rows)
            if axes:
                parts.append(kernel._feature_derivative(points, axes))
            else:
                parts.append(centered_features(kernel, points, center))
        if len(parts) == 1:
            return parts[0]
        return stack_points(parts)[np.argsort(np.argsort(labels, kind="stable"))]

    def _padded(self, depth: int) -> np.ndarray:
        """The axes in `depth` columns, descending, so that equal derivatives have equal rows."""
        axes = np.hstack([self.axes, np.full((len(self), depth), -1)])
        return -np.sort(-axes, axis=1)[:, :depth]

    def _encoded(self, depth: int) -> Points:
        """The points of `Differentiated`."""
        if not depth:
            return self.points
        axes = self._padded(depth) + 1.0
        if isinstance(self.points, np.ndarray):
            return np.hstack([self.points, axes])
        return sparse.hstack([self.points, sparse.csr_array(axes)], format="csr")


class Differentiated(BuiltIn):
    """The kernel between functionals. Its points are x, then `depth` columns of axes plus 1.

    So whatever works with a kernel's Gram matrix works with derivatives too.
    """

    kernel: Kernel
    depth: int

    def __init__(self, kernel: Kernel, depth: int) -> None:
        self._store(kernel=kernel, depth=depth)

    @property
    def trusted(self) -> bool:  # type: ignore[override]
        # A proof for a user's kernel says nothing of the derivatives written beside it.
        written = any(hasattr(leaf, "gram_derivative") for leaf in self.kernel._leaf_kernels())
        return self.kernel.trusted and not written

    @property
    def _symmetric(self) -> bool:  # type: ignore[override]
        return self.kernel._symmetric and self.trusted

    def decoded(self, X: Points) -> tuple[Points, np.ndarray]:
        """The points x, and the order of the derivative at each."""
        return X[:, : -self.depth], np.count_nonzero(dense(X[:, -self.depth :]), axis=1)

    def _decoded(self, X: Points) -> tuple[Points, list[Axes], np.ndarray]:
        axes = dense(X[:, -self.depth :]).astype(np.intp) - 1
        return X[:, : -self.depth].copy(), *_kinds(axes)

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        left, left_kinds, left_labels = decoded = self._decoded(X)
        right, right_kinds, right_labels = decoded if Z is X else self._decoded(Z)
        values = self.kernel._tiles(left, right, rough)

        def block(x: Bundle, z: Bundle, a: Axes, b: Axes) -> np.ndarray:
            if a or b:
                return derivative(self.kernel, x[1], z[1], a, b)
            return values.evaluate(x[0], z[0])

        def evaluate(x: Bundle, z: Bundle) -> np.ndarray:
            rows, columns = list(_groups(left_kinds, x[2])), list(_groups(right_kinds, z[2]))
            if len(rows) == len(columns) == 1:
                return block(x, z, rows[0][0], columns[0][0])
            tile: np.ndarray = np.empty((len(x[2]), len(z[2])))
            for a, i in rows:
                for b, j in columns:
                    where = (i, j) if slice in (type(i), type(j)) else np.ix_(i, j)
                    tile[where] = block(pick(x, i), pick(z, j), a, b)
            return tile

        rows = Bundle([values.rows, left, left_labels])
        columns = Bundle([values.columns, right, right_labels])
        # Features are computed tile by tile here, and may be a user's code.
        has_map = any(isinstance(leaf, Explicit) for leaf in self.kernel._leaf_kernels())
        return Tiles(rows, columns, evaluate, values.thread_safe and self.trusted and not has_map)

    def _diagonal(self, X: Points) -> np.ndarray:
        points, kinds, labels = self._decoded(X)
        diagonal = np.empty(len(labels))
        for axes, rows in _groups(kinds, labels):
            gram, part = partial(derivative, self.kernel, a=axes, b=axes), pick(points, rows)
            diagonal[rows] = diagonal_by_blocks(gram, part) if axes else self.kernel._diagonal(part)
        return diagonal

    def __repr__(self) -> str:
        return f"{self.kernel!r} with its derivatives"


def checked_axes(
    kernel: Kernel, points: Points, axes: Any, names: ColumnNames = None, shown: ColumnNames = None
) -> Axes:
    """The `axes` of `f.derivative` as a sorted tuple, if the kernel has that derivative.

    An axis may be given by name: one of the `names` that the function knows, or of those `shown`
    with the points. Only the latter can put a number in doubt.
    """
    listed = tuple(axes) if isinstance(axes, tuple | list) else (axes,)
    if any(isinstance(axis, bool) or not isinstance(axis, str | Integral) for axis in listed):
        raise TypeError(
            f"axes must be a column number or name, or a tuple of them, not {axes!r:.60}"
        )
    given = [column_number(a, shown or (names if isinstance(a, str) else None)) for a in listed]
    if not 1 <= len(given) <= HIGHEST_ORDER:
        raise ValueError(
            f"axes must name one column, or two for a second derivative, not {len(given)}"
        )
    if holds_objects(points):
        raise ValueError("f has no derivative at points that are objects, not rows of numbers")
    width = points.shape[1]
    if not all(0 <= axis < width for axis in given):
        raise ValueError(f"axes must be column numbers from 0 to {width - 1}, not {axes}")
    numbers = tuple(sorted(map(int, given)))
    if reason := missing_derivative(kernel, numbers):
        has_first = not any(missing_derivative(kernel, (axis,)) for axis in numbers)
        raise ValueError(f"f has no {'second ' if has_first else ''}derivative: {reason}")
    return numbers


def centered_features(kernel: Kernel, points: Points, center: np.ndarray | None) -> Points:
    """φ(points) - center. A kernel with more digits than float64 subtracts before it rounds."""
    if center is not None and hasattr(kernel, "features_from"):
        return kernel.features_from(points, center)
    return shifted(kernel.features(points), center)


def shifted(features: Points, center: np.ndarray | None) -> Points:
    """features - center. Sparse features stay sparse in the columns where the center is zero."""
    if center is None:
        return features
    if not sparse.issparse(features):
        return features - center
    ones = sparse.csr_array(np.ones((features.shape[0], 1)))
    return features - ones @ sparse.csr_array(center[None])


def _kinds(axes: np.ndarray) -> tuple[list[Axes], np.ndarray]:
    """The different derivatives, and which of them each row is."""
    if not axes.size:
        return [()], np.zeros(len(axes), dtype=np.intp)
    first, labels = distinct_rows(axes)
    return [tuple(sorted(row[row >= 0].tolist())) for row in axes[first]], labels


def _groups(kinds: list[Axes], labels: np.ndarray) -> Iterator[tuple[Axes, Any]]:
    """Each derivative that occurs, with its rows: a slice where they are consecutive."""
    for label in np.bincount(labels).nonzero()[0]:
        rows = (labels == label).nonzero()[0]
        is_run = rows[-1] - rows[0] == len(rows) - 1
        yield kinds[label], slice(rows[0], rows[-1] + 1) if is_run else rows
