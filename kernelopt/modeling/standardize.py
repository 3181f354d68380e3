"""From a declaration to its standard form, with no kernel evaluated."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.cvxcore.python.canonInterface import get_problem_matrix
from cvxpy.lin_ops.lin_op import CONSTANT_ID

from kernelopt.arrays import same_points, stack_points
from kernelopt.modeling.atoms import Evaluation, Sample, Weights
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.form import (
    Columns,
    ExpansionBlock,
    Form,
    FunctionBlock,
    Rows,
    selection,
    slices,
)
from kernelopt.modeling.function import Expansion, Function
from kernelopt.modeling.intercepts import with_intercepts
from kernelopt.modeling.losses import Loss, Squares
from kernelopt.modeling.lowering import Lowering, NormUse
from kernelopt.modeling.span import Span


def standard_form(declaration: Declaration) -> Form:
    """The form at the parameters' present values. A maximization is negated."""
    return with_intercepts(_Builder(declaration).form())


def distinct_samples(declaration: Declaration, function: Function) -> list[list[Sample]]:
    """The function's calls, grouped where they are at the same points."""
    groups: list[list[Sample]] = []
    for sample in declaration.samples(function):
        twin = next((g for g in groups if same_points(g[0].points, sample.points)), None)
        if twin is None:
            groups.append([sample])
        else:
            twin.append(sample)
    if not groups and function._first is None:
        raise ValueError("a function appears only through its norm; evaluate it on data, as f(X)")
    return groups or [[function._first]]  # type: ignore[list-item]


class _Builder:
    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.lowering = Lowering(declaration)
        self.columns: list[Columns] = []
        self.offsets: dict[int, int] = {}
        self.width = 0
        self.spans: dict[Function, tuple[Span, np.ndarray]] = {}

    def form(self) -> Form:
        lowering = self.lowering
        n = self._lay_out_columns()
        groups = [
            *([term] for term in lowering.terms.values()),
            [expression for rows in lowering.rows for expression in rows.expressions],
            *([loss.argument] for loss in lowering.losses),
            *([coef] for coef in lowering.coefs.values()),
            *([function._offset] for function in self.spans),
        ]
        matrix, constant = self._coefficients([e for group in groups for e in group])
        where = slices([sum(e.size for e in group) for group in groups])
        n_terms = len(lowering.terms)
        self._require_finite(matrix, constant, where)
        self.costs = self.declaration.sense * matrix[:n_terms].sum(axis=0)
        pieces = ((_first_columns(matrix, at, n), constant[at]) for at in where[n_terms:])

        A, b = next(pieces)
        at_rows = slices([rows.cones.n_rows for rows in lowering.rows])
        rows = [Rows(*given[:3], at) for given, at in zip(lowering.rows, at_rows, strict=True)]
        losses: list[Loss] = [
            loss.kind(loss.name, loss.argument.shape, self._cost(loss.placeholder), *next(pieces))
            for loss in lowering.losses
        ]
        expansions = [
            block for e in lowering.coefs for block in self._expansion_blocks(e, *next(pieces))
        ]
        functions = [
            block for f in self.spans for block in self._function_blocks(f, next(pieces)[0])
        ]
        return Form(
            q=self.costs[:n],
            r=self.declaration.sense * float(constant[:n_terms].sum()),
            A=A,
            b=b,
            columns=tuple(self.columns),
            rows=tuple(rows),
            losses=(*losses, *self._radius_losses(n)),
            functions=tuple(functions),
            expansions=tuple(expansions),
            offsets=self.offsets,
        )

    def _lay_out_columns(self) -> int:
        """Place values, then variables, then placeholders. Returns where the last begin."""
        for function, name in self.declaration.function_names.items():
            self._place_values(function, name)
        placeholders = [loss.placeholder for loss in self.lowering.losses]
        placeholders += [
            u.placeholder for u in self.lowering.norms.values() if u.placeholder is not None
        ]
        skipped = {placeholder.id for placeholder in placeholders}
        for name, variable in self.declaration.variables.items():
            if variable.id not in self.offsets:
                self._place(Columns(name, "declared", variable.shape, slice(0), variable))
        for variable, part in self.lowering.variables.values():
            if variable.id not in self.offsets and variable.id not in skipped:
                self._place(Columns(part, "auxiliary", variable.shape, slice(0), variable))
        n = self.width
        for placeholder in placeholders:
            self.offsets[placeholder.id] = self.width
            self.width += placeholder.size
        return n

    def _place(self, columns: Columns) -> np.ndarray:
        size = int(np.prod(columns.shape))
        if columns.variable is not None:
            self.offsets[columns.variable.id] = self.width
        self.columns.append(replace(columns, at=slice(self.width, self.width + size)))
        self.width += size
        return np.arange(self.width - size, self.width)

    def _place_values(self, function: Function, name: str) -> None:
        nodes = self.declaration.nodes
        values = {node.sample: node.args[0] for node in nodes if isinstance(node, Evaluation)}
        groups = distinct_samples(self.declaration, function)
        placed = []
        for group in groups:
            self.offsets.update({values[s].id: self.width for s in group if s in values})
            shape = (group[0].points.shape[0], *function.output_shape)
            placed.append(self._place(Columns(name, "values", shape, slice(0))))
        has_axes = any(isinstance(node, Weights) and node.function is function for node in nodes)
        if has_axes:
            label, w = next(
                pair
                for pair in self.declaration.variables.items()
                if pair[1] is function._coordinates
            )
            placed.append(self._place(Columns(label, "values", w.shape, slice(0), w)))
        points = [group[0].points for group in groups]
        span = Span(
            function.kernel, points[0] if len(points) == 1 else stack_points(points), has_axes
        )
        outputs = int(np.prod(function.output_shape))
        self.spans[function] = span, np.hstack([index.reshape(outputs, -1) for index in placed])

    def _coefficients(self, expressions: list[cp.Expression]) -> tuple[sp.csr_array, np.ndarray]:
        """The expressions, flattened and stacked, as matrix @ x + constant."""
        height = sum(expression.size for expression in expressions)
        plain = all(e._all_support_cpp() and e._max_ndim() <= 2 for e in expressions)
        tensor = get_problem_matrix(
            [expression.canonical_form[0] for expression in expressions],
            self.width,
            self.offsets,
            {CONSTANT_ID: 1},
            {CONSTANT_ID: 0},
            height,
            None if plain else cp.SCIPY_CANON_BACKEND,
        ).tocsc()
        column, row = np.divmod(tensor.indices, height)
        is_constant = column == self.width
        constant = np.bincount(row[is_constant], tensor.data[is_constant], minlength=height)
        kept = ~is_constant & (tensor.data != 0)
        entries = tensor.data[kept], (row[kept], column[kept])
        return sp.csr_array(entries, shape=(height, self.width)), constant.astype(float)

    def _require_finite(
        self, matrix: sp.csr_array, constant: np.ndarray, where: list[slice]
    ) -> None:
        if np.isfinite(matrix.data).all() and np.isfinite(constant).all():
            return
        lowering = self.lowering
        names = [*lowering.terms, *(rows.name for rows in lowering.rows)]
        sizes = [1] * len(lowering.terms) + [rows.cones.n_rows for rows in lowering.rows]
        names += [loss.name for loss in lowering.losses]
        names += [lowering.norms[expansion].name for expansion in lowering.coefs]
        names += self.declaration.function_names.values()
        sizes += [at.stop - at.start for at in where[len(lowering.terms) + 1 :]]
        first = np.argmin(np.isfinite(abs(matrix).sum(axis=1) + np.abs(constant)))
        raise ValueError(
            f"{str(np.repeat(names, sizes)[first])!r} holds a NaN or an infinite number"
        )

    def _index(self, variable: cp.Variable) -> np.ndarray:
        return self.offsets[variable.id] + np.arange(variable.size)

    def _cost(self, placeholder: cp.Variable) -> np.ndarray:
        return self.costs[self._index(placeholder)]

    def _norm_fields(self, use: NormUse, output: int) -> tuple[float, int | None]:
        if use.radius is not None:
            return 0.0, int(self._index(use.radius)[output])
        if use.placeholder is None or use.vanishes:
            return 0.0, None
        return 2 * float(self._cost(use.placeholder)[output]), None

    def _radius_losses(self, n: int) -> list[Loss]:
        """A norm that also stands in a constraint enters the objective as its radius squared."""
        return [
            Squares(
                use.name,
                use.radius.shape,
                self._cost(use.placeholder),
                selection(self._index(use.radius), n),
                np.zeros(use.radius.size),
            )
            for use in self.lowering.norms.values()
            if use.radius is not None and use.placeholder is not None
        ]

    def _function_blocks(self, function: Function, intercepts: sp.csr_array) -> list[FunctionBlock]:
        span, index = self.spans[function]
        use = self.lowering.norms.get(function) or NormUse(
            self.declaration.function_names[function]
        )
        return [
            FunctionBlock(
                use.name, function, span, *self._norm_fields(use, output), columns, intercept
            )
            for output, (columns, intercept) in enumerate(
                zip(index, intercepts.toarray(), strict=True)
            )
        ]

    def _expansion_blocks(
        self, expansion: Expansion, M: sp.csr_array, m: np.ndarray
    ) -> list[ExpansionBlock]:
        span = Span(expansion.kernel, expansion.points, expansion._has_axes)
        use = self.lowering.norms[expansion]
        height = expansion.coef.shape[0]
        return [
            ExpansionBlock(
                use.name,
                expansion,
                span,
                *self._norm_fields(use, output),
                M[at],
                m[at],
                use.vanishes,
            )
            for output, at in enumerate(slices([height] * (m.size // height)))
        ]


def _first_columns(matrix: sp.csr_array, rows: slice, n: int) -> sp.csr_array:
    """matrix[rows, :n], for rows that are empty past column n."""
    pointers = matrix.indptr[rows.start : rows.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    parts = matrix.data[entries], matrix.indices[entries], pointers - pointers[0]
    return sp.csr_array(parts, shape=(rows.stop - rows.start, n))
