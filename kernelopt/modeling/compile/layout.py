"""The place in x of every variable: values first, then the declared ones, then auxiliaries."""

import math
from typing import Any

import cvxpy as cp
import numpy as np

from kernelopt.arrays import same_points
from kernelopt.form.standard import Columns
from kernelopt.kernels.span import Span
from kernelopt.modeling.atoms import Evaluation, Substitution
from kernelopt.modeling.compile.addends import Affine, added
from kernelopt.modeling.compile.generators import generators
from kernelopt.modeling.compile.lowering import Lowering
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.element import record
from kernelopt.modeling.function import Expansion, Function


class Layout:
    """x has `n` entries. Those from there to `width` serve only to read coefficients from.

    They are the placeholders of losses and norms, and the `shifts` of evaluated expansions: for
    each output, a constant added to all its values, and one added to those at its first points.
    """

    def __init__(self, declaration: Declaration, lowering: Lowering) -> None:
        self.columns: list[Columns] = []
        self.places: dict[int, np.ndarray] = {}
        self.spans: dict[Function, tuple[Span, np.ndarray]] = {}
        self.width = 0
        for function, name in declaration.function_names.items():
            self._place_values(declaration, function, name)
        placeholders = [loss.placeholder for loss in lowering.losses]
        placeholders += [
            u.placeholder for u in lowering.norms.values() if u.placeholder is not None
        ]
        skipped = {placeholder.id for placeholder in placeholders}
        for name, variable in declaration.variables.items():
            if variable.id not in self.places:
                self._place(name, "declared", variable.shape, variable)
        for variable, part in lowering.variables.values():
            if variable.id not in self.places and variable.id not in skipped:
                self._place(part, "auxiliary", variable.shape, variable)
        if not self.width:
            # A constant program still needs a column for a back end to hold.
            self._place("constant", "auxiliary", ())
        self.n = self.width
        for placeholder in placeholders:
            self.places[placeholder.id] = self._next(placeholder.size)
        calls = [
            n for n in declaration.nodes if isinstance(n, Substitution) and not n.is_constant()
        ]
        self._first = {c.owner: c.points for c in sorted(calls, key=lambda call: -call.order)}
        self.shifts: dict[Expansion, np.ndarray] = {
            owner: self._next(2 * math.prod(record(owner).output_shape)).reshape(2, -1)
            for owner in self._first
        }

    def beside(self, call: Substitution) -> Affine:
        is_first = same_points(call.points, self._first[call.owner])
        shifts = self.shifts[call.owner][: 2 if is_first else 1]
        return added([Affine.of_columns(s.repeat(call.shape[0])) for s in shifts], call.size)

    def _next(self, size: int) -> np.ndarray:
        self.width += size
        return np.arange(self.width - size, self.width)

    def _place(
        self, name: str, role: Any, shape: tuple[int, ...], variable: cp.Variable | None = None
    ) -> np.ndarray:
        index = self._next(math.prod(shape))
        at = slice(self.width - index.size, self.width)
        self.columns.append(Columns(name, role, shape, at, variable))
        if variable is not None:
            self.places[variable.id] = index
        return index

    def _place_values(self, declaration: Declaration, function: Function, name: str) -> None:
        span, sets, rows = generators(declaration, function)
        own = record(function)
        placed = [self._place(name, "values", (s.points.shape[0], *own.output_shape)) for s in sets]
        if span.has_axes:
            label, w = next(p for p in declaration.variables.items() if p[1] is own.coordinates)
            placed.append(self._place(label, "values", w.shape, w))
        index = np.hstack([part.reshape(math.prod(own.output_shape), -1) for part in placed])
        for node in declaration.nodes:
            if isinstance(node, Evaluation) and node.sample in rows:
                self.places[node.args[0].id] = index[:, rows[node.sample]].ravel()
        self.spans[function] = span, index
