"""Constraints, the way round that a person would write them."""

import cvxpy as cp
from cvxpy import constraints as kinds

from kernelopt.modeling.atoms import Evaluation, Norm, Weights
from kernelopt.modeling.notation import formula as fm
from kernelopt.modeling.notation.entries import wants_indices
from kernelopt.modeling.notation.formula import Formula
from kernelopt.modeling.notation.reader import Reader
from kernelopt.modeling.notation.wholes import fallback, operands
from kernelopt.modeling.trees import walk

_MIRRORED = {"≤": "≥", "≥": "≤", "=": "="}
_AGAINST_ZERO = {kinds.Zero: "=", kinds.NonNeg: "≥", kinds.NonPos: "≤"}


def relation_of(reader: Reader, constraint: cp.Constraint) -> Formula:
    args = constraint.args
    if isinstance(constraint, kinds.Inequality | kinds.Equality):
        sign = "=" if isinstance(constraint, kinds.Equality) else "≤"
        # CVXPY stores a ≥ b as b ≤ a, so the side that the constraint is about has to be guessed.
        if sign == "≤" and _prominence(args[1]) > _prominence(args[0]):
            return compared(reader, args[1], "≥", args[0])
        return compared(reader, args[0], sign, args[1])
    if type(constraint) in _AGAINST_ZERO:
        return compared(reader, args[0], _AGAINST_ZERO[type(constraint)], cp.Constant(0))
    if isinstance(constraint, kinds.PSD):
        return _semidefinite(reader.whole(args[0]))
    if isinstance(constraint, kinds.SOC):
        axis = constraint.axis if args[1].ndim == 2 else None
        return compared(reader, cp.pnorm(args[1], 2, axis=axis), "≤", args[0])
    if isinstance(constraint, kinds.ExpCone | kinds.PowCone3D):
        return _three_dimensional(reader, constraint)
    return fallback(reader, constraint)


def compared(reader: Reader, left: cp.Expression, sign: str, right: cp.Expression) -> Formula:
    shapes = {side.shape for side in (left, right) if side.size > 1}
    if len(shapes) > 1 or wants_indices([left, right]):
        with reader.indices((left - right).shape) as at:
            return fm.relation(reader.entry(left, at), sign, reader.entry(right, at))
    first, second = operands(reader, [left, right])
    return fm.relation(first, sign, second)


def with_fewer_minuses(relation: Formula) -> Formula:
    """-Σα = -ν as Σα = ν, and a - b = 0 as a = b: nobody chose a derived dual's signs."""
    if relation.kind != "relation" or relation.text not in "≤≥=":
        return relation
    (left, right), sign = relation.parts, relation.text
    has_minus = any(map(fm.is_negative, fm.terms_of(left)))
    if fm.is_negative(left) or (has_minus and fm.is_negative(right)):
        left, sign, right = fm.minus(left), _MIRRORED[sign], fm.minus(right)
    if right == fm.ZERO:
        terms = fm.terms_of(left)
        left = fm.added(term for term in terms if not fm.is_negative(term))
        right = fm.added(fm.minus(term) for term in terms if fm.is_negative(term))
    return fm.relation(left, sign, right)


def _prominence(side: cp.Expression) -> int:
    """A constraint is about values of f first, then w, then other variables, and data last."""
    ranks = {Evaluation: 3, Norm: 2, Weights: 2, cp.Variable: 1}
    return max(ranks.get(type(node), 0) for node in walk([side]))


def _semidefinite(difference: Formula) -> Formula:
    if fm.is_negative(difference):
        return fm.relation(fm.minus(difference), "⪯", fm.ZERO)
    return fm.relation(difference, "⪰", fm.ZERO)


def _three_dimensional(reader: Reader, cone: cp.Constraint) -> Formula:
    with reader.indices(cone.args[0].shape) as at:
        x, y, z = (reader.entry(arg, at) for arg in cone.args)
        if isinstance(cone, kinds.ExpCone):
            bound, signs = fm.relation(fm.times(y, fm.call("exp", fm.over(x, y))), "≤", z), [y]
        else:
            a = reader.entry(cone.alpha, (fm.ZERO, *at))
            rest = fm.number(1 - a.value) if a.kind == "number" else fm.added([fm.ONE, fm.minus(a)])
            mean = fm.times(fm.power(x, a), fm.power(y, rest))
            bound, signs = fm.relation(mean, "≥", fm.fenced("||", z)), [x, y]
    return fm.listed([bound, *(fm.relation(s, "≥", fm.ZERO) for s in signs if s.kind != "number")])
