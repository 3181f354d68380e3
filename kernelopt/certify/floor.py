"""The one floor: what counts as zero.

No error can be relative to zero, so the argument here is a backward one. Make each entry of the two
witnesses that is below FLOOR times its size exactly zero. Let each row change by its *noise*: FLOOR
times its own terms, and at most `tol` of the program's data. If the pair is then optimal, what is
zero in it counts as zero.

Sizes only propose the zeros, so a large number in one row excuses nothing in another. The data cap
the noise, so a large answer cannot excuse itself.
"""

from functools import cached_property

import numpy as np

from kernelopt.arrays import EPSILON
from kernelopt.certify.gap import Pair
from kernelopt.certify.sides import Place
from kernelopt.certify.units import FLOOR
from kernelopt.certify.witness import WitnessPoint
from kernelopt.form.standard import joined


class Zeroed:
    """A point with its zeros made exact. `noise` is that of each of its `rows`."""

    def __init__(self, point: WitnessPoint, sizes: np.ndarray, tol: float, share: float) -> None:
        self.point, self.side = point, (side := point.side)
        self.most = tol * side.data_sizes[: side.matrix.shape[0]]
        self.entries = share * sizes
        self.u = np.where(point.u.magnitude <= self.entries, 0.0, point.u.mid)
        own = np.abs(self.u)
        for place in side.vectors:
            # A value is itself a sum, of the kernel's terms.
            terms = np.minimum(place.block.rounding / EPSILON, side.sizes[place.at])
            own[place.at] = np.maximum(own[place.at], terms)
        self.rows = side.matrix @ self.u + side.offsets[0]
        self.noise = np.minimum(share * (side.absolute @ own + np.abs(side.offsets[0])), self.most)

    @cached_property
    def is_feasible(self) -> bool:
        """Noise can take a row to zero, and no further: in a product, no factor is small."""
        side, rows = self.side, np.where(np.abs(self.rows) <= self.noise, 0.0, self.rows)
        is_near = np.all(side.absolute @ (self.point.u - self.u).magnitude <= self.most)
        return bool(is_near) and all(
            cones.contains(side.u.of(cones.table(rows[at]))).all()
            for _, cones, at, _ in side.constraints
            if not cones.is_open
        )


class Floor:
    """Which parts of a pair of points are zero, to a `share` of their sizes."""

    def __init__(self, pair: Pair, tol: float, share: float = FLOOR) -> None:
        self.pair, self.tol, self.share = pair, tol, share
        sizes = [point.side.sizes.copy() for point in pair.points]
        for _, at in pair.losses:
            # A loss's slope is as near to zero as its argument's terms let it be.
            sizes[1][at] = pair.multipliers.side.units[at]
        self.zeroed = {
            point: Zeroed(point, own, tol, share)
            for point, own in zip(pair.points, sizes, strict=True)
        }

    def is_optimal(self, allowed: float = 0.0) -> bool:
        """Whether the zeroed pair is feasible, with a gap of no more than is allowed."""
        return self.gap <= allowed and all(zeroed.is_feasible for zeroed in self.zeroed.values())

    @cached_property
    def gap(self) -> float:
        """The gap, less the terms that vanish at the zeroed pair."""
        pair, (variables, multipliers) = self.pair, self.zeroed.values()
        m = pair.form.b.size
        z = multipliers.u[:m]
        gaps, floors = z * variables.rows[:m], np.abs(z) * variables.noise[:m]
        for cones, at in ((r.cones, r.at) for r in pair.form.rows if not r.cones.is_linear):
            for each in (gaps, floors):
                each[at] = np.tile(cones.table(each[at]).sum(axis=1), cones.size)
        total = pair.row_gaps[~(np.abs(gaps) <= floors)].sum()
        for gaps, (loss, at) in zip(pair.loss_gaps, pair.losses, strict=True):
            y, noise, mu = variables.rows[at], variables.noise[at], multipliers.u[at]
            # At the edge of a loss's domain its curvature has no limit, and would excuse anything.
            floors = self.share * np.abs(mu) + loss.hessian(y + noise).diagonal * noise
            total += gaps[~(np.abs(mu - loss.gradient(y)) <= floors)].sum()
        for gap, (own, vector, other, place) in zip(pair.block_gaps, pair.blocks, strict=True):
            if vector.block.has_radius:
                limits = own.u[vector.limit].magnitude, other.u[place.limit].magnitude
                floor = self.zeroed[own].entries[vector.limit] * limits[1]
                is_zero = gap <= floor + self.zeroed[other].entries[place.limit] * limits[0]
            else:
                is_zero = self._sum_matches(other, place)
                is_zero = is_zero or self.is_zero_function(own, vector, other, place)
            total += 0.0 if is_zero else gap
        return float(total) if np.isfinite(pair.ends).all() else np.inf

    def _has_no_values(self, point: WitnessPoint, vector: Place) -> bool:
        values, floors = vector.block.values.mid, self.zeroed[point].entries[vector.at]
        return bool(np.all(np.abs(values) <= floors))

    def _sum_matches(self, point: WitnessPoint, total: Place) -> bool:
        """Whether e - k·w is within the noise of c, in each coordinate or distinct point."""
        zeroed, block = self.zeroed[point], total.block
        vector = block.mismatch(point.ball.of(zeroed.rows[total.at], zeroed.noise[total.at]))
        vector = vector if block.is_explicit else vector.mapped(block.merging)
        return bool(np.all((vector.lower <= 0) & (vector.upper >= 0)))

    def is_zero_function(
        self, own: WitnessPoint, vector: Place, other: WitnessPoint, total: Place
    ) -> bool:
        """Whether w and its sum are both zero: by their entries, or as the sum's terms cancel.

        The objective sees the values only squared, and so tells half of their digits.
        """
        block, lengths, zeroed = vector.block, vector.block.balls.lengths, self.zeroed[other]
        c, noise = np.abs(zeroed.rows[total.at]), zeroed.noise[total.at]
        if block.has_radius or np.all(c <= noise):
            return self._has_no_values(own, vector)
        k = block.ratio.mid
        terms, sizes = (c @ lengths) * lengths, k * own.side.sizes[vector.at]

        def is_lost(values: np.ndarray, power: float) -> bool:
            return bool(np.all(values <= np.minimum(FLOOR**power * terms, self.tol**power * sizes)))

        # A small feature is not lost beside a large one.
        is_sum = not block.is_explicit or self._sum_matches(other, total)
        mismatch = other.mismatches[total][1].upper * lengths
        return is_sum and is_lost(mismatch, 1) and is_lost(k * np.abs(block.values.mid), 0.5)

    def is_zero_optimum(self, reported: float) -> bool:
        """Whether the zeroed pair is optimal, and the terms that are left of its objective cancel.

        They cancel to FLOOR of the terms of the primal or of the dual, whichever are smaller, and
        to `tol` of what is paid for each w.
        """
        pair, zeroed = self.pair, self.zeroed[self.pair.variables]
        terms, floors = self._terms()
        paid = [
            term
            for own, vector, _, total in pair.blocks
            if (term := pair.paid_for(vector, total)) is not None
            and not self._has_no_values(own, vector)
        ]
        free = sum(float(term.magnitude) for term in pair.norm_terms.values()) - sum(paid)
        left = np.r_[terms[~(np.abs(terms) <= floors)], paid]
        constants = np.abs(zeroed.side.offsets[0][: zeroed.side.cost.start])
        of_dual = np.abs(pair.multipliers.u.mid[: constants.size]) @ constants
        allowed = min(FLOOR * np.abs(left).sum(), FLOOR * of_dual, *(self.tol * p for p in paid))
        # Where no datum caps the noise, the program has no scale, and the origin is an optimum.
        is_capped = np.isfinite(zeroed.most).all() or not zeroed.u.any()
        is_zero = abs(left.sum()) <= allowed and abs(reported) <= allowed + floors.sum() + free
        return bool(is_capped and is_zero and self.is_optimal(allowed))

    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the costs and the losses, and what each may be and still count as zero."""
        pair, zeroed = self.pair, self.zeroed[self.pair.variables]
        terms, floors = [pair.form.q * pair.variables.u.mid], [np.abs(pair.form.q) * zeroed.entries]
        reach = FLOOR * zeroed.side.terms_at_sizes
        for (loss, at), values in zip(pair.losses, pair.loss_terms, strict=True):
            y, noise = zeroed.rows[at], zeroed.noise[at]
            is_zero = np.abs(loss.values(y)) <= np.abs(loss.values(y + noise) - loss.values(y))
            terms.append(values.mid)
            floors.append(np.abs(loss.values(y + reach[at]) - loss.values(y)) * is_zero)
        return joined(terms), joined(floors)
