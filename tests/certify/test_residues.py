"""What rounding leaves of a coefficient or a pivot that should be zero, and idle bounds."""

import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar

import kernelopt as ko
from tests.support import assert_close

X, KERNEL = np.random.default_rng(0).normal(size=(20, 2)), ko.RBF(sigma=1)


def contrast(first, second):
    return np.r_[np.full(first, 1 / first), np.full(second, -1 / second)]


def by_means(f, first, second):
    return cp.mean(f(X[:first])) - cp.mean(f(X[first : first + second]))


DIFFERENCES = {
    "means": by_means,
    "vector": lambda f, m, n: contrast(m, n) @ f(X[: m + n]),
    "matrix": lambda f, m, n: cp.sum(contrast(m, n)[None] @ f(X[: m + n])),
}
LOSSES = {
    "hinge": (lambda d: cp.pos(1 - d), lambda d: max(1 - d, 0)),
    "logistic": (lambda d: cp.logistic(-d), lambda d: np.logaddexp(0, -d)),
    "gain": (lambda d: -d, lambda d: -d),
    "absolute": (lambda d: cp.abs(1 - d), lambda d: abs(1 - d)),
}


@pytest.mark.parametrize("sizes", [(10, 7), (3, 11)])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("written", DIFFERENCES)
def test_an_intercept_cancels_in_a_difference_of_means(written, loss, sizes):
    """The best w is a multiple of the difference of the mean features."""
    f, g = ko.Function(KERNEL), contrast(*sizes)
    term, formula = LOSSES[loss]
    square = g @ KERNEL(X[: g.size]) @ g
    best = minimize_scalar(lambda t: t**2 * square / 2 + formula(t * square), tol=1e-12).fun
    program = ko.Program.minimize(
        size=f.norm_squared / 2, loss=term(DIFFERENCES[written](f, *sizes))
    )
    solution = program.solve()
    assert_close([solution.objective, *solution.certificate.bounds], [best] * 3, 1e-9)
    assert abs(solution.b) < 10


def test_an_intercept_too_large_to_predict_with_is_not_certified():
    f, g = ko.Function(KERNEL), contrast(10, 10) + 1e-15
    program = ko.Program.minimize(size=f.norm_squared / 2, loss=cp.pos(1 - g @ f(X)))
    with pytest.warns(ko.CertificateWarning):
        program.solve()


def test_an_addend_survives_larger_ones_that_cancel():
    x = cp.Variable(name="x")
    program = ko.Program.minimize(cost=1e20 * x + x - 1e20 * x).subject_to(floor=x >= 3)
    with warnings.catch_warnings(action="ignore"):
        assert_close(program.solve()["x"], 3)


@pytest.mark.parametrize("cap", [1e13, 1e15, 1e20])
def test_an_idle_bound_excuses_no_function(cap):
    f, g = ko.Function(KERNEL, intercept="none"), contrast(10, 10)

    def program(sign):
        gain = ko.Program.minimize(size=f.norm_squared / 2, gain=-sign * g @ f(X))
        return gain.subject_to(cap=f(X) <= cap)

    solution = program(1).solve()
    assert_close(solution.decision_function(X), KERNEL(X) @ g)
    assert not program(-1).certify(solution).ok


def test_a_pivot_below_rounding_gives_no_false_bound_or_ray():
    x, P = cp.Variable(2, name="x"), np.array([[1, 1], [1, 1 + 2**-51]])
    program = ko.Program.minimize(square=cp.quad_form(x, P), line=x[0] - x[1])
    with pytest.raises(cp.SolverError, match="only to rounding"):
        program.solve()
    with pytest.warns(ko.CertificateWarning):
        lower, upper = program.subject_to(box=cp.abs(x) <= 2.0**30).solve().certificate.bounds
    assert lower <= -(2.0**31) + 512 <= upper
    with pytest.raises(ko.Unbounded):
        ko.Program.minimize(square=cp.quad_form(x, P.round()), line=x[0] - x[1]).solve()


@pytest.mark.parametrize("intercept", ["none", "free"])
def test_a_program_with_nothing_left_to_choose(intercept):
    points, g = np.random.default_rng(1).normal(size=(300, 2)), contrast(130, 170)
    f = ko.Function(KERNEL, intercept=intercept)
    solution = ko.Program.minimize(size=f.norm_squared / 2, gain=-g @ f(points)).solve()
    assert_close(solution.objective, -g @ KERNEL(points) @ g / 2)
    assert solution.solver.startswith("working set")


YEARS = np.arange(2000, 2015.0)[:, None]
MIXED = np.c_[np.linspace(1e8, 9e8, 15), np.cos(np.arange(15))]


@pytest.mark.parametrize("penalty", [0, 1e-9])
@pytest.mark.parametrize(
    ("kernel", "points", "y"),
    [(ko.Polynomial(2), YEARS, (YEARS[:, 0] - 2007) ** 2), (ko.Linear(), MIXED, MIXED[:, 1])],
)
def test_a_direction_that_the_gram_matrix_has_lost_is_not_certified_away(
    kernel, points, y, penalty
):
    """Each y is a function of the space, so the optimum is next to nothing."""
    w, b = ko.Expansion(kernel, points, cp.Variable(15)), cp.Variable(name="b")
    program = ko.Program.minimize(loss=cp.sum_squares(w(points) + b - y))
    with warnings.catch_warnings(action="ignore"):
        solution = (program.plus(size=penalty * w.norm_squared) if penalty else program).solve()
    assert not solution.certificate.ok or solution.objective < 1e-6


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_count_the_rounding_of_an_evaluated_kernel(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(15, 2)) + 1e4
    centered, y = points - points.mean(axis=0), rng.normal(size=15)
    slopes = np.linalg.solve(centered.T @ centered + np.eye(2), centered.T @ y)
    best = np.sum((y - y.mean() - centered @ slopes) ** 2) + slopes @ slopes
    w, b = ko.Expansion(ko.Linear(), points, cp.Variable(15)), cp.Variable(name="b")
    program = ko.Program.minimize(loss=cp.sum_squares(w(points) + b - y), size=w.norm_squared)
    with warnings.catch_warnings(action="ignore"):
        lower, upper = program.solve().certificate.bounds
    assert lower <= best <= upper


@pytest.mark.parametrize("written", ["expansion", "matrix"])
def test_a_penalty_holds_back_the_coefficients_of_a_singular_gram_matrix(written):
    points = np.random.default_rng(0).normal(size=(120, 2))
    c, b, K, y = cp.Variable(120), cp.Variable(name="b"), KERNEL(points), np.sin(points[:, 0])
    w = ko.Expansion(KERNEL, points, c)
    values, size = w(points), w.norm_squared
    if written == "matrix":
        values, size = K @ c, cp.quad_form(c, K, True)
    solution = ko.Program.minimize(loss=cp.sum_squares(values + b - y), size=size).solve()
    assert_close(solution.objective, ko.Ridge(points, y, kernel=KERNEL).closed_form().objective)


@pytest.mark.parametrize("times", [[1e6 + 0.1, 1e6 + 0.4], [1.7e9, 1.7e9 + 7]])
@pytest.mark.parametrize("is_apart", [False, True])
def test_the_bounds_count_the_rounding_of_the_constant(times, is_apart):
    x, g, t = cp.Variable(2), np.array([0.7, -0.7]), cp.Parameter(2, value=times)
    line = g @ x - g @ t if is_apart else g @ (x - t)
    with warnings.catch_warnings(action="ignore"):
        found = ko.Program.minimize(line=line, size=cp.sum_squares(x) / 2).solve().certificate
    best = Fraction(0.7) * (Fraction(times[1]) - Fraction(times[0]) - Fraction(0.7))
    assert found.bounds[0] <= best <= found.bounds[1]


def test_the_distance_counts_what_compiling_rounds():
    f, t = ko.Function(ko.Linear()), np.array([1e6 + 0.3, 1e6 + 2.1])
    program = ko.Program.minimize(size=f.norm_squared / 2)
    solution = program.subject_to(fit=1.1 * (f([[1.0], [2.0]]) - t) == 0).solve()
    assert abs(solution.w[0] - (t[1] - t[0])) <= solution.certificate.distance


@pytest.mark.parametrize(
    "times",
    [lambda c, v: c * v, lambda c, v: cp.hstack([c]) @ v, lambda c, v: cp.bmat([[c]]) @ v],
    ids=["scalar", "vector", "matrix"],
)
def test_the_floor_does_not_excuse_a_factor_that_cancelled_in_compiling(times):
    f, x = ko.Function(ko.Linear(), intercept="none"), cp.Variable(name="x")
    price = cp.Constant(1e16) + 1 - 1e16
    program = ko.Program.minimize(
        size=f.norm_squared / 2, gain=cp.sum(times(price - 1e-3, f([[1.0]]))), rest=1e12 * x
    )
    with warnings.catch_warnings(action="ignore"):
        solution = program.subject_to(least=x >= 1).solve()
    assert not solution.certificate.ok or abs(solution.w[0] + 0.999) <= 2e-3


@pytest.mark.parametrize("unit", [1e8, 1e10])
def test_a_function_with_no_regularizer_does_not_hide_in_another_part(unit):
    f, g = (ko.Function(KERNEL, name=name) for name in "fg")
    small = ko.Program.minimize(loss=cp.sum_squares(X[:, 0] - g(X))).subject_to(ball=g.norm <= 2)
    both = small.plus(large=cp.sum_squares(unit * X[:, 1] - f(X))).subject_to(wide=f.norm <= unit)
    with warnings.catch_warnings(action="ignore"):
        solution = both.solve()
    if solution.certificate.ok:
        assert_close(solution[g](X), small.solve()[g](X), 1e-4)
    else:
        assert solution.certificate.residuals["parts"] > 1e-8


CONSTANT_SUMS = {
    "cumsum": lambda p: cp.cumsum(p)[2],
    "trace": lambda p: cp.trace(cp.diag(p)),
    "convolve": lambda p: cp.convolve(np.ones(3), p)[2],
    "matrix": lambda p: (p @ np.ones((3, 1)))[0],
    "scaled": lambda p: cp.sum(3 * p) / 3,
}


@pytest.mark.parametrize("large", [1e9, 1e16])
@pytest.mark.parametrize("name", CONSTANT_SUMS)
def test_a_constant_whose_terms_cancel(name, large):
    x, p = cp.Variable(), cp.Parameter(3, value=[large, 0.1, -large])
    with warnings.catch_warnings(action="ignore"):
        solution = ko.Program.minimize(cost=x).subject_to(floor=x >= CONSTANT_SUMS[name](p)).solve()
    lower, upper = solution.certificate.bounds
    assert lower <= 0.1 <= upper
    assert not solution.certificate.ok or solution.objective == pytest.approx(0.1, rel=1e-8)


def test_the_dual_of_a_fit_to_centered_residuals():
    f, H = ko.Function(KERNEL), np.eye(20) - 1 / 20
    fit = ko.Program.minimize(loss=cp.sum_squares(H @ (f(X) - X[:, 0])), size=f.norm_squared)
    assert_close(
        fit.dualize().solve().objective, ko.Ridge(X, X[:, 0], kernel=KERNEL).solve().objective
    )


def test_a_sum_over_an_empty_group_is_zero():
    f, nobody = ko.Function(KERNEL, outputs=2), np.zeros(20, dtype=bool)
    fit = ko.Program.minimize(loss=cp.sum_squares(f(X) - X), size=f.norm_squared)
    sums = cp.sum(f(X)[nobody], axis=0), X[nobody, 0] @ f(X)[nobody]
    assert_close(
        fit.subject_to(cap=[s <= 1 for s in sums]).solve().objective, fit.solve().objective
    )


@pytest.mark.parametrize("atom", [cp.sum_squares, cp.norm1, lambda r: cp.max(cp.abs(r))])
def test_a_sparse_mask_gives_the_fit_of_a_dense_one(atom):
    f, mask = ko.Function(KERNEL, outputs=2), 1.0 * (X > 0)
    got, want = (
        ko.Program.minimize(loss=atom(cp.multiply(m, f(X) - X)), size=f.norm_squared).solve()
        for m in (sp.csr_array(mask), mask)
    )
    assert_close(got.objective, want.objective)
