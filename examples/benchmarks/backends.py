"""How accurate is a back end's "optimal", as C and the units of the data change?

A linear SVM's primal goes to each installed back end through plain CVXPY, at CVXPY's default
settings, and then to `solve()`. Each w is compared with that of the closed form. A second table
times the direct route on a kernel SVM.
"""

import time
import warnings
from importlib.metadata import version

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.preprocessing import scale

import kernelopt as ko

# Each is a CVXPY back end for quadratic programs, with the package that holds it.
BACK_ENDS = {
    "CLARABEL": "clarabel",
    "OSQP": "osqp",
    "SCS": "scs",
    "PIQP": "piqp",
    "DAQP": "daqp",
    "HIGHS": "highspy",
}
# The only settings changed. Without them, a badly scaled case can run for minutes.
OPTIONS = {"HIGHS": {"time_limit": 3.0}, "SCS": {"time_limit_secs": 3.0}}
# Multiplying X by `unit` and dividing C by its square leaves the classifier as it was.
CASES = [(C, 1.0) for C in (1e-4, 1e-2, 1.0, 1e2, 1e4, 1e6)]
CASES += [(1.0, unit) for unit in (1e-6, 1e-3, 1e3, 1e6)]


def error(w: np.ndarray, exact: np.ndarray) -> str:
    return f"{np.linalg.norm(w - exact) / np.linalg.norm(exact):.0e}"


def in_plain_cvxpy(svm: ko.SVM, solver: str, exact: np.ndarray) -> str:
    """The error in w if the status is "optimal", in bold above 1%; and otherwise the status."""
    # An idle term that mentions w makes it a variable of the problem.
    program = svm.primal.plus(idle=0 * cp.sum(svm.f.w))
    try:
        with warnings.catch_warnings(action="ignore"):
            program.problem.solve(solver, **OPTIONS.get(solver, {}))
    except cp.SolverError:
        return "*error*"
    if program.problem.status != cp.OPTIMAL:
        return f"*{program.problem.status.removeprefix('optimal_').replace('_', ' ')}*"
    cell = error(program.variables["w"].value, exact)
    return f"**{cell}**" if float(cell) > 0.01 else cell


def by_default(svm: ko.SVM, exact: np.ndarray) -> str:
    solution = svm.primal.solve()
    return error(solution.w, exact) + ("" if solution.certificate.ok else ", *warned*")


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def accuracy() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X[:, :10])
    solvers = [name for name in BACK_ENDS if name in cp.installed_solvers()]
    packages = ["cvxpy", *(BACK_ENDS[name] for name in solvers)]
    print(", ".join(f"{package} {version(package)}" for package in packages), end="\n\n")
    row("C", "unit", *solvers, "`solve()`")
    row(*["---"] * (len(solvers) + 3))
    for C, unit in CASES:
        svm = ko.SVM(unit * X, y, C=C / unit**2)
        exact = svm.closed_form().w
        cells = [in_plain_cvxpy(svm, solver, exact) for solver in solvers]
        row(f"{C:g}", f"{unit:g}", *cells, by_default(svm, exact))


def direct_times() -> None:
    row("rows", '`solve("CLARABEL")`', "`solve()`")
    row(*["---"] * 3)
    for n in (250, 500, 1000, 2000):
        svm = ko.SVM(*make_classification(n, 10, random_state=0), kernel=ko.RBF(sigma=3))
        cells = []
        for solver in ("CLARABEL", None):
            start = time.process_time()
            svm.solve(solver)
            cells.append(f"{time.process_time() - start:.2g} s")
        row(f"{n:,}", *cells)


if __name__ == "__main__":
    accuracy()
    print()
    direct_times()
