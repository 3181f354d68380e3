"""What the two logistic regressions share: a dual that maximizes entropy."""

import cvxpy as cp
import numpy as np

from kernelopt.models.base import Model, Pair
from kernelopt.program import Program
from kernelopt.solving.point import Request


class LogLossModel(Model):
    _method = "closed form (Newton)"
    _settings = ("C",)
    C: float
    alpha: cp.Variable

    @property
    def _budgets(self) -> cp.Expression:
        """C·s, the most that each row's multiplier can be. Without a regularizer C drops out."""
        return self._each(cp.Constant(self.C, "C") if np.inf > self.C else cp.Constant(1.0))

    def _shares(self, alpha: cp.Variable) -> cp.Expression:
        """α / (C·s), on the rows of positive weight."""
        budgets = self._budgets
        if not budgets.ndim:
            return alpha / budgets
        budgets = self._used(budgets)
        return self._used(alpha) / (budgets[:, None] if alpha.ndim == 2 else budgets)

    def _entropy_dual(
        self, entropy: cp.Expression, coef: cp.Expression, balance: cp.Constraint
    ) -> Program:
        """max Σ C sᵢ entropyᵢ - ½‖Σ coefᵢ φ(xᵢ)‖². Without a regularizer, that sum must vanish."""
        budgets = self._budgets
        dual = Program.maximize(
            entropy=self._used(budgets) @ entropy if budgets.ndim else budgets * cp.sum(entropy)
        )
        if np.inf > self.C:
            dual = dual.plus(regularizer=-self._norm_squared(coef) / 2)
            dual = dual.subject_to(**self._balance(balance))
        else:
            dual = dual.subject_to(orthogonal=self._expansion(coef).norm_squared <= 0)
            dual = dual if self.intercept == "none" else dual.subject_to(balance=balance)
        return dual.subject_to(**self._excluded(self.alpha))

    def _require_minimizer(self) -> None:
        if np.inf == self.C:
            self.primal._solve(Request())

    def _names(self) -> list[Pair]:
        return [
            Pair(("gradient", "loss"), ("value", "alpha")),
            Pair(("value", "b"), ("price", "balance")),
        ][: 2 if self.intercept == "free" else 1]
