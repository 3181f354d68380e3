"""The smooth terms of a dual, each of one variable, and their conjugates.

A square gives a square, and any other term the loss that its class names. Entropies whose
arguments have a fixed sum do better together: the two of one variable give a softplus, and those
on a simplex a log-sum-exp, which spares the primal that equation's multiplier.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy import special

from kernelopt.form.losses import LogSumExp, Loss, Softplus, Squares, diagonal
from kernelopt.form.standard import CANCELLED, Form, selection
from kernelopt.solving.route import Refusal


class SeparableTerms:
    """The `conjugates` are losses of s, the negated gradient of the rest of the Lagrangian.

    They leave out the linear part `anchor`·s. So x is the anchor plus their gradient in s.
    `sums` are the rows that they account for, and x[`confined`] lie between the anchor and `top`.
    """

    def __init__(self, dual: Form) -> None:
        for loss in dual.losses:
            is_single = loss.is_entrywise and np.diff(loss.D.indptr).max() <= 1
            if not (is_single and (loss.is_quadratic or loss.D.nnz == loss.e.size)):
                raise Refusal(f"{loss.name!r} is not a sum of terms of single variables")
        self.dual, n = dual, dual.q.size
        # For each row of the losses, its variable and the factor of that.
        self.column, self.slope = np.zeros(dual.e.size, dtype=int), np.zeros(dual.e.size)
        has_entry = np.diff(dual.D.indptr) > 0
        self.column[has_entry], self.slope[has_entry] = dual.D.indices, dual.D.data
        self.anchor, self.top = np.zeros(n), np.full(n, np.inf)
        self.conjugates: list[Loss] = []
        is_square = dual.loss_rows_where(lambda loss: loss.is_quadratic)
        is_entropy = dual.loss_rows_where(lambda loss: loss.is_entropy)
        self.is_smooth = np.bincount(self.column, dual.loss_weights * has_entry, n) > 0
        self.is_left = ~is_square
        self._add_squares(is_square)
        uses = np.bincount(self.column, has_entry, n)[self.column]
        self._add_pairs(is_entropy & (uses == 2))
        self._add_simplices(is_entropy & (uses == 1) & (self.slope > 0))
        self.confined = self.column[np.r_[self.pairs[0], self.table.ravel()]]
        for loss, at in dual.loss_rows:
            if self.is_left[at].any():
                self._add_singles(loss, at.start + np.flatnonzero(self.is_left[at]), uses)

    def _of_s(self, rows: np.ndarray) -> sp.csr_array:
        """The matrix that takes s to these rows' multipliers. It anchors their x at y = 0."""
        columns, self.is_left[rows] = self.column[rows], False
        self.anchor[columns] = -self.dual.e[rows] / self.slope[rows]
        return diagonal(1 / self.slope[rows]) @ selection(columns, self.anchor.size)

    def _add_squares(self, rows: np.ndarray) -> None:
        dual, n = self.dual, self.anchor.size
        pulls = 2 * dual.loss_weights * self.slope * rows
        curvature = np.bincount(self.column, pulls * self.slope, n)
        if (at := np.flatnonzero(curvature)).size:
            e = -np.bincount(self.column, pulls * dual.e, n)[at]
            self.conjugates.append(Squares("", at.shape, 0.5 / curvature[at], selection(at, n), e))

    def _add_pairs(self, is_able: np.ndarray) -> None:
        """Two entropies of one variable, one of which rises as fast as the other falls."""
        w, e, n = self.dual.loss_weights, self.dual.e, self.anchor.size
        ends = np.full((2, n), -1)
        for end, sign in zip(ends, (1, -1), strict=True):
            rows = np.flatnonzero(is_able & (sign * self.slope > 0))
            end[self.column[rows]] = rows
        ends = ends[:, (ends >= 0).all(axis=0)]
        rates, totals = (w * self.slope)[ends], (w * e)[ends].sum(axis=0)
        fits = (np.abs(rates.sum(axis=0)) <= CANCELLED * rates[0]) & (totals > 0)
        lower, upper = self.pairs = ends[:, fits]
        if lower.size:
            self.top[self.column[upper]] = -e[upper] / self.slope[upper]
            D, odds = diagonal(1 / w[lower]) @ self._of_s(lower), np.log(w[lower] / w[upper])
            self.is_left[upper] = False
            self.conjugates.append(Softplus("", lower.shape, totals[fits], D, odds))

    def _add_simplices(self, is_able: np.ndarray) -> None:
        dual, w = self.dual, self.dual.loss_weights
        row_of, rates = np.zeros(self.anchor.size, dtype=int), np.zeros(self.anchor.size)
        row_of[self.column[is_able]] = np.flatnonzero(is_able)
        rates[self.column[is_able]] = (w * self.slope)[is_able]
        self.sums, columns, self.sum_factors = _simplices(dual, rates)
        self.table = row_of[columns]
        if self.sums.size:
            rows = self.table.ravel(order="F")
            D = diagonal(1 / w[rows]) @ self._of_s(rows)
            totals = -(dual.A @ self.anchor + dual.b)[self.sums] / self.sum_factors
            if not np.all(totals > 0):
                raise Refusal(f"the arguments of {dual.losses[0].name!r} have no positive sum")
            self.top[columns] = self.anchor[columns] + totals[:, None] / rates[columns]
            self.conjugates.append(LogSumExp("", columns.shape, totals, D, np.log(w[rows])))

    def _add_singles(self, loss: Loss, rows: np.ndarray, uses: np.ndarray) -> None:
        at = next(at for other, at in self.dual.loss_rows if other is loss)
        conjugate = loss.taken(self.is_left[at]).conjugate()
        if conjugate is None or uses[rows].max() > 1:
            raise Refusal(f"{loss.name!r} has terms with no conjugate in closed form")
        if loss.domain is not None:
            self.confined = np.r_[self.confined, self.column[rows[self.slope[rows] > 0]]]
        self.conjugates.append(replace(conjugate, D=conjugate.D @ self._of_s(rows)))

    def multipliers(self, x: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """μ, and z for the `sums`. They come from s, since a probability may underflow."""
        w, mu = self.dual.loss_weights, self.dual.loss_gradient(x)
        is_single = self.dual.needs_positive
        mu[is_single] = (s[self.column] / self.slope)[is_single]
        lower, upper = self.pairs
        # An entropy's gradient is weight·(1 + log y), and weight·y is a share of the group's total.
        groups = np.column_stack([lower, upper]), self.table
        mu[upper], prices = 0.0, np.zeros(0)
        for rows in groups:
            first = rows[:, 0]
            totals = ((self.top - self.anchor)[self.column] * self.slope * w)[first]
            scores = mu[rows] / w[rows] + np.log(w[rows])
            prices = 1 + np.log(totals) - special.logsumexp(scores, axis=1) if rows.size else totals
            mu[rows] += w[rows] * prices[:, None]
        return mu, prices / self.sum_factors


def _simplices(form: Form, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Equations of one length that part the variables with a positive rate among them.

    Each must weigh its variables by a multiple of their rates. Returns the rows, a table of their
    columns, and those multiples.
    """
    A = form.A
    lengths, wanted = np.diff(A.indptr), np.count_nonzero(rates)
    is_candidate = form.is_equation & (lengths > 0) & (abs(A) @ (rates == 0) == 0)
    # The shortest rows are the most numerous, and so the best to be rid of.
    for length in np.unique(lengths[is_candidate]):
        rows = np.flatnonzero(is_candidate & (lengths == length))
        entries = A.indptr[rows, None] + np.arange(length)
        columns = A.indices[entries]
        if columns.size == wanted == np.unique(columns).size and rates[columns].all():
            ratios = A.data[entries] / rates[columns]
            if np.allclose(ratios, ratios[:, :1], rtol=CANCELLED, atol=0):
                return rows, columns, ratios[:, 0]
    return np.zeros(0, dtype=int), np.zeros((0, 1), dtype=int), np.zeros(0)
