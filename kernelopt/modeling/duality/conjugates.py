"""Convex atoms as maxima of affine functions: u·h(y) = max over v of v·y - u·h*(v/u).

The weight u is what multiplies the atom in the Lagrangian: a constant such as C, or other
multipliers. Each rule's constraints imply u ≥ 0, so rules can be nested.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, Protocol

import cvxpy as cp
import numpy as np

from kernelopt.modeling.duality.adjoints import along
from kernelopt.modeling.duality.algebra import is_binary_entropy, simplified, summed, terms_of
from kernelopt.modeling.duality.cones import hyperbolic
from kernelopt.modeling.duality.constants import Count
from kernelopt.modeling.duality.monomials import (
    Monomial,
    Terms,
    as_factor,
    collected,
    is_constant,
    number,
    product,
    sign_of,
    times,
    written,
)
from kernelopt.modeling.duality.selections import Shape
from kernelopt.modeling.duality.structure import (
    is_data,
    is_square,
    numbers,
    structure,
)
from kernelopt.modeling.internals import (
    DivExpression,
    Equality,
    Huber,
    NegExpression,
    Pnorm,
)


class NewMultiplier(Protocol):
    def __call__(self, shape: Shape, **sign: bool) -> cp.Variable: ...


@dataclass(eq=False)
class AsMaximum:
    """weight × atom is the maximum, over the multiplier, of the `pairs` and the `gain`.

    Each pair is an argument with its weight. A smooth atom knows the multiplier that attains the
    maximum, its `gradient`, and the way back from it: the `argument` in terms of the multiplier.
    """

    atom: cp.Expression
    weight: Terms
    multiplier: cp.Variable
    pairs: list[tuple[cp.Expression, Terms]]
    gain: Terms = field(default_factory=list)
    constraints: dict[str, cp.Constraint] = field(default_factory=dict)
    gradient: cp.Expression | None = None
    argument: Terms | None = None
    # The pull on the argument over the multiplier, where that is a share of the weight.
    scale: Monomial | None = None
    # A second unknown, which bounds the conjugate where CVXPY has no atom for it.
    bound: cp.Variable | None = None

    @property
    def unknowns(self) -> list[cp.Variable]:
        return [self.multiplier] if self.bound is None else [self.multiplier, self.bound]


class Smooth(NamedTuple):
    """h'(y) = scale × share(y). `gain` is -h*, and `argument` is y, as functions of the share."""

    scale: int
    share: Callable[[cp.Expression], cp.Expression]
    gain: Callable[[cp.Expression], cp.Expression]
    argument: Callable[[cp.Expression], cp.Expression] | None = None


def _rows(y: cp.Expression) -> cp.Expression:
    return cp.exp(y - cp.log_sum_exp(y, axis=y.ndim - 1, keepdims=y.ndim > 1))


def _sigmoid(y: cp.Expression) -> cp.Expression:
    return cp.power(1 + cp.exp(-y), -1)


SQUARE = Smooth(2, lambda y: y, lambda r: -cp.square(r), lambda r: r)
LOGISTIC = Smooth(1, _sigmoid, lambda p: cp.entr(p) + cp.entr(1 - p))
SOFTMAX = Smooth(1, _rows, cp.entr)
EXP = Smooth(1, cp.exp, lambda p: p + cp.entr(p), cp.log)
# These three are concave, so the rules are those of their negatives.
LOG = Smooth(-1, lambda y: cp.power(y, -1), lambda p: 1 + cp.log(p), lambda p: cp.power(p, -1))
ENTROPY = Smooth(1, lambda y: 1 + cp.log(y), lambda t: -cp.exp(t - 1), lambda t: cp.exp(t - 1))
BINARY_ENTROPY = Smooth(1, lambda y: cp.log(y) - cp.log(1 - y), lambda t: -cp.logistic(t), _sigmoid)
_CONCAVE = (LOG, ENTROPY, BINARY_ENTROPY)
_SPECTRAL = {cp.normNuc: cp.sigma_max, cp.sigma_max: cp.normNuc}
_SMOOTH = {cp.logistic: LOGISTIC, cp.exp: EXP, cp.log: LOG, cp.entr: ENTROPY}


def conjugate(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum | None:
    """None where no rule covers the atom."""
    y = node.args[0]
    if isinstance(node, cp.maximum) and len(node.args) == 2:
        return _larger(node, weight, new)
    if isinstance(node, cp.abs):
        v = new(y.shape)
        bound = {"bound": cp.abs(v) <= written(weight)}
        return AsMaximum(node, weight, v, [(y, terms_of(v))], constraints=bound)
    if isinstance(node, cp.max):
        v = new(y.shape, nonneg=True)
        total = Equality(cp.sum(v, axis=node.axis, keepdims=node.keepdims), written(weight))
        return AsMaximum(node, weight, v, [(y, terms_of(v))], constraints={"sum": total})
    if isinstance(node, Pnorm | cp.norm_inf):
        return _norm(node, weight, new)
    if type(node) in _SPECTRAL:
        v = new(y.shape)
        bound = {"ball": _SPECTRAL[type(node)](v) <= written(weight)}
        return AsMaximum(node, weight, v, [(y, terms_of(v))], constraints=bound)
    if not is_constant(weight):
        return _perspective(node, weight, new)
    if isinstance(node, cp.log_det) and y.is_symmetric() and sign_of(weight) < 0:
        V, u = new(y.shape, PSD=True), as_factor(times(-1, weight))
        gain = times(u, terms_of(cp.log_det(V / written([u])) + Count(y.shape[0])))
        return AsMaximum(node, weight, V, [(y, terms_of(-V))], gain)
    if is_square(node) or isinstance(node, Huber):
        return _quadratic(node, weight, new)
    if isinstance(node, cp.log_sum_exp) and y.ndim <= 2 and (y.ndim < 2 or node.axis in (0, 1)):
        return _softmax(node, weight, new)
    rule = BINARY_ENTROPY if is_binary_entropy(node) else _SMOOTH.get(type(node))
    # Even at no weight, a logarithm restricts its argument.
    if rule is None or (rule in _CONCAVE and not numbers(written(weight)).all()):
        return _counted_logarithm(node, weight, new) if rule is LOG else None
    return _smooth(node, weight, new, rule, y.args[0] if rule is BINARY_ENTROPY else y)


def _smooth(
    node: cp.Expression,
    weight: Terms,
    new: NewMultiplier,
    rule: Smooth,
    y: cp.Expression,
    nonneg: bool = False,
    each: Terms | None = None,
) -> AsMaximum:
    """`each` is the weight of each entry of y. Where one is zero, nothing may be divided by it."""
    u = as_factor(weight if each is None else each)
    u = product(number(-1), u) if rule in _CONCAVE else u
    scale, v = product(number(rule.scale), u), new(y.shape, nonneg=nonneg)
    found = AsMaximum(node, weight, v, [(y, terms_of(v))])
    found.gradient, share = rule.share(cp.pos(y) if nonneg else y), v
    if not numbers(written([u] if u.number else [])).all():
        found.scale, found.pairs = scale, [(y, times(scale, terms_of(v)))]
    else:
        share = written(times(scale.inverse, terms_of(v)))
        found.gradient = cp.multiply(written([scale]), found.gradient)
        if rule.argument is not None:
            found.argument = terms_of(rule.argument(share))
    found.gain = summed(times(u, terms_of(rule.gain(share))), y.shape)
    return found


def _counted_logarithm(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum:
    """-u·log y, where some of the counts u are zero. There the multiplier is the price of y ≥ 0."""
    v, u = new(node.shape, nonneg=True), written(times(-1, weight), node.shape)
    gain = terms_of(cp.sum(u) - cp.sum(cp.rel_entr(u, v)))
    return AsMaximum(node, weight, v, [(node.args[0], terms_of(-v))], gain)


def _quadratic(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum:
    """A square or a Huber loss. Of a hinge, its multiplier is not negative."""
    y = node.args[0]
    y = y.args[0] if isinstance(y, cp.abs) else y
    sides = [side for side in y.args if terms_of(side)] if isinstance(y, cp.maximum) else []
    is_hinge = len(sides) == 1 and sides[0].shape == y.shape
    found = _smooth(node, weight, new, SQUARE, sides[0] if is_hinge else y, nonneg=is_hinge)
    if isinstance(node, Huber):
        v, limit = found.multiplier, terms_of(node.M)
        M = written(limit if found.scale is not None else times(2, times(as_factor(weight), limit)))
        found.constraints = {"upper": v <= M} if is_hinge else {"bound": cp.abs(v) <= M}
        found.gradient = cp.maximum(-M, cp.minimum(M, found.gradient))
    return found


def _softmax(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum:
    y, each = node.args[0], along(node, weight)
    if y.ndim == 2 and node.axis == 0:
        y, each = y.T, terms_of(written(each, y.shape).T)
    found = _smooth(node, weight, new, SOFTMAX, y, each=each)
    total = cp.sum(found.multiplier, axis=y.ndim - 1 if y.ndim > 1 else None)
    budget = simplified(cp.reshape(written(weight, node.shape), total.shape, order="F"))
    found.constraints["sum"] = Equality(total, budget if found.scale is None else cp.Constant(1.0))
    return found


def _perspective(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum | None:
    """A smooth loss in a constraint, where its weight is a multiplier."""
    y, u = node.args[0], written(weight)
    if is_square(node) and u.size == 1:
        v = new(y.shape)
        gain = -cp.quad_over_lin(v, written(times(4, weight), ()))
        gradient = cp.multiply(written(times(2, weight)), y)
    elif is_square(node):
        # CVXPY has no vᵢ²/uᵢ for an array u, so s bounds it.
        v, s, u = new(y.shape), new(y.shape), written(weight, y.shape)
        found = AsMaximum(node, weight, v, [(y, terms_of(v))], terms_of(-cp.sum(s)), bound=s)
        found.constraints, found.gradient = {"cone": hyperbolic(v, u, s)}, 2 * cp.multiply(u, y)
        return found
    elif isinstance(node, cp.logistic):
        v, u = new(y.shape), written(weight, y.shape)
        gain = -cp.sum(cp.rel_entr(v, u) + cp.rel_entr(u - v, u))
        gradient = cp.multiply(u, _sigmoid(y))
    else:
        return None
    return AsMaximum(node, weight, v, [(y, terms_of(v))], terms_of(gain), gradient=gradient)


def _larger(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum | None:
    """max(a, b), where the multiplier is a's share of the weight; or max(p·r, q·r), a pinball."""
    a, b = sorted(node.args, key=is_data)
    (p, r), (q, other) = _factored(a), _factored(b)
    if r.shape == node.shape and is_constant(weight) and structure(r) == structure(other):
        for low, high in ((p, q), (q, p)):
            if np.all(numbers(written([low])) <= numbers(written([high]))):
                v, u = new(r.shape), as_factor(weight)
                lower, upper = (written(times(u, [end])) for end in (low, high))
                bounds = {"lower": lower <= v, "upper": v <= upper}
                return AsMaximum(node, weight, v, [(r, terms_of(v))], constraints=bounds)
    v = new(node.shape, nonneg=True)
    a, b = (
        side if side.shape == node.shape else cp.broadcast_to(side, node.shape) for side in (a, b)
    )
    pairs = [(a, terms_of(v)), (b, collected([*weight, *times(-1, terms_of(v))]))]
    pairs = [pair for pair in pairs if terms_of(pair[0])]
    return AsMaximum(node, weight, v, pairs, constraints={"upper": v <= written(weight)})


def _factored(node: cp.Expression) -> tuple[Monomial, cp.Expression]:
    """The constant that multiplies an expression, and that expression."""
    if isinstance(node, NegExpression):
        outer, rest = number(-1), node.args[0]
    elif isinstance(node, cp.multiply | DivExpression) and not is_data(node):
        rest, constant = node.args if is_data(node.args[1]) else node.args[::-1]
        outer = as_factor(terms_of(constant))
        outer = outer.inverse if isinstance(node, DivExpression) else outer
    else:
        return number(1), node
    factor, rest = _factored(rest)
    return product(outer, factor), rest


def _norm(node: cp.Expression, weight: Terms, new: NewMultiplier) -> AsMaximum | None:
    """u‖y‖ is the maximum of v·y over the ball of radius u in the dual norm."""
    y, where = node.args[0], {"axis": node.axis, "keepdims": node.keepdims}
    q = 1 / (1 - 1 / Fraction(node.p)) if isinstance(node, Pnorm) and node.p > 1 else Fraction(1)
    if isinstance(node, Pnorm) and (q == 1 or (q != 2 and cp.pnorm(y, q).p != q)):
        return None
    v = new(y.shape)
    size = cp.norm1(v, **where) if q == 1 else cp.pnorm(v, 2 if q == 2 else q, **where)
    bound = {"ball": size <= written(weight)}
    return AsMaximum(node, weight, v, [(y, terms_of(v))], constraints=bound)
