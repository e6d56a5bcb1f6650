"""Ratings, values, classes and ordered pairs in one form: a number for each labelled row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from .._inputs.checks import Array
from .scaling import Scaler

_SURELY_REVERSED = 4.0  # standard errors
_LEAST_SLOPE = 0.25


@dataclass(frozen=True)
class RowMarks:
    """What is known of each row beside its label.

    `trained` marks the rows that trained the target, and `trained_any` those that trained any column of the
    scores. Rows with one number in `groups` belong together.
    """

    trained: Array
    trained_any: Array
    weights: Array
    groups: Array

    def take(self, rows: Array) -> RowMarks:
        return RowMarks(self.trained[rows], self.trained_any[rows], self.weights[rows], self.groups[rows])


@dataclass(frozen=True)
class Labels:
    """The labels of one target: their row positions, their values, and those rows' marks.

    For ordered pairs, `pairs` holds them as row positions and `values` are estimated ranks.
    """

    rows: Array
    values: Array
    marks: RowMarks
    pairs: Array | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def vary(self) -> bool:
        return len(self.values) > 0 and bool(self.values.min() < self.values.max())

    def take(self, kept: Array) -> Labels:
        """Some of the labelled rows, with the pairs among them."""
        pairs = None if self.pairs is None else self.pairs[np.isin(self.pairs, self.rows[kept]).all(axis=1)]
        return Labels(self.rows[kept], self.values[kept], self.marks.take(kept), pairs)

    def untrained(self) -> Labels:
        """The labels that did not train the target."""
        return self.take(~self.marks.trained) if self.marks.trained.any() else self

    def arranged(self, rank: Array, limit: int) -> Labels:
        """Up to `limit` rows by `rank`, which is a random order of all rows. Training rows come last."""
        key = rank[self.rows]
        if self.pairs is not None and len(key) > limit:  # a row is only worth keeping with its partner
            np.minimum.at(key, np.searchsorted(self.rows, self.pairs), rank[self.pairs[:, ::-1]])
        return self.take(np.lexsort((key, self.marks.trained))[:limit])

    @classmethod
    def from_values(cls, y: Array, marks: RowMarks) -> Labels:
        rows = np.flatnonzero(~np.isnan(y) & (marks.weights > 0))
        return cls(rows, y[rows], marks.take(rows))

    @classmethod
    def from_pairs(cls, pairs: Array, scores: Array, marks: RowMarks) -> Labels:
        """Estimates each row's wins minus losses against a random other row.

        That is what its score predicts, plus its mean surprise in the pairs that it is in. With all pairs
        given this is its rank; with a single pair it is still unbiased.
        """
        pairs = pairs[(marks.weights[pairs] > 0).all(axis=1)]
        if not len(pairs):
            raise ValueError("Every pair has a row whose sample_weight is zero.")
        is_untrained = ~marks.trained[pairs].any(axis=1)
        pairs = pairs[is_untrained] if is_untrained.any() else pairs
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
        expected = np.tanh(slope * (standard[:, None] - others))
        # Rows that the scores rank close together change places for less than two random rows would.
        surprise *= min(1, np.abs(lead).mean() / (np.abs(standard[:, None] - others).mean() + 1e-12))
        # Pairs that share a row all repeat its error.
        surprise *= min(
            1, 4 * (1 / np.bincount(local.ravel())[local.reshape(pairs.shape)].max(axis=1)).sum() / len(rows)
        )
        net = np.bincount(higher, surprise, len(rows)) - np.bincount(lower, surprise, len(rows))
        values = expected.mean(axis=1) + net / np.bincount(local.ravel())
        marks = marks.take(rows)
        return cls(rows, values, replace(marks, trained=marks.trained | ~is_untrained.any()), pairs)
