"""The kernels as each peer library's own experts would write them, in the input's precision.

Each function takes the data and returns a call without arguments, so that conversions and compilation stay
outside the timing. Gradients are by the first argument, and gamma is given.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Call = Callable[[], Any]


def numpy_kernel(X: np.ndarray, Y: np.ndarray, gamma: float) -> np.ndarray:
    """One GEMM and one exp in place: the squared norms ride along as two more columns."""
    x_bias, y_bias = (-gamma * np.einsum("ij,ij->i", rows, rows)[:, None] for rows in (X, Y))
    if X is Y and X.shape[1] >= 256:  # here the symmetric product's half saves more than three passes cost
        scaled = X * (2 * gamma) ** 0.5
        K = scaled @ scaled.T
        K += x_bias
        K += y_bias.T
    else:
        left = np.hstack([2 * gamma * X, x_bias, np.ones_like(x_bias)])
        K = left @ np.hstack([Y, np.ones_like(y_bias), y_bias]).T
    return np.exp(K, out=K)


def numpy_pulls(K: np.ndarray, X: np.ndarray, Y: np.ndarray) -> tuple[float, np.ndarray]:
    """K's sum, and the sums of K_ij (y_j - x_i), from one product."""
    sums = K @ np.hstack([Y, np.ones_like(Y[:, :1])])
    return sums[:, -1].sum(dtype=float), sums[:, :-1] - sums[:, -1:] * X


def numpy_mmd(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    n, m = len(X), len(Y)

    def call() -> tuple[float, np.ndarray]:
        xx, own = numpy_pulls(numpy_kernel(X, X, gamma), X, X)
        xy, cross = numpy_pulls(numpy_kernel(X, Y, gamma), X, Y)
        yy = (numpy_kernel(Y, Y, gamma) @ np.ones(m, Y.dtype)).sum(dtype=float)
        return xx / n**2 + yy / m**2 - 2 * xy / (n * m), 4 * gamma / n * (own / n - cross / m)

    return call


def plain_numpy_mmd(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    """The usual in-place NumPy, with a pass of its own for each norm and sum."""

    def kernel(A: np.ndarray, B: np.ndarray) -> np.ndarray:
        K = A @ (2 * gamma * B).T
        K -= gamma * np.einsum("ij,ij->i", A, A)[:, None]
        K -= gamma * np.einsum("ij,ij->i", B, B)
        return np.exp(K, out=K)

    def mean_pulls(B: np.ndarray) -> tuple[float, np.ndarray]:
        K = kernel(X, B)
        sums = K.sum(1)
        return sums.sum(dtype=float) / K.size, (K @ B - sums[:, None] * X) / K.size

    def call() -> tuple[float, np.ndarray]:
        (xx, own), (xy, cross) = mean_pulls(X), mean_pulls(Y)
        return xx + kernel(Y, Y).mean() - 2 * xy, 4 * gamma * (own - cross)

    return call


def numpy_hsic(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    n = len(X)

    def call() -> tuple[float, np.ndarray]:
        L = numpy_kernel(Y, Y, gamma)
        offsets = L @ np.full(n, 1 / n, L.dtype)
        offsets -= offsets.mean() / 2
        L -= offsets
        L -= offsets[:, None]
        L *= numpy_kernel(X, X, gamma)
        total, pulls = numpy_pulls(L, X, X)
        return total / n**2, 4 * gamma / n**2 * pulls

    return call


def array_kernel(exp: Callable[[Any], Any], X: Any, Y: Any, gamma: float) -> Any:
    return exp((2 * gamma * X) @ Y.T - gamma * (X * X).sum(1)[:, None] - gamma * (Y * Y).sum(1))


def array_mmd(exp: Callable[[Any], Any], X: Any, Y: Any, gamma: float) -> Any:
    xx, yy, xy = (array_kernel(exp, a, b, gamma).mean() for a, b in ((X, X), (Y, Y), (X, Y)))
    return xx + yy - 2 * xy


def array_hsic(exp: Callable[[Any], Any], X: Any, Y: Any, gamma: float) -> Any:
    L = array_kernel(exp, Y, Y, gamma)
    means = L.mean(1)
    return (array_kernel(exp, X, X, gamma) * (L - means - means[:, None] + means.mean())).mean()


def with_jax(statistic: Callable[..., Any], X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    import jax

    compiled = jax.jit(jax.value_and_grad(lambda x, y: statistic(jax.numpy.exp, x, y, gamma)))
    x, y = jax.device_put(X), jax.device_put(Y)
    return lambda: jax.block_until_ready(compiled(x, y))


def with_autograd(loss: Callable[[Any, Any], Any], X: np.ndarray, Y: np.ndarray) -> Call:
    import torch

    x, y = torch.from_numpy(X).requires_grad_(), torch.from_numpy(Y)

    def call() -> tuple[float, np.ndarray]:
        value = loss(x, y)
        return value.item(), torch.autograd.grad(value, x)[0].numpy()

    return call


def with_torch(
    statistic: Callable[..., Any], X: np.ndarray, Y: np.ndarray, gamma: float, *, compiled: bool = False
) -> Call:
    import torch

    def loss(x: Any, y: Any) -> Any:
        return statistic(torch.exp, x, y, gamma)

    torch.compiler.reset()
    return with_autograd(torch.compile(loss, dynamic=False) if compiled else loss, X, Y)


def keops_mmd(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    from geomloss import SamplesLoss

    half = SamplesLoss("gaussian", blur=(2 * gamma) ** -0.5, backend="online")
    return with_autograd(lambda x, y: 2 * half(x, y), X, Y)


def numpy_mmd_test(X: np.ndarray, Y: np.ndarray, gamma: float, count: int) -> Call:
    """One kernel matrix times a matrix of permuted weights."""

    def call() -> tuple[float, float]:
        pooled = np.vstack([X, Y])
        given = np.repeat(np.array([1 / len(X), -1 / len(Y)], X.dtype), [len(X), len(Y)])
        weights = np.tile(given, (count + 1, 1))
        np.random.default_rng(0).permuted(weights[1:], axis=1, out=weights[1:])
        values = np.einsum("ij,ij->i", weights @ numpy_kernel(pooled, pooled, gamma), weights)
        return values[0], np.mean(values >= values[0])

    return call


def numpy_centred(X: np.ndarray, gamma: float) -> np.ndarray:
    K = numpy_kernel(X, X, gamma)
    offsets = K @ np.full(len(K), 1 / len(K), K.dtype)
    offsets -= offsets.mean() / 2
    K -= offsets
    K -= offsets[:, None]
    return K


def numpy_hsic_matrix(samples: list[np.ndarray], gamma: float) -> Call:
    """Each centred matrix once, then one product of them all."""

    def call() -> np.ndarray:
        flat = np.empty((len(samples), len(samples[0]) ** 2), samples[0].dtype)
        for row, X in zip(flat, samples, strict=True):
            row[:] = numpy_centred(X, gamma).ravel()
        products = flat @ flat.T
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))

    return call


def numpy_mean(X: np.ndarray, Y: np.ndarray, gamma: float) -> float:
    return (numpy_kernel(X, Y, gamma) @ np.ones(len(Y), Y.dtype)).sum(dtype=float) / (len(X) * len(Y))


def numpy_mmd_value(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    return lambda: numpy_mean(X, X, gamma) + numpy_mean(Y, Y, gamma) - 2 * numpy_mean(X, Y, gamma)


def numpy_known_reference(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    known = numpy_mean(Y, Y, gamma)
    return lambda: numpy_mean(X, X, gamma) + known - 2 * numpy_mean(X, Y, gamma)


def numpy_cka(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    def call() -> float:
        K, L = numpy_centred(X, gamma), numpy_centred(Y, gamma)
        return np.vdot(K, L) / np.sqrt(np.vdot(K, K) * np.vdot(L, L))

    return call


def numpy_median(X: np.ndarray) -> float:
    """The rule "median", in float64 like pcfast's. Unlike that, it cannot tell equal rows from near ones."""
    X = np.asarray(X, np.float64)
    products = X @ X.T
    norms = products.diagonal()
    squares = (norms[:, None] + norms - 2 * products)[np.tri(len(X), k=-1, dtype=bool)]
    return 1 / np.median(squares[squares > 0])


def numpy_nystroem_factor(landmarks: np.ndarray, gamma: float) -> np.ndarray:
    landmarks = landmarks.astype(np.float64)
    return np.linalg.inv(np.linalg.cholesky(numpy_kernel(landmarks, landmarks, gamma)))


def numpy_hsic_value(X: np.ndarray, Y: np.ndarray, gamma: float) -> Call:
    return lambda: np.vdot(numpy_kernel(X, X, gamma), numpy_centred(Y, gamma)) / len(X) ** 2


def numpy_hsic_test(X: np.ndarray, Y: np.ndarray, gamma: float, count: int) -> Call:
    def call() -> tuple[float, float]:
        K, L, rng = numpy_centred(X, gamma), numpy_centred(Y, gamma), np.random.default_rng(0)
        orders = [np.arange(len(K)), *(rng.permutation(len(K)) for _ in range(count))]
        values = np.array([np.vdot(K, L.take(order, 0).take(order, 1)) for order in orders]) / K.size
        return values[0], np.mean(values >= values[0])

    return call


def numpy_screening(X: np.ndarray, y: np.ndarray, gamma: float) -> Call:
    """CKA of each column with a target, whose matrix is built once."""

    def call() -> np.ndarray:
        L = numpy_centred(y[:, None], gamma)
        matrices = (numpy_centred(column[:, None], gamma) for column in X.T)
        return np.array([np.vdot(K, L) / np.sqrt(np.vdot(K, K)) for K in matrices]) / np.sqrt(np.vdot(L, L))

    return call
