"""Sparse equations, each solved for one variable: β in α + β = C."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays.sparse import best_of_each, from_entries, row_lengths, row_of_entries
from kernelopt.certify.sides import Side
from kernelopt.form.standard import joined
from kernelopt.solving.witness.basis import units_of

# Each stage is a pass over the equations. What is left after these is solved as a dense system.
MOST_STAGES = 24
# So few long equations are better solved together, once the room of every variable is known.
FEW_EQUATIONS, SHORT_EQUATION = 32, 4
# A pivot's row and column may not both be longer than this, or substitution would fill the matrix.
LONGEST_PIVOT = 16
# A coefficient this small beside its row's terms would have to move its variable too far.
WEAKEST_PIVOT = 1e-6

# Some rows, and the column that each is solved for.
Stage = tuple[np.ndarray, np.ndarray]


class Elimination(NamedTuple):
    """`rest` are the rows that no stage solves."""

    stages: tuple[Stage, ...]
    rest: np.ndarray


def eliminated(
    side: Side, equations: np.ndarray, room: np.ndarray, may_move: np.ndarray
) -> Elimination:
    """Rows with one variable come first, and variables that are in one row come last."""
    own = equations[equations < side.matrix.shape[0]]
    matrix = side.matrix[own]
    uses = np.bincount(side.matrix.indices, minlength=side.width)
    has_rare = np.any((may_move & (uses <= LONGEST_PIVOT))[matrix.indices])
    if not (has_rare or np.any(row_lengths(matrix) <= LONGEST_PIVOT)):
        return Elimination((), equations)
    lengths, columns = row_lengths(matrix), matrix.indices.astype(np.intp)
    rows, effect = np.arange(own.size).repeat(lengths), np.abs(matrix.data)
    size = effect * units_of(side)[columns]
    terms = np.bincount(rows, size, own.size) + np.abs(side.offsets[0][own])
    is_able = may_move[columns] & (effect > 0) & (size >= WEAKEST_PIVOT * terms[rows])
    is_able &= np.minimum(lengths[rows], uses[columns]) <= LONGEST_PIVOT
    # An auxiliary variable may move as it likes, so it goes first among those with no room.
    merit = effect * room[columns] + WEAKEST_PIVOT**3 * size * (2 - side.is_reported[columns])
    is_open, is_solved = lengths > 0, np.zeros(own.size, dtype=bool)
    is_free, first, last = np.ones(side.width, dtype=bool), list[Stage](), list[Stage]()
    for _ in range(MOST_STAGES):
        live = is_open[rows] & is_free[columns]
        if not (live & is_able).any():
            break
        counts = np.bincount(rows[live], minlength=own.size)
        is_long = counts > SHORT_EQUATION
        if (chosen := np.flatnonzero(live & is_able & (counts[rows] == 1))).size:
            chosen, stages = _best(chosen, columns, merit), first
        else:
            is_alone = np.bincount(columns[live], minlength=side.width)[columns] == 1
            if is_long.sum() <= FEW_EQUATIONS:
                is_alone &= ~is_long[rows] | ((room[columns] > 0) & (not last))
            chosen, stages = _best(np.flatnonzero(live & is_able & is_alone), rows, merit), last
        if not chosen.size:
            is_open &= 2 * counts <= counts.max()
            continue
        stages.append((own[rows[chosen]], columns[chosen]))
        is_solved[rows[chosen]] = True
        is_open[rows[chosen]] = is_free[columns[chosen]] = False
    rest = np.concatenate([own[~is_solved], equations[equations >= side.matrix.shape[0]]])
    return Elimination((*first, *last[::-1]), rest)


def _best(entries: np.ndarray, groups: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The entry of most merit in each group, in their order."""
    return entries[np.sort(best_of_each(groups[entries], merit[entries]))]


def substitution(side: Side, stages: tuple[Stage, ...]) -> sp.csr_array | None:
    """The matrix that completes a step so that it leaves the stages' rows alone."""
    found = None
    for rows, columns in stages:
        matrix, is_kept = side.matrix[rows], np.ones(side.width, dtype=bool)
        is_kept[columns] = False
        is_other, kept = is_kept[matrix.indices], is_kept.nonzero()[0]
        owners = row_of_entries(matrix)[is_other]
        weights = -matrix.data[is_other] / matrix.data[~is_other][owners]
        sources = np.concatenate([kept, matrix.indices[is_other]])
        where = np.concatenate([kept, columns[owners]]), sources
        stage = from_entries(*where, joined([np.ones(kept.size), weights]), (side.width,) * 2)
        found = stage if found is None else stage @ found
    return found
