"""What kernelopt's own kernels share: they are immutable values with fast tiles."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse

from kernelopt.arrays import Points, as_number, as_points, column_names, read_only, same_points
from kernelopt.kernels.base import Kernel
from kernelopt.kernels.calculus.leibniz import Axes, Table, joined
from kernelopt.kernels.core import KernelCore
from kernelopt.kernels.tiles import Tiles, assemble

# What is true of a built-in formula, and need not be true of a `gram` written over it.
_VALUES = (
    *("trusted", "explicit", "features", "_symmetric", "_strictly_positive", "_never_negative"),
    *("_tiles", "_diagonal", "_leaf_kernels", "_written", "_entry_rounding", "_feature_rounding"),
    "_feature_derivative",
)
# The same, of a `gram_derivative`.
_DERIVATIVES = (
    *("_obstacle", "_dependence", "_derivative_table", "_feature_bounds", "_majorants"),
    *("_is_smoother_by_term", "_parameter_gradient"),
)


class BuiltIn(Kernel):
    """A kernel that writes its formula once, in `_formula`, as tiles."""

    trusted = True
    _symmetric = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        lost = _DERIVATIVES if hasattr(cls, "gram_derivative") else ()
        for name in _VALUES + _DERIVATIVES if cls.gram is not BuiltIn.gram else lost:
            if is_ours(next(base for base in cls.__mro__ if name in vars(base))):
                setattr(cls, name, vars(KernelCore)[name])

    @abstractmethod
    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        """The tiles of k(X, Z), as `_tiles` gives them."""

    def points(self, X: Any, name: str = "X") -> Points:
        """Check that X holds rows of numbers, and return a read-only copy."""
        return as_points(X, name)

    def gram(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """The matrix of k(x, z), for two blocks of rows. Calling the kernel is the usual way."""
        kernel = self._bound_to(column_names(X))
        rows, columns = kernel.points(X), kernel.points(Z, "Z")
        shape = rows.shape[0], columns.shape[0]
        return assemble(kernel._formula(rows, columns, False), shape, symmetric=False)

    def _tiles(self, X: Points, Z: Points, rough: bool) -> Tiles:
        return self._formula(X, Z, rough)

    def _obstacle(self, order: int) -> str:
        return f"{self!r} gives none; a Kernel of your own can, by a method gram_derivative"

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        raise ValueError(f"{self!r} has no gradient in {name}")

    def _length(self, lower: np.ndarray, upper: np.ndarray, axes: Axes) -> np.ndarray | float:
        """The largest ‖∂φ(x)‖ in each box: the root of that derivative of k in both arguments."""
        return np.inf

    def _modulus(self, half: np.ndarray, axes: Axes, length: np.ndarray) -> np.ndarray | float:
        """A modulus over boxes of these half sides that needs no further derivative."""
        return np.inf

    def _feature_bounds(
        self, lower: np.ndarray, upper: np.ndarray, axes: Axes, moduli: bool
    ) -> Any:
        def length(axes: Axes) -> np.ndarray:
            exists = not (axes and self._obstacle(len(axes)))
            return np.full(len(lower), self._length(lower, upper, axes) if exists else np.inf)

        size, half = length(axes), (upper - lower) / 2
        change = 2 * size
        if moduli and np.isfinite(size).any():
            wide = np.flatnonzero(half.any(axis=0)).tolist()
            steps = sum(half[:, j] * length(joined(axes, (j,))) for j in wide)
            change = np.fmin(change, np.fmin(steps, self._modulus(half, axes, size)))
        return np.array([size, change])

    def _store(self, **values: Any) -> None:
        vars(self).update(values, _stored=(*vars(self).get("_stored", ()), *values))

    def _identity(self) -> tuple[Any, ...]:
        return tuple(self._arguments().values())

    def __setattr__(self, name: str, value: Any) -> None:
        self._require_mutable(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        self._require_mutable(name)
        super().__delattr__(name)

    def _require_mutable(self, name: str) -> None:
        if is_ours(type(self)) or name in vars(self).get("_stored", ()):
            raise AttributeError(f"{self!r} is immutable; replace(...) gives a changed copy")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in state.get("_stored", ()):
            if _is_matrix(state[name]):
                read_only(state[name])

    def __sklearn_clone__(self) -> Self:
        return self if is_ours(type(self)) else super().__sklearn_clone__()

    def __eq__(self, other: object) -> bool:
        # A user's subclass may hold state that we cannot see.
        if self is other or type(other) is not type(self) or not is_ours(type(self)):
            return self is other
        mine, theirs = self._identity(), other._identity()
        return len(mine) == len(theirs) and all(map(_same, mine, theirs))

    def __hash__(self) -> int:
        return hash((type(self), *(v for v in self._identity() if isinstance(v, int | float))))


def as_degree(value: Any, name: str) -> int:
    """Return a non-negative whole number; other powers of a kernel need not be kernels."""
    degree = as_number(value, name)
    if not degree.is_integer():
        raise ValueError(f"{name} must be a whole number, not {value}, or the result is no kernel")
    return int(degree)


def as_kernel(value: Any, name: str) -> Kernel:
    """Return the value if it is a kernel."""
    if not isinstance(value, Kernel):
        raise TypeError(f"{name} must be a Kernel, such as RBF(), not {type(value).__name__}")
    return value


def is_ours(cls: type) -> bool:
    """Whether the class is built in, and no subclass of the user's."""
    return cls.__module__.startswith("kernelopt.kernels.")


def _same(mine: Any, theirs: Any) -> bool:
    if _is_matrix(mine) or _is_matrix(theirs):
        return _is_matrix(mine) and _is_matrix(theirs) and same_points(mine, theirs)
    return mine == theirs


def _is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) or sparse.issparse(value)
