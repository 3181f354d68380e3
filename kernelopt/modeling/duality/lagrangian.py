"""The Lagrangian: a multiplier for each constraint, and each curved atom written as a maximum.

    L = objective + Σ multiplier × (left side - right side)

Each part is walked from the top, carrying the weight that multiplies it. What arrives at a
variable, at a function's values or at a norm is its coefficient in L. What arrives at data is a
`gain`: a term of the dual's objective. A maximization is negated first.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import cvxpy as cp

from kernelopt.form.cones import Cones
from kernelopt.modeling.atoms import Evaluation, Norm, Sample, Weights
from kernelopt.modeling.compile.lowering import domain_of, vanishing_expansion
from kernelopt.modeling.conic import read_constraint
from kernelopt.modeling.declaration import Declaration, unused_name
from kernelopt.modeling.duality import cones as rewrite
from kernelopt.modeling.duality.adjoints import gathered, inner, spread
from kernelopt.modeling.duality.algebra import is_binary_entropy, terms_of
from kernelopt.modeling.duality.conjugates import (
    AsMaximum,
    conjugate,
)
from kernelopt.modeling.duality.monomials import Terms, is_constant, number, times
from kernelopt.modeling.duality.names import Names
from kernelopt.modeling.duality.selections import index_set
from kernelopt.modeling.duality.structure import counted, frozen, is_data
from kernelopt.modeling.element import Element, record
from kernelopt.modeling.function import Expansion, Function, norm_of

Role = Literal["declared", "auxiliary", "domain"]
_SUFFIXES = {"declared": "", "auxiliary": "_aux", "domain": "_domain"}
Fix = Callable[[cp.Expression, Terms], Terms]


class Price(NamedTuple):
    """L holds -⟨weight, side⟩ for each of the `sides`, which lie in the cones."""

    part: str
    role: Role
    constraint: cp.Constraint
    multiplier: cp.Variable
    cones: Cones
    sides: list[tuple[cp.Expression, cp.Expression]]


class WeightedNorm(NamedTuple):
    part: str
    norm: Norm
    weight: Terms


@dataclass
class Radius:
    """A variable that bounds the norm of each output, and stands for it in the other atoms."""

    part: str
    variable: cp.Variable


class Lagrangian:
    """The coefficients in L, and the multipliers that they hold."""

    def __init__(self, primal: Declaration, names: Names) -> None:
        self.primal, self.names = primal, names
        self.parts = {name: counted(frozen(part)) for name, part in primal.parts.items()}
        self.prices: list[Price] = []
        self.conjugates: list[tuple[str, AsMaximum]] = []
        # Atoms with no conjugate, each with what stands for it under auxiliary constraints.
        self.graphs: list[tuple[str, cp.Expression, cp.Expression]] = []
        # Affine expressions with their weights, for the steps that compare them.
        self.pairs: list[tuple[cp.Expression, Terms]] = []
        self.gains: dict[str, Terms] = defaultdict(list)
        self.constraints: dict[str, cp.Constraint] = {}
        self.slopes: dict[int, Terms] = defaultdict(list)
        self.auxiliaries: dict[int, tuple[cp.Variable, str]] = {}
        self.values: dict[Sample, Terms] = defaultdict(list)
        self.norms: dict[Element, list[WeightedNorm]] = defaultdict(list)
        self.radii: dict[Element, Radius] = {}
        self.vanishing: dict[Expansion, str] = {}
        # Equations whose multiplier is written with a function's intercept, as this expression.
        self.intercepts: dict[str, tuple[Function, cp.Expression]] = {}
        # What a variable differs by from the price of its equation, if that fixed a weight.
        self.shifts: dict[int, Terms] = defaultdict(list)
        self._waiting: deque[tuple[str, cp.Expression, Terms]] = deque()
        self._declared = set(map(id, primal.variables.values()))

    @property
    def multipliers(self) -> list[cp.Variable]:
        inner = [z for _, conjugate in self.conjugates for z in conjugate.unknowns]
        return inner + [price.multiplier for price in self.prices]

    def add_parts(self, skipped: set[str], fix: Fix) -> None:
        """`fix` may give a constant for the weight of an atom under a constraint."""
        for name in self.primal.constraints:
            if expansion := vanishing_expansion(self.parts[name]):
                self.vanishing[expansion] = name
            elif name not in skipped:
                constraint = rewrite.as_ball(self.parts[name])
                self.price(name, rewrite.without_infinities(constraint), "declared")
        for name in self.primal.terms:
            self.add(name, self.parts[name], [number(self.primal.sense)])
        self._add_domains((x, name) for name, x in self.primal.variables.items())
        self._add_waiting(fix)
        for element in list(self.norms):
            if element in self.radii or not self._has_one_kind_of_norm(element):
                for use in self.norms.pop(element):
                    stand_in = self._radius(use.part, use.norm)
                    self.add(self.radii[element].part, stand_in, use.weight)
        self._add_waiting(fix)
        for element, radius in self.radii.items():
            ball = norm_of(element, squared=False, each=True) <= radius.variable
            note = f"multiplier of the norm in {self.names.origin(radius.part)}"
            t = self.names.multiplier(f"{radius.part}_norm", ball.shape, note)
            self.norms[element] = [WeightedNorm(radius.part, ball.args[0], terms_of(t))]
            self.add(radius.part, -radius.variable, terms_of(t))
            cones, (side,) = read_constraint(ball)  # type: ignore[misc]
            self.prices.append(Price(radius.part, "auxiliary", ball, t, cones, [(side, t)]))
        self._add_domains(list(self.auxiliaries.values()))

    def _add_waiting(self, fix: Fix) -> None:
        """Atoms whose weights are multipliers come last, when the linear parts of L are known."""
        while self._waiting:
            part, atom, weight = self._waiting.popleft()
            self._add_curved(part, atom, fix(atom, weight))

    def _add_domains(self, variables: Iterable[tuple[cp.Variable, str]]) -> None:
        for variable, name in variables:
            for constraint in domain_of(variable, name):
                self.price(name, frozen(constraint), "domain")

    def _has_one_kind_of_norm(self, element: Element) -> bool:
        uses, is_single = self.norms[element], not record(element).output_shape
        if all(use.norm.squared for use in uses):
            is_fixed = all(is_constant(use.weight) for use in uses)
            return is_fixed or is_single or not any(use.norm.each for use in uses)
        return len({(use.norm.squared, use.norm.each and not is_single) for use in uses}) == 1

    def price(self, part: str, constraint: cp.Constraint, role: Role) -> None:
        for usual in rewrite.usual_cones(constraint):
            cones, sides = read_constraint(usual)  # type: ignore[misc]
            if not cones.n_rows:
                continue
            own = role if usual is constraint else "auxiliary"
            note = f"multiplier {'of' if own == 'declared' else 'within'} {self.names.origin(part)}"
            sign = cones.dual_attributes or {}
            z = self.names.multiplier(part + _SUFFIXES[own], cones.shape, note, **sign)
            z.index_set = index_set(sides[0]) if cones.is_linear else None
            if cones.dual_attributes is None:
                self.constrain(f"{z.name()}_cone", cones.dual_constraint(cp, z))
            weighted = list(zip(sides, _columns(z, cones, sides), strict=True))
            self.prices.append(Price(part, own, usual, z, cones, weighted))
            for side, weight in weighted:
                self.add_pair(part, side, times(-1, terms_of(weight)))

    def constrain(self, name: str, constraint: cp.Constraint) -> None:
        name = self.names.new_constraint(name, {*self.constraints, *self.primal.parts})
        self.constraints[name] = constraint

    def add_pair(self, part: str, node: cp.Expression, weight: Terms) -> None:
        if node.is_affine():
            self.pairs.append((node, weight))
        self.add(part, node, weight)

    def add(self, part: str, node: cp.Expression, weight: Terms) -> None:
        """Add ⟨weight, node⟩ to L."""
        for leaf, share in spread(node, weight, is_binary_entropy):
            if isinstance(leaf, Evaluation):
                self.values[leaf.sample] += share
                if not is_data(b := leaf.args[1]):
                    self.slopes[id(b)] += gathered(share, leaf.shape, b.shape)
            elif isinstance(leaf, cp.Variable | Weights):
                variable = leaf.args[0] if isinstance(leaf, Weights) else leaf
                self.slopes[id(variable)] += share
                if id(variable) not in self._declared:
                    self.auxiliaries.setdefault(id(variable), (variable, part))
            elif is_data(leaf):
                is_apart = part in self.primal.terms and is_constant(share)
                name = unused_name("constant", self.primal.parts) if is_apart else part
                self.gains[name] += inner(share, leaf)
            elif is_constant(share):
                self._add_curved(part, leaf, share)
            else:
                self._waiting.append((part, leaf, share))

    def _add_curved(self, part: str, atom: Any, weight: Terms) -> None:
        if isinstance(atom, Norm):
            return self.norms[atom.owner].append(WeightedNorm(part, atom, weight))
        if (other := rewrite.by_other_atoms(atom, part, is_constant(weight))) is not None:
            return self.add(part, other, weight)

        def new(shape: tuple[int, ...], **sign: bool) -> cp.Variable:
            kind = type(atom).__name__.removesuffix("Approx").removesuffix("Atom").lower()
            name = self.names.new_value(f"{part}_{kind}" if part in self.names.notes else part)
            note = f"multiplier from the conjugate in {self.names.origin(part)}"
            z = self.names.multiplier(name, shape, note, **sign)
            alike = [node for node in (atom, *atom.args) if node.shape == shape]
            z.index_set = index_set(alike[0]) if alike else None
            return z

        found = conjugate(atom, weight, new)
        if found is None:
            stand_in = rewrite.graph(
                atom,
                part,
                lambda constraint: self.price(part, constraint, "auxiliary"),
                lambda norm: self._radius(part, norm),
            )
            self.graphs.append((part, atom, stand_in))
            return self.add(part, stand_in, weight)
        self.conjugates.append((part, found))
        for suffix, constraint in found.constraints.items():
            self.constrain(f"{found.multiplier.name()}_{suffix}", constraint)
        for argument, share in found.pairs:
            self.add_pair(part, argument, share)
        self.gains[part] += found.gain
        return None

    def _radius(self, part: str, norm: Norm) -> cp.Expression:
        shape = record(norm.owner).output_shape
        radius = self.radii.setdefault(norm.owner, Radius(part, cp.Variable(shape))).variable
        if norm.each or not shape:
            return cp.square(radius) if norm.squared else radius
        return cp.sum_squares(radius) if norm.squared else cp.norm(radius)


def _columns(z: cp.Variable, cones: Cones, sides: list[cp.Expression]) -> list[cp.Expression]:
    """The part of the multiplier that each side of a constraint is paired with."""
    if len(sides) == 1:
        return [z]
    parts, start = [], 0
    for side in sides:
        width = side.size // cones.count
        columns = z[:, start] if width == 1 else z[:, start : start + width]
        parts.append(cp.reshape(columns, side.shape, order="F"))
        start += width
    return parts
