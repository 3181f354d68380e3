"""Solve generated problems, and judge what kernelopt says of them.

    python -m tests.generated.judge FIRST_SEED COUNT

prints each problem that is not certified and right, and then the counts.
"""

import sys
import warnings
from collections import Counter

import cvxpy as cp
import gmpy2
import numpy as np

import kernelopt as ko
from tests.generated.optimum import log_loss, long, optimum
from tests.generated.problems import REGRESSIONS, problem

# How near the truth a certified answer must be. The certificate's tolerance is 1e-8.
RIGHT = 1e-6
# A verdict of "too long to hold" needs ‖w‖·‖φ‖ to be at least this many times the targets.
TOO_LONG = 1e5
UNSOLVED = ("warned", "no answer")
HONEST = ("certified", "proved", "overflow", *UNSOLVED)


def kernel_of(kernel):
    kind, *parts = kernel
    if kind in ("sum", "product"):
        left, right = map(kernel_of, parts)
        return left + right if kind == "sum" else left * right
    return {"linear": ko.Linear, "rbf": ko.RBF, "polynomial": ko.Polynomial}[kind](*parts)


def declared(p):
    """The model, and the program that is to be solved."""
    settings = {
        "SVR": {"C": p.C, "epsilon": p.epsilon},
        "NuSVR": {"C": p.C, "nu": p.nu},
        "NuSVM": {"nu": p.nu},
        "OneClassSVM": {"nu": p.nu},
        "Ridge": {"penalty": 1 / p.C},
    }.get(p.model, {"C": p.C})
    kernels = [kernel_of(kernel) for kernel in p.kernels]
    settings |= {"kernel": kernels[0]} if len(kernels) == 1 else {"kernels": kernels}
    if p.model == "OneClassSVM":
        model = ko.OneClassSVM(p.X, sample_weight=p.weights, **settings)
    else:
        kind = getattr(ko, p.model)
        model = kind(p.X, p.y, intercept=p.intercept, sample_weight=p.weights, **settings)
    program = model.dual if p.side == "dual" else model.primal
    for i, (z, sign, level) in enumerate(p.edits):
        program = program.subject_to(**{f"edit{i}": sign * model.f(z[None]) >= sign * level})
    return model, program.dualize() if p.side == "derived" else program


def outcome(p):
    """One of `HONEST`, or else what is wrong; and the particulars."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", ko.CertificateWarning)
            model, program = declared(p)
            solution = program.solve()
    except cp.SolverError as error:
        return "no answer", str(error)
    except (ko.Infeasible, ko.Unbounded) as error:
        return _judge_verdict(p, error)
    except ValueError as error:
        if "overflow" not in str(error):
            raise
        return "overflow", str(error)
    with gmpy2.context():
        best, certificate = optimum(p), solution.certificate
        if best.value is None:
            return ("false answer" if certificate.ok else "warned"), "there is no optimum"
        lower, upper = certificate.bounds
        margin = best.zero + 1e-18 * abs(best.value)
        particulars = f"{solution.objective:.9g} for {float(best.value):.9g}"
        if not lower - margin <= best.value <= upper + margin:
            return "false bounds", f"{lower!r}, {upper!r} for {float(best.value)!r}"
        fault = _fault(p, model, solution, best)
        is_plain = certificate.ok and not (certificate.moved or "floor" in certificate.residuals)
        if is_plain and upper - lower > 2 * certificate.tol * abs(best.value) + margin:
            fault = fault or "loose bounds"
    if certificate.ok:
        return fault or "certified", particulars
    worst = max([("gap", certificate.gap), *certificate.residuals.items()], key=lambda e: e[1])
    return "warned", f"{fault or 'right'}, {worst[0]} {worst[1]:.0e}, {particulars}"


def _judge_verdict(p, error):
    with gmpy2.context():
        best = optimum(p)
        claimed = getattr(error, "least_norm", np.inf)
        particulars = f"{type(error).__name__}, {claimed:.3g} for {float(best.least_norm):.3g}"
        if claimed == np.inf:
            is_true = best.value is None
        else:
            is_long = best.least_norm * best.length >= TOO_LONG * _spread(p)
            is_true = claimed <= best.least_norm and is_long
    is_primal = p.side == "primal" or isinstance(error, ko.NotSeparable) or p.model == "Logistic"
    is_named = isinstance(error, ko.Infeasible) == (is_primal and p.model != "Logistic")
    return "proved" if is_true and is_named else "false verdict", particulars


def _spread(p):
    if p.model not in REGRESSIONS:
        return 1.0
    return np.ptp([*p.y, *(level for _, _, level in p.edits)]) or abs(p.y[0])


@np.errstate(all="ignore")
def _fault(p, model, solution, best):
    """What is wrong with the objective, or with the predictions as they are returned."""
    points = np.vstack([p.X, *(z for z, _, _ in p.edits)])
    f, spread = long(solution.decision_function(points)), _spread(p)
    if p.model in ("NuSVM", "OneClassSVM"):
        # Nothing but the kernel sets the size of these functions.
        spread = max(abs(best.values).max(), abs(best.value))
        if abs(best.value) <= best.zero:
            spread = RIGHT * best.length**2
    allowed = RIGHT * abs(best.value)
    if abs(best.value) <= best.zero:
        # An optimum of zero has no size, so the data give one.
        cost = {"SVR": p.C, "NuSVR": p.C, "Ridge": RIGHT * spread}.get(p.model, 1)
        allowed = max(RIGHT * spread * cost, best.zero)
    if abs(solution.objective - best.value) > allowed:
        return "false objective"
    nudge = RIGHT * spread
    if any(sign * (f[i] - level) < -nudge for i, (_, sign, level) in enumerate(p.edits, len(p.X))):
        return "false predictions"
    square = 0
    if p.model != "MultipleKernelSVM":
        square = gmpy2.mpfr(solution[model.f].norm_squared)
        square += (long(np.ravel(solution.b)) ** 2).sum() if p.intercept == "penalized" else 0
    offset = solution.b - nudge if p.model == "OneClassSVM" else 0
    weight = {"Ridge": 1 / p.C, "Logistic": 0.5 * (np.isfinite(p.C))}.get(p.model, 0.5)
    if weight * square + offset + _loss(p, f[: len(p.X)], nudge) > best.value + allowed:
        return "false predictions"
    if weight:
        # The objective rises by at least weight·‖w - w*‖², which bounds each f(xᵢ) - f(x₀).
        error = abs((f - f[0]) - (best.values - best.values[0])).reshape(len(f), -1).max(axis=1)
        if np.any(error > nudge + best.distances * gmpy2.sqrt(allowed / weight)):
            return "false predictions"
    return None


def _loss(p, f, nudge):
    """The objective less its regularizer, if each prediction may move this much in its favour."""
    y, s, C = long(p.y), long(p.weights), gmpy2.mpfr(p.C)

    def hinge(excess):
        return s @ np.maximum(excess - nudge, 0)

    if p.model == "Ridge":
        return s @ np.maximum(abs(y - f) - nudge, 0) ** 2
    if p.model == "SVR":
        return C * hinge(abs(y - f) - p.epsilon)
    if p.model == "NuSVR":
        widths = [max(width - nudge, 0) for width in (0, *abs(y - f))]
        return min(C * (p.nu * s.sum() * width + hinge(abs(y - f) - width)) for width in widths)
    if p.model == "NuSVM":
        return min(hinge(rho - y * f) / s.sum() - p.nu * rho for rho in y * f + nudge)
    if p.model == "OneClassSVM":
        return hinge(-f) / (p.nu * s.sum())
    if "Logistic" in p.model:
        f = np.c_[0 * f, f] if p.model == "Logistic" else f
        own = np.eye(f.shape[1])[log_loss(p, f)[2]]
        return (C if np.isfinite(p.C) else 1) * (s @ log_loss(p, f + nudge * own)[0])
    return C * hinge(1 - y * f) if hinge(1 - y * f) else 0


def describe(p):
    edits = f", {len(p.edits)} edits" if p.edits else ""
    return f"{p.seed} {p.model} {p.side} {p.intercept} {p.X.shape} C={p.C:.0e}{edits} {p.kernels}"


def main(first, count):
    counts = {True: Counter(), False: Counter()}
    for p in map(problem, range(first, first + count)):
        try:
            verdict, particulars = outcome(p)
        except Exception as error:
            verdict, particulars = "crashed", repr(error)
        counts[p.degree <= 5][verdict] += 1
        if verdict not in ("certified", "proved"):
            print(f"{verdict}: {describe(p)}: {particulars[:100]}", flush=True)
    print("up to degree 5:", dict(counts[True]))
    print("above degree 5:", dict(counts[False]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
