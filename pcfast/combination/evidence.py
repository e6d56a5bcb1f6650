"""What held-out predictions gain over the initial scores, how surely, and how far to trust them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .._validation import Array
from .smoothing import folds_of

# With few labels the standard error is itself unreliable, so both guards tighten as the labels get fewer.
_TOLL_ROWS = 15  # a change must clear _TOLL_ROWS / labels standard errors
_TRUSTED_ROWS = 80  # below this, only a part of any change is made, as even a large gain may be luck
_RARE_WORTH = 4  # a mean of k rare rows against many has the error of 4k rows in two equal halves
_FAIR_GAP = 0.8  # of the gap in rank between random rows
_LEAST_INDEPENDENT = 5
N_RESAMPLES = 64
_MAX_PAIRS = 100_000


class Judge(Protocol):
    """Scores predictions row by row. The mean over the rows is the metric."""

    def __call__(self, predictions: Array, /) -> Array: ...

    @property
    def rows_per_term(self) -> int: ...

    @property
    def resolution(self) -> float:
        """The least that the metric can change."""


@dataclass(frozen=True)
class PairJudge:
    """Kendall's τ on ordered pairs, with half of each pair's share given to each of its rows."""

    higher: Array
    lower: Array
    rows_per_term: int = 2

    @classmethod
    def from_values(cls, values: Array) -> PairJudge:
        """All untied pairs, or for many rows, which come in random order, each row with its next few."""
        n_rows = len(values)
        if n_rows**2 <= 2 * _MAX_PAIRS:
            higher, lower = np.nonzero(values[:, None] > values)
            return cls(higher, lower)
        first = np.tile(np.arange(n_rows), _MAX_PAIRS // n_rows)
        second = (first + 1 + np.arange(len(first)) // n_rows) % n_rows
        above, below = values[first] > values[second], values[first] < values[second]
        return cls(np.r_[first[above], second[below]], np.r_[second[above], first[below]])

    @property
    def resolution(self) -> float:
        return 1 / max(len(self.higher), 1)

    def __call__(self, predictions: Array) -> Array:
        n_rows, agrees = len(predictions), np.sign(predictions[self.higher] - predictions[self.lower])
        shares = np.bincount(self.higher, agrees, n_rows) + np.bincount(self.lower, agrees, n_rows)
        return shares * (n_rows / (2 * max(len(agrees), 1)))


@dataclass(frozen=True)
class ClassJudge:
    """Accuracy."""

    classes: Array
    rows_per_term: int = 1

    @property
    def resolution(self) -> float:
        return 1 / len(self.classes)

    def __call__(self, predictions: Array) -> Array:
        return (predictions.argmax(axis=1) == self.classes).astype(np.float64)


def standard_error(gains: Array, rows_per_term: int) -> Array:
    """The standard error of the mean of row-wise gains, along the last axis."""
    return rows_per_term * gains.std(axis=-1, ddof=1) / np.sqrt(gains.shape[-1])


def worth_of(values: Array) -> int:
    """How many labels these count as. If most are equal, the order rests on the few others."""
    n_others = len(values) - int(np.unique(values, return_counts=True)[1].max())
    return min(len(values), _RARE_WORTH * n_others)


def reach_of(pairs: Array, scores: Array, pool_scores: Array) -> float:
    """How much of a change some pairs can judge.

    Neighbours in the ranking say nothing of a large one, and nor do comparisons that all share a row or two.
    """
    n_independent = (1 / np.bincount(pairs.ravel())[pairs].max(axis=1)).sum()
    ours, usual = (
        float(np.abs(np.diff(np.searchsorted(np.sort(pool_scores), each))).mean())
        for each in (scores[pairs], pool_scores)
    )
    by_gap = min(1.0, ours / (_FAIR_GAP * usual)) if usual else 1.0
    return by_gap * min(1.0, n_independent / _LEAST_INDEPENDENT) ** 2


def weigh_candidates(
    gains: Array, rows_per_term: int, rng: np.random.Generator, worth: int | None = None
) -> Array:
    """A weight for each candidate, given its gain on each row over candidate 0, which changes nothing.

    The weight is the chance, under a Bayesian bootstrap of the rows, that the candidate is best after paying
    a toll for its uncertainty. Row 0 of the result uses all rows; row 1 + k leaves out fold k.
    `worth` is how many labels the rows count as, by default one each.
    """
    n_candidates, n_rows = gains.shape
    worth = n_rows if worth is None else max(worth, 1)
    resamples = rng.exponential(size=(n_rows, N_RESAMPLES))
    toll = _TOLL_ROWS / worth * standard_error(gains, rows_per_term)[:, None]
    sums, masses = gains @ resamples, resamples.sum(axis=0)
    weights = []
    for fold in [slice(0), *folds_of(n_rows)]:
        means = (sums - gains[:, fold] @ resamples[fold]) / (masses - resamples[fold].sum(axis=0))
        weights.append(np.bincount((means - toll).argmax(axis=0), minlength=n_candidates) / N_RESAMPLES)
    # Skewed scores are packed so closely that a small part of a change reorders them, hence the square.
    trust = min(1, n_rows / _TRUSTED_ROWS) * min(1, worth / min(n_rows, _TRUSTED_ROWS)) ** 2
    return trust * np.array(weights) + (1 - trust) * np.eye(n_candidates)[0]


def blend(predictions: Array, weights: Array) -> Array:
    """Held-out predictions (heads × rows × ...) mixed, each fold by the weights that did not see it."""
    mixed = np.empty_like(predictions[0])
    for fold, fold_weights in zip(folds_of(len(mixed)), weights[1:], strict=True):
        mixed[fold] = np.tensordot(fold_weights, predictions[:, fold], 1)
    return mixed
