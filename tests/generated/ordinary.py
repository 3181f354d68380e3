"""Well-scaled programs with edits of every kind. A seed always gives the same one.

    python -m tests.generated.ordinary FIRST_SEED COUNT

prints each program that is not certified with bounds within tol, or on which `prove` disagrees.
"""

import sys
import time
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np

import kernelopt as ko

KERNELS = (
    ko.RBF(1.0),
    ko.RBF(0.6),
    ko.Matern(1.0, 2.5),
    ko.Linear(),
    ko.Polynomial(2),
    ko.RBF(1.5) + ko.Linear(),
)
LOSSES = {
    "hinge": lambda v, y, t: cp.sum(cp.pos(1 - cp.multiply(y, v))),
    "squared hinge": lambda v, y, t: cp.sum(cp.square(cp.pos(1 - cp.multiply(y, v)))),
    "logistic": lambda v, y, t: cp.sum(cp.logistic(-cp.multiply(y, v))),
    "exponential": lambda v, y, t: cp.sum(cp.exp(-cp.multiply(y, v))),
    "squares": lambda v, y, t: cp.sum_squares(t - v),
    "absolute": lambda v, y, t: cp.norm1(t - v),
    "tube": lambda v, y, t: cp.sum(cp.pos(cp.abs(t - v) - 0.1)),
    "huber": lambda v, y, t: cp.sum(cp.huber(t - v, 0.3)),
    "root": lambda v, y, t: 3 * cp.norm(t - v),
    "cubic": lambda v, y, t: cp.sum(cp.abs(t - v) ** 3),
    "Poisson": lambda v, y, t: cp.sum(cp.exp(v)) - np.round(np.exp(t / 2)) @ v,
    "worst": lambda v, y, t: 5 * cp.norm_inf(t - v),
}


def _matrix_inequality(f, Z, r):
    v = f(Z)
    return cp.bmat([[r + v[0] - v[1], v[2] - v[0]], [v[2] - v[0], r + v[1] - v[2]]]) >> 0


# Each holds strictly at a constant function or near one, so that any two are feasible together.
EDITS = {
    "none": lambda f, Z, r: [],
    "cap": lambda f, Z, r: f(Z) <= r,
    "equation": lambda f, Z, r: f(Z[:1]) == r / 10,
    "mean": lambda f, Z, r: cp.sum(f(Z[:2])) == cp.sum(f(Z[2:4])),
    "fair": lambda f, Z, r: cp.abs(cp.sum(f(Z[:2])) - cp.sum(f(Z[2:4]))) <= r / 10,
    "1-norm": lambda f, Z, r: cp.norm1(f(Z)) <= 2 * r,
    "norm": lambda f, Z, r: cp.norm(f(Z)) <= r,
    "square": lambda f, Z, r: cp.square(f(Z)) <= r**2,
    "squares": lambda f, Z, r: cp.sum_squares(f(Z)) <= r,
    "power": lambda f, Z, r: cp.PowCone3D(f(Z[:1]) + 2 * r, f(Z[1:2]) + 2 * r, np.full(1, r), 0.3),
    "p-norm": lambda f, Z, r: cp.pnorm(f(Z), 3) <= r,
    "exp": lambda f, Z, r: cp.sum(cp.exp(f(Z))) <= len(Z) * np.exp(r / 2),
    "log": lambda f, Z, r: cp.sum(cp.log(f(Z) + 1)) >= -r,
    "log-sum-exp": lambda f, Z, r: cp.log_sum_exp(f(Z)) <= np.log(len(Z)) + r / 2,
    "matrix": _matrix_inequality,
    "budget": lambda f, Z, r: f.norm_squared <= r,
    "slopes": lambda f, Z, r: f.derivative(Z, 0) >= -r / 10,
    "rising": lambda f, Z, r: f.derivative(_box(Z), 0) >= 0,
    "floor": lambda f, Z, r: f(_box(Z)) >= -r,
}
BOXES = ("rising", "floor")
# A program that takes longer counts as not certified.
SECONDS = 20


def _box(Z):
    return ko.Box(np.r_[-1.5, Z[0, 1:]], np.r_[1.5, Z[0, 1:]])


def ordinary(seed):
    """The program, and a few words on it."""
    rng = np.random.default_rng(seed)
    n, width = int(rng.choice([12, 30, 60, 130], p=[0.3, 0.4, 0.2, 0.1])), int(rng.integers(1, 4))
    X, Z = rng.normal(size=(n, width)), rng.normal(size=(int(rng.integers(4, 8)), width))
    t = np.sin(2 * X[:, 0]) + X[:, -1] / 2 + 0.3 * rng.normal(size=n)
    y = np.where(t + 0.3 * rng.normal(size=n) > np.median(t), 1.0, -1.0)
    y[:2] = 1, -1
    kernel, loss = KERNELS[rng.integers(len(KERNELS))], str(rng.choice(list(LOSSES)))
    intercept = str(rng.choice(["free", "free", "penalized"]))
    f = ko.Function(kernel, intercept=intercept)
    cost = 10 ** rng.uniform(-1, 1.5)
    program = ko.Program.minimize(
        regularizer=f.norm_squared / 2, loss=cost * LOSSES[loss](f(X), y, t)
    )
    edits = [str(edit) for edit in rng.choice(list(EDITS), rng.integers(1, 3), replace=False)]
    for k, edit in enumerate(edits):
        program = program.subject_to(**{f"edit{k}": EDITS[edit](f, Z, rng.uniform(0.3, 1))})
    if kernel.explicit and rng.random() < 0.5:
        program, edits = program.plus(lasso=cp.norm1(f.w)), [*edits, "lasso"]
    side = (
        "primal" if set(edits) & set(BOXES) else rng.choice(["primal", "primal", "dual", "derived"])
    )
    if side != "primal":
        program = program.dualize() if side == "dual" else program.derive().dual
    return program, f"{seed} {loss} {side} {kernel!r} {intercept} {X.shape} {edits}"


def outcome(program):
    """The verdict, which is "tight" if the bounds close and `prove` agrees; and particulars."""
    with warnings.catch_warnings(action="ignore", category=ko.CertificateWarning):
        solution = program.solve(time_limit=SECONDS)
    found = solution.certificate
    lower, upper = found.bounds
    failing = {
        k: f"{e:.0e}" for k, e in {"gap": found.gap, **found.residuals}.items() if e > found.tol
    }
    if not found.ok:
        return "warned", f"{solution.solver} {failing}"
    if not upper - lower <= found.tol * abs(solution.objective):
        return "loose", f"{found.bounds} {dict(found.moved)}"
    try:
        proved = program.prove(solution)
    except ValueError as error:
        return ("tight" if "Box" in str(error) else "not proved"), str(error)
    overlap = max(lower, proved.bounds[0]) <= min(upper, proved.bounds[1])
    return "tight" if proved.ok and overlap else "disproved", f"{found.bounds} {proved.bounds}"


def main(first, count):
    counts = Counter()
    for seed in range(first, first + count):
        program, words = ordinary(seed)
        start = time.process_time()
        try:
            verdict, particulars = outcome(program)
        except Exception as error:
            verdict, particulars = "crashed", repr(error)
        counts[verdict] += 1
        if verdict != "tight":
            print(
                f"{verdict}: {words}: {particulars[:200]} {time.process_time() - start:.1f} s",
                flush=True,
            )
    print(dict(counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
