"""Invariants of the statistics, and their gradients against finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcfast
from pcfast.kernels.hsic import hsic_terms
from pcfast.kernels.mmd import mmd_terms

seeds, rules = st.integers(0, 10**6), st.sampled_from(["mean", "median"])


@st.composite
def samples(draw):
    rng = np.random.default_rng(draw(seeds))
    X, noise = rng.normal(size=(2, draw(st.integers(5, 130)), draw(st.integers(1, 40))))
    return X, np.tanh(X) + noise


def statistics(X, Y, gamma, unbiased=False):
    options = {"gamma_x": gamma, "gamma_y": gamma, "unbiased": unbiased}
    mmd = pcfast.mmd2(X, Y, gamma=gamma, unbiased=unbiased)
    return [mmd, pcfast.hsic(X, Y, **options), pcfast.hsic(X, Y, normalize=True, **options)]


@given(samples(), rules, st.booleans(), st.integers(-100, 100), st.floats(-1e4, 1e4), seeds)
def test_units_offsets_and_order_do_not_matter(pair, gamma, unbiased, exponent, offset, seed):
    order = np.random.default_rng(seed).permutation(len(pair[0]))
    moved = [(rows[order] + offset) * 10.0**exponent for rows in reversed(pair)]
    assert statistics(*moved, gamma, unbiased) == pytest.approx(statistics(*pair, gamma, unbiased), abs=1e-8)


@given(samples(), seeds)
def test_whole_weights_repeat_rows(pair, seed):
    X, Y = pair
    counts, gamma = np.r_[1, 2, np.random.default_rng(seed).integers(0, 4, len(X) - 2)], 1 / X.shape[1]
    repeated_x, repeated_y = X.repeat(counts, axis=0), Y.repeat(counts, axis=0)
    assert pcfast.mmd2(X, Y, gamma=gamma, weights_x=counts) == pytest.approx(
        pcfast.mmd2(repeated_x, Y, gamma=gamma)
    )
    options = {"gamma_x": gamma, "gamma_y": gamma, "normalize": True}
    assert pcfast.hsic(X, Y, weights=counts, **options) == pytest.approx(
        pcfast.hsic(repeated_x, repeated_y, **options)
    )
    assert pcfast.hsic(X, Y, weights=counts > 0) == pytest.approx(pcfast.hsic(X[counts > 0], Y[counts > 0]))


@given(samples(), st.sampled_from([np.float32, np.float64]))
def test_length_scales_divide_the_columns(pair, dtype):
    scales = np.geomspace(1e-3, 1e3, pair[0].shape[1])
    X, Y = (((rows + 50) * scales).astype(dtype) for rows in pair)
    assert pcfast.mmd2(X, Y, length_scale=scales) == pytest.approx(
        pcfast.mmd2(X / scales, Y / scales), abs=1e-6
    )
    found = pcfast.hsic(X, Y, length_scale_x=scales, length_scale_y=scales)
    assert found == pytest.approx(pcfast.hsic(X / scales, Y / scales), abs=1e-6)


@given(samples(), st.sampled_from([1e-200, 1, 1e200]))
def test_the_std_rule_divides_by_standard_deviations(pair, unit):
    X, Y = (np.c_[rows, np.full(len(rows), 0.1)] for rows in pair)
    weights = np.arange(len(X)) % 4

    def lengths(rows):
        return np.r_[rows[:, :-1].std(0), 1]

    found = pcfast.mmd2_and_grad(X * unit, Y * unit, length_scale="std", weights_x=weights)
    pooled = lengths(np.vstack([X[weights > 0], Y]))
    expected = pcfast.mmd2_and_grad(X, Y, length_scale=pooled, weights_x=weights)
    assert found[0] == pytest.approx(expected[0], abs=1e-12)
    np.testing.assert_allclose(found[1][:, :-1] * unit, expected[1][:, :-1], atol=1e-12)
    assert pcfast.hsic(X * unit, Y, length_scale_x="std", length_scale_y="std") == pytest.approx(
        pcfast.hsic(X / lengths(X), Y / lengths(Y)), abs=1e-12
    )
    assert pcfast.ReferenceSample(Y, length_scale="std").mmd2(X) == pytest.approx(
        pcfast.ReferenceSample(Y, length_scale=lengths(Y)).mmd2(X), abs=1e-12
    )


@given(samples(), st.booleans(), st.booleans(), st.booleans())
def test_gradients_match_finite_differences(pair, unbiased, normalize, extras):
    rng, (n, d) = np.random.default_rng(0), pair[0].shape
    gamma, scales = ([0.3 / d, 1 / d], rng.uniform(1, 2, d)) if extras else (0.5 / d, None)
    weights = rng.random(n) if extras and not unbiased else None
    functions = (
        lambda X, Y, **more: mmd_terms(X, Y, gamma, unbiased, weights, None, scales, **more),
        lambda X, Y, **more: hsic_terms(
            X, Y, gamma, gamma, normalize, unbiased, weights, scales, scales, **more
        ),
    )
    steps = 1e-5 * rng.normal(size=(2, n, d))
    for function in functions:
        difference = (function(*(pair + steps))[0] - function(*(pair - steps))[0]) / 2
        assert np.sum(function(*pair, gradients=(0, 1))[1] * steps) == pytest.approx(
            difference, rel=1e-4, abs=1e-13
        )


@given(samples(), st.booleans())
def test_a_reference_sample_gives_mmd2(pair, unbiased):
    X, Y = pair
    weights, scales = np.arange(1, len(X) + 1), np.arange(1, X.shape[1] + 1)
    reference = pcfast.ReferenceSample(Y, "median", unbiased=unbiased, weights=weights, length_scale=scales)
    assert reference.gamma == pytest.approx(pcfast.resolve_gamma("median", Y / scales))
    options = {"gamma": reference.gamma, "unbiased": unbiased, "weights_y": weights, "length_scale": scales}
    value, gradient = pcfast.mmd2_and_grad(X, Y, **options)
    assert reference.mmd2(X) == pytest.approx(value, abs=1e-12)
    np.testing.assert_allclose(reference.mmd2_and_grad(X)[1], gradient, atol=1e-12)


@pytest.mark.parametrize(("n", "m", "d"), [(2500, 1700, 3), (4200, 300, 16), (50, 5000, 7), (700, 500, 200)])
def test_thread_count_changes_no_bit(n, m, d):
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((n, d), np.float32), rng.standard_normal((m, d), np.float32)

    def everything(n_threads):
        return [
            *pcfast.mmd2_and_grad(X, Y, n_threads=n_threads),
            *pcfast.hsic_and_grad(X, X**2, n_threads=n_threads),
            *pcfast.hsic_and_grad(X, X**2, normalize=True, gamma_x="median", n_threads=n_threads),
            pcfast.rbf_kernel(X, Y, n_threads=n_threads),
            pcfast.kernel_matmul(X, Y, Y, n_threads=n_threads),
            pcfast.Nystroem(n_components=70, n_threads=n_threads).fit_transform(X),
            *pcfast.mmd_test(X[:300], Y[:300], n_permutations=50, n_threads=n_threads),
            *pcfast.hsic_test(X[:300], X[:300] ** 2, n_permutations=50, n_threads=n_threads),
            *pcfast.hsic_test(X[:, 0], X[:, 1], n_permutations=50, n_threads=n_threads),
            *pcfast.ReferenceSample(Y, n_threads=n_threads).test(X[:40], n_permutations=50),
            pcfast.hsic_matrix([X, X**2, *X.T[:3]], n_threads=n_threads),
        ]

    expected = everything(1)
    for n_threads in 2, 8, 64:
        for found, serial in zip(everything(n_threads), expected, strict=True):
            np.testing.assert_array_equal(found, serial)
