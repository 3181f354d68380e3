"""Kernels that have a width, or one for each column."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from kernelopt.arrays import ColumnNames, Points, as_floats, as_number, read_only, row_names
from kernelopt.kernels.formulas.builtin import BuiltIn

Widths = float | np.ndarray

_LARGEST = 1e300  # of a parameter, so that small multiples of it stay in range


class WithWidths(BuiltIn):
    """Its `sigma` is a number, or a read-only vector with an entry for each column."""

    sigma: Any
    _labels: ColumnNames = None  # of widths that came as a pandas Series

    def _widths(self, given: Any, name: str) -> Widths:
        if isinstance(given, Mapping):
            raise TypeError(
                f"{name} must be a number or a list. For widths by name, write "
                f"{type(self).__name__}(list(widths.values())).on(list(widths))"
            )
        if isinstance(given, str) or not np.iterable(given):
            return as_number(given, name, strict=True)
        widths = as_floats(given, name)
        if widths.ndim != 1 or not widths.size:
            raise ValueError(
                f"{name} must be a number, or a flat list with one for each column, but has "
                f"shape {widths.shape}"
            )
        as_number(widths.min(), f"{name}[{widths.argmin()}]", strict=True)
        self._store(_labels=row_names(given))
        return widths

    def points(self, X: Any, name: str = "X") -> Points:
        """Check that X holds rows of numbers, one for each width, and return a read-only copy."""
        points = super().points(X, name)
        if np.ndim(self.sigma) and self.sigma.size != points.shape[1]:
            raise ValueError(
                f"{self!r} has {self.sigma.size} width(s), one for each column, but {name} has "
                f"{points.shape[1]} column(s)"
            )
        return points

    def _bound_to(self, names: ColumnNames) -> Self:
        if names is not None and self._labels not in (None, names):
            raise ValueError(
                f"the widths of {self!r} are labelled {self._labels!s:.200}, but the columns "
                f"are {names!s:.200}; put the widths in the columns' order"
            )
        return self

    def _diagonal(self, X: Points) -> np.ndarray:
        return np.ones(X.shape[0])


class Exponential(WithWidths):
    """k(x, z) = exp(-gamma·distance), with a width given as either sigma or gamma."""

    gamma: Any
    _unused: str

    def __init__(self, sigma: Any = None, *, gamma: Any = None) -> None:
        if sigma is not None and gamma is not None:
            raise ValueError("give sigma or gamma, not both: each determines the other")
        self._store(_unused="gamma" if gamma is None else "sigma")
        with np.errstate(over="ignore"):
            if gamma is None:
                sigma = self._widths(1 if sigma is None else sigma, "sigma")
                gamma = in_range(self._gamma(sigma), "sigma")
            else:
                sigma = self._sigma(gamma := self._widths(gamma, "gamma"))
        self._store(sigma=_locked(sigma), gamma=_locked(gamma))

    @abstractmethod
    def _gamma(self, sigma: Widths) -> Widths: ...

    @abstractmethod
    def _sigma(self, gamma: Widths) -> Widths: ...

    def replace(self, **params: Any) -> Self:
        """A new kernel with another sigma or gamma, whichever this one was made with."""
        if params.get("sigma") is not None or params.get("gamma") is not None:
            params = dict.fromkeys({"sigma", "gamma"} & set(self._arguments())) | params
        return super().replace(**params)

    @property
    def _has_one_gamma(self) -> bool:
        return self._unused == "sigma" and not np.ndim(self.gamma)

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if "sigma" in arguments and "gamma" in arguments:
            arguments[self._unused] = None
        return arguments

    def _identity(self) -> tuple[Any, ...]:
        return (self.gamma,)


def in_range(derived: Any, name: str) -> Any:
    """Return what was derived from a parameter, unless float64 cannot work with it."""
    if not np.all((derived > 1 / _LARGEST) & (derived < _LARGEST)):
        raise ValueError(f"{name} is too large or too small for floating point; rescale the data")
    return derived


def _locked(widths: Widths) -> Widths:
    return read_only(widths) if np.ndim(widths) else widths
