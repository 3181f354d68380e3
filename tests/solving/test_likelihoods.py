"""Smooth losses on the Newton route, against plain CVXPY, scikit-learn and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.linear_model import GammaRegressor, PoissonRegressor

import kernelopt as ko
from kernelopt.solving.routes.newton.descent import Descent
from tests.modeling.duality.test_derivations import worst
from tests.support import Plain, assert_close, plain_minimum

KERNEL, ORIGIN = ko.RBF(1.0), [[0.0]]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 2))
T = np.sin(2 * X[:, 0]) + X[:, 1] / 2 + 0.3 * RNG.normal(size=30)
SIZES, COUNTS = np.exp(T), RNG.poisson(np.exp(2 * T - 1)).astype(float)
LOSSES = {
    "Poisson": lambda v: cp.sum(cp.exp(v)) - COUNTS @ v,
    "Gamma": lambda v: cp.sum(v) + SIZES @ cp.exp(-v),
    "identity link": lambda v: cp.sum(v) - COUNTS @ cp.log(v),
    "divergence of counts": lambda v: cp.sum(cp.kl_div(COUNTS, v)),
    "divergence from a prior": lambda v: cp.sum(cp.kl_div(v, SIZES)),
    "two unknowns": lambda v: cp.sum(cp.rel_entr(v[1:], v[:-1])) + cp.sum_squares(v - SIZES),
    "entropy": lambda v: -cp.sum(cp.entr(v)) - T @ v,
    "log1p": lambda v: cp.sum(v) - SIZES @ cp.log1p(v),
    "inverse": lambda v: cp.sum(v) + SIZES @ cp.inv_pos(v),
    "root": lambda v: cp.sum(v) - 2 * COUNTS @ cp.sqrt(v),
    "cubic": lambda v: cp.sum(cp.abs(v - T) ** 3),
    "cube of a positive number": lambda v: cp.sum(v**3) - T @ v,
    "quartic": lambda v: cp.sum((v - T) ** 4),
    "hinge to the 1.5": lambda v: cp.sum(cp.pos(1 - cp.multiply(np.sign(T), v)) ** 1.5),
}


def fit(f, loss):
    return ko.Program.minimize(regularizer=f.norm_squared / 2, loss=loss)


@pytest.mark.parametrize("name", LOSSES)
def test_newton_finds_what_plain_cvxpy_does_and_arb_agrees(name):
    f, plain = ko.Function(KERNEL), Plain(KERNEL, X)
    program = fit(f, LOSSES[name](f(X))).subject_to(cap=f(X[:3]) <= 1)
    solution, values = program.solve(), plain(X)
    expected = plain_minimum(plain.norm_squared / 2 + LOSSES[name](values), [values[:3] <= 1])
    assert solution.solver == "Newton"
    assert_close(solution.objective, expected)
    assert_close(program.prove(solution).bounds, [solution.objective] * 2, 1e-9)
    assert_close(program.solve("CLARABEL").objective, expected)


@pytest.mark.parametrize("name", ["Poisson", "Gamma", "identity link", "divergence of counts"])
def test_the_dual_has_the_same_fit(name):
    f = ko.Function(KERNEL)
    program = fit(f, LOSSES[name](f(X)))
    primal, dual = program.solve(), program.dualize().solve()
    assert_close(dual.decision_function(X), primal.decision_function(X), 1e-6)
    assert dual.solver == "Newton"


def test_a_priced_cone_keeps_the_newton_route():
    points = RNG.normal(size=(150, 2))
    f, counts = ko.Function(KERNEL), np.round(np.exp(points[:, 0]))
    program = fit(f, cp.sum(cp.exp(f(points))) - counts @ f(points))
    program = program.subject_to(ball=cp.norm(f(X[:5])) <= 0.3)
    assert program.explain().route == "pricing"
    assert_close(program.solve().objective, program.solve("CLARABEL").objective)


def test_steps_do_not_overshoot_the_sharp_point_of_a_low_power(monkeypatch):
    """Plain Newton steps do, and take 41 here."""
    rng, f, steps, step = np.random.default_rng(1), ko.Function(KERNEL), [], Descent._step
    points = rng.normal(size=(60, 2))
    targets = np.sin(2 * points[:, 0]) + 0.3 * rng.normal(size=60)
    monkeypatch.setattr(Descent, "_step", lambda *given: steps.append(step(*given)))
    found = fit(f, cp.sum(cp.abs(f(points) - targets) ** 1.125)).solve()
    assert found.solver == "Newton" and len(steps) < 28


def test_linear_fits_are_scikit_learns():
    exposure, f = np.linspace(0.5, 3, len(X)), ko.Function(ko.Linear())
    options = {"solver": "newton-cholesky", "tol": 1e-12}
    poisson = PoissonRegressor(alpha=1 / exposure.sum(), **options)
    poisson.fit(X, COUNTS / exposure, sample_weight=exposure)
    gamma = GammaRegressor(alpha=1 / len(X), **options).fit(X, SIZES)
    for peer, loss in (
        (poisson, exposure @ cp.exp(f(X)) - COUNTS @ f(X)),
        (gamma, LOSSES["Gamma"](f(X))),
    ):
        found = fit(f, loss).solve()
        assert_close(np.r_[found.w, found.b], np.r_[peer.coef_, peer.intercept_], 1e-9)


@settings(max_examples=15)
@given(st.floats(-100, 100), st.floats(0, 4))
def test_an_exposure_of_any_size(digits, count_digits):
    """With one point, f(0) = w, and stationarity is one equation."""
    exposure, count, f = 10.0**digits, 10.0**count_digits, ko.Function(KERNEL, intercept="none")
    w = optimize.brentq(lambda v: v + exposure * np.exp(v) - count, -300, 300, xtol=1e-15)
    found = fit(f, cp.sum(exposure * cp.exp(f(ORIGIN)) - count * f(ORIGIN))).solve()
    assert_close(found.decision_function(ORIGIN), [w], 1e-9, max(abs(w), 1))


@pytest.mark.parametrize("exposure", [1e-30, 1e-6, 1e12])
def test_a_common_exposure_moves_only_the_intercept(exposure):
    f = ko.Function(KERNEL)
    unit, scaled = (fit(f, e * cp.sum(cp.exp(f(X))) - COUNTS @ f(X)).solve() for e in (1, exposure))
    assert_close(scaled.decision_function(X) + np.log(exposure), unit.decision_function(X), 1e-9)


def test_the_greatest_entropy_is_a_softmax():
    p = cp.Variable(len(T), name="p")
    program = ko.Program.maximize(entropy=cp.sum(cp.entr(p)), gain=5 * T @ p)
    assert_close(program.subject_to(total=cp.sum(p) == 1).solve()["p"], special.softmax(5 * T))


FALLING = {
    "no counts": lambda v: cp.sum(cp.exp(v)),
    "logarithm": lambda v: -cp.sum(cp.log(v)),
    "inverse": lambda v: cp.sum(cp.inv_pos(v)),
    "root": lambda v: -cp.sum(cp.sqrt(v)),
    "divergence": lambda v: cp.sum(cp.rel_entr(SIZES, v)),
    "one class": lambda v: cp.sum(cp.logistic(v)),
}


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("name", FALLING)
def test_a_loss_that_falls_for_ever_is_unbounded(name, solver):
    f = ko.Function(KERNEL)
    with pytest.raises(ko.Unbounded, match="no minimizer"):
        fit(f, FALLING[name](f(X))).solve(solver)


def test_the_dual_of_an_idle_bound_has_its_relative_entropies_at_their_apex():
    f = ko.Function(KERNEL)
    free = fit(f, cp.sum_squares(f(X[:6]) - T[:6]))
    dual = free.subject_to(idle=cp.sum(cp.logistic(f(X[:6]))) <= 100).dualize()
    assert_close(dual.solve().objective, free.solve().objective)


def test_one_output_without_counts_is_unbounded():
    f, table = ko.Function(KERNEL, outputs=2), np.c_[COUNTS, 0 * COUNTS]
    with pytest.raises(ko.Unbounded, match="no minimizer"):
        fit(f, cp.sum(cp.exp(f(X)) - cp.multiply(table, f(X)))).solve()


@pytest.mark.parametrize("loss", [cp.log, cp.sqrt, cp.entr])
def test_a_domain_that_the_constraints_shut_out_is_infeasible(loss):
    f = ko.Function(KERNEL)
    program = fit(f, cp.sum(f(X) - loss(f(X)))).subject_to(negative=f(X[:1]) <= -1)
    with pytest.raises(ko.Infeasible, match="'negative', the domain of 'loss'"):
        program.solve()


def test_the_dual_of_a_logarithm_with_zero_counts_meets_its_conditions():
    f = ko.Function(KERNEL)
    steps = (program := fit(f, LOSSES["identity link"](f(X)))).derive()
    assert "α ≥ 0" in repr(steps.dual)
    assert worst(steps.at(program.solve())) < 1e-8
