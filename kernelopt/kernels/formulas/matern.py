"""The Matérn kernels, whose functions have a chosen number of derivatives."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from kernelopt.arrays import Points, as_number
from kernelopt.kernels.calculus.cells import Cells
from kernelopt.kernels.calculus.leibniz import Order, Table, weighted_sum
from kernelopt.kernels.calculus.radial_derivatives import distance_ranges, pairings
from kernelopt.kernels.formulas.bessel import LARGE_ORDER, is_elementary, matern
from kernelopt.kernels.formulas.distances import negative_squares
from kernelopt.kernels.formulas.formula import ATOM, PRODUCT, Term, Writer
from kernelopt.kernels.formulas.gaussian import RBF
from kernelopt.kernels.formulas.radial import Radial
from kernelopt.kernels.formulas.widths import WithWidths
from kernelopt.kernels.precision.entries import FEW, Rounding
from kernelopt.kernels.tiles import Tiles

_BESSEL_ROUNDING = 64  # in eps: twice the most that was measured
_HIGHEST_ROUGH_ORDER = 2.5  # of those that are tested in float32
# A central difference of order 6. With this step, its error and its rounding are both near 1e-11.
_DIFFERENCE, _STEP = {1: 3 / 4, 2: -3 / 20, 3: 1 / 60}, 1e-2


class Matern(WithWidths, Radial):
    """k(x, z) = 2^(1-ν)/Γ(ν)·r^ν·K_ν(r), where r = √(2ν)·‖x - z‖/sigma.

    Parameters
    ----------
    sigma : float or array of shape (d,), default 1
        The width, or one for each column, which scikit-learn calls ``length_scale``.
    nu : float, default 1.5
        The smoothness ν > 0. At 0.5 the kernel is exp(-‖x - z‖/sigma), and at inf it is
        ``RBF(sigma)``. The values 0.5, 1.5, 2.5 and inf need no Bessel function and are fastest.

    Examples
    --------
    >>> Matern(sigma=5, nu=0.5)([[0, 0]], [[3, 4]]).round(3)
    array([[0.368]])
    """

    _is_smoother_by_term = True
    nu: float
    _gaussian: RBF  # of the same widths

    def __init__(self, sigma: Any = 1, nu: float = 1.5) -> None:
        sigma, nu = self._widths(sigma, "sigma"), as_number(nu, "nu", strict=True, allow_inf=True)
        self._store(sigma=sigma, nu=nu, _gaussian=RBF(sigma), _is_gaussian=nu == np.inf)

    @property
    def _rate(self) -> Any:
        return self._gaussian.gamma

    @property
    def _slope(self) -> float:
        return 1 / (1 - 1 / self.nu) if self.nu > 1 else np.inf

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        if self._is_gaussian:
            return self._gaussian._tiles(X, Z, rough)
        rough = rough and is_elementary(self.nu) and self.nu <= _HIGHEST_ROUGH_ORDER
        tiles, _ = negative_squares(X, Z, self._rate, self._slope, rough)
        return tiles.then(lambda tile: matern(self.nu, np.abs(tile, out=tile)))

    def _written(self, writer: Writer) -> Term:
        nu, distance = self.nu, writer.distance(self.sigma)
        if self._is_gaussian:
            return self._gaussian._written(writer)
        if nu == 0.5:
            return writer.term(ATOM, "exp(−@)", distance)
        r = writer.fill("√{@}} @", 2 * nu, distance)
        if nu == 1.5:
            return writer.term(PRODUCT, "(1 + @) exp(−@)", r, r)
        if nu == 2.5:
            return writer.term(PRODUCT, "(1 + @ + (@)²/3) exp(−@)", r, r, r)
        return writer.term(PRODUCT, "(2/Γ(@)) ((@)/2)^{@} K_{@}(@)", nu, r, nu, nu, r)

    def _obstacle(self, order: int) -> str:
        return "" if order < self.nu else f"{self!r} has only the derivatives of order below nu"

    def _profile(self, n: int, power: float, r: np.ndarray) -> np.ndarray:
        """A derivative of the Matérn function is a multiple of the one of the next lower order."""
        if self._is_gaussian:
            return self._gaussian._profile(n, power, r)
        nu, lower = self.nu, self.nu - n
        if lower > 0:
            factor = math.prod(-nu / (nu - i) for i in range(1, n + 1))
            return factor * r**power * matern(lower, r * r * (nu / lower))
        if lower == 0:
            bessel = special.k0(2 * nu**0.5 * np.where(r > 0, r, 1))
            return 2 * (-nu) ** n / math.gamma(nu) * r**power * bessel
        factor = (-nu) ** n * nu**lower * math.gamma(-lower) / math.gamma(nu)
        return factor * r ** (power + 2 * lower) * matern(-lower, r * r * (nu / -lower))

    def _profile_envelope(self, n: int, near: np.ndarray) -> tuple[np.ndarray, float]:
        """A and p, with |g⁽ⁿ⁾(r²)| ≤ A·rᵖ wherever r ≥ near. The Matérn function falls with r."""
        if (lower := self.nu - n) != 0:
            return abs(self._profile(n, max(-2 * lower, 0), near)), min(2 * lower, 0)
        # K₀ ≤ K_½, which is elementary.
        factor = 2 * self.nu**n / math.gamma(self.nu) * math.sqrt(np.pi / 4 / self.nu**0.5)
        return factor * matern(0.5, 2 * self.nu * near**2), -0.5

    def _majorants(self, cells: Cells, Z: np.ndarray, orders: Sequence[Order], most: int) -> Table:
        """By Faà di Bruno's formula, with every term at its largest over the distances in reach.

        Away from z all orders are bounded. At z, they are up to 2ν: twice what a function has.
        """
        if self._is_gaussian:
            return super()._majorants(cells, Z, orders, most)
        near, far = distance_ranges(cells.lower, cells.upper, Z, self._rate)
        radius = np.sqrt((cells.half**2 * self._rate).sum(axis=1, keepdims=True))
        envelope = cache(lambda n: self._profile_envelope(n, near))
        largest = cache(lambda power: (far if power >= 0 else near) ** power)

        @cache
        def bound(n: int) -> Any:
            """On any derivative of order n along directions of unit length, in widths."""
            total = 0.0
            for (k,), ways in pairings((n,)):
                size, power = envelope(n - k)
                total += ways * 2.0 ** (n - 2 * k) * size * largest(n - 2 * k + power)
            return total

        table = {}
        for a, b in orders:
            unit = math.prod(np.sqrt(self._rate_of(j)) for j in a + b)
            table[a, b] = sizes = np.zeros((most + 1, *near.shape))
            for q in range(most + 1 if cells.wide else 1):
                sizes[q] = bound(len(a + b) + q) * (unit * radius**q / math.factorial(q))
        return table

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        if name == "sigma":
            return -2 * self._rate_gradient(X, Z, weights) / self.sigma
        # K_ν has no closed derivative in ν. But this is analytic for ν above half the order.
        step = _STEP * (self.nu - max(len(a + b) for a, b in weights) / 2)

        def total(nu: float) -> float:
            return weighted_sum(
                weights, Matern(self.sigma, nu)._derivative_table(X, Z, list(weights))
            )

        changes = (
            c * (total(self.nu + k * step) - total(self.nu - k * step))
            for k, c in _DIFFERENCE.items()
        )
        return sum(changes) / step

    def _entry_rounding(self, X: Points, Z: Points, share: np.ndarray, tiled: bool) -> Rounding:
        found = super()._entry_rounding(X, Z, share, tiled)
        if self._is_gaussian:
            return found
        if self.nu > LARGE_ORDER:  # the rule is exact beside the diagonal, not far out in the tail
            return found._replace(absolute=found.absolute + 2 * FEW)
        own = self.nu if is_elementary(self.nu) else _BESSEL_ROUNDING
        return found._replace(relative=found.relative + own)
