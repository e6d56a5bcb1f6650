"""Every kernel function beside NumPy, over shapes that nothing was tuned to. It looks for cliffs.

`PCFAST_SIMD=avx2` in the environment sweeps that target. Give NumPy the same with OPENBLAS_CORETYPE=Haswell.
"""

import numpy as np
import peers
import pytest

import pcfast

pytestmark = [
    pytest.mark.benchmark(max_time=0.2, min_rounds=3),
    pytest.mark.parametrize("contender", ["pcfast", "numpy"]),
]
FEATURES = [1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 33, 64, 65, 129, 256, 513, 1024, 2047, 4096]
SHAPES = [(10, 10, 3), (61, 67, 9), (1001, 997, 2), (2503, 1999, 31), (1201, 1499, 777)]
LOPSIDED = [(50, 200_000, 16), (200_000, 50, 16), (50, 50_000, 300), (100_000, 1, 100), (1, 100_000, 100)]
PRECISIONS = ["float32", "float64"]
REAL_FUNCTIONS = ["mmd2", "mmd2_and_grad", "hsic", "hsic_and_grad", "hsic_matrix", "mmd_test", "hsic_test"]
REAL_FUNCTIONS += ["rbf_kernel", "rbf_kernel(X)", "kernel_matmul", "Nystroem", "Nystroem.fit"]
REAL_FUNCTIONS += ["CKA", "ReferenceSample.mmd2", "median"]


def draw(n, m, d, dtype, size):
    rng = np.random.default_rng(1)
    return tuple(
        rng.normal(shift, 1, (size(rows, min(rows, 20)), d)).astype(dtype)
        for rows, shift in ((n, 0), (m, 0.2))
    )


def compare(race, case, contender, ours, theirs):
    found, expected = (
        np.hstack([np.ravel(part) for part in r]) if isinstance(r, tuple) else r for r in (theirs(), ours())
    )
    assert np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max() + 1e-5
    race(case, contender, ours if contender == "pcfast" else theirs)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("d", FEATURES)
def test_mmd_by_features(race, size, contender, d, dtype):
    X, Y = draw(2503, 2503, d, dtype, size)
    ours = lambda: pcfast.mmd2_and_grad(X, Y, gamma=0.5 / d)  # noqa: E731
    compare(race, f"sweep MMD {dtype} d={d}", contender, ours, peers.numpy_mmd(X, Y, 0.5 / d))


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("n", "m", "d"), [*SHAPES, (50, 12_000, 16), (12_000, 50, 16)])
@pytest.mark.parametrize("narrowness", [0.5, 8])
def test_mmd_by_shape(race, size, contender, n, m, d, dtype, narrowness):
    (X, Y), gamma = draw(n, m, d, dtype, size), narrowness / d
    case = f"sweep MMD {dtype} {n}x{m}x{d} gamma={narrowness}/d"
    compare(
        race, case, contender, lambda: pcfast.mmd2_and_grad(X, Y, gamma=gamma), peers.numpy_mmd(X, Y, gamma)
    )


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("n", "m", "d"), SHAPES)
def test_hsic(race, size, contender, n, m, d, dtype):
    (X, Y), gamma = draw(n, n, d, dtype, size), 0.5 / d
    ours = lambda: pcfast.hsic_and_grad(X, Y, gamma_x=gamma, gamma_y=gamma)  # noqa: E731
    compare(race, f"sweep HSIC {dtype} {n}x{d}", contender, ours, peers.numpy_hsic(X, Y, gamma))


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("n", "m", "d"), SHAPES + LOPSIDED)
@pytest.mark.parametrize("function", ["rbf_kernel", "kernel_matmul"])
def test_matrices(race, size, contender, function, n, m, d, dtype):
    (X, Y), gamma = draw(n, m, d, dtype, size), 0.5 / d
    V = Y[:, :5].copy()
    calls = {
        "rbf_kernel": (lambda: pcfast.rbf_kernel(X, Y, gamma), lambda: peers.numpy_kernel(X, Y, gamma)),
        "kernel_matmul": (
            lambda: pcfast.kernel_matmul(X, Y, V, gamma=gamma),
            lambda: peers.numpy_kernel(X, Y, gamma) @ V,
        ),
    }
    compare(race, f"sweep {function} {dtype} {n}x{m}x{d}", contender, *calls[function])


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    ("n", "m", "d"), [(1000, 100, 10), (20_011, 301, 5), (9001, 1000, 200), (200_000, 20, 30)]
)
def test_nystroem(race, size, contender, n, m, d, dtype):
    X, Y = draw(n, m, d, dtype, size)
    model = pcfast.Nystroem(gamma=1 / d, landmarks=Y).fit(X)
    factor, rank = model.normalization_.T.astype(dtype), len(model.components_)
    theirs = lambda: peers.numpy_kernel(X, model.components_, 1 / d) @ factor  # noqa: E731
    compare(
        race, f"sweep Nystroem {dtype} {n}x{m}x{d}", contender, lambda: model.transform(X)[:, :rank], theirs
    )


def real_calls(X, Y, gamma):
    V, paired, both = Y[:, :5].copy(), X[::-1].copy(), {"gamma_x": gamma, "gamma_y": gamma}
    model = pcfast.Nystroem(gamma=gamma, landmarks=Y[:301]).fit(X)
    factor, layers = model.normalization_.T.astype(X.dtype), [X, paired, np.roll(X, 1, axis=0)]
    reference = pcfast.ReferenceSample(Y, gamma)
    return {
        "CKA": (
            lambda: pcfast.hsic(X, paired, normalize=True, **both),
            peers.numpy_cka(X, paired, gamma),
        ),
        "ReferenceSample.mmd2": (lambda: reference.mmd2(X), peers.numpy_known_reference(X, Y, gamma)),
        "median": (
            lambda: pcfast.resolve_gamma("median", X[:1024]) / gamma,
            lambda: peers.numpy_median(X[:1024]) / gamma,
        ),
        "Nystroem.fit": (
            lambda: np.log(
                pcfast.Nystroem(gamma=gamma, landmarks=X[:251]).fit(X).normalization_.diagonal()
            ).sum(),
            lambda: np.log(peers.numpy_nystroem_factor(X[:251], gamma).diagonal()).sum(),
        ),
        "mmd2": (lambda: pcfast.mmd2(X, Y, gamma=gamma), peers.numpy_mmd_value(X, Y, gamma)),
        "mmd2_and_grad": (lambda: pcfast.mmd2_and_grad(X, Y, gamma=gamma), peers.numpy_mmd(X, Y, gamma)),
        "hsic": (lambda: pcfast.hsic(X, paired, **both), peers.numpy_hsic_value(X, paired, gamma)),
        "hsic_and_grad": (
            lambda: pcfast.hsic_and_grad(X, paired, **both),
            peers.numpy_hsic(X, paired, gamma),
        ),
        "hsic_matrix": (
            lambda: pcfast.hsic_matrix(layers, gamma=gamma),
            peers.numpy_hsic_matrix(layers, gamma),
        ),
        "mmd_test": (
            lambda: pcfast.mmd_test(X, Y, gamma=gamma)[0],
            lambda: peers.numpy_mmd_test(X, Y, gamma, 1000)()[0],
        ),
        "hsic_test": (
            lambda: pcfast.hsic_test(X, paired, n_permutations=50, **both)[0],
            lambda: peers.numpy_hsic_test(X, paired, gamma, 50)()[0],
        ),
        "rbf_kernel": (lambda: pcfast.rbf_kernel(X, Y, gamma), lambda: peers.numpy_kernel(X, Y, gamma)),
        "rbf_kernel(X)": (lambda: pcfast.rbf_kernel(X, gamma=gamma), lambda: peers.numpy_kernel(X, X, gamma)),
        "kernel_matmul": (
            lambda: pcfast.kernel_matmul(X, Y, V, gamma=gamma),
            lambda: peers.numpy_kernel(X, Y, gamma) @ V,
        ),
        "Nystroem": (
            lambda: model.transform(X)[:, : len(factor)],
            lambda: peers.numpy_kernel(X, model.components_, gamma) @ factor,
        ),
    }


@pytest.mark.benchmark(max_time=0.15, min_rounds=3)
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    ("kind", "n", "m"),
    [
        ("digits", 257, 301),
        ("text", 263, 259),
        ("ResNet", 271, 283),
        ("GIST", 1009, 877),
        ("word counts", 613, 947),
        ("ResNet", 1103, 1013),
    ],
)
@pytest.mark.parametrize("function", REAL_FUNCTIONS)
def test_real_features(race, two_samples, contender, function, kind, n, m, dtype):
    calls = real_calls(*two_samples(kind, n, m, dtype))[function]
    compare(race, f"real {function} {dtype} {kind} {n}x{m}", contender, *calls)
