"""The Newton route, for smooth losses of values with linear constraints, and their duals.

A quadratic loss takes one factorization; further steps with it only remove rounding error.
"""

from collections.abc import Iterator

import numpy as np

from kernelopt.form.point import Point
from kernelopt.form.standard import Form
from kernelopt.solving.progress import Progress
from kernelopt.solving.route import Candidate, Refusal, Request
from kernelopt.solving.routes.newton.conjugate import Conjugate
from kernelopt.solving.routes.newton.descent import Descent
from kernelopt.solving.routes.newton.plans import plans
from kernelopt.solving.routes.newton.unknowns import Structure
from kernelopt.solving.transforms.entropies import entropies_apart

# Variables beside the functions' values, and rows that cannot wait until they are violated.
MOST_OTHERS, MOST_FIXED_ROWS = 2000, 4000
# So many constrained variables are cheap whatever the size of the loss.
FEW_CONSTRAINED = 8
# The first candidate of a growing subspace is this much better than the tolerance asks.
SUBSPACE_MARGIN = 1e-2


class Newton:
    name = "Newton"

    def refuses(self, form: Form) -> str | None:
        try:
            _read(entropies_apart(form)[0])
        except Refusal as refusal:
            return str(refusal)
        return None

    def memory(self, form: Form) -> float:
        return max(plan.memory for plan in plans(_read(entropies_apart(form)[0])[0]))

    def run(self, form: Form, start: Point | None, request: Request) -> Iterator[Candidate]:
        form, together = entropies_apart(form)
        structure, conjugate = _read(form)
        for span in {block.span for block in form.blocks}:
            span.require_psd()
        if conjugate is not None and start is not None:
            start = conjugate.primal_point(start)
        for point, label in _points(structure, start, request):
            # Another route would hide poor conditioning, and not mend it.
            is_final = not form.rows and (point.uncertainty or 0.0) > request.tol
            restored = point if conjugate is None else conjugate.dual_point(point)
            yield Candidate(together(restored), label, is_final=is_final)


NEWTON = Newton()


def _points(
    structure: Structure, start: Point | None, request: Request
) -> Iterator[tuple[Point, str]]:
    """Each plan goes on from where the one before it stopped."""
    for plan in plans(structure, request.seconds_left):
        descent, label = None, Newton.name
        # A subspace is first taken as far as the tolerance asks, and then as far as it goes.
        for goal in (SUBSPACE_MARGIN * request.tol, -1.0) if plan.ranks else (0.0,):
            try:
                with (
                    np.errstate(all="ignore"),
                    Progress(Newton.name, request, "step") as progress,
                ):
                    if descent is None:
                        descent = Descent(structure, plan.spaces(), start)
                    has_converged = descent.converge(goal, plan.most_passes, progress)
                    start = descent.point()
            except np.linalg.LinAlgError:
                break
            if descent.is_quadratic and not plan.ranks and not structure.form.rows:
                label = "factorization"
            if has_converged or plan.is_last:
                yield start, label
            if not has_converged:
                break


def _read(form: Form) -> tuple[Structure, Conjugate | None]:
    for block in form.blocks:
        if block.radius is not None:
            raise Refusal(f"{block.name!r} holds a norm other than as a squared term")
    for rows in form.rows:
        if not rows.cones.is_linear:
            raise Refusal(f"{rows.name!r} is neither linear nor a smooth loss of the values")
    if not form.losses:
        raise Refusal("no term is a smooth loss")
    if not form.blocks and form.is_quadratic:
        raise Refusal("the program has no function and no expansion")
    if form.expansions and not form.is_dual:
        raise Refusal(f"the expansion in {form.expansions[0].name!r} stands in a primal")
    for block in form.expansions:
        if not block.weight:
            raise Refusal(f"the expansion in {block.name!r} has no regularizer")
    conjugate = Conjugate(form) if form.is_dual else None
    structure = Structure(form if conjugate is None else conjugate.form)
    _require_mostly_smooth(structure, form)
    return structure, conjugate


def _require_mostly_smooth(structure: Structure, declared: Form) -> None:
    form = structure.form
    if form.blocks and not structure.n_loss_rows:
        raise Refusal(f"{declared.losses[0].name!r} is no smooth loss of a function's values")
    in_rows = form.A[:, structure.others]
    constrained, allowed = np.unique(in_rows.indices).size, structure.n_loss_rows // 2
    is_crowded = constrained > min(max(FEW_CONSTRAINED, allowed), MOST_OTHERS)
    if is_crowded or np.count_nonzero(structure.fixed_rows) > MOST_FIXED_ROWS:
        is_costly = structure.fixed_rows | (np.diff(in_rows.indptr) > 0)
        rows = max(form.rows, key=lambda rows: np.count_nonzero(is_costly[rows.at]))
        raise Refusal(f"{rows.name!r} has too many equalities or rows with variables of their own")
    if structure.others.size > MOST_OTHERS:
        raise Refusal(f"there are {structure.others.size} variables beside the functions' values")
