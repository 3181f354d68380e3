"""From a vector that is nearly a ray to one that is proved, and to the error that it means."""

from itertools import product

import cvxpy as cp
import numpy as np

from kernelopt.arrays import EPSILON
from kernelopt.certify.check import remoteness
from kernelopt.certify.directions import Directions, contradictions, recessions
from kernelopt.certify.rational import equations, vanishing
from kernelopt.certify.rays import (
    ProvedRay,
    Ray,
    in_coordinates,
    proved,
    proved_in_fractions,
    side_of,
)
from kernelopt.certify.residuals import violations
from kernelopt.errors import Infeasible, Unbounded
from kernelopt.form.blocks import FunctionBlock
from kernelopt.form.standard import Form, slices
from kernelopt.kernels.precision.extended import can_extend
from kernelopt.solving.witness.feasible import Search
from kernelopt.solving.witness.rational import solution_near

# A row this near zero, beside its terms, is meant as an equation; one further out is violated.
NEARLY_TIGHT = 1e-7
# A ray may be moved by this share of its largest entry, and still be the one that was offered.
SAME_RAY = 1e-4
# An answer cannot be held if rounding would change its values by this share of the data.
LOST_SHARE = 1e-3


class Undecided(cp.SolverError):
    """A dual rises as far as float64 can follow, along a `ray` that vanishes only to rounding."""

    def __init__(self, message: str, ray: dict[str, np.ndarray] | None = None) -> None:
        super().__init__(message)
        self.ray = ray or {}


@np.errstate(all="ignore")
def proof(directions: Directions, v: np.ndarray, ordinary_norm: float = 0.0) -> ProvedRay | None:
    """What a vector near v proves, if that is an exact contradiction or as good as one.

    v has the entries of `in_coordinates(directions)`. A w of `ordinary_norm` is not long.
    """
    plain = in_coordinates(directions)
    if not (np.isfinite(v).all() and plain.cone.q @ v < 0):
        return None
    ray = Ray(v[: directions.cone.q.size], _vectors(directions, v))
    loose = side_of(directions, ray, False)
    if any(error > NEARLY_TIGHT for _, error in violations(loose)):
        return None
    cone, sums = plain.cone, [total for total in plain.sums if total.bound is None]
    is_tight = np.abs(cone.A @ v) <= NEARLY_TIGHT * (abs(cone.A) @ np.abs(v))
    is_rational = all(vector.span.kernel.explicit for vector in directions.vectors)

    def by_balls(sums_vanish: bool) -> ProvedRay | None:
        side = side_of(directions, ray, True) if sums_vanish else loose
        if any(error > SAME_RAY for _, error in violations(side)):
            return None
        point = Search(side, np.zeros(side.matrix.shape[0])).point()
        return proved(directions, point) if remoteness(point) <= SAME_RAY else None

    def by_fractions(choice: tuple) -> ProvedRay | None:
        system = equations(cone.A[is_tight & (cone.is_equation | cone.is_inequality)], v)
        exact = solution_near(system + [row for rows in choice for row in rows], v)
        return exact and proved_in_fractions(plain, exact)  # type: ignore[return-value]

    for choice in product(*(vanishing(s.span, s.M, v) for s in sums)) if is_rational else ():
        if (found := by_fractions(choice)) and found.least_norm == np.inf:
            return found._replace(ray=found.ray[: ray.v.size])
    if found := by_balls(True):
        return found
    if not sums or any(can_extend(total.span) for total in sums):
        # In its orthonormal basis, what is lost in rounding here can be told.
        return None
    found = by_balls(False) or (by_fractions(()) if is_rational else None)
    found = found and found._replace(ray=found.ray[: ray.v.size])
    return found if found and _is_beyond_float64(directions, found, ordinary_norm) else None


def _vectors(directions: Directions, v: np.ndarray) -> list[np.ndarray]:
    spans = [vector.span for vector in directions.vectors]
    widths = [(span.features if span.kernel.explicit else span.factor).shape[1] for span in spans]
    where = slices(widths, directions.cone.q.size)
    return [
        v[at] if span.kernel.explicit else np.asarray(span.from_coordinates(v[at]).coef)
        for span, at in zip(spans, where, strict=True)
    ]


def _is_beyond_float64(directions: Directions, found: ProvedRay, ordinary: float) -> bool:
    """Whether an answer of that norm would lose its values in their own rounding.

    Its terms would be gain / share times the data: as features, or squared, as an expansion.
    """
    v, least_norm, _ = found
    gain = -directions.cone.q @ v
    fraction = gain / (np.abs(directions.cone.q) @ np.abs(v))
    for span, M, _ in (total for total in directions.sums if total.bound is None):
        # What cancels within a curved cone, as in x + t and x - t, makes no w long.
        coef = M @ v
        sizes = abs(M) @ np.abs(v) if directions.cone.is_polyhedral else np.abs(coef)
        if not sizes.any():
            continue
        if span.kernel.explicit:
            terms = sizes @ abs(span.features)
            share = np.max(np.abs(coef @ span.features)[terms > 0] / terms[terms > 0], initial=0.0)
            is_lost = EPSILON * fraction >= LOST_SHARE * (share + EPSILON)
        else:
            share = gain / least_norm / (sizes @ span.lengths)
            is_lost = EPSILON * fraction**2 >= LOST_SHARE * share**2
        if not is_lost:
            return False
    # A fine difference of values cancels like a contradiction, but a short w meets it.
    return LOST_SHARE * least_norm >= ordinary


def ordinary_norm(form: Form) -> float:
    """The norm of a w whose values are of the size that the program's data ask for."""
    return min((_ordinary_norm(form, function) for function in form.functions), default=0.0)


def _ordinary_norm(form: Form, function: FunctionBlock) -> float:
    lengths = np.zeros(form.q.size)
    lengths[function.columns] = function.span.lengths
    reach = abs(form.A) @ lengths
    parts = [(form.b[rows.at], reach[rows.at]) for rows in form.rows]
    parts += [(loss.e, abs(loss.D) @ lengths) for loss in form.losses]
    norms = (np.abs(data[weights > 0]) / weights[weights > 0] for data, weights in parts)
    return max((float(np.median(each)) for each in norms if each.size), default=0.0)


def refute(form: Form, *, z: np.ndarray | None = None, x: np.ndarray | None = None) -> None:
    """Raise what the multipliers z or the direction x prove, if they prove anything."""
    directions = contradictions(form) if x is None else recessions(form)
    v = (z if x is None else x) @ in_coordinates(directions).read
    for function, total in zip(form.functions, directions.sums if x is None else (), strict=False):
        if total.bound is not None:
            v[total.bound] = -(z @ form.A)[function.radius]
    if found := proof(directions, v, ordinary_norm(form) if x is None else 0.0):
        raise (infeasible if x is None else unbounded)(form, directions, found)


def infeasible(form: Form, directions: Directions, found: ProvedRay) -> Infeasible:
    z = directions.read @ found.ray
    involved = [rows for rows in form.rows if z[rows.at].any()]
    # After z come the multipliers of the losses' domains.
    edges = [(h.name, c.offset.size) for h in form.losses for c in h.argument_conditions()]
    where = zip(edges, slices([size for _, size in edges], z.size), strict=True)
    parts = [repr(rows.name) for rows in involved]
    parts += [f"the domain of {name!r}" for (name, _), at in where if found.ray[at].any()]
    names = ", ".join(dict.fromkeys(parts))
    ray = {r.name: r.cones.shaped(z[r.at]) for r in involved if r.role == "declared"}
    if found.least_norm == np.inf:
        return Infeasible(f"no point meets these constraints together: {names}", ray)
    return Infeasible(
        f"no point that float64 can hold meets these constraints together: {names}. They "
        f"contradict each other to within rounding, so any that does needs ‖w‖ ≥ "
        f"{found.least_norm:.3g}",
        ray,
        found.least_norm,
    )


def unbounded(form: Form, directions: Directions, found: ProvedRay) -> Unbounded | Undecided:
    x = directions.read @ found.ray
    moving = [c for c in form.columns if c.role != "auxiliary" and x[c.at].any()]
    ray = {columns.name: columns.of(x) for columns in reversed(moving)}
    names = ", ".join(map(repr, ray))
    if found.least_norm == np.inf:
        return Unbounded(f"the objective improves without limit along a ray in {names}", ray)
    return Undecided(
        f"the objective improves along a ray in {names} as far as float64 can follow it; if "
        "there is an optimum, it cannot be held",
        ray,
    )
