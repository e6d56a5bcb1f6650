"""Every kernel against its dense float64 twin. test_targets.py repeats this file on each CPU target."""

import numpy as np
import pytest
import twins
from twins import BUDGET

import pcfast
from pcfast import _native
from pcfast.kernels.features import NystroemBasis

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])

SHAPES = [
    (4, 5, 1),
    (49, 47, 2),
    (211, 97, 3),
    (50, 403, 4),
    (97, 131, 5),
    (401, 53, 17),
    (199, 103, 67),
    (53, 197, 301),
]
DISTORTIONS = {
    "offset": lambda rows: rows + 1e4,
    "tiny": lambda rows: rows * 1e-20,
    "huge": lambda rows: rows * 1e20,
    "uneven": lambda rows: rows * np.geomspace(1e3, 1e-3, rows.shape[1]),
    "outlier": lambda rows: np.vstack([rows[:-1], 1e3 * rows[-1:]]),
    "clusters": lambda rows: rows + 1e3 * np.sign(rows[:, :1]),
    "duplicates": lambda rows: rows[np.arange(len(rows)) % 3],
    "two levels": lambda rows: 0.3 + 0.4 * (rows[:, :1] > 0) + 0 * rows,
}


def draw(n, m, d, dtype, distort=lambda rows: rows):
    rng = np.random.default_rng(n * d)
    return distort(rng.normal(size=(n, d))).astype(dtype), distort(rng.normal(0.3, 1.2, (m, d))).astype(dtype)


def paired(n, d, dtype, distort=lambda rows: rows):
    X, noise = draw(n, n, d, float)
    return distort(X).astype(dtype), distort(np.sin(X[:, : d // 2 + 1]) + noise[:, :1] / 2).astype(dtype)


def check_mmd(X, Y, **options):
    budget = BUDGET[X.dtype.type]
    expected, expected_gradient, size = twins.mmd(X, Y, **options)
    value, gradient = pcfast.mmd2_and_grad(X, Y, **options)
    assert [value, pcfast.mmd2(X, Y, **options)] == pytest.approx(
        [expected] * 2, abs=budget["statistic"], rel=0
    )
    assert gradient.dtype == X.dtype
    assert np.abs(gradient - expected_gradient).max() <= budget["gradient"] * size + np.finfo(X.dtype).tiny


def check_hsic(X, Y, **options):
    budget = BUDGET[X.dtype.type]
    expected, expected_gradient, size = twins.hsic(X, Y, **options)
    value, gradient = pcfast.hsic_and_grad(X, Y, **options)
    allowed = budget["normalized" if options.get("normalize") else "statistic"]
    assert [value, pcfast.hsic(X, Y, **options)] == pytest.approx([expected] * 2, abs=allowed, rel=0)
    assert np.abs(gradient - expected_gradient).max() <= budget["gradient"] * size + np.finfo(X.dtype).tiny


def check_matrices(X, Y, gamma):
    allowed = BUDGET[X.dtype.type]["entry"]
    K = twins.kernel(X, Y, gamma)
    assert np.abs(pcfast.rbf_kernel(X, Y, gamma) - K).max() <= allowed
    own = pcfast.rbf_kernel(X, gamma=gamma)
    assert np.abs(own - twins.kernel(X, X, gamma)).max() <= allowed
    assert (own == own.T).all()
    assert (own.diagonal() == 1).all()
    V = np.random.default_rng(0).normal(size=(len(Y), 11)).astype(X.dtype)
    assert np.abs(pcfast.kernel_matmul(X, Y, V, gamma=gamma) - K @ V).max() <= allowed * np.sqrt(len(Y))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unbiased", [False, True])
def test_mmd(dtype, shape, unbiased):
    for gamma in "mean", "median", 3 / shape[2]:
        check_mmd(*draw(*shape, dtype), gamma=gamma, unbiased=unbiased)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
def test_hsic(dtype, shape, unbiased, normalize):
    check_hsic(*paired(shape[0], shape[2], dtype), gamma_y="median", unbiased=unbiased, normalize=normalize)


@pytest.mark.parametrize("shape", SHAPES)
def test_matrices(dtype, shape):
    for gamma in 0.5 / shape[2], 4 / shape[2]:
        check_matrices(*draw(*shape, dtype), gamma)


@pytest.mark.parametrize("d", [3, 9])
def test_many_blocks(dtype, d):
    check_mmd(*draw(1601, 907, d, dtype))
    check_hsic(*paired(811, d, dtype), normalize=True)


def test_lopsided_matrices(dtype):
    X, Y = draw(7, 3301, 700, dtype)
    K, V, allowed = twins.kernel(X, Y, 1e-3), np.ones(3301, dtype), BUDGET[dtype]["entry"]
    assert np.abs(pcfast.rbf_kernel(X, Y, 1e-3) - K).max() <= allowed
    assert np.abs(pcfast.rbf_kernel(Y, X, 1e-3) - K.T).max() <= allowed
    np.testing.assert_allclose(pcfast.kernel_matmul(X, Y, V, gamma=1e-3), K.sum(1), rtol=allowed)
    np.testing.assert_allclose(pcfast.kernel_matmul(Y, X, V[:7], gamma=1e-3), K.sum(0), rtol=allowed)


def test_hsic_with_more_tiles_than_its_cache_holds(dtype):
    X, Y = paired(6001, 130, dtype)
    # A negligible second bandwidth turns the cache off, and adds a constant that centring removes.
    value, gradient = pcfast.hsic_and_grad(X, Y, gamma_x=0.01, gamma_y=[0.01, 1e-20])
    found, found_gradient = pcfast.hsic_and_grad(X, Y, gamma_x=0.01, gamma_y=0.01)
    assert found == pytest.approx(value, abs=BUDGET[dtype]["statistic"])
    assert np.abs(found_gradient - gradient).max() <= BUDGET[dtype]["gradient"] * np.abs(gradient).max()


@pytest.mark.parametrize("kind", DISTORTIONS)
@pytest.mark.parametrize("d", [2, 16, 150])
def test_awkward_data(dtype, kind, d):
    X, Y = draw(101, 83, d, dtype, DISTORTIONS[kind])
    for gamma in "mean", "median":
        check_mmd(X, Y, gamma=gamma)
        check_matrices(X, Y, twins.rule(gamma, np.vstack([X, Y])))
        for normalize in False, True:
            check_hsic(*paired(101, d, dtype, DISTORTIONS[kind]), gamma_x=gamma, normalize=normalize)


@pytest.mark.parametrize("d", [8, 128, 700])
def test_equal_features_and_equal_rows_do_not_pile_up_rounding(dtype, d):
    rng = np.random.default_rng(d)
    for spread in 0, 0.05:
        for _ in range(5):
            levels = rng.normal(size=4)[rng.integers(0, [[2]] * 40 + [[4]] * 30)] + spread * rng.normal(
                size=(70, 1)
            )
            X, Y = np.split((levels * np.ones(d)).astype(dtype), [40])
            check_mmd(X, Y)
            check_matrices(X, Y, 3 * twins.rule("mean", np.vstack([X, Y])))


@pytest.mark.parametrize("d", [7, 64, 131, 1100])
@pytest.mark.parametrize("strong", [[1], [1, -1], [1, -1, 0] * 2])
def test_strong_columns_beside_faint_ones(dtype, d, strong):
    rng = np.random.default_rng(d)
    for gamma in np.geomspace(1, 10, 12) / np.dot(strong, strong):
        rows = 10 ** rng.uniform(-4.5, -3) * rng.normal(size=(100, d))
        rows[:, : len(strong)] += np.outer(np.repeat([1, -1], 50) * rng.uniform(0.97, 1, 100), strong)
        X, Y = np.split(rows.astype(dtype), 2)
        check_mmd(X, Y, gamma=gamma)
        check_matrices(rows.astype(dtype), rows.astype(dtype), gamma)


@pytest.mark.parametrize("gamma", [1e-5, 1e-3, 1, 10])  # at 1e-6, rounding K to float64 already costs 1e-10
def test_extreme_bandwidths(dtype, gamma):
    check_mmd(*draw(101, 83, 8, dtype), gamma=gamma, unbiased=True)
    for unbiased in False, True:
        check_hsic(*paired(101, 8, dtype), gamma_x=gamma, normalize=True, unbiased=unbiased)


@pytest.mark.parametrize("d", [2, 20, 140])
@pytest.mark.parametrize("gamma", [0.7, [0.1, 0.5, 2.0]])
def test_weights_and_several_bandwidths(dtype, d, gamma):
    rng, gamma = np.random.default_rng(1), np.divide(gamma, d)
    u, v = rng.random(113), rng.random(59)
    u[::7] = 0
    X, Y = draw(113, 59, d, dtype)
    for unbiased in False, True:
        check_mmd(X, Y, gamma=gamma, unbiased=unbiased)
        check_mmd(X, Y, gamma=gamma, unbiased=unbiased, weights_x=u, weights_y=v)
    check_mmd(X, Y, gamma=gamma, weights_y=v)
    for normalize in False, True:
        options = {"gamma_x": gamma, "gamma_y": gamma, "normalize": normalize}
        check_hsic(*paired(113, d, dtype), weights=u, **options)
        check_hsic(*paired(113, d, dtype), unbiased=True, **options)


@pytest.mark.parametrize("d", [2, 8, 40, 200])
def test_weights_on_a_few_far_rows(dtype, d):
    X, noise = draw(200, 200, d, dtype)
    X[:, 0] *= d**0.5
    squares = np.square(X, dtype=float).sum(1)
    weights = (squares / squares.max()) ** 30
    for gamma in np.linspace(2, 8, 10) / squares.max():
        check_mmd(X, X + noise / 20, gamma=gamma, weights_x=weights, weights_y=weights)


@pytest.mark.parametrize("shape", [(7, 1, 1), (211, 50, 3), (97, 131, 20), (3101, 203, 140)])
def test_nystroem_features(dtype, shape):
    X, landmarks = draw(*shape, dtype)
    basis = NystroemBasis.from_landmarks(landmarks, 1.5 / shape[2])
    inverse = basis.factor @ basis.factor.T
    np.testing.assert_allclose(
        inverse @ twins.kernel(basis.landmarks, basis.landmarks, basis.gamma), np.eye(len(inverse)), atol=1e-7
    )
    expected = twins.kernel(X, basis.landmarks, basis.gamma) @ basis.factor
    assert np.abs(basis.transform(X) - expected).max() <= BUDGET[dtype]["entry"] * np.abs(basis.factor).max()


@pytest.mark.parametrize("shape", [(1, 1, 1), (50, 7, 49), (403, 200, 131), (3101, 5, 3)])
def test_products(dtype, shape):
    rng = np.random.default_rng(0)
    A, B, C = (rng.normal(size=size).astype(dtype) for size in (shape[:2], shape[1:], shape[::2]))
    allowed = 1e3 * np.finfo(dtype).eps
    np.testing.assert_allclose(_native.matmul(A, B, 2), A.astype(float) @ B, atol=allowed)
    np.testing.assert_allclose(_native.crossprod(A, C, 2), A.T.astype(float) @ C, atol=allowed)


@pytest.mark.parametrize(
    ("n", "p", "count", "rank"), [(5, 2, 3, 1), (211, 51, 101, 101), (403, 140, 201, 60)]
)
@pytest.mark.parametrize("triangular", [False, True])
def test_chart_step(dtype, n, p, count, rank, triangular):
    rng = np.random.default_rng(0)
    sizes = (n, p), (p, rank), (count, rank), (n, rank), (p, count), (count, count)
    F, W, landmarks, start, Q, R = (rng.normal(size=size).astype(dtype) for size in sizes)
    landmarks, W, gamma, residual = (
        np.tril(landmarks) if triangular else landmarks,
        W / p,
        0.5 / rank,
        rng.random(n),
    )
    Z, damping = start + F.astype(float) @ W, np.exp(-gamma * residual)[:, None]
    E = twins.kernel(Z, landmarks, gamma) * damping
    step = _native.ChartStep(F, landmarks, gamma, start, residual)
    found = *step.forward(W, 2, gram=True), step.backward(Q, 2), step.backward(Q, 2, R)
    slopes = F.astype(float) @ Q, F.astype(float) @ Q + E @ (R + R.T)
    gradients = [F.T @ twins.kernel_gradient(Z, landmarks, gamma, slope * damping) for slope in slopes]
    for ours, expected in zip(found, [F.T @ E, E.T @ E, *gradients], strict=True):
        assert np.abs(ours - expected).max() <= BUDGET[dtype]["gradient"] * np.abs(expected).max()
