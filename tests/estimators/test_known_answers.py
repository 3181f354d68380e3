"""Answers that are known by hand, or published."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_svmlight_files
from sklearn.preprocessing import MinMaxScaler

import kernelopt as ko
from kernelopt.estimators import SVC, SVR, KernelLogisticRegression, KernelRidge, NuSVC, OneClassSVM


def column(*values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("kind", [SVC, NuSVC, KernelLogisticRegression])
def test_weights_equal_repeats_in_gamma_and_balance(kind, class_weight, container):
    X, y, s = column(0, 1, 2, 3, 9), np.array([-1, 1, -1, 1, -1]), np.array([5, 5, 5, 5, 1])
    estimator = kind(class_weight=class_weight)
    weighted = clone(estimator).fit(container(X), y, s)
    repeated = estimator.fit(X.repeat(s, 0), y.repeat(s))
    assert weighted.kernel_.gamma == pytest.approx(1 / X.repeat(s).var())
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gamma_is_right_far_from_the_origin_and_on_constant_data(container):
    X, y = column(0, 1, 2, 3), [0, 1, 2, 3]
    assert SVR().fit(container(X + 1.7e9), y).kernel_.gamma == pytest.approx(1 / X.var())
    assert SVR().fit(container(0 * X + 0.1), y, [1, 1, 1, 4]).kernel_.gamma == 1


@pytest.mark.parametrize("kind", [SVC, KernelLogisticRegression])
def test_a_class_without_weight_is_absent(kind, wine):
    X, y = wine
    expected = kind(gamma=0.1).fit(X[y != 1], y[y != 1])
    for fitted in (
        kind(gamma=0.1).fit(X, y, y != 1),
        kind(gamma=0.1, class_weight={1: 0}).fit(X, y),
    ):
        assert fitted.classes_.tolist() == [0, 2]
        assert_allclose(fitted.decision_function(X), expected.decision_function(X), atol=1e-8)
        rows = X[fitted.support_] if kind is SVC else X
        values = fitted.kernel_(X, rows) @ fitted.dual_coef_[0] + fitted.intercept_
        assert_allclose(values, expected.decision_function(X), atol=1e-8)
    with pytest.raises(ValueError, match="two classes with a weight above zero"):
        kind().fit(X, y, y == 1)


def test_signs_of_class_pairs():
    svc = SVC(kernel="linear", C=10).fit(column(0, 2, 6), [0, 1, 2])
    assert_allclose([solution.w[0] for solution in svc.solutions_], [1, 1 / 3, 0.5])
    assert_allclose(svc.coef_[:, 0], [-1, -1 / 3, -0.5])
    with pytest.raises(AttributeError, match="use solutions_"):
        svc.solution_  # noqa: B018


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_predicts_the_same(duplicate):
    svc = duplicate(SVC(kernel="linear", C=10).fit(column(1, 3), [-1, 1]))
    assert_allclose(svc.decision_function(column(1, 3)), [-1, 1])
    assert svc.solution_.certificate.ok


@pytest.mark.parametrize("y", [[-1, 1], [0, 1, 2]])
def test_the_most_probable_class_is_predicted(y):
    X = np.linspace(-1, 1, len(y))[:, None]
    model = KernelLogisticRegression().fit(X, y)
    assert model.predict(X).tolist() == model.classes_[model.predict_proba(X).argmax(1)].tolist()
    assert model.predict(X).tolist() == y


def test_log_probabilities_do_not_underflow():
    model = KernelLogisticRegression(kernel="linear").fit(column(-1, 1), [0, 1])
    assert np.isfinite(model.predict_log_proba(column(1e6))).all()


def test_one_penalty_for_each_of_more_targets_than_rows():
    ridge = KernelRidge([1, 2, 4]).fit([[1, 0], [0, 2]], [[2, 3, 5], [10, 18, 32]])
    assert_allclose(ridge.dual_coef_, [[1, 1, 1], [2, 3, 4]])


def test_no_intercept():
    svc = SVC(kernel="linear", fit_intercept=False).fit(column(1, 3), [-1, 1])
    assert_allclose([svc.coef_[0, 0], svc.intercept_[0]], [1 / 3, 0])


def test_hard_margin():
    assert_allclose(SVC(kernel="linear", C=np.inf).fit(column(0, 1e-3), [0, 1]).coef_, [[2e3]])
    with pytest.raises(ko.NotSeparable, match="the classes 'a' and 'b'"):
        SVC(kernel="linear", C=np.inf).fit(column(0, 1, 2, 9), list("abac"))


def test_a_vanishing_margin_is_refused():
    with pytest.raises(ValueError, match="raise nu"):
        NuSVC(kernel="linear", nu=0.1).fit(column(0, 1, 2, 3), [0, 1, 0, 1])


@pytest.mark.parametrize("nu", [0.05, 0.3])
def test_at_most_nu_of_the_training_rows_are_outliers(cancer, nu):
    assert np.mean(OneClassSVM(nu=nu).fit_predict(cancer[0]) == -1) <= nu


@pytest.mark.parametrize(
    ("name", "is_scaled", "C", "gamma", "right"),
    [
        ("svmguide1", False, 1, "auto", 2677),
        ("svmguide1", True, 1, "auto", 3846),
        ("svmguide1", True, 2, 2, 3875),
        ("svmguide3", True, 128, 0.125, 36),
    ],
)
def test_published_accuracy(data_dir, name, is_scaled, C, gamma, right):
    files = [data_dir / "libsvm" / f"{name}{suffix}" for suffix in ("", ".t")]
    X, y, X_test, y_test = load_svmlight_files(files)
    if is_scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X.toarray())
        X, X_test = scaler.transform(X.toarray()), scaler.transform(X_test.toarray())
    predicted = SVC(C=C, gamma=gamma).fit(X, y).predict(X_test)
    assert abs(np.sum(predicted == y_test) - right) <= 1


def test_changing_the_inputs_afterwards_changes_nothing(wine):
    X, y = wine
    svc, original = SVC().fit(X, y), X.copy()
    expected = svc.predict(original)
    X[:], y[:] = 0, 0
    assert_array_equal(svc.predict(original), expected)
    assert_array_equal(svc.support_vectors_, original[svc.support_])
