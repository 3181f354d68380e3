"""One step of the Newton route: w is eliminated, and the other variables and rows border it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import Points, dense
from kernelopt.form.losses import diagonal
from kernelopt.limits import require_memory
from kernelopt.solving.linalg.kkt import Pair
from kernelopt.solving.route import Request
from kernelopt.solving.routes.newton.hessian import FactoredHessian
from kernelopt.solving.routes.newton.model import LossModel
from kernelopt.solving.routes.newton.reduced import MOST_GUESSES, ReducedProgram, WorkingRows
from kernelopt.solving.routes.newton.unknowns import Structure

# Of conjugate gradients. Past the second number, factoring again is the cheaper.
MOST_ITERATIONS, STALE_ITERATIONS = 300, 40
# Damping keeps rounding from driving variables along a direction that changes nothing.
NULL_SPACE_DAMPING = 1e-10
# Up to this many entries, a dense border beats the overhead of a sparse one.
DENSE_BORDER = 100_000


class Step(NamedTuple):
    """The changes in w and x, and minus that in the working rows' multipliers."""

    w: np.ndarray
    x: np.ndarray
    y: np.ndarray

    def plus(self, factor: float, other: "Step") -> "Step":
        return Step(*(mine + factor * theirs for mine, theirs in zip(self, other, strict=True)))


class NewtonSystem:
    """The system at the curvature for which `hessian` was factored, with the rows A.

    Where the true curvature is another, or ties outputs together, it preconditions conjugate
    gradients. A residual is a pair: its part in w, and its part in the other variables.
    """

    def __init__(self, hessian: FactoredHessian, A: sp.csr_array, request: Request) -> None:
        self.hessian, self.A = hessian, A
        self.is_stale = False
        self.unknowns = unknowns = hessian.unknowns
        form, self.others = unknowns.form, unknowns.structure.others
        p, size = self.others.size, self.others.size + A.shape[0]
        require_memory(48 * size**2, f"a step with {size} rows and variables beside the functions")
        border = _border(unknowns.structure, hessian.curvature, A)
        corner = np.zeros((size, size))
        corner[:p] = dense(border[self.others])
        corner[p:, :p] = corner[:p, p:].T
        self.links = []
        for group in hessian.groups:
            links = [border[form.functions[j].columns] for j in group.outputs]
            linked = np.flatnonzero(sum(abs(link).sum(axis=0) for link in links))
            pairs = [
                unknowns.space_of[j].functionals(link if linked.size == size else link[:, linked])
                for j, link in zip(group.outputs, links, strict=True)
            ]
            pulled, covectors = (np.concatenate(side) for side in zip(*pairs, strict=True))
            responses = group.solve(pulled)
            corner[np.ix_(linked, linked)] -= covectors.T @ responses
            self.links.append((group.at, linked, covectors, responses))
        corner = (corner + corner.T) / 2
        own = hessian.own[self.others]
        self.reduced = ReducedProgram(corner[:p, :p], corner[p:, :p], -corner[p:, p:], own, request)

    def step(self, residual: Pair, rows: WorkingRows) -> tuple[Step, np.ndarray]:
        """The optimum of the factored model, and the rows that are active there."""
        dw, g, moved = self._eliminate(residual)
        (du, y), active = self.reduced.solve(g, rows.slack + moved, rows)
        return self._substitute(residual, dw, du, y), active

    def iterated_step(
        self, residual: Pair, rows: WorkingRows, curvature: LossModel, goal: float
    ) -> Step:
        """The optimum at the true curvature, with this share of the residual left."""
        modelled, active = self.step(residual, rows)
        step = modelled
        for _ in range(MOST_GUESSES):
            step = self._conjugate_gradients(step, active, residual, curvature, goal)
            wrong = rows.misjudged(active, rows.slack + self.A @ step.x, step.y)
            if not wrong.any():
                return step
            active = active ^ wrong
            step = self._on_active(active, residual, rows.slack, rows.z)
        return modelled

    def _eliminate(self, residual: Pair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The step in w alone, what it leaves to the other variables, and the rows' move."""
        dw, p = self.hessian.solve(self.unknowns.deflated(residual[0])), self.others.size
        moved = np.zeros(p + self.A.shape[0])
        for at, linked, covectors, _ in self.links:
            moved[linked] += dw[at] @ covectors
        return dw, residual[1] - moved[:p], moved[p:]

    def _substitute(self, residual: Pair, dw: np.ndarray, du: np.ndarray, y: np.ndarray) -> Step:
        border = np.concatenate([du, y])
        for at, linked, _, responses in self.links:
            dw[at] -= responses @ border[linked]
        dw = self.unknowns.deflated(dw)
        dx = self.unknowns.values(dw)
        dx[self.others] = du
        return Step(dw, dx, y)

    def _on_active(
        self, active: np.ndarray, residual: Pair, slack: np.ndarray, z: np.ndarray
    ) -> Step:
        dw, g, moved = self._eliminate(residual)
        return self._substitute(residual, dw, *self.reduced.on_active(active, g, slack + moved, z))

    def _conjugate_gradients(
        self, step: Step, active: np.ndarray, right: Pair, curvature: LossModel, goal: float
    ) -> Step:
        """Improve a step that meets the active rows, along directions that leave them tight."""
        zero = np.zeros(active.size)
        start = self._inner(self._image(step._replace(y=zero), curvature), step)
        residual = _less(right, 1.0, self._image(step, curvature))
        corrected = direction = self._on_active(active, residual, zero, zero)
        power = self._inner(residual, corrected)
        for iteration in range(MOST_ITERATIONS):
            self.is_stale = iteration > STALE_ITERATIONS
            if not power > goal**2 * abs(start):
                break
            image = self._image(direction, curvature)
            stiffness = self._inner(image, direction)
            if not stiffness > 0:
                break
            step = step.plus(power / stiffness, direction)
            residual = _less(residual, power / stiffness, image)
            corrected = self._on_active(active, residual, zero, zero)
            power, earlier = self._inner(residual, corrected), power
            direction = corrected.plus(power / earlier, direction)
        # What is left is small, and may lie where the kernel's inner product is blind.
        return step.plus(1.0, corrected)

    def _image(self, step: Step, curvature: LossModel) -> Pair:
        unknowns = self.unknowns
        force = unknowns.form.D.T @ curvature.bend(step.x) + step.y @ self.A
        damping = NULL_SPACE_DAMPING * self.hessian.own[self.others] * step.x[self.others]
        return unknowns.weights * step.w + unknowns.pull(force), force[self.others] + damping

    def _inner(self, residual: Pair, step: Step) -> float:
        in_w = residual[0] @ self.unknowns.covector(step.w, step.x)
        return float(in_w + residual[1] @ step.x[self.others])


def _border(structure: Structure, curvature: np.ndarray, A: sp.csr_array) -> Points:
    """The columns of the system, in x, for the other variables and for the rows."""
    D, others = structure.form.D, structure.others_in_losses
    if sum(D.shape) * (others.shape[1] + A.shape[0]) <= DENSE_BORDER:
        return np.hstack([D.T @ (curvature[:, None] * others.toarray()), A.toarray().T])
    return sp.hstack([D.T @ (diagonal(curvature) @ others), A.T], format="csr")


def _less(first: Pair, factor: float, second: Pair) -> Pair:
    return first[0] - factor * second[0], first[1] - factor * second[1]
