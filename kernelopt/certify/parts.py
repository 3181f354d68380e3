"""The independent parts of a program, such as the outputs of a regression. Each has its own gap."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from kernelopt.certify.gap import Pair
from kernelopt.form.standard import joined


class Parts(NamedTuple):
    """For each block, a bound on the gap of the part that it is in, and the size of its terms.

    That size is infinite where the part is the whole program.
    """

    gaps: np.ndarray
    sizes: np.ndarray


def parts_of(pair: Pair, compiled: np.ndarray) -> Parts:
    """`compiled` is what the rounding of each row and cost is worth, to each end of the gap."""
    form, side = pair.form, pair.claim.variables
    if len(pair.blocks) < 2:
        return Parts(*np.full((len(pair.blocks), 2), (pair.gap + 2 * compiled.sum(), np.inf)).T)
    (height, width), (count, labels) = side.matrix.shape, _components(pair)
    blocks = height + width + np.arange(len(pair.blocks))
    terms = joined([pair.row_gaps, *pair.loss_gaps, pair.block_gaps, 2 * compiled])
    owners = np.r_[labels[: form.b.size + form.e.size], labels[blocks], labels[: compiled.size]]
    parts = sp.csr_array(
        (np.ones(terms.size), (owners, np.arange(terms.size))), (count, terms.size)
    )
    gaps = pair.ball.of(terms).mapped(parts[labels[blocks]])
    sizes = np.bincount(labels[height : height + width], np.abs(form.q * side.u.mid), count)
    for (loss, at), values in zip(pair.losses, pair.loss_terms, strict=True):
        sizes += np.bincount(labels[at][: loss.weights.size], values.magnitude, count)
    for label, (_, vector, _, total) in zip(labels[blocks], pair.blocks, strict=True):
        sizes[label] += pair.paid_for(vector, total) or 0.0
    own = sizes[labels[blocks]] if np.ptp(labels[blocks]) else np.full(blocks.size, np.inf)
    return Parts((gaps + pair.ball.of(2 * pair.moving_gap).sum()).upper, own)


def _components(pair: Pair) -> tuple[int, np.ndarray]:
    """The number of parts, and the part of each row, each variable and each block."""
    form, side = pair.form, pair.claim.variables
    (height, width), entries = side.matrix.shape, side.matrix.tocoo()
    # A row joins its variables.
    is_link = (entries.row < side.cost.start) | (entries.row >= side.cost.stop)
    links = [(entries.row[is_link], height + entries.col[is_link])]
    groups = [(rows.at, rows.cones.count) for rows in form.rows]
    groups += [(at, loss.weights.size) for loss, at in pair.losses]
    for at, count in groups:
        own = np.arange(at.stop - at.start)
        links.append((at.start + own, at.start + own % count))
    blocks = height + width + np.arange(len(pair.blocks))
    for node, place in zip(blocks, (*side.vectors, *side.sums), strict=True):
        members = place.at + height * (place in side.vectors)
        members = members if place.limit is None else np.r_[members, height + place.limit]
        links.append((members, np.full(members.size, node)))
    ends = [np.concatenate(end) for end in zip(*links, strict=True)]
    graph = sp.csr_array((np.ones(ends[0].size), ends), (blocks[-1] + 1,) * 2)
    return connected_components(graph, directed=False)
