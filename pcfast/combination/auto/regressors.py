"""Two families of Gaussian process, each as its tuning and its prior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._inputs.checks import Array
from ..._steps import Step, step
from .batch import product, weighted_sum
from .process import KernelTerm, Prediction, Prior, Regression
from .tuning import MIXED_BANDWIDTHS, single_effect, tune_amplitudes, tune_length_scales

DIRECTION_VARIANCE = 0.08  # of a coefficient on a second opinion, beforehand


def sum_of_kernels(
    data: Regression,
    mean: Step,
    kernels: Sequence[KernelTerm],
    directions: Sequence[Step] = (),
    rivals: Step | None = None,
    own: Sequence[Step] = (),
) -> Prediction:
    """Tunes each kernel's amplitude, and a coefficient on each of the `directions`.

    One block of the columns of `rivals` may take over, in a regression beside those and the `own` steps.
    """
    linear, n_outputs = [*directions, *own], data.outcome.shape[1]
    residual = data.whiten(data.outcome - data.rows[mean])
    design = np.array([data.whiten(data.rows[each]) for each in linear]).reshape(-1, *residual.shape)
    n_blocks = 0 if rivals is None else rivals.width // n_outputs
    expected = np.log([*(kernel.amplitude for kernel in kernels), *(DIRECTION_VARIANCE for _ in directions)])

    def tune(rows: Array) -> Array:
        left, chosen, coefficients = residual[rows], np.zeros(n_blocks), np.zeros(len(linear))
        if rivals is not None:
            blocks = data.whiten(data.rows[rivals], rows).reshape(len(rows), n_blocks, -1).swapaxes(0, 1)
            chosen, coefficients = single_effect(blocks, design[:, rows], left)
            left = left - np.tensordot(chosen, blocks, 1) - np.tensordot(coefficients, design[:, rows], 1)
        grams = np.array([data.gram(kernel, rows) for kernel in kernels])
        logs, more = tune_amplitudes(grams, design[: len(directions), rows], left, expected)
        coefficients[: len(more)] += more
        return np.r_[logs, coefficients, chosen]

    def prior(settings: Array) -> Prior:
        logs, coefficients, chosen = np.split(settings, np.cumsum([len(kernels), len(linear)]))
        terms = [(1.0, mean), *zip(coefficients, linear, strict=True)]
        if rivals is not None:
            terms.append((1.0, product(rivals, np.kron(chosen[:, None], np.eye(n_outputs)))))
        tuned = [replace(kernel, amplitude=np.exp(log)) for kernel, log in zip(kernels, logs, strict=True)]
        return Prior(weighted_sum(terms), tuned)

    return data.cross_fit(tune, prior)


def with_length_scales(
    data: Regression, mean: Step, points: Step, owners: Array, other: KernelTerm
) -> Prediction:
    """Tunes a length scale for each of the `owners` of the columns of `points`, beside one `other` kernel."""
    residual = data.whiten(data.outcome - data.rows[mean])

    def tune(rows: Array) -> Array:
        root = np.sqrt(data.weights[rows])
        return tune_length_scales(
            data.rows[points][rows], owners, data.gram(other, rows), root, residual[rows]
        )

    def prior(logs: Array) -> Prior:
        scaled = step("affine", points, scale=np.exp(logs[2:] / 2)[owners])
        kernels = [KernelTerm(scaled, gamma, share * np.exp(logs[0])) for share, gamma in MIXED_BANDWIDTHS]
        return Prior(mean, [*kernels, replace(other, amplitude=np.exp(logs[1]))])

    return data.cross_fit(tune, prior)
