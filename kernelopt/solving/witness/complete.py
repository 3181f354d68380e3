"""Find a witness of each side of an answer, and have them checked."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from kernelopt.arrays import EPSILON
from kernelopt.certify.check import Check, displacement, remoteness
from kernelopt.certify.claim import Claim
from kernelopt.certify.gap import Pair
from kernelopt.certify.residuals import violations
from kernelopt.certify.sides import Side
from kernelopt.certify.witness import NO_ROWS, Move, Witness, WitnessPoint
from kernelopt.form.standard import joined
from kernelopt.solving.witness.basis import MOST_DENSE_ENTRIES
from kernelopt.solving.witness.feasible import Search
from kernelopt.solving.witness.moving import with_moved_rows
from kernelopt.solving.witness.tightening import row_prices, shares, tightenings

# Equations this independent can be corrected without moving the answer by more than `tol`.
WELL_POSED = 1e-6
# Equations² × generators: 300 on 5,000 points take about half a second.
MOST_DIRECTION_WORK = 5e8


@np.errstate(all="ignore")
def checked(
    claim: Claim,
    tol: float,
    *,
    bounds: bool = True,
    extra: np.ndarray | None = None,
    is_late: Callable[[], bool] = bool,
) -> Check:
    """Without `bounds`, the search gives up once it is plain that the answer is not certified.

    `extra` is a margin that each row of the form should have at the witness.
    """
    slack, price = shares(claim)
    is_plain = np.any(np.minimum(slack, price)[claim.form.is_inequality] > tol**0.5)
    if not bounds and (is_plain or any(e > tol for s in claim.sides for _, e in violations(s))):
        return Check(claim, _at_answer(claim.variables), _at_answer(claim.multipliers), tol)
    if extra is not None:
        rest = np.zeros(claim.variables.matrix.shape[0] - extra.size)
        extra = joined([extra, rest]) if extra.any() else None
    of_rows, of_costs = row_prices(claim)
    widest = np.inf if bounds or extra is not None else tol * _objective_terms(claim)
    searches = [
        SideSearch(claim.variables, of_rows, extra, tol, bounds, is_late, widest),
        SideSearch(claim.multipliers, of_costs, None, tol, bounds, is_late),
    ]
    points = [search.nearest() for search in searches]
    best = Check(claim, points[0], points[1], tol)
    if best.certificate.ok or max(best.remoteness) > tol or extra is not None:
        return best
    # Exactly tight rows remove only what rounding adds to the gap.
    is_exact = np.all(np.minimum(slack, price)[claim.form.is_inequality] <= EPSILON**0.5)
    for tight in tightenings(claim) if is_exact else ():
        if is_late() or best.certificate.ok:
            break
        exact = [s.tightened(*own) or p for s, own, p in zip(searches, tight, points, strict=True)]
        if np.any(_widths(Pair(claim, exact[0], exact[1])) < _widths(best.pair)):
            best = min(best, Check(claim, exact[0], exact[1], tol), key=_shortfall)
    if not best.certificate.ok and _has_kernel_directions(points[0]):
        # The directions magnify the rounding of their equations, which moved rows do not.
        moved = Check(claim, with_moved_rows(_at_answer(claim.variables)), points[1], tol)
        return moved if moved.certificate.ok else best
    return best


def _has_kernel_directions(point: WitnessPoint) -> bool:
    side, directions = point.side, point.witness.directions
    is_implicit = not any(p.block.is_explicit for p in (*side.vectors, *side.sums))
    return is_implicit and directions is not None and bool(directions.vectors)


def _widths(pair: Pair) -> np.ndarray:
    return np.array([pair.gap, pair.ends[1] - pair.ends[0]])


def _shortfall(check: Check) -> float:
    return max(check.certificate.gap, check.certificate.residuals.get("distance", 0.0))


def _at_answer(side: Side, from_origin: bool = False) -> WitnessPoint:
    return WitnessPoint(side, Witness(Move(np.zeros(side.width), {}), from_origin=from_origin))


def _objective_terms(claim: Claim) -> float:
    """At least the size by which the gap is measured, where the variables have a w."""
    form, side = claim.form, claim.variables
    if not side.vectors or form.expansions:
        return np.inf
    y = side.image.mid[form.b.size :]
    losses = sum(np.abs(loss.values(y[at])).sum() for loss, at in form.loss_rows)
    norms = sum(block.curvature.mid * block.square.mid / 2 for block in claim.blocks)
    return float(np.abs(form.q) @ np.abs(side.u.mid) + losses + norms)


@dataclass(frozen=True)
class SideSearch:
    side: Side
    prices: np.ndarray
    extra: np.ndarray | None
    tol: float
    bounds: bool
    is_late: Callable[[], bool]
    # A gap that cannot be certified.
    widest: float = np.inf

    def _is_far(self, point: WitnessPoint) -> bool:
        return self.is_late() or displacement(point) > self.tol

    def _is_too_dear(self, search: Search) -> bool:
        """Whether directions for all the equations would take as long to check as to solve for."""
        sizes = [place.at.size for place in self.side.vectors if not place.block.is_explicit]
        is_plain = not self.bounds and self.extra is None and np.isfinite(self.widest)
        return is_plain and search.rest.size**2 * sum(sizes) > MOST_DIRECTION_WORK

    def nearest(self) -> WitnessPoint:
        """A point of the program as written if one is near; or else one with rows moved."""
        side, search = self.side, Search(self.side, self.prices, extra=self.extra)
        if self._is_too_dear(search):
            moved = with_moved_rows(_at_answer(side))
            if remoteness(moved) <= self.tol:
                return moved
        exact = search.point(
            (lambda _: self.is_late()) if self.bounds else self._is_far, self.widest
        )
        if remoteness(exact) <= self.tol and not exact.witness.moved:
            return exact
        origin = None if side.vectors or self.extra is not None else _at_answer(side, True)
        if origin is not None and remoteness(origin) <= self.tol:
            return origin
        # Moving the equations of unregularized features would hide that they do not determine w.
        if remoteness(exact) > self.tol and not any(
            p.block.sum_vanishes for p in side.explicit_sums
        ):
            for point in self._with_fewer_equations(search):
                if remoteness(point) <= self.tol:
                    return point
        return origin if origin and origin.is_feasible and not exact.is_feasible else exact

    def _with_fewer_equations(self, search: Search) -> Iterator[WitnessPoint]:
        if self.extra is None:
            yield with_moved_rows(_at_answer(self.side))
        is_movable = self.side.moving_sizes[self.side.slopes] > 0
        if is_movable.any() and not is_movable.all():
            skipped = np.flatnonzero(is_movable)
            yield Search(self.side, self.prices, skipped=skipped).point(self._is_far)
        if search.rest.size:
            yield Search(self.side, self.prices, NO_ROWS, self.extra, WELL_POSED).point(
                self._is_far
            )

    def tightened(self, rows: np.ndarray, held: np.ndarray) -> WitnessPoint | None:
        """A near point with as many of the rows exactly tight as can be."""
        matrix = self.side.matrix
        for _ in range(2):
            if not (rows.size or held.size):
                break
            search = Search(self.side, self.prices, rows, held=held)
            if search.rest.size * self.side.width > MOST_DENSE_ENTRIES:
                break
            found = search.point(self._is_far)
            if remoteness(found) <= self.tol:
                return found
            # Of rows that repeat each other, some must keep a slack.
            own = rows[rows < matrix.shape[0]]
            unmet, is_loose = own[~found.is_met[own]], np.zeros(self.side.width)
            is_loose[matrix[unmet].indices] = 1
            is_bound = (np.diff(matrix.indptr) == 1) & (self.side.absolute @ is_loose > 0)
            if not unmet.size:
                break
            rows = np.setdiff1d(rows, np.r_[unmet, np.flatnonzero(is_bound)])
        return None
