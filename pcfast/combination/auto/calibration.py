"""From a column of scores on any scale to predictions of its labels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri, softmax

from ..._inputs.checks import Array
from ..._steps import Step, step
from ..labels import Labels
from ..scaling import Scaler
from .batch import Batch, difference, weighted_sum
from .views import WIDE_MARGIN

MIN_LABELS = 10  # fewer cannot judge a change
Bounds = tuple[float, float]
NO_BOUNDS = -np.inf, np.inf


@dataclass(frozen=True)
class Calibration:
    """`initial` is what the models start from: class probabilities with their `logits`, or values.

    Values are in standard units: (label - `center`) / `unit`. `given` is set if they are the scores as they
    came.
    """

    initial: Step
    logits: Step | None = None
    is_as_given: bool = True
    center: float = 0.0
    unit: float = 1.0
    given: Step | None = None
    given_unit: float = 1.0

    def outcome(self, labels: Array) -> Array:
        """The labels as `initial` predicts them: one-hot, or a column in standard units."""
        if self.logits is None:
            return ((labels - self.center) / self.unit)[:, None]
        return np.eye(self.initial.width)[labels.astype(np.intp)]

    def restored(self, node: Step) -> Step:
        """A prediction in the units that the user expects."""
        if self.logits is not None:
            return node
        if self.given is None:
            return step("affine", node, scale=self.unit, shift=self.center)
        return weighted_sum([(1.0, self.given), (self.given_unit, difference(node, self.initial))])


def fit_slope(scores: Array, values: Array, weights: Array | float = 1.0) -> float:
    """The slope of values on scores: its posterior mean if it is positive, unless it clearly is not.

    `weights` have a mean of 1.
    """
    scores, values = (np.sqrt(weights) * (each - np.mean(weights * each)) for each in (scores, values))
    length = float(scores @ scores)
    slope = float(scores @ values) / (length + 1e-6)
    error = np.sqrt(((values - slope * scores) ** 2).sum() / max(len(values) - 2, 1) / (length + 1)) + 1e-12
    if slope < -4 * error and len(values) >= MIN_LABELS:
        return slope
    if slope < 0:  # a few points can lie on a line by chance
        error = max(error, -slope / 4)
    ratio = slope / error
    return float(slope + error * np.exp(-(ratio**2) / 2 - log_ndtr(ratio)) / np.sqrt(2 * np.pi))


def calibrate_values(pool: Batch, labelled: Batch, given: Step, labels: Labels, doubt: float) -> Calibration:
    """The `given` scores if they are on the labels' scale, and else a line through them.

    With `doubt`, from 0 to 1, the labels may have been picked from one end, and can then lie as far from the
    scores as those lie from each other.
    """
    scaler = Scaler.fit(labels.values[:, None], WIDE_MARGIN)
    center, unit = float(scaler.mean[0]), float(1 / scaler.factor[0])
    by_score = Scaler.fit(labelled[given], WIDE_MARGIN)
    factor = float(by_score.factor[0] or 1 / (np.ptp(pool[given]) or 1))
    standard = step("affine", given, center=by_score.mean, scale=factor)
    scores, values = labelled[standard][:, 0], (labels.values - center) / unit
    weights = labels.marks.weights / labels.marks.weights.mean()
    slope = fit_slope(scores, values, weights)
    intercept = float(np.mean(weights * (values - slope * scores)))
    line = step("affine", standard, scale=slope, shift=intercept)
    if labels.pairs is not None:  # pairs have no scale, so the scores keep theirs
        turned = (
            given
            if slope > 0
            else step("affine", given, center=by_score.mean, scale=-1.0, shift=by_score.mean)
        )
        return Calibration(line, None, True, center, unit, turned, 1 / (abs(slope) * factor))

    as_given = step("affine", given, center=center, scale=1 / unit)
    centred = scores - scores.mean()
    leverage = np.minimum(1 / len(values) + centred**2 / (centred @ centred + 1e-12), 0.99)
    refitted = np.mean(weights * ((values - intercept - slope * scores) / (1 - leverage)) ** 2)
    kept = np.mean(weights * np.clip(values - labelled[as_given][:, 0], -1e6, 1e6) ** 2)
    spread = min(np.clip(pool[as_given], -1e6, 1e6).var(), 100)
    allowed = max(3 * refitted, 0.25) + 10 * doubt**2 * (1 + spread)
    is_wide_enough = np.sqrt(spread) > abs(slope) / 10  # weak scores in small units also err little more
    if kept < allowed and is_wide_enough and (slope > 0 or doubt > 0.5) and np.ptp(pool[given]):
        return Calibration(as_given, None, True, center, unit, given, unit)
    return Calibration(line, None, False, center, unit)


def label_bounds(pool: Batch, labelled: Batch, calibration: Calibration, values: Array) -> Bounds:
    """A lower bound of 0 if no label is below it, and then likewise an upper bound of 1.

    Scores on the labels' scale may pass one rightly, unless the labels of such rows show that they do not.
    """

    def holds(bound: float, side: int) -> bool:
        if (side * (values - bound) < 0).any() or calibration.given is None:
            return bool((side * (values - bound) >= 0).all())
        pool_passes, labelled_passes = (
            (side * (each[calibration.given] - bound) < 0).any() for each in (pool, labelled)
        )
        return bool(labelled_passes or not pool_passes or (values == bound).any())

    return (0.0, 1.0 if holds(1.0, -1) else np.inf) if holds(0.0, 1) else NO_BOUNDS


def bounded(node: Step, bounds: Bounds, calibration: Calibration, values: Array) -> Step:
    """`node`, in standard units, bent in order to stay within the bounds."""
    if bounds == NO_BOUNDS:
        return node
    gap = min(values.min() - bounds[0], bounds[1] - values.max()) / calibration.unit
    low, high = ((each - calibration.center) / calibration.unit for each in bounds)
    return step("soft_clip", node, low=low, high=high, margin=float(np.clip(gap / 2, 1e-4, 0.1)))


def error_scale(pool: Batch, labelled: Batch, level: Step, errors: Array) -> Step:
    """The size of a row's error relative to the usual one, as a smooth function of the rank of its `level`.

    Errors grow with a price, and shrink as a rate nears 0 or 1. The logarithm is a parabola in the level's
    normal score, whose two coefficients are posterior means under Laplace errors.
    """
    normal = pool.ranks(level, ndtri((np.arange(33) + 0.5) / 33))
    terms = step("concat", normal, step("affine", step("square", normal), center=1.0))
    grid = np.stack(np.meshgrid(np.linspace(-1.5, 1.5, 25), np.linspace(-0.4, 0.2, 7))).reshape(2, -1)
    logs = labelled[terms] @ grid
    misfit = len(errors) * np.log(errors @ np.exp(-logs) + 1e-300) + logs.sum(axis=0)
    coefficients = grid @ softmax(-misfit - ((grid.T / [0.3, 0.08]) ** 2).sum(axis=1) / 2)
    return step("exp", step("matmul", terms, weights=coefficients[:, None]))
