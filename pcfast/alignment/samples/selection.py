"""Which rows a chart is fitted on, and which it is judged by."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._inputs.checks import Array
from ..inputs import Sides
from .outliers import outliers_among

JUDGED_ROWS, JUDGED_REFERENCE_ROWS = 500, 1000
_FEWEST_HELD_OUT = 5


class SelectedRows(NamedTuple):
    """`partners` are the rows that are known to match. `reference_sample` keeps its outliers."""

    fitted: Sides
    judged: Sides
    partners: Sides
    reference_sample: Array
    is_held_out: bool  # whether the target's judged rows are apart from the fitted ones


class _Positions(NamedTuple):
    """The rows of one side that a fit reads, shuffled."""

    fitted: Array
    judged: Array


def select_rows(
    rows: Sides, pairs: Array, max_rows: int | None, hold_out: bool, rng: np.random.Generator
) -> SelectedRows:
    """At most `max_rows` to fit on each side. Gross outliers are left out, unless all rows are asked for."""
    fitted, judged = _split(len(rows.target), pairs[:, 0], hold_out, rng)
    is_held_out = len(fitted) < len(rows.target)
    pairs = pairs[~np.isin(pairs[:, 0], judged)] if is_held_out else pairs
    order = rng.permutation(len(rows.reference))
    ours = _Positions(fitted[:max_rows], judged)
    theirs = _Positions(order[:max_rows], order[-JUDGED_REFERENCE_ROWS:])
    reference_sample = reference = _take(rows.reference, theirs.fitted)
    if max_rows is not None or hold_out:
        ours, usable = _without_outliers(rows.target, ours, pairs[:, 0])
        theirs, usable_there = _without_outliers(rows.reference, theirs, pairs[:, 1])
        pairs = pairs[usable & usable_there]
        if len(theirs.fitted) < len(reference):
            reference = _take(rows.reference, theirs.fitted)
    return SelectedRows(
        Sides(_take(rows.target, ours.fitted), reference),
        rows.take(ours.judged, theirs.judged),
        rows.take(*pairs.T),
        reference_sample,
        is_held_out,
    )


def _without_outliers(rows: Array, positions: _Positions, paired: Array) -> tuple[_Positions, Array]:
    """`positions` less the gross outliers, and which of the `paired` rows are none."""
    read = np.concatenate([*positions, paired])
    outliers = outliers_among(rows, read[np.sort(np.unique(read, return_index=True)[1])])
    fitted, judged = (part[~np.isin(part, outliers)] for part in positions)
    kept = _Positions(fitted, judged) if len(fitted) and len(judged) else positions
    return kept, ~np.isin(paired, outliers)


def _split(n_rows: int, paired: Array, hold_out: bool, rng: np.random.Generator) -> tuple[Array, Array]:
    """Shuffled positions of the rows to fit and of those to judge by. Paired rows are held out last."""
    order = rng.permutation(n_rows)
    if len(paired):
        order = order[np.argsort(np.isin(order, paired), kind="stable")]
    n_held_out = min(JUDGED_ROWS, n_rows // 6)
    if hold_out and n_held_out >= _FEWEST_HELD_OUT:
        return order[n_held_out:], order[:n_held_out]
    return order, order[:JUDGED_ROWS]


def _take(rows: Array, positions: Array) -> Array:
    return rows if len(positions) == len(rows) else rows[np.sort(positions)]
