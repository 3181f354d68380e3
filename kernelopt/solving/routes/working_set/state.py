"""A feasible point of a box program, with its gradient and multipliers."""

import copy

import numpy as np

from kernelopt.solving.routes.working_set.box import BoxPoint, BoxQP
from kernelopt.solving.routes.working_set.couplings import Couplings
from kernelopt.solving.routes.working_set.hessian import AnyHessian, DenseHessian, KernelHessian

# Beyond one slack a dense row, this many variables can belong in every working set.
MOST_DENSE_SLACKS = 64
# Costs that multipliers absorb to this share are no costs at all.
ABSORBED = 1e-9
# The typical relative error of a kernel entry in float32.
ROUGH_PRECISION = 5e-7
# A violation that is this share of the costs, or of the terms of the gradient, is rounding.
ROUNDING_VIOLATION = 1e-10, 1e-15
# A multiplier or a reduced cost this small has no sign.
SIGNLESS = 1e-14, 1e-16


class State:
    """`a` meets the bounds and the rows. `gradient` is exact only just after `refresh`."""

    def __init__(
        self, box: BoxQP, couplings: Couplings, hessian: KernelHessian, a: np.ndarray
    ) -> None:
        self.hessian: AnyHessian = hessian
        self.low, self.high = box.low, box.high
        self.couplings, self.totals = couplings, couplings.totals
        self.a, self.y = a, np.zeros(box.h.size)
        self._costs = box.p
        # These move little but the dense rows, and belong in every working set.
        is_slack = (box.kernel_mass == 0) & (couplings.group == couplings.n_groups)
        is_slack &= couplings.dense.any(axis=0)
        is_few = np.count_nonzero(is_slack) <= 2 * couplings.n_dense + MOST_DENSE_SLACKS
        self.is_dense_slack = is_slack & is_few
        self.is_eliminable = hessian.is_wide & (couplings.group == couplings.n_groups)
        self.is_eliminable &= hessian.diagonal > 0
        self.weights, self.directions = _weights(box, hessian), couplings.directions()
        self._cost_size = _size_of_costs(box.p, couplings, ~(self.is_dense_slack | hessian.is_wide))
        self.refresh()
        self._fit_multipliers()

    def restricted(self, chosen: np.ndarray, hessian: AnyHessian | None = None) -> "State":
        """The program in the chosen variables, the others held. By default its Hessian is kept."""
        part = copy.copy(self)
        part.hessian = hessian or DenseHessian(self.hessian, chosen, self.a, self.gradient)
        part.a, part.gradient = self.a[chosen], self.gradient[chosen]
        part.low, part.high = self.low[chosen], self.high[chosen]
        part.couplings, part.is_dense_slack = (
            self.couplings.take(chosen),
            self.is_dense_slack[chosen],
        )
        part.is_eliminable, part.weights = self.is_eliminable[chosen], self.weights[chosen]
        part._costs, part.directions = self._costs[chosen], self.directions[chosen]
        part.totals = self.totals - self.couplings.times(self.a) + part.couplings.times(part.a)
        return part

    def refresh(self) -> None:
        """Compute the gradient in float64, and bring the local multipliers up to date."""
        couplings, a = self.couplings, self.a
        if couplings.n_local:
            # A variable that its row fixes must not keep the rounding of earlier steps: it would
            # make a support vector of a point that is none.
            is_fixed = couplings.is_alone(self.is_free) & ~couplings.is_indivisible[couplings.group]
            missing = self.totals - couplings.times(np.where(is_fixed, 0, a))
            rows, factors = couplings.rows[0, is_fixed], couplings.factors[0, is_fixed]
            a[is_fixed] = missing[couplings.n_dense + rows] / factors
            np.clip(a, self.low, self.high, out=a)
        self.gradient = self.hessian.gradient(a)
        if couplings.n_local:
            couplings.balance(self.y, self.reduced, a < self.high, a > self.low)

    def _fit_multipliers(self) -> None:
        """Estimate the dense rows' multipliers from the free variables, if that beats zero."""
        couplings = self.couplings
        free = np.flatnonzero(self.is_free & (couplings.group == couplings.n_groups))
        if free.size and couplings.n_dense:
            E, worst = couplings.dense[:, free], self.violations.max()
            self.y[: couplings.n_dense] = np.linalg.lstsq(E.T, self.gradient[free])[0]
            self.y[: couplings.n_dense] *= self.violations.max() < worst

    @property
    def reduced(self) -> np.ndarray:
        return self.gradient - self.couplings.charges(self.y)

    @property
    def is_free(self) -> np.ndarray:
        return (self.a > self.low) & (self.a < self.high)

    @property
    def sides(self) -> np.ndarray:
        """-1 at the lower bound, 1 at the upper, and 0 between."""
        return np.where(self.a <= self.low, -1, np.where(self.a >= self.high, 1, 0))

    @property
    def reach(self) -> float:
        """The largest term of a gradient."""
        return float(np.abs(self.a * self.hessian.diagonal).max())

    @property
    def violations(self) -> np.ndarray:
        """How fast the objective would fall along each variable's better feasible direction."""
        reduced = self.reduced
        up = np.where(self.a < self.high, -reduced, -np.inf)
        return np.maximum(up, np.where(self.a > self.low, reduced, -np.inf))

    @property
    def scale(self) -> float:
        """The size of the costs, or where there are none, of the spread of the gradient."""
        if self._cost_size:
            return self._cost_size
        sizes = np.abs(self.gradient[self.a != 0] if self.a.any() else self.gradient)
        if not sizes.size:
            return 1.0
        return float(sizes.mean() or np.abs(self.gradient).max() or 1.0)

    def noise(self, precision: float) -> float:
        """The error of a gradient whose kernel entries have this relative precision."""
        diagonal = self.hessian.diagonal
        return precision * float(np.sqrt(diagonal @ self.a**2 * diagonal.max(initial=0)))

    def tolerance(self, of_costs: float, of_terms: float) -> float:
        return max(of_costs * self.scale, self.noise(of_terms))

    @property
    def rounding(self) -> float:
        return self.tolerance(*ROUNDING_VIOLATION)

    def allows_rough(self, goal: float) -> bool:
        return self.noise(ROUGH_PRECISION) <= goal * self.scale

    def gap(self) -> float:
        """An estimate of the relative duality gap. An open side is as far as the largest entry."""
        reduced = self.reduced
        distance = np.where(reduced > 0, self.a - self.low, self.high - self.a)
        distance[np.isinf(distance)] = np.abs(self.a).max() or 1.0
        gap = np.abs(reduced) @ distance
        return float(gap / (gap + abs(self.a @ (self.gradient + self._costs)) / 2)) if gap else 0.0

    @property
    def values(self) -> np.ndarray:
        assert isinstance(self.hessian, KernelHessian)
        return self.hessian.values

    def answer(self) -> BoxPoint:
        """What is not rounding is charged to a bound, so that even an early answer is feasible."""
        couplings, rounding = self.couplings, self.rounding
        # A row that does not bind has no price at all, rather than a tiny one of either sign.
        y = np.where(np.abs(self.y) > self.tolerance(*SIGNLESS), self.y, 0)
        # A free slack fixes the price of its row to the last bit.
        slacks = np.flatnonzero(
            self.is_dense_slack & self.is_free & (np.abs(self.reduced) <= rounding)
        )
        slacks = slacks[np.count_nonzero(couplings.dense[:, slacks], axis=0) == 1]
        at, rows = np.nonzero(couplings.dense[:, slacks].T)
        y[rows] = self.gradient[slacks[at]] / couplings.dense[rows, slacks[at]]
        reduced = self.gradient - couplings.charges(y)
        bound = np.where(reduced > 0, self.low, self.high)
        reduced[np.isinf(bound) | ((np.abs(reduced) <= rounding) & (self.a != bound))] = 0
        return BoxPoint(self.a, (y / couplings.units)[np.argsort(couplings.order)], reduced)


def _size_of_costs(costs: np.ndarray, couplings: Couplings, is_plain: np.ndarray) -> float:
    """The part of the costs that multipliers can absorb says nothing about their size."""
    rest, everywhere = costs.copy(), np.ones(costs.size, dtype=bool)
    couplings.balance(np.zeros(couplings.totals.size), rest, everywhere, everywhere)
    rest, E = rest[is_plain], couplings.dense[:, is_plain]
    size = np.abs(rest - np.linalg.lstsq(E @ E.T, E @ rest)[0] @ E).max(initial=0)
    return size if size > ABSORBED * np.abs(costs[is_plain]).max(initial=0) else 0.0


def _weights(box: BoxQP, hessian: KernelHessian) -> np.ndarray:
    """What a violation counts for. The terms of a wide variable cancel, which shortens it."""
    weights, wide = np.ones(box.p.size), hessian.wide
    others = hessian.diagonal[~hessian.is_wide]
    if wide.size and others.any():
        squares = np.bincount(box.M.indices, box.M.data**2, weights.size)[wide]
        lengths = np.maximum(hessian.diagonal[wide] / np.median(others[others > 0]), squares)
        weights[wide] = np.maximum(1 / np.sqrt(lengths), 1)
    return weights
