"""The equations that are solved together: directions that move them one at a time."""

from typing import NamedTuple

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from kernelopt.certify.sides import Side
from kernelopt.certify.witness import Move
from kernelopt.form.standard import stacked
from kernelopt.solving.witness.basis import MOST_DENSE_ENTRIES, Basis, units_of

# A column that is weaker than this, beside the strongest, is scaled up so that its rank counts.
WEAKEST_COLUMN = 1e-5
# An effect below this share of a row's terms is what rounding left of a coefficient.
NO_EFFECT = 1e-14
# The weights of a dependency are tried as numbers of this many bits, such as ±1 and ½.
DEPENDENCY_BITS = 20
# Each costs a pass over the equations.
MOST_DEPENDENCIES = 32


class RightInverse(NamedTuple):
    """`directions` move the `rows` one at a time. `others` are nearly `weights` times those.

    `amounts` are the directions' coordinates in the basis.
    """

    rows: np.ndarray
    sizes: np.ndarray
    directions: Move | None
    others: np.ndarray
    weights: np.ndarray
    amounts: np.ndarray


def equation_matrix(side: Side, rows: np.ndarray) -> sp.csr_array:
    """Some rows in ascending order, those of explicit sums included, as a matrix on u."""
    parts = [side.matrix[rows[rows < side.matrix.shape[0]]]]
    for place, at in side.explicit_sums.items():
        if (features := rows[(at.start <= rows) & (rows < at.stop)] - at.start).size:
            chosen = sp.csr_array(place.block.span.features[:, features].T)
            parts.append(chosen @ side.matrix[place.at])
    return stacked(parts, side.width)


def right_inverse(
    rows: np.ndarray,
    matrix: sp.csr_array,
    priorities: np.ndarray,
    basis: Basis,
    room: np.ndarray,
    cutoff: float,
) -> RightInverse:
    """The shortest moves, with each variable weighed by its room. `cutoff` decides the rank.

    Of rows that repeat each other, those of higher priority are kept.
    """
    side = basis.side
    sizes = units_of(side)
    terms = abs(matrix) @ sizes
    terms = np.where(terms > 0, terms, 1.0) / priorities
    is_read = np.bincount(matrix.indices, minlength=side.width) > 0
    columns = np.flatnonzero(is_read & (room > 0) & ~side.is_value)
    empty = np.zeros((rows.size, 0)), np.zeros((basis.count, 0))
    nothing = RightInverse(rows[:0], terms[:0], None, rows, *empty)
    if not 0 < rows.size * max(side.width, columns.size + basis.count) <= MOST_DENSE_ENTRIES:
        return nothing
    effects = np.hstack([matrix[:, columns].toarray() * sizes[columns], basis.effects(matrix)])
    effects /= terms[:, None]
    strengths = np.abs(effects).max(axis=0, initial=0)
    wanted = strengths * np.r_[np.sqrt(room[columns] / sizes[columns]), np.ones(basis.count)]
    wanted = np.maximum(wanted, WEAKEST_COLUMN * wanted.max(initial=0))
    weights = np.divide(wanted, strengths, out=0 * wanted, where=strengths > NO_EFFECT)
    if not (weights.any() and np.isfinite(effects).all()):
        return nothing
    Q, R, order = la.qr((effects * weights).T, mode="economic", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(R.diagonal()) > cutoff * abs(R[0, 0]))
    kept, others, corner = order[:rank], order[rank:], R[:rank, :rank]
    inverse = weights[:, None] * la.solve_triangular(corner, Q[:, :rank].T).T / terms[kept]
    entries = np.zeros((side.width, rank))
    entries[columns] = sizes[columns, None] * inverse[: columns.size]
    shares = la.solve_triangular(corner, R[:rank, rank:]).T * terms[others, None] / terms[kept]
    move = basis.move(entries, amounts := inverse[columns.size :])
    return RightInverse(rows[kept], terms[kept], move, rows[others], shares, amounts)


def dependencies(
    side: Side,
    stages: tuple[tuple[np.ndarray, np.ndarray], ...],
    found: RightInverse,
    is_needed: np.ndarray,
) -> list[tuple[int, np.ndarray]]:
    """For the other rows, or the needed ones, weights that may show them to follow from these."""
    height, guesses = side.matrix.shape[0], list[tuple[int, np.ndarray]]()
    wanted = (found.others < height) & (is_needed | (is_needed.size <= MOST_DEPENDENCIES))
    if wanted.sum() > MOST_DEPENDENCIES:
        return guesses
    for row, shares in zip(found.others[wanted], found.weights[wanted], strict=True):
        weights = np.zeros(side.image.mid.size)
        weights[row] = 1
        weights[found.rows] = -np.round(shares * 2**DEPENDENCY_BITS) / 2**DEPENDENCY_BITS
        if weights[height:].any():
            continue
        weights = weights[:height]
        for rows, columns in reversed(stages):
            weights[rows] = -(weights @ side.matrix)[columns] / side.matrix[rows, columns]
        guesses.append((int(row), weights))
    return guesses
