"""Search for the rays that `certify.rays` checks. A back end's status is never taken for one.

The steepest ray is the point of a cone that is nearest to the negated cost. That program always
has a solution, which is 0 if there is no ray.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import dense
from kernelopt.certify.directions import Directions, contradictions, recessions
from kernelopt.certify.rays import ProvedRay, in_coordinates
from kernelopt.errors import Unbounded
from kernelopt.form.cones import SecondOrderCones, ZeroCones
from kernelopt.form.extending import with_rows
from kernelopt.form.losses import Squares
from kernelopt.form.standard import Form, selection, stacked
from kernelopt.kernels import gram_factor
from kernelopt.kernels.span import Span
from kernelopt.limits import require_memory
from kernelopt.solving.backends import call_backend
from kernelopt.solving.representations import in_better_spans
from kernelopt.solving.route import Request
from kernelopt.solving.routes.direct.cost import cost_of
from kernelopt.solving.routes.direct.refine import refinements
from kernelopt.solving.transforms.centering import Centering
from kernelopt.solving.transforms.coordinates import can_rotate, rotated
from kernelopt.solving.transforms.scaling import by_entries
from kernelopt.solving.witness.rays import infeasible, ordinary_norm, proof, unbounded

# In units near 1, a shorter ray than this is the rounding of none.
SHORTEST = 1e-13
# Entries below these shares of the largest are tried as zeros.
NOISE = (1e-10, 1e-5)
# A column of a Gram matrix's factor that is this small, beside each point's length, is so near
# the matrix's rounding that a ray need not heed it.
FAINT = 3e-7
NO_MINIMIZER = (
    "no minimizer exists: a loss keeps falling along a direction in which nothing rises, as when "
    "the data are separable or a group's counts are all zero. Regularize what moves: w with a "
    "finite C, or the intercept."
)


def raise_if_no_optimum(form: Form, request: Request, among: np.ndarray | None = None) -> None:
    """Raise `Infeasible` or `Unbounded` if a ray proves it.

    `among` limits the search to some rows of a primal, or to some variables of a dual.
    """
    form, _ = Centering().apply(in_better_spans(form))
    if among is None or not form.expansions:
        directions = contradictions(form)
        if found := steepest(directions, request, among, ordinary_norm(form)):
            raise infeasible(form, directions, found)
    if among is None or form.expansions:
        directions = recessions(form)
        if found := steepest(directions, request, among):
            raise unbounded(form, directions, found)


def require_minimizer(form: Form, request: Request) -> None:
    """A loss can fall for ever with no slope to show for it, and solvers then stop anywhere."""
    has_no_regularizer = form.is_dual and any(e.vanishes for e in form.expansions)
    if has_no_regularizer and form.needs_positive.any():
        _raise_at_edges(form, contradictions, request)
    elif any(not f.weight and f.radius is None for f in form.functions):
        raise_if_falling(form, request)


def raise_if_falling(form: Form, request: Request) -> None:
    conditions = (condition for loss in form.losses for condition in loss.multiplier_conditions())
    if any(condition.cones.is_open for condition in conditions):
        _raise_at_edges(form, recessions, request)


def _raise_at_edges(
    form: Form, cone_of: Callable[[Form, bool], Directions], request: Request
) -> None:
    if any(not f.weight for f in form.functions) or form.expansions:
        require_memory(cost_of(form).memory, "the search for a separating direction")
        form = in_better_spans(form)
    directions = cone_of(form, True)
    if (found := steepest(directions, request)) and found.least_norm == np.inf:
        if cone_of is recessions:
            raise Unbounded(NO_MINIMIZER, unbounded(form, directions, found).ray)
        raise Unbounded(f"this dual gives no function, as for its primal {NO_MINIMIZER}")


def steepest(
    directions: Directions, request: Request, among: np.ndarray | None = None, norm: float = 0.0
) -> ProvedRay | None:
    """The best proof that is found: an exact one, or else the one of the greatest norm."""
    plain = in_coordinates(directions)
    width = plain.cone.q.size
    used = np.arange(width) if among is None else np.asarray(among)
    if not plain.cone.q[used].any():
        return None
    best, is_feature = None, np.arange(width) >= directions.cone.q.size
    for cone in _cones(plain, used):
        for ray in _rays(cone, is_feature[used], Request(deadline=request.deadline)):
            found = proof(directions, np.bincount(used, ray, width), norm)
            if found is not None and found.least_norm == np.inf:
                return found
            if found is not None:
                best = found if best is None or found.least_norm > best.least_norm else best
                break
    return best


def _cones(directions: Directions, used: np.ndarray) -> Iterator[Form]:
    """The directions as plain cones, in the entries that are used.

    Without features, rays on repeated points come first, as they alone are exact.
    """
    whole, sums = directions.cone, directions.sums
    has_gram = any(not s.span.kernel.explicit and s.bound is None for s in sums)
    for by_repeats in (True, False) if has_gram else (False,):
        cone = replace(whole, q=whole.q[used], A=whole.A[:, used])
        for span, M, bound in sums:
            rows = _equations(span, M[:, used], by_repeats and bound is None)
            if bound is None:
                cone = with_rows(cone, ZeroCones((rows.shape[0],)), rows)
            else:
                rows = stacked(
                    [selection(np.array([bound]), whole.q.size)[:, used], rows], used.size
                )
                cone = with_rows(cone, SecondOrderCones((1, rows.shape[0])), rows)
        yield cone


def _equations(span: Span, M: sp.csr_array, by_repeats: bool) -> sp.csr_array:
    """The coordinates of Σ (M v)ᵢ φᵢ, or else the total coefficient of each distinct point."""
    if by_repeats and not span.kernel.explicit:
        position = span.distinct[1]
        return sp.csr_array(selection(position, position.max() + 1).T @ M)
    present = np.flatnonzero(np.diff(M.indptr))
    if not present.size:
        return M[:0]
    if span.kernel.explicit:
        F = span.features[present]
        F = rotated(dense(F))[0] if can_rotate(span, present.size) else F
        rows = sp.csr_array(sp.csr_array(F).T @ M[present])
        return rows[np.diff(rows.indptr) > 0]
    kernel, points = span.generators
    F = span.factor if present.size == span.size else gram_factor(kernel, points[present]).matrix
    is_clear = np.any(np.abs(F) > FAINT * span.lengths[present, None], axis=0)
    return sp.csr_array(F[:, is_clear].T @ M[present])


def _rays(cone: Form, is_feature: np.ndarray, request: Request) -> Iterator[np.ndarray]:
    scaling = by_entries(cone, is_feature)
    n = cone.q.size
    length = Squares("", (n,), np.full(n, 0.5), selection(np.arange(n), n), np.zeros(n))
    search = replace(scaling.apply(cone)[0], losses=(length,))
    raw = call_backend(search, "CLARABEL", request)
    if isinstance(raw, str) or not -search.q @ raw.x > SHORTEST**2:
        return
    for point in (next(refinements(search, raw, request), raw), raw):
        largest = np.abs(point.x).max()
        if largest <= SHORTEST:
            return
        for noise in NOISE:
            yield scaling.columns * np.where(np.abs(point.x) > noise * largest, point.x, 0.0)
