import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from kernelopt import arrays
from kernelopt.kernels import RBF, Gram, Nystroem, gram_factor
from kernelopt.limits import MemoryLimitError, set_memory_limit

M = np.array([[1, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    "X",
    [
        M.tolist(),
        M.astype(bool),
        M.astype(np.float32),
        M.astype(object),
        M.view(np.matrix),
        np.asfortranarray(M, float),
        np.ma.masked_array(M),
        sparse.coo_matrix(M),
        sparse.lil_array(M),
        sparse.csr_array(M.astype(float)),
        pd.DataFrame({"a": pd.array([1, 0, 1], "Int64"), "b": [False, True, True]}),
    ],
)
def test_points_are_locked_float64(X):
    points = arrays.as_points(X)
    assert type(points) is (sparse.csr_array if sparse.issparse(X) else np.ndarray)
    values = points.data if sparse.issparse(X) else points
    assert values.dtype == np.float64 and values.flags.c_contiguous and not values.flags.writeable
    assert arrays.same_points(points, M)


def test_input_is_neither_shared_nor_changed():
    X = M.astype(float)
    assert not np.shares_memory(arrays.as_points(X), X) and X.flags.writeable
    repeated = sparse.csr_array(([1.0, 2.0, 0.0], [1, 1, 0], [0, 3]), shape=(1, 2))
    assert arrays.as_points(repeated).data.tolist() == [3]
    assert repeated.data.tolist() == [1, 2, 0] and repeated.data.flags.writeable


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[np.nan]], "NaN"),
        ([[None]], "NaN"),
        ([[pd.NA]], "NaN"),
        ([[np.inf]], "inf"),
        (sparse.csr_array([[np.nan]]), "NaN"),
        (np.zeros((0, 2)), "empty"),
        ([[]], "empty"),
        ([[1j]], "complex"),
        (sparse.csr_array([[1j]]), "complex"),
        ([["1"]], "text"),
        (pd.DataFrame({"a": ["1.5"], "b": [2]}), "text"),
        ([[1, 2], [3]], "ragged"),
        (np.ma.masked_equal(M, 0), "masked"),
        (np.zeros((2, 2, 2)), "3-D"),
        ([1, 2], "Reshape"),
        (None, "None"),
        ([[{}]], "real numbers"),
        (np.zeros((1, 1), "M8[s]"), "real numbers"),
    ],
)
def test_bad_points_name_the_argument_and_the_cause(X, cause):
    with pytest.raises((ValueError, TypeError), match=f"X_new.*{cause}"):
        arrays.as_points(X, "X_new")


def test_columns_become_vectors_but_stay_targets():
    assert arrays.as_vector([[1], [2]], "v", 2).shape == (2,)
    assert arrays.as_vector(pd.Series([1, 2]), "v", 2).tolist() == [1, 2]
    assert arrays.as_targets([[1], [2]], "Y", 2).shape == (2, 1)
    for convert in (arrays.as_vector, arrays.as_targets, arrays.as_labels):
        with pytest.raises(ValueError, match="y must have shape"):
            convert([[1, 2]], "y", 2)


@pytest.mark.parametrize(
    "y",
    [
        ["b", "a", "b"],
        [True, False, True],
        [[7], [-1], [7]],
        pd.Series(list("bab"), dtype="category"),
    ],
)
def test_labels_are_sorted_and_coded(y):
    classes, codes = arrays.as_labels(y, "y", 3)
    assert codes.tolist() == [1, 0, 1]
    assert classes[codes].tolist() == np.ravel(y).tolist()


@pytest.mark.parametrize(
    "y", [[1, np.nan], ["a", None], ["a", np.nan], ["a", 1], [1, np.inf], pd.array(["a", pd.NA])]
)
def test_missing_and_mixed_labels_are_refused(y):
    with pytest.raises((ValueError, TypeError), match=r"^y "):
        arrays.as_labels(y, "y", 2)


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.inf], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        arrays.as_weights(weights, 2)


def test_numbers():
    assert arrays.as_number(np.float32(2), "C") == arrays.as_number(np.array(2), "C") == 2
    assert arrays.as_number(np.inf, "C", allow_inf=True) == np.inf
    for bad in (0, -1, np.nan, np.inf, "1", None, True, [1]):
        with pytest.raises((ValueError, TypeError), match=r"^C must"):
            arrays.as_number(bad, "C", strict=True)


def test_dense_and_sparse_points_stack():
    stacked = arrays.stack_points([arrays.as_points(M), arrays.as_points(sparse.csr_array(M))])
    assert arrays.same_points(stacked, np.vstack([M, M]))
    assert not arrays.same_points(stacked, M)
    with pytest.raises(ValueError, match="number of features"):
        arrays.stack_points([M, M.T])


def test_column_names():
    assert arrays.column_names(pd.DataFrame(M, columns=["a", "b"])) == ("a", "b")
    assert arrays.column_names(pd.DataFrame(M)) is None
    assert arrays.column_names(M) is None


def test_dense_steps_stop_at_the_memory_limit():
    X = np.arange(400.0)[:, None]
    previous = set_memory_limit(2**20)
    try:
        for step in (
            RBF(),
            RBF().check,
            lambda X: gram_factor(RBF(), X),
            lambda X: Nystroem(RBF(), X),
        ):
            with pytest.raises(MemoryLimitError, match=r"MiB.*1 MiB.*kernelopt.set_memory_limit"):
                step(X)
        Gram(RBF(), X).times(np.ones(400))
    finally:
        assert set_memory_limit(previous) == 2**20
    assert previous == 4 * 2**30
