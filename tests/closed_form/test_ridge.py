import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from kernelopt.closed_form import leave_one_out, ridge
from tests.closed_form import nist

intercepts = pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
forms = pytest.mark.parametrize("form", ["features", "gram"])


def data(X, form):
    matrix = X.copy() if form == "features" else X @ X.T
    matrix.flags.writeable = False
    return {form: matrix}


def draw(n, d, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.5, 3, n)
    weights[1] = 0
    return rng.normal(size=(n, d)), rng.normal(size=(n, 2)), weights


def by_lstsq(X, Y, penalty, s, intercept):
    root = np.sqrt(s)[:, None]
    x0, y0 = (np.average(M, axis=0, weights=s) * (intercept == "free") for M in (X, Y))
    A = np.c_[X - x0, np.full(len(X), intercept == "penalized")]
    stacked = np.r_[root * A, np.sqrt(penalty) * np.eye(A.shape[1])]
    W = np.linalg.lstsq(stacked, np.r_[root * (Y - y0), np.zeros((A.shape[1], 2))], 1e-12)[0]
    return W[:-1], W[-1] + y0 - x0 @ W[:-1]


@forms
@intercepts
@pytest.mark.parametrize("shape", [(20, 4), (6, 15)])
@pytest.mark.parametrize("penalty", [0, 1e-3, 50])
def test_matches_stacked_least_squares(form, intercept, shape, penalty):
    X, Y, s = draw(*shape)
    X[:, 3] = X[:, 0] + X[:, 1]
    X[4] = X[5]
    w, b = by_lstsq(X, Y, penalty, s, intercept)
    fit = ridge(Y, penalty, s, intercept, **data(X, form))
    assert_allclose(X.T @ fit.coef if fit.w is None else fit.w, w, atol=1e-9)
    assert_allclose(fit.b, b, atol=1e-9)
    if penalty:
        assert_allclose(penalty * fit.coef, s[:, None] * (Y - X @ w - b), atol=1e-9)
    else:
        assert (fit.coef is None) == (form == "features")


@given(st.integers(0, 999), st.integers(-6, 6), st.sampled_from([0, 1e8]), st.sampled_from([3, 30]))
def test_units_and_shifts_change_nothing(seed, power, shift, d):
    X, Y, s = draw(12, d, seed)
    X, unit = np.round(X * 64) / 64, 8.0**power
    expected = Ridge(alpha=0.5).fit(X, Y[:, 0], sample_weight=s)
    fit = ridge(Y[:, 0], 0.5 * unit**2, s, "free", features=(X + shift) * unit)
    assert_allclose(fit.w * unit, expected.coef_, atol=1e-12)
    assert_allclose(fit.b, expected.intercept_ - shift * expected.coef_.sum(), rtol=1e-10)
    assert fit.b.shape == ()


def test_least_norm_is_in_true_units_and_rank_is_not():
    X, _, s = draw(30, 2)
    u, v = X.T
    fit = ridge(5 * u + v, 0, s, "free", features=np.c_[1e6 * u, 2e6 * u, 1e-12 * v, 0 * u + 0.1])
    assert_allclose(fit.w, [1e-6, 2e-6, 1e12, 0], rtol=1e-12)


def test_an_interpolating_fit_keeps_its_coefficients_at_a_tiny_penalty():
    X, Y, s = draw(6, 15)
    fit = ridge(Y, 1e-14, s, "free", features=X)
    assert_allclose(X.T @ fit.coef, fit.w, atol=1e-13)


@forms
def test_each_target_has_its_own_penalty(form):
    # K = diag(1, 4), so coef = Y/(K + γ), and no row says anything of the other.
    given_data, s = data(np.diag([1.0, 2]), form), np.ones(2)
    Y, penalties = np.array([[2.0, 3, 5], [10, 18, 32]]), np.array([1.0, 2, 4])
    assert_allclose(ridge(Y, penalties, s, "none", **given_data).coef, [[1, 1, 1], [2, 3, 4]])
    assert_allclose(leave_one_out(Y, penalties, s, "none", **given_data), [Y] * 3)


@forms
@pytest.mark.parametrize("penalty", [0, 1])
def test_one_row_is_fitted_by_the_intercept(form, penalty):
    fit = ridge(np.array([7.0]), penalty, np.ones(1), "free", **data(np.ones((1, 2)), form))
    assert fit.b == 7


def test_many_rows_need_no_square_array():
    X, Y, s = draw(20_000, 3)
    tracemalloc.start()
    ridge(Y, 1, s, "free", features=X)
    leave_one_out(Y, [1], s, "free", features=X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * X.nbytes


@pytest.mark.parametrize("ones_column", [False, True])
@pytest.mark.parametrize("name", nist.NAMES)
def test_nist_certified_coefficients(data_dir, name, ones_column):
    X, y, intercept, certified = nist.load(data_dir, name)
    if ones_column and intercept == "free":
        X, intercept = np.c_[np.ones(len(y)), X], "none"
    fit = ridge(y, 0, np.ones(len(y)), intercept, features=X)
    found = np.r_[fit.b, fit.w] if intercept == "free" else fit.w
    assert nist.digits(found, certified) >= (5.5 if name == "Wampler5" else 7)


def test_published_prostate_coefficients(data_dir):
    table = np.loadtxt(data_dir / "regression" / "prostate.csv", delimiter=",", skiprows=1)
    X = (table[:, :8] - table[:, :8].mean(axis=0)) / table[:, :8].std(axis=0, ddof=1)
    fit = ridge(table[:, 8], 0, table[:, 9], "free", features=X)
    published = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267]
    assert_allclose(np.r_[fit.b, fit.w], published, atol=5e-4)


@forms
@intercepts
@pytest.mark.parametrize("shape", [(14, 4), (7, 15)])
def test_leave_one_out_equals_refitting(form, intercept, shape):
    X, Y, s = draw(*shape)
    X[:, 0] = np.arange(len(X)) == 3  # Row 3 has leverage 1.
    penalties = [1e-18, 1e-2, 1e4]
    found = leave_one_out(Y, penalties, s, intercept, **data(X, form))
    for residuals, penalty in zip(found, penalties, strict=True):
        for i in range(len(X)):
            w, b = by_lstsq(
                X, Y, penalty * (penalty > 1e-9), s * (np.arange(len(X)) != i), intercept
            )
            assert_allclose(residuals[i], Y[i] - X[i] @ w - b, atol=1e-9)


def test_bad_arguments_are_named():
    X, Y, s = draw(5, 2)
    with pytest.raises(TypeError, match="exactly one"):
        ridge(Y, 1, s, "free", features=X, gram=X @ X.T)
    with pytest.raises(ValueError, match="intercept"):
        ridge(Y, 1, s, "yes", features=X)
    with pytest.raises(ValueError, match="penalties"):
        leave_one_out(Y, [0], s, "free", features=X)
    with pytest.raises(ValueError, match="two rows"):
        leave_one_out(Y, [1], np.eye(5)[0], "free", features=X)
