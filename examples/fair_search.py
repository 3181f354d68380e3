"""What does fairness cost? Cross-validate a fair RBF SVM over C, sigma and the fairness bound.

The task is to tell whose diabetes will progress faster than the median, without favouring either
the older or the younger half of the patients.
"""

import cvxpy as cp
import numpy as np
import sklearn
from sklearn.datasets import load_diabetes
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelopt as ko
from kernelopt.estimators import SVC

BOUNDS = [1.0, 0.2, 0.02]
LARGEST_DISPARITY = 0.08


def fair(model, older, bound=1.0):
    """Keep the two groups' mean decision values within `bound` of each other."""
    contrast = older / older.sum() - ~older / (~older).sum()
    return model.primal.subject_to(fair=cp.abs(contrast @ model.f(model.X)) <= bound)


def disparity(y, predicted, older):
    """How much more often one group is predicted positive than the other."""
    return abs(predicted[older].mean() - predicted[~older].mean())


def most_accurate_fair(results):
    is_fair = results["mean_test_disparity"] <= LARGEST_DISPARITY
    return np.flatnonzero(is_fair)[results["mean_test_accuracy"][is_fair].argmax()]


def main():
    X, progress = load_diabetes(return_X_y=True)
    y, older = progress > np.median(progress), X[:, 0] > np.median(X[:, 0])

    # Routing hands each fold's share of `older` both to `fair` and to the scorer.
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(
            make_pipeline(StandardScaler(), SVC(kernel=ko.RBF(), modify=fair)),
            {"svc__C": [0.3, 3], "svc__kernel__sigma": [3, 6], "svc__modify__bound": BOUNDS},
            scoring={
                "accuracy": "accuracy",
                "disparity": make_scorer(disparity).set_score_request(older=True),
            },
            refit=most_accurate_fair,
            cv=StratifiedKFold(3, shuffle=True, random_state=0),
            error_score="raise",
        ).fit(X, y, older=older)

    results = search.cv_results_
    print("    C  sigma  bound  accuracy  disparity  (on held-out rows)")
    for i, params in enumerate(results["params"]):
        C, sigma, bound = params.values()
        accuracy, gap = results["mean_test_accuracy"][i], results["mean_test_disparity"][i]
        mark = "  <- chosen" if i == search.best_index_ else ""
        print(f"{C:5g} {sigma:6g} {bound:6g} {accuracy:9.3f} {gap:10.3f}{mark}")

    solution = search.best_estimator_[-1].solution_
    print(f"\nChosen: the most accurate with a disparity of at most {LARGEST_DISPARITY}.")
    print(f"Refitted on all rows, the price of its bound is {solution.price('fair'):.3g}.")
    print(solution.certificate)


if __name__ == "__main__":
    main()
