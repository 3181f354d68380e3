"""Damped Newton steps, with more rows as they are violated and more directions as w needs them."""

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON
from kernelopt.form.point import Point
from kernelopt.kernels.cluster.session import in_time
from kernelopt.kernels.span import Vector
from kernelopt.relative import relative
from kernelopt.solving.progress import Progress
from kernelopt.solving.route import Request
from kernelopt.solving.routes.newton.hessian import FactoredHessian
from kernelopt.solving.routes.newton.least_norm import LeastNorm
from kernelopt.solving.routes.newton.model import LossModel, inside, slopes_at
from kernelopt.solving.routes.newton.reduced import WorkingRows
from kernelopt.solving.routes.newton.spaces import Space
from kernelopt.solving.routes.newton.subproblem import NoStep
from kernelopt.solving.routes.newton.system import NewtonSystem
from kernelopt.solving.routes.newton.unknowns import Structure, Unknowns

MOST_NEWTON_STEPS, MOST_PASSES = 200, 1000
# Rows are taken in batches of at least the first size, up to the second in all.
FIRST_ROWS, MOST_ROWS = 256, 4000
# Relative sizes of a step. Without a regularizer, the last one measures w's rounding, so it must
# be nothing else. A step below ROUGH is near enough for a pass over the kernel to be of use, and
# below QUADRATIC only rounding keeps steps from shrinking.
SETTLED_STEP, SETTLED_UNREGULARIZED, ROUGH, QUADRATIC = 1e-13, 1e-17, 0.1, 1e-7
# The share of a step's residual that conjugate gradients leave, before and after the last pass.
ROUGH_RESIDUAL, FINE_RESIDUAL = 1e-2, 1e-4
# After this many passes with no better error, it is rounding.
MOST_STALE_PASSES = 12
# The rate of convergence is measured over this many passes.
WINDOW = 4
ROW_ROUNDING = 16 * EPSILON


class Descent:
    """x follows from w and the other variables. z and mu are the multipliers.

    y has the losses' arguments. It is D x + e once x `is_inside` their domains, but for rounding.
    """

    def __init__(self, structure: Structure, spaces: list[Space], start: Point | None) -> None:
        self.structure, self.spaces = structure, spaces
        self.form = form = structure.form
        self.is_quadratic = form.is_quadratic
        self.is_coupled = not all(loss.is_entrywise for loss in form.losses)
        self.is_regularized = all(space.weights.all() for space in spaces)
        self.unknowns = Unknowns(structure, spaces)
        self.w = self.last_step = np.zeros(self.unknowns.weights.size)
        self.x, self.z = np.zeros(form.q.size), np.zeros(form.b.size)
        self.is_equality, self.magnitudes = form.is_equation, abs(form.A)
        self.working, self.A = np.zeros(0, dtype=int), sp.csr_array((0, form.q.size))
        self.system: NewtonSystem | None = None
        # How far the values are from those of Φᵀc, relative to their size.
        self.error = 0.0 if all(space.is_complete for space in spaces) else np.inf
        # The last step's size: relative, and as it bears on the losses being quadratic along it.
        self.change = self.reach = 1.0
        self._begin(start)
        self.y = inside(form, y := form.D @ self.x + form.e)
        self.is_inside = np.array_equal(self.y, y)
        self.mu = self.expected = slopes_at(form, self.y)

    def _begin(self, start: Point | None) -> None:
        form = self.form
        is_working = self.structure.fixed_rows | (form.b.size <= FIRST_ROWS)
        if start is not None:
            self.z = np.where(self.is_equality, start.z, np.maximum(start.z, 0))
            is_working |= self.z > 0
        self._add_rows(np.flatnonzero(is_working))
        if start is None or not self.is_regularized:
            return
        matrices = [space.start([start.vectors[j] for j in space.outputs]) for space in self.spaces]
        self._regrow()
        self.w, self.x = self.unknowns.deflated(Unknowns.flat(matrices)), start.x.copy()
        self._read_values()
        penalty = self.unknowns.weights * self.w @ self.unknowns.covector(self.w, self.x) / 2
        at_zero = np.fmin(form.smooth_objective(0 * self.x), np.inf)
        if not (self.is_quadratic or form.smooth_objective(self.x) + penalty <= at_zero):
            # Far out, a logistic loss has no curvature to steer by.
            self.w, self.x = 0 * self.w, 0 * self.x
            self._read_values()

    def converge(self, goal: float, most_passes: float, progress: Progress) -> bool:
        """Go on until `error` is below the goal or stops falling. False if the passes run out."""
        errors: list[float] = []
        while True:
            is_stale = bool(errors) and len(errors) - errors.index(min(errors)) > MOST_STALE_PASSES
            is_last = self.error <= goal or errors[-1:] == [0] or is_stale
            self._descend(is_last, progress)
            if self._is_late(progress):
                return True
            if self._add_violated():
                if not all(space.is_complete for space in self.spaces):
                    self.error, errors = np.inf, []
                continue
            if is_last:
                return self.error <= max(goal, QUADRATIC)
            ahead = _passes_ahead(errors, max(goal, EPSILON))
            if len(errors) >= most_passes or ahead > most_passes:
                return False
            if not in_time(self._enlarge, ahead):
                self._regrow()
                self._read_values()
                return True
            errors.append(self.error)

    def point(self) -> Point:
        x, coef, uncertainties = self.x.copy(), self._coefficients(), []
        vectors: dict[int, Vector] = {}
        parts = zip(self.spaces, *map(self.unknowns.split, (self.w, self.last_step)), strict=True)
        for space, w, last_step in parts:
            found = space.vectors(w, x, coef[space.columns], self.x[space.columns])
            if self.error > QUADRATIC:
                found = [vector._replace(values=None) for vector in found]
            vectors.update(zip(space.outputs, found, strict=True))
            if isinstance(space, LeastNorm) and space.span.is_narrow:
                uncertainties.append(space.uncertainty(w, last_step, self.x))
        ordered = tuple(vectors[j] for j in sorted(vectors))
        uncertainty = max(uncertainties, default=None)
        return Point(x, self.z.copy(), self.mu, ordered, uncertainty=uncertainty)

    def _is_late(self, progress: Progress) -> bool:
        return progress.is_late(lambda: max(min(self.error, 1.0), self.change))

    def _descend(self, is_last: bool, progress: Progress) -> None:
        settled = SETTLED_STEP if self.is_regularized else SETTLED_UNREGULARIZED
        previous = np.inf
        for _ in range(MOST_NEWTON_STEPS):
            try:
                self._step(FINE_RESIDUAL if is_last else ROUGH_RESIDUAL, progress.request)
            except NoStep:
                if not progress.request.is_late:
                    raise
            if not self.is_inside and not self._is_late(progress):
                continue
            is_near = self.is_quadratic or self.reach < (QUADRATIC if is_last else ROUGH)
            is_stuck = is_near and (self.change > previous / 2 or not is_last)
            if is_stuck or self.change < settled or self._is_late(progress):
                return
            previous = self.change
        if not self.is_inside:
            raise NoStep

    def _model(self) -> LossModel:
        form = self.form
        y = form.D @ self.x + form.e
        if form.needs_positive.any():
            # An entropy's optimum can be far nearer to zero than the rounding of D x + e.
            least = ROW_ROUNDING * (abs(form.D) @ self._sizes() + np.abs(form.e)) * self.is_inside
            is_near = (y > self.y / 2) & self.is_inside
            y = np.where(form.needs_positive, np.maximum(np.where(is_near, y, self.y), least), y)
        return LossModel(form, self.x, y, self.expected)

    def _step(self, goal: float, request: Request) -> None:
        form, unknowns, x, model = self.form, self.unknowns, self.x, self._model()
        if not np.isfinite(model.diagonal).all():
            raise NoStep
        system = self._system(model.diagonal, request)
        mu = model.slopes + model.times(model.lead)
        gradient = form.lagrangian_gradient(self.z, mu)
        in_w = unknowns.weights * self.w + unknowns.pull(gradient)
        residual, rows = (-in_w, -gradient[self.structure.others]), self._rows(self.working)
        if self.is_coupled or not np.array_equal(model.diagonal, system.hessian.curvature):
            step = system.iterated_step(residual, rows, model, goal)
        else:
            step = system.step(residual, rows)[0]
        if not np.isfinite(step.x).all():
            raise NoStep
        is_value = self.structure.block_of >= 0
        self.change = relative(step.x[is_value], max(np.abs(x).max(), np.abs(step.x).max()))
        target, self.expected = form.D @ (x + step.x) + form.e, mu + model.bend(step.x)
        length = 1.0
        if not self.is_quadratic:
            # The other variables count by their effect, as some may have none.
            last_mu = model.slopes - model.edge_prices
            self.change = max(self.change, relative(self.expected - last_mu, np.abs(last_mu).max()))
            # Where the optimum is w = 0, only the losses give a scale.
            self.reach = min(self.change, model.reach(target - model.y))
            if self.reach > QUADRATIC or not self.is_inside:
                curve = step.w @ (unknowns.weights * unknowns.covector(step.w, step.x))
                length = model.step_length(
                    target, curve, self.is_inside, lambda: self._longest(step.x)
                )
                if not length:
                    raise NoStep
        self.w, self.x = self.w + length * step.w, x + length * step.x
        self.y, self.is_inside = (
            (1 - length) * model.y + length * target,
            self.is_inside or length == 1,
        )
        self.mu = self.expected if length == 1 else slopes_at(form, self.y)
        self.z[self.working] -= min(length, 1) * step.y
        self.last_step = step.w
        self._read_values()

    def _longest(self, dx: np.ndarray) -> float:
        """The multiple of the step at which a row would be violated."""
        rows, rise = self._rows(slice(None)), self.form.A @ dx
        fall = np.where(rows.is_equality, np.abs(rise), -rise)
        room = rows.rounding + np.where(rows.is_equality, 0, np.maximum(rows.slack, 0))
        return float((room[fall > 0] / fall[fall > 0]).min(initial=np.inf))

    def _system(self, curvature: np.ndarray, request: Request) -> NewtonSystem:
        hessian = None if self.system is None else self.system.hessian
        if (
            self.system is None
            or hessian is None
            or not hessian.suits(curvature, self.system.is_stale)
        ):
            # The old factors are let go first, as they may be as large as the Gram matrix.
            hessian = self.system = None
            hessian = FactoredHessian(self.unknowns, curvature)
        elif hessian.unknowns is not self.unknowns:
            hessian = FactoredHessian(self.unknowns, hessian.curvature, hessian)
        if self.system is None or self.system.hessian is not hessian or self.system.A is not self.A:
            self.system = NewtonSystem(hessian, self.A, request)
        return self.system

    def _read_values(self) -> None:
        for space, w in zip(self.spaces, self.unknowns.split(self.w), strict=True):
            self.x[space.columns] = space.values(w) + space.offset()

    def _coefficients(self) -> np.ndarray:
        """The c for which the multipliers ask, in the columns of the values."""
        coef = -self.form.lagrangian_gradient(self.z, self.mu)
        for space in self.spaces:
            coef[space.columns] /= np.where(space.weights > 0, space.weights, 1)
        return coef

    def _enlarge(self, ahead: float) -> None:
        coef, lacking = self._coefficients(), np.zeros(self.x.size)
        for space in self.spaces:
            lacking[space.columns] = space.enlarge(coef[space.columns], ahead)
        self.error = max(
            relative(lacking, np.abs(self.x[self.structure.block_of >= 0]).max(initial=0)),
            relative(self._model().bend(lacking), np.abs(self.mu).max()),
        )
        self._regrow()
        self._read_values()

    def _regrow(self) -> None:
        grown = Unknowns(self.structure, self.spaces)
        if grown.weights.size > self.w.size:
            self.w, self.unknowns = grown.padded(self.w, self.unknowns), grown
            self.last_step = 0 * self.w

    def _sizes(self) -> np.ndarray:
        """A value that happens to be small has the rounding of the others, for its length."""
        sizes = np.abs(self.x)
        for space in self.spaces:
            n = space.span.n_functionals
            at, lengths = space.columns[:n], space.span.lengths[:n, None]
            sizes[at] = lengths * (sizes[at] / np.where(lengths > 0, lengths, 1)).max(axis=0)
        return sizes

    def _rows(self, index: np.ndarray | slice) -> WorkingRows:
        form = self.form
        sizes = self._sizes() if form.rows else self.x
        slack, terms = form.A @ self.x + form.b, self.magnitudes @ sizes + np.abs(form.b)
        rounding = ROW_ROUNDING * terms
        return WorkingRows(slack[index], self.z[index], rounding[index], self.is_equality[index])

    def _add_violated(self) -> bool:
        if self.working.size == self.z.size:
            return False
        rows = self._rows(slice(None))
        is_violated = rows.slack < -rows.rounding
        is_violated[self.working] = False
        violated = np.flatnonzero(is_violated)
        worst = violated[np.argsort(rows.slack[violated] / rows.rounding[violated])]
        self._add_rows(worst[: max(FIRST_ROWS, np.count_nonzero(self.z))])
        return bool(violated.size)

    def _add_rows(self, rows: np.ndarray) -> None:
        if not rows.size:
            return
        if self.working.size + rows.size > MOST_ROWS:
            raise NoStep
        self.working = np.r_[self.working, rows]
        self.A = self.form.A[self.working]
        for space in self.spaces:
            if not space.is_complete:
                parts = [self.form.A[rows][:, index] for index in space.columns.T]
                used = [part[np.diff(part.indptr) > 0] for part in parts]
                space.include(sp.csr_array(sp.vstack(used).T))
        self._regrow()


def _passes_ahead(errors: list[float], goal: float) -> float:
    """How many more it takes at the present rate, which as a rule improves; 0 if it is unknown."""
    if len(errors) <= WINDOW + 1:
        return 0.0
    earlier, least = min(errors[:-WINDOW]), min(errors)
    gain = max(np.log(earlier / least) / WINDOW, 1 / MOST_PASSES)
    return min(np.log(least / goal) / gain, MOST_PASSES) if least > QUADRATIC else 0.0
