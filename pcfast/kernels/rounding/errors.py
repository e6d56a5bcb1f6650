"""Which rows may be rounded, and the sizes from which every statistic's error is estimated."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ... import _native
from ..._inputs.checks import Array
from ..inputs import Kernel

_LEAST_FEATURES, _LEAST_ROWS = 96, 192
_LEAST_WORK = (
    3e7  # multiply-adds, below which forecasts and checks take what integers save; with gradients, twice
)
DEVIATIONS = 5
# float32's budgets, less what the exponential and the sums take.
STATISTIC, NORMALIZED, GRADIENT = 7e-7, 7e-5, 9e-5
NORM, BLOCK = 46300, 192  # of a run of integers, and the rows in a run of columns: see csrc/integers.h
_PROBED_ROWS = 32
LN2 = math.log(2)


def mean_square(kernel: Kernel) -> float:
    return 2 * max(kernel.gammas) / LN2 * kernel.spread.mean_square


def integer_frame(kernel: Kernel, pulled: bool = False) -> _native.Frame | None:
    """The frame for rounded rows, if they are faster and float32 holds their squares to enough digits."""
    spread = kernel.spread
    if spread.n_features < _LEAST_FEATURES or kernel.itemsize != 4 or not _native.has_integers():
        return None
    square, sizes = mean_square(kernel), [len(rows) for rows in kernel.samples]
    if (
        min(sizes) < _LEAST_ROWS
        or max(sizes) ** 2 * spread.n_features < _LEAST_WORK * (1 + pulled)
        or not 1e-6 < square < 50
    ):
        return None
    frame = kernel.frame(goal="integers")
    return (
        frame if frame.dtype == np.float32 and square * spread.max_square < 300 * spread.mean_square else None
    )


def reach(kernel: Kernel) -> float:
    """The most that a function of unit RKHS norm deviates, when its argument is rounded in steps of 1."""
    return math.sqrt(LN2 * sum(kernel.gammas) / max(kernel.gammas) / 12)


def noise(sample: _native.Sample, weights: Array | None) -> float:
    """The step of the rows' weighted mean, whose roundings average out."""
    steps = sample.steps if weights is None else sample.steps * weights
    return math.sqrt(np.square(steps).sum()) / len(steps)


def product_variance(column_step: float, column_norm: float) -> float:
    """The variance of a product of two runs, both dithered, for each unit of the kernel's squared step."""
    return ((NORM * column_step) ** 2 + column_norm**2) / 6


def radii_and_shares(own: _native.Sample, other: _native.Sample) -> tuple[Array, Array]:
    """Each row's usual distance to the others, and the share by which rounding changes its kernel values."""
    radii = np.sqrt(own.squares + max(own.squares.mean(), other.squares.mean()))
    steps = np.maximum(own.steps, min(own.steps.mean(), other.steps.mean()))
    return radii, LN2 / math.sqrt(12) * radii * steps


def flatness_for_gradient(kernel: Kernel) -> float | None:
    """`_flatness`, or None if the kernel is too narrow for a gradient from rounded rows of that flatness."""
    square = mean_square(kernel)
    flatness = _flatness(kernel.samples) if square < 6 else 1.0
    return flatness if square * flatness <= 2.2 else None


def _flatness(samples: Sequence[Array]) -> float:
    """About the share of the rows' radius that lies along their main direction, from a few of them."""
    rows = np.vstack(
        [rows[np.arange(_PROBED_ROWS // 2) * len(rows) // (_PROBED_ROWS // 2)] for rows in samples]
    )
    rows -= rows.mean(0)
    rows /= np.abs(rows).max() or 1
    gram = _native.matmul(rows, rows.T, 1)
    squares = gram.diagonal().astype(np.float64)
    pairs = squares.sum() ** 2 - np.square(squares).sum()
    return ((np.square(gram).sum() - np.square(squares).sum()) / pairs) ** 0.25 if pairs > 0 else 1.0
