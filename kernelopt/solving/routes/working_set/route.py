"""What the working-set route takes, what it needs, and how it runs."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from kernelopt.form.point import Point
from kernelopt.form.standard import Form
from kernelopt.kernels import single_threaded_blas
from kernelopt.solving.progress import Progress
from kernelopt.solving.route import Candidate, Request
from kernelopt.solving.routes.working_set.conversion import BoxProgram
from kernelopt.solving.routes.working_set.finish import FINISH_BYTES_PER_ENTRY
from kernelopt.solving.routes.working_set.hessian import wide_variables
from kernelopt.solving.routes.working_set.ray import raise_if_runaway
from kernelopt.solving.routes.working_set.rounds import converge
from kernelopt.solving.routes.working_set.start import first_state
from kernelopt.solving.routes.working_set.state import State

# Every working set holds a variable for each dense row, and DAQP's cost is cubic in its size.
# The direct route does better beyond a few of them and this share of the generators.
MOST_DENSE_ROWS, FEW_DENSE_ROWS, DENSE_ROW_SHARE = 1000, 64, 0.125
# Below this tolerance, the exact finish is sooner there than descent.
TIGHT = 1e-5
# For `memory`: copies of each dense table, the bytes of a nonzero through presolve, the vectors
# that are kept (counted as nonzeros), and the size of a finish on well-conditioned data.
COPIES, BYTES_PER_NONZERO, VECTORS, USUAL_FINISH_SIZE = 3, 100, 4, 2500
# A second opinion on a converged point seldom helps, and is sought only where it is cheap.
SECOND_OPINION_VARIABLES = 500


class WorkingSet:
    name = "working set (DAQP)"

    def __init__(self) -> None:
        self._programs: WeakKeyDictionary[Form, BoxProgram] = WeakKeyDictionary()

    def _program(self, form: Form) -> BoxProgram:
        if form not in self._programs:
            self._programs[form] = BoxProgram(form)
        return self._programs[form]

    def refuses(self, form: Form) -> str | None:
        for rows in form.rows:
            if not rows.cones.is_linear:
                return f"{rows.name!r} is not piecewise linear: it needs the {rows.cones.name} cone"
        for loss in form.losses:
            if not loss.is_quadratic:
                return f"{loss.name!r} is a smooth loss other than squares"
        if not form.blocks:
            return "the program has no function or expansion"
        for block in form.blocks:
            if block.radius is not None:
                return f"the norm in {block.name!r} is not a squared one in the objective"
            if not block.weight:
                return f"no term of the objective is the squared norm of {block.name!r}"
        for expansion in form.expansions:
            if expansion.is_evaluated:
                return f"the expansion in {expansion.name!r} is evaluated, so rows hold its kernel"
        if form.functions and form.expansions:
            first, second = form.functions[0].name, form.expansions[0].name
            return f"{first!r} holds a function and {second!r} an expansion; it takes one kind only"
        program = self._program(form)
        if np.any(program.box.low > program.box.high):
            return "the bounds on a variable or multiplier contradict each other"
        limit = min(FEW_DENSE_ROWS + int(DENSE_ROW_SHARE * program.box.m.size), MOST_DENSE_ROWS)
        if program.couplings.n_dense > limit:
            return (
                f"{_most_coupling(form)!r} ties the dual's variables together by "
                f"{program.couplings.n_dense:,} equations, and the limit is {limit:,} at this size"
            )
        return None

    def memory(self, form: Form) -> float:
        """A finish on more variables than is usual checks the limit when it comes to that."""
        box, n_dense = self._program(form).box, self._program(form).couplings.n_dense
        wide = int(wide_variables(box).sum())
        tables = 8 * COPIES * (box.p.size * (wide + n_dense) + box.m.size * wide)
        finish_size = min(box.p.size, USUAL_FINISH_SIZE + 2 * (wide + n_dense))
        entries = box.M.nnz + box.G.nnz + VECTORS * (box.p.size + box.m.size)
        return float(tables + BYTES_PER_NONZERO * entries + FINISH_BYTES_PER_ENTRY * finish_size**2)

    def run(self, form: Form, start: Point | None, request: Request) -> Iterator[Candidate]:
        for span in dict.fromkeys(block.span for block in form.blocks):
            span.require_psd()
        program, tol = self._program(form), request.tol if request.tol > TIGHT else 0.0
        while True:
            # Idle BLAS threads spin after each small product, on the cores that kernel tiles need.
            with single_threaded_blas(), Progress(self.name, request) as progress:
                if (state := first_state(form, program, start, request)) is None:
                    return
                is_exact = not state.a.size or _solve(form, program, state, progress, tol)
                start = program.point(form, state.answer(), state.values)
            if not (request.is_late or program.respects_budgets(state.a)):
                program = BoxProgram(form, relax=False)
                continue
            is_final = is_exact and state.a.size > SECOND_OPINION_VARIABLES
            yield Candidate(start, self.name, is_final=is_final)
            if is_exact or not tol:
                return
            tol = 0.0


WORKING_SET = WorkingSet()


def _solve(form: Form, program: BoxProgram, state: State, progress: Progress, tol: float) -> bool:
    """True at the optimum. It stops sooner if the gap is well within `tol`."""
    latest = state

    def suffices(now: State) -> bool:
        nonlocal latest
        latest = now
        raise_if_runaway(form, program, now, progress.request)
        return tol > 0 and now.gap() <= tol / 2

    return converge(state, lambda: progress.is_late(lambda: latest.gap()), suffices)


def _most_coupling(form: Form) -> str:
    """The variable of a primal, or the constraint of a dual, that brings the most equations."""
    if form.functions:
        others = [columns for columns in form.columns if columns.role != "values"]
        return max(others, key=lambda columns: np.prod(columns.shape)).name
    is_coupling = np.diff(form.A.indptr) > 1
    counts = {rows.name: int(is_coupling[rows.at].sum()) for rows in form.rows}
    counts |= {loss.name: loss.e.size for loss in form.losses}
    return max(counts, key=counts.__getitem__)
