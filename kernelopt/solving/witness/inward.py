"""The shortest step into the interior of some cuts and cones, by a small program of its own."""

from dataclasses import replace
from typing import NamedTuple

import daqp
import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.certify.witness import Move
from kernelopt.form.cones import Cones
from kernelopt.form.extending import unconstrained, with_rows
from kernelopt.form.losses import Squares, diagonal
from kernelopt.form.standard import Form, joined, selection, slices, stacked
from kernelopt.limits import MemoryLimitError
from kernelopt.solving.backends import call_backend
from kernelopt.solving.route import Request
from kernelopt.solving.witness.basis import Basis

# A row may give way, at this many times the cost of a variable's move. So there is always a step.
STIFFNESS = 1e4
# Every cone gets this share of the largest need to spare, which covers the back end's error.
LEAST_SPARE = 1e-6
# While it stays within a few roundings, they get this share, which leaves variables some room.
MOST_SPARE, FEW_ROUNDINGS = 0.05, 16 * EPSILON
# A variable whose effect is weaker than the first is given a larger unit, by at most the second.
WEAK_EFFECT, MOST_BOOST = 0.1, 1e8
# From this size on, DAQP solves a dense program several times as fast as Clarabel.
FEWEST_DENSE_ENTRIES = 10_000
LOOSE_OPTIONS = {"tol_gap_abs": 1e-8, "tol_gap_rel": 1e-8, "tol_feas": 1e-9}


class Demand(NamedTuple):
    """matrix @ step + rows must lie in the cones. `need` is about how far off each cone is."""

    cones: Cones
    matrix: sp.csr_array
    rows: np.ndarray
    need: np.ndarray


def inward(
    demands: list[Demand], norms: dict[int, int], basis: Basis, units: np.ndarray, is_smooth: bool
) -> tuple[Move, bool] | None:
    """The move, and whether it meets the demands. `norms` are rows that a w's growth harms.

    If the move `is_smooth`, each w changes by the least in its own norm.
    """
    matrix = stacked([demand.matrix for demand in demands], units.size)
    columns = np.flatnonzero((np.bincount(matrix.indices, minlength=units.size) > 0) & (units > 0))
    effects = basis.effects(matrix)
    for k, row in norms.items():
        effects[row] -= basis.growths(k)
    plain = matrix[:, columns] @ diagonal(units[columns])
    matrix = sp.csr_array(sp.hstack([plain, sp.csr_array(effects)], format="csr"))
    if not matrix.nnz:
        return None
    strengths = _strengths(matrix)
    for at in basis.where.values() if is_smooth else ():
        own = strengths[columns.size :][at]
        own[:] = own.max(initial=0)
    boosts = np.clip(WEAK_EFFECT / strengths, 1, MOST_BOOST)
    matrix = matrix @ diagonal(boosts)
    where, largest = (
        slices([demand.rows.size for demand in demands]),
        abs(matrix).max(axis=1).toarray(),
    )
    scales = [d.cones.table(largest[at]).max(axis=1) for d, at in zip(demands, where, strict=True)]
    needs, reach = joined([demand.need for demand in demands]), joined(scales)
    unit = max((needs[reach > 0] / reach[reach > 0]).max(initial=0), EPSILON**1.5)
    spare = np.clip(FEW_ROUNDINGS / unit, LEAST_SPARE, MOST_SPARE)
    width = matrix.shape[1]
    program, start = unconstrained(np.zeros(width + np.count_nonzero(reach))), width
    for (cones, _, rows, _), at, scale in zip(demands, where, scales, strict=True):
        kept = np.flatnonzero(scale)
        if not kept.size:
            continue
        own, factors = (
            cones.table(np.arange(rows.size))[kept].ravel(order="F"),
            np.tile(1 / scale[kept], cones.size),
        )
        way = cones.interior.repeat(kept.size)
        yielding = diagonal(way / STIFFNESS) @ selection(
            np.tile(start + np.arange(kept.size), cones.size), program.q.size
        )
        moved = diagonal(factors) @ matrix[at.start + own]
        moved.resize(own.size, program.q.size)
        offset = rows[own] * factors / unit
        if not cones.is_zero:
            offset = (np.minimum(offset, STIFFNESS) if cones.is_linear else offset) - spare * way
        program = with_rows(program, cones.chosen(kept), sp.csr_array(moved + yielding), offset)
        start += kept.size
    if (found := _shortest(program)) is None:
        return None
    entries, x = np.zeros(units.size), unit * found[:width] * boosts
    entries[columns] = units[columns] * x[: columns.size]
    is_met = np.abs(found[width:]).max() < MOST_SPARE * STIFFNESS and np.all(needs[reach == 0] <= 0)
    return basis.move(entries, x[columns.size :]), bool(is_met)


def _shortest(program: Form) -> np.ndarray | None:
    """The feasible point that is nearest to the origin."""
    (m, n), b = program.A.shape, program.b
    if program.is_polyhedral and program.A.nnz > max(m * n / 2, FEWEST_DENSE_ENTRIES):
        upper = np.where(program.is_equation, -b, np.inf)
        x, _, status, _ = daqp.solve(np.eye(n), np.zeros(n), program.A.toarray(), upper, -b)
        if status > 0:
            return x
    length = Squares("", (n,), np.full(n, 0.5), selection(np.arange(n), n), np.zeros(n))
    request = Request(options=LOOSE_OPTIONS)
    try:
        found = call_backend(replace(program, losses=(length,)), "CLARABEL", request)
    except MemoryLimitError:
        return None
    return None if isinstance(found, str) else found.x


def _strengths(matrix: sp.csr_array) -> np.ndarray:
    """Beside an intercept of a million, a w of ordinary size would seem unable to move a row."""
    sizes, strengths = np.abs(matrix.data), np.zeros(matrix.shape[1])
    largest = abs(matrix).max(axis=1).toarray().repeat(np.diff(matrix.indptr))
    np.fmax.at(strengths, matrix.indices, sizes / largest)
    return strengths
