"""A quadratic program over a box, and the exact reductions that shrink one.

    minimize    p·a + ½ Σ dᵢaᵢ² + Σ parts ½ weight ‖Σ (M a + m)ᵢ φᵢ‖²
    subject to  G a + h = 0,  low ≤ a ≤ high

With multipliers y, the reduced costs are the gradient minus Gᵀy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.modeling.form import selection
from kernelopt.modeling.losses import diagonal
from kernelopt.modeling.span import Span


class Part(NamedTuple):
    span: Span
    weight: float
    M: sp.csr_array
    m: np.ndarray


@dataclass(frozen=True, eq=False)
class Box:
    p: np.ndarray
    d: np.ndarray
    low: np.ndarray
    high: np.ndarray
    G: sp.csr_array
    h: np.ndarray
    parts: tuple[Part, ...]

    def gradient(self, a: np.ndarray, values: list[np.ndarray]) -> np.ndarray:
        """`values` are each part's weight × K (M a + m)."""
        return (
            self.p
            + self.d * a
            + sum(part.M.T @ v for part, v in zip(self.parts, values, strict=True))
        )

    @property
    def kernel_mass(self) -> np.ndarray:
        """How much of the expansions each variable moves."""
        return sum(np.bincount(q.M.indices, np.abs(q.M.data), self.p.size) for q in self.parts)  # type: ignore[return-value]

    def substituted(
        self, T: sp.csr_array, t: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> "Box":
        """The program in a', where a = T a' + t and T has at most one entry a row."""
        return Box(
            T.T @ (self.p + self.d * t),
            np.bincount(T.indices, T.data**2 * np.repeat(self.d, np.diff(T.indptr)), low.size),
            low,
            high,
            self.G @ T,
            self.h + self.G @ t,
            tuple(q._replace(M=q.M @ T, m=q.m + q.M @ t) for q in self.parts),
        )


class Answer(NamedTuple):
    a: np.ndarray
    y: np.ndarray
    reduced: np.ndarray


# Takes the smaller program's answer, and the parts' values, to the larger program's answer.
Restore = Callable[[Answer, list[np.ndarray]], Answer]
Reduction = tuple[Box, Restore] | None


def without_pairs(box: Box) -> Reduction:
    """Solve each equation in two variables, such as α + β = C, for one of them."""
    G, n = box.G, box.p.size
    rows = np.flatnonzero(np.diff(G.indptr) == 2)
    entries = G.indptr[rows][:, None] + np.arange(2)
    first_row = np.full(n, box.h.size)
    np.minimum.at(first_row, G.indices[entries], rows[:, None])
    is_alone = np.all(first_row[G.indices[entries]] == rows[:, None], axis=1)
    rows, entries = rows[is_alone], entries[is_alone]
    if not rows.size:
        return None
    mass = box.kernel_mass[G.indices[entries]]
    entries = np.where((mass[:, 0] < mass[:, 1])[:, None], entries[:, ::-1], entries)
    (kept, gone), (of_kept, of_gone) = G.indices[entries].T, G.data[entries].T
    slope, offset = -of_kept / of_gone, -box.h[rows] / of_gone

    ends = np.sort([(box.low[gone] - offset) / slope, (box.high[gone] - offset) / slope], axis=0)
    low, high = box.low.copy(), box.high.copy()
    inherits_low, inherits_high = ends[0] > low[kept], ends[1] < high[kept]
    low[kept], high[kept] = np.maximum(low[kept], ends[0]), np.minimum(high[kept], ends[1])
    stays, other_rows = np.ones(n, dtype=bool), np.ones(box.h.size, dtype=bool)
    stays[gone], other_rows[rows] = False, False
    position, factors, t = np.cumsum(stays) - 1, np.ones(n), np.zeros(n)
    position[gone], factors[gone], t[gone] = position[kept], slope, offset
    T = sp.csr_array((factors, position, np.arange(n + 1)), shape=(n, n - gone.size))
    rest = replace(box, G=G[other_rows], h=box.h[other_rows])

    def restore(answer: Answer, values: list[np.ndarray]) -> Answer:
        a = np.clip(T @ answer.a + t, box.low, box.high)
        reduced, y = np.zeros(n), np.zeros(box.h.size)
        reduced[stays], y[other_rows] = answer.reduced, answer.y
        # A reduced cost belongs to the variable whose bound it presses on.
        is_inherited = np.where(reduced[kept] > 0, inherits_low, inherits_high)
        reduced[gone] = np.where(is_inherited, reduced[kept] / slope, 0)
        reduced[kept[is_inherited]] = 0
        unexplained = box.gradient(a, values) - rest.G.T @ answer.y - reduced
        y[rows] = unexplained[gone] / of_gone
        return Answer(a, y, reduced)

    return rest.substituted(T, t, low[stays], high[stays]), restore


def without_twins(box: Box) -> Reduction:
    """Merge the variables of repeated rows, which would make every system singular."""
    if all(part.span.distinct[0].shape[0] == part.span.size for part in box.parts):
        return None
    # Twins agree on a random projection of their columns; others all but never do.
    noise = np.random.default_rng(0).standard_normal
    prints = [part.M.T @ noise(part.span.size)[part.span.distinct[1]] for part in box.parts]
    key = sum(prints) + box.G.T @ noise(box.h.size) + 1j * box.p
    is_plain = (box.low == 0) & (box.high > 0) & (box.d == 0) & (box.kernel_mass > 0)
    key = np.where(is_plain, key, np.nan)
    _, first, group = np.unique(key, return_index=True, return_inverse=True, equal_nan=False)
    if first.size == key.size:
        return None
    high = np.bincount(group, box.high)
    is_open = np.isinf(high)[group]
    stake = np.where(is_plain, np.where(is_open, np.isinf(box.high), box.high), 1.0)
    share = stake / np.bincount(group, stake)[group]
    T = sp.csr_array(selection(first, key.size).T)

    def restore(answer: Answer, values: list[np.ndarray]) -> Answer:
        a = np.where((answer.a >= high)[group], box.high, share * answer.a[group])
        return Answer(a, answer.y, answer.reduced[group])

    return box.substituted(T, np.zeros(key.size), box.low[first], high), restore


def in_common_units(box: Box) -> Reduction:
    """Rescale so that each reduced cost is in the units of the function's values."""
    mass = box.kernel_mass
    unit = 2.0 ** -np.round(np.log2(np.where(mass > 0, mass, 1)))
    if np.all(unit == 1):
        return None
    smaller = box.substituted(diagonal(unit), np.zeros(unit.size), box.low / unit, box.high / unit)
    return smaller, lambda answer, _: Answer(unit * answer.a, answer.y, answer.reduced / unit)
