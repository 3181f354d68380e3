"""Does kernelopt reproduce the numbers that others have published?

Set KERNELOPT_DATA to a folder that holds these public files; none is part of kernelopt.

libsvm/heart_scale             Statlog; scaled by Chang and Lin
libsvm/svmguide1, svmguide1.t  Hsu, Chang and Lin; data from Conrad
libsvm/svmguide3, svmguide3.t  Hsu, Chang and Lin
regression/prostate.csv        Stamey et al.
esl/mixture_train.csv          Hastie, Tibshirani and Friedman

The values come from LIBSVM's FAQ, from public reruns of the LIBSVM guide, and from The Elements of
Statistical Learning (ESL), 2nd edition. LIBSVM stops at a tolerance of 1e-3, so its optima are
compared to 1e-6 relative, its intercept to 2e-3 and its test counts to one row.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file, load_svmlight_files
from sklearn.preprocessing import MinMaxScaler

import kernelopt as ko


class Value(NamedTuple):
    name: str
    published: float
    ours: float
    tolerance: float

    @property
    def matches(self) -> bool:
        return abs(self.ours - self.published) <= self.tolerance


def heart(folder: Path) -> list[Value]:
    X, y = load_svmlight_file(folder / "libsvm/heart_scale")
    solution = ko.SVM(X, y, kernel=ko.RBF(gamma=1 / 13), C=1).solve()
    return [
        Value("optimum", 100.877286, solution.objective, 1e-6 * 100.877286),
        Value("b", -0.424632, float(solution.b), 2e-3),
        Value("support vectors", 132, solution.support.size, 0),
        Value("of which at C", 107, np.sum(solution["alpha"] > 1 - 1e-9), 0),
    ]


def guide(
    file: Path, *, scaled: bool, C: float, gamma: float, right: int, optimum: float | None = None
) -> list[Value]:
    X, y, X_test, y_test = load_svmlight_files([file, file.with_suffix(".t")])
    X, X_test = X.toarray(), X_test.toarray()
    if scaled:
        scaler = MinMaxScaler((-1, 1)).fit(X)
        X, X_test = scaler.transform(X), scaler.transform(X_test)
    solution = ko.SVM(X, y, kernel=ko.RBF(gamma=gamma), C=C).solve()
    count = Value(f"right, of {y_test.size}", right, np.sum(solution.predict(X_test) == y_test), 1)
    if optimum is None:
        return [count]
    return [Value("optimum", optimum, solution.objective, 1e-6 * optimum), count]


def prostate(folder: Path) -> list[Value]:
    table = np.genfromtxt(folder / "regression/prostate.csv", delimiter=",", names=True)
    features = ["lcavol", "lweight", "age", "lbph", "svi", "lcp", "gleason", "pgg45"]
    X, y = np.column_stack([table[name] for name in features]), table["lpsa"]
    X, train = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1), table["train"] == 1
    solution = ko.Ridge(X[train], y[train], penalty=0).solve()
    error = np.mean((solution.predict(X[~train]) - y[~train]) ** 2)
    published = [2.465, 0.680, 0.263, -0.141, 0.210, 0.305, -0.288, -0.021, 0.267, 0.521]
    names, ours = ["intercept", *features, "test error"], [float(solution.b), *solution.w, error]
    return [Value(*row, tolerance=5e-4) for row in zip(names, published, ours, strict=True)]


def mixture(folder: Path) -> list[Value]:
    table = np.loadtxt(folder / "esl/mixture_train.csv", delimiter=",", skiprows=1)
    solution = ko.SVM(table[:, :2], table[:, 2], C=10_000).solve()
    return [Value("support points, %", 62, 100 * solution.support.size / len(table), 0.5)]


if not os.environ.get("KERNELOPT_DATA"):
    sys.exit(f"KERNELOPT_DATA is not set.\n\n{__doc__}")

folder = Path(os.environ["KERNELOPT_DATA"])
guide1, guide3 = folder / "libsvm/svmguide1", folder / "libsvm/svmguide3"
results = {
    "heart_scale, C = 1, gamma = 1/13": heart(folder),
    "svmguide1, C = 1, gamma = 1/4": guide(
        guide1, scaled=False, C=1, gamma=1 / 4, right=2677, optimum=1061.528918
    ),
    "svmguide1 scaled, C = 1, gamma = 1/4": guide(
        guide1, scaled=True, C=1, gamma=1 / 4, right=3846, optimum=507.307046
    ),
    "svmguide1 scaled, C = 2, gamma = 2": guide(guide1, scaled=True, C=2, gamma=2, right=3875),
    "svmguide3 scaled, C = 128, gamma = 1/8": guide(
        guide3, scaled=True, C=128, gamma=1 / 8, right=36
    ),
    "prostate, least squares (ESL, Table 3.3)": prostate(folder),
    "mixture, linear, C = 10,000 (ESL, Figure 12.2)": mixture(folder),
}

print(f"{'published':>36}{'ours':>14}{'tolerance':>12}")
for title, values in results.items():
    print(title)
    for value in values:
        print(
            f"  {value.name:<20}{value.published:14.10g}{round(value.ours, 6):14.10g}"
            f"{value.tolerance:12.1g}  {'ok' if value.matches else 'DIFFERS'}"
        )
