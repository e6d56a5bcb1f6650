"""Paired t-tests over splits, one for each attribute."""

from __future__ import annotations

import numpy as np
from scipy import stats

from pcfast._inputs.checks import Array

LEVEL = 0.05
TOLERATED_LOSS = 0.1


def standard_error(values: Array) -> Array:
    """Of the mean over the first axis."""
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))


def holm(p_values: Array) -> Array:
    """Holm's step-down adjustment."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def verdicts(gains: Array, *, corrected: bool = False) -> Array:
    """For each attribute (column): +1 if significantly better, −1 if worse, else 0. Two-sided."""
    t = _t_statistics(gains)
    p_values = 2 * stats.t.sf(np.abs(t), len(gains) - 1)
    return np.sign(t) * ((holm(p_values) if corrected else p_values) < LEVEL)


def harmed(gains: Array) -> int:
    """How many attributes lose significantly more than `TOLERATED_LOSS`. One-sided, Holm-corrected."""
    return int((holm(stats.t.cdf(_t_statistics(gains + TOLERATED_LOSS), len(gains) - 1)) < LEVEL).sum())


def _t_statistics(values: Array) -> Array:
    return values.mean(axis=0) / np.maximum(standard_error(values), 1e-12)  # "change nothing" has no spread
