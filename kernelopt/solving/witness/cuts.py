"""The inequalities of a side near a point, as linear cuts on a further step."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.arrays.sparse import row_lengths
from kernelopt.certify.sides import Place, Side
from kernelopt.certify.witness import NO_ROWS, WitnessPoint
from kernelopt.form.cones import Cones
from kernelopt.form.standard import selection, stacked
from kernelopt.solving.witness.basis import units_of

# What the test of a curved cone loses in its own operations, as a share of the entries.
CONE_ROUNDING = 16 * EPSILON
# A cone whose entries are all below this share of their units is at its apex, for a small step.
APEX = 1e-11


class CutGroup(NamedTuple):
    """A step d in u keeps cut i if spare[i] + matrix[i] @ d is at least margin[i]."""

    matrix: sp.csr_array
    spare: np.ndarray
    margin: np.ndarray
    # The cuts of cones that are not yet proved to hold their rows.
    is_unproved: np.ndarray
    # What a unit of each cut's slack adds to the gap.
    prices: np.ndarray


class Apexes(NamedTuple):
    """Cones that no tangent describes. A step d keeps them if rows + matrix @ d is well inside."""

    cones: Cones
    matrix: sp.csr_array
    rows: np.ndarray
    radius: np.ndarray
    is_proved: bool


@dataclass(frozen=True, eq=False)
class Linearization:
    """`norms` has the cut of each w with a limit, which also loses that w's growth in length."""

    cuts: CutGroup
    apexes: list[Apexes]
    norms: dict[int, int]

    def through(self, substitution: sp.csr_array | None) -> "Linearization":
        if substitution is None:
            return self
        cuts = self.cuts._replace(matrix=self.cuts.matrix @ substitution)
        apexes = [own._replace(matrix=own.matrix @ substitution) for own in self.apexes]
        return replace(self, cuts=cuts, apexes=apexes)

    def room(self, units: np.ndarray) -> np.ndarray:
        """How far each variable can move either way by itself, up to its unit."""
        found, parts = units.copy(), [(self.cuts.matrix, self.cuts.spare - self.cuts.margin)]
        for cones, matrix, rows, radius, _ in self.apexes:
            owners, normals, _ = cones.cuts(table := cones.table(rows))
            depths = np.sum(normals * table[owners], axis=1) / np.abs(normals).sum(axis=1)
            depth = np.full(cones.count, np.inf)
            np.minimum.at(depth, owners, depths)
            parts.append((matrix, np.tile(depth, cones.size) - radius))
        for matrix, spare in parts:
            each = np.maximum(spare, 0).repeat(row_lengths(matrix))
            np.fmin.at(found, matrix.indices, each / np.abs(matrix.data))
        return found


def linearized(
    side: Side,
    prices: np.ndarray,
    point: WitnessPoint | None = None,
    extra: np.ndarray | None = None,
    skipped: np.ndarray = NO_ROWS,
) -> Linearization:
    """At the point, or else at the answer. `extra` is a margin for each linear row."""
    image, height = side.image if point is None else point.image, side.matrix.shape[0]
    mid, radius = image.mid[:height], (image.upper - image.lower)[:height] / 2
    is_linear, is_unproved = np.zeros((2, height), dtype=bool)
    groups, apexes = [], []
    for k, (_, cones, at, _) in enumerate(side.constraints):
        inside = np.ones(cones.count, dtype=bool) if point is None else point.is_inside[k]
        if not cones.is_linear:
            rows = cones.table(np.arange(at.start, at.stop))
            terms = cones.table(side.absolute[at] @ units_of(side) + np.abs(side.offsets[0][at]))
            is_apex = np.all(np.abs(mid[rows]) <= APEX * terms, axis=1)
            if is_apex.any():
                own = rows[is_apex].ravel(order="F")
                chosen = cones.chosen(np.flatnonzero(is_apex))
                apexes.append(
                    Apexes(chosen, side.matrix[own], mid[own], radius[own], inside[is_apex].all())
                )
            if not is_apex.all():
                chosen = cones.chosen(np.flatnonzero(~is_apex))
                groups.append(
                    _tangents(side, chosen, rows[~is_apex], mid, radius, inside[~is_apex], prices)
                )
        elif not cones.is_zero:
            is_linear[at], is_unproved[at] = True, ~inside
            if cones.is_open and not inside.all():
                radius[at] += EPSILON**2 * (side.absolute[at] @ units_of(side))
    if extra is not None:
        mid = mid - extra
        is_unproved |= (extra > 0) & (mid < 0)
    is_linear[skipped[skipped < height]] = False
    rows = np.flatnonzero(is_linear if point is None else is_linear & ~point.is_met[:height])
    groups.append(
        CutGroup(side.matrix[rows], mid[rows], radius[rows], is_unproved[rows], prices[rows])
    )
    norms = {}
    for place in point.spare_lengths if point else ():
        if point is not None and place.limit is not None:
            if place in side.vectors and not place.block.sum_vanishes:
                norms[side.vectors.index(place)] = sum(group.spare.size for group in groups)
            groups.append(_limit(point, place))
    matrices, *columns = zip(*groups, strict=True)
    cuts = CutGroup(stacked(list(matrices), side.width), *map(np.concatenate, columns))
    return Linearization(cuts, apexes, norms)


def _tangents(
    side: Side,
    cones: Cones,
    rows: np.ndarray,
    mid: np.ndarray,
    radius: np.ndarray,
    inside: np.ndarray,
    prices: np.ndarray,
) -> CutGroup:
    owners, normals, weights = cones.cuts(mid[rows])
    rows = rows[owners]
    margin = np.sum(weights * (radius[rows] + CONE_ROUNDING * np.abs(mid[rows])), axis=1)
    starts = np.arange(0, rows.size + 1, cones.size)
    normal = sp.csr_array((normals.ravel(), rows.ravel(), starts), (len(rows), mid.size))
    price = prices[rows].max(axis=1) / np.abs(normals).max(axis=1)
    return CutGroup(normal @ side.matrix, normal @ mid, margin, ~inside[owners], price)


def _limit(point: WitnessPoint, place: Place) -> CutGroup:
    """The limit on a norm, less the growth of a sum's norm with its coefficients."""
    side, block, spare = point.side, place.block, point.spare_lengths[place]
    row = selection(np.array([place.limit]), side.width)
    # A norm has no tangent at zero.
    is_zero = place in side.sums and spare.mid >= point.u.mid[place.limit] - APEX * (
        (side.absolute[place.at] @ units_of(side)) @ block.span.lengths
    )
    if place in side.sums and not (block.sum_vanishes or is_zero):
        c, values = point.image.mid[place.at], block.ratio.mid * block.values.mid
        if not point.mismatches[place][1].upper ** 2 < EPSILON * block.ratio.mid * (
            c @ block.values.mid
        ):
            values = block.span.values(block.span.from_coef(c))
        if (square := c @ values) > 0:
            row = sp.csr_array(
                row - sp.csr_array(values[None] / np.sqrt(square)) @ side.matrix[place.at]
            )
    margin = (spare.upper - spare.lower) / 2 + CONE_ROUNDING * abs(point.u.mid[place.limit])
    return CutGroup(row, *map(np.atleast_1d, (spare.mid, margin, spare.lower < 0, 0.0)))
