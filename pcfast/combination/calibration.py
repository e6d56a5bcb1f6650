"""The straight line from a column of initial scores to its labels."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._validation import Array
from .encoding import Scaler, fences
from .evidence import standard_error
from .heads import ScoreHead, fit_slope

_CLOSE_ERROR = 0.25  # of the labels' variance


def unchanged(column: int, scaler: Scaler) -> ScoreHead:
    """The head that returns the initial scores."""
    return ScoreHead(column, 0.0, 1.0, float(scaler.mean[column]), float(1 / (scaler.factor[column] or 1)))


@dataclass(frozen=True)
class Calibration:
    """`head` puts the initial scores on the labels' scale.

    Scores may be on that scale already, and a line through a few labels then only adds error. `need`, from 0
    to 1, is how clearly the line does better than the scores as they are.
    """

    head: ScoreHead
    original: ScoreHead
    need: float
    is_other_scale: bool

    @classmethod
    def fit(cls, column: int, scaler: Scaler, scores: Array, values: Array) -> Calibration:
        """From the raw `scores` of the labelled rows and their `values`, which must vary."""
        is_count = values.min() == 0 and bool((values == values.round()).all())
        is_binary = is_count and values.max() == 1
        usual = (scores >= scaler.low[column]) & (scores <= scaler.high[column])
        if usual.sum() > 2 and np.ptp(values[usual]) > 0:
            scores, values = scores[usual], values[usual]
        values = np.clip(values, *fences(values, 3.0))
        labels = Scaler.fit(values[:, None], reach=3.0)
        offset, scale = float(labels.mean[0]), float(1 / labels.factor[0])
        standard, values = (scores - scaler.mean[column]) * scaler.factor[column], (values - offset) / scale
        slope = fit_slope(standard, values)
        intercept = float(values.mean() - slope * standard.mean())

        centred = standard - standard.mean()
        leverage = np.minimum(1 / len(values) + centred**2 / (centred @ centred + 1e-12), 0.99)
        refitted = ((values - intercept - slope * standard) / (1 - leverage)) ** 2
        kept = np.clip(values - (scores - offset) / scale, -1e6, 1e6) ** 2
        certainty = (kept - refitted).mean() / (standard_error(kept - refitted, 1) + 1e-12)
        # A few large labels can make the line look much better by chance, so doubt widens the margin.
        is_close = kept.mean() < max((3 if certainty > 3 else 10) * refitted.mean(), _CLOSE_ERROR)
        is_other_scale = not (is_close and slope > 0 and scaler.factor[column] > 0)
        need = 1.0 if is_other_scale else float(np.clip(certainty / 2 - 0.25, 0, 1))
        # Rare counts also look like 0/1 labels, but their scores may then pass 1.
        has_ceiling = is_binary and (is_other_scale or scores.max() <= 1)
        bounds = (0.0 if is_count else -np.inf, 1.0 if has_ceiling else np.inf)
        head = ScoreHead(column, intercept, slope, offset, scale, bounds=bounds)
        return cls(head, unchanged(column, scaler), need, is_other_scale)

    def inner_part(self, scores: Array, raw: Array, values: Array) -> tuple[Array, Array]:
        """The standardised scores and labels that experts learn from, without outliers.

        A prediction adds the `raw` score's excess over this range, so labels that show it lose it here.
        """
        head = self.head
        values = (values - head.offset) / head.scale
        low, high = fences(values, 1.0)
        is_inner = (low <= values) & (values <= high)
        scores = np.clip(scores, scores[is_inner].min(), scores[is_inner].max())
        slope = head.slope if self.is_other_scale else self.original.scale / head.scale
        excess = (raw - self.original.offset) / self.original.scale - scores
        explained = np.median([values, values - slope * excess, head.intercept + head.slope * scores], axis=0)
        is_usual = np.isin(values, values[np.abs(excess) < 1e-6])  # a level of ordinary rows stays one level
        return scores, np.clip(np.where(is_usual, values, explained), low, high)

    def rescaled(self, head: ScoreHead, need: float) -> ScoreHead:
        """`head` with its output moved towards the scores' own scale: all the way if `need` is 0."""
        scale = self.original.scale / abs(head.slope)
        offset = self.original.offset - scale * head.intercept
        offset, scale = need * head.offset + (1 - need) * offset, need * head.scale + (1 - need) * scale
        outer_slope = head.slope if self.is_other_scale else self.original.scale / scale
        return replace(head, offset=offset, scale=scale, outer_slope=outer_slope)
