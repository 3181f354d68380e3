"""Write a block of a form's matrices back as an expression that a reader can recognise."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.modeling.trees import Node, walk

Shape = tuple[int, ...]


class Constants:
    """The named constants of some parts. Numbers equal to one of them are written by its name."""

    def __init__(self, parts: Iterable[Node]) -> None:
        self.named = [
            cp.Constant(node.value, node.name())
            for node in walk(parts)
            if isinstance(node, cp.Constant | cp.Parameter)
            and node._name is not None
            and not sp.issparse(node.value)
        ]

    def signed(self, value: np.ndarray) -> tuple[int, cp.Constant]:
        """A sign and a constant whose product is `value`, or its one repeated entry."""
        uniform = np.all(value == value.flat[0])
        for constant in self.named:
            if constant.shape == value.shape or (uniform and constant.shape == ()):
                for sign in (1, -1):
                    if np.all(sign * constant.value == value):
                        return sign, constant
        if not uniform:
            return 1, cp.Constant(value)
        return (-1 if value.flat[0] < 0 else 1), cp.Constant(abs(value.flat[0]))

    def constant(self, value: np.ndarray) -> cp.Expression:
        sign, constant = self.signed(value)
        return constant if sign > 0 else -constant

    def times(self, value: np.ndarray, z: cp.Expression) -> cp.Expression:
        """value ⊙ z."""
        sign, constant = self.signed(value)
        is_one = constant._name is None and constant.shape == () and constant.value == 1
        product = z if is_one else cp.multiply(constant, z)
        return product if sign > 0 else negated(product)

    def inner(self, value: np.ndarray, z: cp.Expression) -> cp.Expression:
        """Σ value ⊙ z."""
        if z.shape == ():
            return self.times(value.reshape(()), z)
        sign, constant = self.signed(value.reshape(z.shape, order="F"))
        if constant.shape == ():
            if isinstance(z, NEGATION):
                return -self.inner(value, z.args[0])
            return self.times(np.asarray(value.flat[0]), cp.sum(z))
        total = constant @ z if z.ndim == 1 else cp.sum(cp.multiply(constant, z))
        return total if sign > 0 else -total

    def product(self, S: sp.csr_array, z: cp.Expression, shape: Shape) -> cp.Expression:
        """S @ vec(z), in the given shape."""
        height, width = S.shape
        if height == 1:
            return reshaped(self.inner(S.toarray()[0], z), shape)
        if width == 1:
            column = S.toarray().reshape(shape, order="F")
            product = self.times(column, reshaped(z, ()))
            return product if product.shape == shape else cp.promote(product, shape)
        if height == width and S.nnz == np.count_nonzero(S.diagonal()):
            return self.times(S.diagonal().reshape(shape, order="F"), reshaped(z, shape))
        if z.ndim == 2 and shape == z.shape[1:]:
            column_sums = sp.kron(sp.eye_array(height), np.ones((1, z.shape[0])))
            if (S.data[0] * column_sums != S).nnz == 0:
                return self.times(np.asarray(S.data[0]), cp.sum(z, axis=0))
        return reshaped(cp.Constant(S) @ reshaped(z, (width,)), shape)


NEGATION = cp.atoms.affine.unary_operators.NegExpression


def negated(expression: cp.Expression) -> cp.Expression:
    return expression.args[0] if isinstance(expression, NEGATION) else -expression


def reshaped(expression: cp.Expression, shape: Shape) -> cp.Expression:
    return expression if expression.shape == shape else cp.reshape(expression, shape, order="F")


def total(expressions: list[cp.Expression], shape: Shape) -> cp.Expression:
    return sum(expressions[1:], expressions[0]) if expressions else cp.Constant(np.zeros(shape))
