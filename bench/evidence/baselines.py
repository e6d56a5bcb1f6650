"""Adaptations of the supplement's two other baselines, written from its short descriptions."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from sklearn.preprocessing import scale

from pcfast._inputs.checks import Array
from pcfast.combination import joint
from pcfast.combination.joint_tuning import Judge, shares
from pcfast.combination.relevance import fit_relevance

TEST_LOCATIONS = np.linspace(-2, 2, 5)
DEPENDENCE_WEIGHTS = (0.01, 0.03, 0.1, 0.3)


def parametric(X: Array, weights: Array, reference_weights: Array, y: Array) -> Array:
    """Param: the joint steps on the weight vectors of linear rankers, with one row a feature."""
    relevance, candidates = shares(fit_relevance(weights, reference_weights)), [weights]
    for trace in joint.TRACES:
        space = joint.JointSpace(reference_weights, trace * relevance)
        updates = space.updates(weights, list(joint.STRENGTHS), list(joint.NOISES), list(joint.STEPS))
        candidates.append(space.evaluate(weights, updates, slice(None)))
    return _best_column(X @ np.column_stack(candidates), y)


def multi_task(scores: Array, references: Array, y: Array) -> Array:
    """MTL (Mejjati et al., 2018) with fixed references: stay near the scores, but depend more on them.

    It minimises ½ mean (f − scores)² − λ log Σ_r FSIC(f, g_r), where FSIC is the squared covariance of
    Gaussian bumps at a few test locations.
    """
    start, n = scale(scores), len(scores)
    reference_bumps = scale(_bumps(scale(references)).reshape(n, -1), with_std=False)

    def objective(f: Array, weight: float) -> tuple[float, Array]:
        bumps = _bumps(f)
        covariance = bumps.T @ reference_bumps
        dependence = np.vdot(covariance, covariance)
        slope = (-4 * (f[:, None] - TEST_LOCATIONS) * bumps * (reference_bumps @ covariance.T)).sum(axis=1)
        value = (f - start) @ (f - start) / 2 - n * weight * np.log(dependence)
        return value, f - start - n * weight * slope / dependence

    found = [
        minimize(objective, start, args=(weight,), jac=True, method="L-BFGS-B", options={"maxiter": 8}).x
        for weight in DEPENDENCE_WEIGHTS
    ]
    return _best_column(np.column_stack([start, *found]), y)


def _bumps(values: Array) -> Array:
    return np.exp(-((values[..., None] - TEST_LOCATIONS) ** 2))


def _best_column(candidates: Array, y: Array) -> Array:
    judge = Judge.from_labels(None, len(y), y, None)
    return candidates[:, judge.choose(candidates[judge.rows])[0]]
