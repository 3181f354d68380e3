"""scikit-learn's own checks of an estimator."""

import subprocess
import sys

from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelopt import estimators

# Some checks draw classes so uneven that no ν above 0.35 is feasible.
ESTIMATORS = [
    getattr(estimators, name)(**{"nu": 0.35} if name == "NuSVC" else {})
    for name in estimators.__all__
]


def expected_failures(estimator):
    if not isinstance(estimator, estimators.NuSVC):
        return {}
    return {
        "check_class_weight_classifiers": "ν cannot exceed twice the lighter class's share of the "
        "weight, which this check makes 1e-7"
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_the_package_alone_does_not_load_scikit_learn():
    code = "import sys, kernelopt; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
