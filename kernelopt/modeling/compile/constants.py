"""How far a constant expression can be from its value in float64."""

import math
from typing import Any

import cvxpy as cp

from kernelopt.arrays import EPSILON
from kernelopt.modeling.internals import (
    REARRANGEMENTS,
    AddExpression,
    AffAtom,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
)
from kernelopt.modeling.trees import clipped_numeric, constant_value

# Errors are magnified by this on their way through an atom, lest they be rounded away there.
MAGNIFIED = 2.0**26


class Computed(cp.Constant):
    """A constant that compiling has worked out, and so rounded."""


def is_given(constant: cp.Expression) -> bool:
    """Whether its entries are the program's own numbers, at most moved about or negated."""
    if not constant.args:
        return not isinstance(constant, Computed)
    return _only_moves(constant) and all(map(is_given, constant.args))


def error_of(constant: cp.Expression, part: str) -> Any:
    """A bound for each entry, or None if it is exact. A nonlinear atom counts as rounded twice."""
    if is_given(constant) or not all(arg.size for arg in constant.args):
        return None
    if not isinstance(constant, AffAtom):
        return EPSILON * abs(constant_value(constant, part))
    sizes = [abs(constant_value(arg, part)) for arg in constant.args]
    terms = abs(clipped_numeric(constant, sizes))
    own = _roundings(constant) * EPSILON / 2 * terms
    errors = [error_of(arg, part) for arg in constant.args]
    if all(error is None for error in errors):
        return own
    wider = [v if e is None else v + MAGNIFIED * e for v, e in zip(sizes, errors, strict=True)]
    return own + abs(abs(clipped_numeric(constant, wider)) - terms) / MAGNIFIED


def _only_moves(atom: cp.Expression) -> bool:
    return type(atom) in REARRANGEMENTS or isinstance(atom, Promote | NegExpression)


def _roundings(atom: cp.Expression) -> int:
    """The most that an entry of an affine atom goes through."""
    if _only_moves(atom):
        return 0
    if isinstance(atom, cp.multiply | DivExpression | AddExpression):
        return len(atom.args) - 1
    if isinstance(atom, Sum):
        return atom.args[0].size // atom.size
    if isinstance(atom, MulExpression):
        return math.prod(atom.args[0].shape[-1:])
    return max(arg.size for arg in atom.args)
