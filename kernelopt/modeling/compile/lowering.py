"""Rewrite a declaration with affine expressions alone, remembering which part each came from.

CVXPY's own rules turn atoms into cones. Norms and smooth losses that the objective adds up
directly are set aside instead: a placeholder stands for each, and its cost is their weight.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from kernelopt.form.cones import Cones
from kernelopt.form.losses import Squares
from kernelopt.modeling.atoms import Evaluation, Norm, Substitution, Weights
from kernelopt.modeling.checks import squares_of
from kernelopt.modeling.compile.constants import Computed, is_given
from kernelopt.modeling.compile.losses import Kind, as_losses
from kernelopt.modeling.compile.squares import is_square, unit_of_squares
from kernelopt.modeling.conic import read_constraint
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.element import Element, record
from kernelopt.modeling.function import Expansion, norm_of
from kernelopt.modeling.internals import (
    CANON_METHODS,
    CONE_REWRITES,
    PSD,
    AffAtom,
    Inequality,
    Power,
    QuadForm,
    special_index,
)
from kernelopt.modeling.trees import Node, constant_value, rebuilt, walk


class ConeRows(NamedTuple):
    name: str
    role: Any
    cones: Cones
    expressions: list[cp.Expression]


class SetAsideLoss(NamedTuple):
    name: str
    kind: Kind
    argument: cp.Expression
    placeholder: cp.Variable


@dataclass
class NormUse:
    """How a program uses the norm of one function or expansion, output by output."""

    name: str
    placeholder: cp.Variable | None = None
    radius: cp.Variable | None = None
    vanishes: bool = False


@dataclass
class Lowering:
    declaration: Declaration
    objective: dict[str, cp.Expression] = field(default_factory=dict)
    rows: list[ConeRows] = field(default_factory=list)
    losses: list[SetAsideLoss] = field(default_factory=list)
    norms: dict[Element, NormUse] = field(default_factory=dict)
    coefs: dict[Expansion, cp.Expression] = field(default_factory=dict)
    # Each variable that is left, with the part where it first stands.
    variables: dict[int, tuple[cp.Variable, str]] = field(default_factory=dict)
    # The part being rewritten.
    part: str = ""
    # What the arguments of its squares are divided by.
    unit: float = 1.0

    def __post_init__(self) -> None:
        self._has_constant_expansion = any(
            isinstance(e, Expansion) and e.coef.is_constant() for e in self.declaration.elements
        )
        for name, term in self.declaration.terms.items():
            self.part = name
            self.objective[self.part] = self._noted(self._lower(self._unfixed(term), summed=True))
        for name, constraint in self.declaration.constraints.items():
            self.part = name
            if expansion := vanishing_expansion(constraint):
                self._use_of(expansion).vanishes = True
            else:
                written = self._unfixed(self._as_ball(constraint))
                self.unit = unit_of_squares(written)
                self._add(self._lower(written), "declared")
        self.unit = 1.0
        for function in self.declaration.function_names:
            self._noted(record(function).offset)
        names = {id(variable): name for name, variable in self.declaration.variables.items()}
        for variable, part in list(self.variables.values()):
            self.part = names.get(id(variable), part)
            for constraint in domain_of(variable, self.part):
                self._add(self._lower(constraint), "domain")

    def _unfixed(self, part: Node) -> Node:
        """The norm of an expansion with constant coefficients is a number, but it has a multiplier.

        So it is kept as a norm, unless it stands where only a number would be convex.
        """
        if not self._has_constant_expansion:
            return part
        copy = _with_unknown_norms(part)
        if isinstance(copy, cp.Constraint):
            return copy if copy.is_dcp() else part
        return copy if (self.declaration.sense * copy).is_convex() else part

    def _as_ball(self, constraint: cp.Constraint) -> cp.Constraint:
        """‖w‖² ≤ R as 2√R·‖w‖ ≤ 2R, which has the same price and needs no cone for the square."""
        if not isinstance(constraint, Inequality):
            return constraint
        norm, bound = constraint.args
        if not (isinstance(norm, Norm) and norm.squared and bound.is_constant()):
            return constraint
        R = constant_value(bound, self.part)
        if not np.all((R >= 0) & np.isfinite(R)):
            return constraint
        length = norm_of(norm.owner, squared=False, each=norm.each)
        return cp.multiply(Computed(np.where(R > 0, 2 * np.sqrt(R), 1.0)), length) <= 2 * R

    def _lower(self, node: Node, summed: bool = False, folded: bool = False) -> Node:
        """An affine stand-in for the node. `summed` holds while only affine atoms lie above.

        A constant is `folded` into a number only for a nonlinear atom. Elsewhere its addends are
        kept, to be rounded once with the others.
        """
        if isinstance(node, cp.Variable | cp.Constant | Evaluation | Weights):
            return node
        if isinstance(node, cp.Expression) and node.is_constant():
            kind = cp.Constant if is_given(node) else Computed
            return kind(constant_value(node, self.part)) if folded else node
        if isinstance(node, Norm):
            return self._norm(node, summed)
        if isinstance(node, Substitution):
            self._use_of(node.owner)
        if (
            isinstance(node, Power)
            and node.p_used == 2
            and isinstance(node.args[0], Norm)
            and not node.args[0].squared
        ):
            return self._norm(norm_of(node.args[0].owner, each=node.args[0].each), summed)
        if isinstance(node, QuadForm):
            return self._quadratic(node, summed)
        rule = None if isinstance(node, special_index) else CANON_METHODS.get(type(node))
        affine = isinstance(node, AffAtom) and rule is None
        if summed and node.args and (whole := as_losses(node, self)) is not None:
            return whole
        args = [self._lower(arg, summed and affine, rule is not None) for arg in node.args]
        if rule is None:
            if not affine and not isinstance(node, cp.Constraint):
                raise TypeError(
                    f"{self.part!r} uses {type(node).__name__}, which has no conic form"
                )
            return rebuilt(node, args)
        unit = self.unit if is_square(node) else 1.0
        stand_in, constraints = rule(node, args if unit == 1 else [args[0] / unit, *args[1:]])
        stand_in = stand_in if unit == 1 else unit**2 * stand_in
        for constraint in constraints:
            self.require(constraint)
        return self._lower(stand_in)

    def affine(self, expression: cp.Expression) -> cp.Expression:
        return self._lower(expression, folded=True)

    def terms(self, kind: Kind, y: cp.Expression, by_rows: bool = False) -> cp.Variable:
        argument = self._noted(self.affine(y))
        placeholder = cp.Variable(y.shape[:1] if by_rows else y.shape)
        self.losses.append(SetAsideLoss(self.part, kind, argument, placeholder))
        return placeholder

    def require(self, constraint: cp.Constraint) -> None:
        self._add(self._lower(constraint), "auxiliary")

    def _quadratic(self, form: cp.Expression, summed: bool) -> cp.Expression:
        sign, weights, rows = squares_of(form, self.part)
        if not weights.size:
            return cp.Constant(np.zeros(form.shape))
        y = rows @ cp.vec(self._lower(form.args[0]), order="F")
        if summed:
            return sign * weights @ self.terms(Squares, y)
        return sign * self._lower(cp.sum_squares(cp.multiply(Computed(np.sqrt(weights)), y)))

    def _norm(self, norm: Norm, summed: bool) -> cp.Expression:
        use = self._use_of(norm.owner)
        shape = norm.output_shape
        if summed and norm.squared:
            if use.placeholder is None:
                use.placeholder = cp.Variable(shape)
            return use.placeholder if norm.each or not shape else cp.sum(use.placeholder)
        if use.radius is None:
            use.radius, use.name = self._noted(cp.Variable(shape)), self.part
        if norm.each or not shape:
            return self._lower(cp.square(use.radius)) if norm.squared else use.radius
        return self._lower(cp.sum_squares(use.radius) if norm.squared else cp.norm(use.radius))

    def _use_of(self, owner: Element) -> NormUse:
        if isinstance(owner, Expansion) and owner not in self.coefs:
            self.coefs[owner] = self._noted(self._lower(owner.coef))
        return self.norms.setdefault(owner, NormUse(self.part))

    def _add(self, constraint: cp.Constraint, role: str) -> None:
        read = read_constraint(constraint)
        if read is None:
            # CVXPY rewrites rotated cones and long power cones as ones that can be read.
            # Its rewrite of a stack of PSD matrices needs a solver's layout, so that is refused.
            convert = CONE_REWRITES.get(type(constraint))
            if convert is None or isinstance(constraint, PSD):
                raise TypeError(
                    f"{self.part!r} needs {type(constraint).__name__}, which is unsupported"
                )
            first, others = convert(constraint, constraint.args)
            for cone in (first, *others):
                self._add(cone, "auxiliary")
            return
        cones, expressions = read
        if cones.n_rows:
            self.rows.append(ConeRows(self.part, role, cones, list(map(self._noted, expressions))))

    def _noted(self, expression: cp.Expression) -> cp.Expression:
        for node in walk([expression]):
            if isinstance(node, cp.Variable):
                self.variables.setdefault(node.id, (node, self.part))
        return expression


def _with_unknown_norms(node: Node) -> Node:
    if isinstance(node, Norm):
        return node.copy([cp.Variable(node.args[0].shape)])
    return rebuilt(node, [_with_unknown_norms(arg) for arg in node.args])


def vanishing_expansion(constraint: cp.Constraint) -> Expansion | None:
    """The expansion w of a constraint ‖w‖² ≤ 0, which must be solved as the equation w = 0."""
    if not isinstance(constraint, Inequality):
        return None
    norm, bound = constraint.args
    if isinstance(norm, Norm) and isinstance(norm.owner, Expansion):
        return norm.owner if bound.is_constant() and bound.is_zero() else None
    return None


def domain_of(variable: cp.Variable, name: str) -> list[cp.Constraint]:
    """The constraints that a variable's attributes stand for."""
    attributes = variable.attributes
    if attributes["integer"] or attributes["boolean"]:
        raise ValueError(
            f"the variable {name!r} is integer, so the program is not convex: it has no dual with "
            "the same optimum, and no certificate. Hand program.problem to a mixed-integer solver."
        )
    constraints = list(variable.domain)
    if variable.size > 1 and (attributes["symmetric"] or attributes["PSD"] or attributes["NSD"]):
        i, j = np.triu_indices(variable.shape[-1], 1)
        stack = (slice(None),) * (variable.ndim - 2)
        constraints += [variable[*stack, i, j] == variable[*stack, j, i]] if i.size else []
    if attributes["diag"] or attributes["sparsity"]:
        is_zero = np.ones(variable.shape, dtype=bool)
        is_zero[np.diag_indices(len(is_zero)) if attributes["diag"] else variable.sparse_idx] = (
            False
        )
        constraints.append(variable[is_zero] == 0)
    return constraints
