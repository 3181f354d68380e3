"""The intercept of a hand-written dual is read from its prices, or else refused."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import make_moons

import kernelopt as ko
from tests.support import assert_close

X, LABELS = make_moons(40, noise=0.3, random_state=0)
Y, KERNEL = 2.0 * LABELS - 1, ko.RBF(sigma=1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_sum_of_one_class_beside_the_balance(sign):
    alpha = cp.Variable(40)
    w = ko.Expansion(KERNEL, X, cp.multiply(alpha, Y))
    dual = ko.Program.maximize(size=-w.norm_squared / 2).subject_to(
        lower=alpha >= 0,
        upper=alpha <= 1 / 40,
        balance=Y @ alpha == 0,
        share=cp.sum(alpha[sign * Y > 0]) == 0.2,
    )
    for side in (dual, dual.derive().dual):
        assert_close(side.solve().b, ko.NuSVM(X, Y, kernel=KERNEL, nu=0.4).solve().b, 1e-6)


@pytest.mark.parametrize("is_stated_twice", [False, True])
def test_a_balance_through_another_variable_is_refused(is_stated_twice):
    alpha, t = cp.Variable(40, name="alpha"), cp.Variable(40)
    w = ko.Expansion(KERNEL, X, t)
    dual = ko.Program.maximize(gain=cp.sum(alpha), size=-w.norm_squared / 2).subject_to(
        box=[alpha >= 0, alpha <= 1], link=t == cp.multiply(Y, alpha), balance=Y @ alpha == 0
    )
    solution = (dual.subject_to(again=cp.sum(t) == 0) if is_stated_twice else dual).solve()
    assert_close(solution["alpha"], ko.SVM(X, Y, kernel=KERNEL).solve()["alpha"])
    with pytest.raises(AttributeError, match="only indirectly"):
        solution.decision_function(np.zeros((1, 2)))
