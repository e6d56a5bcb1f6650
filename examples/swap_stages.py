"""A plain NumPy implementation of the paper, with pcfast's stages swapped in one at a time.

Each swap must leave the improved scores as they were.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import entropy, zscore

import pcfast
from pcfast.combination.joint import joint_step
from pcfast.combination.relevance import fit_relevance
from pcfast.kernels.landmarks import select_landmarks

RANK = 20
CG = {"method": "CG", "jac": True, "options": {"maxiter": 10, "gtol": 0}}


def kernel(A: ndarray, B: ndarray, gamma: float = 1.0) -> ndarray:
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def mean_rule(X: ndarray) -> float:
    return np.linalg.norm(X - X.mean(axis=0), axis=1).mean() ** -2


def spaced(G: ndarray) -> ndarray:
    return G[np.linspace(0, len(G) - 1, RANK).round().astype(int)]


# The four stages in NumPy.


def numpy_landmarks(X: ndarray) -> ndarray:
    """k-means from random rows, until at most 2% of the rows change their cluster."""
    centres, labels = X[np.random.default_rng(0).permutation(len(X))[:RANK]], -1
    for _ in range(8):
        previous, labels = labels, cdist(X, centres).argmin(axis=1)
        centres = np.array([X[labels == cluster].mean(axis=0) for cluster in range(RANK)])
        if np.mean(labels != previous) <= 0.02:
            break
    return centres


def numpy_chart(X: ndarray, Y: ndarray, ours: ndarray, theirs: ndarray) -> ndarray:
    """Eq. 16, minimised from A = 0, with the reference in units of its bandwidth. Returns the mapped rows."""
    unit = mean_rule(Y) ** -0.5
    Y, theirs, basis = Y / unit, theirs / unit, kernel(X, ours, mean_rule(X))
    centred = basis - basis.mean(axis=0)
    K = centred @ np.linalg.solve(kernel(ours, ours, mean_rule(X)), centred.T)
    inverse, reference_means = np.linalg.inv(kernel(theirs, theirs)), kernel(Y, theirs).mean(axis=0)

    def energy(x: ndarray) -> tuple[float, ndarray]:
        Z = basis @ x.reshape(RANK, -1)
        E = kernel(Z, theirs)
        gap, by_hsic = E.mean(axis=0) - reference_means, K @ E @ inverse
        pulls = 2 * E * (inverse @ gap / len(X) - 1e-8 * by_hsic)
        by_rows = 2 * (pulls @ theirs - pulls.sum(axis=1, keepdims=True) * Z)
        return gap @ inverse @ gap - 1e-8 * np.sum(E * by_hsic), (basis.T @ by_rows).ravel()

    return unit * basis @ minimize(energy, np.zeros(RANK * Y.shape[1]), **CG).x.reshape(RANK, -1)


def numpy_relevances(f: ndarray, G: ndarray) -> ndarray:
    """Eq. 20, with the noise fitted too and the amplitude at its best value."""
    f, G = zscore(f), zscore(G)

    def loss(logs: ndarray) -> float:
        relevance, noise = np.exp(logs[:-1]), np.exp(logs[-1])
        rows = G * np.sqrt(relevance)
        H = kernel(rows, spaced(rows))
        covariance = H @ np.linalg.solve(spaced(H) + 1e-6 * np.eye(RANK), H.T) + noise * np.eye(len(f))
        fit = len(f) * np.log(f @ np.linalg.solve(covariance, f)) + np.linalg.slogdet(covariance)[1]
        return (fit / 2 - 100 * entropy(relevance)) / len(f)

    start = np.log([0.25 / G.shape[1]] * G.shape[1] + [0.1])
    bounds = [(value - 12, value + 12) for value in start[:-1]] + [np.log([1e-4, 1e4])]
    found = minimize(loss, start, jac="3-point", bounds=bounds, options={"maxiter": 25, "ftol": 1e-5})
    return np.exp(found.x[:-1])


def numpy_step(f: ndarray, G: ndarray, relevance: ndarray) -> ndarray:
    """Eq. 18 with λ = λ_GP = 1, as a dense eigenproblem."""
    rows, unit, identity = zscore(G) * np.sqrt(relevance), zscore(f) / len(f) ** 0.5, np.eye(len(f))
    H = kernel(rows, spaced(rows))
    H = H @ np.linalg.solve(spaced(H), H.T)
    smoother, C = np.linalg.solve(H + identity, H), identity - 1 / len(f)
    top = np.linalg.eigh(np.outer(unit, unit) + C @ (2 * smoother - smoother @ smoother) @ C)[1][:, -1]
    return f.mean() + f.std() * zscore(top * np.sign(top @ unit))


# The same stages from pcfast.


def pcfast_landmarks(X: ndarray) -> ndarray:
    return select_landmarks(X, RANK, random_state=0)


def pcfast_chart(X: ndarray, Y: ndarray, ours: ndarray, theirs: ndarray) -> ndarray:
    objective = pcfast.ChartObjective.paper(X, Y, landmarks=(ours, theirs))
    return objective.to_chart(minimize(objective, np.zeros_like(objective.x0), **CG).x).transform(X)


def pcfast_relevances(f: ndarray, G: ndarray) -> ndarray:
    return fit_relevance(f, G, n_landmarks=RANK)


def pcfast_step(f: ndarray, G: ndarray, relevance: ndarray) -> ndarray:
    return joint_step(f, G, relevance, n_landmarks=RANK)


def improved_scores(landmarks: Callable, chart: Callable, relevances: Callable, step: Callable) -> ndarray:
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((200, 4)), rng.standard_normal((150, 30)) * 0.8 ** np.arange(30)
    f = X[:, 0] + 0.5 * rng.standard_normal(200)
    Z = chart(X, Y, landmarks(X), landmarks(Y))
    G = np.tanh(Z @ rng.standard_normal((30, 5)))  # the black boxes
    relevance = relevances(f, G)
    for _ in range(2):
        f = step(f, G, relevance)
    return f


stages = {
    "landmarks": numpy_landmarks,
    "chart": numpy_chart,
    "relevances": numpy_relevances,
    "step": numpy_step,
}
expected = improved_scores(**stages)
for name, stage in zip(stages, (pcfast_landmarks, pcfast_chart, pcfast_relevances, pcfast_step), strict=True):
    stages[name] = stage
    difference = abs(improved_scores(**stages) - expected).max()
    print(f"now also with pcfast's {name}: the scores differ by at most {difference:.0e}")
    assert difference < 1e-4
