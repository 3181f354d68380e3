"""From a solution to its gradients, or to the reason why there are none."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from kernelopt.certify.certificate import Certificate, worst_error
from kernelopt.certify.claim import Claim
from kernelopt.gradients.adjoints import Adjoint, Undetermined, adjoints, at_random
from kernelopt.gradients.conditions import Conditions
from kernelopt.gradients.kernels import KernelParameter
from kernelopt.gradients.midpoint import at_midpoint
from kernelopt.gradients.numbers import FormNumbers, gradients_in
from kernelopt.gradients.objective import Objective, missing_from
from kernelopt.gradients.reverse import ReversePass
from kernelopt.kernels import single_threaded_blas
from kernelopt.modeling.compile.standardize import standard_form
from kernelopt.modeling.declaration import Declaration
from kernelopt.results.elsewhere import check_for, with_change
from kernelopt.results.solution import Solution, details

Target: TypeAlias = FormNumbers | KernelParameter
# Two gradients are the same if they differ by this share of their largest entry, or by the second
# of what an entry would be if nothing in it cancelled.
SAME_GRADIENT, CANCELLED_GRADIENT = 1e-6, 1e-9


class NotCertified(ValueError):
    pass


@np.errstate(all="ignore")
def gradients(
    declaration: Declaration,
    solution: Solution,
    targets: Sequence[Target],
    of: cp.Expression | None,
) -> list[Any]:
    """The declaration is finite. A scalar's gradient is a float."""
    require_certified(solution.certificate)
    objective = None
    if of is not None:
        if name := missing_from(declaration, of):
            raise ValueError(
                f"of reads {name!r}, which is no unknown of this program; take the gradient on the "
                "side, primal or dual, that has it"
            )
        objective = Objective(of, solution, declaration)
    kernels = frozenset(t.key for t in targets if isinstance(t, KernelParameter))
    with single_threaded_blas():
        claim = certified_claim(declaration, solution)
        conditions = Conditions(claim, objective.asked if objective else {}, kernels)
        if not conditions.polish():
            raise ValueError(
                "the solution is not exact enough to tell which constraints bind: its optimality "
                f"conditions hold only to {conditions.error:.0e}. Solve with the default solver "
                "and tol, or rescale the data"
            )
        seeds = objective.seeds(conditions, kernels) if objective else None
        try:
            groups = [(1.0, adjoints(conditions, seeds, declaration.sense))]
        except Undetermined:
            if not (groups := at_midpoint(conditions, seeds or [], details(solution).b_range)):
                raise
        leaves = [leaf for t in targets if isinstance(t, FormNumbers) for leaf in t.leaves]
        reverse = ReversePass(declaration, leaves, kernels)
        results = [
            sum(share * _agreed(target, reverse, choices) for share, choices in groups)
            for target in targets
        ]
    return [result if np.ndim(result) else float(result) for result in results]


def certified_claim(declaration: Declaration, solution: Solution) -> Claim:
    check, change = check_for(solution, declaration, form := standard_form(declaration))
    require_certified(with_change(check.certificate, change), is_fresh=True)
    claim = check.claim
    if claim.form.q is form.q:
        return claim
    # The derivative is that of the form as it was compiled, with no cost folded into a loss.
    unfolded = replace(form, functions=claim.form.functions, expansions=claim.form.expansions)
    return Claim(declaration, unfolded, claim.predictors, claim.point)


def require_certified(certificate: Certificate, is_fresh: bool = False) -> None:
    if not certificate.ok:
        where = " for this program. If a parameter has changed since the solve, solve again"
        name, error = worst_error(certificate)
        raise NotCertified(
            f"there is no gradient, as the solution is not certified ({name!r} is {error:.1e}, "
            f"above tol={certificate.tol:g}){where * is_fresh}"
        )


def _agreed(target: Target, reverse: ReversePass, choices: list[Adjoint]) -> np.ndarray:
    """The gradient that all the choices lead to."""

    def under(some: list[Adjoint]) -> np.ndarray:
        if isinstance(target, FormNumbers):
            return gradients_in(target, reverse, some)
        return target.gradients(reverse, some)

    found = under(choices)
    excess = np.abs(found - found[0]) - SAME_GRADIENT * np.abs(found).max()
    if not np.all(excess <= 0):
        excess -= CANCELLED_GRADIENT * np.abs(under([at_random(choices[0])])).max()
    for adjoint, own in zip(choices, excess, strict=True):
        if not np.all(own <= 0):
            entry = f"[{', '.join(map(str, np.unravel_index(own.argmax(), own.shape)))}]"
            raise ValueError(
                f"there is no gradient in {target.name}{entry * bool(own.ndim)}: the result has a "
                f"kink or a jump here, where {adjoint.doubt}"
            )
    return np.asarray(found[0] + 0.0)
