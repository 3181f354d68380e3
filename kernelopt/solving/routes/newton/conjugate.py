"""Restate a dual, whose smooth terms each hold one variable, as the primal with their conjugates.

    minimize  Σ φᵢ(xᵢ) + q·x + weight/2 · ‖Φᵀ(M x + m)‖²   subject to  A x + b in the cones

becomes, with v = Φw and s = Aᵀz − Mᵀv − q,

    minimize  Σ φᵢ*(sᵢ) + b·z − m·v + ‖w‖² / (2 weight)     subject to  z in the dual cones.

A variable with no smooth term gives a row.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from kernelopt.form.blocks import FunctionBlock
from kernelopt.form.cones import NonnegativeCones, ZeroCones
from kernelopt.form.losses import diagonal
from kernelopt.form.point import Point
from kernelopt.form.standard import CANCELLED, Form, Rows, joined, selection, slices, stacked
from kernelopt.solving.routes.newton.separable import SeparableTerms


class Conjugate:
    """`form` is the primal. Each x of the dual is its `anchor` plus a multiple of a multiplier."""

    def __init__(self, dual: Form) -> None:
        self.dual, self.terms = dual, SeparableTerms(dual)
        self.anchor, self.is_kept = self.terms.anchor.copy(), np.ones(dual.b.size, dtype=bool)
        self.is_kept[self.terms.sums] = False
        self._read_bounds()
        self.kept = np.flatnonzero(self.is_kept)
        M = stacked([block.M for block in dual.expansions], dual.q.size)
        self.to_s = sp.csr_array(stacked([-M, dual.A[self.kept]], dual.q.size).T)
        self.form = self._primal(M.shape[0])

    def _read_bounds(self) -> None:
        """A variable with no smooth term can absorb a bound. That, or a domain, may imply more."""
        dual, A = self.dual, self.dual.A
        rows = np.flatnonzero(self.is_kept & (np.diff(A.indptr) == 1))
        columns, slopes = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
        is_inequality = dual.is_inequality[rows]
        is_linear = ~self.terms.is_smooth
        absorbing = np.flatnonzero(is_linear[columns] & (slopes != 0))
        absorbing = absorbing[np.unique(columns[absorbing], return_index=True)[1]]
        self.bounds, self.bounded = rows[absorbing], columns[absorbing]
        self.is_kept[self.bounds] = False
        self.slopes = np.ones(dual.q.size)
        self.slopes[self.bounded] = slopes[absorbing]
        self.anchor[self.bounded] = -dual.b[self.bounds] / slopes[absorbing]
        is_linear[self.bounded] = False
        self.free, self.signed = np.flatnonzero(is_linear), self.bounded[is_inequality[absorbing]]
        has_floor = np.isin(columns, np.r_[self.terms.confined, self.signed])
        least = slopes * np.where(slopes > 0, self.anchor[columns], self.terms.top[columns])
        is_implied = is_inequality & (least + dual.b[rows] >= -CANCELLED * np.abs(dual.b[rows]))
        self.is_kept[rows[is_implied & has_floor & (self.slopes[columns] > 0)]] = False

    def _primal(self, n_values: int) -> Form:
        dual, width = self.dual, self.to_s.shape[1]
        linear = np.r_[self.free, self.signed]
        signs = n_values + np.flatnonzero(dual.is_inequality[self.kept])
        to_rows = diagonal(-1 / self.slopes[linear]) @ self.to_s[linear]
        sizes = [self.free.size, self.signed.size + signs.size]
        name = max(dual.rows, key=lambda r: self.is_kept[r.at].sum()).name if dual.rows else ""
        groups = zip((ZeroCones, NonnegativeCones), sizes, slices(sizes), strict=True)
        where = slices([block.m.size for block in dual.expansions])
        cost = joined([*(-block.m for block in dual.expansions), dual.b[self.kept]])
        return Form(
            q=cost + self.anchor @ self.to_s,
            r=0.0,
            A=stacked([to_rows, selection(signs, width)], width),
            b=np.r_[dual.q[linear] / self.slopes[linear], np.zeros(signs.size)],
            columns=(),
            rows=tuple(
                Rows(name, "auxiliary", kind((size,)), at) for kind, size, at in groups if size
            ),
            losses=tuple(
                replace(h, D=h.D @ self.to_s, e=h.argument(-dual.q)) for h in self.terms.conjugates
            ),
            functions=tuple(
                FunctionBlock(b.name, b.owner, b.span, 1 / b.weight, None, np.r_[at])
                for b, at in zip(dual.expansions, where, strict=True)
            ),
        )

    def primal_point(self, point: Point) -> Point:
        form, linear = self.form, np.r_[self.free, self.signed]
        x, z = np.zeros(form.q.size), np.zeros(form.b.size)
        x[x.size - self.kept.size :] = point.z[self.kept]
        z[: linear.size] = ((point.x - self.anchor) * self.slopes)[linear]
        return Point(x, z, np.zeros(form.e.size), point.vectors)

    def dual_point(self, point: Point) -> Point:
        dual, terms = self.dual, self.terms
        x, z, s = self.anchor.copy(), np.zeros(dual.b.size), self.to_s @ point.x - dual.q
        linear, confined = np.r_[self.free, self.signed], terms.confined
        x[linear] += point.z[: linear.size] / self.slopes[linear]
        x += point.mu @ stacked([loss.D for loss in terms.conjugates], x.size)
        x[confined] = np.clip(x[confined], self.anchor[confined], terms.top[confined])
        z[self.kept] = point.x[point.x.size - self.kept.size :]
        z[self.bounds] = (-s / self.slopes)[self.bounded]
        is_slack = dual.is_inequality
        is_slack[self.bounds] &= x[self.bounded] != self.anchor[self.bounded]
        z[self.bounds[is_slack[self.bounds]]] = 0
        z = np.where(dual.is_inequality, np.maximum(z, 0), z)
        mu, z[terms.sums] = terms.multipliers(x, s)
        return Point(x, z, mu, point.vectors)
