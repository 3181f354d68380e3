"""The standard form that every route, the derived dual and the certificate read.

    minimize    q·x + r + Σ losses(D x + e) + Σ blocks
    subject to  A x + b in the cones

The kernel is in the blocks alone. The Lagrangian subtracts z·(A x + b), with z in the dual cones.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays.sparse import CSR, row_lengths
from kernelopt.form.blocks import Block, ExpansionBlock, FunctionBlock
from kernelopt.form.cones import Cones, NonnegativeCones, ZeroCones
from kernelopt.form.losses import Loss

# A sum that is this share of its terms, or less, is what their rounding left of a zero. It allows
# for constants that were themselves computed, as by an eigendecomposition. No proof rests on it.
CANCELLED = 1e-12


@dataclass(frozen=True, eq=False)
class Columns:
    """The entries of x that belong to one variable.

    The variable is the user's own, the values of a function, or an auxiliary of the part `name`.
    """

    name: str
    role: Literal["declared", "values", "auxiliary"]
    shape: tuple[int, ...]
    at: slice
    # The declaration's own object, which only the layers above the form look into.
    variable: Any = None

    def of(self, x: np.ndarray) -> np.ndarray:
        return x[self.at].reshape(self.shape, order="F")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one constraint: the user's own, an atom's, or a variable's domain."""

    name: str
    role: Literal["declared", "auxiliary", "domain"]
    cones: Cones
    at: slice


class Remainders(NamedTuple):
    """What q, b and e lost when their addends were summed, as 0.1 does beside a target of 2³⁰.

    Whoever takes an offset out of them adds this back.
    """

    q: np.ndarray
    b: np.ndarray
    e: np.ndarray


class Errors(NamedTuple):
    """Bounds on all else that compiling has rounded. Each has the constants first, and then x.

    The `rows` are those of A, of the losses and of the expansions; or None, if all are exact.
    """

    costs: np.ndarray
    rows: sp.coo_array | None


@dataclass(frozen=True, eq=False)
class Form:
    q: np.ndarray
    r: float
    A: sp.csr_array
    b: np.ndarray
    columns: tuple[Columns, ...]
    rows: tuple[Rows, ...]
    losses: tuple[Loss, ...] = ()
    functions: tuple[FunctionBlock, ...] = ()
    expansions: tuple[ExpansionBlock, ...] = ()
    # The entries of x that hold each CVXPY variable, by its id. Calls of f may share entries.
    places: Mapping[int, np.ndarray] = field(default_factory=dict)
    rounding: Remainders | None = None
    # Of the form as it was compiled. Only the certificate reads it.
    errors: Errors | None = None

    @property
    def remainders(self) -> Remainders:
        """The `rounding`, with zeros where none is known."""
        return self.rounding or Remainders(0 * self.q, 0 * self.b, 0 * self.e)

    def value(self, variable: Any, x: np.ndarray) -> np.ndarray:
        """A CVXPY variable at x. One that the form does not hold is zero."""
        if variable.id not in self.places:
            return np.zeros(variable.shape)
        return x[self.places[variable.id]].reshape(variable.shape, order="F")

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (*self.functions, *self.expansions)

    @property
    def is_dual(self) -> bool:
        """Whether the predictor is among the multipliers."""
        is_evaluated = any(block.is_evaluated for block in self.expansions)
        return bool(self.expansions) and not (self.functions or is_evaluated)

    @property
    def is_polyhedral(self) -> bool:
        return all(rows.cones.is_linear for rows in self.rows) and all(
            block.radius is None for block in self.blocks
        )

    @property
    def is_quadratic(self) -> bool:
        """Whether the objective is."""
        return all(loss.is_quadratic for loss in self.losses)

    @property
    def is_equation(self) -> np.ndarray:
        return self.rows_in(ZeroCones)

    @property
    def is_inequality(self) -> np.ndarray:
        """The rows of linear inequalities."""
        return self.rows_in(NonnegativeCones)

    def rows_in(self, kind: type[Cones]) -> np.ndarray:
        mask = np.zeros(self.b.size, dtype=bool)
        for rows in self.rows:
            mask[rows.at] = isinstance(rows.cones, kind)
        return mask

    @cached_property
    def D(self) -> sp.csr_array:
        """The losses' matrices, stacked."""
        return stacked([loss.D for loss in self.losses], self.q.size)

    @cached_property
    def e(self) -> np.ndarray:
        return joined([loss.e for loss in self.losses])

    @property
    def loss_weights(self) -> np.ndarray:
        return joined([loss.row_weights for loss in self.losses])

    @cached_property
    def needs_positive(self) -> np.ndarray:
        """The rows of the losses that have a domain."""
        return self.loss_rows_where(lambda loss: loss.domain is not None)

    def loss_rows_where(self, holds: Callable[[Loss], bool]) -> np.ndarray:
        marks = np.array([holds(loss) for loss in self.losses], dtype=bool)
        return marks.repeat([loss.e.size for loss in self.losses])

    @cached_property
    def loss_rows(self) -> list[tuple[Loss, slice]]:
        return list(zip(self.losses, slices([loss.e.size for loss in self.losses]), strict=True))

    def loss_gradient(self, x: np.ndarray) -> np.ndarray:
        return joined([loss.gradient(loss.argument(x)) for loss in self.losses])

    def smooth_objective(self, x: np.ndarray) -> float:
        """The objective without the blocks."""
        return self.q @ x + self.r + sum(loss.value(loss.argument(x)) for loss in self.losses)

    def lagrangian_gradient(self, z: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """The Lagrangian's gradient in x, without the blocks."""
        return (self.q + self.D.T @ mu if self.losses else self.q) - self._transposed @ z

    @cached_property
    def _transposed(self) -> sp.csc_array:
        return self.A.T


def slices(sizes: list[int], start: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=int(start)))]


def joined(vectors: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0), *vectors])


def stacked(matrices: list[sp.csr_array], width: int) -> sp.csr_array:
    """As `sp.vstack`, which takes thrice as long on small matrices."""
    parts = [M if isinstance(M, sp.csr_array) else sp.csr_array(M) for M in matrices]
    if len(parts) <= 1:
        return parts[0] if parts else sp.csr_array((0, width))
    (width,) = {M.shape[1] for M in parts}
    data, indices = map(np.concatenate, zip(*((M.data, M.indices) for M in parts), strict=True))
    lengths = np.concatenate([[0], *map(row_lengths, parts)])
    indptr = lengths.cumsum(dtype=indices.dtype if data.size < 2**31 else np.int64)
    return CSR((data, indices, indptr), (indptr.size - 1, width))


def selection(columns: np.ndarray, width: int) -> sp.csr_array:
    """The matrix S with S x = x[columns]."""
    n = len(columns)
    return CSR((np.ones(n), columns, np.arange(n + 1)), (n, width))
