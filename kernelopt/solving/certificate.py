"""The proof that a point is optimal, recomputed in float64 from the kernel and the declaration."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality, Inequality

from kernelopt.modeling.atoms import Evaluation, Norm
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.form import Form, joined, slices, stacked
from kernelopt.modeling.trees import evaluate
from kernelopt.solving.frozen import FrozenMapping
from kernelopt.solving.magnitudes import NEGLIGIBLE, Magnitudes, magnitudes, relative
from kernelopt.solving.pairing import Pairing
from kernelopt.solving.point import Point
from kernelopt.solving.projections import project, table
from kernelopt.solving.tables import Table, Tabulated


@dataclass(frozen=True, repr=False)
class Certificate(Tabulated):
    """Evidence for an answer, recomputed without trusting the solver that gave it.

    Attributes
    ----------
    ok : bool
        Whether the gap and every residual are at most `tol`.
    gap : float
        The difference of the two objectives, relative to their size.
    primal_objective, dual_objective : float
        The objectives of the predictor and of the multipliers, whichever side was solved.
    residuals : mapping of str to float
        The relative violation of each constraint, and of the other KKT conditions.
    tol : float
    """

    gap: float
    primal_objective: float
    dual_objective: float
    residuals: Mapping[str, float]
    tol: float

    @property
    def ok(self) -> bool:
        return self._worst[1] <= self.tol

    @property
    def _worst(self) -> tuple[str, float]:
        return max([("gap", self.gap), *self.residuals.items()], key=lambda item: item[1])

    def _table(self) -> Table:
        errors = [("gap", self.gap), *self.residuals.items()]
        rows = [
            ["primal objective", f"{self.primal_objective:.12g}", ""],
            ["dual objective", f"{self.dual_objective:.12g}", ""],
            *([name, f"{e:.1e}", "" if e <= self.tol else "too large"] for name, e in errors),
        ]
        return Table(f"Certificate: {'holds' if self.ok else 'FAILS'} at tol={self.tol:g}", rows)


class Audit:
    """A point of a form, completed from the true kernel and measured."""

    def __init__(self, declaration: Declaration, form: Form, point: Point, tol: float) -> None:
        self.declaration, self.form, self.point, self.tol = declaration, form, point, tol
        self.x = point.x.copy()
        self.gradient = form.lagrangian_gradient(point.z, point.mu)
        self.pairings = [
            Pairing(block, vector, point.x, self.gradient, point.radius_prices.get(index, 0.0))
            for index, (block, vector) in enumerate(zip(form.blocks, point.vectors, strict=True))
        ]
        for block, pairing in zip(form.functions, self.pairings, strict=False):
            self.x[block.columns] = pairing.values
        self.slack = form.A @ self.x + form.b
        # Expansions enter stationarity as losses do, with the values of w as their multipliers.
        self._expansions = self.pairings[len(form.functions) :]
        self._matrix = stacked([form.A, form.D, *(b.M for b in form.expansions)], self.x.size)
        self._offset = joined([form.b, form.e, *(block.m for block in form.expansions)])
        self._multipliers = joined([-point.z, point.mu, *(p.values for p in self._expansions)])
        self._at = slices([form.b.size, form.e.size, *(block.m.size for block in form.expansions)])

    def value_of(self, expression: cp.Expression) -> np.ndarray:
        return evaluate(expression, self._known)

    def _known(self, node: cp.Expression) -> np.ndarray | None:
        if isinstance(node, Norm):
            squares = [p.declared_square for p in self.pairings if p.block.owner is node.owner]
            return node.from_squares(np.array(squares)) if squares else None
        if isinstance(node, Evaluation):
            return self._variable(node.args[0]) + self.value_of(node.args[1])
        return self._variable(node) if isinstance(node, cp.Variable) else None

    def _variable(self, variable: cp.Variable) -> np.ndarray:
        start = self.form.offsets.get(variable.id)
        if start is None:
            return np.zeros(variable.shape)
        return self.x[start : start + variable.size].reshape(variable.shape, order="F")

    @cached_property
    def objective(self) -> float:
        """The declared terms, evaluated as they were written."""
        return float(sum(self.value_of(term).sum() for term in self.declaration.terms.values()))

    @property
    def certificate(self) -> Certificate:
        return self._verdict[0]

    @property
    def objective_size(self) -> float:
        return self._verdict[1]

    @cached_property
    @np.errstate(all="ignore")
    def _verdict(self) -> tuple[Certificate, float]:
        form, point = self.form, self.point
        bound = (
            form.r
            - form.b @ point.z
            + self._offset[form.b.size :] @ self._multipliers[form.b.size :]
        )
        bound -= sum(loss.conjugate(point.mu[at]) for loss, at in form.loss_rows)
        bound -= sum(pairing.conjugate for pairing in self.pairings)
        bound = float(self.declaration.sense * bound)

        primal = self._primal_magnitudes()
        curvatures = self._curvatures(primal)
        dual = self._dual_magnitudes(curvatures)
        energy = sum(pairing.energy for pairing in self.pairings)
        sums = np.abs(self._offset) @ np.abs(self._multipliers) + np.abs(form.q) @ np.abs(self.x)
        # An exact fit has an objective of zero, so its gap is judged against the data's size.
        potential = curvatures @ self._argument_sizes(primal) + self._unconstrained_gain()
        sums += sum(
            pairing.uncancelled_energy for pairing in self.pairings if self._is_scale_free(pairing)
        )
        rounding = NEGLIGIBLE * sums + NEGLIGIBLE**2 * potential
        size = max(abs(self.objective), abs(bound), energy) + rounding

        residuals: dict[str, float] = {}
        for name, residual in [
            *self._feasibility(primal),
            *self._optimality(primal, dual, curvatures, energy + rounding if energy else size),
        ]:
            residuals[name] = max(residual, residuals.get(name, 0.0))
        objectives = [self.objective, bound]
        if form.expansions and not form.functions:
            objectives.reverse()
        gap = relative(self.objective - bound, size)
        return Certificate(
            gap, objectives[0], objectives[1], FrozenMapping(residuals, "residual"), self.tol
        ), size + 1e3 * NEGLIGIBLE**2 * potential

    def _is_scale_free(self, pairing: Pairing) -> bool:
        """Whether no datum sets the size of the values, as in a ν-SVM, where w = 0 can be optimal."""
        return not (self._offset if pairing.is_function else self.form.q).any()

    def _value_sizes(self, pairing: Pairing) -> np.ndarray:
        floor = NEGLIGIBLE * pairing.uncancelled_values if self._is_scale_free(pairing) else 0
        return np.maximum(np.abs(pairing.values), floor)

    def _unconstrained_gain(self) -> float:
        """What the costs could gain against the squares: the data's size, as a dual holds it."""
        form = self.form
        if not (form.losses and form.expansions):
            return 0.0
        own = 2 * form.D.power(2).T @ form.loss_weights
        kernel = sum(e.weight * (e.M.power(2).T @ e.span.lengths**2) for e in form.expansions)
        return float(np.sum(form.q[own > 0] ** 2 / (own + kernel)[own > 0]))

    def _primal_magnitudes(self) -> Magnitudes:
        form = self.form
        groups: list[slice | np.ndarray] = [columns.at for columns in form.columns]
        groups += [block.columns[: block.span.n_points] for block in form.functions]
        x, floors = self.x.copy(), np.zeros(self.x.size)
        for block, pairing in zip(form.functions, self.pairings, strict=False):
            x[block.columns] = self._value_sizes(pairing)
        found = magnitudes(self._matrix, x, self._offset, groups, floors)
        for block in form.functions:
            span = block.span
            if span.has_axes and span.lengths[: span.n_points].any():
                longest = span.lengths[: span.n_points].max()
                floors[block.columns[span.n_points :]] = found.entries[block.columns[0]] / longest
        return magnitudes(self._matrix, x, self._offset, groups, floors) if floors.any() else found

    def _argument_sizes(self, primal: Magnitudes) -> np.ndarray:
        sizes = primal.terms[self._at[1]]
        return joined(
            [np.minimum(sizes[at], loss.widest_argument) for loss, at in self.form.loss_rows]
        )

    def _curvatures(self, primal: Magnitudes) -> np.ndarray:
        """How far each loss's gradient moves when its argument changes by its own size."""
        sizes = self._argument_sizes(primal)
        roots = [
            (abs(loss.hessian_root(loss.argument(self.x))), at) for loss, at in self.form.loss_rows
        ]
        return joined([root.T @ (root @ sizes[at]) for root, at in roots])

    def _dual_magnitudes(self, curvatures: np.ndarray) -> Magnitudes:
        form = self.form
        groups: list[slice | np.ndarray] = [rows.at for rows in form.rows]
        groups += [*slices([loss.e.size for loss in form.losses], form.b.size), *self._at[2:]]
        floors = np.zeros(self._multipliers.size)
        floors[self._at[1]] = curvatures
        multipliers = joined(
            [self.point.z, self.point.mu, *map(self._value_sizes, self._expansions)]
        )
        return magnitudes(sp.csc_array(self._matrix.T), multipliers, form.q, groups, floors)

    def _feasibility(self, primal: Magnitudes) -> list[tuple[str, float]]:
        found = []
        for rows in self.form.rows:
            slack, sizes = self.slack[rows.at], primal.rows[rows.at]
            distance = table(rows.cones, slack - project(rows.cones, slack))
            found.append(
                (rows.name, relative(distance, table(rows.cones, sizes).max(1, keepdims=True)))
            )
            constraint = self.declaration.constraints.get(rows.name)
            if rows.role == "declared" and isinstance(constraint, Equality | Inequality):
                excess = self.value_of(constraint.expr).ravel(order="F")
                excess = excess if isinstance(constraint, Equality) else np.maximum(excess, 0)
                within = [
                    primal.rows[r.at].max()
                    for r in self.form.rows
                    if r.name == rows.name and r is not rows
                ]
                found.append(
                    (rows.name, relative(excess, np.maximum(sizes, max(within, default=0))))
                )
        return found + [
            (p.block.name, p.overshoot) for p in self.pairings if p.block.radius is not None
        ]

    def _optimality(
        self, primal: Magnitudes, dual: Magnitudes, curvatures: np.ndarray, energy: float
    ) -> list[tuple[str, float]]:
        form, point = self.form, self.point
        gradient = self.gradient.copy()
        sizes = dual.rows.copy()
        coef_sizes = []
        for block in form.functions:
            gradient[block.columns] = 0
            coef_sizes.append(dual.rows[block.columns])
        for expansion, pairing, at in zip(
            form.expansions, self._expansions, self._at[2:], strict=True
        ):
            gradient += expansion.M.T @ pairing.values
            coef_sizes.append(primal.rows[at])
        for pairing in self.pairings:
            if pairing.block.radius is not None:
                gradient[pairing.block.radius] -= pairing.radius_price
                sizes[pairing.block.radius] += pairing.radius_price
        stationarity = [relative(gradient, sizes)]
        stationarity += [p.mismatch(c) for p, c in zip(self.pairings, coef_sizes, strict=True)]
        slopes = form.loss_gradient(self.x)
        for _, at in form.loss_rows:
            size = np.abs(slopes[at]).max() + curvatures[at].max()
            stationarity.append(relative(point.mu[at] - slopes[at], size))
        found = [("stationarity", max(stationarity))]

        for rows in form.rows:
            if rows.cones.kind == "zero":
                continue
            z = table(rows.cones, point.z[rows.at])
            outside = project(rows.cones, -point.z[rows.at])
            found.append(("dual feasibility", relative(outside, dual.entries[rows.at])))
            # A product is harmless if the slack is rounding, or if it is small beside ‖w‖². The
            # whole objective would not do: at a large C it hides a wrong w.
            product = np.abs(np.sum(z * table(rows.cones, self.slack[rows.at]), axis=1))
            tight = np.abs(z).sum(axis=1) * table(rows.cones, primal.rows[rows.at]).max(axis=1)
            found.append(("complementarity", relative(product, np.maximum(tight, energy))))
        if point.uncertainty is not None:
            found.append(("conditioning", point.uncertainty))
        return found
