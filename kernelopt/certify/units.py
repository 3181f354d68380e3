"""The units of variables that are zero, and so have no size of their own.

A side has these scales. No bound rests on them.

    sizes        a variable's largest entry, or the least sum that it enters. Where terms
                 `cancelled` to zero, those. The floor proposes its zeros by them.
    units        the size, or if it is more, the amount that is `worth` the objective's terms.
                 A witness must be near in them.
    data_sizes   of each row, from the program's constants alone. They cap both exceptions.
"""

import numpy as np

from kernelopt.certify.sides import Place, Side
from kernelopt.form.standard import Form

# The one floor. A thousand roundings: what a well-conditioned solve leaves of a zero, and to spare.
FLOOR = 2.0**-42


def set_units(form: Form, variables: Side, multipliers: Side) -> None:
    for side, other in ((variables, multipliers), (multipliers, variables)):
        # With no constant in its rows, only the terms of w's own sum can tell that it is zero.
        if not side.offsets[0].any():
            for vector, total in zip(side.vectors, other.sums, strict=True):
                side.cancelled[vector.at] = _cancelled(vector, other.image.mid[total.at])
    # Nor can anything else tell it of the α of a ridge's dual, which its cost and square balance.
    if not (variables.vectors or variables.offsets[0].any()):
        bends = sum(h.hessian(h.e).diagonal @ h.D.power(2) for h in form.losses if h.is_quadratic)
        if np.any(is_squared := np.greater(bends, 0)):
            variables.cancelled[is_squared] = np.abs(form.q / bends)[is_squared]
    _set_worth(form, variables, multipliers)


def _cancelled(vector: Place, c: np.ndarray) -> float:
    """If w is zero because its sum cancels, the largest value that the terms could give; else 0.

    Under a kernel with a formula, a sum that is merely small has not cancelled: the Gram matrix is
    ill-conditioned. A table, or a user's kernel, is known only through its rounded entries.
    """
    block, span = vector.block, vector.block.span
    if not block.is_regularized:
        return 0.0
    w, coef = block.w.mid, np.abs(c) / block.ratio.mid
    size = coef @ span.lengths * span.lengths.max()
    if not np.abs(block.values.mid).max() <= FLOOR * size:
        return 0.0
    if block.is_explicit:
        return size * np.all(np.abs(w) <= FLOOR * (coef @ abs(span.features)))
    return size * (not span.kernel.trusted or np.abs(block.merging @ w).max() <= FLOOR * coef.max())


def _set_worth(form: Form, variables: Side, multipliers: Side) -> None:
    """The amount that is worth all the objective's terms, up to the side's largest entry.

    A loss's μ has the amount by which its argument's own terms would change it, and a derivative
    the size that the values give it. A μ that is an intercept predicts, so it keeps its own size.
    """
    (m, n), x, u = form.A.shape, np.abs(variables.u.mid), np.abs(multipliers.u.mid)
    priced = m + form.e.size
    total = u[:priced] @ variables.terms(x)[:priced] + x @ multipliers.terms(u)[:n]
    rows, costs = variables.terms_at_sizes, multipliers.terms_at_sizes[:n]
    prices = np.zeros(multipliers.width)
    prices[:m] = rows[:m]
    for block, place in zip(form.blocks, (*multipliers.sums, *multipliers.vectors), strict=True):
        if place.limit is not None:
            prices[place.limit] = variables.sizes[block.radius]
    for side, own, entries in (
        (variables, costs * ~variables.is_value, x),
        (multipliers, prices, u),
    ):
        side.worth[own > 0] = np.minimum(total / own[own > 0], entries.max(initial=0))
    for side in (variables, multipliers):
        for place in side.vectors:
            lengths, count = place.block.span.lengths, place.block.span.n_points
            if lengths[:count].any():
                slope = np.abs(side.u.mid[place.at[:count]]).max() / lengths[:count].max()
                side.worth[place.at[count:]] = slope * lengths[count:]
    for loss, at in form.loss_rows:
        own = slice(m + at.start, m + at.stop)
        multipliers.worth[own] = loss.hessian(variables.image.mid[own]).diagonal * rows[own]
    for block in form.blocks:
        multipliers.worth[m + block.intercept_in_mu.indices] = 0
