"""From class scores on any scale to probabilities."""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from ..._inputs.checks import Array
from ..._steps import Step, step
from .batch import Batch, difference
from .calibration import Calibration

AS_GIVEN_ODDS = 20.0  # for scores that look like logits or probabilities being just that


def calibrate_classes(pool: Batch, labelled: Batch, scores: Step, classes: Array) -> Calibration:
    """Probabilities and logits are taken as they are. Other scores get a temperature from the labels.

    A single column belongs to the second of two classes.
    """
    values, rounding = pool[scores], 0.0051 * max(scores.width, 2)
    sum_to_one = scores.width == 1 or np.allclose(values.sum(axis=1), 1, atol=rounding)
    if sum_to_one and values.min() > -0.01 and values.max() < 1.01:
        return _from_probabilities(pool, scores)
    if scores.width > 1 and np.allclose(logsumexp(values, axis=1), 0, atol=rounding):
        return _from_probabilities(pool, step("softmax", scores))

    logits = step("matmul", scores, weights=[[0.0, 1.0]]) if scores.width == 1 else scores
    (gaps, lead), margins, readings = _gaps(pool, logits), np.diff(pool[logits]), []
    if 0.1 < lead < 50 and (logits.width > 2 or margins.min() < 0 < margins.max()):
        readings.append(_from_logits(gaps, True))
    low, high = np.quantile(values[:, 0], [0.05, 0.95])
    if scores.width == 1 and low > -0.3 and -2 * low < high < 1.3:  # as from a regression on 0/1 labels
        readings.append(_from_probabilities(pool, step("soft_clip", scores, low=0.0, high=1.0, margin=0.03)))
    fits = [_log_likelihood(np.log(labelled[each.initial]), classes) for each in readings]
    fitted, evidence = with_temperature(pool, labelled, logits, classes)
    evidence -= np.log(AS_GIVEN_ODDS) if np.ptp(classes) else np.inf
    return [*readings, fitted][int(np.argmax([*fits, evidence]))]


def _gaps(pool: Batch, logits: Step) -> tuple[Step, float]:
    """Each class's score less the best, and the best one's median lead, which masked logits do not move."""
    gaps = difference(logits, step("row_max", logits))
    leads = -np.sort(pool[gaps], axis=1)[:, -2]
    return gaps, float(np.median(leads[leads > 0])) if leads.any() else 1.0


def _log_likelihood(logits: Array, classes: Array) -> float:
    return float(log_softmax(logits, axis=1)[np.arange(len(classes)), classes].sum())


def _from_logits(gaps: Step, is_as_given: bool) -> Calibration:
    logits = step("clip", gaps, low=-40.0)  # a masked class would outweigh all other labels
    return Calibration(step("softmax", logits), logits, is_as_given)


def _from_probabilities(pool: Batch, scores: Step) -> Calibration:
    if scores.width == 1:
        scores = step("matmul", scores, weights=[[-1.0, 1.0]], bias=[1.0, 0.0])
    chances = step("normalize", step("clip", scores, low=1e-300, high=1.0), order=1, epsilon=0.0)
    # Votes and rounded numbers hold exact zeros, which only say that the chance is below their resolution.
    values = pool[chances]
    floor = max(min(values[values > 1e-299].min(), 1 / chances.width) / 4, 1e-16)
    return Calibration(chances, step("log", step("affine", chances, shift=floor)))


def with_temperature(pool: Batch, labelled: Batch, logits: Step, classes: Array) -> tuple[Calibration, float]:
    """The posterior mean temperature, and for two classes threshold, with the log evidence for them."""
    shifts = np.zeros(1)
    if logits.width == 2:
        logits = step("affine", logits, center=[0.0, float(np.median(np.diff(pool[logits])))])
        shifts = np.linspace(-8, 8, 33)
    gaps, lead = _gaps(pool, logits)
    gaps = step("affine", step("clip", gaps, low=-1e3 * lead), scale=1 / lead)
    grid = np.stack(np.meshgrid(np.linspace(-4, 3, 29), shifts)).reshape(2, -1)  # log factors and shifts
    prior = log_softmax(-((grid.T / [1.5, 2.0]) ** 2).sum(axis=1) / 2)
    values = labelled[gaps]
    if logits.width == 2:
        signed = (np.diff(values) * np.exp(grid[0]) + grid[1]) * (2 * classes[:, None] - 1)
        joint = prior - np.logaddexp(0, -signed).sum(axis=0)
    else:
        joint = prior + [_log_likelihood(np.exp(power) * values, classes) for power in grid[0]]
    power, shift = grid @ softmax(joint)
    fitted = step("affine", gaps, scale=np.exp(power), shift=shift * np.eye(logits.width)[-1])
    return _from_logits(fitted, False), float(logsumexp(joint))
