"""All that the package asks of a kernel, with the answers for a user's code.

A built-in kernel overrides what it knows better, in its own file. The methods are private, and
their names long, so that a user need not know them and will not take one by chance.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from kernelopt.arrays import ColumnNames, Points, as_floats, dense, holds_objects
from kernelopt.kernels.calculus.cells import Cells
from kernelopt.kernels.calculus.dependence import Dependence
from kernelopt.kernels.calculus.leibniz import VALUE, Axes, Order, Table, joined
from kernelopt.kernels.formulas.formula import ATOM, Term, Writer
from kernelopt.kernels.precision.entries import FEW, Rounding
from kernelopt.kernels.tiles import Tiles, spans

HIGHEST_ORDER = 2  # of a derivative that a program may use, and that a user's code is asked for
_DIAGONAL_BLOCK = 32  # large enough to share the cost of a call, small enough to waste little


class KernelCore(ABC):
    """The side of `Kernel` that Gram matrices, derivatives and bounds see."""

    if TYPE_CHECKING:  # read-only here, so that a subclass may give a value or a property

        @property
        def trusted(self) -> bool: ...
        @property
        def explicit(self) -> bool: ...
        @property
        def _symmetric(self) -> bool: ...
        @property
        def _strictly_positive(self) -> bool: ...

    else:
        trusted = explicit = _symmetric = _strictly_positive = False

    _never_negative = False  # whether no entry is negative
    _is_smoother_by_term = False  # whether k(x, z) has derivatives in x that its functions lack

    @abstractmethod
    def gram(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """The (len(X), len(Z)) matrix of k(x, z), for two dense float64 blocks of rows.

        Points that are not rows of numbers, such as strings or graphs, come as two lists.
        """

    def features(self, points: Points) -> Points:
        """φ(x) for each row, if the kernel is explicit."""
        raise TypeError(f"{self!r} has no explicit features: it is known only by its Gram matrix")

    def _tiles(self, X: Points, Z: Points, rough: bool) -> Tiles:
        """The tiles of k(X, Z). With `rough`, they may be float32 where that is right to 1e-5."""
        # Nothing says that a user's code may run on two threads at once.
        return Tiles(X, Z, partial(_called, self, "gram"), thread_safe=False)

    def _diagonal(self, X: Points) -> np.ndarray:
        return diagonal_by_blocks(partial(_called, self, "gram"), X)

    def _table_precision(self) -> float:
        """The eps of the coarsest stored Gram matrix inside this kernel, or 0 if there is none."""
        return 0.0

    def _leaf_kernels(self) -> list[Any]:
        """The kernels that sums, products and `on` have made into this one."""
        return [self]

    def _bound_to(self, names: ColumnNames) -> Self:
        """The kernel for a table with these columns."""
        return self

    def _written(self, writer: Writer) -> Term:
        name = getattr(getattr(self, "function", None), "__name__", type(self).__name__)
        return writer.term(ATOM, "@(x, z)", writer.name(re.sub(r"\W", "", name)))

    def _obstacle(self, order: int) -> str:
        """Why its functions have no derivatives of this order above 0, if they have none."""
        name = type(self).__name__
        if not hasattr(self, "gram_derivative"):
            return f"{name} has no method gram_derivative(X, Z, x_axes, z_axes)"
        smoothness = getattr(self, "smoothness", HIGHEST_ORDER)
        return f"{name}.smoothness is {smoothness}" if order > smoothness else ""

    def _dependence(self, axes: Axes, width: int) -> Dependence | None:
        """Of that derivative of its functions; None if it vanishes."""
        return Dependence(frozenset(range(width)), self._obstacle(len(axes)) if axes else "")

    def _derivative_table(self, X: Points, Z: Points, orders: Sequence[Order]) -> Table:
        """k(X, Z) differentiated, for one tile. A derivative that does not exist is NaN."""
        table: Table = {}
        for a, b in orders:
            if (a, b) == VALUE:
                table[VALUE] = one_tile(self, X, Z)
            elif self._obstacle(max(len(a), len(b))):
                table[a, b] = np.nan
            else:
                table[a, b] = _called(self, "gram_derivative", X, Z, a, b)
        return table

    def _feature_derivative(self, X: Points, axes: Axes) -> Points:
        raise TypeError(f"{self!r} has explicit features, but no derivative of them")

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        """The gradient in a parameter of Σ weights·(those derivatives of k), over one tile."""
        shape = np.shape(attrgetter(name.replace("__", "."))(self))
        return sum(
            np.tensordot(
                weight, _called(self, "parameter_derivative", X, Z, name, *order, shape=shape)
            )
            for order, weight in weights.items()
        )

    def _feature_bounds(
        self, lower: np.ndarray, upper: np.ndarray, axes: Axes, moduli: bool
    ) -> Any:
        """Over each box, at least ‖∂φ(x)‖, and if `moduli`, at least ‖∂φ(x) − ∂φ(centre)‖.

        They are two rows. It is None if that derivative vanishes.
        """
        return np.full((2, len(lower)), np.inf)

    def _majorants(self, cells: Cells, Z: np.ndarray, orders: Sequence[Order], most: int) -> Table:
        """Entry [q, cell, z] bounds, all over the cell, the sizes of the Taylor terms of order q in
        x of that derivative of k(x, z). Here they come from Cauchy-Schwarz.
        """
        table = {}
        for a, b in orders:
            if (lengths := self._feature_bounds(Z, Z, b, False)) is not None:
                sizes = np.zeros((most + 1, len(cells), 1))
                for step in (step for q in range(most + 1) for step in cells.steps(q)):
                    found = self._feature_bounds(cells.lower, cells.upper, joined(a, step), False)
                    sizes[len(step), :, 0] += 0 if found is None else found[0] * cells.factor(step)
                table[a, b] = sizes * lengths[0]
        return table

    def _entry_rounding(self, X: Points, Z: Points, share: np.ndarray, tiled: bool) -> Rounding:
        """That of its tiles, or if not `tiled`, that of the values among its `_derivative_table`.

        It holds for all entries, and is sharpest where |k(x, z)| is `share` of ‖φ(x)‖‖φ(z)‖.
        """
        return Rounding(0.0, FEW)

    def _feature_rounding(self, X: Points, axes: Axes) -> Points | None:
        """The error of each feature or of its derivative, in eps; None if they are exact."""
        return None


def one_tile(kernel: KernelCore, X: Points, Z: Points) -> np.ndarray:
    """k(X, Z)."""
    tiles = kernel._tiles(X, Z, False)
    return tiles.evaluate(tiles.rows, tiles.columns)


def derivative(kernel: KernelCore, X: Points, Z: Points, a: Axes, b: Axes) -> np.ndarray:
    """k(X, Z), differentiated along `a` in x and along `b` in z. It is meant for one tile."""
    values, shape = (
        kernel._derivative_table(X, Z, [(a, b)]).get((a, b), 0.0),
        (X.shape[0], Z.shape[0]),
    )
    return values if np.shape(values) == shape else np.full(shape, values)


def feature_derivative(kernel: KernelCore, X: Points, axes: Axes) -> Points:
    """φ(X) of an explicit kernel, differentiated along `axes`."""
    return kernel._feature_derivative(X, axes) if axes else kernel.features(X)


def diagonal_by_blocks(gram: Callable[[Points, Points], np.ndarray], X: Points) -> np.ndarray:
    """The diagonal of gram(X, X), from small blocks along it."""
    n = X.shape[0]
    blocks = (X[i] for i in spans(n, min(_DIAGONAL_BLOCK, (n + 1) // 2)))
    return np.concatenate([gram(block, block).diagonal() for block in blocks])


def for_user(X: Points) -> Any:
    """A copy for a user's code, which may write to it: a dense matrix, or a list of objects."""
    return X[:, 0].tolist() if holds_objects(X) else dense(X).copy()


def _called(
    kernel: KernelCore, method: str, X: Points, Z: Points, *more: Any, shape: tuple = ()
) -> Any:
    """A fresh copy of what a user's method gives for X against Z."""
    name, wanted = f"the result of {type(kernel).__name__}.{method}", (X.shape[0], Z.shape[0])
    K = as_floats(getattr(kernel, method)(for_user(X), for_user(Z), *more), name)
    if K.shape != wanted + shape:
        written = f"(len(X), len(Z){', ...' if shape else ''})"
        raise ValueError(f"{name} must have shape {written} = {wanted + shape}, not {K.shape}")
    return K.copy()
