"""How a solution of either side of a model answers to the names of both."""

from typing import NamedTuple

import numpy as np

from kernelopt.modeling.declaration import Alias, Quantity


class Pair(NamedTuple):
    """One quantity under its two names: dual = factor × primal.

    `is_formula` marks one that an added term or constraint can falsify. Prices of the other side's
    constraints never outlast an edit, because the edited program has another dual.
    """

    primal: Quantity
    dual: Quantity
    factor: float | np.ndarray = 1.0
    is_formula: bool = False

    def for_primal(self) -> Alias:
        if self.is_formula or self.dual[0] != "value":
            return Alias(self.dual, self.primal, self.factor, "formula")
        return Alias(
            self.dual, self.primal, self.factor, "name" if self.primal[0] == "price" else "reading"
        )

    def for_dual(self) -> Alias:
        is_formula = self.is_formula or self.primal[0] != "value"
        return Alias(
            self.primal, self.dual, 1 / self.factor, "formula" if is_formula else "reading"
        )


def intercept_names(intercept: str, factor: float | np.ndarray = 1.0) -> list[Pair]:
    return [Pair(("value", "b"), ("price", "balance"), factor)] if intercept == "free" else []


def bound_names(constraint: str, slack: str, suffix: str = "") -> list[Pair]:
    """How 0 ≤ α ≤ C in the dual answers a constraint with a slack ξ ≥ 0 in the primal."""
    return [
        Pair(("price", constraint), ("value", f"alpha{suffix}")),
        Pair(("price", slack), ("value", f"beta{suffix}")),
        Pair(("value", f"beta{suffix}"), ("slack", f"upper{suffix}"), is_formula=True),
        Pair(("value", f"xi{suffix}"), ("price", f"upper{suffix}"), is_formula=True),
        Pair(("slack", constraint), ("price", f"lower{suffix}")),
    ]


def margin_names(intercept: str) -> list[Pair]:
    return bound_names("margin", "slack") + intercept_names(intercept)
