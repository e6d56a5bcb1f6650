"""How much each reference says about the scores: the diagonal of Σ (Eqs. 19 and 20)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._arrays.scaling import Scaling
from .._inputs.checks import Array
from .._inputs.options import check_count, check_number
from .._native import crossprod, matmul
from .._runtime.threads import blas_threads, resolve_threads
from ..kernels.matrices import kernel_matrix
from .joint_inputs import as_predictions, spaced_rows

MAX_LANDMARKS = 2000
_JITTER = 1e-6  # keeps the likelihood smooth where landmarks coincide
_START_TRACE, _START_NOISE = 0.25, 0.1
_LOG_RANGE = 12.0
_NOISE_BOUNDS = (1e-4, 1e4)


def fit_relevance(
    scores: ArrayLike,
    references: ArrayLike,
    *,
    entropy_weight: float = 100.0,
    n_landmarks: int = 300,
    max_rows: int = 2000,
    max_iter: int = 25,
    n_threads: int | None = None,
) -> Array:
    """The diagonal of Σ that maximises log p(scores | references, Σ) + entropy_weight · entropy(Σ / trace Σ).

    The likelihood is that of a Gaussian process with the kernel exp(−(a−b)ᵀΣ(a−b)) on the standardised
    references, at rank `n_landmarks`. Its amplitude and noise are fitted too.

    Parameters
    ----------
    scores : one a row.
    references : rows × references. A constant one gets relevance 0.
    entropy_weight : pulls the relevances towards each other. 0 gives the form of Kim et al. (2020).
    n_landmarks : how many evenly spaced rows span the kernel.
    max_rows : the likelihood uses at most so many evenly spaced rows.
    max_iter : the limit on L-BFGS iterations, which start from equal relevances.
    n_threads : None uses all cores.
    """
    scores, references = as_predictions(scores, references)
    entropy_weight = check_number("entropy_weight", entropy_weight, allow_zero=True)
    n_landmarks = check_count("n_landmarks", n_landmarks, maximum=MAX_LANDMARKS)
    rows = spaced_rows(len(scores), check_count("max_rows", max_rows, minimum=2))
    options = {"maxiter": check_count("max_iter", max_iter), "ftol": 1e-5}
    n_threads = resolve_threads(n_threads)

    scaling = Scaling.standardising(references)
    varies = scaling.scale > 0
    relevance = varies * _START_TRACE / max(1, varies.sum())
    target = Scaling.standardising(scores[rows]).apply(scores[rows])
    if not (varies.any() and target.any()):
        return relevance
    inputs = np.ascontiguousarray(scaling.apply(references[rows])[:, varies])
    loss = RelevanceLoss(target, inputs, n_landmarks, entropy_weight, n_threads)
    start = np.log([*relevance[varies], _START_NOISE])
    bounds = [(value - _LOG_RANGE, value + _LOG_RANGE) for value in start[:-1]] + [np.log(_NOISE_BOUNDS)]
    with blas_threads(1):
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    relevance[varies] = np.exp(found.x[:-1])
    return relevance


class RelevanceLoss:
    """Minus Eq. 20 for each row, up to a constant, and its gradient, at (log Σ's diagonal, log noise).

    With K the kernel between rows and landmarks, K_b that among the landmarks and A = KᵀK + noise · K_b,
    the log-likelihood at the best amplitude is −½ (N log misfit + log |A| − log |K_b| − B log noise),
    where misfit = fᵀf − fᵀK A⁻¹ Kᵀf.
    """

    def __init__(
        self, target: Array, inputs: Array, n_landmarks: int, entropy_weight: float, n_threads: int
    ) -> None:
        self.target, self.inputs, self.squares = target, inputs, inputs**2
        self.landmark_rows = spaced_rows(len(target), n_landmarks)
        self.entropy_weight, self.n_threads = entropy_weight, n_threads

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        value, gradient = self._log_likelihood(np.exp(parameters[:-1]), np.exp(parameters[-1]))
        log_shares = log_softmax(parameters[:-1])
        entropy = -np.exp(log_shares) @ log_shares
        gradient[:-1] -= self.entropy_weight * np.exp(log_shares) * (log_shares + entropy)
        return -(value + self.entropy_weight * entropy) / len(self.target), -gradient / len(self.target)

    def _log_likelihood(self, relevance: Array, noise: float) -> tuple[float, Array]:
        n, rows, n_threads = len(self.target), self.landmark_rows, self.n_threads
        stretched = self.inputs * np.sqrt(relevance)
        kernel = kernel_matrix(stretched, stretched[rows], 1.0, n_threads)
        prior = kernel[rows] + _JITTER * np.eye(len(rows))
        prior_inverse, prior_log_det = _invert(prior)
        inverse, log_det = _invert(crossprod(kernel, kernel, n_threads) + noise * prior)
        weights = inverse @ (self.target @ kernel)
        residual = self.target - kernel @ weights
        penalty = noise * weights @ prior @ weights
        misfit = residual @ residual + penalty
        value = -(n * np.log(misfit) + log_det - prior_log_det - len(rows) * np.log(noise)) / 2
        by_noise = (len(rows) - n * penalty / misfit - noise * np.vdot(inverse, prior)) / 2

        # K_b is the landmarks' rows of K, so its derivative joins theirs.
        pull = matmul(kernel, -inverse, n_threads)
        pull += np.outer(n / misfit * residual, weights)
        pull[rows] += (prior_inverse - noise * (inverse + n / misfit * np.outer(weights, weights))) / 2
        pull *= kernel
        mixed = np.einsum("br,br->r", crossprod(pull, self.inputs, n_threads), self.inputs[rows])
        by_relevance = 2 * mixed - pull.sum(axis=1) @ self.squares - pull.sum(axis=0) @ self.squares[rows]
        return value, np.append(relevance * by_relevance, by_noise)


def _invert(matrix: Array) -> tuple[Array, float]:
    """The inverse and the log-determinant of a positive definite matrix."""
    factor = cholesky(matrix, lower=True, check_finite=False)
    half = lapack.dpotri(factor, lower=True)[0]
    inverse = np.add(half, half.T, order="C")
    np.fill_diagonal(inverse, half.diagonal())
    return inverse, 2 * float(np.log(factor.diagonal()).sum())
