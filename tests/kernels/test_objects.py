import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from kernelopt.kernels import (
    RBF,
    FeatureMap,
    Gram,
    InverseMultiquadric,
    Kernel,
    Laplacian,
    Linear,
    Matern,
    Nystroem,
    Polynomial,
    Precomputed,
    Sigmoid,
)

X = np.arange(4.0)[:, None]
KERNELS = [
    Linear(),
    Polynomial(3),
    RBF(2),
    RBF(gamma=3),
    Laplacian(2),
    Matern(),
    Sigmoid(),
    InverseMultiquadric(),
    FeatureMap(np.sin),
    Precomputed(np.eye(4, dtype=np.float32)),
    Nystroem(RBF(), X),
    (2 * RBF() + Linear() + 1) ** 2 * Matern(),
]


class Minimum(Kernel):
    def __init__(self, scale=1.0):
        self.scale = scale

    def gram(self, X, Z):
        return self.scale * np.minimum(X, Z.T)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_built_in_kernels_are_immutable_values(kernel):
    for twin in (
        pickle.loads(pickle.dumps(kernel)),
        clone(kernel),
        kernel.replace(**kernel.get_params()),
    ):
        assert twin == kernel and hash(twin) == hash(kernel)
        assert np.array_equal(twin(X), kernel(X))
    assert KERNELS.count(kernel) == 1
    assert len(repr(kernel)) < 80
    with pytest.raises(AttributeError, match="immutable"):
        kernel.sigma = 3


def test_array_arguments_are_copied():
    K = np.eye(2)
    kernel = Precomputed(K)
    K[0, 0] = 5
    assert kernel([0]) == 1


def test_replace_reaches_parts_and_either_width():
    kernel = RBF(gamma=2) + 3 * Laplacian(sigma=2)
    changed = kernel.replace(left__sigma=4, right__kernel__gamma=5, right__factor=6)
    assert changed == RBF(sigma=4) + 6 * Laplacian(gamma=5)
    assert changed.get_params()["left__sigma"] == 4
    assert (kernel.left.sigma, kernel.right.kernel.gamma) == (0.5, 0.5)
    for name in ("sigma", "left__degree", "right__factor__c"):
        with pytest.raises(ValueError, match="has no parameter"):
            kernel.replace(**{name: 1})


def test_repr_reads_as_the_algebra():
    assert repr((2 * (RBF() + 1)) ** 3) == "(2 * (RBF(sigma=1) + 1)) ** 3"


def test_numpy_numbers_and_sum():
    assert np.float64(2) * RBF() == RBF() * np.int32(2)
    assert np.float32(1) + RBF() == RBF() + 1
    assert sum([RBF(), Linear()]) == RBF() + Linear()


@pytest.mark.parametrize(
    "make",
    [
        lambda: -1 * RBF(),
        lambda: RBF() + -1,
        lambda: RBF() ** 0.5,
        lambda: RBF() ** -1,
        lambda: np.nan * RBF(),
        lambda: RBF() - RBF(),
        lambda: np.ones(2) * RBF(),
        lambda: Polynomial(c=-1),
        lambda: Polynomial(degree=2.5),
        lambda: Polynomial(scale=-1),
        lambda: InverseMultiquadric(c=0),
        lambda: InverseMultiquadric(power=3),
        lambda: RBF(0),
        lambda: RBF(1e-200),
        lambda: RBF(sigma=1, gamma=1),
        lambda: Matern(nu=0),
        lambda: Precomputed(np.ones((2, 3))),
        lambda: Nystroem("rbf", X),
        lambda: FeatureMap(X),
        lambda: RBF()(X, np.ones((2, 2))),
    ],
)
def test_what_is_no_kernel_is_refused(make):
    with pytest.raises((ValueError, TypeError)):
        make()


def test_a_user_kernel_is_one_method():
    kernel = Minimum(2.0)
    assert np.array_equal(kernel(sparse.csr_array(X)), 2 * np.minimum(X, X.T))
    assert repr(clone(kernel).replace(scale=3)) == "Minimum(scale=3)"
    assert not (kernel + RBF()).trusted
    kernel.trusted = True
    assert (kernel + RBF()).trusted and kernel.replace(scale=3).scale == 3


def test_a_user_kernel_keeps_the_array_that_it_returns():
    stored = np.ones((4, 4))

    class Stored(Kernel):
        def gram(self, X, Z):
            return stored

    assert ((3 * Stored() + 1)(X) == 4).all()
    assert (stored == 1).all() and stored.flags.writeable


@pytest.mark.parametrize(
    ("result", "cause"), [(np.ones(4), "shape"), (np.full((4, 4), np.nan), "NaN")]
)
def test_a_user_kernel_is_checked(result, cause):
    class Broken(Kernel):
        def gram(self, X, Z):
            return result

    with pytest.raises(ValueError, match=f"Broken.gram.*{cause}"):
        Broken()(X)


@pytest.mark.parametrize(
    ("base", "arguments"),
    [(RBF, ()), (Linear, ()), (FeatureMap, (np.sin,)), (type(2 * RBF()), (Linear(), 2))],
)
def test_overriding_gram_gives_up_every_shortcut(base, arguments):
    class Negated(base):
        def gram(self, X, Z):
            return -super().gram(X, Z)

    kernel, K = Negated(*arguments), -base(*arguments)(X)
    assert not kernel.trusted and not kernel.explicit
    np.testing.assert_allclose(kernel(X), K)
    np.testing.assert_allclose(Gram(kernel, X).diagonal(), K.diagonal())
    np.testing.assert_allclose(Gram(2 * kernel, X).times(np.eye(4), rough=True), 2 * K)
    with pytest.raises(TypeError, match="no explicit features"):
        kernel.features(X)
