"""All that any layer asks of a loss.

Each is h(y) = Σ weightsᵢ ℓ(yᵢ) at y = D x + e. Its multiplier μ is the gradient of h.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays.sparse import CSR
from kernelopt.balls import Ball
from kernelopt.form.cones import Cones, NonnegativeCones, PositiveCones, ZeroCones


class Hessian(NamedTuple):
    """A loss's second derivative at one argument: its diagonal, and its product with a vector."""

    diagonal: np.ndarray
    times: Callable[[np.ndarray], np.ndarray]


class Condition(NamedTuple):
    """matrix @ v + offset lies in the cones."""

    cones: Cones
    matrix: sp.csr_array
    offset: np.ndarray


class ConicForm(NamedTuple):
    """h(y) is the least of costs·u, over the u with which (y, u) meets the conditions."""

    costs: np.ndarray
    conditions: list[Condition]


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """`name` is the term that holds the loss, and `shape` that of its argument."""

    name: str
    shape: tuple[int, ...]
    weights: np.ndarray
    D: sp.csr_array
    e: np.ndarray

    # Whether the Hessian is constant, so that back ends take it as it is.
    is_quadratic: ClassVar[bool] = False
    # Whether each term reads one entry of y. If it reads several, they are a row of a table.
    is_entrywise: ClassVar[bool] = True
    # Whether it has no subgradient anywhere on the edge of its domain.
    is_steep: ClassVar[bool] = True
    # Whether it is y log y, whose conjugate over a simplex is a log-sum-exp.
    is_entropy: ClassVar[bool] = False
    # Whether adding t to all the entries of a term adds t to ℓ.
    follows_shifts: ClassVar[bool] = False
    # The largest entry that y may have.
    top: ClassVar[float] = np.inf

    def argument(self, x: np.ndarray) -> np.ndarray:
        return self.D @ x + self.e

    @property
    def row_weights(self) -> np.ndarray:
        return np.tile(self.weights, self.e.size // self.weights.size)

    @property
    def degree(self) -> float | None:
        """p, if ℓ(k·y) is kᵖ·ℓ(y) plus a constant. Otherwise y has a unit of its own."""
        return None

    @property
    def domain(self) -> type[NonnegativeCones] | None:
        """The cone in which each entry of y must lie, if any. Such a loss has no zero weight."""
        return None

    @property
    def is_sharp(self) -> bool:
        """Whether its curvature grows without limit as y nears zero."""
        return self.domain is not None or (self.degree is not None and self.degree < 2)

    def taken(self, terms: np.ndarray) -> Self:
        """The sum of the terms that the mask marks."""
        if terms.all():
            return self
        rows, weights = np.resize(terms, self.e.size), self.weights[terms]
        shape = weights.shape if self.is_entrywise else (weights.size, *self.shape[1:])
        return replace(self, shape=shape, weights=weights, D=self.D[rows], e=self.e[rows])

    def value(self, y: np.ndarray) -> float:
        return float(self.values(y).sum())

    @abstractmethod
    def values(self, y: np.ndarray) -> np.ndarray:
        """The terms of h(y), one for each weight."""

    @abstractmethod
    def gradient(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def hessian(self, y: np.ndarray) -> Hessian: ...

    def hessian_root(self, y: np.ndarray) -> sp.csr_array:
        """G with GᵀG the Hessian."""
        return diagonal(np.sqrt(self.hessian(y).diagonal))

    def conic_form(self) -> ConicForm:
        """For back ends, unless it is quadratic. Every weight must be positive."""
        raise NotImplementedError

    def conjugate(self) -> "Loss | None":
        """h* less a constant, as a loss of μ with a diagonal D, if a class has it."""
        return None

    # The certificate and the rays trust these four.

    @abstractmethod
    def enclosed(self, y: Ball) -> Ball:
        """The terms of h(y). Outside the domain: those at its nearest point, or no bound at all."""

    @abstractmethod
    def fenchel_gaps(self, y: Ball, mu: Ball) -> np.ndarray:
        """For each entry, a bound on its share of h(y) + h*(μ) - μ·y, with h(y) as enclosed.

        μ meets its conditions, but y need not: a lower bound does not wait for a feasible x.
        Where μ is the gradient to within ε, the bound should be of the order of ε².
        """

    def argument_conditions(self) -> list[Condition]:
        """Linear conditions on y that say where h is finite."""
        n = self.e.size
        return (
            [Condition(self.domain((n,)), diagonal(np.ones(n)), np.zeros(n))] if self.domain else []
        )

    @abstractmethod
    def multiplier_conditions(self) -> list[Condition]:
        """Linear conditions on μ that say which subgradients h has.

        A slope that h only approaches is shut out by `PositiveCones`. So a feasible dual shows
        that the loss does not fall for ever, and the same conditions give the rays where it does.
        """


def termwise(cones: Cones, factors: list, offsets: list) -> Condition:
    """One cone a term. Each of its entries has an offset, and a factor for each vector in turn."""
    n = cones.count
    matrix = sp.csr_array(sp.kron(sp.csr_array(np.array(factors, float)), sp.eye_array(n), "csr"))
    return Condition(cones, matrix, np.concatenate([np.zeros(n) + each for each in offsets]))


def entrywise(curvature: np.ndarray) -> Hessian:
    return Hessian(curvature, lambda dy: curvature * dy)


def divergences(a: Ball, log_p: Ball, difference: Ball | None = None) -> np.ndarray:
    """A bound on a·log(a/p) - a + p, for an a that is known not to be negative.

    `difference` is ±(a - p), where that is known more closely than either.
    """
    p = log_p.exp()
    known = [a - p] if difference is None else [a - p, difference]
    by_squares = np.minimum.reduce([(d * (d / p)).upper for d in known])
    # It is convex in a, and so largest at an end.
    ends = [np.maximum(end, 0) for end in (a.lower, a.upper)]
    logs = [a.of(np.where(end > 0, end, 1.0)).log() for end in ends]
    at_ends = [((log - log_p - 1) * end + p).upper for end, log in zip(ends, logs, strict=True)]
    return np.minimum(by_squares, np.maximum(*at_ends))


def signed(weights: np.ndarray, sign: float = 1.0) -> list[Condition]:
    """μ has this sign where there is a weight, and is zero where there is none."""
    return in_rows(PositiveCones, weights > 0, sign) + in_rows(ZeroCones, weights == 0)


def in_rows(kind: type[Cones], rows: np.ndarray, sign: float = 1.0) -> list[Condition]:
    """The entries that the mask marks, times the sign, lie in such cones."""
    n = int(rows.sum())
    return (
        [Condition(kind((n,)), diagonal(np.full(rows.size, sign))[rows], np.zeros(n))] if n else []
    )


def positive(y: np.ndarray) -> np.ndarray:
    """Rounding can take an argument to the edge of its domain, where there is no gradient."""
    return np.maximum(y, np.finfo(float).tiny)


def diagonal(entries: np.ndarray) -> sp.csr_array:
    n = entries.size
    return CSR((entries, np.arange(n), np.arange(n + 1)), (n, n))
