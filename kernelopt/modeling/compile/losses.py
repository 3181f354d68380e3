"""Which of CVXPY's atoms a form keeps whole, and as which loss."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import cvxpy as cp
import numpy as np

from kernelopt.arrays import dense
from kernelopt.form import losses
from kernelopt.modeling.duality.algebra import is_binary_entropy
from kernelopt.modeling.internals import Huber, Power
from kernelopt.modeling.trees import constant_value

# A class of losses, with its exponent if it has one.
Kind = Callable[..., losses.Loss]
ENTRYWISE = {
    cp.logistic: (1, losses.Softplus),
    cp.exp: (1, losses.Exp),
    cp.log: (-1, losses.Logarithm),
    cp.entr: (-1, losses.Entropy),
}


class Compiler(Protocol):
    part: str

    def affine(self, expression: cp.Expression) -> cp.Expression:
        """An affine stand-in."""

    def terms(self, kind: Kind, y: cp.Expression, by_rows: bool = False) -> cp.Expression:
        """A placeholder for the loss of each entry of y, or of each row."""

    def require(self, constraint: cp.Constraint) -> None: ...


def as_losses(atom: cp.Expression, compiler: Compiler) -> cp.Expression | None:
    """An affine expression in losses that equals the atom, if there is one."""
    y = atom.args[0]
    if is_binary_entropy(atom) and y.shape == atom.shape:
        return -compiler.terms(losses.BinaryEntropy, y.args[0])
    if type(atom) in ENTRYWISE:
        sign, kind = ENTRYWISE[type(atom)]
        return compiler.terms(kind, y) if sign > 0 else -compiler.terms(kind, y)
    if isinstance(atom, cp.log1p):
        return -compiler.terms(losses.Logarithm, 1 + y)
    if isinstance(atom, Power) and atom.p_used not in (None, 0, 1):
        return _power(atom, compiler)
    if isinstance(atom, cp.rel_entr | cp.kl_div):
        return _relative_entropy(atom, compiler)
    if isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant():
        if not (divisor := constant_value(atom.args[1], compiler.part)) > 0:
            return None
        squares = compiler.terms(losses.Squares, y)
        return cp.sum(squares, axis=atom.axis, keepdims=atom.keepdims) / divisor
    if isinstance(atom, Huber):
        y, inner = compiler.affine(y), cp.Variable(y.shape)
        outer = compiler.affine(2 * atom.M * cp.abs(y - inner))
        return compiler.terms(losses.Squares, inner) + outer
    if isinstance(atom, cp.log_sum_exp) and (
        atom.size == 1 or (y.ndim == 2 and atom.axis in (0, 1))
    ):
        if y.ndim != 2 or atom.axis not in (0, 1):
            y = cp.reshape(y, (1, y.size), order="F")
        elif atom.axis == 0:
            y = y.T
        return cp.reshape(compiler.terms(losses.LogSumExp, y, True), atom.shape, order="F")
    return None


def _power(atom: Power, compiler: Compiler) -> cp.Expression:
    y, p = atom.args[0], float(atom.p_used)
    if p == 2:
        return compiler.terms(losses.Squares, y)
    if p < 1:
        return -np.sign(p) * compiler.terms(partial(losses.LowPower, p=p), y)
    if isinstance(y, cp.maximum) and len(y.args) == 2:
        sides = [side for side in y.args if not (side.is_constant() and side.is_zero())]
        if [side.shape for side in sides] == [y.shape]:
            return compiler.terms(partial(losses.PositivePartPower, p=p), sides[0])
    if isinstance(y, cp.abs):
        y = y.args[0]
    elif not (np.log2(p).is_integer() or (type(atom) is Power and p % 2 == 0) or y.is_nonneg()):
        # CVXPY takes any other power to be infinite below zero.
        y = compiler.affine(y)
        compiler.require(y >= 0)
    return compiler.terms(partial(losses.AbsolutePower, p=p), y)


def _relative_entropy(atom: cp.Expression, compiler: Compiler) -> cp.Expression | None:
    """a log(a/b) is b times an entropy of a/b, and a times a logarithm of b/a."""
    given = [
        np.broadcast_to(dense(constant_value(arg, compiler.part)), atom.shape)
        if arg.is_constant()
        else None
        for arg in atom.args
    ]
    if np.any(given[0] is not None and given[0] < 0) or np.any(
        given[1] is not None and given[1] <= 0
    ):
        return None
    a, b = (compiler.affine(arg) + np.zeros(atom.shape) for arg in atom.args)
    if given[1] is not None:
        found = cp.multiply(given[1], compiler.terms(losses.Entropy, a / given[1]))
    elif given[0] is not None:
        ratio = b / np.where(given[0] > 0, given[0], 1.0)
        found = cp.multiply(given[0], compiler.terms(losses.Logarithm, ratio))
    else:
        table = cp.vstack([cp.vec(side, order="F") for side in (a, b)]).T
        found = cp.reshape(
            compiler.terms(losses.RelativeEntropy, table, True), atom.shape, order="F"
        )
    return found - a + b if isinstance(atom, cp.kl_div) else found
