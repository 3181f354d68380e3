"""An expression as a sum of monomials, with scalars taken out of every linear map."""

import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.modeling.atoms import Evaluation, Norm, Weights
from kernelopt.modeling.duality.constants import Count
from kernelopt.modeling.duality.monomials import (
    Monomial,
    Terms,
    alone,
    as_factor,
    collected,
    is_constant,
    number,
    parted,
    product,
    stretched,
    times,
    unshaped,
    written,
)
from kernelopt.modeling.duality.selections import (
    MOVES,
    ONLY_ROW,
    PICKS,
    Axis,
    Shape,
    axes_of,
    is_reshape,
    picked,
    placed,
    placement,
)
from kernelopt.modeling.duality.structure import (
    NO_COUNTS,
    is_data,
    is_entropy_pair,
    is_square,
    is_turned,
    structure,
)
from kernelopt.modeling.internals import (
    AddExpression,
    DivExpression,
    MulExpression,
    NegExpression,
    Promote,
    Sum,
    given_name,
    transpose,
)
from kernelopt.modeling.trees import rebuilt


def terms_of(node: cp.Expression) -> Terms:
    args = node.args
    if isinstance(node, cp.Constant):
        return _of_constant(node)
    if found := placement(node):
        return _of_placement(terms_of(found.z), found.z.shape, found.axes)
    if isinstance(node, AddExpression) and not is_entropy_pair(node):
        return collected(term for arg in args for term in terms_of(arg))
    if isinstance(node, NegExpression):
        return times(-1, terms_of(args[0]))
    if isinstance(node, Promote):
        return summed(terms_of(args[0]), args[0].shape)
    if isinstance(node, cp.broadcast_to | cp.conj):
        return terms_of(args[0])
    if isinstance(node, DivExpression) and (divisor := as_factor(terms_of(args[1]))).number:
        return times(divisor.inverse, terms_of(args[0]))
    if isinstance(node, cp.multiply | MulExpression) and any(map(is_data, args)):
        return _of_product(node)
    if isinstance(node, Sum):
        return summed(terms_of(args[0]), args[0].shape, node.axis, node.keepdims)
    if isinstance(node, MOVES):
        return [_moved(node, term) for term in terms_of(args[0])]
    if is_square(node):
        return _of_square(terms_of(args[0]))
    if not isinstance(node, Evaluation | Weights):
        node = rebuilt(node, [simplified(arg) for arg in args])
    return [alone(node)]


def is_binary_entropy(node: cp.Expression) -> bool:
    """entr(p) + entr(1 - p)."""
    return is_entropy_pair(node) and terms_of(sum(arg.args[0] for arg in node.args)) == [number(1)]


def _of_constant(node: cp.Constant) -> Terms:
    value = node.value
    if isinstance(node, Count):
        return [alone(node)]
    if given_name(node) is None and value.min() == value.max() and np.isfinite(value.max()):
        return collected([number(value.max())])
    if node.size == 1:
        return [alone(cp.Constant(value.max(), given_name(node)) if node.shape else node)]
    if sp.issparse(value) and 1 in node.shape:
        # CVXPY cannot broadcast a sparse row or column.
        return [alone(cp.Constant(value.toarray(), given_name(node)))]
    return [alone(node)]


def _of_product(node: cp.Expression) -> Terms:
    left, right = node.args
    constant, other = (left, right) if is_data(left) else (right, left)
    factor, terms = as_factor(terms_of(constant)), terms_of(other)
    if is_data(other):
        terms = collected([as_factor(terms)])
    if isinstance(node, cp.multiply) or (left.ndim == right.ndim == 2 and left.shape[1] == 1):
        return times(factor, terms)
    if left.ndim == right.ndim == 1:
        return summed(times(factor, terms), left.shape)
    scalar, matrix = parted(factor)
    found = []
    for outside, inside in map(parted, terms):
        pair = written([matrix], constant.shape), written([inside], other.shape)
        if constant is left and right.ndim == 1 and (inner := unplaced(inside, right.shape)):
            z, own, (axis,) = inner
            columns = pair[0][:, axis.rows if own else axis.rows[0]]
            found += times(
                outside, terms_of(columns @ written(z, own) if own else columns * written(z))
            )
            continue
        whole = MulExpression(*(pair if constant is left else pair[::-1]))
        found.append(product(outside, alone(whole)))
    return times(scalar, found)


def _of_square(terms: Terms) -> Terms:
    """What all the terms share stands outside the square."""
    if is_constant(terms):
        return times(as_factor(terms), [as_factor(terms)])
    shared = frozenset.intersection(*(term.kind[0] for term in terms))  # type: ignore[index]
    sizes = {abs(term.number) for term in terms}
    factors = tuple(pair for pair in terms[0].factors if (structure(pair[0]), pair[1]) in shared)
    sign = -1 if all(term.number < 0 for term in terms) else 1
    common = Monomial(sign * (sizes.pop() if len(sizes) == 1 else Fraction(1)), factors)
    inside = written(times(common.inverse, sorted(terms, key=lambda t: t.number < 0)))
    square = stretched(cp.square(unshaped(inside, "F")), inside.shape)
    return [product(product(common, common), alone(square))]


def _moved(node: cp.Expression, term: Monomial) -> Monomial:
    """The term after an atom that only moves entries."""
    outside, inside = parted(term)
    array, source = written([inside]), node.args[0].shape
    if array.size == 1:
        return summed([term], array.shape)[0]
    array = stretched(array, source)
    if is_turned(node):
        if is_turned(array):
            return product(outside, terms_of(array.args[0])[0])
        node = transpose(array)
    if isinstance(node, PICKS) and is_reshape(axes_of(node), node.shape):
        node = cp.reshape(array, node.shape, order="F")
    if isinstance(node, cp.reshape):
        array = unshaped(array, node.order)
        if array.shape == node.shape:
            return product(outside, terms_of(array)[0])
    return product(outside, alone(node.copy([array])))


def _of_placement(terms: Terms, shape: Shape, axes: tuple[Axis, ...]) -> Terms:
    found = []
    for outside, inside in map(parted, terms):
        z = written([inside], shape)
        whole = placed(z, axes)
        is_final = (result := placement(whole)) and result.z is z
        found += times(outside, [alone(whole)] if is_final else terms_of(whole))
    return found


def unplaced(term: Monomial, shape: Shape) -> tuple[Terms, Shape, tuple[Axis, ...]] | None:
    """a ⊙ placed(z) is placed(a[I] ⊙ z). Returns that product, its shape, and where it goes."""
    outside, inside = parted(term)
    for part in [term.base, *(constant for constant, power in inside.factors if power == 1)]:
        if (found := placement(part)) and part.shape == shape:
            others = [c for c in inside.factors if c[0] is not part]
            rest = written(
                [Monomial(Fraction(1), tuple(others), None if part is term.base else term.base)]
            )
            z = cp.multiply(picked(rest, found.axes, found.z.shape), found.z)
            return times(outside, terms_of(z)), found.z.shape, found.axes
    return None


def summed(
    terms: Terms, shape: Shape, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
) -> Terms:
    axes = range(len(shape)) if axis is None else [k % len(shape) for k in np.atleast_1d(axis)]
    left = [k for k in range(len(shape)) if keepdims or k not in axes]
    found = []
    for term in terms:
        if inner := unplaced(term, shape):
            z, own, places = inner
            found += _of_placement(
                z, own, tuple(ONLY_ROW if k in axes else places[k] for k in left)
            )
            continue
        outside, inside = parted(term)
        array = written([inside])
        # Along an axis over which the array is only repeated, the sum is a multiple.
        own = (1,) * (len(shape) - array.ndim) + array.shape
        own = shape if array.size == math.prod(shape) else own
        long = tuple(int(k) for k in axes if own[k] > 1)
        result = tuple(1 if k in axes else own[k] for k in left)
        if math.prod(result) == 1:
            inside = alone(Sum(unshaped(array))) if array.shape else inside
        else:
            array = stretched(array, own)
            array = Sum(array, long if long[1:] else long[0]) if long else array
            inside = alone(stretched(array, result))
        repeats = math.prod(shape[k] for k in axes if k not in long)
        outside = product(
            outside, number(repeats) if repeats in NO_COUNTS else alone(Count(repeats))
        )
        found.append(product(outside, inside))
    return found


def simplified(node: cp.Expression) -> cp.Expression:
    is_atomic = not node.args or (isinstance(node, Norm) and not node.args[0].args)
    return node if is_atomic else written(terms_of(node), node.shape)
