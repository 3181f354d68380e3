"""Kernels that are functions of the inner product x·z."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np

from kernelopt.arrays import Points, dense
from kernelopt.kernels.calculus.leibniz import (
    VALUE,
    Order,
    Table,
    lower_orders,
    product_rule,
    weighted_sum,
)
from kernelopt.kernels.formulas.builtin import BuiltIn
from kernelopt.kernels.tiles import (
    Tiles,
    inner_products,
    same_storage,
    squared_norms,
)

Column = Callable[[int], np.ndarray]


class DotProduct(BuiltIn):
    """k(x, z) = g(scale·x·z + c)."""

    scale: float
    c: float

    @abstractmethod
    def _profile(self, t: np.ndarray) -> np.ndarray:
        """g of each entry, in place."""

    @abstractmethod
    def _profile_derivative(self, n: int, t: np.ndarray) -> np.ndarray | None:
        """g⁽ⁿ⁾ of each entry, for n ≥ 1; None if it vanishes."""

    def _of_products(self, products: np.ndarray) -> np.ndarray:
        products *= self.scale
        products += self.c
        return self._profile(products)

    def _formula(self, X: Points, Z: Points, rough: bool) -> Tiles:
        return inner_products(X, Z).then(self._of_products)

    def _diagonal(self, X: Points) -> np.ndarray:
        return self._of_products(squared_norms(X))

    def _obstacle(self, order: int) -> str:
        return ""

    def _derivative_table(
        self, X: Points, Z: Points, orders: Sequence[Order], shift: int = 0
    ) -> Table:
        """With `shift`, they are those of g⁽ˢʰⁱᶠᵗ⁾."""
        x, z = lambda j: dense(X[:, j : j + 1]), lambda j: dense(Z[:, j : j + 1]).T
        products = _products(X, Z)
        return {order: self._chain_rule(products, x, z, order, shift) for order in orders}

    def _chain_rule(
        self, products: np.ndarray, x: Column, z: Column, order: Order, shift: int = 0
    ) -> np.ndarray:
        """A derivative in x brings down zⱼ, which one in z along that axis may remove.

        `x(j)` and `z(j)` give a coordinate, in a shape that broadcasts against the products.
        """
        in_x, in_z = map(Counter, order)
        axes, total = sorted(in_x | in_z), np.zeros(products.shape)
        for pairs in product(*(range(min(in_x[j], in_z[j]) + 1) for j in axes)):
            n, t = in_x.total() + in_z.total() - sum(pairs), self.scale * products + self.c
            term = self._profile_derivative(n + shift, t) if n + shift else self._profile(t)
            if term is None:
                continue
            term *= np.float64(self.scale) ** n
            for j, k in zip(axes, pairs, strict=True):
                term *= math.comb(in_x[j], k) * math.perm(in_z[j], k) * x(j) ** (in_z[j] - k)
                term *= z(j) ** (in_x[j] - k)
            total += term
        return total

    def _parameter_gradient(
        self, name: str, X: Points, Z: Points, weights: Table
    ) -> np.ndarray | float:
        orders = lower_orders(weights)
        table = self._derivative_table(X, Z, orders, shift=1)
        if name == "scale":
            table = product_rule(table, _dot_table(X, Z, weights), weights)
        return weighted_sum(weights, table)

    def _beside_lengths(self, X: Points, Z: Points, degree: float) -> np.ndarray:
        """For each x, at least (|scale|·‖x‖‖z‖ + |c|)^degree/(‖φ(x)‖‖φ(z)‖) for every z."""

        def ratios(A: Points) -> np.ndarray:
            sizes = (abs(self.scale) * squared_norms(A) + abs(self.c)) ** degree
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.sqrt(np.where(sizes > 0, sizes / abs(self._diagonal(A)), 0))

        return ratios(X)[:, None] * ratios(Z).max()


def _products(X: Points, Z: Points) -> np.ndarray:
    left, right = same_storage(X, Z)
    return dense(left @ right.T)


def _dot_table(X: Points, Z: Points, orders: Iterable[Order]) -> Table:
    """The derivatives of x·z along the axes that these orders have."""
    table: Table = {VALUE: _products(X, Z)}
    for j in {j for a, b in orders for j in a + b}:
        x, z = dense(X[:, j : j + 1]), dense(Z[:, j : j + 1]).T
        table |= {((j,), ()): z, ((), (j,)): x, ((j,), (j,)): 1.0}
    return table
