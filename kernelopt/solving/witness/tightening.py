"""Rows that a witness can meet exactly, so that their rounding leaves the gap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelopt.certify.claim import Claim
from kernelopt.certify.witness import NO_ROWS, WitnessPoint
from kernelopt.form.point import Point
from kernelopt.form.standard import joined
from kernelopt.kernels.span import Vector
from kernelopt.relative import ratios
from kernelopt.solving.witness.basis import MOST_DENSE_ENTRIES
from kernelopt.solving.witness.feasible import Search


class Tightening(NamedTuple):
    """Of one side: the rows to meet, and the entries of u that may not move to that end."""

    rows: np.ndarray
    held: np.ndarray = NO_ROWS


def shares(claim: Claim) -> tuple[np.ndarray, np.ndarray]:
    """Each row's slack and its multiplier, in their units."""
    (variables, multipliers), m = claim.sides, claim.form.b.size
    slack = ratios(variables.image.mid[:m], variables.terms_at_units[:m])
    return slack, ratios(claim.point.z, multipliers.units[:m])


def row_prices(claim: Claim) -> list[np.ndarray]:
    """For each row of each side, the size of the other side's multiplier."""
    variables, multipliers = claim.sides
    m, n = claim.form.A.shape
    of_rows, slack = np.zeros(variables.matrix.shape[0]), np.zeros(multipliers.width)
    of_rows[:m], slack[:m] = np.abs(claim.point.z), np.abs(variables.image.mid[:m])
    return [of_rows, joined([np.abs(variables.u.mid), (multipliers.absolute @ slack)[n:]])]


def tightenings(claim: Claim) -> Iterator[tuple[Tightening, Tightening]]:
    """First each inequality that binds and each idle one's multiplier, then the coordinates of
    explicit sums too, then the squares that are lost in rounding. Last come only the bounds, so
    that no dear slack is raised.
    """
    (variables, multipliers), form = claim.sides, claim.form
    binds = form.is_inequality & np.less(*shares(claim))
    is_idle, is_sign = np.zeros(multipliers.width), np.zeros(multipliers.matrix.shape[0], bool)
    is_idle[: binds.size] = form.is_inequality & ~binds
    for _, cones, at, _ in multipliers.constraints:
        is_sign[at] = not cones.is_zero
    rows, signs = (
        np.flatnonzero(binds),
        np.flatnonzero(is_sign & (multipliers.absolute @ is_idle > 0)),
    )
    bounds = rows[np.diff(variables.matrix.indptr)[rows] == 1]
    # A zero with a cost, such as the width of a tube, would bring its blur into the objective.
    is_zero = (variables.u.mid == 0) & (form.q != 0) & ~variables.is_value & (not form.is_dual)
    zeros = np.setdiff1d(np.flatnonzero(is_zero), variables.matrix[bounds].indices)
    yield Tightening(rows, zeros), Tightening(signs)
    first, second = (
        np.r_[own, *(at for p, at in side.explicit_sums.items() if p.block.is_regularized)]
        for own, side in zip((rows, signs), claim.sides, strict=True)
    )
    if first.size + second.size > rows.size + signs.size:
        yield Tightening(first, zeros), Tightening(second)
    squares = binds.size + np.flatnonzero(form.loss_rows_where(lambda loss: loss.is_quadratic))
    if form.is_dual:
        # The error passes from μ into w, where only a regularizer's `distance` sees it.
        if squares.size and all(block.is_regularized for block in claim.blocks):
            yield Tightening(first), Tightening(second, squares)
    elif (lost := squares[variables.image.magnitude[squares] <= variables.rounding[squares]]).size:
        yield Tightening(np.r_[first, lost]), Tightening(second)
    yield Tightening(bounds), Tightening(signs)


@np.errstate(all="ignore")
def moved_to_witnesses(claim: Claim) -> list[Point]:
    """Other answers: the tight witnesses of this one, however far they are.

    Their rows are summed exactly, so each is a step of refinement that no route can take.
    """
    found = []
    for pair in tightenings(claim):
        searches = [
            Search(side, prices, rows, held=held)
            for side, prices, (rows, held) in zip(claim.sides, row_prices(claim), pair, strict=True)
        ]
        if all(s.rest.size * s.side.width <= MOST_DENSE_ENTRIES for s in searches):
            found.append(_as_point(claim, *(search.point() for search in searches)))
    return found


def _as_point(claim: Claim, variables: WitnessPoint, multipliers: WitnessPoint) -> Point:
    form, x, u, vectors = claim.form, variables.u.mid, multipliers.u.mid, []
    for point in (variables, multipliers):
        for k, block in enumerate(place.block for place in point.side.vectors):
            w = block.w.mid + point.changes[k].mid if k in point.changes else block.w.mid
            vectors.append(Vector(None, w) if block.is_explicit else Vector(w, None))
    places = enumerate((*multipliers.side.sums, *multipliers.side.vectors))
    prices = {i: float(u[place.limit]) for i, place in places if place.limit is not None}
    z, mu = u[: form.b.size], u[form.b.size :][: form.e.size]
    mu = form.loss_gradient(x) if form.is_dual and form.is_quadratic else mu
    return Point(x, z, mu, tuple(vectors), prices, claim.point.uncertainty)
