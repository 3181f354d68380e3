"""The data of the benchmarks: from KERNELOPT_DATA if it is set, and otherwise generated."""

import csv
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.preprocessing import scale

FOLDER = os.environ.get("KERNELOPT_DATA")
SOURCE = "public data" if FOLDER else "generated data of the same shapes"
SUITE_SHAPES = {
    "svmguide1": (3089, 4),
    "spambase": (4601, 57),
    "banana": (5300, 2),
    "phoneme": (5404, 5),
    "phishing": (11055, 68),
    "htru2": (17898, 8),
    "magic": (19020, 10),
    "a9a": (32561, 123),
}


class Task(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    C: float
    gamma: float


def generated(n: int, d: int, classes: int = 2) -> Task:
    X, y = make_classification(
        n, d, n_informative=min(d, 10), n_redundant=0, n_classes=classes, random_state=0
    )
    return Task(scale(X), 2.0 * y - 1, 1.0, 1 / d)


def suite(name: str) -> Task:
    if FOLDER is None:
        return generated(*SUITE_SHAPES[name])
    with open(Path(FOLDER, "suite", "suite.csv")) as file:
        setting = next(row for row in csv.DictReader(file) if row["name"] == name)
    X, y = load_svmlight_file(Path(FOLDER, "suite", f"{name}.gz"))
    X = scale(X.toarray()) if setting["standardize"] == "yes" else X.toarray()
    return Task(X, y, float(setting["C"]), float(setting["gamma"]))


def abalone() -> tuple[np.ndarray, np.ndarray]:
    if FOLDER is None:
        X, y = make_friedman1(4177, 10, noise=2, random_state=0)
    else:
        table = np.loadtxt(Path(FOLDER, "regression", "abalone.csv"), str, delimiter=",")
        sex = table[:, :1] == np.unique(table[:, 0])
        X, y = np.hstack([sex, table[:, 1:-1].astype(float)]), table[:, -1].astype(float)
    return scale(X), scale(y)


def pendigits() -> tuple[np.ndarray, np.ndarray]:
    if FOLDER is None:
        return generated(10992, 16, classes=10)[:2]
    X, y = load_svmlight_file(Path(FOLDER, "libsvm", "pendigits.gz"))
    return scale(X.toarray()), y
