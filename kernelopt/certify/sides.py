"""The constraints of a form and of its Lagrangian dual, in one shape. This is the one numeric dual.

A side has variables u and rows matrix @ u + offset, some of which must lie in cones. For the side
of the variables, u is x. For that of the multipliers, u is z, μ, the values of the expansions'
multipliers and the radii's prices. A block's w belongs to one side, where its values are entries
of u. Its coefficients c are rows of the other side.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.arrays.sparse import from_dense, row_lengths, transposed
from kernelopt.balls import Ball
from kernelopt.certify.representer import Representer
from kernelopt.form.cones import Cones, ZeroCones
from kernelopt.form.losses import Condition
from kernelopt.form.point import Point
from kernelopt.form.standard import Form, joined, selection, slices, stacked

STATIONARITY, DUAL_FEASIBILITY = "stationarity", "dual feasibility"


class Constraint(NamedTuple):
    """Some rows in cones. They `have_data` if their constants are the program's own."""

    name: str
    cones: Cones
    at: slice
    have_data: bool


@dataclass(frozen=True, eq=False)
class Place:
    """Where a side has a block: the entries of u that are w's values, or the rows that are c.

    u[limit] bounds the norm.
    """

    block: Representer
    at: np.ndarray
    limit: int | None


@dataclass(frozen=True, eq=False)
class Side:
    """The offset is the exact sum of `offsets`.

    The `variables` divide u among them, and the user sees those that are `reported`.
    """

    u: Ball
    matrix: sp.csr_array
    offsets: tuple[np.ndarray, np.ndarray]
    constraints: tuple[Constraint, ...]
    vectors: tuple[Place, ...]
    sums: tuple[Place, ...]
    variables: list[slice]
    reported: list[slice]
    # The rows that add up to the linear part of the objective.
    cost: slice
    # The arguments of losses such as exp, for which 1 is a constant of the program.
    pure_numbers: tuple[slice, ...]
    # The rows that are a primal's stationarity.
    slopes: slice
    # The entries of u that price a norm or some squares, and the constants in their argument. It
    # is a penalty on each variable that meets none of those.
    norms: tuple[tuple[slice, np.ndarray], ...]
    # For each entry of u, two sizes that only the other side can tell: see `units.py`.
    cancelled: np.ndarray
    worth: np.ndarray

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def is_value(self) -> np.ndarray:
        """The entries of u that move only with a w."""
        mask = np.zeros(self.width, dtype=bool)
        for place in self.vectors:
            mask[place.at] = True
        return mask

    @cached_property
    def sizes(self) -> np.ndarray:
        """For each entry of u, its variable's largest, or the least sum that it enters if more."""
        labels = np.zeros(self.width, dtype=int)
        groups: list[slice | np.ndarray] = [*self.variables, *(p.at for p in self.vectors)]
        for label, at in enumerate(groups):
            labels[at] = label
        largest, least = np.zeros(len(groups)), np.full(len(groups), np.inf)
        np.maximum.at(largest, labels, np.maximum(np.abs(self.u.mid), self.cancelled))
        matrix, offset = self.absolute, np.abs(self.offsets[0])
        lengths = row_lengths(matrix)
        is_sum = lengths + (offset != 0) > 1
        is_sum[self.cost] = False
        for at in (c.at for c in self.constraints if not c.cones.is_linear):
            # The user wrote no such sum: x·t ≥ 1 becomes x + t ≥ ‖(x - t, 2)‖.
            is_sum[at] &= matrix[at] @ ~self.is_reported == 0
        sums = np.where(is_sum, matrix @ largest[labels] + offset, np.inf)
        sums[sums == 0] = np.inf
        each = np.full(self.width, np.inf)
        np.fmin.at(each, matrix.indices, sums.repeat(lengths) / matrix.data)
        np.minimum.at(least, labels, each)
        return np.where(least < np.inf, np.maximum(least, largest), largest)[labels]

    @cached_property
    def units(self) -> np.ndarray:
        """What a move in each entry is measured against."""
        return np.fmax(self.sizes, self.worth)

    @cached_property
    def data_sizes(self) -> np.ndarray:
        """For each row, a size that no answer can inflate: the largest constant of its constraint.

        Where those are zero, it is the row's terms with every variable at the least size that the
        others ask for. With no constant at all, the side has no scale, and it is infinite.
        """
        offset, reach = np.abs(self.offsets[0]), self.absolute @ np.ones(self.width)
        for at in self.pure_numbers:
            offset[at] = np.maximum(offset[at], 1.0)
        labels = np.zeros(offset.size, dtype=int)
        for label, at in enumerate([self.cost, *(c.at for c in self.constraints)], 1):
            labels[at] = label
        largest, asked = np.zeros((2, len(self.constraints) + 2))
        np.maximum.at(largest, labels, offset)
        np.maximum.at(asked, labels[reach > 0], offset[reach > 0] / reach[reach > 0])
        found = self.terms(np.ones(self.width)) * asked[asked > 0].min(initial=np.inf)
        found[: offset.size] = np.where(largest[labels] > 0, largest[labels], found[: offset.size])
        return np.nan_to_num(found, nan=np.inf, posinf=np.inf)

    @cached_property
    def moving_sizes(self) -> np.ndarray:
        """For each row, what a move of its constant is measured against.

        To move a primal's stationarity is to change its costs, which an optimum far away would
        magnify. So that is measured against the pull of a penalty that holds the variable back:
        for ‖Σ cᵢφᵢ‖², the gap that the move hides is then `tol` of the values times their prices.
        """
        found = np.minimum(self.terms_at_units, self.data_sizes)
        slopes, pulls = self.absolute[self.slopes], np.zeros(self.slopes.stop)
        for at, constants in self.norms:
            own, size = slopes[:, at], np.abs(self.u.mid[at]).max(initial=0)
            pulls += own @ np.full(constants.size, size) * (own @ (constants != 0) == 0)
        found[self.slopes] = np.minimum(found[self.slopes], pulls)
        return found

    @cached_property
    def is_reported(self) -> np.ndarray:
        mask = np.zeros(self.width, dtype=bool)
        for at in self.reported:
            mask[at] = True
        return mask

    @cached_property
    def explicit_sums(self) -> dict[Place, slice]:
        """After the matrix's own rows come the coordinates of e - k·w, for each explicit sum."""
        places = [place for place in self.sums if place.block.is_explicit]
        sizes = [place.block.w.mid.size for place in places]
        return dict(zip(places, slices(sizes, self.matrix.shape[0]), strict=True))

    @cached_property
    def conditions(self) -> list[Constraint]:
        """The `constraints`, and the coordinates of each sum that must vanish."""
        return [*self.constraints] + [
            Constraint(STATIONARITY, ZeroCones((at.stop - at.start,)), at, True)
            for place, at in self.explicit_sums.items()
            if place.block.sum_vanishes
        ]

    @cached_property
    def image(self) -> Ball:
        """All the rows, at the answer."""
        rows = self.u.affine(self.matrix, *self.offsets)
        return rows.joined([rows, *(p.block.mismatch(rows[p.at]) for p in self.explicit_sums)])

    @cached_property
    def at_origin(self) -> Ball:
        """All the rows, at u = 0."""
        return replace(self, u=self.u * 0.0).image

    def changes(self, shift: Ball, rows: np.ndarray | None = None) -> Ball:
        """What a change in u does to the rows, or to some of them."""
        if rows is not None and rows.max(initial=0) < self.matrix.shape[0]:
            return shift.mapped(self.matrix[rows])
        own = shift.mapped(self.matrix)
        found = own.joined(
            [own, *(p.block.balls.coordinates(own[p.at]) for p in self.explicit_sums)]
        )
        return found if rows is None else found[rows]

    def terms(self, sizes: np.ndarray) -> np.ndarray:
        """The rows, if u had these sizes and nothing cancelled."""
        own = self.absolute @ sizes + np.abs(self.offsets[0])
        return joined([own, *(own[p.at] @ abs(p.block.span.features) for p in self.explicit_sums)])

    @cached_property
    def terms_at_sizes(self) -> np.ndarray:
        return self.terms(self.sizes)

    @cached_property
    def terms_at_units(self) -> np.ndarray:
        return self.terms(self.units)

    @cached_property
    def absolute(self) -> sp.csr_array:
        return abs(self.matrix)

    @cached_property
    def rounding(self) -> np.ndarray:
        """The width of each row's interval, when it is evaluated plainly in float64."""
        lost = np.zeros(self.width)
        for place in self.vectors:
            lost[place.at] = place.block.rounding
        lengths = [row_lengths(self.matrix)]
        lengths += [np.full(at.stop - at.start, p.at.size) for p, at in self.explicit_sums.items()]
        found = 2 * (joined(lengths) + 2) * EPSILON * self.terms(np.abs(self.u.mid))
        found[: self.matrix.shape[0]] += 2 * self.absolute @ lost
        return found


class RowBuilder:
    """Collects the rows of a side."""

    def __init__(self, width: int) -> None:
        self.width, self.height, self.cost = width, 0, slice(0, 0)
        self.matrices: list[sp.csr_array] = []
        self.offsets: list[tuple[np.ndarray, np.ndarray]] = []
        self.constraints: list[Constraint] = []
        self.pure_numbers: list[slice] = []
        self.slopes, self.norms = slice(0, 0), list[tuple[slice, np.ndarray]]()

    def add(
        self, matrix: sp.csr_array, offset: np.ndarray, tail: np.ndarray | None = None
    ) -> slice:
        """`tail` is what the offset lost when it was rounded."""
        self.matrices.append(matrix)
        self.offsets.append((offset, np.zeros(offset.size) if tail is None else tail))
        self.height += offset.size
        return slice(self.height - offset.size, self.height)

    def require(self, name: str, cones: Cones, matrix: sp.csr_array, offset: np.ndarray) -> None:
        """A condition that belongs to the mathematics, so that its constants may never be moved."""
        if cones.n_rows:
            self.constraints.append(Constraint(name, cones, self.add(matrix, offset), False))

    def require_of(self, name: str, condition: Condition, start: int) -> None:
        """A condition on the entries of u from `start` on."""
        cones, own, offset = condition
        shape = offset.size, self.width
        self.require(
            name, cones, sp.csr_array((own.data, own.indices + start, own.indptr), shape), offset
        )

    def side(
        self,
        u: Ball,
        vectors: list[Place],
        sums: list[Place],
        variables: list[slice],
        reported: list[slice],
    ) -> Side:
        matrix = stacked(self.matrices, self.width)
        offset, tail = (joined([pair[k] for pair in self.offsets]) for k in (0, 1))
        for block, at in ((place.block, place.at) for place in sums):
            if block.sum_vanishes and not block.is_explicit:
                # Under an unknown kernel, a sum vanishes if each point's coefficients cancel.
                totals = block.merging[row_lengths(block.merging) > 0]
                where = self.add(totals @ matrix[at], totals @ offset[at], totals @ tail[at])
                cones = ZeroCones(totals.shape[:1])
                self.constraints.append(Constraint(STATIONARITY, cones, where, False))
        if self.height > offset.size:
            matrix = stacked(self.matrices, self.width)
            offset, tail = (joined([pair[k] for pair in self.offsets]) for k in (0, 1))
        return Side(
            u,
            matrix,
            (offset, tail),
            tuple(self.constraints),
            tuple(vectors),
            tuple(sums),
            variables,
            reported,
            self.cost,
            tuple(self.pure_numbers),
            self.slopes,
            tuple(self.norms),
            cancelled=np.zeros(self.width),
            worth=np.zeros(self.width),
        )


def variables_side(form: Form, point: Point, blocks: list[Representer], ball: type[Ball]) -> Side:
    """Its rows are A x + b, the losses' arguments, the expansions' c, and two that sum to q·x."""
    n, k = form.q.size, len(form.functions)
    tails, rows = form.remainders, RowBuilder(n)
    rows.add(form.A, form.b, tails.b)
    rows.constraints += [Constraint(r.name, r.cones, r.at, True) for r in form.rows]
    for loss, at in form.loss_rows:
        own = rows.add(loss.D, loss.e, tails.e[at])
        rows.pure_numbers += [own] if loss.degree is None else []
    sums = [
        Place(block, _indices(rows.add(expansion.M, expansion.m)), expansion.radius)
        for expansion, block in zip(form.expansions, blocks[k:], strict=True)
    ]
    rows.cost = rows.add(from_dense(np.array([form.q, tails.q])), np.zeros(2))
    for loss, at in form.loss_rows:
        for cones, matrix, offset in loss.argument_conditions():
            own = rows.add(matrix @ loss.D, matrix @ loss.e + offset, matrix @ tails.e[at])
            rows.constraints.append(Constraint(loss.name, cones, own, False))
    vectors = [Place(b, f.columns, f.radius) for f, b in zip(form.functions, blocks, strict=False)]
    x = ball.of(point.x)
    if vectors:
        entries = np.concatenate([place.at for place in vectors])
        x = x.replaced(entries, ball.joined([place.block.values for place in vectors]))
    reported = [columns.at for columns in form.columns if columns.role != "auxiliary"]
    return rows.side(x, vectors, sums, [columns.at for columns in form.columns], reported)


def multipliers_side(form: Form, point: Point, blocks: list[Representer], ball: type[Ball]) -> Side:
    """Its first rows are minus the Lagrangian's gradient in x: c for values, and otherwise zero."""
    n, m, k = form.q.size, form.b.size, len(form.functions)
    radii = {i: block.radius for i, block in enumerate(form.blocks) if block.radius is not None}
    of_losses = slices([loss.e.size for loss in form.losses], m)
    of_expansions = slices([block.m.size for block in form.expansions], m + form.e.size)
    prices = np.array([point.radius_prices.get(i, 0.0) for i in radii])
    values = [block.values for block in blocks[k:]]
    u = ball.joined([ball.of(joined([point.z, point.mu])), *values, ball.of(prices)])
    width = u.mid.size
    limits = dict(zip(radii, range(width - len(radii), width), strict=True))

    pulls = [form.A, *(loss.D for loss in form.losses), *(block.M for block in form.expansions)]
    pulls += [selection(np.array([*radii.values()]), n)] if radii else []
    gradient = transposed(stacked(pulls, n))
    gradient.data[(gradient.indices >= m) & (gradient.indices < width - len(radii))] *= -1
    rows = RowBuilder(width)
    rows.add(gradient, -form.q, -form.remainders.q)
    rows.constraints += [
        Constraint(STATIONARITY, ZeroCones(columns.shape), columns.at, True)
        for columns in form.columns
        if columns.role != "values"
    ]
    for group in form.rows:
        for cones, matrix in group.cones.dual_conditions():
            zeros = np.zeros(cones.n_rows)
            if matrix is None:
                rows.require(DUAL_FEASIBILITY, cones, selection(_indices(group.at), width), zeros)
            else:
                rows.require_of(DUAL_FEASIBILITY, Condition(cones, matrix, zeros), group.at.start)
    for loss, at in zip(form.losses, of_losses, strict=True):
        for condition in loss.multiplier_conditions():
            rows.require_of(DUAL_FEASIBILITY, condition, at.start)
    if not form.is_dual:
        rows.slopes = slice(0, n)
        rows.norms += [(r.at, form.b[r.at]) for r in form.rows if r.cones.bounds_a_norm]
        rows.norms += [
            (at, h.e) for at, h in zip(of_losses, form.losses, strict=True) if h.is_quadratic
        ]
        rows.norms += [(at, 0 * e.m) for at, e in zip(of_expansions, form.expansions, strict=True)]
    vectors = [
        Place(blocks[i], _indices(at), limits.get(i)) for i, at in enumerate(of_expansions, k)
    ]
    sums = [Place(blocks[i], f.columns, limits.get(i)) for i, f in enumerate(form.functions)]
    shared = [*of_losses, *of_expansions]
    variables = [*(group.at for group in form.rows), *shared, slice(width - len(radii), width)]
    reported = [group.at for group in form.rows if group.role == "declared"] + shared
    return rows.side(u, vectors, sums, variables, reported)


def _indices(at: slice) -> np.ndarray:
    return np.arange(at.start, at.stop)
