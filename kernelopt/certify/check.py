"""The theorem behind `ok`. It evaluates and compares, and believes nothing about the witnesses.

Given that the form is the program and that each Gram matrix is positive semidefinite:

    witness    each side has a feasible point, within `tol` of every variable that is reported
    gap        their objectives and the reported one are within `tol` of one another
    distance   each regularized w is within ∛tol·‖w‖ of the optimal one
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kernelopt.arrays import EPSILON
from kernelopt.certify.certificate import Certificate
from kernelopt.certify.claim import Claim
from kernelopt.certify.conversion import (
    Declared,
    mismatch_at_answer,
    mismatch_elsewhere,
    objective_at_answer,
    rounding_of_factors,
    rounding_of_form,
    rounding_of_weights,
)
from kernelopt.certify.floor import Floor
from kernelopt.certify.gap import Pair
from kernelopt.certify.parts import Parts, parts_of
from kernelopt.certify.residuals import dual_objective, sharp_violations, violations
from kernelopt.certify.units import FLOOR
from kernelopt.certify.witness import WitnessPoint
from kernelopt.form.standard import joined
from kernelopt.form.units import outputs, sum_predicts
from kernelopt.frozen import FrozenMapping
from kernelopt.relative import relative

Entries = Iterator[tuple[str, float]]


def remoteness(point: WitnessPoint) -> float:
    """How far the point is from the answer, and its program from the one that was written."""
    amounts = point.amounts_moved
    moved = relative(amounts, point.side.moving_sizes) if amounts.any() else 0
    return max(displacement(point), moved) if point.is_feasible else np.inf


def displacement(point: WitnessPoint) -> float:
    """Relative to the size of each reported variable."""
    side, shift = point.side, point.shift.magnitude
    return relative(shift[side.is_reported], side.units[side.is_reported])


class Check:
    """`objective` is the declaration's own at the answer, and errors in it are set by `size`."""

    @np.errstate(all="ignore")
    def __init__(
        self, claim: Claim, variables: WitnessPoint, multipliers: WitnessPoint, tol: float
    ) -> None:
        assert (variables.side, multipliers.side) == claim.sides
        self.claim, self.tol, self.pair = claim, tol, Pair(claim, variables, multipliers)
        self.remoteness = remoteness(variables), remoteness(multipliers)
        declaration, form = claim.declaration, claim.form
        self.declared = Declared(declaration, form, claim.variables.u.mid, self.squares)
        self.objective = objective_at_answer(claim, self.declared)
        self.reported = declaration.sense * self.objective - form.r
        self.size = float(max(abs(self.reported), abs(self.pair.objective.mid - self.pair.gap)))
        self.size = self.size if np.isfinite(self.size) else abs(self.reported)
        self._compiled = rounding_of_form(self.pair)
        self._factored = rounding_of_factors(self.pair, self.declared)
        rounding = self._compiled.sum() + self._factored + rounding_of_weights(self.pair)
        self._ends = claim.ball.of(np.array(self.pair.ends), rounding)
        self.certificate = self._certificate()

    @cached_property
    def squares(self) -> np.ndarray:
        """‖w‖² of each function, and ‖e‖² of each expansion."""
        side, point = self.claim.variables, self.pair.variables
        found = [place.block.square for place in side.vectors]
        for place in side.sums:
            block, c = place.block, side.image[place.at]
            # Float64 cannot add up a sum that cancels, but the point beside it is exact.
            if self.remoteness[0] <= self.tol and not block.vector_vanishes:
                found.append(block.sum_square(*point.mismatches[place]))
            else:
                found.append(block.sum_square(vector := block.mismatch(c), block.length(vector, c)))
        return np.maximum([square.mid for square in found], 0)

    @cached_property
    def floor(self) -> Floor:
        return Floor(self.pair, self.tol)

    def _certificate(self) -> Certificate:
        claim, pair, sense = self.claim, self.pair, self.claim.declaration.sense
        gap, found = self._gap(), [*self._predictors(), *self._premises()]
        if gap > self.tol and self._is_zero_optimum():
            gap, found = FLOOR, [("floor", FLOOR), *found]
        else:
            found.append(("rounding", relative(self._worth_of_rounding(), self.size)))
            found.append(("witness", relative(self._lost_by_multipliers(), self.size)))
            found.append(("complementarity", relative(pair.row_gaps.clip(0).sum(), self.size)))
        found += [("rounding", self._share_of_rounding()), ("witness", max(self.remoteness))]
        found += self._distances()
        found += [entry for side in claim.sides for entry in violations(side)]
        if max(gap, *(error for _, error in found)) > self.tol:
            found += [entry for side in claim.sides for entry in sharp_violations(side)]
        residuals: dict[str, float] = {}
        for name, error in found:
            residuals[name] = max(error, residuals.get(name, 0.0))
        objectives = self.objective, sense * dual_objective(pair)
        return Certificate(
            gap,
            *(objectives[::-1] if claim.form.is_dual else objectives),
            FrozenMapping(residuals, "residual"),
            self.tol,
            self._bounds(),
            self._distance(),
            FrozenMapping(dict(self._moved()), "constraint"),
        )

    def _is_zero_optimum(self) -> bool:
        """The floor reads the form, so what compiling rounded must be below it too."""
        terms, cost = self.claim.variables.terms_at_sizes, self.claim.variables.cost
        total = self.pair.multipliers.u.magnitude[: cost.start] @ terms[: cost.start]
        is_exact = self._compiled.sum() <= FLOOR * (total + terms[cost].sum())
        return bool(is_exact) and self.floor.is_zero_optimum(self._beside_constant(0.0))

    def _beside_constant(self, value: float) -> float:
        """How far the reported objective is from the value, beyond its constant's rounding."""
        rounding = len(self.claim.declaration.terms) * EPSILON * abs(self.claim.form.r)
        return max(abs(self.reported - value) - rounding, 0.0)

    def _gap(self) -> float:
        lower, upper = self._ends.lower[0], self._ends.upper[1]
        return relative(max(upper - lower, *map(self._beside_constant, (lower, upper))), self.size)

    @cached_property
    def _lost_in_predictions(self) -> list[np.ndarray]:
        """For each block, the rounding of its values, intercept included."""
        offsets = joined([predictor.offset.ravel() for predictor in self.claim.predictors])
        found = [block.rounding.copy() for block in self.claim.blocks]
        for lost, block, offset in zip(found, self.claim.blocks, offsets, strict=True):
            lost[: block.span.n_points] += EPSILON / 2 * abs(block.unit * offset)
        return found

    def _worth_of_rounding(self) -> float:
        """At the values' prices."""
        pairs = zip(self.pair.blocks, self._lost_in_predictions, strict=True)
        return sum(np.abs(other.side.image.mid[at.at]) @ lost for (*_, other, at), lost in pairs)

    def _share_of_rounding(self) -> float:
        """Beside the values and the constants that they meet, since prices can be zero."""
        shares = [0.0]
        for (own, vector, _, _), lost in zip(
            self.pair.blocks, self._lost_in_predictions, strict=True
        ):
            data = np.abs(own.side.offsets[0]).max(initial=bool(own.side.pure_numbers))
            size = max(data, vector.block.values.magnitude.max())
            shares += [relative(lost[: vector.block.span.n_points], size)] if data else []
        return max(shares)

    def _lost_by_multipliers(self) -> float:
        """A dual's predictor is among its multipliers, whose own objective is not reported.

        So what they miss of stationarity, beyond rounding, is priced at the losses' curvature.
        """
        form, (variables, side) = self.claim.form, self.claim.sides
        if not (form.is_dual and form.losses):
            return 0.0
        y = variables.image.mid[form.b.size :]
        bends = joined([h.hessian(y[at]).diagonal for h, at in form.loss_rows]) @ form.D.power(2)
        misses = (np.abs(side.image.mid) - side.rounding)[: bends.size].clip(0)
        return float(np.sum((misses * (misses / bends))[bends > 0]) / 2)

    @cached_property
    def _is_as_written(self) -> list[bool]:
        """For each side, whether its point speaks of the program as it was written."""
        holds = self.claim.is_convex and self._conversion <= self.tol
        return [holds and not point.amounts_moved.any() for point in self.pair.points]

    def _bounds(self) -> tuple[float, float]:
        claim, (has_upper, has_lower) = self.claim, self._is_as_written
        assert claim.form.errors is not None
        ends = self._ends + claim.ball.of(claim.form.r, claim.form.errors.costs[0])
        lower = float(ends.lower[0]) if has_lower else -np.inf
        upper = float(ends.upper[1]) if has_upper else np.inf
        return (lower, upper) if claim.declaration.sense > 0 else (0.0 - upper, 0.0 - lower)

    def _moved(self) -> Entries:
        for point in (p for p in self.pair.points if p.witness.moved):
            for name in dict.fromkeys(constraint.name for constraint in point.side.conditions):
                own = (point.amounts_moved[c.at] for c in point.side.conditions if c.name == name)
                if amount := max(amounts.max() for amounts in own):
                    yield name, float(amount)

    @cached_property
    def _parts(self) -> Parts:
        return parts_of(self.pair, self._compiled)

    @cached_property
    def _errors_in_w(self) -> list[float]:
        return self._errors_from(self._parts)

    @cached_property
    def _errors_above_floor(self) -> list[float]:
        """For the program whose numbers are as compiled, where that is within the floor of them."""
        return self._errors_from(parts_of(self.pair, rounding_of_form(self.pair, FLOOR)))

    def _errors_from(self, parts: Parts) -> list[float]:
        """An objective with curvature k in w exceeds its minimum by k/2 · ‖w - w*‖² at least."""
        found, ball, is_proved = [], self.claim.ball, np.isfinite(self.pair.ends).all()
        gaps = parts.gaps + 2 * self._factored
        for (own, vector, _, _), gap in zip(self.pair.blocks, gaps, strict=True):
            error = (ball.of(2 * gap if is_proved else np.inf) / vector.block.curvature).sqrt()
            found.append(float((error + own.vector_squares[vector][1].sqrt()).upper))
        return found

    def _distance(self) -> float:
        if not (self.pair.blocks and all(self._is_as_written)):
            return np.inf
        units = np.array([block.unit for block in self.claim.blocks])
        return float((self.claim.ball.of(np.array(self._errors_in_w)) / units).norm().upper)

    @cached_property
    def _is_stationary(self) -> bool:
        """With w = 0 the objective tells nothing of it, so each row must hold its own."""
        return Floor(self.pair, self.tol, share=self.tol).is_optimal()

    def _distances(self) -> Entries:
        """Each w answers for itself, so that an output in large units excuses no other.

        One with no regularizer does so by the gap of its independent part.
        """
        for i, (parts, gap, size) in enumerate(zip(self.pair.blocks, *self._parts, strict=True)):
            block = parts[1].block
            if not block.curvature.mid and size < np.inf:
                found = relative(max(gap, 0.0), size)
                if found > self.tol and self._is_stationary:
                    yield "floor", (found := FLOOR)
                yield "parts", found
            if block.curvature.mid:
                norm = block.square.sqrt().lower.clip(0)
                found = float(np.power(relative(self._errors_in_w[i], norm), 3))
                if found > self.tol and (
                    np.power(relative(self._errors_above_floor[i], norm), 3) <= self.tol
                    or (self.floor.is_zero_function(*parts) and self._is_stationary)
                ):
                    yield "floor", (found := FLOOR)
                yield "distance", found

    def _predictors(self) -> Entries:
        """Whether the functions that predict are those of the point."""
        claim, form, point = self.claim, self.claim.form, self.claim.point
        for predictor, indices in zip(claim.predictors, outputs(form), strict=True):
            for j, index in enumerate(indices):
                block, own = form.blocks[index], claim.blocks[index]
                given = predictor.offset.flat[j]
                b, size = block.offset(point.x, point.z, point.mu), np.abs(own.values.mid).max()
                if sum_predicts(block, own.unit):
                    c = block.coef(point.x, point.x)
                    wanted = c if predictor.w is None else own.span.features.T @ c
                    vectors = predictor.coef if predictor.w is None else predictor.w
                    assert vectors is not None
                    errors = vectors.reshape(len(wanted), -1)[:, j] - wanted
                    yield "witness", relative(errors, np.abs(wanted).max())
                else:
                    given *= own.unit
                yield "witness", relative(max(abs(given - b) - FLOOR * abs(b), 0), size)

    @cached_property
    def _conversion(self) -> float:
        claim, side = self.claim, self.claim.variables
        at_answer = mismatch_at_answer(claim, self.declared, side.terms_at_sizes, self.size)
        return max(at_answer, mismatch_elsewhere(claim, side.sizes))

    def _premises(self) -> Entries:
        claim = self.claim
        yield "conversion", self._conversion
        yield from self.declared.left_out()
        if not claim.is_convex:
            yield "convexity", np.inf
        for point, remote in zip(self.pair.points, self.remoteness, strict=True):
            if any(place.block.sum_vanishes for place in point.side.explicit_sums):
                # With no regularizer, this is how far rounding leaves the fit undecided.
                yield "conditioning", max(remote, claim.point.uncertainty or 0.0)
