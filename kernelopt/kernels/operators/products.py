"""K·v from tiles, with K never held whole.

Each task has a sum of its own, and the layout of the tasks depends on the shape alone, so the
threads cannot change the rounding. A result has the precision of its sums.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelopt.arrays import LONG_SHARE
from kernelopt.kernels.tiles import LONGEST, SIDE, Tiles, cut, pick, run, spans

FEWEST_MIRRORED = 3 * SIDE  # with fewer rows, the tiles on the diagonal leave little to save
_BAND = 8  # strips in one round, whose tasks are then short enough for a prompt Ctrl-C
_TASKS = 16  # in one round, to keep every core busy
_RUN = 24  # terms that a careful sum adds one by one: few, but enough for BLAS
# Up to this many terms, a careful sum can afford long double throughout, if that is any longer.
SHORT_SUM = SIDE if LONG_SHARE < 1 else 0


class Summation(NamedTuple):
    """The last `absolute` columns meet |K|.

    A `careful` sum adds short runs, then a tile's runs in pairs, then the tiles in long double.
    Equal terms, whose errors do not cancel, lose little that way however many they are. If it
    `is_long`, all of it is in long double.
    """

    absolute: int
    careful: bool
    is_long: bool

    @property
    def dtype(self) -> type:
        return np.longdouble if self.careful else np.float64

    def product(self, tile: np.ndarray, weights: np.ndarray) -> np.ndarray:
        weights, absolute = weights.astype(tile.dtype, copy=False), self.absolute
        dot: Callable = np.dot
        if self.careful:
            dot = _in_long_double if self.is_long else _in_runs
        if weights.shape[1:] == (2,) and not self.careful:
            # BLAS copies the tile for a matrix product, which costs more than reading it twice.
            first = np.dot(np.abs(tile) if absolute > 1 else tile, weights[:, 0])
            return np.array([first, np.dot(np.abs(tile) if absolute else tile, weights[:, 1])]).T
        if not absolute:
            return dot(tile, weights)
        signed, sizes = weights[:, :-absolute], weights[:, -absolute:]
        return np.hstack([dot(tile, signed), np.dot(np.abs(tile), sizes)])


def careful_error(terms: int) -> float:
    """The most that a careful sum loses before its last rounding, in eps of its terms' sizes."""
    if terms <= SHORT_SUM:
        return (min(terms, LONGEST) + 2 * terms / SIDE) * LONG_SHARE / 2
    pairs = math.ceil(math.log2(max(min(terms, LONGEST) / _RUN, 1)))
    tiles = 2 * terms / SIDE * LONG_SHARE
    return (min(terms, _RUN) + pairs + (terms > _RUN) + tiles) / 2


def multiply(
    tiles: Tiles, rows: np.ndarray | None, height: int, coef: np.ndarray, summation: Summation
) -> np.ndarray:
    """K[rows] @ coef, where K[rows] has `height` rows."""
    strips, panels = cut(height, len(coef))
    if len(strips) == len(panels) == 1:
        tile = tiles.evaluate(pick(tiles.rows, rows), tiles.columns)
        return summation.product(tile, coef).astype(summation.dtype, copy=False)
    # Short tasks keep every core busy and Ctrl-C prompt.
    groups = spans(len(panels), min(64, math.ceil(len(panels) * len(strips) / 8)))
    sums: np.ndarray = np.zeros((len(groups), height, *coef.shape[1:]), summation.dtype)
    operands = [(pick(tiles.columns, j), coef[j]) for j in panels]

    def add(task: tuple[slice, int]) -> None:
        i, group = task
        a = pick(tiles.rows, i if rows is None else rows[i])
        total = sums[group, i]
        for b, weights in operands[groups[group]]:
            total += summation.product(tiles.evaluate(a, b), weights)

    run(add, [(i, g) for i in strips for g in range(len(groups))], tiles, height * len(coef))
    return sums[0] if len(groups) == 1 else sums.sum(axis=0)


def multiply_symmetric(tiles: Tiles, coef: np.ndarray, summation: Summation) -> np.ndarray:
    """K @ coef for a symmetric K. A tile above the diagonal serves for its mirror image too."""
    strips = spans(len(coef), SIDE)
    panels = [pick(tiles.columns, j) for j in strips]
    total: np.ndarray = np.zeros(coef.shape, summation.dtype)

    def add(task: tuple[range, list, range, np.ndarray]) -> None:
        band, operands, columns, sums = task
        for j in columns:  # no other task of this round has these
            for i, a in zip(band[: j + 1 - band.start], operands, strict=False):
                tile, rows = tiles.evaluate(a, panels[j]), strips[i]
                sums[i - band.start, : len(tile)] += summation.product(tile, coef[strips[j]])
                if i < j:
                    total[strips[j]] += summation.product(tile.T, coef[rows])

    for first in range(0, len(strips), _BAND):
        band = range(first, min(first + _BAND, len(strips)))
        operands = [pick(tiles.rows, strips[i]) for i in band]
        count = min(_TASKS, len(strips) - first)
        sums: np.ndarray = np.zeros((count, len(band), SIDE, *coef.shape[1:]), summation.dtype)
        columns = (range(first + task, len(strips), count) for task in range(count))
        tasks = [(band, operands, *task) for task in zip(columns, sums, strict=True)]
        run(add, tasks[::-1], tiles, len(band) * (len(strips) - first) * SIDE**2 // 2)
        for i, part in zip(band, sums.sum(axis=0), strict=True):
            total[strips[i]] += part[: strips[i].stop - strips[i].start]
    return total


def multiply_both_ways(
    tiles: Tiles, coef: np.ndarray, transposed: np.ndarray, summation: Summation
) -> tuple[np.ndarray, np.ndarray]:
    """K @ coef and Kᵀ @ transposed, on one thread."""
    down: np.ndarray = np.zeros(transposed.shape, summation.dtype)
    across: np.ndarray = np.zeros(coef.shape, summation.dtype)
    panels = [(j, pick(tiles.columns, j)) for j in spans(len(coef), SIDE)]
    for i in spans(len(transposed), SIDE):
        a = pick(tiles.rows, i)
        for j, b in panels:
            tile = tiles.evaluate(a, b)
            down[i] += summation.product(tile, coef[j])
            across[j] += summation.product(tile.T, transposed[i])
    return down, across


def _in_long_double(tile: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.dot(tile.astype(np.longdouble, copy=False), weights.astype(np.longdouble))


def _in_runs(tile: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """tile @ weights, by runs."""
    columns, end = weights.reshape(len(weights), -1), len(weights) // _RUN * _RUN
    runs = tile[:, :end].reshape(len(tile), -1, _RUN).transpose(1, 0, 2)
    total = tile[:, end:] @ columns[end:]
    for part in spans(columns.shape[1], _RUN):  # so that the runs' sums are no larger than the tile
        own = columns[:end, part].reshape(-1, _RUN, part.stop - part.start)
        sums = runs @ own
        while (half := len(sums) // 2) > 0:
            sums[:half] += sums[-half:]
            sums = sums[:-half]
        total[:, part] += sums.sum(axis=0)
    return total.reshape(len(tile), *weights.shape[1:])
