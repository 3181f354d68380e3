import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import svm as libsvm
from sklearn.metrics.pairwise import rbf_kernel

from kernelopt.closed_form import WrongPartition, from_partition

forms = pytest.mark.parametrize("form", ["features", "gram"])


def svm(state, X, y, C, form="features", intercept=True):
    y = np.array(y, dtype=float)
    X, k = np.array(X, dtype=float).reshape(len(y), -1), int(intercept)
    return from_partition(
        np.array(state),
        rows=np.arange(len(y)),
        signs=y,
        linear=np.ones(len(y)),
        upper=C * np.ones(len(y)),
        equalities=y[None][:k],
        totals=np.zeros(k),
        **{form: X if form == "features" else X @ X.T},
    )


def state_of(a, upper):
    return (a > 0).astype(int) + (a >= upper * (1 - 1e-12))


# state, X, y and C; then a and b, each checked by hand against the KKT conditions.
BY_HAND = {
    "two margins": ([1, 1], [1, 3], [-1, 1], 10, [0.5, 0.5], -2),
    "hard margin": ([1, 1], [99, 101], [-1, 1], np.inf, [0.5, 0.5], -100),
    "bounded rows": ([1, 1, 2, 2], [0, 2, 0.25, 0.5], [-1, 1, 1, -1], 1, [0.625, 0.625, 1, 1], -1),
    "b anywhere from 0.5 to 0.9": ([2, 2, 0], [0, 1, 5], [-1, 1, 1], 0.1, [0.1, 0.1, 0], 0.7),
    "b anywhere above 1": ([0, 0], [0, 1], [1, 1], 1, [0, 0], 1),
    "zero on the margin": ([1, 1, 0], [1, 0, -1, 0, 1, 1], [1, -1, 1], 10, [0.5, 0.5, 0], 0),
    "free at zero": ([1, 1, 1], [1, 0, -1, 0, 1, 1], [1, -1, 1], 10, [0.5, 0.5, 0], 0),
    "a deleted row": ([0, 1, 1], [9, 1, 3], [-1, -1, 1], np.array([0, 9, 9]), [0, 0.5, 0.5], -2),
    "uneven twins": ([1] * 3, [1, 3, 3], [-1, 1, 1], np.array([1, 0.1, 0.4]), [0.5, 0.1, 0.4], -2),
}


@forms
@pytest.mark.parametrize("name", BY_HAND)
def test_answers_derived_by_hand(name, form):
    state, X, y, C, a, b = BY_HAND[name]
    found = svm(state, X, y, C, form)
    assert_allclose(found.a, a, atol=1e-12)
    assert_allclose(found.multipliers, [b], rtol=1e-12, atol=1e-14)
    assert_allclose(found.reduced, y * (found.values + b) - 1, atol=1e-10)
    assert not found.reduced[np.array(state) == 1].any()


@forms
def test_no_intercept(form):
    assert_allclose(svm([2, 1], [1, 3], [-1, 1], 1, form, intercept=False).values, [1 / 3, 1])


@forms
def test_a_singular_system_is_solved_inside_the_box(form):
    # All six rows are on the margin, and the solution of least norm is negative on some.
    X = np.c_[[1, 1, 1, -1, -1, -1], [0, 1, 5, 4.5, 6, 9]]
    found = svm([1] * 6, X, X[:, 0], 10, form)
    assert found.a.min() >= 0
    assert_allclose(X.T @ found.coef, [1, 0], atol=1e-13)


@pytest.mark.parametrize("C", [1, 1e4, 1e6])
@pytest.mark.parametrize("unit", [1, 1e3, 2.0**20])
@pytest.mark.parametrize("shift", [0, 1e8])
def test_w_survives_large_terms_that_cancel(C, unit, shift):
    # Rows 0 and 1 fix w. The others are inside the margin, and Σy = Σyx = 0 over them.
    u, v, p = np.random.default_rng(0).integers(-9, 10, (3, 5, 2)) / [32, 4]
    X, y = np.r_[[[1, 0], [-1, 0]], u, v, p, u + v - p], np.r_[1, -1, np.repeat([1, -1], 10)]
    found = svm([1, 1] + [2] * 20, (X + shift) * unit, y, C)
    assert_allclose(found.w * unit, [1, 0], atol=1e-12)
    assert_allclose(found.reduced, y * X[:, 0] - 1, atol=1e-12)


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(-4, 6), st.integers(-6, 6), st.booleans())
def test_of_all_partitions_only_optimal_ones_are_proved(seed, log_C, log_unit, intercept):
    X, y, unit = np.random.default_rng(seed).normal(size=(4, 2)), [1, -1, 1, -1], 10.0**log_unit
    proved = []
    for state in itertools.product(range(3), repeat=4):
        try:
            proved.append(svm(state, X * unit, y, 10.0**log_C / unit**2, intercept=intercept))
        except WrongPartition:
            continue
    assert proved
    for found in proved:
        w, b = found.w * unit, found.multipliers.sum()
        primal = w @ w / 2 + 10.0**log_C * np.maximum(0, 1 - y * (X @ w + b)).sum()
        assert_allclose(primal, found.a.sum() * unit**2 - w @ w / 2, rtol=1e-7)


@forms
@pytest.mark.parametrize(
    ("state", "C", "condition", "index"),
    [
        ([2, 0, 0], 1, "equality", 0),
        ([1, 1, 1], 1, "free", 1),
        ([1, 1, 0], 0.5 - 1e-9, "box", 0),
        ([2, 2, 0], np.inf, "box", 0),
        ([1, 0, 1], 1, "zero", 1),
        ([2, 2, 0], 0.5 + 1e-9, "upper", 0),
    ],
)
def test_the_broken_condition_is_named(form, state, C, condition, index):
    with pytest.raises(WrongPartition) as caught:
        svm(state, [1, 3, 5], [-1, 1, 1], C, form)
    assert caught.value.condition == condition
    assert caught.value.index == index or condition in ("box", "upper")  # Rows 0 and 1 tie.


def test_a_gram_matrix_that_rounding_has_erased_proves_nothing():
    with pytest.raises(WrongPartition, match="uncertain"):
        svm([2, 2], [1e8 - 1, 1e8 + 1], [-1, 1], 10, "gram")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("model", ["SVC", "SVR", "NuSVR", "OneClassSVM"])
def test_matches_libsvm(model, kernel):
    rng, n = np.random.default_rng(1), 60
    X, one = rng.normal(size=(n, 3)) + 2, np.ones(n)
    t = X[:, 0] - 2 + rng.normal(size=n)
    y, both = np.sign(t), np.r_[one, -one]
    signs, linear, equalities, totals = {
        "SVC": (y, one, [y], [0]),
        "SVR": (both, np.r_[t, -t] - 0.1, [both], [0]),
        "NuSVR": (both, np.r_[t, -t], [both, both**2], [0, n / 2]),
        "OneClassSVM": (one, 0 * one, [one], [n / 2]),
    }[model]
    K = X @ X.T if kernel == "linear" else rbf_kernel(X)
    peer = getattr(libsvm, model)(kernel="precomputed", tol=1e-9).fit(K, y if model == "SVC" else t)
    coef, rows = np.bincount(peer.support_, peer.dual_coef_[0], n), np.arange(len(signs)) % n
    found = from_partition(
        state_of(signs * coef[rows], 1),
        rows=rows,
        signs=signs,
        linear=linear,
        upper=np.ones(len(rows)),
        equalities=np.array(equalities),
        totals=np.array(totals),
        **({"features": X} if kernel == "linear" else {"gram": K}),
    )
    assert_allclose(found.values, K @ coef, rtol=1e-6, atol=1e-4)
    assert_allclose(found.multipliers[0], peer.intercept_[0], rtol=1e-6, atol=1e-4)


def test_two_open_multipliers_are_chosen_in_turn():
    # A nu-SVM with w = 2: ρ - b lies in [2, 6] and ρ + b in [2, 14], so b lies in [-2, 6].
    y = np.array([-1.0, -1, 1, 1])
    found = from_partition(
        np.array([0, 2, 2, 0]),
        rows=np.arange(4),
        signs=y,
        linear=np.zeros(4),
        upper=np.ones(4),
        equalities=np.array([y, y**2]),
        totals=np.array([0.0, 2]),
        features=np.array([[-7.0], [-1], [1], [3]]),
    )
    assert_allclose(found.multipliers, [2, -6])
