"""The declaration's own expressions, evaluated beside the form that was made from them.

That the form is the program is a premise of the theorem, and this tests it. What needs auxiliary
variables is compared at the answer, and the rest at a random point too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from kernelopt.arrays import EPSILON, same_points
from kernelopt.balls import FloatBall
from kernelopt.certify.claim import Claim
from kernelopt.certify.gap import Pair
from kernelopt.form.standard import Form, Rows, joined
from kernelopt.form.units import outputs
from kernelopt.modeling.atoms import Evaluation, Norm
from kernelopt.modeling.conic import read_constraint
from kernelopt.modeling.declaration import Declaration
from kernelopt.modeling.internals import Equality, Inequality, QuadForm
from kernelopt.modeling.quadratic import ZERO_PIVOT
from kernelopt.modeling.trees import constant_value, evaluate, walk
from kernelopt.relative import relative


@dataclass(frozen=True, eq=False)
class Declared:
    """The declaration at the form's variables x, where `squares` has each block's squared norm.

    Some of its nodes may be `given` other values, by their id.
    """

    declaration: Declaration
    form: Form
    x: np.ndarray
    squares: np.ndarray
    given: Mapping[int, np.ndarray] = field(default_factory=dict)

    def value_of(self, expression: cp.Expression) -> np.ndarray:
        return evaluate(expression, self._known)

    def _known(self, node: cp.Expression) -> np.ndarray | None:
        if isinstance(node, Norm):
            is_own = [block.owner is node.owner for block in self.form.blocks]
            return node.from_squares(self.squares[is_own]) if any(is_own) else None
        if isinstance(node, cp.Variable):
            return self.form.value(node, self.x)
        return self.given.get(id(node))

    def objective(self) -> float:
        return float(sum(self.value_of(term).sum() for term in self.declaration.terms.values()))

    def rows(self, rows: Rows) -> np.ndarray:
        """The numbers that the constraint, as it was written, puts in its cones."""
        constraint = self.declaration.constraints[rows.name]
        if isinstance(constraint, Equality | Inequality):
            return -self.value_of(constraint.expr).ravel(order="F")
        read = read_constraint(constraint)
        assert read is not None
        return joined([self.value_of(expression).ravel(order="F") for expression in read[1]])

    def left_out(self) -> Iterator[tuple[str, float]]:
        """The violation of each plain constraint that has no rows in the form."""
        present = {rows.name for rows in self.form.rows}
        present |= {block.name for block in self.form.expansions if block.vanishes}
        for name, constraint in self.declaration.constraints.items():
            if name not in present and isinstance(constraint, Equality | Inequality):
                if isinstance(constraint.args[0], Norm) and constraint.args[1].is_zero():
                    continue
                left, right = map(self.value_of, constraint.args)
                least = -np.inf if isinstance(constraint, Equality) else 0.0
                excess = np.maximum(left - right, least)
                yield name, relative(excess, np.abs(left) + np.abs(right))


def objective_at_answer(claim: Claim, declared: Declared) -> float:
    """The declaration's own, but with each loss as the form has it, if only rounding parts them.

    As written, entr(p) + entr(1 - p) loses a p below 1e-16, and so does log Σ exp yⱼ - yₖ.
    """
    form, side, written = claim.form, claim.variables, declared.objective()
    if form.is_quadratic:
        return written
    y, squares = side.image.mid[form.b.size :], declared.squares
    terms = [
        np.r_[side.image.mid[side.cost], form.r],
        squares * [b.weight / 2 for b in form.blocks],
    ]
    terms += [loss.values(y[at]) for loss, at in form.loss_rows]
    own = claim.declaration.sense * joined(terms).sum()
    rounding = EPSILON * form.loss_weights @ (1 + abs(form.D) @ np.abs(side.u.mid))
    return float(own if abs(own - written) <= rounding else written)


def rounding_of_form(pair: Pair, floor: float = 0.0) -> np.ndarray:
    """What it is worth, to first order, that compiling has rounded the program's numbers.

    It has an entry for each row of the variables' side, and then one for each cost. Only
    what exceeds the share `floor` of that row's own terms counts.
    """
    errors, x = pair.form.errors, np.abs(pair.variables.u.mid)
    assert errors is not None
    rows = np.zeros(pair.claim.variables.matrix.shape[0])
    if errors.rows is not None:
        prices = np.abs(pair.multipliers.u.mid[: errors.rows.shape[0]])
        below = floor and floor * pair.claim.variables.terms(x)[: prices.size]
        rows[: prices.size] = prices * (errors.rows @ np.r_[1.0, x] - below).clip(0)
    worth = joined([rows, (errors.costs[1:] - floor * np.abs(pair.form.q)).clip(0) * x])
    return np.where(np.isnan(worth), 0.0, worth)


def rounding_of_weights(pair: Pair) -> float:
    """The same for two roundings in the weight of each loss and each norm."""
    terms = [np.ravel(term.magnitude) for term in (*pair.loss_terms, *pair.norm_terms.values())]
    return EPSILON * float(np.nan_to_num(joined(terms), posinf=0.0).sum())


def rounding_of_factors(pair: Pair, declared: Declared) -> float:
    """The factor that replaces a quad_form's matrix errs by a few roundings of |x|ᵀ|P||x|."""
    declaration, total = pair.claim.declaration, 0.0
    if not any(isinstance(node, QuadForm) for node in declaration.nodes):
        return total
    for name, part in declaration.parts.items():
        for node in (node for node in walk([part]) if isinstance(node, QuadForm)):
            x, P = declared.value_of(node.args[0]).ravel(), constant_value(node.args[1], name)
            # The part is convex in that value, so a longer step does not understate its slope.
            step = ZERO_PIVOT**0.5 * np.abs(x) @ abs(P) @ np.abs(x)
            value = declared.value_of(node) + (step if node.is_convex() else -step)
            moved = replace(declared, given={id(node): value})
            if name in declaration.terms:
                total += np.abs(moved.value_of(part) - declared.value_of(part)).sum()
            for rows in (r for r in pair.form.rows if r.name == name and r.role == "declared"):
                changes = np.nan_to_num(np.abs(moved.rows(rows) - declared.rows(rows)), nan=0.0)
                total += np.abs(pair.multipliers.u.mid[rows.at]) @ changes
    return float(ZERO_PIVOT**0.5 * total)


def curved_along(declaration: Declaration, ray: Mapping[str, np.ndarray]) -> str | None:
    """A part whose quad_form is not shown to be exactly flat on the ray, as its factor is."""
    moves = {id(variable): ray.get(name) for name, variable in declaration.variables.items()}
    has_values = any(name in ray for name in declaration.function_names.values())

    def at(step: float, node: cp.Expression) -> np.ndarray | None:
        if isinstance(node, Evaluation) and has_values:
            return np.full(node.shape, np.nan)
        if not isinstance(node, cp.Variable):
            return None
        return np.zeros(node.shape) if (move := moves.get(id(node))) is None else step * move

    for name, part in declaration.parts.items():
        for node in (node for node in walk([part]) if isinstance(node, QuadForm)):
            ahead, start = (evaluate(node.args[0], partial(at, step)).ravel() for step in (1, 0))
            P = sp.csr_array(constant_value(node.args[1], name))
            if FloatBall.of(ahead - start).affine(P).magnitude.any():
                return name
    return None


def mismatch_at_answer(claim: Claim, declared: Declared, terms: np.ndarray, size: float) -> float:
    """An inequality may be neither looser nor, where it has a price, tighter than as written."""
    form, errors, largest = claim.form, [0.0], dict[str, float]()
    for rows in form.rows:
        largest[rows.name] = max(terms[rows.at].max(), largest.get(rows.name, 0.0))
    for rows in form.rows:
        if rows.role == "declared" and rows.cones.is_linear and not rows.cones.is_zero:
            written, own = declared.rows(rows), claim.variables.image.mid[rows.at]
            errors.append(relative(np.maximum(np.minimum(own, 0) - written, 0), largest[rows.name]))
            z = claim.point.z[rows.at]
            spare = np.maximum(written - own, 0)[z != 0] * z[z != 0]
            errors.append(relative(spare, size + np.abs(z[z != 0]) * largest[rows.name]))
    return max(errors)


def mismatch_elsewhere(claim: Claim, sizes: np.ndarray) -> float:
    """The largest relative difference at a random point, in the parts that need no auxiliaries."""
    declaration, form, side = claim.declaration, claim.form, claim.variables
    if not _reads_the_right_points(claim):
        return np.inf
    x = np.where(sizes > 0, sizes, 1.0) * np.resize(_random(), sizes.size)
    # The objective can be compared only inside its domain, which as a rule has positive points.
    x = np.abs(x) if form.needs_positive.any() else x
    for loss in (loss for loss in form.losses if loss.top < np.inf):
        x[loss.D.indices] /= 2 * (abs(loss.D) @ x).max() / loss.top
    is_auxiliary = np.zeros(x.size, dtype=bool)
    for columns in form.columns:
        is_auxiliary[columns.at] = columns.role == "auxiliary"
    norms = np.abs(np.resize(_random()[::-1], len(form.blocks)))
    norms *= [np.sqrt(abs(block.square.mid)) or 1.0 for block in claim.blocks]
    radii = {
        b.radius: norm for b, norm in zip(form.blocks, norms, strict=True) if b.radius is not None
    }
    x[[*radii]] = [*radii.values()]
    declared = Declared(declaration, form, x, norms**2)
    image = side.matrix @ x + side.offsets[0]
    terms = side.absolute @ np.abs(x) + np.abs(side.offsets[0])
    is_indirect = side.absolute @ is_auxiliary > 0
    errors = [0.0]
    for rows in form.rows:
        if rows.role == "declared" and not is_indirect[rows.at].any():
            written = declared.rows(rows)
            used = written < np.inf
            # All of a row's coefficients may have cancelled.
            own = np.where(terms[rows.at] > 0, terms[rows.at], terms.max())
            errors.append(relative((written - image[rows.at])[used], own[used]))
    is_auxiliary[[*radii]] = False
    in_losses = slice(form.b.size, form.b.size + form.e.size)
    if not (form.q[is_auxiliary].any() or (side.absolute @ is_auxiliary)[in_losses].any()):
        y, reach = image[in_losses], terms[in_losses]
        parts = [form.q * x, np.array([form.r]), norms**2 * [b.weight / 2 for b in form.blocks]]
        parts += [loss.values(y[at]) for loss, at in form.loss_rows]
        slopes = [np.abs(loss.gradient(y[at])) * reach[at] for loss, at in form.loss_rows]
        size = np.abs(joined(parts + slopes)).sum()
        domains = [image[rows.at] for rows in form.rows if rows.name in declaration.terms]
        domains += [loss.top - y[at] for loss, at in form.loss_rows]
        if np.isfinite(size) and np.all(joined([y[form.needs_positive], *domains]) > 0):
            objective = declaration.sense * declared.objective()
            errors.append(relative(objective - joined(parts).sum(), size))
    return max(errors)


@cache
def _random() -> np.ndarray:
    """A prime count of numbers, so that repeating them lines up with no variable's shape."""
    return np.random.default_rng(0).uniform(-1, 2, 10007)


def _reads_the_right_points(claim: Claim) -> bool:
    """Whether each call of a function finds its own points and derivatives in its entries of x."""
    declaration, form = claim.declaration, claim.form
    for predictor, indices in zip(claim.predictors, outputs(form), strict=True):
        own, declared = predictor.span, form.blocks[indices[0]].span
        if own.kernel is not declared.kernel or not same_points(own.points, declared.points):
            return False
    generator = np.zeros(form.q.size, dtype=int)
    for block in form.functions:
        generator[block.columns] = np.arange(block.columns.size)
    spans: Mapping = {block.owner: block.span for block in form.functions}
    for node in declaration.nodes:
        if isinstance(node, Evaluation) and node.args[0].id in form.places:
            sample = node.sample
            places = form.places[node.args[0].id][: sample.points.shape[0]]
            found = spans[sample.function].functionals[generator[places]]
            axes = np.sort(found.axes, axis=1)[:, found.axes.shape[1] - len(sample.axes) :]
            is_same = np.all(found.orders == len(sample.axes)) and np.all(axes == sample.axes)
            if not (is_same and same_points(found.points, sample.points)):
                return False
    return True
