"""Let a free intercept take the targets' common level, so that no route has to cancel it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from kernelopt.form.point import Point
from kernelopt.form.standard import Form, joined
from kernelopt.solving.transforms import Restore

# A level is taken out only if that makes the typical datum this many times smaller.
LEAST_GAIN = 16.0


class Centering:
    """A primal's intercept is a variable, and a dual's the price of an equation."""

    def apply(self, form: Form) -> tuple[Form, Restore]:
        x, z = np.zeros(form.q.size), np.zeros(form.b.size)
        for column in {block.shift for block in form.functions if block.shift is not None}:
            slopes = joined([_column(matrix, column) for matrix in (form.A, form.D)])
            x[column] = -_level(joined([form.b, form.e]), slopes)
        for row in {block.shift for block in form.expansions if block.shift is not None}:
            at, slopes = slice(*form.A.indptr[row : row + 2]), np.zeros(form.q.size)
            slopes[form.A.indices[at]] = form.A.data[at]
            z[row] = _level(form.q, slopes)
        if not (x.any() or z.any()):
            return form, lambda point: point
        lost = form.remainders
        b = form.b + form.A @ x + lost.b
        centered = replace(
            form,
            q=form.q - z @ form.A + lost.q,
            r=form.r + form.q @ x - z @ b,
            b=b,
            losses=tuple(replace(h, e=h.argument(x) + lost.e[at]) for h, at in form.loss_rows),
            rounding=None,
        )

        def restore(point: Point) -> Point:
            return replace(point, x=point.x + x, z=point.z + z)

        return centered, restore


def _column(matrix: sp.csr_array, column: int) -> np.ndarray:
    return matrix @ (np.arange(matrix.shape[1]) == column).astype(float)


def _level(data: np.ndarray, slopes: np.ndarray) -> float:
    """The multiple of the slopes that most of the data are near, or 0."""
    ratios = np.sort(data[slopes != 0] / slopes[slopes != 0])
    if not ratios.size:
        return 0.0
    level = ratios[ratios.size // 2]
    is_near = LEAST_GAIN * np.abs(ratios - level) < abs(level)
    # Data that are all equal, as the margins of one class are, set a scale and not a level.
    is_spread = np.any(is_near & (ratios != level))
    return float(level) if is_spread and 2 * is_near.sum() > ratios.size else 0.0
