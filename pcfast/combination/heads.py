"""The last step of a prediction: from a target's initial scores and summed corrections to its new scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from .._validation import Array
from .stacking import probabilities

MIN_LABELS = 10  # fewer cannot judge a change
MAX_LEVELS = 24
N_BINS = 8
_LINE_ROWS = 5.0
_MARGIN = 1e-4
_LOWEST_LOGIT = -40.0  # below the best class; a masked class would outweigh all other labels


def fit_slope(scores: Array, values: Array) -> float:
    """The slope of values on scores: its posterior mean if it is positive, unless it clearly is not."""
    scores, values = scores - scores.mean(), values - values.mean()
    length = float(scores @ scores) + 1e-6
    slope = float(scores @ values) / length
    error = np.sqrt(((values - slope * scores) ** 2).sum() / max(len(values) - 2, 1) / length) + 1e-12
    if slope < -4 * error and len(values) >= MIN_LABELS:
        return slope
    if slope < 0:  # a few points can lie on a line by chance
        error = max(error, -slope / 4)
    ratio = slope / error
    return float(slope + error * np.exp(-(ratio**2) / 2 - log_ndtr(ratio)) / np.sqrt(2 * np.pi))


def assign_levels(values: Array) -> Array:
    """Each value's level: the distinct ratings if they are few and repeat, else bins of equal count."""
    distinct, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= min(MAX_LEVELS, max(N_BINS, len(values) // 2)):
        return level
    middle = (counts.cumsum() - counts / 2) / len(values)
    return np.unique((middle * N_BINS).astype(np.intp), return_inverse=True)[1][level]


def _above(values: Array, floor: float) -> Array:
    """`values`, with those that come within a small margin of `floor` bent to stay above it, in order."""
    shortfall = np.maximum(floor + _MARGIN - values, 0)
    return np.where(shortfall > 0, floor + _MARGIN**2 / (_MARGIN + shortfall), values)


@dataclass(frozen=True)
class Levels:
    """A Gaussian for the initial score at each level of the label."""

    values: Array
    log_prior: Array
    centres: Array
    variance: float
    low: float
    high: float

    @classmethod
    def fit(cls, scores: Array, values: Array, outcome: Array) -> tuple[Levels, Array]:
        """The levels, and the leave-one-out log-likelihoods of the first `len(scores)` labelled rows."""
        means = values @ outcome / outcome.sum(axis=0)
        share = outcome.mean(axis=0)
        ranks = share.cumsum() - share / 2
        outcome = outcome[: len(scores)]
        # Each centre is drawn towards a line through all of them, as rare levels say little.
        position = ranks - (outcome @ ranks).mean()
        line = scores.mean() + position * fit_slope(outcome @ position, scores)
        sums, counts = scores @ outcome + _LINE_ROWS * line, outcome.sum(axis=0) + _LINE_ROWS
        errors = scores[:, None] - (sums - outcome * scores[:, None]) / (counts - outcome)
        variance = float((errors**2 * outcome).sum() / len(scores)) + 1e-3
        levels = cls(means, np.log(share), sums / counts, variance, float(scores.min()), float(scores.max()))
        return levels, -0.5 * errors**2 / variance

    def log_likelihood(self, scores: Array) -> Array:
        return -0.5 * (scores[:, None] - self.centres) ** 2 / self.variance


@dataclass(frozen=True)
class ScoreHead:
    """One score column: a mix of the calibrated initial score, that plus a correction, and a mean of levels.

    It works on standardised labels. `sums` has one column for the correction, then one a level.
    The output stays within `bounds`.
    """

    column: int
    intercept: float
    slope: float
    offset: float
    scale: float
    levels: Levels | None = None
    outer_slope: float = 0.0
    own_weight: float = 0.0
    likelihood_weight: float = 1.0
    correction_weight: float = 0.0
    mix: tuple[float, ...] = (1.0, 0.0, 0.0)
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def n_sums(self) -> int:
        return 0 if self.levels is None else 1 + len(self.levels.values)

    @property
    def initial_share(self) -> float:
        """How much of the calibrated initial score the output holds."""
        return self.mix[0] + self.mix[1] * float(np.clip(1 + self.own_weight / self.slope, 0, 1))

    def __call__(self, standard: Array, sums: Array) -> Array:
        """New scores, from all columns of the standardised initial scores."""
        own, levels = standard[:, self.column], self.levels
        if levels is None:
            return self._on_label_scale(self.intercept + self.slope * own)
        # The labels say nothing about what lies beyond their rows' scores, so that part passes through.
        own = np.clip(own, levels.low, levels.high)
        initial, correction = self.intercept + self.slope * own, sums[:, 0] + self.own_weight * own
        logits = sums[:, 1:] + levels.log_prior + self.likelihood_weight * levels.log_likelihood(own)
        logits += self.correction_weight * correction[:, None] * levels.values
        value = self.mix @ np.array([initial, initial + correction, probabilities(logits) @ levels.values])
        value += self.outer_slope * (standard[:, self.column] - own)
        return self._on_label_scale(value)

    def _on_label_scale(self, value: Array) -> Array:
        floor, ceiling = self.bounds
        return -_above(-_above(self.offset + self.scale * value, floor), -ceiling)[:, None]


@dataclass(frozen=True)
class ClassHead:
    """Class probabilities: a mix of the initial ones and corrected ones. `sums` has one column a class.

    A single column of scores belongs to the second of two classes. Scores that are not probabilities become
    logits by `factor`, after `threshold` is taken from the last class's.
    """

    n_sums: int
    factor: float | None
    corrected_weight: float = 1.0
    mix: tuple[float, ...] = (1.0, 0.0)
    threshold: float = 0.0

    def gaps(self, scores: Array) -> Array:
        """Each class's score less the best one's."""
        if scores.shape[1] == 1:
            scores = np.hstack([np.zeros_like(scores), scores])
        scores = scores - self.threshold * (np.arange(self.n_sums) == self.n_sums - 1)
        return scores - scores.max(axis=1, keepdims=True)

    def logits(self, scores: Array) -> Array:
        if self.factor is None:
            return np.log(self.initial(scores) + 0.01 / self.n_sums)
        return self.factor * np.maximum(self.gaps(scores), _LOWEST_LOGIT / self.factor)

    def initial(self, scores: Array) -> Array:
        if self.factor is not None:
            return probabilities(self.logits(scores))
        chances = np.clip(np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores, 1e-300, 1)
        return chances / chances.sum(axis=1, keepdims=True)  # they may have been rounded

    def __call__(self, scores: Array, sums: Array) -> Array:
        corrected = probabilities(self.corrected_weight * self.logits(scores) + sums)
        return (self.mix[0] * self.initial(scores) + self.mix[1] * corrected)[:, -scores.shape[1] :]
