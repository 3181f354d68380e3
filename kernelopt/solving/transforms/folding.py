"""Fold the linear cost of an own class into its log-sum-exp.

log Σ exp yⱼ - yₖ is log Σ exp(yⱼ - yₖ), which keeps its digits when class k is nearly certain. The
rows then read two outputs each, which is slower for the routes. The points of both forms are alike.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from kernelopt.balls.sums import exact_rows
from kernelopt.form.losses import Loss
from kernelopt.form.standard import Form


def folded(form: Form) -> Form:
    """The form itself, unless that can be done with no rounding."""
    for index, loss in enumerate(form.losses):
        is_plain = not loss.e.any() and np.all(np.abs(loss.D.data) == 1)
        if loss.follows_shifts and is_plain:
            form = _with_folded(form, index, loss)
    return form


def _with_folded(form: Form, index: int, loss: Loss) -> Form:
    is_private = np.bincount(loss.D.indices, minlength=form.q.size) == 1
    costs = (loss.D @ (form.q * is_private)).reshape(loss.shape, order="F")
    count = loss.weights.size
    if not np.array_equal(costs.min(axis=1), -loss.weights):
        return form
    own = loss.D[costs.argmin(axis=1) * count + np.arange(count)]
    D = sp.csr_array(loss.D - own[np.tile(np.arange(count), loss.shape[1])])
    D.eliminate_zeros()
    lost = form.remainders
    q, errors = exact_rows(sp.csr_array(own.T), loss.weights, [form.q, lost.q])
    if errors.any():
        return form
    losses = (*form.losses[:index], replace(loss, D=D), *form.losses[index + 1 :])
    return replace(form, q=q, losses=losses, rounding=lost._replace(q=0 * q))
