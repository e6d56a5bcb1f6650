"""Making each column of the mapped rows look like the reference sample's: its range, spread and values.

A kernel sees only the columns with the largest units, and nothing of bounds or whole numbers. So the chart
is learnt between standardised samples, and each of its outputs then goes through a rising map to the
sample's quantiles.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._arrays.scaling import Scaling, central_range, sorted_columns
from ..._inputs.checks import Array

_N_KNOTS, _N_CELLS = 129, 256
_MOST_LEVELS = 64  # a column with no more distinct values than this takes no others
_TILE_COLUMNS, _TILE_ELEMENTS = 256, 1 << 15  # a tile and its columns' tables stay in cache


def column_factors(sample: Array) -> Array:
    """1 / each column's standard deviation, which a few wild values do not set. It is 0 for a constant."""
    factors = Scaling.standardising(np.clip(sample, *central_range(sample, len(sample) // 100))).scale
    return np.minimum(factors, np.finfo(sample.dtype).max).astype(sample.dtype)


@dataclass(frozen=True)
class QuantileMaps:
    """A rising function for each column, tabulated at even steps of t / (1 + |t|), t = (x - center) * scale.

    It is linear between the steps, or constant if the column `is_discrete`. A table needs no search, which
    would cost many times as much as the chart.
    """

    center: Array
    scale: Array
    table: Array
    is_discrete: Array

    @classmethod
    def through(cls, knots: Array, values: Array, is_discrete: Array, dtype: np.dtype) -> QuantileMaps:
        """The functions through these points, which have a line for each column."""
        center = knots[:, _N_KNOTS // 2]
        spread = np.abs(knots - center[:, None]).mean(axis=1)
        spread[spread == 0] = 1
        steps = np.linspace(-1, 1, _N_CELLS + 1)
        nodes, middles = (u / np.maximum(1 - np.abs(u), 1e-9) for u in (steps, steps + 1 / _N_CELLS))
        table = [
            _nearest(middles, line, values[j]) if is_discrete[j] else np.interp(nodes, line, values[j])
            for j, line in enumerate((knots - center[:, None]) / spread[:, None])
        ]
        return cls(center.astype(dtype), (1 / spread).astype(dtype), np.array(table, dtype), is_discrete)

    @cached_property
    def _slopes(self) -> Array:
        return np.diff(self.table, axis=1, append=self.table[:, -1:]) * ~self.is_discrete[:, None]

    def __call__(self, tile: Array, columns: slice) -> Array:
        table = self.table[columns]
        place = tile - self.center[columns]
        place *= self.scale[columns]
        place /= 1 + np.abs(place)
        place += 1
        place *= (table.shape[1] - 1) / 2
        start = np.floor(place)
        place -= start
        cells = start.astype(np.intp)
        cells += np.arange(0, table.size, table.shape[1])
        place *= self._slopes[columns].take(cells, mode="clip")
        place += table.take(cells, mode="clip")
        return place


@dataclass(frozen=True)
class ColumnMatch:
    """`factors` scale a chart's input. Its output goes through `maps`, and is clipped and rounded.

    A column that `continues` a one-hot group is 0 wherever an earlier column of that group is 1.
    """

    factors: Array
    maps: QuantileMaps | None
    low: Array
    high: Array
    is_whole: Array
    continues: Array

    @classmethod
    def bounds(cls, sample: Array, dtype: np.dtype) -> ColumnMatch:
        """For rows that are in the sample's units already: keeps them in its range, and whole where it is."""
        low, high = sample.min(axis=0).astype(dtype), sample.max(axis=0).astype(dtype)
        return cls(np.ones_like(low), None, low, high, _is_whole(sample), np.zeros(len(low), dtype=bool))

    @classmethod
    def fit(cls, factors: Array, mapped: Array, sample: Array) -> ColumnMatch:
        """The match of a chart's outputs on some of the target's rows to `sample`."""
        theirs, is_whole = sorted_columns(sample), _is_whole(sample)
        low, high = theirs[:, 0].astype(mapped.dtype), theirs[:, -1].astype(mapped.dtype)
        n_values = 1 + (theirs[:, 1:] != theirs[:, :-1]).sum(axis=1)
        is_discrete = n_values <= min(_MOST_LEVELS, max(2, len(sample) // 2))
        _pool_tails(theirs, -(-len(sample) // len(mapped)), ~is_discrete)
        knots, values = _paired_quantiles(sorted_columns(mapped), theirs)

        is_flag, continues = is_whole & (low == 0) & (high == 1), np.zeros(len(knots), dtype=bool)
        taken, taken_there = np.zeros(len(mapped), dtype=bool), np.zeros(len(sample), dtype=bool)
        for j in np.flatnonzero(is_flag):
            continues[j] = j > 0 and is_flag[j - 1] and not sample[taken_there, j].any()
            if not continues[j]:
                taken[:], taken_there[:] = False, False
            else:  # it gets its share of the rows that the group has left
                ours = mapped[:, j] if taken.all() else mapped[~taken, j]
                left = np.sort(ours)[None], np.sort(sample[~taken_there, j])[None]
                knots[j : j + 1], values[j : j + 1] = _paired_quantiles(*left)
            taken |= _nearest(mapped[:, j], knots[j], values[j]) == 1
            taken_there |= sample[:, j] == 1
        maps = QuantileMaps.through(knots, values, is_discrete, mapped.dtype)
        return cls(factors.astype(mapped.dtype), maps, low, high, is_whole, continues)

    def __call__(self, mapped: Array) -> Array:
        """A chart's outputs, changed in place."""
        for first in range(0, mapped.shape[1], _TILE_COLUMNS):
            columns = slice(first, first + _TILE_COLUMNS)
            is_whole = self.is_whole[columns]
            step = _TILE_ELEMENTS // len(is_whole)
            for start in range(0, len(mapped), step):
                tile = mapped[start : start + step, columns]
                values = tile if self.maps is None else self.maps(tile, columns)
                if is_whole.any():
                    values = np.where(is_whole, np.rint(values), values)
                np.minimum(np.maximum(values, self.low[columns]), self.high[columns], out=tile)
        for j in np.flatnonzero(self.continues):
            if not self.continues[j - 1]:
                left = 1 - mapped[:, j - 1]
            mapped[:, j] *= left
            left -= mapped[:, j]
        return mapped


def _pool_tails(lines: Array, count: int, chosen: Array) -> None:
    """Our farthest row stands for `count` of theirs, so those take their root mean square deviation."""
    center = lines[chosen, lines.shape[1] // 2, None].astype(np.float64)
    for tail, sign in (slice(count), -1), (slice(-count, None), 1):
        deviation = np.hypot.reduce(lines[chosen, tail] - center, axis=1, initial=0, keepdims=True)
        lines[chosen, tail] = center + sign * deviation / np.sqrt(count)


def _is_whole(sample: Array) -> Array:
    return np.asarray((sample == np.rint(sample)).all(axis=0))


def _nearest(column: Array, knots: Array, values: Array) -> Array:
    return values[np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, column)]


def _paired_quantiles(ours: Array, theirs: Array) -> tuple[Array, Array]:
    """For pairs of sorted lines, some of our values and theirs of the same rank. Ties take their middle."""
    n_ours, n_theirs = ours.shape[1], theirs.shape[1]
    levels = (1 - np.cos(np.linspace(0, np.pi, _N_KNOTS))) / 2  # closer in the tails, which set the spread
    knots = ours[:, np.rint(levels * (n_ours - 1)).astype(np.intp)]
    pairs = zip(ours, knots, strict=True)
    ranks = np.array([line.searchsorted(each) + line.searchsorted(each, "right") for line, each in pairs])
    values = np.take_along_axis(theirs, ranks * n_theirs // (2 * n_ours), axis=1)
    return knots.astype(np.float64), values.astype(np.float64)
