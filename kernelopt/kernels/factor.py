"""K = FFᵀ: coordinates for the span of finitely many points in any feature space."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from kernelopt.arrays import Points, read_only
from kernelopt.kernels.base import Kernel
from kernelopt.kernels.distinct import distinct_rows
from kernelopt.kernels.gram import Gram
from kernelopt.kernels.psd import EPS, require_psd_matrix, rounding_level
from kernelopt.kernels.tiles import squared_norms
from kernelopt.limits import require_memory


@dataclass(frozen=True, eq=False)
class Factor:
    """K = FFᵀ, up to rounding.

    Attributes
    ----------
    matrix : ndarray of shape (n, r)
        F, with at least one column.
    pivots : ndarray of int
        The rows that span the rest, so ordered that F[pivots] is lower triangular. There are r of
        them, or none if K is zero.
    """

    matrix: np.ndarray
    pivots: np.ndarray

    def coef(self, u: np.ndarray) -> np.ndarray:
        """The c with Fᵀc = u that is zero off the pivots, for u of shape (r,) or (r, m)."""
        c = np.zeros((len(self.matrix), *np.shape(u)[1:]))
        if self.pivots.size:
            triangle = self.matrix[self.pivots]
            c[self.pivots] = linalg.solve_triangular(triangle.T, u, check_finite=False)
        return c


def gram_factor(kernel: Kernel, points: Points) -> Factor:
    """Factor the Gram matrix by pivoted Cholesky, checking it first if the kernel is not trusted.

    Examples
    --------
    >>> from kernelopt.kernels import Polynomial
    >>> gram_factor(Polynomial(degree=2), np.arange(10.0)[:, None]).matrix.shape
    (10, 3)
    """
    n = points.shape[0]
    require_memory(3 * 8 * n * n, f"the factor of a {n} × {n} Gram matrix")
    if kernel.trusted:
        first, inverse = distinct_rows(points)
        F, pivots = _cholesky(Gram(kernel, points[first]).block())
        return Factor(read_only(F[inverse]), read_only(first[pivots]))

    K = Gram(kernel, points).block()
    require_psd_matrix(kernel, K)
    F, pivots = _cholesky(K.copy())
    if abs(squared_norms(F) - K.diagonal()).max() > rounding_level(kernel, K):
        # Small pivots have magnified negative eigenvalues that passed as rounding; drop those.
        values, vectors = linalg.eigh(K, overwrite_a=True, check_finite=False)
        vectors *= np.sqrt(np.where(values > -values[0], values, 0).clip(0))
        F, pivots = _cholesky(vectors @ vectors.T)
    return Factor(read_only(F), read_only(pivots))


def _cholesky(K: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F and its pivots. K is overwritten."""
    lengths = np.sqrt(np.maximum(K.diagonal(), 0))
    if not lengths.any():
        return np.zeros((len(K), 1)), np.zeros(0, dtype=np.intp)
    # On a unit diagonal, LAPACK's one tolerance is relative to each point's own length.
    inverse = np.divide(1, lengths, out=np.zeros(len(K)), where=lengths > 0)
    K *= inverse
    K *= inverse[:, None]
    L, order, rank, _ = linalg.lapack.dpstrf(K.T, tol=16 * EPS, lower=True, overwrite_a=True)
    order = order.astype(np.intp) - 1
    F = np.empty((len(K), rank))
    F[order] = np.tril(L[:, :rank])
    F *= lengths[:, None]
    return F, order[:rank]
