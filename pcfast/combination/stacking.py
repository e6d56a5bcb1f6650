"""Non-negative weights for held-out predictions, shrunk towards leaving the initial scores alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from .._validation import Array
from .smoothing import folds_of

# The prior on each weight: ridge spreads weight over experts that agree, and lasso keeps an expert at
# exactly 0 until it has shown something.
RIDGE = 15.0  # in rows
LINEAR_LASSO = 0.5  # in standard errors
LOGIT_LASSO = 1.0
_NOISE_UPDATES = 4
_SMALLEST_VOTE = 0.02  # votes are scaled to a common size, but an empty one is not blown up


def probabilities(logits: Array) -> Array:
    """The softmax of each row."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _minimise(hessian: Array, pull: Array) -> Array:
    """The w ≥ 0 that minimises ½ wᵀ hessian w − pullᵀ w."""
    factor = lapack.dpotrf(hessian + 1e-12 * hessian.trace() * np.eye(len(pull)))[0]
    return nnls(factor, lapack.dtrtrs(factor, pull, trans=1)[0], maxiter=50 * len(pull))[0]


def _leave_out(hessian: Array, pull: Array, weights: Array, own_hessian: Array, own_pull: Array) -> Array:
    """The weights that a fit would have found without one fold, whose own terms are given.

    A fold pulls on the weights twice: as rows to predict, and through the other rows' held-out predictions,
    which used its labels. Kernels are symmetric, so this echo equals the first pull for an expert that
    learns from labels, and is 0 for one that does not. Half of it is removed for all.
    """
    echo = (own_pull - own_hessian @ weights) / 2
    return _minimise(hessian - own_hessian, pull - own_pull - echo)


def stack_linear(steps: Sequence[Array], residual: Array) -> tuple[Array, Array]:
    """Weights for the `steps` that together predict `residual`, and the cross-validated prediction."""
    if not steps:
        return np.zeros(0), np.zeros_like(residual)
    experts = np.column_stack(steps)
    gram, weights = experts.T @ experts, np.zeros(len(steps))
    # The prior is weighed against the noise, which is what the fit leaves: an excellent expert escapes it.
    for _ in range(_NOISE_UPDATES):
        noise = max(float((residual - experts @ weights).std()), 1e-6)
        hessian = gram + RIDGE * noise**2 * np.eye(len(steps))
        pull = experts.T @ residual - LINEAR_LASSO * noise * np.sqrt(gram.diagonal())
        weights = _minimise(hessian, pull)
    held_out = np.empty_like(residual)
    for fold in folds_of(len(residual)):
        part = experts[fold]
        without = _leave_out(hessian, pull, weights, part.T @ part, part.T @ residual[fold])
        held_out[fold] = experts[fold] @ without
    return weights, held_out


def stack_logits(
    initial: Array, votes: Sequence[Array], offset: Array | float, outcome: Array
) -> tuple[float, Array, Array]:
    """The weights in softmax(offset + a · initial + Σ w · vote), and the cross-validated probabilities.

    All are rows × levels, and `outcome` is one-hot. a is drawn towards 1, and each w towards 0.
    """
    experts = np.stack([initial, *votes], axis=2)
    experts -= experts.mean(axis=1, keepdims=True)
    scale = np.r_[1.0, np.sqrt((experts[:, :, 1:] ** 2).mean(axis=(0, 1))) + _SMALLEST_VOTE]
    experts /= scale
    n_experts = experts.shape[2]
    start = np.eye(n_experts)[0]
    ridge = RIDGE * (1 - start / 2)
    lasso = LOGIT_LASSO * (1 - start)

    def loss(weights: Array) -> float:
        chosen = (probabilities(offset + experts @ weights) * outcome).sum(axis=1)
        return -np.log(chosen + 1e-300).sum() + ridge @ (weights - start) ** 2 / 2 + lasso @ weights

    def quadratic(weights: Array, rows: slice) -> tuple[Array, Array]:
        """The second-order expansion of the rows' log loss, as `_minimise` takes it."""
        part = experts[rows]
        chance = probabilities(offset + part @ weights)
        spread = ((part - chance[:, None] @ part) * np.sqrt(chance)[..., None]).reshape(-1, n_experts)
        hessian = spread.T @ spread
        return hessian, hessian @ weights + (outcome[rows] - chance).ravel() @ part.reshape(-1, n_experts)

    weights, best = start, loss(start)
    for _ in range(30):
        hessian, pull = quadratic(weights, slice(None))
        hessian, pull = hessian + np.diag(ridge), pull + ridge * start - lasso
        step = _minimise(hessian, pull) - weights
        if np.abs(step).max() < 1e-3:
            break
        while (value := loss(weights + step)) > best and np.abs(step).max() > 1e-4:
            step /= 2
        weights, best = weights + step, value

    # One Newton step from the solution gives each fold's own weights.
    held_out = np.empty_like(outcome)
    for fold in folds_of(len(outcome)):
        without = _leave_out(hessian, pull, weights, *quadratic(weights, fold))
        held_out[fold] = probabilities(offset + experts[fold] @ without)
    return float(weights[0]), weights[1:] / scale[1:], held_out
