"""Non-negative weights for held-out predictions, shrunk towards leaving the initial scores alone."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls

from .._validation import Array
from .smoothing import folds_of

LINEAR_RIDGE = 10.0
LINEAR_LASSO = 1.0
LOGIT_RIDGE = 10.0
LOGIT_LASSO = 1.0


def probabilities(logits: Array) -> Array:
    """The softmax of each row."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _minimise(hessian: Array, pull: Array) -> Array:
    """The w ≥ 0 that minimises ½ wᵀ hessian w − pullᵀ w."""
    factor = lapack.dpotrf(hessian + 1e-12 * hessian.trace() * np.eye(len(pull)))[0]
    return nnls(factor, lapack.dtrtrs(factor, pull, trans=1)[0], maxiter=50 * len(pull))[0]


def stack_linear(experts: Array, residual: Array) -> tuple[Array, Array]:
    """Weights for the columns of `experts` that predict `residual`, and the cross-validated prediction."""
    scale = max(float(residual.std()), 1e-6)
    design, target = experts / scale, residual / scale
    hessian = design.T @ design + LINEAR_RIDGE * np.eye(design.shape[1])
    pull = design.T @ target - LINEAR_LASSO * np.sqrt((design**2).mean(axis=0))
    held_out = np.empty_like(residual)
    for fold in folds_of(len(residual)):
        part = design[fold]
        held_out[fold] = experts[fold] @ _minimise(hessian - part.T @ part, pull - part.T @ target[fold])
    return _minimise(hessian, pull), held_out


def stack_logits(experts: Array, offset: Array, outcome: Array) -> tuple[Array, Array]:
    """Weights w for softmax(offset + experts @ w), and the cross-validated probabilities.

    `experts` is rows × levels × experts and `outcome` is one-hot. The first expert holds the initial scores:
    its weight is drawn towards 1, the others' towards 0.
    """
    n_experts = experts.shape[2]
    start = np.eye(n_experts)[0]
    ridge = LOGIT_RIDGE * (1 - start / 2)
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
        own_hessian, own_pull = quadratic(weights, fold)
        without = _minimise(hessian - own_hessian, pull - own_pull)
        held_out[fold] = probabilities(offset + experts[fold] @ without)
    return weights, held_out
