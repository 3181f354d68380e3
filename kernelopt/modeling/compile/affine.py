"""The coefficients of affine expressions.

CVXPY's compiler takes milliseconds to start, and rounds each partial sum. So sums, products and
rearrangements are read here, and only rarer atoms are handed to it, one at a time.
"""

from collections.abc import Callable, Mapping

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import Points, dense
from kernelopt.kernels.precision.rounding import entry_rounding
from kernelopt.modeling.atoms import Evaluation, Substitution, Weights
from kernelopt.modeling.compile.addends import Affine, added, concatenated
from kernelopt.modeling.compile.constants import error_of
from kernelopt.modeling.internals import (
    REARRANGEMENTS,
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    Wrap,
    affine_matrix,
)
from kernelopt.modeling.trees import constant_value

# Past this many addends, those of a sum are collected, lest shared subtrees double them each time.
MOST_ADDENDS = 100_000


class Coefficients:
    """Reads expressions, flattened by columns. `places` has each variable's entries in x, by id.

    `beside` gives what to add to the values of an evaluated expansion.
    """

    def __init__(
        self,
        places: Mapping[int, np.ndarray],
        beside: Callable[[Substitution], Affine] | None = None,
    ) -> None:
        self.places, self.beside, self.part = places, beside, ""
        self._known: dict[int, tuple[cp.Expression, Affine | None]] = {}

    def __call__(self, expression: cp.Expression, part: str) -> Affine:
        self.part = part
        return self._of(expression)

    def _of(self, node: cp.Expression) -> Affine:
        """Only what is met twice is kept, so that long programs reuse their memory."""
        _, affine = self._known.get(id(node), (None, None))
        if affine is None:
            affine = self._read(node)
            self._known[id(node)] = node, affine if id(node) in self._known else None
        return affine

    def _read(self, node: cp.Expression) -> Affine:
        kind, args = type(node), node.args
        if isinstance(node, cp.Variable):
            return Affine.of_columns(self.places[node.id])
        if kind is AddExpression or kind is Evaluation:
            return self._total([self._spread(arg, node.shape) for arg in args], node.size)
        if kind is NegExpression:
            return -self._of(args[0])
        if kind is Promote:
            return self._of(args[0]).taken(np.zeros(node.size, dtype=int))
        if node.is_constant():
            numbers = Affine.of_numbers(self._numbers(node, node.shape))
            if (errors := error_of(node, self.part)) is None:
                return numbers
            return numbers.with_errors(Affine.of_numbers(_flat(errors, node, node.shape)))
        if isinstance(node, Weights | Wrap | cp.real | cp.conj):
            return self._of(args[0])
        if kind is Sum:
            return self._sum(node)
        if kind is DivExpression:
            return self._scaled(args[0], args[1], node.shape, divide=True)
        if kind is cp.multiply:
            factor, other = args if args[0].is_constant() else args[::-1]
            return self._scaled(other, factor, node.shape)
        if kind is Substitution:
            return self._substitution(node)
        if kind is MulExpression and all(arg.ndim in (1, 2) for arg in args):
            return self._product(*args)
        if kind in REARRANGEMENTS:
            return self._rearranged(node)
        return self._by_cvxpy(node)

    def _numbers(self, node: cp.Expression, shape: tuple[int, ...]) -> np.ndarray:
        return _flat(constant_value(node, self.part), node, shape)

    def _scaled(
        self,
        node: cp.Expression,
        factor: cp.Expression,
        shape: tuple[int, ...],
        divide: bool = False,
    ) -> Affine:
        affine, factors = self._spread(node, shape), self._numbers(factor, shape)
        found = affine.scaled(factors, divide)
        if (errors := error_of(factor, self.part)) is None:
            return found
        errors = _flat(errors, factor, shape)
        errors = errors / factors / factors if divide else errors
        return found.with_errors(abs(affine).scaled(errors).exact())

    def _spread(self, node: cp.Expression, shape: tuple[int, ...]) -> Affine:
        if node.shape == shape:
            return self._of(node)
        return self._of(node).taken(np.broadcast_to(_positions(node.shape), shape).ravel("F"))

    @staticmethod
    def _total(parts: list[Affine], size: int) -> Affine:
        total, longest = added(parts, size), max(part.value.size for part in parts)
        count = max(total.value.size, total.errors.value.size / 4 if total.errors else 0)
        has_doubled = count > max(1.5 * longest, MOST_ADDENDS, 16 * size)
        return total.mapped(sp.eye_array(size, format="csr")) if has_doubled else total

    def _sum(self, node: cp.Expression) -> Affine:
        (arg,) = node.args
        if node.size == 1:
            return self._of(arg).summed(np.zeros(arg.size, dtype=int), 1)
        into = _positions(node.shape)
        into = into if node.keepdims else np.expand_dims(into, node.axis)
        return self._of(arg).summed(np.broadcast_to(into, arg.shape).ravel("F"), node.size)

    def _product(self, left: cp.Expression, right: cp.Expression) -> Affine:
        factor, other = (left, right) if left.is_constant() else (right, left)
        if left.ndim == right.ndim == 1:
            addends = self._scaled(other, factor, factor.shape)
            return addends.summed(np.zeros(other.size, dtype=int), 1)

        def times(value: Points, affine: Affine) -> Affine:
            matrix = (value if factor is left else value.T).reshape(-1, right.shape[0])
            return affine.mapped(_for_each_copy(matrix, other.size, factor is left))

        found = times(constant_value(factor, self.part), self._of(other))
        if (errors := error_of(factor, self.part)) is None:
            return found
        return found.with_errors(times(errors, abs(self._of(other))).exact())

    def _substitution(self, call: Substitution) -> Affine:
        """Its matrix is the kernel's only to rounding, whereas the norm is the kernel's own."""
        (K, coef), owner = call.args, call.owner
        lost = entry_rounding(owner.kernel, call.points, owner.points, K.value)
        errors = abs(self._of(coef)).mapped(_for_each_copy(lost, coef.size, True))
        values = self._product(K, coef).with_errors(errors.exact())
        return values if self.beside is None else added([values, self.beside(call)], call.size)

    def _rearranged(self, node: cp.Expression) -> Affine:
        """The atom, applied to the positions of its arguments' entries, says where each goes."""
        positions, start = [], 0
        for arg in node.args:
            positions.append(start + _positions(arg.shape))
            start += arg.size
        parts = [self._of(arg) for arg in node.args]
        whole = parts[0] if len(parts) == 1 else concatenated(parts)
        return whole.taken(np.ravel(node.numeric(positions), order="F").astype(int))

    def _by_cvxpy(self, node: cp.Expression) -> Affine:
        args = [
            cp.Constant(constant_value(arg, self.part))
            if arg.is_constant()
            else cp.Variable(arg.shape)
            for arg in node.args
        ]
        pairs = [(new, old) for new, old in zip(args, node.args, strict=True) if new.variables()]
        matrix = affine_matrix(node.copy(args), [new for new, _ in pairs])
        inputs = [*(self._of(old) for _, old in pairs), Affine.of_numbers(np.ones(1))]
        return concatenated(inputs).mapped(matrix.tocsr()).rounded(2)


def _for_each_copy(matrix: Points, size: int, is_left: bool) -> Points:
    """The matrix that multiplies each column, or each row, of a flat table of that size."""
    if sp.issparse(matrix) or np.count_nonzero(matrix) < matrix.size / 2:
        matrix = sp.csr_array(matrix)
    if size == matrix.shape[1]:
        return matrix
    copies = sp.eye_array(size // matrix.shape[1])
    return sp.kron(*((copies, matrix) if is_left else (matrix, copies)), format="csr")


def _flat(value: Points, node: cp.Expression, shape: tuple[int, ...]) -> np.ndarray:
    """A value for each of the node's entries, spread over the shape."""
    value = np.reshape(dense(value) if sp.issparse(value) else value, node.shape)
    return (value if value.shape == shape else np.broadcast_to(value, shape)).ravel(order="F")


def _positions(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape, order="F")
