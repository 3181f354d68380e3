"""The softmax loss."""

import numpy as np
import scipy.sparse as sp
from scipy import special

from kernelopt.balls import Ball
from kernelopt.form.cones import ExponentialCones, NonnegativeCones, ZeroCones
from kernelopt.form.losses.base import (
    Condition,
    ConicForm,
    Hessian,
    Loss,
    diagonal,
    divergences,
    signed,
)


class LogSumExp(Loss):
    """ℓ(y) = log Σ exp yⱼ over each row of a matrix."""

    is_entrywise = False
    follows_shifts = True

    def _rows(self, y: np.ndarray) -> np.ndarray:
        return y.reshape(self.shape, order="F")

    def values(self, y: np.ndarray) -> np.ndarray:
        return self.weights * special.logsumexp(self._rows(y), axis=1)

    def gradient(self, y: np.ndarray) -> np.ndarray:
        return self.row_weights * special.softmax(self._rows(y), axis=1).ravel(order="F")

    def hessian(self, y: np.ndarray) -> Hessian:
        p = special.softmax(self._rows(y), axis=1)
        weighted = self.weights[:, None] * p
        # Measured from the likeliest class, nothing cancels when its probability is nearly 1.
        likeliest = np.arange(len(p)), p.argmax(axis=1)
        rest = 1 - p
        rest[likeliest] = np.where(np.arange(p.shape[1]) == likeliest[1][:, None], 0, p).sum(axis=1)

        def times(dy: np.ndarray) -> np.ndarray:
            moves = self._rows(dy) - self._rows(dy)[likeliest][:, None]
            return (weighted * (moves - np.sum(p * moves, axis=1, keepdims=True))).ravel(order="F")

        return Hessian((weighted * rest).ravel(order="F"), times)

    def hessian_root(self, y: np.ndarray) -> sp.csr_array:
        p = special.softmax(self._rows(y), axis=1).ravel(order="F")
        n, m = self.shape
        row_sums = sp.kron(np.ones((m, m)), sp.eye_array(n), format="csr")
        deviation = sp.eye_array(n * m, format="csr") - row_sums @ diagonal(p)
        return diagonal(np.sqrt(self.row_weights * p)) @ deviation

    def conic_form(self) -> ConicForm:
        """In (y, t, s): the shares sⱼ ≥ exp(yⱼ - t) add up to at most 1."""
        (n, m), size = self.shape, self.e.size
        ones, owner = sp.eye_array(size), sp.vstack([sp.eye_array(n)] * m)
        blocks = [[ones, -owner, None], [0 * ones, None, None], [None, None, ones]]
        matrix = sp.block_array([*blocks, [None, None, -owner.T]], format="csr")
        matrix.eliminate_zeros()
        shares = ExponentialCones((size, 3)), matrix[:-n], np.repeat([0.0, 1.0, 0.0], size)
        total = Condition(NonnegativeCones((n,)), matrix[-n:], np.ones(n))
        return ConicForm(np.r_[self.weights, np.zeros(size)], [Condition(*shares), total])

    def _normalized(self, y: Ball) -> tuple[Ball, Ball]:
        """Each row's log Σ exp, and its log-probabilities, measured from the likeliest class."""
        table = y.reshape(*self.shape)
        likeliest = np.arange(self.shape[0]), table.mid.argmax(axis=1)
        behind = (table - table[likeliest][:, None]).replaced(likeliest, 0.0)
        excess = behind.exp().replaced(likeliest, 0.0).sum(axis=1).log1p()
        return table[likeliest] + excess, (behind - excess[:, None]).reshape(-1)

    def enclosed(self, y: Ball) -> Ball:
        return self._normalized(y)[0] * self.weights

    def fenchel_gaps(self, y: Ball, mu: Ball) -> np.ndarray:
        log_p = y.of(self.row_weights).log() + self._normalized(y)[1]
        # μ and p have one sum, so the likeliest class differs by as much as all the others.
        likeliest = np.arange(self.shape[0]), self._rows(y.mid).argmax(axis=1)
        others = (mu - log_p.exp()).reshape(*self.shape).replaced(likeliest, 0.0)
        gaps = divergences(mu, log_p, others.replaced(likeliest, others.sum(axis=1)).reshape(-1))
        return np.where(self.row_weights > 0, gaps, 0.0)

    def multiplier_conditions(self) -> list[Condition]:
        (n, m), used = self.shape, self.weights > 0
        sums = sp.hstack([diagonal(np.ones(n))] * m, format="csr")[used]
        totals = Condition(ZeroCones(sums.shape[:1]), sums, -self.weights[used])
        return [*signed(self.row_weights), totals]
