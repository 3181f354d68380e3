"""Timing and reporting, shared by the benchmarks."""

import os
import platform
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from workloads import SOURCE

import kernelopt as ko

# An uncertified answer must stop a benchmark, not flatter it.
warnings.simplefilter("error", ko.CertificateWarning)


def race(*contenders: Callable[[], Any]) -> list[tuple[float, Any]]:
    """Each one's best time and its result. They take turns, five times or for six seconds."""
    best: list[tuple[float, Any]] = [(float("inf"), None)] * len(contenders)
    began = time.perf_counter()
    for _ in range(5):
        for index, contender in enumerate(contenders):
            start = time.perf_counter()
            result = contender()
            best[index] = min(best[index][0], time.perf_counter() - start), result
        if time.perf_counter() - began > 6:
            break
    return best


def heading(*columns: str) -> None:
    packages = ", ".join(f"{p} {version(p)}" for p in ("numpy", "cvxpy", "scikit-learn"))
    print(f"{platform.machine()}, {os.cpu_count()} cores, {packages}; {SOURCE}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
