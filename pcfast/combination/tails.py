"""Predictions beyond the labelled range, where nothing can be cross-validated."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._validation import Array
from .smoothing import select_columns

_MOST_STRETCH = 3.0  # a reference moves a row by at most this many times its score's distance from the mean
_SUPPLY = 0.1, 0.3  # with this share of the scores' excess, references take over none of it, or all


@dataclass(frozen=True)
class Tail:
    """Carries on along the references that a target follows, beyond the range of their labelled values.

    `columns` count over the standardised scores and references. `slopes` are in units of the initial score.
    """

    columns: Array
    low: Array
    high: Array
    slopes: Array
    own_share: float

    def __call__(self, standard: Array, own: Array, own_excess: Array) -> Array:
        """The excess that takes the place of the initial score's."""
        chosen = standard[:, self.columns]
        excess = (chosen - np.clip(chosen, self.low, self.high)) @ self.slopes
        # A reference far out on an ordinary row is more likely a fault than a finding.
        limit = _MOST_STRETCH * np.abs(own)
        return np.clip(excess, -limit, limit) + self.own_share * own_excess


def fit_tail(
    column: int, labelled: Array, change: Array, pool: Array, own_range: tuple[float, float]
) -> Tail | None:
    """The tail of a target whose held-out predictions differ from its initial scores by `change`.

    `labelled` and `pool` hold the standardised scores and references; only `pool` is not clipped.
    """
    others = np.delete(np.arange(pool.shape[1]), column)
    if not len(others) or not change.any():
        return None
    own = labelled[:, [column]]
    slopes = select_columns(labelled[:, others], change[:, None], own, 0).coefficients[:, 0]
    used = np.abs(slopes) > 0.01
    if not used.any():
        return None
    columns, slopes = others[used], slopes[used]
    chosen = labelled[:, columns]
    tail = Tail(columns, chosen.min(axis=0), chosen.max(axis=0), slopes, 0.0)

    # The scores give way only as far as the references have tails. A forest's outputs, for one, have none.
    centred = own[:, 0] - own.mean()
    replaced = -centred @ (change - chosen @ slopes) / (centred @ centred + 1e-12)
    excess = pool[:, column] - np.clip(pool[:, column], *own_range)
    supply = np.linalg.norm(tail(pool, pool[:, column], excess)) / (np.linalg.norm(excess) + 1e-12)
    own_share = 1 - np.clip(replaced, 0, np.interp(supply, _SUPPLY, (0, 1)))
    return Tail(columns, tail.low, tail.high, slopes, float(own_share))
