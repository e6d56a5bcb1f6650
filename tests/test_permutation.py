import numpy as np
import pytest
from scipy import stats

import pcfast
from pcfast.kernels import permutation

each_test = pytest.mark.parametrize("test", [pcfast.mmd_test, pcfast.hsic_test])


@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("gamma", ["median", [0.1, 1]])
def test_statistics_are_those_of_the_functions(unbiased, gamma):
    X, Y = np.random.default_rng(0).normal(size=(2, 70, 3))
    options = {"gamma": gamma, "unbiased": unbiased, "length_scale": [1, 2, 3]}
    for pair in (X, Y[:9]), (X[:9], Y):
        assert pcfast.mmd_test(*pair, **options).statistic == pytest.approx(
            pcfast.mmd2(*pair, **options), abs=1e-12
        )
    options = {"gamma_x": gamma, "unbiased": unbiased, "length_scale_y": [1, 2, 3]}
    assert pcfast.hsic_test(X, Y, **options).statistic == pytest.approx(
        pcfast.hsic(X, Y, **options), abs=1e-12
    )


@each_test
def test_p_values_are_uniform_without_an_effect(test):
    rng = np.random.default_rng(0)
    pvalues = np.array(
        [test(*rng.normal(size=(2, 30, 2)), n_permutations=199, random_state=rng).pvalue for _ in range(3000)]
    )
    assert stats.binomtest(int(np.sum(pvalues <= 0.05)), len(pvalues), 0.05).pvalue > 0.01
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@each_test
def test_an_effect_gets_the_smallest_p_value(test):
    x = np.random.default_rng(0).normal(size=200)
    assert test(x, x**2, n_permutations=99).pvalue == 0.01


@each_test
def test_ties_count_against_the_effect(test):
    assert test(np.ones(20), np.ones(20)).pvalue == 1
    assert test([0, 0, 1, 1] * 5, [0, 1, 0, 1] * 5).pvalue == 1


@each_test
def test_batches_and_storage_do_not_change_the_result(test, monkeypatch):
    X, Y = np.random.default_rng(0).normal(size=(2, 41, 2))
    expected = test(X, Y, n_permutations=100)
    monkeypatch.setattr(permutation, "_BATCH_NUMBERS", 1)
    monkeypatch.setattr(permutation, "_STORED_ROWS", 0)
    assert test(X, Y, n_permutations=100) == pytest.approx(expected)


def test_a_wide_kernel_does_not_turn_dependence_into_ties():
    X, other = 1e-4 * np.random.default_rng(0).normal(size=(2, 60, 2))
    options = {"gamma_x": 1, "gamma_y": 1, "n_permutations": 99}
    assert pcfast.hsic_test(X, X, **options).pvalue == 0.01
    assert 0.05 < pcfast.hsic_test(X, other, **options).pvalue < 1
