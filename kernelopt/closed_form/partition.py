"""The closed form of a support vector model, given which variables are at which bound."""

from dataclasses import dataclass, replace

import numpy as np

from kernelopt.closed_form.box_dual import BoxDual, centring
from kernelopt.closed_form.conditions import WrongPartition, prove_in_box, prove_signs, prove_solved
from kernelopt.closed_form.free_system import FreeSystem, middle
from kernelopt.closed_form.sample import the_one_given


@dataclass(frozen=True)
class Partitioned:
    """w = Σ coefᵢφ(xᵢ) and the rest of a proved optimum.

    Attributes
    ----------
    a : ndarray of shape (N,)
    coef : ndarray of shape (n,)
    w : ndarray of shape (d,), or None with a Gram matrix
    values : ndarray of shape (n,)
        w·φ(xᵢ), without an intercept.
    multipliers : ndarray of shape (k,)
        ν, one for each equality. For the SVM it is b.
    reduced : ndarray of shape (N,)
        signs·values[rows] + equalitiesᵀν - linear: exactly 0 on free variables, ≥ 0 at zero and
        ≤ 0 at the upper bound. Where that bound is 0 it has either sign.
    """

    a: np.ndarray
    coef: np.ndarray
    w: np.ndarray | None
    values: np.ndarray
    multipliers: np.ndarray
    reduced: np.ndarray


def from_partition(
    state: np.ndarray,
    *,
    rows: np.ndarray,
    signs: np.ndarray,
    linear: np.ndarray,
    upper: np.ndarray,
    equalities: np.ndarray,
    totals: np.ndarray,
    features: np.ndarray | None = None,
    gram: np.ndarray | None = None,
) -> Partitioned:
    """max linear·a - ½‖Σⱼ signsⱼaⱼφ(x[rowsⱼ])‖² s.t. equalities @ a = totals, 0 ≤ a ≤ upper.

    `state` is 0 where aⱼ = 0, 1 where it is free and 2 where aⱼ = upperⱼ; it is ignored where
    upperⱼ = 0. The free variables solve one linear system, and the sign conditions then prove the
    result optimal. A multiplier that the free variables leave open takes the midpoint of its
    interval, or the only finite end; the first equality's is chosen first.

    Raises
    ------
    WrongPartition
        Naming the first condition that fails, and where.
    """
    data, explicit = the_one_given(features, gram), features is not None
    linear, upper = (np.broadcast_to(v, state.shape).astype(float) for v in (linear, upper))
    totals = np.asarray(totals, dtype=float)
    equalities = np.asarray(equalities, dtype=float).reshape(len(totals), len(state))
    if len(totals) > 2:
        raise ValueError(f"equalities must have at most 2 rows, not {len(totals)}")
    if not np.isin(state, (0, 1, 2)).all():
        raise ValueError("state must hold only 0, 1 and 2")
    free, sides = (state == 1) & (upper > 0), (1 - state.astype(int)) * (upper > 0)
    bounded = np.where(sides < 0, upper, 0.0)
    if np.isinf(bounded).any():
        index = int(np.argmax(bounded))
        raise WrongPartition(f"variable {index} has no upper bound to be at", "box", index)

    origin, rho = np.zeros(data.shape[1]), np.zeros(len(totals))
    if explicit:
        origin, rho = centring(data[rows[free | (sides < 0)]], signs, equalities)
        data = data - origin
    dual = BoxDual(rows, signs, linear, upper, equalities, totals, data, origin, rho)

    system = FreeSystem(dual, np.flatnonzero(free), explicit)
    point = system.solve(bounded)
    prove_solved(dual, point, free)
    point = prove_in_box(dual, replace(point, a=system.nearest_the_box(point.a)), free)
    normals = sides[:, None] * (equalities.T @ system.unpinned)
    move = system.unpinned @ middle(normals, sides * dual.reduced(point))
    point = replace(point, multipliers=point.multipliers + move)
    reduced = prove_signs(dual, point, free, sides)

    offset = 0.0 if point.w is None else origin @ point.w
    values, multipliers = dual.values(point) + offset, point.multipliers - offset * rho
    return Partitioned(point.a, dual.coef(point.a), point.w, values, multipliers, reduced)
