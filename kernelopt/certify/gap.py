"""Weak duality, term by term.

For any x, and any multipliers that are feasible for the dual,

    objective(x) - dual objective = z·(A x + b) + Σ (h(y) + h*(μ) - μ·y) + Σ ‖e - k·w‖²/(2k).

So the optimum is at least objective(x) less that gap, and at most objective(x) if x is feasible.
Each term vanishes at an optimum, so the gap is known far more closely than either objective.
"""

from functools import cached_property

import numpy as np

from kernelopt.balls import Ball
from kernelopt.certify.claim import Claim
from kernelopt.certify.sides import Place
from kernelopt.certify.witness import WitnessPoint
from kernelopt.form.standard import joined


class Pair:
    """A point of each side. The objective is without its constant."""

    def __init__(self, claim: Claim, variables: WitnessPoint, multipliers: WitnessPoint) -> None:
        self.claim, self.form, self.ball = claim, claim.form, claim.ball
        self.variables, self.multipliers = self.points = variables, multipliers
        m = self.form.b.size
        # The losses' arguments among the rows of one side, and their μ in the u of the other.
        self.losses = [(h, slice(m + at.start, m + at.stop)) for h, at in self.form.loss_rows]
        # Each block: the point that has its w and where, and the one that has its sum and where.
        self.blocks: list[tuple[WitnessPoint, Place, WitnessPoint, Place]] = [
            (own, vector, other, total)
            for own, other in (self.points, self.points[::-1])
            for vector, total in zip(own.side.vectors, other.side.sums, strict=True)
        ]

    @cached_property
    def loss_terms(self) -> list[Ball]:
        return [loss.enclosed(self.variables.image[at]) for loss, at in self.losses]

    @cached_property
    def norm_terms(self) -> dict[Place, Ball]:
        point, found = self.variables, {}
        for place in point.side.vectors:
            if place.block.is_regularized:
                found[place] = place.block.ratio * point.vector_squares[place][0] / 2
        for place in point.side.sums:
            if place.block.is_regularized:
                square = place.block.sum_square(*point.mismatches[place])
                found[place] = square / (2 * place.block.ratio)
        return found

    def paid_for(self, vector: Place, total: Place) -> float | None:
        """The size of one block's norm term, on whichever side its w is; if it has one."""
        term = self.norm_terms.get(vector, self.norm_terms.get(total))
        return None if term is None else float(term.magnitude)

    @cached_property
    def objective(self) -> Ball:
        linear = self.variables.image[self.claim.variables.cost]
        norms = [term[None] for term in self.norm_terms.values()]
        return self.ball.joined([linear, *self.loss_terms, *norms]).sum()

    @cached_property
    def row_gaps(self) -> np.ndarray:
        """z·(A x + b) for each cone, in its first row. A row that was moved is charged in full."""
        m = self.form.b.size
        products = self.multipliers.u[:m] * self.variables.image[:m]
        found = products.upper
        for cones, at in ((r.cones, r.at) for r in self.form.rows if not r.cones.is_linear):
            totals = products[at].reshape(cones.count, cones.size).sum(axis=1).upper
            found[at] = np.r_[totals, np.zeros(cones.n_rows - cones.count)]
        return found

    @cached_property
    def loss_gaps(self) -> list[np.ndarray]:
        y, mu = self.variables.image, self.multipliers.u
        return [loss.fenchel_gaps(y[at], mu[at]) for loss, at in self.losses]

    @cached_property
    def block_gaps(self) -> np.ndarray:
        return np.array([self._block_gap(*block).upper for block in self.blocks], dtype=float)

    def _block_gap(
        self, own: WitnessPoint, vector: Place, other: WitnessPoint, total: Place
    ) -> Ball:
        block, found = vector.block, self.ball.of(0.0)
        (square, change), (_, length) = own.vector_squares[vector], other.mismatches[total]
        if block.is_regularized:
            length = length + block.ratio * change.sqrt()
            return length / (2 * block.ratio) * length
        if block.has_radius:
            found = own.u[vector.limit] * other.u[total.limit]
        if block.sum_vanishes:
            # It is zero unless the sum's coordinates had to be moved.
            return found + length * square.sqrt()
        return found - other.image[total.at] @ own.u[vector.at]

    @cached_property
    def moving_gap(self) -> np.ndarray:
        """What the moved constants of each side are worth, at the other side's prices."""
        x, z = self.variables.u.magnitude, self.multipliers.u.magnitude[: self.form.b.size]
        of_rows, of_costs = (point.amounts_moved for point in self.points)
        worth = joined([of_rows[: z.size] * z, of_costs[: x.size] * x])
        return worth[worth != 0]

    @cached_property
    def gap(self) -> float:
        """At least the objective less the dual's, if the multipliers are feasible."""
        terms = joined([self.row_gaps, *self.loss_gaps, self.block_gaps, 2 * self.moving_gap])
        return float(self.ball.of(terms).sum().upper)

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The optimum lies between these, with the constants as the witnesses moved them."""
        upper = float(self.objective.upper) if self.variables.is_feasible else np.inf
        has_lower = self.multipliers.is_feasible and self.variables.is_sound
        return float((self.objective - self.gap).lower) if has_lower else -np.inf, upper
