"""Each loss against its formula and its conjugate's, as mpmath evaluates them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelopt.balls import FloatBall
from kernelopt.balls.arb import ArbBall
from kernelopt.form import losses
from tests.support import assert_close

COUNT = 4


class Formula(NamedTuple):
    """ℓ and ℓ*, each of one term's entries."""

    kind: Callable
    value: Callable
    conjugate: Callable
    width: int = 1


def x_log(x, y):
    return x * mp.log(y) if x else 0


def power_conjugate(p, sign=1):
    """Of sign·|y|ᵖ, where the slope is m."""
    p = mp.mpf(p)
    return lambda m: sign * (p - 1) * abs(m / p) ** (p / (p - 1))


FORMULAS = {
    "square": Formula(losses.Squares, lambda y: y**2, lambda m: m**2 / 4),
    "exp": Formula(losses.Exp, mp.exp, lambda m: x_log(m, m) - m),
    "log": Formula(losses.Logarithm, lambda y: -mp.log(y), lambda m: -1 - mp.log(-m)),
    "entropy": Formula(losses.Entropy, lambda y: x_log(y, y), lambda m: mp.exp(m - 1)),
    "binary entropy": Formula(
        losses.BinaryEntropy,
        lambda y: x_log(y, y) + (1 - y) * mp.log1p(-y),
        lambda m: mp.log1p(mp.exp(m)),
    ),
    "softplus": Formula(
        losses.Softplus, lambda y: mp.log1p(mp.exp(y)), lambda m: x_log(m, m) + x_log(1 - m, 1 - m)
    ),
    "ratio": Formula(losses.RelativeEntropy, lambda a, b: x_log(a, a / b), lambda *_: 0, 2),
    "softmax": Formula(
        losses.LogSumExp,
        lambda *y: mp.log(sum(map(mp.exp, y))),
        lambda *m: sum(x_log(each, each) for each in m) - sum(m) + 1,
        3,
    ),
}
for p in (1.25, 3.0):
    FORMULAS[f"|y|^{p}"] = Formula(
        partial(losses.AbsolutePower, p=p), lambda y, p=p: abs(y) ** p, power_conjugate(p)
    )
    FORMULAS[f"max(y, 0)^{p}"] = Formula(
        partial(losses.PositivePartPower, p=p), lambda y, p=p: max(y, 0) ** p, power_conjugate(p)
    )
for p, sign in ((0.5, -1), (0.3, -1), (-1.0, 1), (-2.5, 1)):
    FORMULAS[f"y^{p}"] = Formula(
        partial(losses.LowPower, p=p), lambda y, p=p, s=sign: s * y**p, power_conjugate(p, sign)
    )
each_loss = pytest.mark.parametrize("formula", FORMULAS.values(), ids=FORMULAS)


def drawn(formula, rng, reach=0.0):
    """A loss, and an argument inside its domain."""
    size = COUNT * formula.width
    shape = (COUNT,) if formula.width == 1 else (COUNT, formula.width)
    weights = rng.uniform(0.5, 2, COUNT) * 10.0 ** rng.uniform(-reach, reach, COUNT)
    loss = formula.kind("loss", shape, weights, losses.diagonal(np.ones(size)), np.zeros(size))
    y = rng.uniform(0.3, 3, size)
    y *= (
        1.0 if loss.degree is None and not loss.domain else 10.0 ** rng.uniform(-reach, reach, size)
    )
    y = np.minimum(y / 12, 0.24) if loss.top == 1 else y
    return loss, y if loss.domain else y * rng.choice([-1, 1], size)


def by_terms(vector):
    return [[mp.mpf(entry) for entry in row] for row in np.reshape(vector, (-1, COUNT)).T]


@each_loss
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    reach=st.sampled_from([0, 30]),
    error=st.sampled_from([0, 1e-9, 1.0]),
    radius=st.sampled_from([0, 1e-3]),
    ball=st.sampled_from([FloatBall, ArbBall]),
)
@np.errstate(all="ignore")
def test_the_balls_hold_the_value_and_the_gap(formula, seed, reach, error, radius, ball):
    rng = np.random.default_rng(seed)
    loss, y = drawn(formula, rng, reach)
    mu = loss.gradient(y * (1 + error * rng.uniform(-0.9, 2, y.size)))
    around = ball.of(y, radius * np.abs(y))
    values, gaps = loss.enclosed(around), loss.fenchel_gaps(around, ball.of(mu))
    gaps = gaps.reshape(-1, COUNT).sum(axis=0)
    member = y * (1 + 0.99 * radius * rng.choice([-1, 1], y.size))
    with mp.workdps(250):
        for i, (own, slopes) in enumerate(zip(by_terms(member), by_terms(mu), strict=True)):
            w = mp.mpf(loss.weights[i])
            value = w * formula.value(*own)
            assert values.lower[i] <= value <= values.upper[i]
            # μ meets an equation only to rounding, which is worth this much.
            lost = abs(w - sum(slopes)) * abs(value / w) * 1.01 if formula.width == 3 else 0
            gap = value + w * formula.conjugate(*(m / w for m in slopes)) - mp.fdot(slopes, own)
            assert gap <= gaps[i] + lost


@each_loss
@np.errstate(all="ignore")
def test_the_gap_is_of_second_order(formula):
    loss, y = drawn(formula, np.random.default_rng(0))
    mu = loss.gradient(y * (1 + 1e-9))
    gaps = loss.fenchel_gaps(FloatBall.of(y), FloatBall.of(mu))
    assert np.abs(gaps).max() < (1e-15 if loss.degree != 1 else 1e-13)


@each_loss
def test_derivatives(formula):
    rng = np.random.default_rng(1)
    loss, y = drawn(formula, rng)
    terms = list(zip(loss.weights, by_terms(y), strict=True))
    assert_close(loss.values(y), [w * formula.value(*own) for w, own in terms], 1e-14)
    orders = np.eye(formula.width, dtype=int).tolist()
    slopes = [w * mp.diff(formula.value, own, order) for order in orders for w, own in terms]
    assert_close(loss.gradient(y), slopes, 1e-12)
    steps = 1e-6 * np.eye(y.size)
    columns = np.array([loss.gradient(y + h) - loss.gradient(y - h) for h in steps]) / 2e-6
    hessian, root = loss.hessian(y), loss.hessian_root(y)
    assert_close([hessian.times(unit) for unit in np.eye(y.size)], columns)
    assert_close(hessian.diagonal, columns.diagonal())
    assert_close((root.T @ root).toarray(), columns)


@each_loss
@np.errstate(all="ignore")
def test_outside_the_domain_no_lower_bound_is_false(formula):
    """The dual objective is the value less the gap, so that may not exceed μ·y - h*(μ)."""
    loss, y = drawn(formula, np.random.default_rng(2))
    mu = loss.gradient(y * (1e6 if loss.domain else 1))
    y[:COUNT] *= -1
    gaps = loss.fenchel_gaps(FloatBall.of(y), FloatBall.of(mu)).reshape(-1, COUNT).sum(axis=0)
    found = loss.enclosed(FloatBall.of(y)).lower - gaps
    for w, own, slopes, bound in zip(loss.weights, by_terms(y), by_terms(mu), found, strict=True):
        assert bound <= mp.fdot(slopes, own) - w * formula.conjugate(*(m / w for m in slopes))


@each_loss
@np.errstate(all="ignore")
def test_the_conditions_admit_the_slopes_at_which_the_conjugate_is_finite(formula):
    """Those are where μ·y - h(y) stays bounded, however far y goes."""
    rng = np.random.default_rng(3)
    loss, y = drawn(formula, rng)
    far = [mp.mpf(10) ** k * sign for k in (-99, 100) for sign in (1, -1)]
    far = [entry for entry in far if (entry > 0 or not loss.domain) and entry < loss.top]
    for factor in (1.01, -1.0, 50.0):
        mu = loss.gradient(y) * np.resize(np.repeat([1, factor][-formula.width :], COUNT), y.size)
        is_admitted = all(
            cones.contains(FloatBall.of(M @ mu + offset).reshape(cones.count, cones.size)).all()
            for cones, M, offset in loss.multiplier_conditions()
        )
        gains = [
            mp.fdot(slopes, point) - w * formula.value(*point)
            for w, own, slopes in zip(loss.weights, by_terms(y), by_terms(mu), strict=True)
            for point in ([k * abs(entry) ** n for entry in own] for k in far for n in (0, 1))
        ]
        assert is_admitted == (max(gains) < 1e50)
