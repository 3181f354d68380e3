"""Choose routes for a program, and keep going until a certificate holds."""

from collections.abc import Iterator

import cvxpy as cp

from kernelopt.kernels import require_psd, single_threaded_blas
from kernelopt.limits import MemoryLimitError
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.form import Form
from kernelopt.modeling.losses import Squares
from kernelopt.modeling.standardize import standard_form
from kernelopt.solving.audit import Audit
from kernelopt.solving.backends import require_able
from kernelopt.solving.describe import describe
from kernelopt.solving.direct import direct_route
from kernelopt.solving.interval import Interval, centered
from kernelopt.solving.lifting import Lifting
from kernelopt.solving.point import Candidate, Request
from kernelopt.solving.rays import raise_if_unattained, raise_if_unpriced
from kernelopt.solving.readout import Readout
from kernelopt.solving.smooth import is_smooth, smooth_route
from kernelopt.solving.solution import Solution
from kernelopt.solving.working_set import box_reading, working_set_route

# Smaller programs, and narrower explicit features, are quicker by the direct route.
FEWEST_POINTS = 100
FEWEST_FEATURES = 200
# Once a fast route has an answer, the direct route tries to better it only up to this many points.
SECOND_OPINION_SIZE = 2500


def solve(declaration: Declaration, readout: Readout, request: Request) -> Solution:
    """The first certified answer, or else the one that came closest."""
    with single_threaded_blas():
        form = standard_form(declaration)
    if request.solver is not None:
        require_able(request.solver, form)
    _require_minimizer(form, request)
    failures: list[str] = []
    best: tuple[Audit, Candidate, Interval | None] | None = None
    for candidate in _candidates(form, request, failures):
        with single_threaded_blas():
            point, room = (
                (candidate.point, None) if candidate.is_raw else centered(form, candidate.point)
            )
            audit = Audit(declaration, form, point, request.tol)
        if best is None or audit.certificate._worst[1] < best[0].certificate._worst[1]:
            best = audit, candidate, room
        if audit.certificate.ok or candidate.is_final or request.is_late:
            break
    if best is None:
        raise cp.SolverError(f"no back end returned a point ({'; '.join(dict.fromkeys(failures))})")
    audit, candidate, room = best
    exact = audit
    if candidate.refined is not None:
        point, room = centered(form, candidate.refined)
        exact = Audit(declaration, form, point, request.tol)
    return describe(audit, exact, room, candidate.route, readout)


def _require_minimizer(form: Form, request: Request) -> None:
    is_logistic = any(not isinstance(loss, Squares) for loss in form.losses)
    if is_logistic and any(not f.weight and f.radius is None for f in form.functions):
        raise_if_unattained(Lifting(form), request)
    if form.rows_of_kind("exponential").any() and any(e.vanishes for e in form.expansions):
        raise_if_unpriced(Lifting(form), request)


def _candidates(form: Form, request: Request, failures: list[str]) -> Iterator[Candidate]:
    is_free = request.solver is None and request.refine
    spans = {block.span for block in form.blocks}
    is_large = sum(span.size for span in spans) >= FEWEST_POINTS and not all(
        span.is_narrow and span.features.shape[1] <= FEWEST_FEATURES for span in spans
    )
    has_answer = False
    if is_free and (is_large or is_smooth(form)):
        for candidate in _fast_route(form, request):
            has_answer = True
            yield candidate
    if has_answer and any(span.size > SECOND_OPINION_SIZE and not span.is_narrow for span in spans):
        return
    try:
        yield from direct_route(form, request, failures)
    except MemoryLimitError:
        if not has_answer:
            raise
    if is_free and not (is_large or has_answer):
        # It works on the kernel's own entries, so it can succeed where a factor falls short.
        yield from _fast_route(form, request)


def _fast_route(form: Form, request: Request) -> Iterator[Candidate]:
    if is_smooth(form):
        _require_convex(form, complete=True)
        yield from smooth_route(form, request)
    elif reading := box_reading(form):
        _require_convex(form, complete=False)
        yield from working_set_route(reading, request)


def _require_convex(form: Form, complete: bool) -> None:
    for span in {block.span for block in form.blocks}:
        require_psd(span.kernel, span.points, complete=complete)
