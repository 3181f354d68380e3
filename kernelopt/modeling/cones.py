"""The cones of a standard form, to and from CVXPY's constraints.

A group of `count` cones of `size` entries occupies size × count rows: all first entries, then all
second entries, and so on.
"""

from dataclasses import dataclass
from typing import Literal

import cvxpy as cp
import numpy as np
from cvxpy import constraints as kinds

ConeKind = Literal["zero", "nonnegative", "second-order", "exponential", "power", "semidefinite"]


@dataclass(frozen=True, eq=False)
class Cones:
    """`shape` is that of the group's multiplier; `exponents` belong to power cones."""

    kind: ConeKind
    size: int
    count: int
    shape: tuple[int, ...]
    exponents: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.size * self.count

    @property
    def is_linear(self) -> bool:
        return self.kind in ("zero", "nonnegative")

    def shaped(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(self.shape, order="F")

    def containing(self, rows: cp.Expression) -> cp.Constraint:
        """The CVXPY constraint that the flat vector `rows` lies in these cones."""
        if self.kind == "zero":
            return kinds.Zero(-rows)
        if self.kind == "nonnegative":
            return kinds.NonNeg(rows)
        table = cp.reshape(rows, self.shape, order="F")
        if self.kind == "semidefinite":
            return kinds.PSD(table)
        if self.kind == "second-order":
            return kinds.SOC(table[:, 0], table[:, 1:], axis=1)
        if self.kind == "exponential":
            return kinds.ExpCone(table[:, 0], table[:, 1], table[:, 2])
        return kinds.PowCone3D(table[:, 0], table[:, 1], table[:, 2], self.exponents)

    def multiplier_of(self, constraint: cp.Constraint) -> np.ndarray:
        """The flat multiplier of a solved constraint made by `containing`."""
        value = constraint.dual_value
        pieces = value if isinstance(value, list) else [value]
        return np.concatenate([np.ravel(piece, order="F") for piece in pieces]).astype(float)

    def dual_containing(self, z: cp.Variable) -> cp.Constraint:
        """The constraint that z, of this group's shape, lies in the dual of a curved cone."""
        if self.kind == "semidefinite":
            return z >> 0
        if self.kind == "second-order":
            return cp.norm(z[:, 1:], axis=1) <= z[:, 0]
        if self.kind == "exponential":
            return cp.rel_entr(-z[:, 0], z[:, 2]) <= z[:, 1] - z[:, 0]
        assert self.exponents is not None
        a = self.exponents
        return kinds.PowCone3D(z[:, 0] / a, z[:, 1] / (1 - a), z[:, 2], a)


def linear_cones(kind: ConeKind, shape: tuple[int, ...]) -> Cones:
    return Cones(kind, 1, int(np.prod(shape)), shape)


def curved_cones(
    kind: ConeKind, size: int, count: int, exponents: np.ndarray | None = None
) -> Cones:
    return Cones(kind, size, count, (count, size), exponents)


def read_constraint(constraint: cp.Constraint) -> tuple[Cones, list[cp.Expression]] | None:
    """The cones of a constraint on affine expressions, and the expressions that fill their rows.

    Signs are chosen so that the rows' multipliers are CVXPY's dual values.
    """
    args = constraint.args
    if isinstance(constraint, kinds.Equality | kinds.Zero):
        return linear_cones("zero", constraint.shape), [-constraint.expr]
    if isinstance(constraint, kinds.Inequality | kinds.NonPos):
        return linear_cones("nonnegative", constraint.shape), [-constraint.expr]
    if isinstance(constraint, kinds.NonNeg):
        return linear_cones("nonnegative", constraint.shape), args
    if isinstance(constraint, kinds.SOC):
        count = args[0].size
        rest = args[1].T if constraint.axis == 0 and args[1].ndim == 2 else args[1]
        return curved_cones("second-order", 1 + rest.size // count, count), [args[0], rest]
    if isinstance(constraint, kinds.ExpCone):
        return curved_cones("exponential", 3, args[0].size), args
    if isinstance(constraint, kinds.PowCone3D):
        exponents = np.ravel(constraint.alpha.value, order="F") * np.ones(args[0].size)
        return curved_cones("power", 3, args[0].size, exponents), args
    if isinstance(constraint, kinds.PSD) and args[0].ndim == 2:
        return Cones("semidefinite", args[0].size, 1, args[0].shape), args
    return None
