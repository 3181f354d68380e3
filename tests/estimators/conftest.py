import numpy as np
import pytest
from sklearn import datasets
from sklearn.preprocessing import scale


def _sample(load, n):
    X, y = load(return_X_y=True)
    rows = np.random.default_rng(0).permutation(y.size)[:n]
    return scale(X[rows]), y[rows]


@pytest.fixture
def cancer():
    return _sample(datasets.load_breast_cancer, 100)


@pytest.fixture
def wine():
    return _sample(datasets.load_wine, 90)


@pytest.fixture
def digits():
    X, y = _sample(datasets.load_digits, 250)
    return X[y < 4], y[y < 4]


@pytest.fixture
def diabetes():
    X, y = _sample(datasets.load_diabetes, 80)
    return X, scale(y)
