"""A quick share of the generated problems, and checks of their judge on answers known by hand."""

from collections import Counter
from dataclasses import replace

import gmpy2
import numpy as np
import pytest
from scipy.stats import binom

from tests.certify.forging import function_above
from tests.generated import cones, judge, ordinary
from tests.generated.optimum import optimum
from tests.generated.problems import Problem, problem

PAIR = Problem(
    seed=0,
    model="SVM",
    side="primal",
    X=np.array([[-1.0], [1.0]]),
    y=np.array([-1.0, 1.0]),
    kernels=(("linear",),),
    C=10.0,
    nu=0.5,
    epsilon=0.5,
    intercept="free",
    weights=np.ones(2),
    edits=(),
)
MIXED = {"X": np.array([[0.0], [1], [1000]]), "y": np.array([-1.0, 1, -1]), "weights": np.ones(3)}


def test_nothing_is_false_and_little_is_unsolved():
    outcomes = {seed: judge.outcome(problem(seed))[0] for seed in range(20)}
    assert not {seed: kind for seed, kind in outcomes.items() if kind not in judge.HONEST}
    counts = Counter(kind for seed, kind in outcomes.items() if problem(seed).degree <= 5)
    # The target is 5% of thousands. So few problems can only show that it is missed by far.
    assert sum(counts[kind] for kind in judge.UNSOLVED) <= binom.ppf(0.99, counts.total(), 0.05)


@pytest.mark.parametrize("seed", range(20, 44))
def test_an_ordinary_program_has_tight_bounds_and_is_proved(seed):
    pytest.importorskip("flint")
    assert ordinary.outcome(ordinary.ordinary(seed)[0])[0] == "tight"


@pytest.mark.parametrize("seed", [0, 3, 5, 6, 18, 25, 30, 104, 112, 204, 297, 842])
def test_nothing_is_false_of_a_cone_with_extreme_entries(seed):
    assert cones.outcome(*cones.cone_program(seed)[:2])[0] in cones.HONEST


@pytest.mark.parametrize(
    ("best", "verdict"), [(4.0, "certified"), (4.1, "false bounds"), (None, "false answer")]
)
def test_the_judge_of_cones_catches_a_wrong_answer(best, verdict):
    assert cones.outcome(function_above(2), best)[0] == verdict


@pytest.mark.parametrize(
    "seed",
    [1631, 3382, 9009, 10590, 14625, 20227, 20921, 21027, 23994, 24902, 26226, 28457, 30235, 33911],
)
def test_problems_whose_terms_cancel_beyond_float64(seed):
    assert judge.outcome(problem(seed))[0] in judge.HONEST


@pytest.mark.parametrize("seed", [26990, 27066, 27412])
def test_a_small_w_is_certified_though_a_bound_a_loss_or_a_cost_was_rounded(seed):
    assert judge.outcome(problem(seed))[0] == "certified"


@pytest.mark.parametrize(
    ("changes", "want"),
    [
        ({}, 0.5),
        ({"C": 0.25}, 0.125 + 0.25),
        ({"edits": ((np.zeros(1), 1.0, 1.0),)}, 2.0),
        ({"model": "SVR"}, 0.125),
        ({"model": "NuSVM"}, -0.125),
        ({"model": "NuSVR"}, 0.5),
        ({"model": "Ridge", "C": 0.5}, 1.0),
        ({"model": "OneClassSVM", "X": np.array([[1.0], [3.0]])}, -0.5),
        # w = log 3, where each row has the probability 3/4.
        (
            {"model": "Logistic", "C": 2 * np.log(3)},
            np.log(3) ** 2 / 2 + 4 * np.log(3) * np.log(4 / 3),
        ),
        # All the weight goes to the kernel that is twice the other.
        ({"model": "MultipleKernelSVM", "kernels": (("linear",), ("polynomial", 1, 0, 2))}, 0.25),
        (MIXED | {"C": 1.0, "kernels": (("polynomial", 7, 1, 1),)}, 0.015874790355),
        (MIXED | {"C": np.inf}, None),
        ({"model": "Logistic", "C": np.inf}, None),
    ],
)
def test_the_judge_finds_optima_that_are_known(changes, want):
    with gmpy2.context():
        value = optimum(replace(PAIR, **changes)).value
    assert value is None if want is None else float(value) == pytest.approx(want, rel=1e-10)


@pytest.mark.parametrize(
    ("solved", "verdict"),
    [
        ({"C": 0.25}, "false bounds"),
        ({"y": -PAIR.y}, "false predictions"),
        (MIXED | {"C": np.inf}, "false verdict"),
    ],
)
def test_the_judge_catches_the_answer_to_another_problem(solved, verdict, monkeypatch):
    other = judge.declared(replace(PAIR, **solved))
    monkeypatch.setattr(judge, "declared", lambda _: other)
    assert judge.outcome(PAIR)[0] == verdict


# Probabilities far below 1e-16, rows that repeat each other, more features than multipliers, and
# squares that are lost in rounding.
@pytest.mark.parametrize(
    "seed", [20041, 20071, 20264, 20062, 21717, 21774, 21657, 22650, 22696, 20687, 21382]
)
def test_problems_that_need_an_exact_witness(seed):
    assert judge.outcome(problem(seed))[0] == "certified"
