"""Ratings, values, classes and ordered pairs in one form: a number for each labelled row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from .._validation import Array
from .encoding import Scaler

_SURELY_REVERSED = 4.0  # standard errors
_LEAST_SLOPE = 0.25


@dataclass(frozen=True)
class Labels:
    """The labels of one target.

    `rows` are row positions, `values` their labels. `trained` marks those that trained the target, and
    `trained_any` those that trained any column of the scores. For ordered pairs, `pairs` holds them as row
    positions and `values` are estimated ranks.
    """

    rows: Array
    values: Array
    trained: Array
    trained_any: Array
    pairs: Array | None = None

    @property
    def vary(self) -> bool:
        return len(self.values) > 0 and bool(self.values.min() < self.values.max())

    def take(self, kept: Array) -> Labels:
        """Some of the labelled rows, with the pairs among them."""
        pairs = None if self.pairs is None else self.pairs[np.isin(self.pairs, self.rows[kept]).all(axis=1)]
        return Labels(self.rows[kept], self.values[kept], self.trained[kept], self.trained_any[kept], pairs)

    def fresh(self) -> Labels:
        """The labels that did not train the target."""
        return self.take(~self.trained) if self.trained.any() else self

    def arranged(self, rank: Array, limit: int) -> Labels:
        """Up to `limit` rows, fresh ones first and then by `rank`, which is a random order of all rows."""
        key = rank[self.rows]
        if self.pairs is not None and len(key) > limit:  # a row is only worth keeping with its partner
            np.minimum.at(key, np.searchsorted(self.rows, self.pairs), rank[self.pairs[:, ::-1]])
        return self.take(np.lexsort((key, self.trained))[:limit])

    def renumbered(self, place: Array) -> Labels:
        return replace(self, rows=place[self.rows], pairs=None if self.pairs is None else place[self.pairs])

    @classmethod
    def from_values(cls, y: Array, trained: Array, trained_any: Array) -> Labels:
        rows = np.flatnonzero(~np.isnan(y))
        return cls(rows, y[rows], trained[rows], trained_any[rows])

    @classmethod
    def from_pairs(cls, pairs: Array, scores: Array, trained: Array, trained_any: Array) -> Labels:
        """Estimates each row's wins minus losses against a random other row.

        That is what its score predicts, plus its mean surprise in the pairs that it is in. With all pairs
        given this is its rank; with a single pair it is still unbiased.
        """
        is_fresh = ~trained[pairs].any(axis=1)
        pairs = pairs[is_fresh] if is_fresh.any() else pairs
        rows, local = np.unique(pairs, return_inverse=True)
        higher, lower = local.reshape(pairs.shape).T
        column = scores[rows, None].astype(np.float64)
        standard = Scaler.fit(column)(column)[:, 0]
        lead = standard[higher] - standard[lower]
        # The logistic slope, under a weak prior that keeps it finite when no pair is out of order.
        limit = float(np.abs(lead).sum()) * 2 + 1
        slope = brentq(lambda a: lead @ (1 - np.tanh(a * lead)) - (a - 0.5), -limit, limit)
        if lead.sum() > -_SURELY_REVERSED * np.linalg.norm(lead):  # pairs of similar rows hardly show a slope
            slope = max(slope, _LEAST_SLOPE)
        surprise = 1 - np.tanh(slope * lead)
        others = np.quantile(standard, (np.arange(32) + 0.5) / 32)
        expected = np.tanh(slope * (standard[:, None] - others)).mean(axis=1)
        net = np.bincount(higher, surprise, len(rows)) - np.bincount(lower, surprise, len(rows))
        values = expected + net / np.bincount(local.ravel())
        return cls(rows, values, trained[rows] | ~is_fresh.any(), trained_any[rows], pairs)
