"""Restate each binary entropy as two entropies, for a method that knows one edge of a domain."""

from dataclasses import replace

import numpy as np

from kernelopt.form.losses import Entropy, Loss
from kernelopt.form.point import Point
from kernelopt.form.standard import Form
from kernelopt.solving.transforms import Restore


def entropies_apart(form: Form) -> tuple[Form, Restore]:
    """The entropies of 1 - y come after all the other losses."""
    has_top = form.loss_rows_where(_has_top)
    if not has_top.any():
        return form, lambda point: point
    lower = [_entropy(h) if _has_top(h) else h for h in form.losses]
    upper = [_entropy(replace(h, D=-h.D, e=h.top - h.e)) for h in form.losses if _has_top(h)]

    def restore(point: Point) -> Point:
        mu = point.mu[: has_top.size].copy()
        mu[has_top] -= point.mu[has_top.size :]
        return replace(point, mu=mu)

    return replace(form, losses=(*lower, *upper), rounding=None), restore


def _has_top(loss: Loss) -> bool:
    return loss.top < np.inf


def _entropy(loss: Loss) -> Entropy:
    return Entropy(loss.name, loss.shape, loss.weights, loss.D, loss.e)
