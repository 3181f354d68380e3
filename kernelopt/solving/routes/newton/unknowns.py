"""The unknowns of the Newton route: every w, in one flat vector, and the other variables."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from kernelopt.form.standard import CANCELLED, Form, joined, slices
from kernelopt.solving.routes.newton.spaces import Space


class Structure:
    """Where the functions' values stand in a form, and how its losses tie them together."""

    def __init__(self, form: Form) -> None:
        self.form = form
        # The block that each column of x belongs to, or -1.
        self.block_of = np.full(form.q.size, -1)
        for j, block in enumerate(form.functions):
            self.block_of[block.columns] = j
        self.others = np.flatnonzero(self.block_of < 0)
        D = form.D
        is_value = self.block_of[D.indices] >= 0
        # One entry for each value that a row of a loss reads.
        self._rows = np.repeat(np.arange(D.shape[0]), np.diff(D.indptr))[is_value]
        self._blocks = self.block_of[D.indices[is_value]]
        self.n_loss_rows = int(np.count_nonzero(np.bincount(self._rows)))
        self.is_separable = self.n_loss_rows == self._rows.size

    @cached_property
    def groups(self) -> list[list[int]]:
        """The blocks, grouped where one row of a loss reads several."""
        count = len(self.form.functions)
        if self.is_separable:
            return [[j] for j in range(count)]
        follows = np.flatnonzero(np.diff(self._rows) == 0)
        ends = self._blocks[follows], self._blocks[follows + 1]
        links = sp.csr_array((np.ones(follows.size), ends), shape=(count, count))
        n_groups, labels = connected_components(links, directed=False)
        return [np.flatnonzero(labels == label).tolist() for label in range(n_groups)]

    @cached_property
    def sees_differences(self) -> bool:
        """Whether only the regularizer sees a function added to every output, as in a softmax."""
        form, blocks = self.form, self.form.functions
        kinds = {(block.span, block.weight) for block in blocks}
        if len(blocks) <= 1 or len(kinds) > 1 or not blocks[0].weight:
            return False
        # Any values will do that have no pattern, but for being equal at equal points.
        shift, span = np.zeros(form.q.size), blocks[0].span
        values = np.random.default_rng(0).random(span.size)
        values = values[span.distinct[1]] if form.rows else values
        for block in blocks:
            shift[block.columns] = values
        bends = [loss.hessian(np.ones(loss.e.size)).times(loss.D @ shift) for loss in form.losses]
        # At the edge of its domain, a loss sees every change.
        bends.append((form.D @ shift)[form.needs_positive])
        is_blind = np.abs(form.A @ shift) <= CANCELLED * (abs(form.A) @ shift)
        costs = joined([form.q * shift, form.loss_gradient(0 * shift) * (form.D @ shift)])
        is_free = abs(costs.sum()) <= CANCELLED * np.abs(costs).sum()
        return not joined(bends).any() and bool(is_blind.all() and is_free)

    @cached_property
    def slacks(self) -> np.ndarray:
        """The other variables that no loss reads."""
        is_read = np.bincount(self.form.D.indices, minlength=self.form.q.size) > 0
        return self.others[~is_read[self.others]]

    @cached_property
    def fixed_rows(self) -> np.ndarray:
        """Which rows must be heeded from the first step on: equalities, and those with slacks."""
        is_slack = np.zeros(self.form.q.size)
        is_slack[self.slacks] = 1
        return self.form.is_equation | (abs(self.form.A) @ is_slack > 0)

    @cached_property
    def others_in_losses(self) -> sp.csr_array:
        return self.form.D[:, self.others]

    @cached_property
    def squared_entries(self) -> sp.csc_array:
        """It takes the curvature of the losses' rows to that of the variables."""
        return self.form.D.power(2).T


class Unknowns:
    """A snapshot of the spaces' dimensions. The blocks of one space lie side by side in w."""

    def __init__(self, structure: Structure, spaces: list[Space]) -> None:
        self.structure, self.form, self.spaces = structure, structure.form, spaces
        self._where = slices([space.dimension * len(space.blocks) for space in spaces])
        self.space_of = {j: space for space in spaces for j in space.outputs}
        sizes = [space.dimension for space in self.space_of.values()]
        self.at = dict(zip(self.space_of, slices(sizes), strict=True))
        self.weights = np.repeat(joined([space.weights for space in spaces]), sizes)

    def split(self, w: np.ndarray) -> list[np.ndarray]:
        """A matrix for each space."""
        pairs = zip(self.spaces, self._where, strict=True)
        return [w[at].reshape((-1, len(space.blocks)), order="F") for space, at in pairs]

    @staticmethod
    def flat(matrices: list[np.ndarray]) -> np.ndarray:
        return joined([matrix.ravel(order="F") for matrix in matrices])

    def deflated(self, w: np.ndarray) -> np.ndarray:
        """Less the outputs' mean, where that is 0 at the optimum. Only rounding would move it."""
        if not self.structure.sees_differences:
            return w
        (outputs,) = self.split(w)
        return self.flat([outputs - outputs.mean(axis=1, keepdims=True)])

    def values(self, w: np.ndarray) -> np.ndarray:
        """An x with the values of w, and zero for the other variables."""
        x = np.zeros(self.form.q.size)
        for space, matrix in zip(self.spaces, self.split(w), strict=True):
            x[space.columns] = space.values(matrix)
        return x

    def pull(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in w, given that in x."""
        return self.flat([space.pull(gradient[space.columns]) for space in self.spaces])

    def covector(self, w: np.ndarray, x: np.ndarray) -> np.ndarray:
        pairs = zip(self.spaces, self.split(w), strict=True)
        return self.flat([space.covector(matrix, x[space.columns]) for space, matrix in pairs])

    def padded(self, w: np.ndarray, earlier: "Unknowns") -> np.ndarray:
        """The same w, after the spaces have grown."""
        found = np.zeros(self.weights.size)
        for j, at in earlier.at.items():
            found[self.at[j]][: at.stop - at.start] = w[at]
        return found
