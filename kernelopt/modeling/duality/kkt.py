"""The conditions of optimality."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import cvxpy as cp

from kernelopt.modeling.duality.assembly import Assembly
from kernelopt.modeling.duality.conjugates import AsMaximum
from kernelopt.modeling.duality.lagrangian import Price
from kernelopt.modeling.duality.monomials import is_constant, written
from kernelopt.modeling.duality.stationarity import substituted
from kernelopt.modeling.duality.structure import is_square, prominence
from kernelopt.modeling.internals import Equality, Inequality


class OptimalityCondition(NamedTuple):
    group: str
    name: str
    statement: Any  # a CVXPY constraint or a SpanCondition
    is_written: bool = False


def is_direct(conjugate: AsMaximum) -> bool:
    """A square of a variable is differentiated as it stands, and shown with no multiplier."""
    is_own = isinstance(conjugate.pairs[0][0], cp.Variable) and not conjugate.multiplier.is_nonneg()
    is_plain = is_square(conjugate.atom) and conjugate.scale is None
    return is_plain and is_own and is_constant(conjugate.weight)


def slack_of(price: Price) -> tuple[int, cp.Expression]:
    """A sign and a difference of sides, as one would write it, whose product is ≤ 0 or = 0."""
    constraint = price.constraint
    if not isinstance(constraint, Equality | Inequality):
        return -1, price.sides[0][0]
    left, right = constraint.args
    if isinstance(constraint, Inequality) and prominence(right) > prominence(left):
        return -1, right - left
    return 1, left - right


def stationarity(steps: Assembly) -> Iterator[OptimalityCondition]:
    L, dual = steps.L, steps.dual
    for representer in dual.representers:
        yield OptimalityCondition(
            "stationarity", steps.primal.function_names.get(representer.function, "f"), representer
        )
    direct = {id(c.multiplier): c.gradient for _, c in L.conjugates if is_direct(c)}
    for name, _, constraint in dual.equations:
        yield OptimalityCondition("stationarity", name, substituted(constraint, direct))


def conditions(steps: Assembly) -> Iterator[OptimalityCondition]:
    L = steps.L
    yield from stationarity(steps)
    for name in steps.primal.constraints:
        yield OptimalityCondition("feasibility", name, L.parts[name], is_written=True)
    for price in L.prices:
        if price.role != "declared":
            yield OptimalityCondition(
                "feasibility", price.multiplier.name(), price.constraint, True
            )
    for price in L.prices:
        if price.cones.dual_attributes:
            z = price.multiplier
            yield OptimalityCondition("multipliers", z.name(), price.cones.dual_constraint(cp, z))
    for _, conjugate in L.conjugates:
        if conjugate.multiplier.is_nonneg():
            yield OptimalityCondition(
                "multipliers", conjugate.multiplier.name(), conjugate.multiplier >= 0
            )
    yield from (OptimalityCondition("multipliers", name, c) for name, c in L.constraints.items())
    for price in L.prices:
        if price.cones.is_linear:
            product = cp.multiply(price.multiplier, slack_of(price)[1])
        else:
            product = sum(cp.sum(cp.multiply(z, side)) for side, z in price.sides)
        if not price.cones.is_zero:
            yield OptimalityCondition(
                "slackness", price.multiplier.name(), product == 0, is_written=True
            )
    for _, conjugate in L.conjugates:
        if not is_direct(conjugate):
            yield OptimalityCondition(
                "losses", conjugate.multiplier.name(), _attained(conjugate), True
            )


def _attained(conjugate: AsMaximum) -> cp.Constraint:
    """That the multiplier attains the maximum: it is the loss's gradient, or a subgradient."""
    atom = conjugate.atom
    if conjugate.gradient is not None:
        return Equality(conjugate.multiplier, conjugate.gradient)
    products = [cp.multiply(written(weight), y) for y, weight in conjugate.pairs]
    if products[0].shape != atom.shape:
        total = cp.sum(products[0], axis=atom.axis if atom.size > 1 else None)
        products = [cp.reshape(total, atom.shape, order="F")]
    sides = sum(products[1:], products[0]), cp.multiply(written(conjugate.weight), atom)
    if not conjugate.gain:
        return Equality(*sides)
    # The gain is a total. No entry's maximum can be exceeded, so the totals say as much.
    paired, whole = (cp.sum(side) if atom.shape else side for side in sides)
    return Equality(paired + written(conjugate.gain), whole)
