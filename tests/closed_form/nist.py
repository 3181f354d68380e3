"""NIST's Statistical Reference Datasets for linear least squares."""

import re
from pathlib import Path

import numpy as np

NAMES = ("Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius")
NAMES += tuple(f"Wampler{k}" for k in range(1, 6))


def load(data_dir: Path, name: str) -> tuple[np.ndarray, np.ndarray, str, np.ndarray]:
    """X, y, the intercept ("free" or "none") and the certified [b, *w], or w if there is no b."""
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    estimates = dict(re.findall(r"^\s*B(\d+)\s+(\S+)", "\n".join(lines[:60]), re.MULTILINE))
    table = np.loadtxt(lines[60:])
    X, y = table[:, 1:], table[:, 0]
    if X.shape[1] == 1:
        X = X ** np.array([int(power) for power in estimates if power != "0"])
    certified = np.array([float(value) for value in estimates.values()])
    return X, y, "free" if "0" in estimates else "none", certified


def digits(found: np.ndarray, certified: np.ndarray) -> float:
    """The correct digits of the worst coefficient, up to the 15 that NIST certifies."""
    return float(-np.log10(max(np.abs(found / certified - 1).max(), 1e-15)))
