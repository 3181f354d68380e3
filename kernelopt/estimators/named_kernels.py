"""scikit-learn's kernel names, as kernel objects."""

from typing import Any

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from kernelopt.arrays import Points, as_number
from kernelopt.kernels import RBF, Kernel, Laplacian, Linear, Polynomial, Sigmoid

NAMES = (
    "additive_chi2",
    "chi2",
    "cosine",
    "laplacian",
    "linear",
    "poly",
    "polynomial",
    "precomputed",
    "rbf",
    "sigmoid",
)


class Pairwise(Kernel):
    """A kernel that scikit-learn evaluates. Like a user's own, it is checked on the data."""

    def __init__(self, metric: Any, params: dict[str, Any]) -> None:
        self.metric, self.params = metric, params

    def gram(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return pairwise_kernels(X, Z, metric=self.metric, **self.params)


class Blockwise(Kernel):
    """A function from two matrices of rows to their Gram matrix."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def gram(self, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
        return self.function(X, Z)


def named_kernel(name: str, gamma: float, degree: float, coef0: float) -> Kernel:
    """The kernel that scikit-learn means by a name other than "precomputed"."""
    if name == "linear":
        return Linear()
    if name in ("rbf", "laplacian"):
        if gamma == 0:
            return Polynomial(degree=0)
        return RBF(gamma=gamma) if name == "rbf" else Laplacian(gamma=gamma)
    if name not in ("sigmoid", "poly", "polynomial"):
        return Pairwise(name, {"gamma": gamma} if name == "chi2" else {})
    coef0 = as_number(coef0, "coef0", minimum=-np.inf)
    if name == "sigmoid":
        return Sigmoid(scale=gamma, c=coef0)
    degree = as_number(degree, "degree")
    if degree.is_integer() and coef0 >= 0:
        return Polynomial(degree=int(degree), c=coef0, scale=gamma)
    # This formula is no kernel in general, but may be one on the data, or be repaired.
    return Pairwise(name, {"gamma": gamma, "degree": degree, "coef0": coef0})


def resolved_gamma(gamma: float | str | None, X: Points, weights: np.ndarray) -> float:
    """A number for "scale", "auto" or None. A row of weight k counts as k rows."""
    if gamma is not None and not isinstance(gamma, str):
        return as_number(gamma, "gamma")
    if gamma not in ("scale", "auto", None):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number, not {gamma!r}")
    if gamma != "scale":
        return 1 / X.shape[1]
    used = np.flatnonzero(weights)
    X = X[used]
    # Rounding in the mean must not pass for variance.
    if X.max() == X.min():
        return 1.0
    return 1 / (X.shape[1] * _variance(X, weights[used]))


def _variance(X: Points, weights: np.ndarray) -> float:
    """The variance of all entries, about their mean so that nothing cancels."""
    shares = weights / weights.sum() / X.shape[1]
    mean = shares @ X.sum(axis=1)
    if isinstance(X, np.ndarray):
        return float(shares @ ((X - mean) ** 2).sum(axis=1))
    stored = np.diff(X.indptr)
    zeros = shares @ (X.shape[1] - stored) * mean**2
    return float(np.repeat(shares, stored) @ (X.data - mean) ** 2 + zeros)
