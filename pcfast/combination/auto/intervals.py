"""The size of a row's error, learnt from the out-of-fold errors, for conformal intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._inputs.checks import Array
from ..._steps import Step, step
from .batch import Batch
from .calibration import Bounds, error_scale
from .folds import Folds
from .process import MAX_TUNING, KernelTerm, Regression
from .regressors import sum_of_kernels
from .shared import Shared

_LEAST_SCALE = 0.3  # of the usual error at that prediction


@dataclass(frozen=True)
class ErrorScale:
    """`scale` reads the improved scores in place of the initial ones. Sorted `errors` are in its units."""

    scale: Step
    errors: Array
    bounds: Bounds


def fit_spread(
    shared: Shared, column: int, labelled: Batch, y: Array, predictions: Array, bounds: Bounds
) -> ErrorScale:
    """The error's size follows the prediction, times a Gaussian process on X. Rows come in random order."""
    own = shared.score_column(column)
    rows, errors = labelled.take(slice(None), {own: predictions}), np.abs(y - predictions[:, 0])
    scale = error_scale(rows, rows, own, errors / (errors.max() or 1))
    errors = errors / rows[scale][:, 0]
    if shared.features is None or not errors.any():
        return ErrorScale(scale, np.sort(errors), bounds)
    ones, first = step("constant", own, values=[1.0]), slice(MAX_TUNING)
    sizes = np.minimum(errors / errors.mean(), 5)[first, None]  # one huge error must not set the shape
    data = Regression(
        rows.take(first), sizes, ones, np.ones(len(sizes)), Folds.of(np.arange(len(sizes)), len(sizes), sizes)
    )
    kernels = [KernelTerm(shared.features.columns, gamma, 0.03) for gamma in (None, 0.5)]
    fit = sum_of_kernels(data, ones, kernels)
    factor = np.vstack([fit.out_of_fold, rows[fit.model][len(sizes) :]])[:, 0]
    scale = step("multiply", scale, step("clip", fit.model, low=_LEAST_SCALE))
    return ErrorScale(scale, np.sort(errors / np.maximum(factor, _LEAST_SCALE)), bounds)
