"""How well scores order rows."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import kendalltau

from ._inputs.checks import Array, as_vector
from ._inputs.matching import labels_of, match_labels

_ENOUGH_PAIRS = 50_000
_MIN_PARTNERS = 8


def kendall_score(y_true: ArrayLike, scores: ArrayLike) -> float:
    """Kendall's τ over the pairs that the truth does not tie: (concordant − discordant) / those pairs.

    A pair that only the scores tie counts as neither. Time is O(n log n); pairs are never stored.

    Parameters
    ----------
    y_true : true ratings, one a row, with at least two different values.
    scores : predicted scores, one a row. Two pandas objects are matched by their index.

    Returns
    -------
    A number in [−1, 1]: 1 for the right order, 0 for chance or constant scores.
    """
    scores = match_labels("scores", scores, "index", labels_of(y_true, "index"), "y_true")
    truth = as_vector("y_true", y_true)
    predicted = as_vector("scores", scores, length=len(truth))
    truth_pairs, score_pairs = untied_pairs(truth), untied_pairs(predicted)
    if truth_pairs == 0:
        raise ValueError("y_true ties all its rows, so there is no order to compare with.")
    if score_pairs == 0:
        return 0.0
    # τ-b has the same whole numerator, over the geometric mean of the two counts.
    surplus = round(kendalltau(truth, predicted).statistic * math.sqrt(truth_pairs * score_pairs))
    return max(-1.0, min(1.0, surplus / truth_pairs))


def untied_pairs(values: Array) -> int:
    """How many unordered pairs of entries differ."""
    counts = np.unique(values, return_counts=True)[1].astype(np.int64)
    return (len(values) ** 2 - int(counts @ counts)) // 2


def rated_pairs(ratings: Array) -> Array:
    """Positions (higher, lower) that the ratings order: all, or a repeatable sample of linear size."""
    rows = np.flatnonzero(~np.isnan(ratings))
    if len(rows) * (len(rows) - 1) // 2 <= _ENOUGH_PAIRS:
        first, second = rows[np.stack(np.triu_indices(len(rows), 1))]
    else:
        # Partners are drawn among the other ratings, so that a rare rating still gets its pairs.
        rows = rows[np.argsort(ratings[rows], kind="stable")]
        start, stop = (np.searchsorted(ratings[rows], ratings[rows], side) for side in ("left", "right"))
        n_others = len(rows) - (stop - start)
        if not n_others.any():
            return np.empty((0, 2), dtype=np.intp)
        rng, size = np.random.default_rng(0), max(_ENOUGH_PAIRS, _MIN_PARTNERS * len(rows))
        own = rng.choice(len(rows), size, p=n_others / n_others.sum())
        other = rng.integers(n_others[own])
        first, second = rows[own], rows[np.where(other < start[own], other, other + (stop - start)[own])]
    pairs = np.column_stack([first, second])
    return np.concatenate(
        [pairs[ratings[first] > ratings[second]], pairs[ratings[first] < ratings[second], ::-1]]
    )
