"""Each block's intercept, and the centering of features that a free one allows.

A function declares its intercept, and so does a derived dual. Only an expansion that was written
by hand does not: there it is the variable added to its values, or the price on Σ coef.
"""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import lsqr

from kernelopt.arrays import dense
from kernelopt.form.blocks import ZERO_VECTOR, ExpansionBlock, FunctionBlock, SparseVector
from kernelopt.form.standard import Form, Rows, selection
from kernelopt.modeling.atoms import Evaluation
from kernelopt.modeling.compile.addends import Affine, concatenated
from kernelopt.modeling.compile.collect import collected
from kernelopt.modeling.compile.layout import Layout
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.element import record
from kernelopt.modeling.function import Expansion

AnyBlock = TypeVar("AnyBlock", FunctionBlock, ExpansionBlock)
# How far two sums of the same numbers, added in different orders, may differ.
SAME_SUM = 1e-13
# How far two rows may be from proportional, when an author computed each in a different way.
SAME_ROW = 1e-10
# Equations that only rename variables are solved in a handful of steps.
MOST_STEPS = 50


def completed(declaration: Declaration, form: Form) -> Form:
    functions = [replace(f, shift=_absorbing_column(declaration, form, f)) for f in form.functions]
    expansions = [_with_price_on_sum(declaration, form, block) for block in form.expansions]
    return replace(form, functions=_centered(functions), expansions=_centered(expansions))


def declared_prices(
    declaration: Declaration, expansion: Expansion, rows: list[Rows]
) -> list[SparseVector] | None:
    """What takes z to each b, unless the constraints that price b are unknown or gone."""
    own = record(expansion)
    if not _has_declared_prices(declaration, expansion):
        return None
    assert own.intercept is not None
    places = {id(declaration.constraints[r.name]): r.at for r in rows if r.role == "declared"}
    prices, size = [], rows[-1].at.stop if rows else 0
    for output in range(math.prod(own.output_shape)):
        vector = np.zeros(size)
        for constraint, factors in own.intercept:
            vector[places[id(constraint)]] = dense(factors[[output]])[0]
        prices.append(SparseVector.of(vector))
    return prices


def _has_declared_prices(declaration: Declaration, expansion: Expansion) -> bool:
    pairs, present = record(expansion).intercept, set(map(id, declaration.constraints.values()))
    return pairs is not None and all(id(constraint) in present for constraint, _ in pairs)


def added_variable(layout: Layout, expansion: Expansion, uses: list[Affine]) -> list[SparseVector]:
    """What takes x to each b, for an expansion that is evaluated as w(Z) + b or w(Z) - b."""
    outputs = math.prod(record(expansion).output_shape)
    if expansion not in layout.shifts:
        return [ZERO_VECTOR] * outputs
    matrix = collected(concatenated(uses), layout.width).matrix(layout.width)
    candidates = [c for c in layout.columns if c.role == "declared" and np.prod(c.shape) == outputs]
    for shift in layout.shifts[expansion]:
        used = matrix[np.diff(matrix[:, shift].indptr) > 0]
        wanted = used[:, shift]
        found = [
            (columns, sign)
            for columns in candidates
            for sign in (1.0, -1.0)
            if wanted.nnz
            and (abs(sign * used[:, columns.at] - wanted) - SAME_SUM * abs(wanted)).max() <= 0
        ]
        found = [pair for pair in found if pair[0].name == "b"] or found
        if len(found) > 1:
            names = " and ".join(repr(columns.name) for columns, _ in found)
            raise ValueError(f"{names} are each added to w(X); name the intercept 'b'")
        for columns, sign in found:
            return SparseVector.rows_of(sign * selection(np.r_[columns.at], layout.n))
    return [ZERO_VECTOR] * outputs


def _absorbing_column(declaration: Declaration, form: Form, block: FunctionBlock) -> int | None:
    """The intercept's column, if the program sees it and the values only through their sum."""
    (columns, factors), b = block.intercept_in_x, block.owner.b
    if factors.tolist() != [1]:
        return None
    column = int(columns[0])
    if record(block.owner).offset is b:
        others = (n.args for n in declaration.nodes if not _evaluates(n, block))
        is_alone = any(arg is b for args in (*others, declaration.terms.values()) for arg in args)
        return None if is_alone or not block.span.n_points else column
    # A derived primal adds a multiplier to its values, in whichever form the dual gave it.
    direction = np.zeros(form.q.size)
    direction[block.columns[: block.span.n_points]] = 1
    direction[column] = -1
    for matrix in (form.A, form.D, form.q[None]):
        if np.any(np.abs(matrix @ direction) > SAME_SUM * (abs(matrix) @ np.abs(direction))):
            return None
    return column


def _evaluates(node: object, block: FunctionBlock) -> bool:
    return isinstance(node, Evaluation) and node.sample.function is block.owner


def _with_price_on_sum(
    declaration: Declaration, form: Form, block: ExpansionBlock
) -> ExpansionBlock:
    """In the primal, a multiplier of Σ coef is added to every value: it is the intercept."""
    if block.is_evaluated:
        return block
    n, M = block.span.n_points, block.M
    entries = slice(M.indptr[n])
    total = np.bincount(M.indices[entries], M.data[entries], form.q.size)
    involved = np.bincount(M.indices[entries], minlength=form.q.size) > 0
    in_rows = multiples(form.A, total, involved)
    in_losses = multiples(form.D, total, involved) if form.losses else np.zeros(0)
    is_equation = form.is_equation
    if np.count_nonzero(total) == 1:
        # With one coefficient, its bounds would pass for constraints on the sum.
        in_rows *= is_equation
    if _has_declared_prices(declaration, block.owner):
        declared = block.intercept_in_z.dense(form.b.size)
        if in_losses.any() or not np.allclose(-in_rows, declared, SAME_ROW, 0):
            # A derived dual knows its intercept, and here that is not the price on the sum.
            return block
        by_class = 0 * in_rows
    else:
        by_class, is_read = class_shares(form.A, total, involved, is_equation)
        # Among several outputs, the others' sums can fix this one, and each has its own price.
        if not record(block.owner).output_shape and _is_fixed(
            form.A[is_equation & ~is_read], total
        ):
            block = replace(block, has_unknown_intercept=True)
    shift = None
    for row in np.flatnonzero((in_rows != 0) & is_equation):
        stands_alone = form.A.indptr[row + 1] - form.A.indptr[row] == np.count_nonzero(total)
        offset = form.b[row] - in_rows[row] * block.m[:n].sum()
        if stands_alone and abs(offset) <= SAME_SUM * abs(in_rows[row]) * np.abs(block.m).sum():
            shift = int(row)
    in_z, in_mu = SparseVector.of(-in_rows - by_class), SparseVector.of(in_losses)
    return replace(block, intercept_in_z=in_z, intercept_in_mu=in_mu, shift=shift)


def class_shares(
    matrix: sp.csr_array,
    total: np.ndarray,
    involved: np.ndarray,
    is_equation: np.ndarray,
    is_balanced: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's share in b, where a ν-SVM's dual fixes the classes' sums; and the rows so read.

    The prices of the classes' sums are b + ρ and b - ρ. That of their total is in ρ alone, and that
    of their difference, which has its own share, in b alone. If it `is_balanced`, that difference
    is fixed by a row that is not given.
    """
    parts = np.maximum(total, 0), np.minimum(total, 0), np.abs(total), total
    if np.count_nonzero(is_equation) + is_balanced < 2 or not (parts[0].any() and parts[1].any()):
        return np.zeros(is_equation.size), multiples(matrix, total, involved) != 0
    found = np.array([multiples(matrix, part, involved) * is_equation for part in parts])
    are_fixed = found.any(axis=1).sum() + is_balanced > 1
    return (found[0] + found[1]) / 2 * are_fixed, np.abs(found).sum(axis=0) > 0


def _is_fixed(equations: sp.csr_array, total: np.ndarray) -> bool:
    """Whether the equations fix the sum of the coefficients, so that their prices hold b."""
    if not (equations.shape[0] and total.any()):
        return False
    largest = abs(equations).max(axis=1).toarray()
    rows = sp.diags_array(1 / np.where(largest > 0, largest, 1)) @ equations
    left = lsqr(rows.T, total, atol=SAME_SUM, btol=SAME_SUM, iter_lim=MOST_STEPS)[3]
    return bool(left <= SAME_ROW * np.linalg.norm(total))


def multiples(matrix: sp.csr_array, vector: np.ndarray, involved: np.ndarray) -> np.ndarray:
    """For each row, k if its involved entries are k × vector, and otherwise 0."""
    factors = np.zeros(matrix.shape[0])
    if not vector.any():
        return factors
    largest = np.abs(vector).argmax()
    rows = matrix.indptr.searchsorted(np.flatnonzero(matrix.indices == largest), "right") - 1
    for row in rows[np.diff(matrix.indptr)[rows] >= np.count_nonzero(vector)]:
        at, entries = slice(*matrix.indptr[row : row + 2]), np.zeros(vector.size)
        entries[matrix.indices[at]] = matrix.data[at] * involved[matrix.indices[at]]
        factor = entries[largest] / vector[largest]
        if np.all(np.abs(entries - factor * vector) <= SAME_ROW * np.abs(entries)):
            factors[row] = factor
    return factors


def _centered(blocks: list[AnyBlock]) -> tuple[AnyBlock, ...]:
    pinned = {block.span for block in blocks if block.shift is None}
    spans = {span: span if span in pinned else span.centered() for span in {b.span for b in blocks}}
    return tuple(replace(block, span=spans[block.span]) for block in blocks)
