"""scikit-learn's own checks of an estimator."""

import ast
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from kernelopt import CertificateWarning, estimators

# Some checks draw classes so uneven that no ν above 0.35 is feasible.
ESTIMATORS = [
    getattr(estimators, name)(**{"nu": 0.35} if name == "NuSVC" else {})
    for name in estimators.__all__
    if name[0].isupper()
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
    # That check's data leave ν = 0.35 a margin of 5e-12, which float64 cannot certify.
    is_lost = isinstance(estimator, estimators.NuSVC) and "sparse_tag" in repr(check)
    with pytest.warns(CertificateWarning) if is_lost else nullcontext():
        check(estimator)


def test_no_private_module_of_scikit_learn_is_imported():
    modules = set()
    for path in Path(estimators.__file__).parents[1].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                modules.add(node.module)
            elif isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
    assert "sklearn.base" in modules
    assert not [name for name in modules if name.startswith("sklearn") and "._" in name]


def test_the_package_alone_does_not_load_scikit_learn():
    code = "import sys, kernelopt; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
