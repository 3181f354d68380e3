"""How much memory does a large RBF SVM take? Each runs in a process of its own. Unix only."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from timing import heading, row
from workloads import generated, suite

import kernelopt as ko


def peak(name: str) -> tuple[float, float]:
    """Seconds, and the whole process's peak in gigabytes."""
    X, y, C, gamma = suite(name) if name == "a9a" else generated(100_000, 10)
    start = time.perf_counter()
    ko.SVM(X, y, kernel=ko.RBF(gamma=gamma), C=C).solve()
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - start, unit * resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss / 1e9


if __name__ == "__main__":
    heading("set", "seconds", "peak (GB)", "target (GB)")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name, target in (("a9a", 1), ("100,000 generated rows", 4)):
            seconds, gigabytes = pool.submit(peak, name).result()
            row(name, f"{seconds:.1f}", f"{gigabytes:.2f}", str(target))
