"""The exponential of the Manhattan distance."""

import numpy as np

from kernelopt.arrays import Points
from kernelopt.kernels.calculus.leibniz import VALUE, Axes, Table
from kernelopt.kernels.core import one_tile
from kernelopt.kernels.formulas.distances import column_steps, manhattan_error, negative_manhattan
from kernelopt.kernels.formulas.formula import ATOM, Term, Writer
from kernelopt.kernels.formulas.widths import Exponential, Widths
from kernelopt.kernels.precision.entries import FEW, Rounding, column_growth, of_decaying
from kernelopt.kernels.tiles import Tiles, cut_off_exp


class Laplacian(Exponential):
    """k(x, z) = exp(-‖x - z‖₁/sigma) = exp(-gamma·‖x - z‖₁).

    For the same formula in the Euclidean norm, use ``Matern(nu=0.5)``.

    Parameters
    ----------
    sigma : float or array of shape (d,), default 1
        The width, in the units of x, or one for each column.
    gamma : float or array of shape (d,), optional
        1/sigma, as in scikit-learn. Give one of the two; both can be read.

    Examples
    --------
    >>> Laplacian(sigma=2)([[0, 0]], [[1, 1]]).round(3)
    array([[0.368]])
    """

    _never_negative = _strictly_positive = True

    def _gamma(self, sigma: Widths) -> Widths:
        return 1 / sigma

    def _sigma(self, gamma: Widths) -> Widths:
        return 1 / gamma

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        tiles = negative_manhattan(X, Z, self.gamma)
        return tiles.then(lambda exponents: cut_off_exp(exponents, -exponents.min()))

    def _written(self, writer: Writer) -> Term:
        if self._has_one_gamma:
            return writer.term(ATOM, "exp(−@)", writer.times(self.gamma, "‖x − z‖₁"))
        return writer.term(ATOM, "exp(−@)", writer.distance(self.sigma, "₁"))

    def _obstacle(self, order: int) -> str:
        return f"{self!r} has a cusp at x = z, so it has no derivative"

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        weighted = weights[VALUE] * one_tile(self, X, Z)
        in_gamma = np.zeros(X.shape[1])
        for j, steps in column_steps(X, Z):
            in_gamma[j] = -np.vdot(weighted, np.abs(steps, out=steps))
        gradient = in_gamma if np.ndim(self.gamma) else in_gamma.sum()
        return gradient if name == "gamma" else -gradient * self.gamma / self.sigma

    def _length(self, lower: np.ndarray, upper: np.ndarray, axes: Axes) -> np.ndarray | float:
        return 1.0

    def _modulus(self, half: np.ndarray, axes: Axes, length: np.ndarray) -> np.ndarray | float:
        return np.sqrt(-2 * np.expm1(-(self.gamma * half).sum(axis=1)))

    def _entry_rounding(self, X: Points, Z: Points, share: np.ndarray, tiled: bool) -> Rounding:
        return of_decaying(2 + manhattan_error(X, Z, self.gamma), FEW * column_growth(X, Z), share)
