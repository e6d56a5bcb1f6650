"""From regressions on classes or levels to their probabilities."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import nnls
from scipy.special import log_softmax, softmax

from ..._inputs.checks import Array
from ..._steps import Step, step
from .batch import Batch, product, weighted_sum
from .calibration import fit_slope
from .process import Prediction, Regression

MAX_LEVELS = 24
N_BINS = 6
RIDGE = 8.0  # the precision of the prior on a head's weights


def assign_levels(values: Array) -> Array:
    """One-hot levels: the distinct ratings if they are few and repeat, else bins of equal count."""
    distinct, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) > min(MAX_LEVELS, max(N_BINS, len(values) // 2)):
        middle = (counts.cumsum() - counts / 2) / len(values)
        level = np.unique((middle * N_BINS).astype(np.intp), return_inverse=True)[1][level]
    return np.eye(level.max() + 1)[level]


def level_likelihood(score: Step, labelled: Batch, levels: Array) -> Step:
    """The log-likelihood of a row's score at each level, under Gaussians of one variance."""
    shares = levels.mean(axis=0)
    ranks = shares.cumsum() - shares / 2
    scores = labelled[score][:, 0]
    levels = levels[: len(scores)]  # the others trained the model
    # Each centre is drawn towards a line through all of them, by five rows' worth, as rare levels say little.
    line = scores.mean() + (ranks - (levels @ ranks).mean()) * fit_slope(levels @ ranks, scores)
    counts = levels.sum(axis=0) + 5
    centres = (scores @ levels + 5 * line) / counts
    variance = np.mean(((scores - levels @ centres) / (1 - levels @ (1 / counts))) ** 2) + 1e-3
    return step("matmul", score, weights=centres[None] / variance, bias=-(centres**2) / (2 * variance))


def matched_references(data: Regression, references: Step, levels: Array) -> Prediction:
    """For each level, the standardised references that best detect it, of either sign.

    A classifier made elsewhere often has a score for each level, under another name. Choosing among columns
    takes far fewer labels than fitting a coefficient to each.
    """
    values = data.rows[references]

    def match(rows: Array | slice) -> Array:
        centred = data.weights[rows, None] * (levels[rows] - levels[rows].mean(axis=0))
        z = values[rows].T @ centred / (np.linalg.norm(centred, axis=0) + 1e-12)
        positive, negative = np.split(softmax(3 * np.vstack([z, -z]), axis=0), 2)  # a Bayes factor near z = 3
        return positive - negative

    out_of_fold = np.empty(levels.shape)
    for training, validation in data.folds.splits:
        out_of_fold[validation] = values[validation] @ match(training)
    return Prediction(product(references, match(slice(None))), out_of_fold[data.folds.validated])


def softmax_head(
    inputs: Sequence[tuple[float, Prediction]], outcome: Array, data: Regression, offset: Array | None = None
) -> Prediction:
    """softmax(offset + Σ weight × input), with weights from 0 up that are drawn towards those given."""
    start = np.array([weight for weight, _ in inputs])
    design = np.stack([each.out_of_fold for _, each in inputs], axis=2)
    design -= design.mean(axis=1, keepdims=True)
    outcome, weights = outcome[data.folds.validated], (data.weights * data.folds.shares)[data.folds.validated]
    bias = 0.0 if offset is None else offset

    def energy(point: Array) -> float:
        fit = weights @ (log_softmax(bias + design @ point, axis=1) * outcome).sum(axis=1)
        return RIDGE * np.sum((point - start) ** 2) / 2 - fit

    def newton(point: Array, rows: Array | slice) -> Array:
        part, weight = design[rows], weights[rows, None]
        chances = np.exp(log_softmax(bias + part @ point, axis=1))
        spread = ((part - chances[:, None] @ part) * np.sqrt(weight * chances)[..., None]).reshape(
            -1, len(start)
        )
        hessian = spread.T @ spread
        pull = hessian @ point + np.tensordot(weight * (outcome[rows] - chances), part, 2) + RIDGE * start
        factor = lapack.dpotrf(hessian + RIDGE * np.eye(len(start)))[0]
        return nnls(factor, lapack.dtrtrs(factor, pull, trans=1)[0])[0]

    point, lowest = start, energy(start)
    for _ in range(30):
        move = newton(point, slice(None)) - point
        while (value := energy(point + move)) > lowest and np.abs(move).max() > 1e-3:
            move /= 2
        point, lowest = point + move, value
        if np.abs(move).max() < 1e-2:
            break

    logits = np.empty(outcome.shape)
    for held_out in data.folds.held_out:  # one step from the solution gives each fold's own
        logits[held_out] = bias + design[held_out] @ newton(point, ~held_out)
    total = weighted_sum(zip(np.maximum(point, 1e-9), (each.model for _, each in inputs), strict=True))
    return Prediction(
        step("softmax", step("affine", total, shift=offset)), np.exp(log_softmax(logits, axis=1))
    )
