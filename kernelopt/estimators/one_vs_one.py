"""One machine for each pair of classes, with LIBSVM's signs, votes and layouts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from kernelopt.estimators.classes import weighted_classes
from kernelopt.estimators.libsvm import SupportVectorEstimator
from kernelopt.estimators.machines import Task


@dataclass(kw_only=True, eq=False, repr=False)
class OneVsOne(ClassifierMixin, SupportVectorEstimator, ABC):
    """Each machine is positive for the later class of its pair, as a model is."""

    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    fit_intercept: bool = True
    n_jobs: int | None = None
    probability: bool | str = "deprecated"
    random_state: Any = None

    @abstractmethod
    def _task(self, rows: np.ndarray, **data: Any) -> Task:
        """`data` holds the model's y, sample_weight and intercept."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **row_data: Any
    ) -> Self:
        """Solve one program for each pair of classes.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, d), or (n, n) if precomputed
        y : array_like of shape (n,)
        sample_weight : array_like of shape (n,), optional
            A weight of k is the same as k copies of the row.
        **row_data : array_like of length n
            Passed to `modify`, cut down to the rows of each pair.
        """
        self._check_options()
        training, labels, weights = self._prepare(X, y, sample_weight)
        classes = weighted_classes(labels, weights, self.class_weight)
        self.classes_, self.class_weight_ = classes.labels, classes.class_weight
        self._codes = classes.codes
        names, tasks = classes.labels.tolist(), []
        for i, j in self._pairs:
            rows = np.flatnonzero((classes.codes == i) | (classes.codes == j))
            task = self._task(
                rows, y=labels[rows], sample_weight=classes.weights[rows], intercept=self._intercept
            )
            tasks.append(task._replace(title=f"the classes {names[i]!r} and {names[j]!r}"))
        self._solve(tasks, training, row_data, self.n_jobs)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Shape (n,) for two classes, positive for the second.

        For more, one column a class; or with ``decision_function_shape="ovo"`` one column a pair,
        positive for the pair's first class.
        """
        values = self._values(X)
        self._check_options()
        if self.classes_.size == 2:
            return values[:, 0]
        return -values if self.decision_function_shape == "ovo" else self._scores(values)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class that wins the most pairs. Without `break_ties`, the first of those tied."""
        values = self._values(X)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        scores = self._scores(values) if self.break_ties else self._votes(values)
        return self.classes_[scores.argmax(axis=1)]

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors in each class."""
        support = self.support_
        return np.bincount(self._codes[support], minlength=self.classes_.size).astype(np.int32)

    @property
    def n_iter_(self) -> np.ndarray:
        """1 for each pair's one solve. The routes have no common unit of iteration."""
        return np.ones(len(self.solutions_), dtype=np.int32)

    @property
    def _pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(self.classes_.size), 2))

    @property
    def _sign(self) -> int:
        # LIBSVM is positive for the earlier class, and scikit-learn turns only two classes round.
        return 1 if len(self._fitted.machines) == 1 else -1

    def _expansion(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns are grouped by class. A vector has one row for each class but its own."""
        predictor, codes = self._fitted, self._codes
        table = np.zeros((self.classes_.size - 1, codes.size))
        for (i, j), m, coef in zip(self._pairs, predictor.machines, predictor.coefs, strict=True):
            table[np.where(codes[m.rows] == i, j - 1, i), m.rows] = coef
        used = np.flatnonzero(table.any(axis=0))
        support = used[np.argsort(codes[used], kind="stable")]
        return support, self._sign * table[:, support]

    def _votes(self, values: np.ndarray) -> np.ndarray:
        votes = np.zeros((self.classes_.size, len(values)))
        for (i, j), later_wins in zip(self._pairs, values.T > 0, strict=True):
            votes[i] += ~later_wins
            votes[j] += later_wins
        return votes.T

    def _scores(self, values: np.ndarray) -> np.ndarray:
        """Votes, plus summed decision values squeezed into ±1/3 so that they only break ties."""
        sums = np.zeros((self.classes_.size, len(values)))
        for (i, j), column in zip(self._pairs, values.T, strict=True):
            sums[i] -= column
            sums[j] += column
        return self._votes(values) + (sums / (3 * (abs(sums) + 1))).T

    def _check_options(self) -> None:
        self._flag("break_ties")
        if self.decision_function_shape not in ("ovr", "ovo"):
            raise ValueError(
                "decision_function_shape must be 'ovr' or 'ovo', "
                f"not {self.decision_function_shape!r}"
            )
        if self.probability not in ("deprecated", False):
            raise ValueError(
                "probability=True is not supported, and scikit-learn has deprecated it. Use "
                f"CalibratedClassifierCV({type(self).__name__}(), ensemble=False) from "
                "sklearn.calibration, or KernelLogisticRegression"
            )
