"""The models that compete for a target. Each takes a `Problem`, and returns a `Prediction` or None."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..._steps import step
from .batch import difference
from .heads import assign_levels, level_likelihood, matched_references, softmax_head
from .problem import RESIDUAL_AMPLITUDE, Problem
from .process import KernelTerm, Prediction
from .regressors import sum_of_kernels, with_length_scales

Model = Callable[[Problem], Prediction | None]

# Each model has a Dirichlet concentration: its expected share of the mixture, before the evidence.
UNCHANGED = 0.4


def for_other_labels(problem: Problem, task: str) -> list[tuple[float, Model]]:
    """The models for labels that did not train the initial model."""
    values = problem.regression.outcome[problem.regression.folds.is_distinct]
    has_ratings = task == "ranking" and len(np.unique(values)) <= 0.7 * len(values)
    return [
        (1.5, second_opinion),
        (2.0, residual_process),
        (1.5, relevance_process),
        (16.0 if has_ratings and not problem.all_labels else 1.0, level_process),
    ]


def without_references(problem: Problem, flatter_scores: bool) -> list[tuple[float, Model]]:
    """The models that read no reference, and so can also learn from labels that trained the initial one.

    With `flatter_scores`, those are all the labels there are.
    """
    found: list[tuple[float, Model]] = [(UNCHANGED, unchanged)]
    if has_training_labels := bool(problem.all_labels or flatter_scores):
        found.append((1.0, partial(level_process, all_labels=True, with_score=not flatter_scores)))
    if has_training_labels or not problem.has_axes:
        found.append((0.7, partial(feature_process, with_score=not flatter_scores)))
    return found


def unchanged(problem: Problem) -> Prediction:
    return problem.known(problem.initial)


def second_opinion(problem: Problem) -> Prediction | None:
    """The scores, moved towards their own smoothed version and the references that agree with them."""
    if not problem.directions and problem.logits is None:
        return None
    return _finished(problem, problem.known(problem.mean))


def residual_process(problem: Problem) -> Prediction:
    """A Gaussian process on the residual, with an amplitude for each of several kernels."""
    boost = np.sqrt(max(problem.initial.width - 1, 1))  # each of many classes holds less of a row's noise
    kernels = [
        kernel if kernel.points is problem.ones else replace(kernel, amplitude=boost * kernel.amplitude)
        for kernel in problem.residual_kernels.values()
    ]
    own = [problem.score] if problem.logits else [problem.score, problem.ones]
    fit = sum_of_kernels(problem.regression, problem.mean, kernels, problem.directions, problem.rivals, own)
    return _finished(problem, fit)


def relevance_process(problem: Problem) -> Prediction | None:
    """A Gaussian process on the residual, with a length scale for each feature and one for the score."""
    if problem.feature_ranks is None:
        return None
    opinion = step("add", problem.score, difference(problem.mean, problem.initial))
    points = step("concat", problem.feature_ranks, problem.pool.unit(opinion, length=0.5))
    owners = np.minimum(np.arange(points.width), problem.feature_ranks.width)
    line = KernelTerm(step("concat", problem.ones, problem.pool.unit(problem.score)))
    if (
        problem.has_axes
    ):  # they mix the features, so one length scale serves about as well, and is far quicker
        kernels = [KernelTerm(points, 0.3, 0.3), replace(line, amplitude=2 * RESIDUAL_AMPLITUDE)]
        return _finished(problem, sum_of_kernels(problem.regression, problem.mean, kernels))
    return _finished(problem, with_length_scales(problem.regression, problem.mean, points, owners, line))


def feature_process(problem: Problem, with_score: bool = True) -> Prediction | None:
    """A Gaussian process on the label itself, from X alone. For classes, the score joins in the head."""
    if problem.feature_ranks is None:
        return None
    data, points = problem.all_labels or problem.regression, problem.feature_ranks
    mean = step("constant", points, values=data.outcome.mean(axis=0))
    plane = KernelTerm(step("concat", problem.ones, points))
    data = data.with_outcome(data.outcome, problem.ones) if problem.logits else data
    fit = with_length_scales(data, mean, points, np.arange(points.width), plane)
    if problem.logits is None:
        return fit
    inputs = [(1.0, _as_logits(fit)), *([(1.0, problem.known(problem.logits))] if with_score else [])]
    return softmax_head(inputs, data.outcome, data)


def level_process(problem: Problem, all_labels: bool = False, with_score: bool = True) -> Prediction | None:
    """Classifies the label's level from the rows, then weighs that with what the score says of each level.

    A row that resembles both a 1 and a 7 is one or the other, where a regression would answer 4.
    """
    data = problem.all_labels if all_labels and problem.all_labels else problem.regression
    levels = data.outcome if problem.logits else assign_levels(data.outcome[:, 0])
    if not problem.level_kernels or levels.shape[1] < 2:
        return None
    shares, seen = data.weights @ levels / data.weights.sum(), problem.regression.rows[problem.initial]
    inner = step("clip", problem.initial, low=seen.min(), high=seen.max())
    logits = problem.logits or level_likelihood(problem.pool.unit(inner), problem.regression.rows, levels)
    mean, kernels = step("constant", problem.ones, values=shares), list(problem.level_kernels.values())
    # A value's score already counts through its likelihood, and any score misleads on its training rows.
    if problem.ranks_and_score and problem.logits and not all_labels:
        kernels.append(problem.ranks_and_score)
    votes = sum_of_kernels(data.with_outcome(levels, problem.ones), mean, kernels)

    inputs = [(1.0, _as_logits(votes))]
    inputs += [(1.0, problem.known(logits))] if with_score else []
    inputs += [(0.0, matched_references(data, problem.detectors, levels))] if problem.detectors else []
    if problem.logits:
        opinion = problem.known(difference(problem.mean, problem.initial))
        return softmax_head([*inputs, (0.5, _as_logits(opinion))] if with_score else inputs, levels, data)
    chances = softmax_head(inputs, levels, data, np.log(shares))
    means = (data.weights * data.outcome.T @ levels / (data.weights @ levels)).T
    # The levels end with the labels, so what lies beyond those rows' scores passes through.
    model = step("add", step("matmul", chances.model, weights=means), difference(problem.initial, inner))
    return Prediction(model, chances.out_of_fold @ means)


def _as_logits(fit: Prediction) -> Prediction:
    """A change of probability near ½ is a quarter of that of its logit."""
    return Prediction(step("affine", fit.model, scale=4.0), 4 * fit.out_of_fold)


def _finished(problem: Problem, fit: Prediction) -> Prediction:
    """A regression on one-hot classes becomes probabilities."""
    if problem.logits is None:
        return fit
    floor, before = 0.1 / fit.model.width, problem.known(problem.initial)
    logs = step("log", step("affine", step("clip", fit.model, low=0.0), shift=floor))
    change = Prediction(difference(fit.model, before.model), fit.out_of_fold - before.out_of_fold)
    inputs = [
        (0.2, problem.known(problem.logits)),
        (0.8, Prediction(logs, np.log(np.maximum(fit.out_of_fold, 0) + floor))),
        (0.25, _as_logits(change)),
    ]
    return softmax_head(inputs, problem.regression.outcome, problem.regression)
