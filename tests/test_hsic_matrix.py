import numpy as np
import pandas as pd
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

import pcfast
from pcfast import _native
from pcfast.kernels import hsic_matrix as module

KINDS = {
    "column": lambda z, rng: z + rng.normal(size=len(z)),
    "far column": lambda z, rng: 1e4 + z**2,
    "long tails": lambda z, rng: z / rng.normal(size=len(z)),
    "flags": lambda z, rng: 1.0 * (z > 0),
    "classes": lambda z, rng: np.eye(5)[np.digitize(z, [-1, 0, 0.5, 1])],
    "plane": lambda z, rng: z[:, None] + rng.normal(size=(len(z), 2)),
    "layer": lambda z, rng: z[:, None] + rng.normal(size=(len(z), 70)),
    "constant": lambda z, rng: np.full(len(z), 0.1),
}
kinds = st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=5)


def twin(x, y, gamma, **options):
    x, y = (rows.reshape(len(rows), -1) for rows in (x, y))
    if (x == x[0]).all() or (y == y[0]).all():
        return 0
    return twins.hsic(x, y, gamma, gamma, **options)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("normalize", [False, True])
@given(
    kinds,
    st.none() | kinds,
    st.integers(20, 220),
    st.sampled_from(["mean", "median", [0.1, 0.3]]),
    st.booleans(),
)
def test_entries_are_those_of_the_twin(dtype, normalize, left, right, n, gamma, unbiased):
    rng = np.random.default_rng(n)
    z, options = rng.normal(size=n), {"normalize": normalize, "unbiased": unbiased}
    samples, others = (
        side and [KINDS[kind](z, rng).astype(dtype) for kind in side] for side in (left, right)
    )
    with pytest.MonkeyPatch.context() as patch:
        if n % 2:
            for name in "_GROUP", "_JOINED_COLUMNS", "_SLAB_NUMBERS", "_ROWS_FOR_GRIDS":
                patch.setattr(module, name, 2)
        found = pcfast.hsic_matrix(samples, others, gamma=gamma, **options)
    expected = [[twin(x, y, gamma, **options) for y in others or samples] for x in samples]
    budget = twins.BUDGET[dtype]["normalized" if normalize else "statistic"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=budget)
    assert others or (found == found.T).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gamma", [1e-2, 1e-4, 1e-7])
def test_nearly_constant_kernels(dtype, gamma):
    X = np.random.default_rng(0).normal(size=(150, 6)).astype(dtype)
    samples = [X[:, 0], X[:, 0] + X[:, 1], X]
    expected = [[twin(x, y, gamma, normalize=True) for y in samples] for x in samples]
    found = pcfast.hsic_matrix(samples, gamma=gamma)
    np.testing.assert_allclose(found, expected, rtol=0, atol=twins.BUDGET[dtype]["normalized"])


def test_screening_needs_no_pairs(monkeypatch):
    monkeypatch.delattr(_native, "list_moments")
    X = np.random.default_rng(0).normal(size=(500, 40)) * np.geomspace(1e-3, 1e3, 40)
    X[:, 3] = 1
    found = pcfast.hsic_matrix(list(X.T), [X[:, 17] ** 2], length_scale="std")
    assert (found.shape, found.argmax(), found[3, 0]) == ((40, 1), 17, 0)


@pytest.mark.parametrize("normalize", [False, True])
def test_many_float32_columns_against_a_trimmed_target(normalize):
    X = np.random.default_rng(0).standard_normal((200, 60), np.float32)
    y = X[:, 0] ** 2 + X[:, 1]
    found = pcfast.hsic_matrix(list(X.T) + [y], [y], normalize=normalize)[:, 0]
    expected = [twin(x, y, "mean", normalize=normalize) for x in (*X.T, y)]
    budget = twins.BUDGET[np.float32]["normalized" if normalize else "statistic"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=budget)


def test_many_rows_of_few_features_need_no_pairs(monkeypatch):
    monkeypatch.delattr(_native, "list_moments")
    X = np.random.default_rng(0).standard_normal((30_000, 2), np.float32)
    expected = pcfast.hsic(X, X[:, 0] ** 2, normalize=True)
    assert pcfast.hsic_matrix([X], [X[:, 0] ** 2])[0, 0] == pytest.approx(expected, abs=1e-4)


def test_rows_are_matched_by_label():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)))
    found = pcfast.hsic_matrix([table.to_numpy(), table[0]], [table[::-1]])
    np.testing.assert_array_equal(found, pcfast.hsic_matrix([table, table[0]], [table]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([[]], "samples is empty"),
        ([pd.DataFrame({"a": [1, 2]})], "samples must be a list of samples, got DataFrame"),
        ([[[1, 2, 3]], np.ones(3)], r"got one vector. Pass \[others\]"),
        ([[[1, 2, 3]], 4], "others must be a list of samples"),
        ([[[1, 2, 3]], [[1, 2]]], r"samples\[0\] and others\[0\] must have the same rows"),
        ([[np.arange(200), np.r_[1:200, np.nan]], [np.arange(200)]], r"samples\[1\] contains NaN in row 199"),
        ([[np.ones(3), [1, np.inf, 2]]], r"samples\[1\] contains inf in row 1"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pcfast.hsic_matrix(*arguments)
