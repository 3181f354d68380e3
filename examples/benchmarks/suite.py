"""How does the RBF SVM compare with LIBSVM, in time and in the gap reached?

With --neighbours, C and gamma are also halved and doubled, one at a time.
"""

import argparse
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.svm import SVC
from timing import heading, race, row
from workloads import SUITE_SHAPES, Task, suite

import kernelopt as ko

PEERS = {"LIBSVM": SVC}
if find_spec("sklearnex"):
    PEERS["Intel"] = import_module("sklearnex.svm").SVC


def gap_of(peer: Any, task: Task) -> float:
    """The relative duality gap of a fitted SVC, in float64."""
    coef, kernel = peer.dual_coef_[0], ko.RBF(gamma=task.gamma)
    chunks = np.array_split(task.X, len(task.X) // 1000 + 1)
    values = np.concatenate([kernel(chunk, task.X[peer.support_]) @ coef for chunk in chunks])
    half_norm = coef @ values[peer.support_] / 2
    primal = half_norm + task.C * np.maximum(0, 1 - task.y * (values + peer.intercept_)).sum()
    return float(abs(primal - (np.abs(coef).sum() - half_norm)) / primal)


def measure(name: str, task: Task) -> list[float]:
    X, y, C, gamma = task
    (ours, solution), *peers = race(
        lambda: ko.SVM(X, y, kernel=ko.RBF(gamma=gamma), C=C).solve(),
        *(lambda P=P: P(C=C, gamma=gamma, cache_size=2000).fit(X, y) for P in PEERS.values()),
    )
    cells = [name, f"{ours:.3f}", f"{solution.certificate.gap:.0e}"]
    for seconds, peer in peers:
        cells += [f"{seconds:.3f}", f"{gap_of(peer, task):.0e}", f"{ours / seconds:.2f}"]
    row(*cells)
    return [ours / seconds for seconds, _ in peers]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--neighbours", action="store_true")
    factors = [(1, 1), (0.5, 1), (2, 1), (1, 0.5), (1, 2)]
    for of_C, of_gamma in factors if parser.parse_args().neighbours else factors[:1]:
        print(f"\nC × {of_C}, gamma × {of_gamma}")
        heading("set", "ours (s)", "gap", *(c for p in PEERS for c in (f"{p} (s)", "gap", "ratio")))
        ratios = []
        for name in SUITE_SHAPES:
            task = suite(name)
            ratios.append(
                measure(name, task._replace(C=of_C * task.C, gamma=of_gamma * task.gamma))
            )
        for peer, column in zip(PEERS, np.transpose(ratios), strict=True):
            mean = np.exp(np.log(column).mean())
            print(f"against {peer}: geometric mean {mean:.2f}, worst {column.max():.2f}")
