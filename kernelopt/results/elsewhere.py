"""Certify an answer that was found elsewhere: a closed form, another library's, or a stored one."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from kernelopt.arrays import same_points
from kernelopt.certify.certificate import Certificate
from kernelopt.certify.check import Check
from kernelopt.certify.claim import Claim
from kernelopt.form.point import Point
from kernelopt.form.standard import Form
from kernelopt.form.units import outputs
from kernelopt.frozen import FrozenMapping
from kernelopt.kernels.predictor import Predictor
from kernelopt.modeling.declaration import Declaration, Quantity
from kernelopt.modeling.duality.recovery import recipes_of
from kernelopt.modeling.element import record
from kernelopt.relative import relative
from kernelopt.results.compare import paired
from kernelopt.results.describe import describe
from kernelopt.results.details import Details
from kernelopt.results.fitted import predictor_of, require_unchanged
from kernelopt.results.solution import Solution, details
from kernelopt.results.transfer import (
    fits,
    matching_names,
    named_point,
    on_span,
    point_of,
    with_predictors,
)
from kernelopt.solving.completion import with_best_variables, with_multipliers
from kernelopt.solving.multipliers import with_supporting_multipliers
from kernelopt.solving.representations import in_better_spans
from kernelopt.solving.route import Candidate, Request
from kernelopt.solving.search import Answer, judge, rank_of
from kernelopt.solving.transforms.folding import folded
from kernelopt.solving.witness.complete import checked


def answer_from(
    declaration: Declaration,
    form: Form,
    predictor: Predictor,
    quantities: Mapping[Quantity, np.ndarray],
    route: str,
    request: Request,
) -> Answer:
    """The answer of a primal with one function. An offset of NaN takes the best intercept."""
    point = with_predictors(form, named_point(form, quantities, {}), [predictor], [None])
    given_z, (point, interval) = point.z, with_best_variables(form, point)
    # Multipliers that came with the answer can tell its interval. Those made here cannot.
    if quantities and not np.isnan(point.z).any():
        known = replace(point, mu=_or_slopes(form, point))
        return judge(declaration, form, Candidate(known, route), request)
    check = _best_check(
        point,
        given_z,
        form,
        lambda p: judge(declaration, form, Candidate(p, route, is_raw=True), request).check,
    )
    return Answer(check, check.claim, interval, route)


def _best_check(
    point: Point, given_z: np.ndarray, form: Form, check_of: Callable[[Point], Check]
) -> Check:
    """With multipliers by substitution, unless only those from a solver prove the point optimal."""
    best = min(map(check_of, with_multipliers(form, point)), key=rank_of)
    if best.certificate.ok:
        return best
    supported = with_supporting_multipliers(form, replace(point, z=given_z))
    other = best if supported is None else check_of(supported)
    return other if other.certificate.ok else best


def _or_slopes(form: Form, point: Point) -> np.ndarray:
    return np.where(np.isnan(point.mu), form.loss_gradient(point.x), point.mu)


def certificate_for(solution: Solution, declaration: Declaration, form: Form) -> Certificate:
    check, change = check_for(solution, declaration, form)
    return with_change(check.certificate, change)


def with_change(certificate: Certificate, change: float) -> Certificate:
    if change <= certificate.tol:
        return certificate
    residuals = FrozenMapping({**certificate.residuals, "function": change}, "residual")
    return replace(certificate, residuals=residuals, distance=np.inf)


def check_for(solution: Solution, declaration: Declaration, form: Form) -> tuple[Check, float]:
    """The check of the solution on this form, and how far moving it changed its functions."""
    own, tol = details(solution), solution.certificate.tol
    names = matching_names(own, declaration, form)
    if None in names:
        raise ValueError(
            f"the program has {len(names)} functions, and the solution lacks some of them: it has "
            f"{', '.join(own.functions) or 'none'}"
        )
    for function in own.functions.values():
        require_unchanged(function)
    given = [predictor_of(own.functions[name]) for name in names if name is not None]
    if not all(fits(p, form, indices) for p, indices in zip(given, outputs(form), strict=True)):
        raise ValueError("the solution's function has other features or outputs than the program's")
    if any(
        p.span.kernel.explicit and not own.functions[n or ""].kernel.explicit
        for p, n in zip(given, names, strict=True)
    ):
        form = in_better_spans(form)
    spans = [replace(form.blocks[indices[0]].span) for indices in outputs(form)]
    predictors = [on_span(predictor, span)[0] for predictor, span in zip(given, spans, strict=True)]
    point, recipes = point_of(own, declaration, form), recipes_of(declaration)
    if not form.blocks and not (recipes and own.functions) and np.isnan(point.x).all():
        raise ValueError(
            f"the solution has none of the program's variables: {', '.join(declaration.variables)}"
        )
    keys = {record(recipe.element).key for recipe in recipes}
    is_derived = [record(form.blocks[indices[0]].owner).key in keys for indices in outputs(form)]
    predictors = [
        _as_priced(predictor, form, point, indices) if derived else predictor
        for predictor, indices, derived in zip(predictors, outputs(form), is_derived, strict=True)
    ]
    point = with_predictors(form, point, predictors, [None] * len(spans))
    # Two duals can give one name to terms of different scales, so the slopes are found anew.
    point = replace(point, mu=np.full_like(point.mu, np.nan))

    def check_of(completed: Point) -> Check:
        found = checked(Claim(declaration, form, predictors, completed), tol)
        if found.certificate.ok or (other := folded(form)) is form:
            return found
        return min(
            found, checked(Claim(declaration, other, predictors, completed), tol), key=rank_of
        )

    check = _best_check(with_best_variables(form, point)[0], point.z, form, check_of)

    # The solution's functions may rest on other points, or on another kernel.
    if recipes:
        return check, _change_from_derived(own, check)
    return check, max(map(_change, given, predictors), default=0.0)


def _as_priced(predictor: Predictor, form: Form, point: Point, indices: list[int]) -> Predictor:
    """With the blocks' own intercept, where a derivation gives the function another."""
    x, z, mu = map(np.nan_to_num, (point.x, point.z, point.mu))
    b = [form.blocks[i].offset(x, z, mu) / (form.blocks[i].unit or 1) for i in indices]
    center = predictor.span.center
    shift = 0.0 if center is None else center @ predictor.w
    return replace(predictor, offset=np.reshape(b, predictor.offset.shape) + shift)


def _change_from_derived(own: Details, check: Check) -> float:
    """How far the solution's functions are from those that the derivation gives at this point."""
    derived = details(describe(Answer(check, check.claim, None, ""), own.link))
    if len(derived.functions) != len(own.functions):
        return np.inf
    return max((_change(f, g) for f, g in paired(own, derived)), default=0.0)


def _change(given: Predictor, moved: Predictor) -> float:
    """The largest difference of two functions, on the generators of both."""
    samples = (given.span.functionals, moved.span.functionals)
    arrays = ((p.coef, p.offset, s.axes) for p, s in zip((given, moved), samples, strict=True))
    if (
        given.w is moved.w is None
        and given.span.kernel == moved.span.kernel
        and all(map(np.array_equal, *arrays))
        and same_points(samples[0].points, samples[1].points)
    ):
        return 0.0
    try:
        before, after = (np.concatenate([p.apply(s) for s in samples]) for p in (given, moved))
    except (ValueError, IndexError):
        # One of the kernels does not take the other's points.
        return np.inf
    return relative(after - before, np.ptp(before) or np.abs(before).max())
