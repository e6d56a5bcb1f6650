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


@pytest.mark.parametrize("contender", ["pcfast", "hyppo"])
@pytest.mark.parametrize("kind", ["MMD", "HSIC"])
@pytest.mark.filterwarnings("ignore:The number of replications is low")
def test_permutation_tests(race, size, contender, kind):
    X, Y = np.random.default_rng(0).normal(size=(2, size(1000, 40), 10))
    if kind == "MMD":
        call = functools.partial(pcfast.mmd_test, X, Y, gamma="median", n_permutations=200)
    else:
        call = functools.partial(
            pcfast.hsic_test, X, Y, gamma_x="median", gamma_y="median", n_permutations=200
        )
    if contender == "hyppo":
        # hyppo reports a normalised root, which test_conventions.py checks. Here the verdicts must agree.
        hyppo = pytest.importorskip("hyppo")
        test = (hyppo.ksample.MMD() if kind == "MMD" else hyppo.independence.Hsic()).test
        assert test(X[:100], X[:100] ** 2, reps=50, auto=False)[1] < 0.05
        assert call.func(X[:100], X[:100] ** 2, n_permutations=50).pvalue < 0.05
        call = functools.partial(test, X, Y, reps=200, auto=False, workers=-1, random_state=0)
    race(
        f"{kind} test, 1,000 rows, 200 permutations",
        contender,
        call,
        rounds=1 if contender == "hyppo" else None,
    )
