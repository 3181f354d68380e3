"""The closure rules: K₁ + K₂, K₁K₂, cK, K + c and K^d are kernels."""

from abc import abstractmethod
from typing import Any

import numpy as np
from scipy import sparse

from kernelopt.arrays import Points, as_number
from kernelopt.kernels.base import Kernel
from kernelopt.kernels.builtin import BuiltIn, as_degree, as_kernel
from kernelopt.kernels.tiles import Bundle, Tiles, whole_power


class Composite(BuiltIn):
    """A kernel whose entries are a function of its parts' entries."""

    _parts: tuple[Kernel, ...]
    _binding: int  # of its operator, for the brackets in its repr

    @abstractmethod
    def _combine(self, *values: np.ndarray) -> np.ndarray:
        """The function, which may overwrite its arguments."""

    @property
    def trusted(self) -> bool:  # type: ignore[override]
        return all(part.trusted for part in self._parts)

    @property
    def _symmetric(self) -> bool:  # type: ignore[override]
        return all(part._symmetric for part in self._parts)

    def points(self, X: Any, name: str = "X") -> Points:
        """Check that X holds points of every part, and return a read-only copy."""
        # Tables go first, because they alone read a flat list.
        for part in sorted(self._parts, key=lambda part: not part._table_precision()):
            X = part.points(X, name)
        return X

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        parts = [part._tiles(X, Z, rough) for part in self._parts]

        def evaluate(rows: Bundle, columns: Bundle) -> np.ndarray:
            tiles = (part.evaluate(a, b) for part, a, b in zip(parts, rows, columns, strict=True))
            # Constants and products could leave float32's range.
            return self._combine(*(tile.astype(np.float64, copy=False) for tile in tiles))

        rows, columns = Bundle(p.rows for p in parts), Bundle(p.columns for p in parts)
        return Tiles(rows, columns, evaluate, all(part.thread_safe for part in parts))

    def _diagonal(self, X: Points) -> np.ndarray:
        return self._combine(*(part._diagonal(X) for part in self._parts))

    def _table_precision(self) -> float:
        return max(part._table_precision() for part in self._parts)


class Additive(Composite):
    """A composite that has explicit features if its parts do."""

    @abstractmethod
    def _join(self, *features: Points) -> Points:
        """Its features, from those of its parts."""

    @property
    def explicit(self) -> bool:
        return all(part.explicit for part in self._parts)

    def features(self, points: Points) -> Points:
        """φ(x) for each row, if every part is explicit."""
        return self._join(*(part.features(points) for part in self._parts))


class Sum(Additive):
    """k(x, z) = left(x, z) + right(x, z), whose features are the two sets side by side."""

    _binding = 1
    left: Kernel
    right: Kernel

    def __init__(self, left: Kernel, right: Kernel) -> None:
        parts = as_kernel(left, "left"), as_kernel(right, "right")
        self._store(left=left, right=right, _parts=parts)

    def _combine(self, *values: np.ndarray) -> np.ndarray:
        return np.add(values[0], values[1], out=values[0])

    def _join(self, *features: Points) -> Points:
        return _side_by_side(*features)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Shifted(Additive):
    """k(x, z) = kernel(x, z) + constant, which adds the feature √constant."""

    _binding = 1
    kernel: Kernel
    constant: float

    def __init__(self, kernel: Kernel, constant: float) -> None:
        constant = _non_negative(constant, "a constant added to a kernel")
        self._store(kernel=kernel, constant=constant, _parts=(as_kernel(kernel, "kernel"),))

    def _combine(self, *values: np.ndarray) -> np.ndarray:
        return np.add(values[0], self.constant, out=values[0])

    def _join(self, *features: Points) -> Points:
        return _side_by_side(*features, np.full((features[0].shape[0], 1), self.constant**0.5))

    def __repr__(self) -> str:
        return f"{self.kernel!r} + {self.constant:g}"


class Scaled(Additive):
    """k(x, z) = factor·kernel(x, z), which multiplies the features by √factor."""

    _binding = 2
    kernel: Kernel
    factor: float

    def __init__(self, kernel: Kernel, factor: float) -> None:
        factor = _non_negative(factor, "a kernel's factor")
        self._store(kernel=kernel, factor=factor, _parts=(as_kernel(kernel, "kernel"),))

    def _combine(self, *values: np.ndarray) -> np.ndarray:
        return np.multiply(values[0], self.factor, out=values[0])

    def _join(self, *features: Points) -> Points:
        return features[0] * self.factor**0.5

    def __repr__(self) -> str:
        return f"{self.factor:g} * {_bracketed(self.kernel, 2)}"


class Product(Composite):
    """k(x, z) = left(x, z)·right(x, z)."""

    _binding = 2
    left: Kernel
    right: Kernel

    def __init__(self, left: Kernel, right: Kernel) -> None:
        parts = as_kernel(left, "left"), as_kernel(right, "right")
        self._store(left=left, right=right, _parts=parts)

    def _combine(self, *values: np.ndarray) -> np.ndarray:
        return np.multiply(values[0], values[1], out=values[0])

    def __repr__(self) -> str:
        return f"{_bracketed(self.left, 2)} * {_bracketed(self.right, 2)}"


class Power(Composite):
    """k(x, z) = kernel(x, z)^degree."""

    _binding = 3
    kernel: Kernel
    degree: int

    def __init__(self, kernel: Kernel, degree: int) -> None:
        degree = as_degree(degree, "a kernel's power")
        self._store(kernel=kernel, degree=degree, _parts=(as_kernel(kernel, "kernel"),))

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        return super()._formula(X, Z, rough and self.degree <= 3)  # the error grows with the degree

    def _combine(self, *values: np.ndarray) -> np.ndarray:
        return whole_power(values[0], self.degree)

    def __repr__(self) -> str:
        return f"{_bracketed(self.kernel, 4)} ** {self.degree}"


def _non_negative(value: float, name: str) -> float:
    number = as_number(value, name, minimum=-np.inf)
    if number < 0:
        raise ValueError(f"{name} must be non-negative, not {number:g}, or the result is no kernel")
    return number


def _side_by_side(*features: Points) -> Points:
    if all(isinstance(part, np.ndarray) for part in features):
        return np.hstack(features)
    return sparse.hstack([sparse.csr_array(part) for part in features], format="csr")


def _bracketed(part: Kernel, binding: int) -> str:
    return f"({part!r})" if isinstance(part, Composite) and part._binding < binding else repr(part)
