"""From a declaration to its standard form, with no kernel evaluated."""

import math

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.form.blocks import ZERO_VECTOR, ExpansionBlock, FunctionBlock, SparseVector
from kernelopt.form.cones import NonnegativeCones
from kernelopt.form.losses import Loss, Squares
from kernelopt.form.standard import Errors, Form, Remainders, Rows, selection, slices
from kernelopt.modeling.compile import intercepts
from kernelopt.modeling.compile.addends import Affine, added
from kernelopt.modeling.compile.affine import Coefficients
from kernelopt.modeling.compile.collect import (
    Collected,
    coefficient_sums,
    collected,
    errors_of,
    piled,
)
from kernelopt.modeling.compile.layout import Layout
from kernelopt.modeling.compile.lowering import ConeRows, Lowering, NormUse
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.element import record, span_of
from kernelopt.modeling.function import Expansion, Function
from kernelopt.modeling.trees import walk


def standard_form(declaration: Declaration) -> Form:
    """The form at the parameters' present values. A maximization is negated."""
    with np.errstate(all="ignore"):  # what is not finite is reported by name
        form = _FormBuilder(declaration).form()
    return intercepts.completed(declaration, form)


def _errors(of_costs: np.ndarray, of_rows: Affine | None) -> Errors:
    if of_rows is None:
        return Errors(of_costs, None)
    kept = of_rows.column < of_costs.size
    entries = of_rows.value[kept], (of_rows.row[kept], of_rows.column[kept])
    return Errors(of_costs, sp.coo_array(entries, (of_rows.size, of_costs.size)))


class _FormBuilder:
    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.lowering = Lowering(declaration)
        self.layout = Layout(declaration, self.lowering)
        self.read = Coefficients(self.layout.places, self.layout.beside)
        self.n = self.layout.n
        # Everything in which the values of an evaluated expansion can stand.
        self.uses: list[Affine] = []

    def form(self) -> Form:
        lowering, n, sense = self.lowering, self.n, self.declaration.sense
        terms = [self._affine(name, term) for name, term in lowering.objective.items()]
        for name, term in zip(lowering.objective, terms, strict=True):
            self._require_finite(name, term.value)
        objective = added(terms, 1)
        width = self.layout.width + 1
        costs, lost, dropped = coefficient_sums(objective.column, sense * objective.value, width)
        dropped[0] += abs(lost[0])
        if objective.errors:
            dropped += np.bincount(objective.errors.column, objective.errors.value, width)
        self._require_finite("the objective", costs)
        self.costs = costs[1:]

        given = [
            (cones.name, cones.role, cones.cones, self._rows(cones)) for cones in lowering.rows
        ]
        losses, arguments = [], []
        for name, kind, argument, placeholder in lowering.losses:
            y = self._collected(name, [argument])
            loss = kind(name, argument.shape, self._cost(placeholder), y.matrix(n), y.constant)
            if loss.domain is not None and not (is_used := loss.weights > 0).all():
                # Even with no weight, as for a count of zero, a logarithm restricts its argument.
                is_row = np.resize(is_used, loss.e.size)
                cones = NonnegativeCones((int(np.count_nonzero(~is_row)),))
                given.append((name, "domain", cones, idle := y.taken(~is_row)))
                if loss.top < np.inf:
                    given.append((name, "domain", cones, idle.taken_from(loss.top)))
                loss, y = loss.taken(is_used), y.taken(is_row)
            if loss.e.size:
                losses.append(loss)
                arguments.append(y)
        losses += self._radius_losses()
        arguments += [self._collected(h.name, [cp.Constant(h.e)]) for h in losses[len(arguments) :]]
        of_losses = piled(arguments)
        coefs = {e: self._collected(lowering.norms[e].name, [c]) for e, c in lowering.coefs.items()}
        where = slices([cones.n_rows for _, _, cones, _ in given])
        rows = [Rows(*group[:3], at) for group, at in zip(given, where, strict=True)]
        stack = piled([found for *_, found in given])
        return Form(
            q=self.costs[:n],
            r=float(costs[0]),
            A=stack.matrix(n),
            b=stack.constant,
            columns=tuple(self.layout.columns),
            rows=tuple(rows),
            losses=tuple(losses),
            expansions=tuple(
                k for e, c in coefs.items() for k in self._expansion_blocks(e, c, rows)
            ),
            functions=tuple(k for f in self.layout.spans for k in self._function_blocks(f)),
            places=self.layout.places,
            rounding=Remainders(lost[1 : n + 1], stack.rounding, of_losses.rounding),
            errors=_errors(dropped[: n + 1], errors_of([stack, of_losses, *coefs.values()])),
        )

    def _affine(self, part: str, expression: cp.Expression) -> Affine:
        affine = self.read(expression, part)
        if self.layout.shifts:
            self.uses.append(affine)
        return affine

    def _collected(self, part: str, expressions: list[cp.Expression]) -> Collected:
        found = piled([collected(self._affine(part, e), self.n) for e in expressions])
        self._require_finite(part, found.data, found.constant)
        return found

    def _rows(self, given: ConeRows) -> Collected:
        if given.cones.is_zero or not given.cones.is_linear:
            return self._collected(given.name, given.expressions)
        found = collected(self._affine(given.name, *given.expressions), self.n)
        is_idle = found.constant == np.inf
        if is_idle.any():
            # An infinite bound, as in w <= [1, inf], becomes the row 1 ≥ 0.
            kept = np.repeat(~is_idle, found.counts)
            rows = found.counts * ~is_idle, found.indices[kept], found.data[kept]
            found = Collected(*rows, np.where(is_idle, 1.0, found.constant), *found[4:])
        self._require_finite(given.name, found.data, found.constant)
        return found

    def _cost(self, placeholder: cp.Variable) -> np.ndarray:
        return self.costs[self.layout.places[placeholder.id]]

    def _norm_fields(self, use: NormUse, output: int) -> tuple[float, int | None]:
        if use.radius is not None:
            return 0.0, int(self.layout.places[use.radius.id][output])
        if use.placeholder is None or use.vanishes:
            return 0.0, None
        weight = 2 * self._cost(use.placeholder)[output]
        self._require_finite(use.name, weight)
        return float(weight), None

    def _radius_losses(self) -> list[Loss]:
        """A norm that also stands in a constraint enters the objective as its radius squared."""
        return [
            Squares(
                use.name,
                use.radius.shape,
                self._cost(use.placeholder),
                selection(self.layout.places[use.radius.id], self.n),
                np.zeros(use.radius.size),
            )
            for use in self.lowering.norms.values()
            if use.radius is not None and use.placeholder is not None
        ]

    def _function_blocks(self, function: Function) -> list[FunctionBlock]:
        span, index = self.layout.spans[function]
        name = self.declaration.function_names[function]
        use = self.lowering.norms.get(function) or NormUse(name)
        offsets = self._collected(name, [record(function).offset]).matrix(self.n)
        return [
            FunctionBlock(
                use.name, function, span, *self._norm_fields(use, j), index[j], intercept_in_x=b
            )
            for j, b in enumerate(SparseVector.rows_of(offsets))
        ]

    def _expansion_blocks(
        self, expansion: Expansion, coef: Collected, rows: list[Rows]
    ) -> list[ExpansionBlock]:
        span, own, use = span_of(expansion), record(expansion), self.lowering.norms[expansion]
        M, m = coef.matrix(self.n), coef.constant
        outputs, is_evaluated = math.prod(own.output_shape), expansion in self.layout.shifts
        prices = intercepts.declared_prices(self.declaration, expansion, rows)
        offsets = intercepts.added_variable(self.layout, expansion, self.uses)
        units = own.units.value if isinstance(own.units, cp.Expression) else own.units
        blocks = []
        for output, at in enumerate(slices([m.size // outputs] * outputs)):
            weight, radius = self._norm_fields(use, output)
            unit = weight if units is None else float(np.resize(units, outputs)[output])
            in_z = ZERO_VECTOR if prices is None or is_evaluated else prices[output]
            blocks.append(
                ExpansionBlock(
                    use.name,
                    expansion,
                    span,
                    weight,
                    radius,
                    M if outputs == 1 else M[at],
                    m[at],
                    use.vanishes,
                    is_evaluated,
                    unit=0.0 if is_evaluated else unit,
                    intercept_in_x=offsets[output],
                    intercept_in_z=in_z._replace(factors=unit * in_z.factors),
                )
            )
        return blocks

    def _require_finite(self, part: str, *arrays: np.ndarray) -> None:
        if all(np.isfinite(array).all() for array in arrays):
            return
        declared = self.declaration.parts.get(part)
        for leaf in walk([] if declared is None else [declared]):
            if isinstance(leaf, cp.Constant | cp.Parameter):
                numbers = leaf.value.data if sp.issparse(leaf.value) else leaf.value
                if not np.isfinite(numbers).all():
                    raise ValueError(f"{part!r} holds a NaN or an infinite number")
        raise ValueError(
            f"the numbers in {part!r} are finite, but working them out overflows float64, divides "
            "by zero or leaves a function's domain; check its constants and their units"
        )
