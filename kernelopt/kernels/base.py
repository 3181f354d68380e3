"""What every kernel can do, given the one method that it writes."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from kernelopt.arrays import Points, as_floats, as_points, dense
from kernelopt.kernels.gram import Gram
from kernelopt.kernels.psd import Report, examine
from kernelopt.kernels.tiles import Tiles, spans

if TYPE_CHECKING:
    from types import ModuleType


class Kernel(ABC):
    """k(x, z) = φ(x)·φ(z). A subclass writes `gram`, and nothing else.

    Kernels combine by ``+`` and ``*`` with each other and with non-negative numbers, and by
    ``**`` with a whole number.

    Attributes
    ----------
    trusted : bool
        Whether the kernel is positive semidefinite by construction. One that is not trusted is
        checked on the points of each program. Set it on your own kernel only if you have a proof.
    explicit : bool
        Whether `features` gives φ, so that w has coordinates.

    Examples
    --------
    >>> class Minimum(Kernel):
    ...     def gram(self, X, Z):
    ...         return np.minimum(X, Z.T)
    >>> (2 * Minimum() + 1)([[1], [3]])
    array([[3., 3.],
           [3., 7.]])
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to our operators

    if TYPE_CHECKING:  # read-only here, so that a subclass may give a value or a property

        @property
        def trusted(self) -> bool: ...
        @property
        def explicit(self) -> bool: ...
        @property
        def _symmetric(self) -> bool: ...

    else:
        trusted = explicit = _symmetric = False

    @abstractmethod
    def gram(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        """The (len(X), len(Z)) matrix of k(x, z), for two dense float64 blocks of rows."""

    def __call__(self, X: Any, Z: Any = None) -> np.ndarray:
        """The Gram matrix of the rows of X against those of Z, or against themselves."""
        columns = None if Z is None else self.points(Z, "Z")
        return Gram(self, self.points(X), columns).block(None, None)

    def points(self, X: Any, name: str = "X") -> Points:
        """Check that X holds points of this kernel, and return a read-only copy."""
        return as_points(X, name)

    def features(self, points: Points) -> Points:
        """φ(x) for each row, if the kernel is explicit."""
        raise TypeError(f"{self!r} has no explicit features: it is known only by its Gram matrix")

    def check(self, X: Any) -> Report:
        """Test symmetry, Cauchy-Schwarz and positive semidefiniteness on the rows of X."""
        return examine(self, self.points(X))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments; if `deep`, also those of its kernels, as ``left__sigma``."""
        params = self._arguments()
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def replace(self, **params: Any) -> Self:
        """A new kernel, with some of the parameters that `get_params` names changed."""
        arguments = self._arguments()
        if lost := [name for name in self._argument_names() if name not in arguments]:
            raise TypeError(
                f"{type(self).__name__} must store its argument as self.{lost[0]} to be rebuilt"
            )
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            part = params.get(name, arguments.get(name))
            if name not in arguments or (rest and not isinstance(part, Kernel)):
                known = ", ".join(self.get_params()) or "none"
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {known}")
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                arguments[name] = value
        for name, changes in nested.items():
            arguments[name] = arguments[name].replace(**changes)
        return type(self)(**arguments)

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        given = [f"{k}={_brief(v)}" for k, v in self._arguments().items() if v is not None]
        return f"{type(self).__name__}({', '.join(given)})"

    def __add__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return _algebra().Sum(self, other)
        return _algebra().Shifted(self, other) if isinstance(other, Real) else NotImplemented

    def __radd__(self, other: float) -> Kernel:
        return self if isinstance(other, Real) and other == 0 else self + other  # sum() starts at 0

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Kernel):
            return _algebra().Product(self, other)
        return _algebra().Scaled(self, other) if isinstance(other, Real) else NotImplemented

    def __rmul__(self, other: float) -> Kernel:
        return self * other

    def __pow__(self, degree: int) -> Kernel:
        return _algebra().Power(self, degree)

    def _argument_names(self) -> list[str]:
        parameters = inspect.signature(type(self).__init__).parameters.values()
        named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
        return [parameter.name for parameter in list(parameters)[1:] if parameter.kind in named]

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._argument_names() if hasattr(self, name)}

    def _tiles(self, X: Points, Z: Points, rough: bool) -> Tiles:
        # Nothing says that a user's code may run on two threads at once.
        return Tiles(X, Z, self._checked_gram, thread_safe=False)

    def _diagonal(self, X: Points) -> np.ndarray:
        n = X.shape[0]
        blocks = (X[i] for i in spans(n, min(32, (n + 1) // 2)))
        return np.concatenate([self._checked_gram(block, block).diagonal() for block in blocks])

    def _table_precision(self) -> float:
        """The eps of the coarsest stored Gram matrix inside this kernel, or 0 if there is none."""
        return 0.0

    def _checked_gram(self, X: Points, Z: Points) -> np.ndarray:
        name, shape = f"the result of {type(self).__name__}.gram", (X.shape[0], Z.shape[0])
        # Copies, so that a method which writes to its arguments harms nothing.
        K = as_floats(self.gram(dense(X).copy(), dense(Z).copy()), name)
        if K.shape != shape:
            raise ValueError(f"{name} must have shape (len(X), len(Z)) = {shape}, not {K.shape}")
        return K.copy()


def _algebra() -> ModuleType:
    from kernelopt.kernels import algebra  # its classes are kernels, so it imports this module

    return algebra


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Kernel):
        return repr(value)
    if (isinstance(value, np.ndarray) and value.ndim) or sparse.issparse(value):
        return f"<{'×'.join(map(str, value.shape))} array>"
    text = getattr(value, "__name__", None) or repr(value)
    return text if len(text) <= 40 and "\n" not in text else f"<{type(value).__name__}>"
