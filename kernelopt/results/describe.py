"""Read a Solution from an claimed point."""

from dataclasses import replace

import numpy as np

from kernelopt.certify.check import Check
from kernelopt.certify.claim import Claim
from kernelopt.certify.units import FLOOR
from kernelopt.form.blocks import ExpansionBlock
from kernelopt.form.units import outputs, sum_predicts
from kernelopt.kernels.predictor import Predictor
from kernelopt.kernels.span import Span
from kernelopt.modeling.declaration import Quantity, unused_name
from kernelopt.modeling.duality.recovery import Fitted, Recovered, follow, recovered
from kernelopt.modeling.element import Element, record
from kernelopt.results.details import Details
from kernelopt.results.fitted import FittedFunction, predictor_of
from kernelopt.results.link import Link
from kernelopt.results.solution import Solution
from kernelopt.results.transfer import auxiliary_parts, function_names
from kernelopt.solving.interval import Interval
from kernelopt.solving.search import Answer

# A multiplier this small beside the others, which moves f no more, marks no support vector.
NO_SUPPORT = 1e-12
# A change below this share is none, for `compare`.
SAME_SHARE = 1e-6
UNSCALED = (
    "this expansion's norm is in a constraint, under a maximum or unsquared, so the primal's w is "
    "the sum times a price that depends on how the primal was written. Take the dual with "
    "primal.derive().dual, which knows it, or read the coefficients from their variable."
)
NO_INTERCEPT = (
    "the equations fix the sum of this expansion's coefficients only indirectly, so no one price "
    "is its intercept. State that sum once, in the expansion's own variables, as in y @ alpha == 0."
)


def describe(answer: Answer, link: Link, system: tuple[str, ...] = ()) -> Solution:
    check, claim, exact = answer.check, answer.check.claim, answer.exact
    form = claim.form
    names = function_names(claim.declaration, form)
    functions, known_values, refusals = {}, {}, {}
    for name, predictor, indices in zip(names, claim.predictors, outputs(form), strict=True):
        block, parts = form.blocks[indices[0]], [claim.blocks[i] for i in indices]
        is_sum = [sum_predicts(block, part.unit) for part in parts]
        square = sum(
            check.squares[i] if own else max(float(part.square.mid), 0.0) / part.unit**2
            for i, part, own in zip(indices, parts, is_sum, strict=True)
        )
        # A copy of the span leaves its Gram matrices behind.
        bare = replace(predictor, span=replace(predictor.span))
        functions[name] = FittedFunction(
            block.owner.kernel, square, bare, record(block.owner).columns
        )
        if not any(is_sum):
            known_values[name] = np.column_stack([part.values.mid / part.unit for part in parts])
        is_dual = isinstance(block, ExpansionBlock) and not block.is_evaluated
        if is_dual and block.radius is not None and not block.unit:
            refusals[name] = UNSCALED
        if is_dual and any(
            e.has_unknown_intercept for e in form.expansions if e.owner is block.owner
        ):
            refusals[name] = NO_INTERCEPT

    keys = {
        record(form.blocks[i[0]].owner).key: n for n, i in zip(names, outputs(form), strict=True)
    }

    def fitted(element: Element) -> FittedFunction:
        return functions[keys[record(element).key]]

    quantities = _quantities(claim, fitted)
    for found in recovered(claim.declaration, quantities, fitted):
        key = record(found.element).key
        name = keys.setdefault(key, unused_name(found.name, functions))
        functions[name] = _function_of(found, functions.get(name))
        if found.w is not None or found.coef is not None:
            known_values.pop(name, None)
    values = {name: value for (kind, name), value in quantities.items() if kind == "value"}
    support = None
    if link.is_sum:
        norms = np.sqrt(
            [function.norm_squared for name, function in functions.items() if link.adds(name)]
        )
        values["kernel_weights"] = norms / norms.sum() if norms.any() else 1 / norms.size + norms
        values.setdefault("b", np.zeros(()))
    elif len(functions) == 1 and not refusals:
        (function,) = functions.values()
        values.setdefault("b", np.asarray(function.b))
        if hasattr(function, "w"):
            values.setdefault("w", function.w)
    if link.is_sum or len(functions) == 1:
        support = _support(
            exact, quantities if exact is claim else _quantities(exact, fitted), link
        )
    details = Details(
        "dual"
        if form.is_dual or (functions and not form.blocks and claim.declaration.sense < 0)
        else "primal",
        claim.declaration.sense,
        functions,
        values,
        {name: value for (kind, name), value in quantities.items() if kind == "price"},
        replace(link, explain=None),
        claim.declaration.lists,
        support,
        _b_range(answer),
        auxiliary_parts(form, claim.point),
        refusals,
        system=system,
        objective_size=check.size,
        zero_size=_zero_size(claim)
        if "floor" in check.certificate.residuals or _holds_zero(check)
        else 0.0,
        is_regularized=all(block.ratio.mid > 0 for block in claim.blocks),
        value_size=_value_size(check),
        shares_shift=link.kind == "softmax" or _shares_shift(check),
        names=keys,
        known_values=known_values,
    )
    return Solution(check.objective, check.certificate, answer.route, details)


def _function_of(found: Recovered, known: FittedFunction | None) -> FittedFunction:
    """A function that a derivation gives by a formula, or gives only the intercept of."""
    kernel, columns = found.element.kernel, record(found.element).columns
    if found.w is None and found.coef is None:
        assert known is not None
        predictor = predictor_of(known)
        moved = replace(predictor, offset=np.asarray(predictor.offset + found.b - known.b))
        return FittedFunction(kernel, known.norm_squared, moved, columns)
    span, w = Span(kernel, found.points), found.w
    if w is None and kernel.explicit:
        w = span.features.T @ found.coef
    coef = np.asarray(found.coef)
    square = np.sum(coef * span.products(coef) if w is None else w**2)
    return FittedFunction(
        kernel, float(square), Predictor(replace(span), found.coef, w, found.b), columns
    )


def _holds_zero(check: Check) -> bool:
    lower, upper = check.certificate.bounds
    return lower <= 0 <= upper


@np.errstate(all="ignore")
def _zero_size(claim: Claim) -> float:
    """What the objective's terms would be, if each variable were of its size."""
    side = claim.variables
    reach = side.terms(side.sizes)[claim.form.b.size :]
    losses = sum(np.abs(loss.values(reach[at])).sum() for loss, at in claim.form.loss_rows)
    norms = sum(
        place.block.curvature.mid * (own.sizes[place.at[0]] / place.block.span.lengths.max()) ** 2
        for own in claim.sides
        for place in own.vectors
        if place.block.span.lengths.any()
    )
    return float(np.nan_to_num(SAME_SHARE * (np.abs(claim.form.q) @ side.sizes + losses) + norms))


def _value_size(check: Check) -> float:
    """Of each w whose sum cancels to nothing, the values that its terms would give."""
    sizes = [0.0]
    for _, vector, other, total in check.pair.blocks:
        block, lengths = vector.block, vector.block.span.lengths
        if block.is_regularized:
            terms = np.abs(other.image.mid[total.at]) @ lengths * lengths.max() / block.ratio.mid
            sizes += [terms / block.unit] * bool(np.abs(block.values.mid).max() <= FLOOR * terms)
    return float(max(sizes))


def _b_range(answer: Answer) -> Interval | None:
    claim, exact, interval = answer.check.claim, answer.exact, answer.interval
    if interval is None or not any(interval):
        return interval
    lead, unit = (
        float(np.sum(exact.predictors[0].offset - claim.predictors[0].offset)),
        1 if sum_predicts(exact.form.blocks[0], exact.blocks[0].unit) else exact.blocks[0].unit,
    )
    return interval[0] / unit + lead, interval[1] / unit + lead


def _shares_shift(check: Check) -> bool:
    """Whether the declared terms and constraints stay the same when every intercept moves."""
    claim = check.claim
    form = claim.form
    if len(form.functions) < 2 or len(outputs(form)) > 1:
        return False
    step = np.abs(claim.blocks[0].values.mid).max() or 1.0
    together = sum(f.intercept_in_x.dense(form.q.size) for f in form.functions)
    moved = replace(check.declared, x=claim.variables.u.mid + step * together)
    if abs(moved.objective() - check.objective) > SAME_SHARE * check.size:
        return False
    declared = [rows for rows in form.rows if rows.role == "declared"]
    changes = [np.abs(moved.rows(rows) - check.declared.rows(rows)).max() for rows in declared]
    return bool(max(changes, default=0) <= SAME_SHARE * step)


def _quantities(claim: Claim, fitted: Fitted) -> dict[Quantity, np.ndarray]:
    form, x, z = claim.form, claim.variables.u.mid.copy(), claim.point.z.copy()
    for block, part in zip(form.blocks, claim.blocks, strict=True):
        if part.is_explicit:
            block.uncenter(x, z, part.w.mid)
    found: dict[Quantity, np.ndarray] = {}
    for columns in form.columns:
        if columns.role != "auxiliary" and columns.variable is not None:
            found["value", columns.name] = columns.of(x)
    for rows in form.rows:
        if rows.role == "declared":
            found["price", rows.name] = rows.cones.shaped(z[rows.at])
            found["slack", rows.name] = rows.cones.shaped(claim.variables.image.mid[rows.at])
    for loss, at in form.loss_rows:
        found.setdefault(("gradient", loss.name), claim.point.mu[at].reshape(loss.shape, order="F"))
    follow(claim.declaration, found, fitted)
    return found


def _support(claim: Claim, quantities: dict[Quantity, np.ndarray], link: Link) -> np.ndarray | None:
    sums = [side.image.mid[place.at] for side in claim.sides[::-1] for place in side.sums]
    multipliers = [c[: claim.blocks[0].span.n_points] for c in sums]
    if link.support:
        multipliers = [quantities.get(("value", name), np.zeros(())) for name in link.support]
        if any(np.shape(multiplier) != (link.n_rows,) for multiplier in multipliers):
            return None
    if not multipliers:
        return None
    sizes = np.abs(multipliers).max(axis=0)
    reach = claim.blocks[0].span.lengths.max() ** 2 if claim.blocks else 0.0
    felt = (
        max(np.abs(block.values.mid).max() for block in claim.blocks) / reach if reach else np.inf
    )
    return np.flatnonzero(sizes > NO_SUPPORT * min(sizes.max(initial=0), felt))
