"""Sums by grids against the dense float64 twins. Small inputs reach them by making pairs look dear."""

from contextlib import contextmanager

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from test_kernel_accuracy import check_hsic, check_mmd
from twins import BUDGET

import pcfast
from pcfast import _native
from pcfast.kernels import grid_statistics, grids, matrices
from pcfast.kernels.mmd import mmd_terms

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])

KINDS = {
    "normal": lambda rows: rows,
    "offset": lambda rows: rows + 1e4,
    "long tails": lambda rows: rows / np.roll(rows, 1, axis=0),
    "one tail": lambda rows: np.exp(2 * rows),
    "outliers": lambda rows: rows + 1e7 * (np.arange(len(rows)) % 50 == 7)[:, None],
    "clusters": lambda rows: rows + 1e3 * np.sign(rows[:, :1]),
    "levels": lambda rows: np.round(rows),
    "uneven": lambda rows: rows * np.geomspace(1, 1e-3, rows.shape[1]),
}
cases = st.tuples(
    st.integers(0, 10**6),
    st.sampled_from(list(KINDS)),
    st.sampled_from([1e-3, 0.05, 0.5, 3, 100, [0.1, 1]]),
    st.booleans(),
    st.booleans(),
)


@contextmanager
def dear_pairs():
    with pytest.MonkeyPatch.context() as patch:
        for module in grid_statistics, matrices:
            patch.setattr(module, "pair_cost", lambda *_: 1e12)
        patch.setattr(grids, "_PART_COST", 0)
        patch.setattr(grids, "_OUTER_PAIR_COST", 1e4)
        patch.setattr(grids, "_MOST_NODES", 1 << 18)
        yield


def forbid_pairs(monkeypatch):
    for name in "kernel_sum", "kernel_apply", "hsic_moments":
        monkeypatch.delattr(_native, name)


@given(cases, st.integers(1, 3))
def test_mmd(dtype, case, d):
    seed, kind, gamma, unbiased, weighted = case
    rng = np.random.default_rng(seed)
    X, Y = (KINDS[kind](rng.normal(shift, 1, (rng.integers(30, 200), d))).astype(dtype) for shift in (0, 0.3))
    weights = rng.random(len(X)) * (np.arange(len(X)) % 9 > 0) if weighted else None
    with dear_pairs():
        check_mmd(X, Y, gamma=gamma, unbiased=unbiased, weights_x=weights)
        reference = pcfast.ReferenceSample(X, gamma, unbiased=unbiased, weights=weights).mmd2(Y)
        _, (gradient,) = mmd_terms(X, Y, gamma, unbiased, weights, gradients=(1,))
    value, expected, size = twins.mmd(Y, X, gamma, unbiased, None, weights)
    assert reference == pytest.approx(value, abs=BUDGET[dtype]["statistic"], rel=0)
    assert np.abs(gradient - expected).max() <= BUDGET[dtype]["gradient"] * size + np.finfo(dtype).tiny


@given(cases, st.sampled_from([(1, 1), (1, 1), (1, 2), (2, 1)]), st.booleans())
def test_hsic(dtype, case, columns, normalize):
    seed, kind, gamma, unbiased, weighted = case
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(rng.integers(30, 200), sum(columns)))
    rows[:, -1] += seed % 2 * rows[:, 0]
    X, Y = (KINDS[kind](part).astype(dtype) for part in np.split(rows, columns[:1], axis=1))
    weights = rng.random(len(X)) if weighted and not unbiased else None
    with dear_pairs():
        check_hsic(X, Y, gamma_x=gamma, gamma_y=0.7, normalize=normalize, unbiased=unbiased, weights=weights)


@given(cases, st.integers(1, 3))
def test_single_entries(dtype, case, d):
    seed, kind, gamma, _, _ = case
    rows = KINDS[kind](np.random.default_rng(seed).normal(size=(150, d))).astype(dtype)
    V = np.eye(100, 4, dtype=dtype)
    with dear_pairs():
        found = pcfast.kernel_matmul(rows, rows[:100], V, gamma=gamma)
    assert found.dtype == dtype
    assert np.abs(found - twins.kernel(rows, rows[:4], gamma)).max() <= BUDGET[dtype]["entry"] / 10


@pytest.mark.parametrize("d", [1, 2])
def test_both_sides_of_the_switch(dtype, d, monkeypatch):
    X, Y = np.random.default_rng(0).normal(size=(2, 2500, d)).astype(dtype)
    with monkeypatch.context() as patch:
        patch.delattr(_native, "Grid")
        check_mmd(X[:700], Y[:700])
    forbid_pairs(monkeypatch)
    check_mmd(X, Y)


def test_many_rows_need_no_pairs_and_no_thread_changes_a_bit(dtype, monkeypatch):
    forbid_pairs(monkeypatch)
    X, Y = np.random.default_rng(0).normal(size=(2, 40_000, 2)).astype(dtype)

    def everything(n_threads):
        return [
            *pcfast.mmd2_and_grad(X, Y + 1, gamma=0.5, n_threads=n_threads),
            *pcfast.hsic_and_grad(X[:, 0], X[:, 0] + Y[:, 0], normalize=True, n_threads=n_threads),
            pcfast.kernel_matmul(X, Y, Y, n_threads=n_threads),
            *pcfast.ReferenceSample(Y, n_threads=n_threads).test(X, n_permutations=3),
        ]

    expected = everything(1)
    assert expected[0] == pytest.approx(2 / 3 * (1 - np.exp(-1 / 3)), rel=0.03)  # of the two distributions
    for found, serial in zip(everything(7), expected, strict=True):
        np.testing.assert_array_equal(found, serial)


def test_long_tails_leave_few_rows_to_pairs(dtype):
    rows = np.random.default_rng(0).standard_cauchy((50_000, 2)).astype(dtype)
    cover = grids.even_cover(rows, [0.3], rows.itemsize, 1)
    assert 0 < sum(len(part.rows) for part in cover.parts if part.grid is None) < 2000
    chosen = np.argsort(np.abs(rows).max(1))[-np.geomspace(1, len(rows), 60).astype(int)]
    found = cover.read(cover.spread(None))[chosen, 0]
    expected = twins.kernel(rows[chosen], rows, 0.3).sum(1)
    np.testing.assert_allclose(found, expected, rtol=BUDGET[dtype]["statistic"])


def test_equal_rows_do_not_pile_up_rounding(dtype):
    X = np.full(1_000_000, 0.3, dtype)
    expected = 2 - 2 * np.exp(-(float(X[0]) ** 2))
    assert pcfast.mmd2(X, 0 * X, gamma=1) == pytest.approx(expected, abs=BUDGET[dtype]["statistic"], rel=0)
