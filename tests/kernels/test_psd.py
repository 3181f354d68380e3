import numpy as np
import pytest
from scipy import sparse

from kernelopt.errors import NotPositiveSemidefinite
from kernelopt.kernels import (
    RBF,
    Kernel,
    Linear,
    Matern,
    Nystroem,
    Polynomial,
    Precomputed,
    Sigmoid,
    gram_factor,
    psd,
    require_psd,
)

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 3))
ROWS = np.arange(300.0)[:, None]


def test_sigmoid_is_refused_with_its_eigenvalue_and_the_repair():
    p, q, r = np.tanh([1, 2, 4])
    least, points = (p + r) / 2 - np.hypot((p - r) / 2, q), np.array([[1.0], [2.0]])
    assert Sigmoid().check(points) == psd.Report(True, False, False, pytest.approx(least))
    for step in (gram_factor, lambda *given: require_psd(*given, complete=False)):
        with pytest.raises(
            NotPositiveSemidefinite, match=r"-0\.09.*Nystroem\(kernel, X\)"
        ) as caught:
            step(Sigmoid(), points)
        assert caught.value.min_eigenvalue == pytest.approx(least)


def test_symmetry_and_cauchy_schwarz_do_not_imply_psd():
    report = Precomputed(2 * np.eye(3) - 1).check([0, 1, 2])
    assert report == psd.Report(True, True, False, pytest.approx(-1))


def test_asymmetry_is_refused():
    kernel = Precomputed([[2, 1], [0, 2]])
    assert not kernel.check([0, 1]).symmetric and not kernel.check([0, 1]).psd
    for step in (gram_factor, Nystroem):
        with pytest.raises(NotPositiveSemidefinite, match="not symmetric"):
            step(kernel, ROWS[:2])


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_the_tolerance_is_relative(unit):
    require_psd(Precomputed(unit * (X @ X.T)), ROWS, complete=True)
    with pytest.raises(NotPositiveSemidefinite):
        require_psd(Precomputed(unit * (X @ X.T - 1e-9 * np.eye(300))), ROWS, complete=True)


def test_float32_tables_get_float32s_tolerance():
    K = RBF(3)(X).astype(np.float32)
    F = gram_factor(2 * Precomputed(K).replace(), ROWS).matrix
    assert abs(F @ F.T - 2 * K).max() < 1e-5
    assert not Precomputed(K.astype(float)).check(ROWS).psd


def test_samples_cover_every_point_and_tables_are_checked_whole(monkeypatch):
    class NegativeAtZero(Kernel):
        def gram(self, X, Z):
            return (X == Z.T) * np.where(X == 0, -1, 1)

    monkeypatch.setattr(psd, "_LARGEST_SAMPLE", 10)
    with pytest.raises(NotPositiveSemidefinite, match="on 10 points"):
        require_psd(NegativeAtZero(), ROWS, complete=False)
    table = Precomputed(np.eye(300) - 1 / 200)
    require_psd(table, ROWS[:100], complete=False)
    with pytest.raises(NotPositiveSemidefinite, match="on 300 points"):
        require_psd(table, ROWS, complete=False)


@pytest.mark.parametrize(
    ("kernel", "points", "rank"),
    [
        (Linear(), X, 3),
        (Linear(), sparse.csr_array(X), 3),
        (Linear(), np.diag([1e-9, 0, 1e9]), 2),
        (Linear(), np.zeros((4, 2)), 1),
        (Polynomial(), X, 10),
        (RBF(), X[:40].repeat(3, axis=0), 40),
        (RBF(5), X, None),
        (Matern(), X, 300),
        (Precomputed(X @ X.T), ROWS, 3),
        (Precomputed(np.zeros((300, 300))), ROWS, 1),
    ],
)
def test_factor_reproduces_each_entry_at_its_own_scale(kernel, points, rank):
    factor, K = gram_factor(kernel, points), kernel(points)
    F, lengths = factor.matrix, np.sqrt(K.diagonal())
    assert (abs(F @ F.T - K) <= 5e-14 * np.outer(lengths, lengths)).all()
    assert rank in (None, F.shape[1])
    for u in (F.T @ np.ones(len(F)), F.T[:, :2]):
        c = factor.coef(u)
        np.testing.assert_allclose(F.T @ c, u, atol=1e-11)
        assert not np.delete(c, factor.pivots, axis=0).any()


def test_rounding_noise_beside_a_tiny_diagonal_is_not_magnified():
    K = np.array([[1e-40, 1e-16, 0], [1e-16, 1, 0], [0, 0, 1]])
    F = gram_factor(Precomputed(K), ROWS[:3]).matrix
    assert abs(F @ F.T - K).max() < 1e-14
