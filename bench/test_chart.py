"""One evaluation of the chart energy, and a whole fit, against Eq. 16 in the reference's full dimension."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
from features import activations
from scipy.optimize import minimize
from sklearn.cluster import KMeans

import pcfast
from pcfast.kernels.bandwidth import resolve_gamma

N_UNSEEN = 1000


def kernel(A, B, gamma):
    exponents = A @ (2 * gamma * B).T
    exponents -= gamma * np.einsum("ij,ij->i", A, A)[:, None]
    exponents -= gamma * np.einsum("ij,ij->i", B, B)
    return np.exp(exponents, out=exponents)


class Constants(NamedTuple):
    """Everything in Eq. 16 that does not depend on A."""

    basis: np.ndarray
    centred_map: np.ndarray
    landmarks: np.ndarray
    root: np.ndarray
    reference_means: np.ndarray
    gamma: float
    weight: float


def constants(X, Y, ours, theirs, weight):
    def inverse_root(landmarks, gamma):
        values, vectors = np.linalg.eigh(kernel(np.float64(landmarks), np.float64(landmarks), gamma))
        return (vectors / np.sqrt(values)).astype(X.dtype)

    gamma_x, gamma = resolve_gamma("mean", X), resolve_gamma("mean", Y)
    basis = kernel(X, ours, gamma_x)
    centred_map = (basis - basis.mean(axis=0)) @ inverse_root(ours, gamma_x)
    means = kernel(Y, theirs, gamma).mean(axis=0)
    return Constants(basis, centred_map, theirs, inverse_root(theirs, gamma), means, gamma, weight)


def numpy_step(A, c):
    Z = c.basis @ A
    E = kernel(Z, c.landmarks, c.gamma)
    gap, cross = (E.mean(axis=0) - c.reference_means) @ c.root, c.centred_map.T @ E @ c.root
    pulls = c.centred_map @ (cross @ c.root.T * (-2 * c.weight))
    pulls += c.root @ gap * (2 / len(Z))
    pulls *= E
    Z *= pulls.sum(axis=1)[:, None]
    by_rows = pulls @ c.landmarks
    by_rows -= Z
    return float(gap @ gap - c.weight * np.vdot(cross, cross)), 2 * c.gamma * (c.basis.T @ by_rows)


def jax_step(A, c):
    """A function that evaluates the energy and its gradient at A."""
    jax = pytest.importorskip("jax")

    @jax.jit
    @jax.value_and_grad
    def step(A, c):
        Z = c.basis @ A
        squares = (Z * Z).sum(axis=1)[:, None] + (c.landmarks * c.landmarks).sum(axis=1)
        E = jax.numpy.exp(c.gamma * (2 * Z @ c.landmarks.T - squares))
        gap, cross = (E.mean(axis=0) - c.reference_means) @ c.root, c.centred_map.T @ E @ c.root
        return gap @ gap - c.weight * (cross * cross).sum()

    on_device = jax.device_put((A, c))
    return lambda: jax.block_until_ready(step(*on_device))


@functools.cache
def samples(n, d):
    X = activations(n + N_UNSEEN, d, seed=0)
    return X[:n], activations(n, d, seed=1), X[n:]


@pytest.mark.parametrize("contender", ["pcfast", "numpy", "jax"])
def test_chart_step(race, size, contender):
    n, d, rank = size((20_000, 2048, 500), (300, 80, 20))
    X, Y, _ = samples(n, d)
    landmarks = X[:rank], Y[:rank]
    if contender == "pcfast":
        objective = pcfast.ChartObjective(X, Y, landmarks=landmarks)
        step = functools.partial(objective, objective.x0)
    else:
        # The peers have the paper's parameters, so they are compared with the same energy in those.
        objective = pcfast.ChartObjective.paper(X, Y, landmarks=landmarks, hsic="biased")
        x = objective.x0 * 5
        chart = objective.to_chart(x).chart_
        A = chart.correction.weights @ chart.images
        c = constants(X, Y, objective.landmarks, objective.reference_landmarks, 0.1 / n**2)
        step = jax_step(A, c) if contender == "jax" else functools.partial(numpy_step, A, c)
        (energy, gradient), (expected, expected_gradient) = step(), objective(x)
        assert float(energy) == pytest.approx(expected, rel=1e-3)
        assert np.linalg.norm(gradient) / c.gamma**0.5 == pytest.approx(
            np.linalg.norm(expected_gradient), 1e-2
        )
    # Four N × B × B products, and two by triangular landmarks at half the price.
    race("chart step, 20,000 x 2,048, B = 500", contender, step, multiply_adds=5 * n * rank**2)


def numpy_fit(X, Y, rank):
    """Eq. 16 as printed, in float64: a small random A, and 100 iterations. Returns the chart."""
    X, Y = np.float64(X), np.float64(Y)
    kmeans = KMeans(rank, init="random", n_init=1, max_iter=10, random_state=0)
    ours, theirs = kmeans.fit(X).cluster_centers_, kmeans.fit(Y).cluster_centers_
    c = constants(X, Y, ours, theirs, 1e-8)
    shape = rank, Y.shape[1]

    def energy(x):
        value, gradient = numpy_step(x.reshape(shape), c)
        return (
            1e4 * value,
            1e4 * gradient.ravel(),
        )  # unscaled, SciPy's line search takes three times the calls

    start = np.random.default_rng(0).standard_normal(shape).ravel() * 0.1 / np.sqrt(np.prod(shape) * c.gamma)
    A = minimize(energy, start, jac=True, method="CG", options={"maxiter": 100, "gtol": 0}).x.reshape(shape)
    return lambda rows: kernel(np.float64(rows), ours, resolve_gamma("mean", X)) @ A


def pcfast_fit(X, Y, rank):
    return pcfast.ChartMap(Y, n_landmarks=rank).fit(X).transform


def exact_figures(chart, X, Y, unseen):
    Z, gamma = np.float32(chart(unseen)), resolve_gamma("mean", Y)
    hsic = pcfast.hsic(unseen, Z, gamma_x=resolve_gamma("mean", X), gamma_y=gamma, normalize=True)
    return pcfast.mmd2(Z, Y[:4000], gamma=gamma), hsic


@pytest.mark.parametrize(("contender", "fit", "rounds"), [("pcfast", pcfast_fit, 7), ("numpy", numpy_fit, 1)])
def test_whole_chart_fit(race, benchmark, size, contender, fit, rounds):
    n, d, rank = size((20_000, 2048, 500), (400, 80, 20))
    X, Y, unseen = samples(n, d)
    chart = race("whole chart fit, 20,000 x 2,048", contender, lambda: fit(X, Y, rank), rounds=rounds)
    mmd2, hsic = exact_figures(chart, X, Y, unseen)
    benchmark.extra_info.update(mmd2=mmd2, hsic=hsic)
    print(f"\n{contender}: exact MMD² {mmd2:.4f} and normalised HSIC {hsic:.3f} on unseen rows")
    our_mmd2, our_hsic = exact_figures(pcfast_fit(X, Y, rank), X, Y, unseen)
    assert our_mmd2 <= mmd2
    assert our_hsic >= hsic
