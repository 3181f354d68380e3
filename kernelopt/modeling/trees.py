"""Walking, rebuilding and evaluating CVXPY expression trees without changing them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.modeling.internals import (
    Leaf,
    MulExpression,
    Perspective,
    Power,
    Sum,
    claim_id,
    hidden_expression,
)

Node: TypeAlias = cp.Expression | cp.Constraint


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Each node once, parents first, from left to right."""
    seen = set()
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            stack.extend(reversed(node.args))


def rebuilt(node: Node, args: list[Node]) -> Node:
    """The node over new arguments; the node itself if none changed."""
    if all(new is old for new, old in zip(args, node.args, strict=True)):
        return node
    return node.copy(args)


def renumber(roots: Iterable[Node]) -> None:
    """Give new ids to the nodes that share theirs, as those from another process may."""
    nodes = list(walk(roots))
    hidden = [inner for inner in map(hidden_expression, nodes) if inner is not None]
    for node in walk(nodes + hidden):
        claim_id(node)


def constant_value(node: cp.Expression, part: str) -> Any:
    """The value of a constant expression in the named part, sparse or as floats."""
    for parameter in node.parameters():
        if parameter.value is None:
            raise ValueError(f"the parameter {parameter.name()!r} in {part!r} has no value")
    has_empty = bool(node.args) and not all(inner.size for inner in walk([node]))
    value = None if has_empty else node.value
    if value is None:
        # A sum over no entries of a variable is a constant too.
        value = evaluate(node, lambda n: np.zeros(n.shape) if isinstance(n, cp.Variable) else None)
    return sp.csr_array(value, dtype=float) if sp.issparse(value) else np.asarray(value, float)


def is_clipped(atom: cp.Expression) -> bool:
    """Whether the atom is finite at zero, and has no negative number in its domain."""
    # Only a power of constants can have a Parameter for its exponent.
    p = atom.p_used if isinstance(atom, Power) else None
    fractional = p is not None and p % 2 != 0 and p != 1
    return fractional or isinstance(atom, cp.entr | cp.rel_entr | cp.kl_div)


def clipped_numeric(atom: cp.Expression, args: list[Any]) -> Any:
    """An atom's value, with arguments that rounding took below zero put back on its domain.

    The entropy of -1e-17 is minus infinity. Domains are checked apart, as constraints.
    """
    if is_clipped(atom):
        args = [np.maximum(arg, 0.0) for arg in args]
    if isinstance(atom, cp.quad_over_lin) and not np.any(args[0]):
        return np.zeros(atom.shape)  # also over 0, as in the dual of an idle quadratic constraint
    if isinstance(atom, Perspective):
        return _perspective(atom, *args)
    if isinstance(atom, MulExpression) and not any(map(sp.issparse, args)):
        return _product(atom, *args)
    try:
        return type(atom).numeric(atom, args)
    except np.linalg.LinAlgError:
        # An inverse of a singular matrix: the point is on the edge of the atom's domain.
        return np.inf if np.any(args[0]) or len(args) == 1 else 0.0


def _product(atom: Any, a: np.ndarray, b: np.ndarray) -> Any:
    """A weight of zero leaves its term out, as a count of zero does in 0·log 0."""
    times = partial(type(atom).numeric, atom)
    value = times([a, b])
    if not np.isnan(value).any():
        return value
    bad_a, bad_b = ~np.isfinite(a), ~np.isfinite(b)
    is_spoiled = times([1.0 * bad_a, b != 0]) + times([a != 0, 1.0 * bad_b]) > 0
    return np.where(is_spoiled, value, times([np.where(bad_a, 0, a), np.where(bad_b, 0, b)]))


def _perspective(atom: Any, s: float, *values: np.ndarray) -> Any:
    """s·f(x/s). CVXPY's own takes any s below 1e-8 for zero, and writes to the variables."""
    x = {variable.id: value for variable, value in zip(atom.args[1:], values, strict=True)}

    def at(f: cp.Expression, scale: float) -> np.ndarray:
        return scale * evaluate(
            f, lambda n: x[n.id] / scale if isinstance(n, cp.Variable) else None
        )

    if s > 0:
        return at(atom.f, s)
    if not any(map(np.any, values)):
        return 0.0
    if atom.f_recession is not None:
        return at(atom.f_recession, 1.0)
    return np.inf if atom.f.is_convex() else -np.inf


def evaluate(expression: cp.Expression, known: Callable[[cp.Expression], Any]) -> np.ndarray:
    """The expression's value, where `known` gives the value of some nodes and None for others.

    Variables' own `.value` is neither read nor set, so threads can share a program.
    """
    with np.errstate(all="ignore"):
        return np.reshape(np.asarray(_value_of(expression, known), dtype=float), expression.shape)


def _value_of(node: cp.Expression, known: Callable[[cp.Expression], Any]) -> Any:
    """A closure that called itself would be a cycle, and keep a whole solve's memory alive."""
    value = known(node)
    if value is not None:
        return value
    if isinstance(node, cp.transforms.indicator):
        return 0.0  # its constraints are checked with the others
    if isinstance(node, Leaf):
        return node.value
    if isinstance(node, Sum | MulExpression) and not all(arg.size for arg in node.args):
        return np.zeros(node.shape)
    value = clipped_numeric(node, [_value_of(arg, known) for arg in node.args])
    if sp.issparse(value) and not node.is_constant():
        value = value.toarray()
    # Some atoms, such as upper_tri, give a vector for a column, which would then broadcast.
    is_misshapen = np.shape(value) != node.shape and np.size(value) == node.size
    return np.reshape(value, node.shape) if is_misshapen else value
