"""The inverse multiquadric kernel, which falls as a power of the distance."""

import math
from typing import Any

import numpy as np

from kernelopt.arrays import Points, as_number
from kernelopt.kernels.calculus.leibniz import VALUE, Table, weighted_sum
from kernelopt.kernels.formulas.distances import negative_squares, squared_distances
from kernelopt.kernels.formulas.formula import DOT, Term, Writer
from kernelopt.kernels.formulas.radial import Radial
from kernelopt.kernels.formulas.widths import in_range
from kernelopt.kernels.tiles import Tiles


class InverseMultiquadric(Radial):
    """k(x, z) = 1/√(scale·‖x - z‖^power + c²).

    Parameters
    ----------
    c : float, default 1
        Positive: at c = 0 the kernel is infinite on the diagonal.
    scale : float, default 1
        Positive.
    power : float, default 2
        Above 0 and at most 2. Beyond 2 the formula is no kernel.

    Examples
    --------
    >>> InverseMultiquadric(c=4)([[0], [3]])
    array([[0.25, 0.2 ],
           [0.2 , 0.25]])
    """

    c: float
    scale: float
    power: float

    def __init__(self, c: float = 1, scale: float = 1, power: float = 2) -> None:
        c, scale = as_number(c, "c", strict=True), as_number(scale, "scale", strict=True)
        power = as_number(power, "power", strict=True)
        if power > 2:
            raise ValueError(f"power must be at most 2, not {power:g}, or the result is no kernel")
        in_range(c * c, "c")
        self._store(c=c, scale=scale, power=power)

    @property
    def _rate(self) -> Any:
        return np.float64(self.scale / self.c**2) ** (2 / self.power)

    @property
    def _slope(self) -> float:
        return 0.5 if self.power == 2 else np.inf

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        tiles, _ = negative_squares(X, Z, 1, self._slope * self.scale / self.c**2, rough=False)
        return tiles.then(self._of_squares)

    def _of_squares(self, tile: np.ndarray) -> np.ndarray:
        np.abs(tile, out=tile)
        if self.power != 2:
            tile **= self.power / 2
        tile *= self.scale
        tile += tile.dtype.type(self.c) ** 2
        return np.reciprocal(np.sqrt(tile, out=tile), out=tile)

    def _diagonal(self, X: Points) -> np.ndarray:
        return np.full(X.shape[0], 1 / self.c)

    def _written(self, writer: Writer) -> Term:
        distance = writer.times(self.scale, "‖x − z‖")
        return writer.term(DOT, "1/√{@^{@} + @²}}", distance, self.power, self.c)

    def _obstacle(self, order: int) -> str:
        return "" if self.power == 2 else f"{self!r} has a cusp at x = z, so it has no derivative"

    def _profile(self, n: int, power: float, r: np.ndarray) -> np.ndarray:
        falling = math.prod(-0.5 - i for i in range(n))  # n is 0 unless the kernel's power is 2
        return falling / self.c * r**power * (1 + r**self.power) ** (-0.5 - n)

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        if set(weights) == {VALUE}:
            squares = squared_distances(X, Z, 1.0)
            values = self._of_squares(squares.copy())
            # The share of k⁻² that the distance makes.
            share = self.scale * squares ** (self.power / 2) * values**2
            slopes = {
                "c": lambda: -self.c * values**2,
                "scale": lambda: -share / (2 * self.scale),
                "power": lambda: -share * np.log(np.where(squares > 0, squares, 1)) / 4,
            }
            return np.vdot(weights[VALUE], values * slopes[name]())
        if name == "power":
            raise ValueError(f"{self!r} has derivatives at power 2 alone, so no gradient in power")
        in_rate = self._rate_gradient(X, Z, weights)
        if name == "scale":
            return in_rate / self.scale
        return (
            -(2 * in_rate + weighted_sum(weights, self._derivative_table(X, Z, list(weights))))
            / self.c
        )
