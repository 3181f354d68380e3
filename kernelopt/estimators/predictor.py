"""The fitted functions of one estimator, evaluated together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kernelopt.arrays import Points, same_points, stack_points
from kernelopt.estimators.machines import Machine
from kernelopt.estimators.training import Training
from kernelopt.kernels import Gram, Linear, distinct_rows

# Beyond this many machines, the zeros in a joint table of coefficients cost more than it saves.
MOST_JOINED = 500


@dataclass(frozen=True, eq=False)
class Predictor:
    """One column for each output of each machine, in scikit-learn's scale.

    Everything is read from the fitted functions, never from a model's formula, so it holds for
    edited programs too.
    """

    training: Training
    machines: list[Machine]

    def __call__(self, X: Any) -> np.ndarray:
        training = self.training
        if training.is_table:
            return training.table_rows(X) @ self._table_coef + self.intercepts
        if training.kernel.explicit or not 1 < len(self.machines) <= MOST_JOINED:
            return np.column_stack([m.scale * m.function(X) for m in self.machines])
        points, coef = self._union
        return (
            Gram(training.kernel, training.kernel.points(X), points).times(coef) + self.intercepts
        )

    @cached_property
    def intercepts(self) -> np.ndarray:
        return np.hstack([m.scale * m.function.b for m in self.machines])

    @cached_property
    def w(self) -> np.ndarray:
        """One row a column of the result."""
        if not isinstance(self.training.kernel, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        return np.vstack([m.scale * m.function.w.T for m in self.machines])

    @cached_property
    def coefs(self) -> list[np.ndarray]:
        """For each machine, the coefficients of its own training rows."""
        if self.training.is_table and self.training.kernel.explicit:
            raise AttributeError(
                "the kernel was repaired, so dual coefficients would not apply to the values that "
                "you compute for new rows; use the estimator's own methods to predict"
            )
        return [m.scale * _on_rows(m, self.training.points[m.rows]) for m in self.machines]

    @cached_property
    def _table_coef(self) -> np.ndarray:
        table_coef = self.training.table_coef
        return np.column_stack([m.scale * table_coef(m.function) for m in self.machines])

    @cached_property
    def _union(self) -> tuple[Points, np.ndarray]:
        """Each support vector once, though it serves several pairs, and its coefficients."""
        parts, coefs = [], []
        for machine in self.machines:
            used = np.flatnonzero(machine.function.coef)
            parts.append(machine.function.points[used])
            coefs.append(machine.scale * machine.function.coef[used])
        points = stack_points(parts)
        first, position = distinct_rows(points)
        column = np.repeat(np.arange(len(coefs)), [coef.size for coef in coefs])
        joint = sparse.coo_array(
            (np.concatenate(coefs), (position, column)), shape=(first.size, len(coefs))
        )
        return points[first], joint.toarray()


def _on_rows(machine: Machine, rows: Points) -> np.ndarray:
    """An edit may evaluate f at more points. Those that are training rows are counted as such."""
    points, coef, n = machine.function.points, machine.function.coef, rows.shape[0]
    if same_points(points, rows):
        return coef
    first, position = distinct_rows(stack_points([rows, points]))
    owner = first[position[n:]]
    if same_points(points[:n], rows):
        owner[:n] = np.arange(n)  # repeated rows keep their own coefficients
    is_outside = owner >= n
    if coef[is_outside].any():
        raise AttributeError(
            "modify made the function depend on points that are not training rows, so it has no "
            "expansion on those alone; use points and coef of each of solutions_"
        )
    total = np.zeros((n, *coef.shape[1:]))
    np.add.at(total, owner[~is_outside], coef[~is_outside])
    return total
