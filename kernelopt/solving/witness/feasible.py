"""A feasible point of one side, next to the answer."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.certify.sides import Side
from kernelopt.certify.witness import NO_ROWS, Move, Witness, WitnessPoint
from kernelopt.form.cones import NonnegativeCones, ZeroCones
from kernelopt.form.standard import stacked
from kernelopt.solving.witness.basis import Basis, own_lengths, reaching, units_of
from kernelopt.solving.witness.cuts import Linearization, linearized
from kernelopt.solving.witness.equations import dependencies, equation_matrix, right_inverse
from kernelopt.solving.witness.inward import Demand, inward
from kernelopt.solving.witness.moving import step_to, with_moved_rows
from kernelopt.solving.witness.slacks import Slacks
from kernelopt.solving.witness.stages import Stage, eliminated, substitution

# Cuts converge on a curved cone as Newton's method does, and the margins double with each round.
MOST_INWARD_STEPS = 8
# Equations are independent down to this share of the strongest: a little above their rounding.
FULL_RANK = 1e-13
# A cut with this many times the largest shortfall to spare is out of a step's reach.
OUT_OF_REACH = 1e3
# The priorities of equations that the search chose to add, and of those whose constants may move.
OPTIONAL, MOVABLE = 1e-3, 0.1
# That of the smallest coordinate of a sum, beside that of the largest.
LEAST_COORDINATE = 1e-6
# Clarabel takes a hundredth of a second for this many bounds.
MANY_BOUNDS = 1000
# Such equations are not worth a dense program of more entries, which takes a tenth of a second.
MOST_OPTIONAL_ENTRIES = 20_000


class Search:
    """`prices` are the other side's multipliers of the rows, and `tight` rows to meet exactly.

    `extra` is a margin that each row should have. Equations count as dependent below `cutoff`.
    The `held` entries of u stay as they are, and the `skipped` equations are left to be moved.
    """

    def __init__(
        self,
        side: Side,
        prices: np.ndarray,
        tight: np.ndarray = NO_ROWS,
        extra: np.ndarray | None = None,
        cutoff: float = FULL_RANK,
        held: np.ndarray = NO_ROWS,
        skipped: np.ndarray = NO_ROWS,
    ) -> None:
        self.side, self.prices, self.extra, self.cutoff = side, prices, extra, cutoff
        self.units, self.is_free = units_of(side), ~side.is_value
        self.is_free[held] = False
        priorities = np.zeros(side.image.mid.size)
        priorities[tight], self.is_optional = OPTIONAL, bool(tight.size)
        for at in side.explicit_sums.values() if tight.size else ():
            # Where not every coordinate can be met, the largest would leave the most in the gap.
            order = side.terms_at_units[at].argsort().argsort()
            priorities[at] *= LEAST_COORDINATE ** (1 - (order + 1) / order.size)
        for _, cones, at, have_data in side.conditions:
            if cones.is_zero:
                priorities[at] = MOVABLE if have_data else 1.0
        priorities[skipped] = 0
        self.stages: tuple[Stage, ...] = ()
        self.rest = np.flatnonzero(priorities)
        if self.rest.size:
            room = linearized(side, prices).room(self.units)
            self.stages, self.rest = eliminated(side, self.rest, room, self.is_free)
        self.priorities = priorities[self.rest]
        for _, columns in self.stages:
            self.is_free[columns] = False

    @cached_property
    def substitution(self) -> sp.csr_array | None:
        return substitution(self.side, self.stages)

    @cached_property
    def equations(self) -> sp.csr_array:
        """The rows that no stage solves, on the variables that are left."""
        matrix = equation_matrix(self.side, self.rest)
        return matrix if self.substitution is None else matrix @ self.substitution

    @cached_property
    def basis(self) -> Basis:
        return reaching(self.side, self.equations)

    def point(
        self, is_hopeless: Callable[[WitnessPoint], bool] = lambda _: False, widest: float = np.inf
    ) -> WitnessPoint:
        """The first that is proved feasible; or the first with rows moved; or else the last.

        Directions are dear to check, so those that must leave a gap over `widest` are dropped.
        """
        point = WitnessPoint(self.side, Witness(Move(np.zeros(self.side.width), {}), self.stages))
        moved, has_sought_room = None, False
        for number in range(MOST_INWARD_STEPS):
            if self._is_done(point):
                return point
            if number > 1 and is_hopeless(point):
                break
            near = linearized(self.side, self.prices, point, self.extra).through(self.substitution)
            witness, blur = self._with_directions(point, near)
            if blur > widest and (found := with_moved_rows(point)).is_feasible:
                return found
            # Equations that the last directions left over need room, or else are truly dependent.
            needs_room = bool(number and self._unmet(point, witness))
            if needs_room or number > 2:
                moved = moved or (found if (found := with_moved_rows(point)).is_feasible else None)
            has_no_room = has_sought_room or not (near.cuts.spare.size or near.apexes)
            is_stuck = witness.rows.size <= point.witness.rows.size
            if needs_room and has_no_room and (moved is not None or is_stuck):
                break
            has_sought_room |= needs_room
            move = self._inward(point, witness, near, 2.0**number, needs_room)
            if move is None and number and is_stuck:
                break
            step = witness.step if move is None else _added(witness.step, move)
            point = WitnessPoint(self.side, replace(witness, step=step))
        return point if point.is_feasible else moved or with_moved_rows(point)

    def _is_done(self, point: WitnessPoint) -> bool:
        has_tried_tight = point.witness.directions is not None or np.all(self.priorities > OPTIONAL)
        extra = np.zeros(0) if self.extra is None else self.extra
        is_short = (extra > 0) & (point.image.mid[: extra.size] < extra / 2)
        return bool(has_tried_tight and not is_short.any() and point.is_feasible)

    def _unmet(self, point: WitnessPoint, witness: Witness) -> bool:
        is_open = ~np.isin(self.rest, witness.rows) & (point.image.magnitude[self.rest] > 0)
        return bool(np.any(is_open & (self.priorities > OPTIONAL)))

    def _with_directions(self, point: WitnessPoint, near: Linearization) -> tuple[Witness, float]:
        """The witness that starts at the point, with directions that suit its room; their blur."""
        step = step_to(point)
        if not self.rest.size:
            return Witness(step, self.stages), 0.0
        if self.is_optional:
            # A row that is to be tight needs no room.
            near = linearized(self.side, self.prices, point, self.extra, self.rest)
            near = near.through(self.substitution)
        room = near.room(self.units) * self.is_free
        found = right_inverse(
            self.rest, self.equations, self.priorities, self.basis, room, self.cutoff
        )
        if self.is_optional and np.any(found.others >= self.side.matrix.shape[0]):
            # A multiplier that is too small to be seen may be just what a coordinate lacks.
            room = np.maximum(room, EPSILON * self.units) * self.is_free
            wider = right_inverse(
                self.rest, self.equations, self.priorities, self.basis, room, self.cutoff
            )
            found = wider if wider.rows.size > found.rows.size else found
        is_needed = self.priorities[self.rest.searchsorted(found.others)] > OPTIONAL
        implied = tuple(dependencies(self.side, self.stages, found, is_needed))
        witness = Witness(step, self.stages, found.rows, found.sizes, found.directions, implied)
        rows = self.side.image[found.rows]
        return witness, self.basis.blur(found.amounts, (rows.upper - rows.lower) / 2)

    def _inward(
        self,
        point: WitnessPoint,
        witness: Witness,
        near: Linearization,
        growth: float,
        needs_room: bool,
    ) -> Move | None:
        """None if nothing is short, or nothing can be done about it."""
        matrix, spare, margin, is_unproved, prices = near.cuts
        needs = 2 * growth * margin - spare + 8 * EPSILON * np.abs(spare)
        needs = np.where(is_unproved, needs, np.minimum(needs, 0))
        needs_program = needs_room or not all(apexes.is_proved for apexes in near.apexes)
        if not (needs_program or np.any(needs > 0)) or np.isnan(needs).any():
            return None
        terms, residuals = abs(matrix) @ self.units, point.image.mid[self.rest]
        shares = needs / terms
        if self.rest.size:
            shares = np.r_[shares, np.abs(residuals) / (abs(self.equations) @ self.units)]
        is_near = needs > -OUT_OF_REACH * shares[np.isfinite(shares)].max(initial=EPSILON) * terms
        is_near[[*near.norms.values()]] = True
        rows = np.flatnonzero(is_near)
        matrix, needs = matrix[rows], needs[rows]
        costs, is_slack = prices[rows] @ abs(matrix), self.is_free.copy()
        for apexes in near.apexes:
            is_slack[apexes.matrix.indices] = False
        if self.rest.size and (needs_program or _disturbs(witness, matrix)):
            is_slack[self.equations.indices] = False
        # Among those that cost nothing, the slack that moves least in its unit is best.
        slacks = Slacks(
            matrix, is_slack, costs + EPSILON * (costs @ self.units or 1.0) / self.units, self.units
        )
        if not needs_program and slacks.can_mend[needs > 0].all():
            return Move(slacks.step(needs), {})
        # What slacks can mend, they will in the next round.
        is_kept = ~slacks.can_mend
        for k in near.norms.values():
            is_kept[rows.searchsorted(k)] = True
        mending = Move(slacks.step(needs), {})
        rows, matrix, needs = rows[is_kept], matrix[is_kept], needs[is_kept]
        demands = [Demand(NonnegativeCones(needs.shape), matrix, -needs, needs)]
        for cones, own, mid, radius, is_proved in near.apexes:
            margin = 2 * growth * cones.table(radius).sum(axis=1)
            need = (np.abs(cones.table(mid)).max(axis=1) + margin) * (not is_proved)
            demands.append(
                Demand(cones, own, mid - np.outer(margin, cones.interior).ravel("F"), need)
            )
        if self.rest.size:
            demands.append(
                Demand(ZeroCones(residuals.shape), self.equations, residuals, np.abs(residuals))
            )
        norms, best = {k: int(rows.searchsorted(cut)) for k, cut in near.norms.items()}, None
        choices = _movable(self.units * self.is_free, matrix, needs)
        for basis, is_smooth, units in ((*b, u) for b in self._bases(demands) for u in choices):
            if self.is_optional and rows.size * basis.count > MOST_OPTIONAL_ENTRIES:
                break
            best = inward(demands, norms, basis, units, is_smooth) or best
            if best is not None and best[1]:
                break
        return (
            mending if best is None and mending.entries.any() else best and _added(best[0], mending)
        )

    def _bases(self, demands: list[Demand]) -> Iterator[tuple[Basis, bool]]:
        if self.side.vectors and not self.basis.count and self.extra is None:
            yield own_lengths(self.side), True
        basis = reaching(self.side, stacked([d.matrix for d in demands], self.side.width), True)
        yield basis, True
        if basis.count and self.extra is None:
            yield basis, False


def _disturbs(witness: Witness, cuts: sp.csr_array) -> bool:
    """Whether making up for a change in the equations would move these cuts."""
    if witness.directions is None or witness.directions.vectors:
        return True
    return bool(witness.directions.entries[cuts.indices[cuts.data != 0]].any())


def _added(first: Move, second: Move) -> Move:
    sums = {k: vector + first.vectors.get(k, 0.0) for k, vector in second.vectors.items()}
    return Move(first.entries + second.entries, first.vectors | sums)


def _movable(units: np.ndarray, matrix: sp.csr_array, needs: np.ndarray) -> list[np.ndarray]:
    """The units, with 0 for the variables that are exactly at a bound from each side.

    If many are at a bound, the first choice holds them all, which leaves a small program.
    """
    at = matrix.indptr[:-1][(np.diff(matrix.indptr) == 1) & (needs == 0)]
    columns, is_below = matrix.indices[at], matrix.data[at] > 0
    few, most = units.copy(), units.copy()
    few[columns], most[np.intersect1d(columns[is_below], columns[~is_below])] = 0, 0
    return [few, most] if columns.size > MANY_BOUNDS else [most]
