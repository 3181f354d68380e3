"""The Gaussian kernel."""

from typing import Any

import numpy as np

from kernelopt.arrays import Points
from kernelopt.kernels.calculus.leibniz import Table
from kernelopt.kernels.formulas.distances import negative_squares
from kernelopt.kernels.formulas.formula import ATOM, Term, Writer
from kernelopt.kernels.formulas.radial import Radial
from kernelopt.kernels.formulas.widths import Exponential, Widths
from kernelopt.kernels.tiles import Tiles, cut_off_exp


class RBF(Exponential, Radial):
    """k(x, z) = exp(-‖x - z‖²/(2·sigma²)) = exp(-gamma·‖x - z‖²), the Gaussian kernel.

    Parameters
    ----------
    sigma : float or array of shape (d,), default 1
        The width, in the units of x, or one for each column.
    gamma : float or array of shape (d,), optional
        1/(2·sigma²), as in LIBSVM and scikit-learn. Give one of the two; both can be read.

    Examples
    --------
    >>> RBF(sigma=2).gamma
    0.125
    >>> RBF(gamma=1)([[0], [1]]).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """

    _is_gaussian = True
    _slope = 1.0

    @property
    def _rate(self) -> Any:
        return self.gamma

    def _gamma(self, sigma: Widths) -> Widths:
        return 0.5 / sigma / sigma

    def _sigma(self, gamma: Widths) -> Widths:
        return (0.5 / gamma) ** 0.5

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        tiles, bound = negative_squares(X, Z, self.gamma, 1, rough)
        return tiles.then(lambda exponents: cut_off_exp(exponents, bound))

    def _written(self, writer: Writer) -> Term:
        if self._has_one_gamma:
            return writer.term(ATOM, "exp(−@)", writer.times(self.gamma, "‖x − z‖²"))
        pattern = "exp(−‖(x − z)/@‖²/2)" if np.ndim(self.sigma) else "exp(−‖x − z‖²/(2·@²))"
        return writer.term(ATOM, pattern, self.sigma)

    def _obstacle(self, order: int) -> str:
        return ""

    def _profile(self, n: int, power: float, r: np.ndarray) -> np.ndarray:
        return (-1) ** n * r**power * np.exp(-r * r)

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        exponent = 1 if name == "gamma" else -2
        return exponent * self._rate_gradient(X, Z, weights) / getattr(self, name)
