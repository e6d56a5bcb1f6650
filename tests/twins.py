"""Plain dense float64 versions of the kernels, written from their definitions."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

# Absolute on entries and statistics; relative on gradients, to the larger of the terms that cancel.
BUDGET = {
    np.float32: {"entry": 1e-5, "statistic": 1e-6, "gradient": 1e-4, "normalized": 1e-4},
    np.float64: {"entry": 1e-12, "statistic": 1e-12, "gradient": 1e-10, "normalized": 1e-9},
}


def rule(gamma, rows):
    rows = np.asarray(rows, float) - np.asarray(rows[0], float)
    if not isinstance(gamma, str):
        return gamma
    if gamma == "mean":
        return np.linalg.norm(rows - rows.mean(0), axis=1).mean() ** -2
    distances = pdist(rows)
    return np.median(distances[distances > 0]) ** -2


def kernel(X, Y, gamma):
    squares = cdist(X, Y, "sqeuclidean")
    return sum(np.exp(-g * squares) for g in np.atleast_1d(gamma))


def kernel_gradient(X, Y, gamma, coefficients):
    """The gradient by X of sum(coefficients * K(X, Y)), with Y held fixed."""
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    slopes = coefficients * sum(2 * g * kernel(X, Y, g) for g in np.atleast_1d(gamma))
    return np.array([slope @ (Y - x) for slope, x in zip(slopes, X, strict=True)])


def pair_weights(weights, unbiased):
    pairs = np.outer(weights, weights)
    if unbiased:
        np.fill_diagonal(pairs, 0)
    return pairs / pairs.sum()


def mmd(X, Y, gamma="mean", unbiased=False, weights_x=None, weights_y=None):
    """MMD², its gradient by X, and the size of the terms that cancel in it."""
    gamma = rule(gamma, np.vstack([X, Y]))
    u = np.ones(len(X)) if weights_x is None else weights_x
    v = np.ones(len(Y)) if weights_y is None else weights_y
    own, cross = pair_weights(u, unbiased), np.outer(u / u.sum(), v / v.sum())
    value = np.sum(own * kernel(X, X, gamma)) + np.sum(pair_weights(v, unbiased) * kernel(Y, Y, gamma))
    terms = 2 * kernel_gradient(X, X, gamma, own), -2 * kernel_gradient(X, Y, gamma, cross)
    return value - 2 * np.sum(cross * kernel(X, Y, gamma)), sum(terms), np.abs(terms).max()


def centred(K, unbiased, weights):
    n = len(K)
    if not unbiased:
        C = np.eye(n) - weights
        return C @ K @ C.T
    K = K - np.diag(K.diagonal())
    sums = K.sum(1)
    K = K - (sums[:, None] + sums) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    return K - np.diag(K.diagonal())


def hsic(X, Y, gamma_x="mean", gamma_y="mean", normalize=False, unbiased=False, weights=None):
    """HSIC, its gradient by X, and the size of the terms that cancel in it."""
    n, gamma_x, gamma_y = len(X), rule(gamma_x, X), rule(gamma_y, Y)
    w = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    pairs = 1 / (n * (n - 3)) if unbiased else np.outer(w, w)
    raw = kernel(Y, Y, gamma_y)
    K, L = centred(kernel(X, X, gamma_x), unbiased, w), centred(raw, unbiased, w)
    value = np.sum(pairs * K * L)
    parts = raw, L - raw
    if normalize:
        own, other = np.sum(pairs * K * K), np.sum(pairs * L * L)
        value /= np.sqrt(own * other)
        parts = L / np.sqrt(own * other), -value * K / own
    terms = [2 * kernel_gradient(X, X, gamma_x, pairs * part) for part in parts]
    return value, sum(terms), np.abs(terms).max()
