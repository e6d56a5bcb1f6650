"""Second opinions that need no label: the scores smoothed over X, and the references' consensus.

Each is a step from the scores towards that opinion, as far as the two agree on the pool.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ..._inputs.checks import Array
from ..._steps import Step, step
from ...kernels.matrices import kernel_matrix
from .batch import Batch, difference, product

N_LANDMARKS = 256
BROAD = 0.25  # the gamma of these smooth fits
_IMPORTANCE_ROWS, _IMPORTANCE_OUTPUTS = 400, 6


def feature_importance(pool: Batch, features: Step, scores: Step) -> Array:
    """A weight for each column: how steeply a smooth fit to the scores changes along it.

    The deployed model has learnt which features matter, and shows it on unlabelled rows. This is the diagonal
    of the average gradient outer product (Radhakrishnan et al., 2024).
    """
    points, goal = pool[features][:_IMPORTANCE_ROWS], pool[pool.unit(scores)][:_IMPORTANCE_ROWS]
    if goal.shape[1] > _IMPORTANCE_OUTPUTS:
        goal = goal @ np.linalg.svd(goal, full_matrices=False)[2][:_IMPORTANCE_OUTPUTS].T
    weights = np.ones(points.shape[1])
    for _ in range(2):
        scaled = points * weights / np.linalg.norm(points.std(axis=0) * weights + 1e-12)
        kernel = kernel_matrix(scaled, None, BROAD, 1)
        pulls = cho_solve(cho_factor(kernel + 0.05 * np.eye(len(kernel)), check_finite=False), goal)
        gradients = (
            kernel @ (pull[:, None] * scaled) - (kernel @ pull)[:, None] * scaled for pull in pulls.T
        )
        steepness = sum((each**2).mean(axis=0) for each in gradients) * weights**2 + 1e-300
        weights = (steepness / steepness.mean() + 0.02) ** 0.35
    return weights


def towards_smoothed(pool: Batch, points: Step, centred: Step) -> Step:
    """By kernel ridge regression. A model's outputs jitter from row to row, and much of that is error."""
    landmarks, scores = pool[points][:N_LANDMARKS].astype(np.float64), pool[centred]
    design = kernel_matrix(pool[points], landmarks, BROAD, 1)
    gram = design.T @ design
    normal = gram + 0.3 * design[:N_LANDMARKS] + 1e-9 * gram[0, 0] * np.eye(len(gram))
    factor = cho_factor(normal, check_finite=False)
    coefficients = cho_solve(factor, design.T @ scores, check_finite=False)
    leverage = np.trace(cho_solve(factor, gram, check_finite=False)) / len(scores)
    left_out = (scores - design @ coefficients) / (1 - leverage)
    explained = max(1 - np.sum(left_out**2) / (np.sum(scores**2) + 1e-300), 0.0)
    smoothed = step("rbf", points, landmarks=landmarks, coefficients=coefficients, gamma=BROAD)
    return step("affine", difference(smoothed, centred), scale=explained)


def correlations(pool: Batch, standard: Step, scores: Step) -> Array:
    """Of each standardised column with each column of the scores."""
    values = pool[pool.unit(scores)]
    return pool[standard].T @ (values / (values.std(axis=0) + 1e-12)) / len(values)


def towards_consensus(pool: Batch, references: Step, centred: Step, correlation: Array) -> Step:
    """Each reference votes by its correlation, and among several classes for the one that it follows best."""
    size = np.abs(correlation)
    weights = correlation**3
    if centred.width > 2:
        weights *= (size == size.max(axis=1, keepdims=True)) + 1e-9
    agreement = (np.abs(weights) * size).sum(axis=0) / (np.abs(weights).sum(axis=0) + 1e-300)
    spread = 1.1 * pool[centred].std(axis=0)  # a consensus errs less than one model, and can be bolder
    scale = agreement * spread / ((pool[references] @ weights).std(axis=0) + 1e-100)
    consensus = product(references, weights * scale)
    return step("add", consensus, step("affine", centred, scale=-agreement))
