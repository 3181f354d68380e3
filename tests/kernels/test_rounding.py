from fractions import Fraction

import numpy as np
import pytest
from flint import arb_mat, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from kernelopt.kernels import (
    RBF,
    Gram,
    InverseMultiquadric,
    Laplacian,
    Linear,
    Matern,
    Nystroem,
    Periodic,
    Polynomial,
    Sigmoid,
)
from kernelopt.kernels.calculus.functionals import Functionals
from kernelopt.kernels.formulas import named
from kernelopt.kernels.operators.factor import random_cholesky
from kernelopt.kernels.precision.arb import feature_balls, gram_balls
from kernelopt.kernels.precision.extended import Orthonormal
from kernelopt.kernels.predictor import Predictor, afresh
from kernelopt.kernels.span import Span

EPS = np.finfo(float).eps
needs_long_double = pytest.mark.skipif(np.finfo(np.longdouble).eps == EPS, reason="no more digits")


def widths(A):
    return np.geomspace(0.7, 3, A.shape[1])


# Each kernel, or how to make it for some points, with the highest derivative that it has.
KERNELS = {
    "rbf": (RBF(0.9), 2),
    "rbf by column": (lambda A: RBF(widths(A)), 2),
    "laplacian": (Laplacian(0.9), 0),
    "laplacian by column": (lambda A: Laplacian(widths(A)), 0),
    **{
        f"matern {nu}": (Matern(0.9, nu), min(int(np.ceil(nu)) - 1, 2))
        for nu in (0.12, 0.5, 0.89, 1.5, 2, 2.5, 3.11, 7.5, 19.6, 24.5)
    },
    "matern by column": (lambda A: Matern(widths(A), 2.5), 2),
    "multiquadric": (InverseMultiquadric(0.7, 3), 2),
    "multiquadric with a cusp": (InverseMultiquadric(0.7, 3, 0.6), 0),
    "periodic": (Periodic(0.9, 0.7), 2),
    "narrow periodic": (Periodic(0.01, 0.7), 2),
    "wide periodic": (Periodic(30, 1e4), 2),
    "square": (Polynomial(2, 0), 2),
    "high degree": (Polynomial(9, 0.7, 0.3), 2),
    "sigmoid": (Sigmoid(0.3, 0.1), 2),
    "power": ((3 * RBF() + 1) ** 9, 2),
    "product": (RBF() * Polynomial() + 0.3 * Linear(), 2),
    "on columns": (lambda A: RBF().on(0) * Matern(nu=2.5).on(A.shape[1] - 1) + 1, 2),
    "features in a product": (lambda A: Nystroem(RBF(), A[:3]) * RBF(), 1),
    "cosine": (named.Cosine(), 0),
    "chi2": (named.Chi2(0.7), 0),
    "additive chi2": (named.AdditiveChi2(), 0),
    "general polynomial": (named.GeneralPolynomial(3, -0.7, 0.3), 0),
    "rescaled": (named.Rescaled(RBF(), 4), 0),
}
EXPLICIT = {
    "linear": Linear(),
    "scaled": 0.3 * Linear() + 0.7,
    "on columns": (0.3 * Linear()).on(0) + Linear(),
    "nystroem": lambda A: 3 * Nystroem(RBF(), A[:8]),
    "repaired": lambda A: Nystroem(Sigmoid(0.3, 0.1), A[:8]),
}
SAMPLES = {
    "seed": st.integers(0, 999),
    "width": st.sampled_from([1, 3, 8, 60]),
    "spread": st.sampled_from([0, 1, 4, 1e3]),
    "offset": st.sampled_from([0, 1e6]),
    "store": st.sampled_from([np.asarray, sparse.csr_array]),
}


def spanned(kernel, A, order, store, **more):
    kernel = kernel(A) if callable(kernel) and not hasattr(kernel, "gram") else kernel
    A = store(abs(A) if isinstance(kernel, named.AdditiveChi2) else A)
    last = A.shape[1] - 1
    rows = [Functionals.at(A[:2], axes) for axes in [(0,), (0, 0), (0, last)] if len(axes) <= order]
    return Span(kernel, A, derivatives=Functionals.stack(rows) if rows else None, **more)


def share_of_bound(span, coef=None, w=None):
    """The largest error of `afresh` against ball arithmetic, as a share of its bound."""
    with ctx.workprec(300):
        if w is None and not span.kernel.explicit:
            used = np.flatnonzero(coef.any(axis=1))
            exact = gram_balls(span, used) * arb_mat(coef[used].tolist())
        else:
            F = feature_balls(span)[0]
            exact = F * (
                F.transpose() * arb_mat(coef.tolist()) if w is None else arb_mat(w.tolist())
            )
        values, bound = afresh(span, coef, w)
        errors = abs(np.array((exact - arb_mat(values.tolist())).tolist(), dtype=float))
    assert np.isfinite(bound).all()
    return (errors / bound.clip(np.finfo(float).tiny)).max()


def sample(seed, n, width, spread, offset):
    rng = np.random.default_rng(seed)
    A = spread * rng.normal(size=(3, width))[rng.integers(3, size=n)] + offset
    A += rng.normal(size=A.shape) * 10.0 ** rng.integers(-3, 1) * 3 / width**0.5
    A[-1] = A[0]
    return A, rng.normal(size=n) * 10.0 ** rng.integers(-6, 7, size=n) * (rng.random(n) < 0.7)


@pytest.mark.parametrize(("kernel", "order"), KERNELS.values(), ids=KERNELS)
@settings(max_examples=8)
@given(**SAMPLES)
def test_the_bound_holds_each_entry_and_each_sum(kernel, order, seed, width, spread, offset, store):
    A, coef = sample(seed, 6, width, spread, offset)
    span = spanned(kernel, A, order * (seed % 2), store)
    assert share_of_bound(span, np.c_[np.eye(span.size), np.resize(coef, span.size)]) <= 1


@pytest.mark.parametrize("kernel", EXPLICIT.values(), ids=EXPLICIT)
@settings(max_examples=8)
@given(**SAMPLES)
def test_the_bound_holds_centred_features(kernel, seed, width, spread, offset, store):
    A, coef = sample(seed, 12, width, spread, offset)
    span = spanned(kernel, A, 2, store, has_axes=seed % 2 == 1).centered()
    count = span.features.shape[1]
    assert share_of_bound(span, w=np.c_[np.eye(count), np.resize(coef, count)]) <= 1
    assert share_of_bound(span, np.resize(coef, (span.size, 1))) <= 1


@pytest.mark.parametrize("copies", [3, 3000])
def test_the_bound_holds_the_sum_of_a_repeated_points_coefficients(copies):
    coef = np.r_[np.full(copies, 0.1), -0.1 * copies]
    values, bound = afresh(Span(RBF(), np.zeros((copies + 1, 1))), coef, None)
    assert abs(Fraction(values[0]) - sum(map(Fraction, coef))) <= bound[0]


def test_the_bound_holds_orthonormal_features():
    A = np.linspace(1990, 2020, 9)[:, None]
    kernel = Orthonormal.of(Span(Polynomial(3), A), anchored=True)
    assert share_of_bound(Span(kernel, A, center=kernel.center), w=np.eye(3)) <= 1


@pytest.mark.parametrize("nu", [0.115, 0.896, 1.11, 4.89])
def test_the_bound_holds_where_scipys_bessel_function_is_weak(nu):
    A = np.linspace(0, 2.1, 80)[:, None] / (2 * nu) ** 0.5
    assert share_of_bound(Span(Matern(nu=nu), A), np.eye(80, 1)) <= 1


@pytest.mark.parametrize("n", [200, 500, 1100])
def test_the_bound_holds_equal_terms_whose_errors_do_not_cancel(n):
    far = 100 * np.arange(float(n))[:, None]
    values, bound = afresh(Span(RBF() + 1, far), np.full((n, 3), 0.1), None)
    assert abs(Fraction(values.max()) - (n + 1) * Fraction(0.1)) <= bound.min()
    assert abs(Fraction(values.min()) - (n + 1) * Fraction(0.1)) <= bound.min()


@needs_long_double
@pytest.mark.parametrize("width", [64, 256, 784])
def test_the_bound_holds_wide_rows_of_equal_entries(width):
    rng, coef = np.random.default_rng(0), np.r_[1, np.full(59, 1e-40), np.zeros(140)]
    for value in rng.uniform(0.1, 1, 6):
        A = np.r_[value * (rng.random((60, width)) < 0.95), np.zeros((140, width))]
        L = A.astype(np.longdouble)
        gaussian = np.exp(-8 * ((L - L[0]) ** 2).sum(axis=1) / width)
        for kernel, exact in (RBF(gamma=8 / width), gaussian), (Polynomial(1), L @ L[0] + 1):
            values, bound = afresh(Span(kernel, A), coef, None)
            assert (abs(values - exact) <= bound).all()


@pytest.mark.parametrize("kernel", [RBF(), Matern(), Linear(), RBF() * Polynomial()], ids=repr)
@given(**SAMPLES)
def test_a_prediction_stays_within_the_bound(kernel, seed, width, spread, offset, store):
    A, coef = sample(seed, 40, width, spread, offset)
    span = Span(kernel, store(A))
    values, bound = afresh(span, coef, None)
    f = Predictor(span, coef, None, np.zeros(()))
    assert (abs(f(A) - values) <= bound).all() and abs(f(A[:1]) - values[0]) <= bound[0]


@pytest.mark.parametrize("kernel", [RBF(gamma=0.1), Polynomial(3, 1, 0.1), Linear()], ids=repr)
def test_the_bound_is_a_small_multiple_of_the_terms(kernel):
    rng = np.random.default_rng(0)
    A, coef = rng.normal(size=(200, 10)), rng.normal(size=(200, 2))
    values, bound = afresh(Span(kernel, sparse.csr_array(A)), coef, None)
    np.testing.assert_allclose(values, kernel(A) @ coef, atol=1e-11)
    multiple = bound / (EPS * abs(kernel(A)) @ abs(coef))
    assert multiple.min() > 1 and multiple.max() < 50


@needs_long_double
def test_the_bound_covers_derivatives():
    rng = np.random.default_rng(0)
    A, coef = 3 * rng.normal(size=(20, 1)), rng.normal(size=40) * 10.0 ** rng.integers(6, size=40)
    step = A.astype(np.longdouble) - A.T
    K = np.block([[1 + 0 * step, step], [-step, 1 - step**2]]) * np.tile(
        np.exp(-(step**2) / 2), (2, 2)
    )
    values, bound = afresh(Span(RBF(), A, derivatives=Functionals.at(A, (0,))), coef, None)
    assert (abs(values - K @ coef) <= bound).all() and bound.max() < 50 * EPS * abs(coef).sum()


def test_the_bound_covers_the_cancellation_inside_nystroem_features():
    A = np.linspace(0, 1, 30)[:, None]
    span = Span(Nystroem(RBF(), A), A)
    w = np.ones(span.features.shape[1])
    values, bound = afresh(span, None, w)
    f = Predictor(span, None, w, np.zeros(()))
    assert (abs(np.concatenate([f(row[None]) for row in A]) - values) <= bound).all()


def test_overflow_is_named_without_a_warning():
    for kernel in (Linear(), Polynomial(), Linear() * RBF()):
        with pytest.raises(ValueError, match="overflow"):
            afresh(Span(kernel, np.array([[1e200], [-1e200]])), np.array([1.0, 2.0]), None)
    with pytest.raises(ValueError, match="overflow"):
        Span(Linear(), np.array([[1e308], [1.5e308]])).centered()


@pytest.mark.parametrize("zeros", [0, 100])
def test_a_symmetric_product_uses_each_tile_twice(zeros):
    rng = np.random.default_rng(0)
    A, coef = rng.normal(size=(2200, 3)), rng.normal(size=(2200, 2))
    coef[rng.permutation(2200)[:zeros]] = 0
    K, rows = A @ A.T + 1, rng.permutation(2200)[:1200]
    gram = Gram(Polynomial(1), A)
    wanted = np.c_[K @ coef[:, 0], abs(K) @ coef[:, 1]]
    np.testing.assert_allclose(gram.times(coef, absolute=1), wanted, atol=1e-9)
    part = gram.times(coef[rows, 0], rows, rows)
    np.testing.assert_allclose(part, K[np.ix_(rows, rows)] @ coef[rows, 0], atol=1e-9)


def test_a_random_cholesky_factor_is_the_nystroem_matrix_of_its_pivots():
    A = np.random.default_rng(0).normal(size=(400, 4))
    gram, K = Gram(RBF(), A), RBF()(A)
    first = random_cholesky(gram, 50)
    F, pivots = random_cholesky(gram, 200, start=first)
    assert F.shape == (400, 200) and np.array_equal(F[:, :50], first[0])
    wanted = K[:, pivots] @ np.linalg.solve(K[np.ix_(pivots, pivots)], K[pivots])
    np.testing.assert_allclose(F @ F.T, wanted, atol=1e-10)
    assert np.array_equal(random_cholesky(gram, 50)[0], first[0])
    weights = np.arange(400) % 2.0
    F, pivots = random_cholesky(gram, 400, weights=weights, floor=20)
    assert weights[pivots].all() and 0 < weights @ (1 - (F**2).sum(axis=1)) <= 20
    F, _ = random_cholesky(Gram(Polynomial(), A), 100)
    assert F.shape[1] < 30 and abs(F @ F.T - Polynomial()(A)).max() < 1e-9
