"""Judge the routes' candidates, in each representation of the form, until a certificate holds."""

from collections.abc import Iterator
from heapq import nsmallest
from itertools import chain
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from kernelopt.arrays import EPSILON
from kernelopt.certify.check import Check
from kernelopt.certify.claim import Claim
from kernelopt.certify.residuals import violations
from kernelopt.certify.units import FLOOR
from kernelopt.certify.witness import WitnessPoint
from kernelopt.form.point import Point, is_finite
from kernelopt.form.standard import Form
from kernelopt.kernels import single_threaded_blas
from kernelopt.modeling.declaration import Declaration
from kernelopt.relative import relative
from kernelopt.solving.dispatch import candidates
from kernelopt.solving.interval import Interval, centered, with_zero_sum
from kernelopt.solving.predictors import predictors
from kernelopt.solving.rays import raise_if_falling
from kernelopt.solving.representations import representations
from kernelopt.solving.route import Candidate, Request
from kernelopt.solving.transforms.scaling import units_of
from kernelopt.solving.witness.complete import checked
from kernelopt.solving.witness.tightening import moved_to_witnesses

# Among answers that are this far from certified, the proved gap tells more than the worst error.
FAR_FROM_CERTIFIED = 1e-3
# An answer is moved to its witness so often. In 2,000 badly scaled programs, a third was no help.
MOST_MOVES = 2
# Without a witness the ranks are rough, so this many of the best answers get a full search for one.
THOROUGH_SEARCHES = 3


class Answer(NamedTuple):
    """`exact` is the same optimum with exact zeros, and `interval` how far b can move from it."""

    check: Check
    exact: Claim
    interval: Interval | None
    route: str


# An overflow in a route is no news to the user: the certificate speaks for the answer.
@np.errstate(all="ignore")
def search(declaration: Declaration, form: Form, start: Point | None, request: Request) -> Answer:
    """The first certified answer, or else the one that came closest."""
    best: list[tuple[Answer, Candidate]] = []
    failure: cp.SolverError | None = None
    is_free = request.refine and not request.options
    for equal in chain([form], representations(form) if is_free else ()):
        try:
            for found in _judged(declaration, equal, start if equal is form else None, request):
                if not (best or found[0].check.certificate.ok):
                    raise_if_falling(form, request)
                best = nsmallest(THOROUGH_SEARCHES, [*best, found], key=_rank) if best else [found]
        except cp.SolverError as error:
            failure = error
            if not best:
                raise_if_falling(form, request)
        if (best and is_sharp(best[0][0].check)) or request.is_late:
            break
    if not best or (hasattr(failure, "ray") and not best[0][0].check.certificate.ok):
        raise failure or cp.SolverError("every answer that was found overflows float64")
    with single_threaded_blas():
        answer, candidate = best[0] if best[0][0].check.certificate.ok else _thorough(best, request)
        if candidate.refined is None:
            return answer
        exact, interval = settled(
            declaration, answer.exact.form, Candidate(candidate.refined, ""), request
        )
    return answer._replace(exact=exact, interval=interval)


def _thorough(best: list[tuple[Answer, Candidate]], request: Request) -> tuple[Answer, Candidate]:
    """The first that a full search for a witness certifies, or else the first, with its bounds."""
    found = []
    for answer, candidate in best:
        check = checked(answer.check.claim, request.tol, is_late=request.is_overdue)
        found.append((answer._replace(check=check), candidate))
        if check.certificate.ok or request.is_late:
            break
    return found[-1] if found[-1][0].check.certificate.ok else found[0]


def _rank(found: tuple[Answer, Candidate]) -> tuple[float, ...]:
    return rank_of(found[0].check)


def is_sharp(check: Check) -> bool:
    """Whether the answer is certified, and by so wide a margin that no better one is sought."""
    found = check.certificate
    if not found.ok:
        return False
    is_close = found.residuals.get("distance", 0.0) <= check.tol**1.5
    return (is_close and not any(_has_tight_rows(p) for p in check.pair.points)) or (
        max(check.remoteness) <= FLOOR * 10 and check.floor.gap == 0
    )


def _has_tight_rows(point: WitnessPoint) -> bool:
    return any(point.is_met[c.at].any() for c in point.side.conditions if not c.cones.is_zero)


def rank_of(check: Check) -> tuple[float, ...]:
    """Less is better. An answer for which no witness was found is ranked by what it violates."""
    found = check.certificate
    if found.ok:
        return 0.0, max(*check.remoteness, found.residuals.get("distance", 0.0))
    errors = [error for side in check.claim.sides for _, error in violations(side)]
    errors += [found.residuals.get(name, 0.0) for name in ("conversion", "rounding")]
    errors += [check.claim.point.uncertainty or 0.0, relative(check.pair.gap, check.size)]
    doubt = check.tol**0.5
    if np.isfinite(found.gap):
        # The whole gap has the objective's rounding, which says nothing of a better w.
        errors += [
            found.gap * (found.gap > doubt),
            min(found.residuals.get("distance", 0.0), doubt / 2),
        ]
        # A primal's answer is as good as its own objective, whatever its multipliers.
        upper = check.pair.ends[1]
        own = upper + abs(upper - check.reported)
        is_own = not check.claim.form.is_dual and max(errors) >= FAR_FROM_CERTIFIED
        rest = 0.0, own if is_own else found.gap * check.size
    else:
        # Small residuals with no witness can still be far from the optimum.
        errors.append(doubt)
        rest = 1.0, float(np.log(np.clip(errors, EPSILON, 1)).mean())
    return float(units_of(np.clip(max(errors), check.tol, FAR_FROM_CERTIFIED))), *rest


def _judged(
    declaration: Declaration, form: Form, start: Point | None, request: Request
) -> Iterator[tuple[Answer, Candidate]]:
    tried: list[Answer] = []
    for candidate in _without_repeats(candidates(form, start, request)):
        if not is_finite(form, candidate.point):
            continue
        answer = judge(declaration, form, candidate, request, bounds=False)
        yield answer, candidate
        if is_sharp(answer.check) or candidate.is_final or request.is_late:
            return
        if request.refine and all(block.span.kernel.explicit for block in form.blocks):
            tried = [min([*tried, answer], key=lambda each: rank_of(each.check))]
    for _ in range(MOST_MOVES):
        if not tried or (best := min(tried, key=lambda a: rank_of(a.check))).check.certificate.ok:
            return
        tried = []
        for point in moved_to_witnesses(best.check.claim):
            if is_finite(form, point) and not request.is_late:
                candidate = Candidate(point, best.route, is_raw=True)
                tried.append(judge(declaration, form, candidate, request, bounds=False))
                yield tried[-1], candidate


def _without_repeats(found: Iterator[Candidate]) -> Iterator[Candidate]:
    """Refinements often end on one point, and each check of it would be the same."""
    seen = set()
    for candidate in found:
        point = candidate.point
        arrays = [point.x, point.z, point.mu, *chain(*point.vectors)]
        key = hash((candidate.is_raw, *(a.tobytes() for a in arrays if a is not None)))
        if key not in seen or candidate.is_final:
            yield candidate
        seen.add(key)


def judge(
    declaration: Declaration,
    form: Form,
    candidate: Candidate,
    request: Request,
    bounds: bool = True,
) -> Answer:
    with single_threaded_blas():
        claim, interval = settled(declaration, form, candidate, request)
        return Answer(
            checked(claim, request.tol, bounds=bounds, is_late=request.is_overdue),
            claim,
            interval,
            candidate.route,
        )


def settled(
    declaration: Declaration, form: Form, candidate: Candidate, request: Request
) -> tuple[Claim, Interval | None]:
    """Settle the intercept, make the predictors, and only then evaluate them."""
    point, interval = candidate.point, None
    if not candidate.is_raw:
        point, interval = centered(form, point, request)
    if request.centers_intercepts:
        point = with_zero_sum(form, point)
    return Claim(declaration, form, predictors(form, point), point), interval
