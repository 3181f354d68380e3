"""The intercept of the function that an expansion's multiplier is: the price on Σ cᵢ."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np

from kernelopt.modeling.atoms import Evaluation, Norm, Weights
from kernelopt.modeling.compile.intercepts import class_shares, multiples
from kernelopt.modeling.duality.adjoints import matrix_over, spread
from kernelopt.modeling.duality.algebra import terms_of
from kernelopt.modeling.duality.expansions import blocks_of, sets_of
from kernelopt.modeling.duality.lagrangian import Lagrangian
from kernelopt.modeling.duality.monomials import Terms, collected, times, written
from kernelopt.modeling.duality.recovery import recipes_of
from kernelopt.modeling.duality.structure import frozen, is_data
from kernelopt.modeling.element import record, span_of
from kernelopt.modeling.function import Expansion
from kernelopt.modeling.internals import Equality
from kernelopt.modeling.trees import walk


class Balance(NamedTuple):
    """An equation that reads Σ cᵢ + `excess` = 0, times `sign`. Its multiplier is the intercept."""

    name: str
    sign: int
    excess: cp.Expression


def balance_of(L: Lagrangian, v: Expansion) -> Balance | None:
    own = record(v)
    if any(record(recipe.element).key == own.key for recipe in recipes_of(L.primal)):
        return None
    probe = terms_of(cp.Variable(own.output_shape))
    slopes, constant = _linear_form(frozen(_total(v)), probe)
    for name, constraint in L.primal.constraints.items():
        is_known = own.intercept is None or [id(c) for c, _ in own.intercept] == [id(constraint)]
        if is_known and isinstance(constraint, Equality) and constraint.shape == own.output_shape:
            for sign in (1, -1):
                other, offset = _linear_form(sign * L.parts[name].expr, probe)
                if other == slopes and slopes:
                    return Balance(
                        name,
                        sign,
                        written(collected(offset + times(-1, constant)), own.output_shape),
                    )
    return None


def _total(v: Expansion) -> cp.Expression:
    pairs = zip(sets_of(v), blocks_of(v), strict=False)
    sums = [cp.sum(block, axis=0 if block.ndim == 2 else None) for s, block in pairs if not s.axes]
    return sum(sums, cp.Constant(np.zeros(record(v).output_shape)))


def _linear_form(node: cp.Expression, probe: Terms) -> tuple[set, Terms]:
    """The slopes of ⟨probe, node⟩ in a form that can be compared, and the node's constant."""
    slopes: dict[int, Terms] = {}
    for leaf, share in spread(node, probe):
        if not is_data(leaf):
            slopes.setdefault(id(leaf), []).extend(share)
    kinds = {(k, term.kind, term.number) for k in slopes for term in collected(slopes[k])}
    return kinds, [term for term in terms_of(node) if term.base is None]


def offset_of(L: Lagrangian, v: Expansion, balance: Balance | None) -> Terms | None:
    """What else is added to all the values: the multipliers of the multiples of Σ cᵢ."""
    own = record(v)
    prices = {p.part: p.multiplier for p in L.prices if p.role == "declared"}
    named = {id(c): prices.get(name) for name, c in L.primal.constraints.items()}
    if own.intercept is not None and all(id(c) in named for c, _ in own.intercept):
        pairs = [(matrix, named[id(c)]) for c, matrix in own.intercept if balance is None]
    else:
        pairs = _prices_on_sum(L, v, balance is not None)
    offset = [matrix @ cp.vec(z, order="F") for matrix, z in pairs]
    return terms_of(cp.reshape(sum(offset), own.output_shape, order="F")) if offset else None


def _prices_on_sum(
    L: Lagrangian, v: Expansion, is_balanced: bool
) -> list[tuple[np.ndarray, cp.Expression]]:
    """As the standard form finds them for a written expansion, so both sides predict alike."""
    total, coef = frozen(_total(v)), frozen(v.coef)
    unknowns = {id(variable) for variable in coef.variables()}
    pairs = [
        (node, weight)
        for node, weight in L.pairs
        if any(id(n) in unknowns for n in walk([node]))
        and not any(isinstance(n, Evaluation | Weights | Norm) for n in walk([node]))
    ]
    if not pairs:
        return []
    nodes = [node for node, _ in pairs]
    variables = list({x.id: x for node in (coef, *nodes) for x in node.variables()}.values())
    A, coefs, sums = (matrix_over(group, variables)[0] for group in (nodes, [coef], [total]))
    equations = {id(side) for p in L.prices if p.cones.is_zero for side, _ in p.sides}
    is_equation = np.repeat([id(node) in equations for node in nodes], [n.size for n in nodes])
    rows, n = [], span_of(v).n_points
    for start, own in zip(range(0, coef.size, coef.shape[0]), sums.toarray(), strict=True):
        involved = abs(coefs[start : start + n]).sum(axis=0) > 0
        # With one coefficient, its bounds would pass for constraints on the sum.
        row = multiples(A, own, involved) * (is_equation | (np.count_nonzero(own) > 1))
        rows.append(row + class_shares(A, own, involved, is_equation, is_balanced)[0])
    blocks = np.split(np.array(rows), np.cumsum([node.size for node in nodes])[:-1], axis=1)
    return [
        (block, written(weight, node.shape))
        for block, (node, weight) in zip(blocks, pairs, strict=True)
        if block.any()
    ]
