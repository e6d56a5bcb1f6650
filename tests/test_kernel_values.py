"""Small inputs with known answers, of the kinds that kernel code tends to get wrong."""

import math
import tracemalloc

import numpy as np
import pytest
import twins

import pcfast
from pcfast import _native

E = math.e
UNIT = {"gamma_x": 1, "gamma_y": 1}


def test_mmd_keeps_its_sign():
    assert pcfast.mmd2([0, 1], [0, 1], gamma=1) == pytest.approx(0, abs=1e-15)
    assert pcfast.mmd2([0, 1], [0, 1], gamma=1, unbiased=True) == pytest.approx(1 / E - 1, abs=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_biased_mmd_of_a_shuffle_is_not_negative(dtype):
    rng = np.random.default_rng(0)
    for n in range(20, 300, 13):
        X = rng.normal(size=(n, 7)).astype(dtype)
        assert 0 <= pcfast.mmd2(X, rng.permutation(X)) < twins.BUDGET[dtype]["statistic"]


def test_hsic_keeps_its_sign():
    x, y = [0, 0, 1, 1], [0, 1, 0, 1]
    assert pcfast.hsic(x, y, **UNIT) == pytest.approx(0, abs=1e-15)
    assert pcfast.hsic(x, y, unbiased=True, **UNIT) == pytest.approx(-0.1331921336, abs=1e-10)
    with pytest.raises(ValueError, match="at least 4 rows"):
        pcfast.hsic(x[:3], y[:3], unbiased=True)


def test_median_ignores_zero_distances():
    assert pcfast.resolve_gamma("median", [0, 0, 0, 0, 2]) == pytest.approx(0.25)
    assert pcfast.resolve_gamma("median", np.r_[np.zeros(200_000), 2]) == pytest.approx(0.25)


def test_median_of_a_large_sorted_sample_is_close_and_repeats():
    X = np.sort(np.random.default_rng(0).normal(size=50_000))
    assert pcfast.resolve_gamma("median", X) == pcfast.resolve_gamma("median", X)
    assert pcfast.resolve_gamma("median", X) ** -0.5 == pytest.approx(0.6745 * 2**0.5, rel=0.06)


@pytest.mark.parametrize("gamma", ["mean", "median", 1])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("unbiased", [False, True])
def test_hsic_with_a_constant_is_zero(gamma, normalize, unbiased):
    options = {"gamma_x": gamma, "gamma_y": gamma, "normalize": normalize, "unbiased": unbiased}
    for pair in (np.full(9, 0.1), np.arange(9.0)), (np.arange(9.0), np.full(9, 0.1)):
        value, gradient = pcfast.hsic_and_grad(*pair, **options)
        assert value == 0
        assert not gradient.any()
    assert pcfast.mmd2(np.full(9, 0.1), np.full(5, 0.1), gamma=gamma, unbiased=unbiased) == 0


def test_debiased_cka_without_variance_is_zero():
    assert pcfast.hsic([0, 0, 0, 1], [1, 2, 3, 5], normalize=True, unbiased=True) == 0


@pytest.mark.parametrize("columns", [1, 20, 200])
@pytest.mark.parametrize(
    "points",
    [np.float32([1e4, 1e4 + 1]), np.float64([1e9, 1e9 + 1]), np.float32([-10001, -10000, 10000, 10001])],
)
def test_neighbours_far_from_the_origin(points, columns):
    X = np.pad(points[:, None], [(0, 0), (0, columns - 1)], constant_values=3e4)
    assert pcfast.rbf_kernel(X, gamma=1)[0, 1] == pytest.approx(1 / E, abs=1e-6)
    assert pcfast.kernel_matmul(X[:1], X[1:], np.ones_like(points[1:]), gamma=1) == pytest.approx(
        1 / E, abs=1e-6
    )
    assert pcfast.mmd2(X[::2], X[1::2], gamma=1) == pytest.approx(4 * (1 - 1 / E) / len(X), abs=1e-6)
    F = pcfast.Nystroem(gamma=1).fit_transform(X)
    assert F[0] @ F[1] == pytest.approx(1 / E, abs=1e-6)


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 3e38), (np.float64, 1e140)])
def test_values_near_the_end_of_the_range(dtype, huge):
    X = np.array([[0], [1], [huge], [-huge], [huge / 2]], dtype) * np.eye(1, 9, dtype=dtype)
    np.testing.assert_allclose(pcfast.rbf_kernel(X, gamma=1), twins.kernel(X, X, 1), atol=1e-6)
    np.testing.assert_allclose(pcfast.rbf_kernel(X, X[:2], 1), twins.kernel(X, X[:2], 1), atol=1e-6)
    value, gradient = pcfast.mmd2_and_grad(X, X[:2], gamma=1)
    assert value == pytest.approx(twins.mmd(X, X[:2], 1)[0], abs=1e-6)
    np.testing.assert_allclose(gradient, twins.mmd(X, X[:2], 1)[1], atol=1e-6)


@pytest.mark.parametrize(("dtype", "exponent"), [(np.float32, 95), (np.float64, 720)])
@pytest.mark.parametrize("columns", [1, 9])
def test_subnormal_entries_are_zero(dtype, exponent, columns):
    X = np.zeros((2, columns), dtype)
    X[1, 0] = math.sqrt(exponent)
    assert pcfast.rbf_kernel(X, gamma=1)[0, 1] == 0
    assert not pcfast.mmd2_and_grad(X[:1], X[1:], gamma=1)[1].any()


@pytest.mark.parametrize("landmarks", ["kmeans", "random", np.repeat([[0], [1], [2]], 10, axis=0)])
def test_singular_nystroem(landmarks):
    X = np.repeat(np.float32([[0], [1], [2]]), 10, axis=0)
    F = pcfast.Nystroem(n_components=30, gamma=1, landmarks=landmarks).fit_transform(X)
    np.testing.assert_allclose(F @ F.T, twins.kernel(X, X, 1), atol=1e-6)


def test_nystroem_with_more_components_than_rows():
    X = np.random.default_rng(0).normal(size=(5, 3))
    F = pcfast.Nystroem(n_components=100, gamma=1).fit_transform(X)
    assert F.shape == (5, 5)
    np.testing.assert_allclose(F @ F.T, twins.kernel(X, X, 1), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nystroem_of_nearly_dependent_landmarks(dtype):
    X = np.random.default_rng(0).uniform(size=(1500, 2)).astype(dtype)
    model = pcfast.Nystroem().fit(X)
    F = model.transform(X).astype(float)
    assert np.abs(F @ F.T - twins.kernel(X, X, model.gamma_)).max() < (1e-4 if dtype == np.float32 else 1e-9)


def test_kmeans_landmarks_beat_random_ones():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    missed = [
        1 - np.square(pcfast.Nystroem(n_components=60, landmarks=kind).fit_transform(X)).sum(1).mean()
        for kind in ("kmeans", "random")
    ]
    assert missed[0] < 0.9 * missed[1]


def test_pair_counts_beyond_32_bits():
    zeros = np.zeros(46_342, np.float32)
    assert pcfast.mmd2(zeros, zeros + 1, gamma=1) == pytest.approx(2 - 2 / E, abs=1e-6)
    n, gap = 60_000, 1 - 1 / E
    x = np.arange(n, dtype=np.float32) % 2
    # For two equal classes, the U-centred kernel takes one value within a class and one across.
    within, across = gap * n / (2 * (n - 1)), -gap * (n - 2) / (2 * (n - 1))
    expected = (within**2 * (n / 2 - 1) + across**2 * n / 2) / (n - 3)
    assert pcfast.hsic(x, x, unbiased=True, **UNIT) == pytest.approx(expected, abs=1e-6)


def test_memory_stays_linear():
    X, Y = np.random.default_rng(0).standard_normal((2, 50_000, 2), np.float32)
    tracemalloc.start()  # sees the kernels' memory too, which comes from NumPy
    try:
        value, _ = pcfast.mmd2_and_grad(X, Y, gamma="median", n_threads=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert value < 1e-3
    assert peak < 40e6


@pytest.mark.parametrize("n", [1, 23, 24, 25, 130])
@pytest.mark.parametrize("amplitude", [1.0, 1e6])
def test_the_inverse_of_a_covariance_matches_numpy(n, amplitude):
    points = np.random.default_rng(n).normal(size=(n, 2))
    covariance = amplitude * pcfast.rbf_kernel(points, gamma=0.1) + np.eye(n)
    found = covariance.copy()
    assert _native.invert(found) == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-12 * amplitude)
    np.testing.assert_allclose(found, np.linalg.inv(covariance), rtol=0, atol=1e-14 * amplitude)
