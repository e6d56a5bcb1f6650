"""The most probable settings of a Gaussian process, given its marginal likelihood and a prior.

The noise level is integrated out, so amplitudes are relative to it and nothing depends on units.
"""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ..._inputs.checks import Array
from ...kernels.matrices import kernel_matrix
from .process import inverse

# Log amplitudes are Gaussian. Half of their variance is shared: where one kernel finds much, others will.
AMPLITUDE_SPREAD = 1.2
_LARGEST_LOG = 12.0  # keeps the covariance invertible when the labels have no noise
# Gaussians of these (amplitude, gamma) add up to a kernel with a sharp peak and long tails, as Matérn's has.
MIXED_BANDWIDTHS = ((0.55, 0.125), (0.35, 0.75), (0.1, 4.5))


def _independent_share(residual: Array) -> float:
    """Residuals of probabilities sum to 0, so one of their columns repeats the others."""
    return max(residual.shape[1] - 1, 1) / residual.shape[1]


def tune_amplitudes(grams: Array, directions: Array, residual: Array, prior: Array) -> tuple[Array, Array]:
    """The log amplitude of each of the `grams`, and the coefficient of each of the `directions`.

    Every column of `residual` has its own draw from the kernels, but they share the coefficients. `prior` has
    the expected log amplitudes of the kernels, then those of the coefficients. This is Fisher scoring with
    the average information (Gilmour, Thompson & Cullis, 1995).
    """
    (n_rows, n_outputs), n_kernels, size = residual.shape, len(grams), np.sqrt(np.mean(residual**2))
    if not size:
        return prior[:n_kernels], np.zeros(len(directions))
    residual, directions, share = residual / size, directions / size, _independent_share(residual) / 2
    flat, flat_grams = directions.reshape(-1, residual.size), grams.reshape(n_kernels, -1)
    penalty = np.linalg.inv(AMPLITUDE_SPREAD**2 * (np.eye(len(prior)) + 1))
    logs = prior
    for _ in range(4):
        amplitudes, variances = np.split(np.exp(logs), [n_kernels])
        covariance = (amplitudes @ flat_grams).reshape(n_rows, n_rows)
        covariance.flat[:: n_rows + 1] += 1
        precision = inverse(covariance)[0]
        solved = (precision @ directions).reshape(flat.shape)
        uncertainty = np.linalg.inv(flat @ solved.T + np.diag(1 / variances))
        coefficients = uncertainty @ (solved @ residual.ravel())
        pull = precision @ residual - (coefficients @ solved).reshape(residual.shape)
        noise = float(np.mean(pull * residual))

        by_kernel = (grams.reshape(-1, n_rows) @ pull).reshape(n_kernels, -1)
        parts = np.vstack([amplitudes[:, None] * by_kernel, coefficients[:, None] * flat])
        found = parts @ pull.ravel() / noise
        expected = np.r_[
            n_outputs * amplitudes * (flat_grams @ precision.ravel()), 1 - uncertainty.diagonal() / variances
        ]
        overlap = parts @ solved.T
        information = parts @ (precision @ parts.reshape(-1, *residual.shape)).reshape(parts.shape).T
        information = (information - overlap @ uncertainty @ overlap.T) / noise
        information += np.diag(np.maximum(expected - found, 0)) - np.outer(found, found) / residual.size
        move = np.linalg.solve(
            share * information + penalty, share * (found - expected) - penalty @ (logs - prior)
        )
        logs = np.minimum(logs + np.clip(move, -2, 2), _LARGEST_LOG)
    return logs[:n_kernels], coefficients


def tune_length_scales(points: Array, owners: Array, others: Array, root: Array, residual: Array) -> Array:
    """Automatic relevance determination: log factors on squared distances, for each of the columns' `owners`.

    They follow the log amplitudes of that kernel and of the matrix `others`. `root` is the root of the
    weights.
    """
    (n_rows, n_outputs), n_owners = residual.shape, owners.max() + 1
    residual = residual / (np.abs(residual).max() or 1)
    share, weights = _independent_share(residual) / np.sqrt(n_outputs) / 2, np.outer(root, root)
    spread = 1.5  # wide enough for one feature to matter many times as much as the others

    def settings(standard: Array) -> Array:
        """From draws of the prior, which is a standard Gaussian. The third moves all length scales."""
        return np.r_[[-1.0, -3.0] + spread * standard[:2], standard[2] + spread * standard[3:]]

    def energy(standard: Array) -> tuple[float, Array]:
        logs = settings(standard)
        scaled = points * np.exp(logs[2:] / 2)[owners]
        kernel, slope = np.zeros((2, n_rows, n_rows), np.float32)
        single = scaled.astype(np.float32)
        for amplitude, gamma in MIXED_BANDWIDTHS:
            part = kernel_matrix(single, None, gamma, 1)
            kernel += amplitude * part
            slope += amplitude * gamma * part
        factor = np.exp(logs[0]) * weights
        own, fixed = factor * kernel, np.exp(logs[1]) * others
        covariance = own + fixed
        covariance.flat[:: n_rows + 1] += 1
        precision, log_determinant = inverse(covariance)
        pull = precision @ residual
        misfit = float(np.vdot(pull, residual)) + 1e-300
        by_entry = n_outputs * precision - pull @ pull.T * (residual.size / misfit)
        by_distance = by_entry * factor * slope
        by_column = 2 * (((by_distance @ scaled) * scaled).sum(axis=0) - by_distance.sum(axis=1) @ scaled**2)
        by_owner = np.bincount(owners, by_column)
        by_log = np.r_[np.vdot(by_entry, own), np.vdot(by_entry, fixed), by_owner]
        gradient = np.insert(spread * by_log, 2, by_owner.sum())
        value = n_outputs * log_determinant + residual.size * np.log(misfit)
        return share * value + standard @ standard / 2, share * gradient + standard

    start = np.zeros(3 + n_owners)
    options = {"maxfun": 20, "maxiter": 20, "gtol": 0.1, "ftol": 0}
    return settings(minimize(energy, start, jac=True, bounds=[(-4, 4)] * len(start), options=options).x)


def single_effect(candidates: Array, known: Array, residual: Array) -> tuple[Array, Array]:
    """Coefficients on `candidates` and `known`, averaged over the regressions that add one candidate.

    Each counts by its probability under Zellner's g-prior, and adding none has prior odds of 4. This finds
    one excellent reference among hundreds, from few labels.
    """
    n_rows, goal = len(residual), residual.ravel()
    candidates, known = (each.reshape(len(each), -1).T for each in (candidates, known))
    normal = known.T @ known
    normal += 1e-12 * (normal.trace() + 1) * np.eye(len(normal))  # constant scores leave only rounding
    on_known = np.linalg.solve(normal, known.T @ np.column_stack([goal, candidates]))
    goal, novel = goal - known @ on_known[:, 0], candidates - known @ on_known[:, 1:]
    lengths = (novel**2).sum(axis=0) + 1e-6 * (candidates**2).sum(axis=0) + 1e-300
    slopes = goal @ novel / lengths
    shrink = n_rows / (n_rows + 1)
    unexplained = 1 - shrink * slopes**2 * lengths / (goal @ goal + 1e-300)
    evidence = -(np.log1p(n_rows) + max(n_rows - known.shape[1], 0) * np.log(unexplained)) / 2
    chances = softmax(np.r_[np.log(4 * len(slopes)), evidence])[1:]
    return chances * slopes, chances.sum() * on_known[:, 0] - on_known[:, 1:] @ (chances * slopes)
