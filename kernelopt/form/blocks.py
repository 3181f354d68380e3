"""The only parts of a form that hold a kernel: one block for each output of a function."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from kernelopt.kernels.span import Span


class SparseVector(NamedTuple):
    """Each block has a few, so they must not grow with the number of blocks."""

    indices: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, vector: np.ndarray) -> Self:
        indices = np.flatnonzero(vector)
        return cls(indices, vector[indices])

    @classmethod
    def rows_of(cls, matrix: sp.csr_array) -> list[Self]:
        parts = (np.split(array, matrix.indptr[1:-1]) for array in (matrix.indices, matrix.data))
        return list(map(cls, *parts))

    def dot(self, vector: np.ndarray) -> float:
        return float(self.factors @ vector[self.indices])

    def dense(self, size: int) -> np.ndarray:
        return np.bincount(self.indices, self.factors, size).astype(float)

    def renumbered(self, positions: np.ndarray) -> Self:
        moved = positions[self.indices]
        return type(self)(moved[moved >= 0], self.factors[moved >= 0])


ZERO_VECTOR = SparseVector(np.zeros(0, dtype=int), np.zeros(0))


@dataclass(frozen=True, eq=False)
class Block:
    """One output w of a function or an expansion.

    It adds weight/2 · ‖w‖² to the objective or, where it has a `radius`, is held to
    ‖w‖ ≤ x[radius]. `name` is the part in which that norm stands.
    """

    name: str
    # The Function or Expansion, which only the layers above the form look into.
    owner: Any
    span: Span
    weight: float
    radius: int | None

    _: KW_ONLY
    # A block's vector, over its unit, is the w that predicts.
    unit: float = 1.0
    # The intercept times the unit is linear in x or, in a dual, in the multipliers z and μ.
    intercept_in_x: SparseVector = ZERO_VECTOR
    intercept_in_z: SparseVector = ZERO_VECTOR
    intercept_in_mu: SparseVector = ZERO_VECTOR
    # The entry of x, or in a dual of z, that can absorb any constant added to the values.
    shift: int | None = None

    def offset(self, x: np.ndarray, z: np.ndarray, mu: np.ndarray) -> float:
        """What is added to the values of the block's vector, measured from the span's center."""
        in_multipliers = self.intercept_in_z.dot(z) + self.intercept_in_mu.dot(mu)
        return self.intercept_in_x.dot(x) + in_multipliers

    def uncenter(self, x: np.ndarray, z: np.ndarray, w: np.ndarray) -> None:
        """Move the intercept, in place, to the origin of the features, as it was declared."""
        raise NotImplementedError

    def coef(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """c in the sum Σ cᵢφ(xᵢ) that is parallel to w at an optimum.

        `gradient` is the Lagrangian's in x, without the blocks.
        """
        raise NotImplementedError

    def renumbered(self, in_x: np.ndarray, in_z: np.ndarray, in_mu: np.ndarray) -> Self:
        """The block in a form that has the entries at these positions. Those at -1 are gone."""
        return replace(
            self,
            radius=_position(self.radius, in_x),
            intercept_in_x=self.intercept_in_x.renumbered(in_x),
            intercept_in_z=self.intercept_in_z.renumbered(in_z),
            intercept_in_mu=self.intercept_in_mu.renumbered(in_mu),
        )


@dataclass(frozen=True, eq=False)
class FunctionBlock(Block):
    """x[columns] are the inner products of w with the span's generators."""

    columns: np.ndarray

    def coef(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return -gradient[self.columns]

    def uncenter(self, x: np.ndarray, z: np.ndarray, w: np.ndarray) -> None:
        if self.span.center is not None:
            x[self.shift] -= self.span.center @ w

    def renumbered(self, in_x: np.ndarray, in_z: np.ndarray, in_mu: np.ndarray) -> Self:
        block = super().renumbered(in_x, in_z, in_mu)
        return replace(block, columns=in_x[self.columns], shift=_position(self.shift, in_x))


@dataclass(frozen=True, eq=False)
class ExpansionBlock(Block):
    """w is the sum of the span's generators with coefficients M x + m. It may have to vanish.

    Its vector is its multiplier, and its intercept, as a rule, the price on the sum of the
    coefficients. The unit is 0 where only the optimum can tell it. It is 0 too if the program
    evaluates the sum: that is a primal, in which w itself predicts.
    """

    M: sp.csr_array
    m: np.ndarray
    vanishes: bool
    is_evaluated: bool = False
    # Whether equations fix the sum of the coefficients in a way that b cannot be read from.
    has_unknown_intercept: bool = False

    def coef(self, x: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return self.M @ x + self.m

    def uncenter(self, x: np.ndarray, z: np.ndarray, w: np.ndarray) -> None:
        if self.span.center is not None:
            rows, factors = self.intercept_in_z
            z[self.shift] -= self.span.center @ w / factors[rows == self.shift].item()

    def renumbered(self, in_x: np.ndarray, in_z: np.ndarray, in_mu: np.ndarray) -> Self:
        block = super().renumbered(in_x, in_z, in_mu)
        return replace(block, M=self.M[:, in_x >= 0], shift=_position(self.shift, in_z))


def _position(index: int | None, positions: np.ndarray) -> int | None:
    return None if index is None or positions[index] < 0 else int(positions[index])
