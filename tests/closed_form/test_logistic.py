import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from kernelopt.closed_form import logistic, multinomial

PAIR, LABELS = np.array([[-1.0], [1.0]]), np.array([-1.0, 1.0])


def draw(seed=0):
    rng = np.random.default_rng(seed)
    X = np.round(rng.normal(size=(50, 3)) * 64) / 64
    y = np.sign(X[:, 0] + 2 * rng.normal(size=50))
    return X, y, rng.integers(0, 4, 50).astype(float)


def test_two_points_by_hand():
    # w = 2C/(1 + eʷ) holds at w = ln 3 when C = 2 ln 3.
    fit = logistic(LABELS, 2 * np.log(3), np.ones(2), "free", features=PAIR)
    assert_allclose([*fit.w, fit.b], [np.log(3), 0], atol=1e-15)


@pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
@pytest.mark.parametrize("C", [1e-4, 1, 1e6])
@pytest.mark.parametrize("kernel", ["features", "linear", "rbf"])
def test_the_gradient_vanishes(intercept, C, kernel):
    X, y, s = draw()
    K = rbf_kernel(X) if kernel == "rbf" else X @ X.T
    fit = logistic(y, C, s, intercept, **({"features": X} if kernel == "features" else {"gram": K}))
    f = (K @ fit.coef if fit.w is None else X @ fit.w) + fit.b
    size = np.abs(fit.coef).max()
    assert_allclose(fit.coef, C * s * y * expit(-y * f), atol=size * (1e-13 + 1e-14 * size * 50))
    if intercept != "none":
        assert_allclose(fit.coef.sum(), fit.b * (intercept == "penalized"), atol=1e-13 * size)


@given(st.integers(0, 999), st.integers(-6, 6), st.sampled_from([0, 1e8]))
def test_matches_scikit_learn_in_any_units(seed, power, shift):
    (X, y, s), unit = draw(seed), 8.0**power
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y, sample_weight=s)
    fit = logistic(y, unit**-2, s, "free", features=(X + shift) * unit)
    assert_allclose(fit.w * unit, peer.coef_[0], atol=1e-9)


@pytest.mark.parametrize("C", [1e-4, 1e6])
def test_unscaled_and_nearly_separable_data(C):
    X, labels = load_breast_cancer(return_X_y=True)
    y = 2.0 * labels - 1
    fit = logistic(y, C, np.ones(len(y)), "free", features=X)
    pull = C * y * expit(-y * (X @ fit.w + fit.b))
    assert np.all(np.abs(X.T @ pull - fit.w) <= 1e-11 * np.abs(X).T @ np.abs(pull))


def test_the_loss_alone_has_the_least_norm():
    # The odds are 3 to 1 at x = 1, so w₁ + 2w₂ = ln 3.
    X, s = np.array([[1.0, 2], [1, 2]]), np.array([1.0, 3])
    fit = logistic(LABELS, np.inf, s, "none", features=X)
    assert fit.coef is None
    assert_allclose(fit.w, np.log(3) * X[0] / 5)
    assert_allclose(X.T @ logistic(LABELS, np.inf, s, "none", gram=X @ X.T).coef, fit.w)


def test_no_minimizer_is_an_error():
    with pytest.raises(ArithmeticError, match="Newton"):
        logistic(LABELS, np.inf, np.ones(2), "free", features=PAIR)


@pytest.mark.parametrize("intercept", ["free", "none"])
@pytest.mark.parametrize("C", [1e-4, 1, 1e3])
def test_multinomial_matches_scikit_learn(intercept, C):
    X, codes = load_iris(return_X_y=True)
    s = np.resize([1.0, 0, 2, 3], len(X))
    peer = LogisticRegression(C=C, fit_intercept=intercept == "free", solver="newton-cg", tol=1e-11)
    peer.fit(X, codes, sample_weight=s)
    fit = multinomial(codes, 3, C, s, intercept, features=X)
    assert_allclose(fit.w, peer.coef_.T, rtol=1e-5)
    assert_allclose(fit.b, peer.intercept_ - peer.intercept_.mean(), rtol=1e-5)
    assert_allclose(X.T @ multinomial(codes, 3, C, s, intercept, gram=X @ X.T).coef, fit.w, 1e-8)
