"""The error budgets on real features, against the tests' dense float64 twins. Nothing here is timed."""

import sys
from pathlib import Path

import features
import numpy as np
import pytest

import pcfast

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import twins
from test_kernel_accuracy import check_hsic, check_matrices, check_mmd
from test_kernel_grids import dear_pairs
from test_permutation import dense_mmd_test

pytestmark = pytest.mark.parametrize("kind", features.KINDS)
BUDGET = twins.BUDGET[np.float32]


@pytest.mark.parametrize(("narrowness", "drift"), [(1, 0), (1, 0.1), (8, 0)])
def test_mmd(two_samples, kind, narrowness, drift):
    X, Y, gamma = two_samples(kind, 487, 301)
    check_mmd(X, Y + drift * (Y + Y.std()), gamma=narrowness * gamma)


def test_hsic(two_samples, kind):
    X, Y, _ = two_samples(kind, 521, 521)
    samples = [X[:, :500], np.tanh(X / X.std())[:, -200:] + Y[:, :200] / Y.std()]
    check_hsic(*samples)
    expected = twins.hsic(*samples, normalize=True)[0]
    assert pcfast.hsic_matrix(samples)[0, 1] == pytest.approx(expected, abs=BUDGET["normalized"])


def test_a_small_batch(two_samples, kind):
    X, Y, gamma = two_samples(kind, 193, 1201)
    statistic, pvalue = dense_mmd_test(X, Y, gamma, False, 60)
    expected = pytest.approx(statistic, abs=BUDGET["statistic"], rel=0), pvalue
    assert pcfast.mmd_test(X, Y, gamma=gamma, n_permutations=60) == expected
    assert pcfast.ReferenceSample(Y, gamma).test(X, n_permutations=60) == expected


def test_single_columns(two_samples, kind):
    rows = np.vstack(two_samples(kind, 200, 200)[:2])
    rows = rows[:, rows.std(0).argsort()[-4:]]
    X, Y = np.split(rows, 2)
    with dear_pairs():
        for d in 1, 2, 3:
            check_mmd(X[:, :d], Y[:, :d])
            check_matrices(X[:, :d], Y[:, :d], twins.rule("mean", X[:, :d]))
        check_hsic(rows[:, :2], rows[:, 3:])
    expected = [twins.hsic(rows[:, [c]], rows[:, 3:], normalize=True)[0] for c in range(3)]
    found = pcfast.hsic_matrix(list(rows.T[:3]), [rows[:, 3]])[:, 0]
    assert found == pytest.approx(expected, abs=BUDGET["normalized"])
    statistic = pcfast.hsic_test(rows[:, 0], rows[:, 3], n_permutations=1).statistic
    assert statistic == pytest.approx(twins.hsic(rows[:, :1], rows[:, 3:])[0], abs=BUDGET["statistic"])
