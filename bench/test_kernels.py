"""The kernels beside every peer, in float32 on all cores. A peer is timed only once its result agrees."""

import functools

import numpy as np
import peers
import pytest

import pcfast

# A float32 exp takes five multiply-adds, which count as work that any implementation must do.
EXP = 5


def draw(n, d):
    X, Y = np.random.default_rng(0).standard_normal((2, n, d), np.float32)
    return X, np.float32(0.6 * X + Y + 0.2)


def contenders(statistic, with_numpy):
    return {
        "numpy": ("numpy", with_numpy),
        "jax": ("jax", functools.partial(peers.with_jax, statistic)),
        "torch": ("torch", functools.partial(peers.with_torch, statistic)),
        "compiled torch": ("torch", functools.partial(peers.with_torch, statistic, compiled=True)),
    }


MMD_PEERS = contenders(peers.array_mmd, peers.numpy_mmd) | {
    "plain numpy": ("numpy", peers.plain_numpy_mmd),
    "keops": ("geomloss", peers.keops_mmd),
}
HSIC_PEERS = contenders(peers.array_hsic, peers.numpy_hsic)


@pytest.fixture
def agreeing(size):
    """The contender's call, after a check of its value and gradient against ours."""

    def checked(contender, table, ours, X, Y, gamma):
        if contender == "pcfast":
            return ours
        if contender in size((), ("compiled torch", "keops")):
            pytest.skip("compiling takes longer than a tiny run should")
        library, build = table[contender]
        pytest.importorskip(library)
        call = build(X, Y, gamma)
        (value, gradient), (expected, expected_gradient) = call(), ours()
        assert float(value) == pytest.approx(expected, rel=1e-3, abs=1e-5)
        assert np.abs(gradient - expected_gradient).max() <= 1e-2 * np.abs(expected_gradient).max()
        return call

    return checked


@pytest.mark.parametrize("contender", ["pcfast", *MMD_PEERS])
@pytest.mark.parametrize(
    ("n", "d"), [(8000, 3), (8000, 16), (8000, 64), (6000, 512), (4000, 2048), (300, 16)]
)
def test_mmd_and_gradient(race, size, agreeing, contender, n, d):
    if contender == "keops" and d > 64:
        pytest.skip("KeOps is made for few features, and takes minutes here")
    X, Y = draw(size(n, 100), d)
    call = agreeing(contender, MMD_PEERS, lambda: pcfast.mmd2_and_grad(X, Y, gamma=1 / d), X, Y, 1 / d)
    # 2n² distinct kernel entries, and two n x n x d products for the gradient.
    race(f"MMD + gradient, {n:,}², d = {d}", contender, call, multiply_adds=2 * n * n * (2 * d + EXP))


@pytest.mark.parametrize("contender", ["pcfast", *HSIC_PEERS])
def test_hsic_and_gradient(race, size, agreeing, contender):
    n, d = size(8000, 100), 16
    X, Y = draw(n, d)
    ours = functools.partial(pcfast.hsic_and_grad, X, Y, gamma_x=1 / d, gamma_y=1 / d)
    call = agreeing(contender, HSIC_PEERS, ours, X, Y, 1 / d)
    # Half of K once and of L twice, since L's centring must be known first; and one product.
    race("HSIC + gradient, 8,000 rows, d = 16", contender, call, multiply_adds=n * n * (1.5 * (d + EXP) + d))


@pytest.mark.parametrize("contender", ["pcfast", "scikit-learn", "numpy"])
@pytest.mark.parametrize(("n", "d"), [(100_000, 16), (37_322, 2048)])
def test_nystroem_transform(race, size, contender, n, d):
    from sklearn.kernel_approximation import Nystroem

    X, rank = draw(size(n, 200), d)[0], size(500, 30)
    theirs = Nystroem(gamma=1 / d, n_components=rank, random_state=0).fit(X)
    ours = pcfast.Nystroem(gamma=1 / d, landmarks=theirs.components_).fit(X)
    transform = {
        "pcfast": ours.transform,
        "scikit-learn": theirs.transform,
        "numpy": lambda rows: peers.numpy_kernel(rows, theirs.components_, 1 / d) @ theirs.normalization_.T,
    }[contender]
    found, expected = transform(X[:100]), ours.transform(X[:100])
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)
    work = n * rank * (d + EXP + rank / 2)
    race(f"Nyström transform, {n:,} x {d:,}", contender, lambda: transform(X), multiply_adds=work)


against_numpy = pytest.mark.parametrize("contender", ["pcfast", "numpy"])


@against_numpy
@pytest.mark.parametrize(("kind", "n"), [("text", 3000), ("pixels", 3000), ("ResNet", 1500)])
def test_real_features(race, two_samples, agreeing, contender, kind, n):
    X, Y, gamma = two_samples(kind, n, n)
    call = agreeing(contender, MMD_PEERS, lambda: pcfast.mmd2_and_grad(X, Y, gamma=gamma), X, Y, gamma)
    race(f"MMD + gradient, {kind}, {n:,}²", contender, call, multiply_adds=2 * n * n * (2 * X.shape[1] + EXP))


@against_numpy
def test_a_narrow_kernel(race, two_samples, contender):
    X, Y, gamma = two_samples("ResNet", 1500, 1500)
    calls = {
        "pcfast": lambda: pcfast.mmd2(X, Y, gamma=8 * gamma),
        "numpy": peers.numpy_mmd_value(X, Y, 8 * gamma),
    }
    assert calls["numpy"]() == pytest.approx(calls["pcfast"](), abs=1e-5)
    race("MMD, ResNet, 1,500², 8 x gamma", contender, calls[contender])


@against_numpy
@pytest.mark.parametrize("tails", ["normal", "Cauchy"])
@pytest.mark.parametrize(("n", "d"), [(300_000, 1), (100_000, 2), (100_000, 3)])
def test_few_features(race, size, agreeing, contender, n, d, tails):
    n, part, rng = size(n, 3000), size(8000, 100), np.random.default_rng(0)
    X, Y = np.float32((rng.standard_normal if tails == "normal" else rng.standard_cauchy)((2, n, d)))
    Y += 0.2
    gamma = pcfast.resolve_gamma("mean" if tails == "normal" else "median", X)
    case = f"MMD + gradient, {tails}, {n:,}², d = {d}"
    if contender == "pcfast":
        race(case, contender, lambda: pcfast.mmd2_and_grad(X, Y, gamma=gamma))
    elif tails == "Cauchy":
        pytest.skip("NumPy's dot products overflow on these rows, and would take as long as on normal ones")
    else:
        X, Y = X[:part], Y[:part]
        call = agreeing(contender, MMD_PEERS, lambda: pcfast.mmd2_and_grad(X, Y, gamma=gamma), X, Y, gamma)
        race(case, contender, call, scale=(n / part) ** 2)


@against_numpy
@pytest.mark.parametrize("d", [16, 384])
@pytest.mark.parametrize(
    ("function", "n", "m"),
    [
        ("mmd_test", 1000, 1000),
        ("mmd_test", 1500, 1500),
        ("mmd_test", 200, 5000),
        ("reference", 200, 5000),
        ("reference, a new seed each time", 200, 5000),
    ],
)
def test_mmd_tests(race, two_samples, contender, function, n, m, d):
    X, Y = (rows[:, :d].copy() for rows in two_samples("text", n, m)[:2])
    reference, rng = pcfast.ReferenceSample(Y), np.random.default_rng(0)
    ours = {
        "mmd_test": lambda: pcfast.mmd_test(X, Y, gamma=reference.gamma),
        "reference": lambda: reference.test(X),
        "reference, a new seed each time": lambda: reference.test(X, random_state=rng),
    }[function]
    theirs = peers.numpy_mmd_test(X, Y, reference.gamma, 1000)
    (statistic, pvalue), expected = theirs(), ours()
    assert statistic == pytest.approx(expected.statistic, abs=1e-6)
    assert pvalue == pytest.approx(expected.pvalue, abs=0.08)
    race(f"{function}, {n:,} against {m:,}, d = {d}", contender, ours if contender == "pcfast" else theirs)


@against_numpy
@pytest.mark.parametrize(("n", "d"), [(1000, 1), (1000, 16), (100_000, 1)])
def test_hsic_test(race, size, contender, n, d):
    X, Y = np.random.default_rng(0).standard_normal((2, size(n, 100), d), np.float32)
    ours = functools.partial(pcfast.hsic_test, X, Y, gamma_x=1 / d, gamma_y=1 / d)
    case = f"hsic_test, {n:,} rows, d = {d}"
    if contender == "pcfast":
        race(case, contender, ours)
    elif n > 1000:
        pytest.skip("the matrices do not fit in memory")
    else:
        statistic, _ = race(case, contender, peers.numpy_hsic_test(X, Y, 1 / d, 200), scale=5)
        assert statistic == pytest.approx(ours().statistic, abs=1e-6)


@against_numpy
def test_layers(race, two_samples, contender):
    X, _, gamma = two_samples("pixels", 1000, 1)
    layers, rng = [X[:, :768] * np.float32(gamma**0.5)], np.random.default_rng(0)
    while len(layers) < 12:
        layers.append(
            0.9 * layers[-1] + np.tanh(layers[-1] @ rng.standard_normal((768, 768), np.float32) / 64)
        )
    calls = {
        "pcfast": lambda: pcfast.hsic_matrix(layers, gamma=1.0),
        "numpy": peers.numpy_hsic_matrix(layers, 1.0),
    }
    np.testing.assert_allclose(calls["numpy"](), calls["pcfast"](), atol=1e-3)
    race("hsic_matrix, 12 layers of 1,000 x 768", contender, calls[contender])


@pytest.mark.parametrize("contender", ["pcfast", "numpy", "a loop over hsic"])
def test_screening(race, size, contender):
    X = np.random.default_rng(0).standard_normal((size(1000, 100), size(2000, 40)), np.float32)
    y, part = X[:, 0] ** 2 + X[:, 1], X[:, : X.shape[1] // 20]
    calls = {
        "pcfast": lambda: pcfast.hsic_matrix(list(X.T), [y])[:, 0],
        "numpy": peers.numpy_screening(part, y, 1.0),
        "a loop over hsic": lambda: [pcfast.hsic(column, y, normalize=True) for column in part.T],
    }
    np.testing.assert_allclose(
        calls["numpy"](), pcfast.hsic_matrix(list(part.T), [y], gamma=1.0)[:, 0], atol=1e-3
    )
    race(
        "hsic_matrix, 2,000 columns against one",
        contender,
        calls[contender],
        scale=1 if contender == "pcfast" else 20,
    )
