"""A witness says where a feasible point of one side lies. `WitnessPoint` checks that it is one.

Float64 cannot meet an equation, so the point is not given but shown to exist. From the answer,
take the `step`. Solve some equations for a variable each. Meet the others by a combination s of a
few `directions`, whose effect on them is nearly the identity. The result is a ball around the
point, and every inequality must hold throughout that ball.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.balls import Ball
from kernelopt.certify.sides import Place, Side

NO_ROWS = np.zeros(0, dtype=int)


class Move(NamedTuple):
    """A change in the plain entries of u, and in the w of some places. It may have columns."""

    entries: np.ndarray
    vectors: dict[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Witness:
    """Any linear row may be among the equations, so that a binding inequality is exactly tight."""

    step: Move
    # In turn, each stage's rows are solved for its columns of u.
    stages: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    # The rows that the directions meet, with a size for each.
    rows: np.ndarray = field(default_factory=NO_ROWS.copy)
    sizes: np.ndarray = field(default_factory=NO_ROWS.copy)
    directions: Move | None = None
    # A row, and weights with which it and other equations add up to nothing.
    dependencies: tuple[tuple[int, np.ndarray], ...] = ()
    # What is added to the constants of rows with no interior. An equation takes whatever it needs.
    moved: dict[int, float] = field(default_factory=dict)
    # Whether the step starts from u = 0, on a side with no w. That is exact if nothing is paid.
    from_origin: bool = False


class WitnessPoint:
    """`shift` takes the answer's u to the point, whose rows are `image`."""

    def __init__(self, side: Side, witness: Witness) -> None:
        self.side, self.witness, self.ball = side, witness, type(side.u)
        self.is_sound = not (witness.from_origin and side.vectors)
        count = 0 if witness.directions is None else witness.directions.entries.shape[1]
        self.is_sound &= witness.rows.size == witness.sizes.size == count
        self._start = side.at_origin if witness.from_origin else side.image
        self._stages = self._checked_stages()
        shift = self._substituted(self._in_u(witness.step), self._start)
        # The change in each w, as a vector.
        self.changes = {k: self.ball.of(step) for k, step in witness.step.vectors.items()}
        if witness.directions is not None:
            directions = self._substituted(self._in_u(witness.directions), None)
            s = self._combination(directions, shift)
            shift = shift + directions @ s
            for k, vectors in witness.directions.vectors.items():
                self.changes[k] = self.ball.of(vectors) @ s + self.changes.get(k, 0.0)
        self.shift = shift - side.u if witness.from_origin else shift
        self.u = shift if witness.from_origin else side.u + shift
        self.is_met = np.zeros(side.image.mid.size, dtype=bool)
        for rows in (witness.rows, *(rows for rows, _ in witness.stages)):
            self.is_met[rows] = True
        for row, weights in witness.dependencies:
            self.is_met[row] |= self._is_implied(row, weights)
        self.image = (self._start + side.changes(shift)).replaced(self.is_met, 0.0)

    def _in_u(self, move: Move) -> Ball:
        self.is_sound &= not move.entries[self.side.is_value].any()
        shift = self.ball.of(move.entries)
        for k, vectors in move.vectors.items():
            place = self.side.vectors[k]
            shift = shift.replaced(place.at, place.block.values_of(vectors))
        return shift

    def _checked_stages(self) -> list[tuple[np.ndarray, np.ndarray, sp.csr_array, np.ndarray]]:
        """Each row must have its own column, and none that is solved for at that stage or later."""
        found, is_open = [], np.zeros(self.side.width, dtype=bool)
        for rows, columns in reversed(self.witness.stages):
            self.is_sound &= not (is_open | self.side.is_value)[columns].any()
            is_open[columns] = True
            matrix = self.side.matrix[rows]
            pivots = np.flatnonzero(is_open[matrix.indices])
            owners = matrix.indptr.searchsorted(pivots, side="right") - 1
            if not (
                np.array_equal(owners, np.arange(rows.size))
                and np.array_equal(matrix.indices[pivots], columns)
                and np.bincount(columns).max(initial=0) <= 1
            ):
                self.is_sound = False
                return []
            found.append((rows, columns, matrix, matrix.data[pivots]))
        return found[::-1]

    def _substituted(self, shift: Ball, image: Ball | None) -> Ball:
        """The shift, completed so that the stages' rows vanish; or, with no image, stay put."""
        for rows, columns, matrix, pivots in self._stages:
            rest = shift.replaced(columns, 0.0).mapped(matrix)
            rest = rest / -pivots[:, None] if image is None else (rest + image[rows]) / -pivots
            shift = shift.replaced(columns, rest)
        return shift

    def _combination(self, directions: Ball, shift: Ball) -> Ball:
        """The s with effect @ s = -residual. It is the fixed point of a contraction (Krawczyk)."""
        side, rows, sizes = self.side, self.witness.rows, self.witness.sizes
        residual = self._start[rows] + side.changes(shift, rows)
        deviation = self.ball.of((np.eye(rows.size) - side.changes(directions, rows)).magnitude)
        reach = deviation @ self.ball.of(sizes)
        contraction = (reach / sizes).upper.max()
        self.is_sound &= bool(np.all(sizes > 0) and contraction < 1)
        largest = self.ball.of((residual / sizes).magnitude.max()) / (1 - self.ball.of(contraction))
        return self.ball.of(0 * sizes, (reach * largest).magnitude) - residual

    def _is_implied(self, row: int, weights: np.ndarray) -> bool:
        side, used = self.side, np.flatnonzero(weights)
        if weights.size != side.matrix.shape[0] or used[~self.is_met[used]].tolist() != [row]:
            return False
        own = self.ball.of(weights[used])
        offsets = sp.csr_array(np.concatenate([offset[used] for offset in side.offsets])[None])
        total = own.affine(side.matrix[used].T.tocsr())
        for place in side.vectors:
            # A function has one value at a repeated point.
            total = total.replaced(place.at, total[place.at].affine(place.block.merging))
        constant = own.joined([own, own]).affine(offsets)
        return not (total.magnitude[self.u.magnitude != 0].any() or constant.magnitude.any())

    @cached_property
    def vector_squares(self) -> dict[Place, tuple[Ball, Ball]]:
        """For each w of this side, ‖w‖² at the point, and the square of its change."""
        found = {}
        for k, place in enumerate(self.side.vectors):
            block = place.block
            found[place] = block.square, self.ball.of(0.0)
            if k in self.changes:
                change = self.changes[k], self.shift[place.at]
                square = block.inner(change[0], *change)
                found[place] = block.square + 2 * block.inner(block.w, *change) + square, square
        return found

    @cached_property
    def mismatches(self) -> dict[Place, tuple[Ball, Ball]]:
        """For each sum of this side, e - k·w with the answer's w, and its length."""
        found = {}
        for place in self.side.sums:
            block, c, at = place.block, self.image[place.at], self.side.explicit_sums.get(place)
            vector = block.mismatch(c) if at is None else self.image[at]
            is_idle = block.vector_vanishes or (block.sum_vanishes and at is None)
            found[place] = vector, self.ball.of(0.0) if is_idle else block.length(vector, c)
        return found

    @cached_property
    def spare_lengths(self) -> dict[Place, Ball]:
        """By how much each norm is below its limit."""
        found = {}
        for place in (*self.side.vectors, *self.side.sums):
            block, is_vector = place.block, place in self.vector_squares
            if is_vector and block.vector_vanishes:
                found[place] = -self.vector_squares[place][0].sqrt()
            elif place.limit is not None and block.sum_vanishes:
                found[place] = self.u[place.limit]
            elif place.limit is not None and is_vector:
                found[place] = self.u[place.limit] - self.vector_squares[place][0].sqrt()
            elif place.limit is not None:
                square = block.sum_square(*self.mismatches[place])
                found[place] = self.u[place.limit] - square.sqrt()
        return found

    @cached_property
    def _moved(self) -> tuple[Ball, np.ndarray]:
        """The rows with their constants moved, and by how much each was."""
        amounts, image = np.zeros(self.is_met.size), self.image
        if not self.witness.moved:
            return image, amounts
        amounts[[*self.witness.moved]] = [*self.witness.moved.values()]
        is_marked, is_equation, has_data = np.zeros((3, amounts.size), dtype=bool)
        is_marked[[*self.witness.moved]] = True
        for constraint in self.side.conditions:
            is_equation[constraint.at] = constraint.cones.is_zero
            has_data[constraint.at] = constraint.have_data
        amounts = np.where(is_marked & is_equation, image.magnitude, amounts)
        is_allowed = is_marked & has_data & (np.abs(amounts) <= self.side.rounding)
        amounts = np.where(is_allowed, amounts, 0.0)
        return (image + amounts).replaced(is_allowed & is_equation, 0.0), np.abs(amounts)

    @property
    def amounts_moved(self) -> np.ndarray:
        return self._moved[1]

    @cached_property
    def is_inside(self) -> list[np.ndarray]:
        """For each of the side's conditions, which of its cones hold their rows."""
        image = self._moved[0]
        return [
            cones.contains(image[at].reshape(cones.count, cones.size))
            for _, cones, at, _ in self.side.conditions
        ]

    @cached_property
    def is_feasible(self) -> bool:
        return (
            bool(self.is_sound)
            and all(inside.all() for inside in self.is_inside)
            and all(spare.lower >= 0 for spare in self.spare_lengths.values())
            and bool(np.isfinite(self.shift.magnitude).all())
        )
